import os
import signal
import time
from concurrent.futures import BrokenExecutor
from functools import partial
from pathlib import Path

import psutil
import pytest
from distributed import LocalCluster

from graphtsc.adapters.cluster import connect_cluster
from graphtsc.adapters.workers import WorkerPool
from graphtsc.networks.trial import Trial
from tests.support import have_exited, run_in_background, wait_until


def get_pid(_):
    return os.getpid()


def sleep_for(_, duration_s):
    time.sleep(duration_s)


def raise_unpicklable_error(_):
    raise ValueError("bad value", lambda: None)


def test_a_stopped_worker_is_killed_and_replaced(monkeypatch):
    monkeypatch.setattr("graphtsc.adapters.workers.STOPPED_TIMEOUT_S", 1)
    with WorkerPool(1, dict) as workers:
        pid = workers.submit(get_pid).result()
        os.kill(pid, signal.SIGSTOP)
        # The first request is larger than the connection's buffer, so its write blocks.
        for job in [workers.submit(dict.get, bytes(10_000_000)), workers.submit(get_pid)]:
            with pytest.raises(BrokenExecutor, match=f"{pid} was stopped"):
                job.result(60)
        assert workers.submit(get_pid).result(60) != pid
        assert not psutil.pid_exists(pid)


def test_the_timeout_excludes_the_time_in_the_queue():
    with WorkerPool(1, dict) as workers:
        jobs = [workers.submit(sleep_for, 1.5), workers.submit_with_timeout(1, get_pid)]
        pid = jobs[1].result(60)
        with pytest.raises(BrokenExecutor, match=r"timeout of 0\.3 s"):
            workers.submit_with_timeout(0.3, sleep_for, 600).result(60)
        assert workers.submit(get_pid).result(60) != pid


def test_the_default_timeout_applies_to_every_job():
    with WorkerPool(1, dict, warm=False, timeout_s=0.3) as workers, pytest.raises(BrokenExecutor, match="timeout"):
        workers.submit(sleep_for, 600).result(60)


def test_kill_processes_fails_running_and_queued_jobs():
    with WorkerPool(2, partial(dict, key=1)) as workers:
        workers.submit(get_pid).result()
        jobs = [workers.submit(sleep_for, 600) for _ in range(4)]
        workers.kill_processes()
        assert all(isinstance(job.exception(60), BrokenExecutor) for job in jobs)
        assert workers.submit(dict.get, "key").result(60) == 1


def test_a_stopped_worker_does_not_outlive_the_context():
    with WorkerPool(1, dict) as workers:
        pid = workers.submit(get_pid).result()
        os.kill(pid, signal.SIGSTOP)
        job = workers.submit(get_pid)
    assert not psutil.pid_exists(pid)
    assert isinstance(job.exception(60), BrokenExecutor)
    with pytest.raises(BrokenExecutor):
        workers.submit(get_pid)


def test_a_failed_job_keeps_its_worker():
    with WorkerPool(1, dict) as workers:
        pid = workers.submit(get_pid).result()
        with pytest.raises(KeyError):
            workers.submit(dict.pop, "missing").result()
        with pytest.raises(RuntimeError, match="bad value"):
            workers.submit(raise_unpicklable_error).result()
        assert workers.submit(get_pid).result() == pid


def test_optimize_fails_with_a_message_when_a_worker_is_stopped(grid_config):
    with run_in_background("optimize", "--network", grid_config, "--out", "plan.add.xml", "--runs", 8) as process:
        parent = psutil.Process(process.pid)
        workers = wait_until(lambda: [child for child in parent.children() if "spawn_main" in str(child.cmdline())])
        workers[0].suspend()
        assert process.wait(120) == 1
    assert f"error: worker process {workers[0].pid} was stopped" in Path("background.log").read_text()
    assert have_exited(workers)


def test_a_run_on_a_stopped_dask_worker_times_out(scenario):
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        worker = psutil.Process(cluster.workers[0].pid)
        try:
            with connect_cluster(cluster.scheduler_address, scenario, lambda _: 0.5) as submit:
                worker.suspend()
                with pytest.raises(BrokenExecutor, match=r"timeout of 0\.5 s"):
                    submit(Trial(0, 0, 60)).result(60)
                pending = submit(Trial(1, 0, 60))
            assert pending.done()
        finally:
            worker.resume()
