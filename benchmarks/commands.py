"""Every command and the console, on a small network and a large one; and SUMO's timing scripts against `optimize`."""

import os
import subprocess
import sys

import httpx

from benchmarks.common import measure_command, run_cached, run_sumo_script, select_keys, time_call
from graphtsc.adapters.sumo.tools import get_binary_path
from tests.servers import find_free_port, is_listening
from tests.support import run_cli, run_in_background, wait_until

SIZES = {"small": 3, "large": 9}
COMMANDS = (
    "network grid {size} --hours 0.5 --out city",
    "check --network city/city.sumocfg",
    "street --network city/city.sumocfg --record loops.csv",
    "check --network city/city.net.xml --readings loops.csv",
    "start --network city/city.net.xml --replay loops.csv",
    "plans list",
    "plans show 1",
    "plans export 1 --out exported.xml",
    "transitions",
    "alarms",
    "status",
    "report --out report.html",
    "optimize --network city/city.sumocfg --out plan.xml --runs 0 --db other.db",
    "optimize --network city/city.net.xml --readings loops.csv --out plan.xml --runs 2 --db other.db",
    "train --network city/city.sumocfg --runs 4",
    "bench --network city/city.sumocfg --method webster --method search --seeds 1 --hours 0.25",
)


def time_commands(directory, size):
    os.chdir(directory)
    result = {command: time_call(lambda c=command: run_cli(*c.format(size=size).split())) for command in COMMANDS}
    with run_in_background("console", "--listen", f"127.0.0.1:{(port := find_free_port())}"):
        wait_until(lambda: is_listening(port))
        client = httpx.Client(base_url=f"http://127.0.0.1:{port}/api/", trust_env=False)
        result["console"] = max(
            time_call(lambda p=p: client.get(p).raise_for_status()) for p in ("runs", "runs/1", "plans/1")
        )
    inputs = "-n", "city/city.net.xml", "-r", "city/city.rou.xml.gz"
    result["tlsCycleAdaptation.py"] = time_call(
        lambda: run_sumo_script("tlsCycleAdaptation.py", *inputs, "-u", "-o", "splits.xml", cwd=".")
    )
    result["tlsCoordinator.py"] = time_call(
        lambda: run_sumo_script("tlsCoordinator.py", *inputs, "-a", "splits.xml", "-o", "offsets.xml", cwd=".")
    )
    return result


def measure_city(directory, *options):
    """400 signals for an hour, which includes planning and a retraining."""
    if not (directory / "loops.csv").exists():
        run_cli("network", "grid", 20, "--out", "city", cwd=directory)
        run_cli("street", "--network", "city/city.sumocfg", "--record", "loops.csv", cwd=directory)
    summary, wall_s, memory_mb = measure_command(
        "start", "--network", "city/city.net.xml", "--replay", "loops.csv", *options, cwd=directory
    )
    plain = [get_binary_path("sumo"), "-c", "city/city.sumocfg", "--no-step-log", "--no-warnings"]
    return select_keys(summary, "simulated_s plans_proposed plans_applied retrainings geh_under_5") | {
        "wall_s": wall_s,
        "memory_mb": memory_mb,
        "plain_sumo_s": time_call(lambda: subprocess.run(plain, cwd=directory, check=True)),
    }


MEASURES = {
    f"commands-{name}": lambda directory, size=size: time_commands(directory, size) for name, size in SIZES.items()
} | {"city": measure_city, "city-actuate": lambda directory: measure_city(directory, "--actuate")}

if __name__ == "__main__":
    for name in sys.argv[1:] or MEASURES:
        run_cached(name, MEASURES[name])
