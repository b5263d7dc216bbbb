"""SUMO runs, on this machine's cores or on a cluster."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec

import numpy as np

from graphtsc.adapters.sumo.trials import TrialRunner
from graphtsc.adapters.workers import JOB_TIMEOUT_S, WorkerPool, count_cores
from graphtsc.networks.errors import InputError
from graphtsc.networks.trial import Trial, TrialResult
from graphtsc.twin.site import Site

MAX_LOCAL_WORKERS = 8


class TrialExecutor:
    def __init__(self, submit: Callable[[Trial], Future[TrialResult]]) -> None:
        self._submit, self.run_count = submit, 0

    def submit_trial(self, trial: Trial) -> Future[TrialResult]:
        self.run_count += 1
        return self._submit(trial)

    def run_trials(self, trials: Iterable[Trial]) -> list[TrialResult]:
        return [job.result() for job in [self.submit_trial(trial) for trial in trials]]


def draw_seeds(rng: np.random.Generator, count: int) -> list[int]:
    """SUMO seeds. They start at 1000, so that a user's own evaluation on small seeds is independent of planning."""
    return list(map(int, rng.integers(1000, 2**31, count)))


def get_timeout_s(trial: Trial) -> float:
    """Allows for a network so large that SUMO runs no faster than real time."""
    return JOB_TIMEOUT_S + trial.end_s - trial.begin_s


@contextmanager
def open_trial_executor(site: Site, *, lazy: bool = False, max_workers: int | None = None) -> Iterator[TrialExecutor]:
    """With `lazy`, no worker process starts before the first trial."""
    if address := site.settings.cluster:
        if not find_spec("distributed"):
            raise InputError("--cluster needs Dask: reinstall graphtsc-twin with its `cluster` extra")
        from graphtsc.adapters.cluster import connect_cluster

        with connect_cluster(address, site.scenario, get_timeout_s) as submit:
            yield TrialExecutor(submit)
        return
    count = site.settings.workers or min(MAX_LOCAL_WORKERS, count_cores())
    with WorkerPool(min(count, max_workers or count), partial(TrialRunner, site.scenario), warm=not lazy) as pool:
        yield TrialExecutor(lambda trial: pool.submit_with_timeout(get_timeout_s(trial), TrialRunner.run_trial, trial))
