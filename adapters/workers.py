"""Persistent worker processes, each holding one object whose methods the parent calls.

ProcessPoolExecutor is not used: its workers share one result pipe, whose reader blocks for ever if a worker is killed
in the middle of a write. Here each process has its own connection and one thread of the parent.
"""

import multiprocessing
import os
import pickle
import signal
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, Concatenate, Self

from graphtsc.adapters.gc_tuning import raise_gc_threshold

MALLOC_TUNABLES = "glibc.malloc.hugetlb=1:glibc.malloc.tcache_count=2000"
"""SUMO is memory-bound: huge pages and a larger tcache save a sixth of its run time on a large network."""
JOB_TIMEOUT_S = 3600.0
STOPPED_TIMEOUT_S = 3.0
"""How long a worker may stay stopped by a signal such as SIGSTOP."""
POLL_INTERVAL_S = 0.25


class WorkerPool[Resident]:
    """libsumo requires spawned, not forked, workers. They exit when the pool closes or the parent process dies.

    If a worker dies, is stopped, or runs one job for more than `timeout_s`, all workers are killed, pending futures
    fail with BrokenExecutor, and the next submission starts new workers.
    """

    def __init__(
        self, count: int, factory: Callable[[], Resident], *, warm: bool = True, timeout_s: float = JOB_TIMEOUT_S
    ) -> None:
        os.environ.setdefault("GLIBC_TUNABLES", MALLOC_TUNABLES)
        self._count, self._factory, self._warm, self._timeout_s = count, pickle.dumps(factory), warm, timeout_s
        self._lock, self._closed = threading.RLock(), False
        self._pool = _Pool(count, self._factory, timeout_s, warm=warm)

    def submit[**Arguments, Result](
        self,
        method: Callable[Concatenate[Resident, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Future[Result]:
        return self.submit_with_timeout(self._timeout_s, method, *args, **kwargs)

    def submit_with_timeout[**Arguments, Result](
        self,
        timeout_s: float,
        method: Callable[Concatenate[Resident, Arguments], Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Future[Result]:
        """`timeout_s` counts from when a worker takes the job, not from its submission."""
        with self._lock:
            if self._closed:
                raise BrokenExecutor("the workers have been stopped")
            if self._pool.is_broken():
                self._pool.close()
                self._pool = _Pool(self._count, self._factory, self._timeout_s, warm=self._warm)
            return self._pool.submit(timeout_s, method, args, kwargs)

    def kill_processes(self) -> None:
        """Fail all pending futures with BrokenExecutor. Safe in any thread and in a signal handler."""
        self._pool.kill("the worker processes were killed")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
            self._pool.close()


@dataclass
class _Worker:
    process: BaseProcess
    connection: Connection
    timeout_s: float | None = None
    """The running job's timeout, or None while the worker is idle."""
    running_s: float = 0
    stopped_s: float = 0

    def get_state(self) -> int | None:
        """The process's `os.CLD_*` code, or None while it runs. It is not reaped."""
        with suppress(ChildProcessError):
            status = os.waitid(os.P_PID, self.process.pid or 0, os.WEXITED | os.WSTOPPED | os.WNOHANG | os.WNOWAIT)
            return status.si_code if status else None
        return os.CLD_EXITED


class _Pool:
    """One generation of workers, which ends at its first failure."""

    def __init__(self, count: int, factory: bytes, timeout_s: float, *, warm: bool) -> None:
        self._factory, self._failure = factory, ""
        self._workers: dict[int, _Worker] = {}
        """Keyed by the id of the owning thread."""
        self._lock = threading.RLock()
        # Workers inherit the blocked signals, so Ctrl-C reaches the parent alone, which then stops them in order.
        blocked = signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM}
        self._threads = ThreadPoolExecutor(count, "worker", signal.pthread_sigmask, blocked)
        threading.Thread(target=self._enforce_timeouts, name="worker-watchdog", daemon=True).start()
        for _ in range(count * warm):
            self.submit(timeout_s, id, (), {})

    def submit(self, timeout_s: float, *job: Any) -> Future[Any]:
        return self._threads.submit(self._run_job, timeout_s, job)

    def is_broken(self) -> bool:
        states = {worker.get_state() for worker in list(self._workers.values())}
        return bool(self._failure or states - {None, os.CLD_STOPPED})

    def kill(self, reason: str) -> None:
        with self._lock:
            self._failure = self._failure or reason
            for worker in self._workers.values():
                worker.process.kill()

    def close(self) -> None:
        self.kill("the workers have been stopped")
        self._threads.shutdown(wait=False)
        for worker in self._workers.values():
            worker.process.join(STOPPED_TIMEOUT_S)

    def _run_job(self, timeout_s: float, job: tuple[Any, ...]) -> Any:
        request = pickle.dumps(job)
        with self._lock:
            if self._failure:
                raise BrokenExecutor(self._failure)
            if is_new := (thread_id := threading.get_ident()) not in self._workers:
                self._workers[thread_id] = _spawn_worker()
        worker = self._workers[thread_id]
        worker.running_s, worker.timeout_s = 0, timeout_s
        try:
            if is_new:
                worker.connection.send_bytes(self._factory)
            worker.connection.send_bytes(request)
            response = worker.connection.recv_bytes()
        except EOFError, OSError:
            self.kill(f"worker process {worker.process.pid} died")
            raise BrokenExecutor(self._failure) from None
        finally:
            worker.timeout_s = None
        result, remote_traceback = pickle.loads(response)
        if remote_traceback:
            raise result from RuntimeError(remote_traceback)
        return result

    def _enforce_timeouts(self) -> None:
        """Time is counted in polls, so time spent with the whole program suspended (Ctrl-Z) is excluded."""
        while not self._failure:
            time.sleep(POLL_INTERVAL_S)
            for worker in list(self._workers.values()):
                worker.running_s += POLL_INTERVAL_S
                worker.stopped_s = worker.stopped_s + POLL_INTERVAL_S if worker.get_state() == os.CLD_STOPPED else 0
                if worker.stopped_s > STOPPED_TIMEOUT_S:
                    self.kill(f"worker process {worker.process.pid} was stopped for {STOPPED_TIMEOUT_S:g} s")
                elif (timeout_s := worker.timeout_s) is not None and worker.running_s > timeout_s:
                    self.kill(f"a job in worker process {worker.process.pid} exceeded its timeout of {timeout_s:g} s")


def count_cores() -> int:
    return os.process_cpu_count() or 1


def _spawn_worker() -> _Worker:
    context = multiprocessing.get_context("spawn")
    connection, child_connection = context.Pipe()
    with child_connection:
        (process := context.Process(target=_serve_jobs, args=(child_connection, tempfile.tempdir))).start()
    return _Worker(process, connection)


def _serve_jobs(connection: Connection, temporary_directory: str | None) -> None:
    tempfile.tempdir = temporary_directory  # A killed worker cannot delete its own files.
    raise_gc_threshold()
    os.dup2(2, 1)  # SUMO prints to stdout, which is reserved for --json.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, OSError):
        factory = connection.recv_bytes()
        get_resident = cache(lambda: pickle.loads(factory)())
        while True:
            connection.send_bytes(_handle_request(connection.recv_bytes(), get_resident))
    os._exit(0)


def _handle_request(request: bytes, get_resident: Callable[[], Any]) -> bytes:
    try:
        method, args, kwargs = pickle.loads(request)
        return pickle.dumps((method(get_resident(), *args, **kwargs), ""))
    except Exception as error:
        with suppress(Exception):
            return pickle.dumps((error, traceback.format_exc()))
        # libsumo's exceptions cannot be pickled.
        return pickle.dumps((RuntimeError(f"{type(error).__name__}: {error}"), traceback.format_exc()))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
