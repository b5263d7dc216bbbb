import fcntl
import subprocess
import sys
from pathlib import Path

KERNEL_SOURCE = """
import sys
from graphtsc.networks import jit

@jit.jit_compile
def add_one(value):
    return value + 1

jit.LOCK_TIMEOUT_S = float(sys.argv[1])
print("imported", flush=True)
sys.stdin.read()
print(add_one(1), add_one.stats.cache_misses.total())
"""


def run_kernel_processes(count, lock_timeout_s):
    """Each process's result and its number of compilations. All call the kernel at the same time."""
    Path("kernel.py").write_text(KERNEL_SOURCE)
    command = sys.executable, "kernel.py", str(lock_timeout_s)
    processes = [
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) for _ in range(count)
    ]
    for process in processes:
        assert process.stdout.readline() == "imported\n"
    for process in processes:
        process.stdin.close()
    outputs = [process.stdout.read().split() for process in processes]
    assert [process.wait() for process in processes] == [0] * count
    return sorted(outputs)


def test_concurrent_processes_compile_a_kernel_once_and_a_held_lock_times_out():
    assert run_kernel_processes(2, 60) == [["2", "0"], ["2", "1"]]
    [lock_path] = Path().rglob("*.lock")
    with lock_path.open("a") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        assert [result for result, _ in run_kernel_processes(1, 0.1)] == ["2"]
