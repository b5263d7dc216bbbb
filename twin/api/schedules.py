"""Time-of-day schedules."""

import time
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from graphtsc.networks.errors import InputError
from graphtsc.twin.api import ProgressCallback, _ignore_call, _open_log
from graphtsc.twin.outputs import OutputKind

if TYPE_CHECKING:
    from graphtsc.twin.planning.scheduling import ScheduleResult
    from graphtsc.twin.site import Site


def build_schedule(
    site: Site,
    readings: Path,
    *,
    runs: int | None = None,
    output_path: Path | None = None,
    on_progress: ProgressCallback = _ignore_call,
) -> ScheduleResult:
    """Divide the typical days of `readings` into periods, and plan each with a budget of `runs` SUMO runs.

    With `output_path`, the schedule is exported there and logged. Otherwise nothing is written.
    """
    from graphtsc.twin.planning.scheduling import run_scheduling
    from graphtsc.twin.studies.schedule_report import export_schedule, store_schedule, summarize_schedule

    started_s = time.monotonic() - site.load_s
    if output_path:
        site.check_output(output_path, OutputKind.PLAN, readings)
    if all(signal.locked for signal in site.network.signals.values()):
        raise InputError(f"{site.name}: every signal is locked")
    if runs == 1:
        raise InputError("--runs 1 cannot compare two plans: give 0 for unchecked plans, or at least 2")
    recording = site.open_recording(readings)
    with _open_log(site.settings) if output_path else nullcontext() as database:
        result = run_scheduling(site, recording, runs, on_progress)
        result = replace(result, summary=summarize_schedule(site, result))
        result.summary["wall_s"] = round(time.monotonic() - started_s, 1)
        if database and output_path:
            result.summary["out"] = str(output_path)
            result.summary["unswitched_signals"] = export_schedule(site, result, output_path)
            store_schedule(database, site, result, output_path)
    return result
