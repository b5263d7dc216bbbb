"""The Python API, which the command line calls. Each function imports what it needs, so that quick ones stay quick.

Bad input raises `InputError`. Workers are spawned, so a script needs an `if __name__ == "__main__":` guard.
"""

import logging
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from threading import Event
from typing import IO, TYPE_CHECKING, Any

from graphtsc.networks.errors import InputError
from graphtsc.twin.outputs import OutputKind, check_output
from graphtsc.twin.settings import Settings, load_settings

if TYPE_CHECKING:
    from graphtsc.adapters.sql.database import Database
    from graphtsc.twin.field.service import FieldOptions, FieldResult
    from graphtsc.twin.history import History
    from graphtsc.twin.planning.optimize import OptimizationResult
    from graphtsc.twin.planning.training import TrainingResult
    from graphtsc.twin.runtime.daemon import Daemon
    from graphtsc.twin.site import Site
    from graphtsc.twin.studies.results import StudyResult
    from graphtsc.twin.studies.study import StudyDesign

logger = logging.getLogger("graphtsc")
type ProgressCallback = Callable[[float, str], None]
"""Takes the completed fraction and a line of text."""
type StartCallback = Callable[[Event], None]
"""Called once the inputs are loaded, with the event that stops the run."""


def _ignore_call(*_: object) -> None:
    pass


@dataclass(frozen=True)
class DaemonProgress:
    twin_time: datetime
    fraction: float | None
    """None on a live feed."""
    simulated_s: float
    installed_delay_veh_h: float
    steered_delay_veh_h: float


@dataclass(frozen=True)
class DaemonOptions:
    gui: bool = False
    console: bool = False
    on_start: StartCallback = _ignore_call
    on_progress: Callable[[DaemonProgress], None] = _ignore_call


@dataclass(frozen=True)
class DaemonResult:
    database_name: str
    summary: dict[str, Any]
    """Under the keys of `start --json`."""


def load_network(network: str | Path | None = None, settings: Settings | None = None) -> AbstractContextManager[Site]:
    """`network` overrides that setting. The default `settings` are those of the environment and graphtsc.toml."""
    from graphtsc.twin.site import open_site

    settings = settings or load_settings()
    return open_site(settings.model_copy(update={"network": str(network)}) if network else settings)


@contextmanager
def open_history(settings: Settings | None = None) -> Iterator[History]:
    """The existing log that the `db` setting names."""
    from graphtsc.twin.history import History

    settings = settings or load_settings()
    with _open_log(settings, create=False) as database:
        yield History(database, settings)


def check_inputs(settings: Settings, readings: Path | None = None) -> dict[str, Any]:
    """The document of `check --json`. With `readings`, the network is optional."""
    from graphtsc.twin.studies.inspection import inspect_network, inspect_readings

    with load_network(settings=settings) if settings.network or not readings else nullcontext() as site:
        findings = inspect_network(site) if site else {}
        return findings | {"readings": inspect_readings(readings, settings, site)} if readings else findings


def optimize_plan(
    site: Site,
    readings: Path | None = None,
    *,
    since: datetime | str | None = None,
    until: datetime | str | None = None,
    close: Sequence[str] = (),
    demand_scale: float = 1,
    runs: int | None = None,
    output_path: Path | None = None,
    on_progress: ProgressCallback = _ignore_call,
) -> OptimizationResult:
    """Plan for the demand in `readings`, or else the scenario's, with at most `runs` SUMO runs.

    `since` and `until` select a period, as on the command line. Without them, a recording of over three hours gives its
    busiest period. With `output_path`, the plan is exported there and logged. Otherwise nothing is written.
    With lane or edge ids in `close`, or a `demand_scale`, the plan is for that change, and the summary has `what_if`.
    """
    started_s = time.monotonic() - site.load_s
    if output_path:
        site.check_output(output_path, OutputKind.PLAN, readings)
    with ThreadPoolExecutor(1) as thread:
        prior = thread.submit(lambda: site.prior_period)  # duarouter runs during the imports.
        from graphtsc.twin.estimation.period_selection import select_workload
        from graphtsc.twin.planning.optimize import run_optimization
        from graphtsc.twin.studies.optimization_report import add_evaluations, store_result, summarize_result
        from graphtsc.twin.studies.what_if import SiteChange, compare_optimization

        prior.result()
    change = SiteChange(site, close, demand_scale)
    workload = select_workload(site, readings, since, until)
    with (
        _open_log(site.settings) if output_path else nullcontext() as database,
        change.apply_to(workload) as (changed_site, changed_workload),
    ):
        result = run_optimization(changed_site, changed_workload, runs, on_progress, started_s, record_details=True)
        result = replace(result, summary=summarize_result(changed_site, changed_workload, result))
        result = add_evaluations(changed_site, changed_workload, result)
        if change:
            result.summary.update(compare_optimization(site, workload, result))
        result.summary["wall_s"] = round(time.monotonic() - started_s, 1)
        if database and output_path:
            result.summary["out"] = str(output_path)
            result.summary["plan"] = store_result(database, site, changed_workload, result, output_path)
    return result


