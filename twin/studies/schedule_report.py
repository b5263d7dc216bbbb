"""The summary of `schedule`, its exported file, and its rows in the log."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from graphtsc.adapters.exporters.timing_sheet import SHEET_SUFFIXES, SumoCheck, export_schedule_sheet
from graphtsc.adapters.sql import schema
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sumo.schedules import write_schedule
from graphtsc.networks.plan import Plan, get_installed_plan
from graphtsc.networks.timeline import DAY_S
from graphtsc.twin.estimation.segmentation import BIN_S, format_clock_time
from graphtsc.twin.estimation.typical_days import FIRST_WEEKEND_DAY
from graphtsc.twin.planning.scheduling import DaySchedule, PlannedPeriod, ScheduleResult
from graphtsc.twin.runtime.journal import Journal
from graphtsc.twin.site import Site
from graphtsc.twin.studies.optimization_report import add_plan_row, get_sumo_check, summarize_result

PERIOD_KEYS = "signals_changed", "kept_installed", "checked", "reason", "installed_delay_s", "delay_s"
READING_KEYS = "rejected_readings", "rejected", "first_rejection", "reading_warnings"


class DayEntry(NamedTuple):
    """A row of a controller's day plan. None includes midnight, so a period that does has two."""

    days: str
    start_s: int
    end_s: int
    planned: PlannedPeriod | None
    """None for a time without counts."""
    plan: Plan

    @property
    def start(self) -> str:
        return format_clock_time(self.start_s)

    @property
    def sumo_check(self) -> SumoCheck:
        return get_sumo_check(self.planned.result) if self.planned else SumoCheck()


def list_entries(schedule: DaySchedule, installed: Plan) -> Iterator[DayEntry]:
    """From 00:00 to 24:00."""
    spans = [
        (max(0, planned.period.start_s - shift_s), min(DAY_S, planned.period.end_s - shift_s), planned)
        for shift_s in (DAY_S, 0)
        for planned in schedule.periods
        if planned.period.end_s > shift_s
    ]
    time_s, days = 0, schedule.day.days
    for start_s, end_s, planned in spans:
        if start_s > time_s:
            yield DayEntry(days, time_s, start_s, None, installed)
        yield DayEntry(days, start_s, time_s := end_s, planned, planned.result.plan)
    if time_s < DAY_S:
        yield DayEntry(days, time_s, DAY_S, None, installed)


def summarize_schedule(site: Site, result: ScheduleResult) -> dict[str, Any]:
    """Every `plan_id` is None until `store_schedule`."""
    signals = site.network.signals
    notes = [segment.workload.notes for day in result.days for each in day.periods for segment in each.segments]
    return {
        "signals": len(signals),
        **result.summary,
        "periods": [_summarize_entry(site, entry) for entry in _list_all_entries(site, result) if entry.planned],
        "uncounted": [_describe_times(entry) for entry in _list_all_entries(site, result) if not entry.planned],
        "day_counts": {schedule.day.days: schedule.day.day_count for schedule in result.days},
        "readings": sum(schedule.day.reading_count for schedule in result.days),
        **{key: notes[-1][key] for key in READING_KEYS},
        "faulty_detectors": {name: state for each in notes for name, state in each["faulty_detectors"].items()},
        "locked": {name: signal.locked for name, signal in signals.items() if signal.locked},
    }


def _list_all_entries(site: Site, result: ScheduleResult) -> list[DayEntry]:
    return [entry for schedule in result.days for entry in list_entries(schedule, get_installed_plan(site.network))]


def _describe_times(entry: DayEntry) -> dict[str, Any]:
    return {"days": entry.days, "start": entry.start, "end": format_clock_time(entry.end_s, is_end=True)}


def _summarize_entry(site: Site, entry: DayEntry) -> dict[str, Any]:
    planned = entry.planned
    assert planned
    summary = summarize_result(site, planned.segments[0].workload, planned.result)
    return {
        **_describe_times(entry),
        "plan_id": None,
        "cycle_s": max(timing.cycle_s for timing in entry.plan.values()),
        **{key: summary.get(key) for key in PERIOD_KEYS},
        **_get_breakpoint_columns(entry),
    }


def _get_breakpoint_columns(entry: DayEntry) -> dict[str, float | None]:
    planned = entry.planned if entry.planned and entry.planned.period.start_s == entry.start_s else None
    return {name: getattr(planned, name, None) for name in ("gain_veh_h", "transition_cost_veh_h")}


def export_schedule(site: Site, result: ScheduleResult, path: Path) -> list[str]:
    """The suffix of `path` selects a sheet or a SUMO file. Returns the signals that a SUMO file cannot switch."""
    entries = _list_all_entries(site, result)
    if path.suffix.lower() in SHEET_SUFFIXES:
        export_schedule_sheet(path, site.network, entries, f"time-of-day schedule for {site.name}")
        return []
    switches = [
        (weekday * DAY_S + entry.start_s, entry.plan)
        for weekday in range(7)
        for entry in entries
        if entry.days in ("every day", "weekdays" if weekday < FIRST_WEEKEND_DAY else "weekend")
    ]
    periods = [(each.day.compute_mean_vph(planned.period), planned) for each in result.days for planned in each.periods]
    _, busiest = max(periods, key=lambda pair: pair[0])
    return write_schedule(path, site.network, switches, busiest.result.plan, site.scenario.begin_s)


def store_schedule(database: Database, site: Site, result: ScheduleResult, path: Path) -> None:
    """Log an offline run with a plan for each period, and put the plans' ids in the result's summary."""
    journal, plan_rows = Journal(database, site, "optimize", str(path)), {}
    for schedule in result.days:
        day = schedule.day
        for planned in schedule.periods:
            workload = planned.segments[0].workload
            summary = summarize_result(site, workload, planned.result)
            plan_rows[planned] = add_plan_row(
                journal, site, workload, replace(planned.result, summary=summary), "schedule"
            )
        profile = {"day_count": day.day_count, "bin_s": BIN_S, "flows_vph": day.totals_vph.round(1)}
        day_row = journal.add_row(schema.schedules, days=day.days, **profile)
        for entry in list_entries(schedule, get_installed_plan(site.network)):
            columns = {"start_s": entry.start_s, "end_s": entry.end_s, **_get_breakpoint_columns(entry)}
            plan_row = plan_rows[entry.planned] if entry.planned else None
            journal.log.add_row(schema.schedule_periods, schedule_id=day_row, plan_id=plan_row, **columns)
    journal.store_corridors(max((each.segments[0].workload.demand for each in plan_rows), key=lambda d: d.total_vph))
    journal.log.flush()
    rows = [plan_rows[entry.planned] for entry in _list_all_entries(site, result) if entry.planned]
    for period, row in zip(result.summary["periods"], rows, strict=True):
        period["plan_id"] = row.id
    journal.end_run(result.summary)
