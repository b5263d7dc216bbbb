"""Before-and-after studies from controllers' event logs."""

from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from graphtsc.networks.errors import InputError
from graphtsc.twin.api import ProgressCallback, _ignore_call, _open_log
from graphtsc.twin.outputs import OutputKind, check_output
from graphtsc.twin.settings import Settings, load_settings

if TYPE_CHECKING:
    from graphtsc.twin.studies.measurement.matching import PeriodArgument
    from graphtsc.twin.studies.measurement.results import Measurement


def measure_change(
    events: Path | str | Sequence[Path | str],
    detectors: Path | str,
    before: PeriodArgument,
    after: PeriodArgument,
    *,
    signals: Collection[str] = (),
    day_first: bool | None = None,
    settings: Settings | None = None,
    output_path: Path | None = None,
    log_run: bool = False,
    on_progress: ProgressCallback = _ignore_call,
) -> Measurement:
    """Compare like days and hours of two periods of the logs in `events`, for `signals` or else for all.

    A period is "START/END", as on the command line, or a pair of datetimes. `output_path` is a .csv, .xlsx or .html
    file. With `log_run`, the result is stored in the log of `settings`, for the console and `report`.
    """
    from graphtsc.adapters.event_logs.detectors import read_detector_table
    from graphtsc.adapters.event_logs.measures import require_atspm
    from graphtsc.adapters.event_logs.store import EventStore
    from graphtsc.twin.studies.measurement.comparison import Comparison
    from graphtsc.twin.studies.measurement.matching import parse_period
    from graphtsc.twin.studies.measurement.report import OUTPUT_SUFFIXES, export_measurement, store_measurement

    require_atspm()
    settings = settings or load_settings()
    paths = [Path(events)] if isinstance(events, Path | str) else [*map(Path, events)]
    arguments = {"--before": before, "--after": after}
    periods = [parse_period(argument, option, settings.zone, day_first) for option, argument in arguments.items()]
    if periods[0].start_ms < periods[1].end_ms and periods[1].start_ms < periods[0].end_ms:
        raise InputError("--before and --after overlap. An END without a time includes that whole day")
    if output_path:
        if output_path.suffix.lower() not in OUTPUT_SUFFIXES:
            raise InputError(f"{output_path}: must end in {', '.join(OUTPUT_SUFFIXES)}")
        check_output(output_path, OutputKind.MEASUREMENT, settings, [*paths, Path(detectors)])
    table = read_detector_table(Path(detectors))
    if missing := sorted(set(signals) - table.signals.keys()):
        raise InputError(f"{detectors}: has no usable detector of signal {missing[0]!r}")
    selected = {name: table.signals[name] for name in signals} or table.signals
    with _open_log(settings) if log_run else nullcontext() as database, TemporaryDirectory() as directory:
        store = EventStore(Path(directory), selected, [(period.start_ms, period.end_ms) for period in periods])
        for path in paths:
            on_progress(0, f"reading {path.name}")
            store.load_log(path, settings.zone, day_first)
        store.unknown_signals -= table.signals.keys()
        result = Comparison(store, replace(table, signals=selected), periods).compare_periods(on_progress)
        if output_path:
            export_measurement(output_path, result)
        if database:
            store_measurement(database, settings, ", ".join(path.name for path in paths), result)
    return result