def train_model(
    site: Site, path: Path, runs: int, *, readings: Path | None = None, on_progress: ProgressCallback = _ignore_call
) -> TrainingResult:
    """Create the model at `path`, or resume its training, until it has `runs` SUMO runs."""
    from graphtsc.twin.estimation.workload import load_workload
    from graphtsc.twin.planning.training import run_training

    site.check_output(path, OutputKind.MODEL, readings)
    if path.suffix == ".gz":
        raise InputError(f"{path}: a model is not gzipped")
    if all(signal.locked for signal in site.network.signals.values()):
        raise InputError(f"{site.name}: every signal is locked")
    return run_training(site, load_workload(site, readings), path, runs, on_progress)


def replay_readings(
    site: Site, readings: Path, options: DaemonOptions | None = None, *, speed: float | None = None
) -> DaemonResult:
    """Run the daemon on a recording, at `speed` times real time or else at full speed. No controller is commanded."""
    from graphtsc.adapters.readers.plan_log import read_plan_log
    from graphtsc.twin.estimation.flow_limits import check_flow_limits
    from graphtsc.twin.runtime.assembly import RunOptions
    from graphtsc.twin.runtime.replay import run_replay

    options, recording, plan_log = options or DaemonOptions(), site.open_recording(readings), site.settings.street_plans
    for warning in check_flow_limits(recording, site):
        logger.warning(warning)
    street_plans = read_plan_log(plan_log, site.network, recording.zone) if plan_log else []
    run = RunOptions("replay", recording.path.name, is_repeatable=True, gui=options.gui, zone=recording.zone)
    run = replace(run, street_plans=street_plans, rejections=recording.rejections)
    with _prepare_daemon(site.settings, options, run.stop, recording.end_s - recording.begin_s) as (database, report):
        return DaemonResult(database.name, run_replay(site, database, run, recording, speed, report))


def follow_broker(site: Site, options: DaemonOptions | None = None, *, lock_step: bool = False) -> DaemonResult:
    """Run the daemon on the live feed of the `broker` setting, until it is stopped."""
    from graphtsc.twin.runtime.assembly import RunOptions
    from graphtsc.twin.runtime.live import run_live

    options, settings = options or DaemonOptions(), site.settings
    run = RunOptions(settings.mode, str(settings.get_broker_address()), lock_step, options.gui, zone=settings.zone)
    with _prepare_daemon(settings, options, run.stop, None) as (database, report):
        return DaemonResult(database.name, run_live(site, database, run, report))


def simulate_street(
    site: Site, options: FieldOptions | None = None, *, on_start: StartCallback = _ignore_call
) -> FieldResult:
    """Run the simulated street, on the `broker` setting if there is one."""
    from graphtsc.adapters.files import is_same_file
    from graphtsc.twin.field.demand import apply_demand_pattern
    from graphtsc.twin.field.service import FieldOptions, run_field_simulation

    options = options or FieldOptions()
    if options.has_cabinets and not site.settings.broker:
        raise InputError("--cabinets needs a --broker, on which the field agent answers")
    outputs = {
        "--record": (options.readings_path, OutputKind.READINGS),
        "--states": (options.states_path, OutputKind.STATES),
        "--events": (options.events_path, OutputKind.EVENT_LOG),
        "--detectors": (options.detectors_path, OutputKind.DETECTOR_TABLE),
    }
    checked: dict[str, Path] = {}
    for option, (path, kind) in outputs.items():
        if path:
            site.check_output(path, kind, options.plan_path)
            if other := next((name for name, earlier in checked.items() if is_same_file(path, earlier)), None):
                raise InputError(f"{path}: {option} would overwrite the file of {other}")
            checked[option] = path
    scenario, end_s = apply_demand_pattern(site, options.pattern, options.hours)
    on_start(options.stop)
    return run_field_simulation(scenario, end_s, site.settings, options)


