"""SUMO runs on a Dask cluster. The scenario's files are sent to each worker, so no shared file system is needed."""

import asyncio
import secrets
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Future
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakSet

from distributed import Client, KilledWorker, WorkerPlugin, get_worker

from graphtsc.adapters.sumo.prior import get_types_path
from graphtsc.adapters.sumo.scenario import Scenario
from graphtsc.adapters.sumo.trials import TrialRunner
from graphtsc.adapters.workers import JOB_TIMEOUT_S
from graphtsc.networks.errors import TwinError
from graphtsc.networks.trial import Trial, TrialResult

CONNECT_TIMEOUT_S, SETUP_TIMEOUT_S, TEARDOWN_TIMEOUT_S = 10, 300, 3
_SIMULATION_LOCK = threading.Lock()
"""libsumo supports one simulation per process, and a worker may have several threads."""


class _ScenarioPlugin(WorkerPlugin):  # type: ignore[misc]
    """Dask installs a plugin on every worker, including those that join later."""

    def __init__(self, scenario: Scenario) -> None:
        self.name, self._scenario = f"graphtsc-{secrets.token_hex(8)}", scenario
        self._contents = [(path.name, path.read_bytes()) for path in (scenario.net_file, *scenario.route_files)]
        paths = scenario.additional_file, get_types_path(scenario), *scenario.option_files
        self._additional_contents = [(path.name, path.read_bytes()) for path in paths if path.exists()]

    def setup(self, worker: Any) -> None:
        self._directory = Path(tempfile.mkdtemp(prefix="graphtsc-", dir=worker.local_directory))
        files = [(f"{index}.{name}", content) for index, (name, content) in enumerate(self._contents)]
        for name, content in files + self._additional_contents:
            (self._directory / name).write_bytes(content)
        net_file, *route_files = (self._directory / name for name, _ in files)
        scenario = replace(self._scenario, work_directory=self._directory, net_file=net_file)
        additional_file = self._directory / scenario.additional_file.name
        self.runner = TrialRunner(replace(scenario, route_files=tuple(route_files), additional_file=additional_file))

    def teardown(self, worker: Any) -> None:
        shutil.rmtree(self._directory, ignore_errors=True)


def _run_trial(plugin_name: str, trial: Trial) -> TrialResult:
    with _SIMULATION_LOCK:
        plugin: _ScenarioPlugin = get_worker().plugins[plugin_name]
        return plugin.runner.run_trial(trial)


@contextmanager
def connect_cluster(
    address: str, scenario: Scenario, get_timeout_s: Callable[[Trial], float] = lambda _: JOB_TIMEOUT_S
) -> Iterator[Callable[[Trial], Future[TrialResult]]]:
    """A run that exceeds its timeout, or that the cluster loses, fails with BrokenExecutor."""
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except OSError, ValueError:
        raise TwinError(f"cannot reach a Dask scheduler at {address.rpartition('@')[2]}") from None
    plugin, submission_order, jobs = _ScenarioPlugin(scenario), asyncio.Lock(), WeakSet[Future[TrialResult]]()

    async def run_trial(trial: Trial) -> TrialResult:
        task, timeout_s = client.submit(_run_trial, plugin.name, trial, pure=False), get_timeout_s(trial)
        try:
            # Dask does not report when a task starts, so its timeout counts from the end of the earlier ones.
            async with submission_order, asyncio.timeout(timeout_s):
                outcome: TrialResult = await task
        except TimeoutError:
            raise BrokenExecutor(f"a SUMO run on the Dask cluster exceeded its timeout of {timeout_s:g} s") from None
        except (KilledWorker, CancelledError) as error:
            raise BrokenExecutor(f"the Dask cluster lost a SUMO run: {error}") from None
        finally:
            task.release()
        return outcome

    def submit_trial(trial: Trial) -> Future[TrialResult]:
        jobs.add(job := asyncio.run_coroutine_threadsafe(run_trial(trial), client.loop.asyncio_loop))
        return job

    with client:
        try:
            client.wait_for_workers(1, CONNECT_TIMEOUT_S)
        except TimeoutError:
            raise TwinError("the Dask cluster has no workers") from None
        # Registering and unregistering a plugin wait for every worker, frozen ones included.
        try:
            try:
                client.sync(client.register_plugin, plugin, callback_timeout=SETUP_TIMEOUT_S)
            except TimeoutError:
                raise TwinError(f"a Dask worker did not load the network within {SETUP_TIMEOUT_S} s") from None
            yield submit_trial
        finally:
            for job in list(jobs):
                job.cancel()
            with suppress(OSError):
                client.sync(client.unregister_worker_plugin, plugin.name, callback_timeout=TEARDOWN_TIMEOUT_S)