def control_signals(
    site: Site, frames: IO[bytes], replies: IO[bytes], *, plan_path: Path | None = None, readings: Path | None = None
) -> None:
    """Run the field agent until `frames` ends. Each line of detections is answered with one line of changed states.

    `plan_path` is an exported plan, and `readings` is a recording that gives the expected flows.
    """
    from graphtsc.networks.timeline import create_steady_timelines
    from graphtsc.twin.field.agent import FieldAgent
    from graphtsc.twin.field.agent_plan import load_agent_plan
    from graphtsc.twin.field.agent_stdio import serve_stream

    timelines = create_steady_timelines(load_agent_plan(site, plan_path, readings))
    agent = FieldAgent(site.network, site.scenario.detectors, timelines, create_policy=site.scenario.create_policy)
    serve_stream(agent, frames, replies)


def control_cabinets(
    site: Site,
    signals: Collection[str] = (),
    *,
    plan_path: Path | None = None,
    readings: Path | None = None,
    await_commands: bool = False,
    on_start: StartCallback = _ignore_call,
) -> None:
    """Run the field agent on the `broker` setting, for `signals` or else for all, until it is stopped.

    Until its first command a signal runs as in `control_signals` or, with `await_commands`, its installed program.
    """
    from graphtsc.networks.plan import get_installed_plan
    from graphtsc.twin.field.agent_mqtt import serve_broker
    from graphtsc.twin.field.agent_plan import load_agent_plan

    if await_commands and (plan_path or readings):
        raise InputError("--plan and --readings do not apply with --await-commands: each command has its own plan")
    plan = get_installed_plan(site.network) if await_commands else load_agent_plan(site, plan_path, readings)
    on_start(stop := Event())
    serve_broker(site, plan, signals, stop)


def compare_methods(
    settings: Settings, design: StudyDesign, output_directory: Path, on_progress: ProgressCallback = _ignore_call
) -> StudyResult:
    """Run the study, or resume it from the cells in `output_directory`, and write its tables and plots there."""
    from graphtsc.twin.studies.results import OUTPUT_FILES, summarize_cells, write_results
    from graphtsc.twin.studies.study import run_study

    for name in OUTPUT_FILES if output_directory.is_dir() else ():
        check_output(output_directory / name, OutputKind.STUDY, settings, networks=design.networks)
    return write_results(output_directory, summarize_cells(run_study(settings, design, output_directory, on_progress)))


def _open_log(settings: Settings, *, create: bool = True) -> Database:
    from graphtsc.adapters.sql.database import Database

    return Database(settings.db.get_secret_value(), create=create)


@contextmanager
def _prepare_daemon(
    settings: Settings, options: DaemonOptions, stop: Event, duration_s: float | None
) -> Iterator[tuple[Database, Callable[[Daemon], None]]]:
    """Open the log and the console. Yields the log and the runtime's progress callback."""

    def report_progress(daemon: Daemon) -> None:
        if daemon.twin_time:
            totals = daemon.frames.scores.get_totals()
            delays = totals["installed_delay_veh_h"], totals["steered_delay_veh_h"]
            fraction = totals["simulated_s"] / duration_s if duration_s else None
            options.on_progress(DaemonProgress(daemon.twin_time, fraction, totals["simulated_s"], *delays))

    with _open_log(settings) as database, ExitStack() as stack:
        if options.console:
            from graphtsc.twin.console.server import describe_token_source, serve_console

            url = stack.enter_context(serve_console(database, settings, settings.site))
            logger.info(f"the console is at {url} and {describe_token_source(settings)}")
        options.on_start(stop)
        yield database, report_progress
