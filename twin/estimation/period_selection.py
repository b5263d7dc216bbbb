"""The workload for `--since` and `--until`, or for the busiest period of a long recording."""

import re
from dataclasses import replace
from datetime import datetime, time, timedelta
from pathlib import Path

from graphtsc.adapters.readers.recording import Recording
from graphtsc.adapters.readers.times import parse_time_argument
from graphtsc.networks.errors import InputError
from graphtsc.networks.timeline import DAY_S
from graphtsc.twin.estimation.flow_limits import check_flow_limits
from graphtsc.twin.estimation.segmentation import Period, find_periods, format_clock_time
from graphtsc.twin.estimation.typical_days import TypicalDay, fold_days
from graphtsc.twin.estimation.workload import (
    MAX_RUN_S,
    Workload,
    estimate_typical_workload,
    estimate_workload,
    load_workload,
)
from graphtsc.twin.site import Site

type TimeBound = datetime | str | None
"""A string is a time of day, such as 07:00, or a date with a time. Without a zone, it is in the readings' zone."""
CLOCK_TIME = re.compile(r"([01]?\d|2[0-3]|24(?=:00(?::00)?$)):([0-5]\d)(?::([0-5]\d))?")


def select_workload(site: Site, readings: Path | None, since: TimeBound = None, until: TimeBound = None) -> Workload:
    """The demand from `since` until `until`, in `readings` or else in the scenario.

    Times of day select from the typical day of a recording of several days. Without bounds, a recording over
    `MAX_RUN_S` gives its busiest period. Each such choice is stated in the note `reading_warnings`.
    """
    if not readings:
        return _select_scenario_period(site, since, until)
    recording = site.open_recording(readings)
    first, last = (datetime.fromtimestamp(s, recording.zone) for s in (recording.begin_s, recording.end_s - 1))
    if since is None and until is None:
        is_short = recording.end_s - recording.begin_s <= MAX_RUN_S
        return estimate_workload(site, recording) if is_short else _select_busiest_period(site, recording)
    bounds = [_parse_bound(bound, recording) for bound in (since, until)]
    dates = [bound.date() for bound in bounds if isinstance(bound, datetime)]
    if not dates and first.date() != last.date():
        return _select_time_of_day(site, recording, _parse_period(since, until))
    midnight = datetime.combine(dates[0] if dates else first.date(), time(), recording.zone)
    start, end = (midnight + timedelta(seconds=bound) if isinstance(bound, int) else bound for bound in bounds)
    start_s, end_s = start.timestamp() if start else recording.begin_s, end.timestamp() if end else recording.end_s
    if start and end and end_s <= start_s:
        raise InputError(f"--until {end:%Y-%m-%d %H:%M} is not after --since {start:%Y-%m-%d %H:%M}")
    if max(start_s, recording.begin_s) >= min(end_s, recording.end_s):
        covered = f"{first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}"
        raise InputError(f"{readings}: has no readings between --since and --until: they are from {covered}")
    window_s = max(start_s, recording.begin_s), min(end_s, recording.end_s)
    workload = estimate_workload(site, recording, window_s)
    start_text, end_text = (f"{datetime.fromtimestamp(time_s, recording.zone):%H:%M}" for time_s in window_s)
    return replace(workload, notes=workload.notes | {"period": {"days": None, "start": start_text, "end": end_text}})


def _parse_clock_time(bound: TimeBound) -> int | None:
    match = CLOCK_TIME.fullmatch(bound.strip()) if isinstance(bound, str) else None
    return 3600 * int(match[1]) + 60 * int(match[2]) + int(match[3] or 0) if match else None


def _parse_bound(bound: TimeBound, recording: Recording) -> datetime | int | None:
    """A time of day is returned in seconds from midnight."""
    if bound is None or _parse_clock_time(bound) is not None:
        return _parse_clock_time(bound)
    try:
        return parse_time_argument(bound if isinstance(bound, str) else bound.isoformat(), recording.zone)
    except InputError as error:
        raise InputError(f"{error}. Write --since and --until as 07:00 or 2027-01-04T07:00") from None


def _parse_period(since: TimeBound, until: TimeBound) -> Period:
    """An `until` before `since` is on the next day."""
    start_s, end_s = _parse_clock_time(since or "00:00"), _parse_clock_time(until or "24:00")
    if start_s is None or end_s is None:
        raise InputError("without --readings, --since and --until are times of day, such as 07:00")
    if start_s == end_s:
        raise InputError(f"--since and --until are both {format_clock_time(start_s)}")
    return Period(start_s, end_s + DAY_S * (end_s < start_s))


def _select_scenario_period(site: Site, since: TimeBound, until: TimeBound) -> Workload:
    if since is not None or until is not None:
        scenario, period = site.scenario, _parse_period(since, until)
        begin_s, end_s = max(scenario.begin_s, period.start_s), min(scenario.end_s or period.end_s, period.end_s)
        selected = replace(site, scenario=replace(scenario, begin_s=begin_s, end_s=end_s))
        if site.prior_period and (begin_s >= end_s or not selected.prior_period):
            raise InputError(f"{site.name}: has no demand from {period}")
        site = selected
    workload = load_workload(site, None)
    if workload.use_route_files or since is not None or until is not None:
        return workload
    warning = f"{site.name} has over {MAX_RUN_S // 3600} hours of demand, and this one plan is for all of it"
    return _add_warning(workload, f"{warning}. Select a period with --since and --until")


def _select_time_of_day(site: Site, recording: Recording, period: Period) -> Workload:
    days = [day for day in fold_days(site, recording) if day.compute_mean_vph(period)]
    if not days:
        raise InputError(f"{recording.path}: its readings show no traffic from {period}")
    workload = _estimate_period(site, recording, days[0], period)
    warning = f"{recording.path} has weekdays and weekend days, and only the weekdays are used"
    return _add_warning(workload, f"{warning}. Give --since a date to select one day") if days[1:] else workload


def _select_busiest_period(site: Site, recording: Recording) -> Workload:
    check_flow_limits(recording, site)
    options = [(day, each) for day in fold_days(site, recording) for each in find_periods(day.flows_vph, day.day_count)]
    if not options:
        raise InputError(f"{recording.path}: its readings show no traffic")
    (day, period), *others = sorted(options, key=lambda option: -option[0].compute_mean_vph(option[1]))
    warning = f"{recording.path} has over {MAX_RUN_S // 3600} hours of readings, so only "
    warning += f"its busiest period is used: {day.days} {period}"
    if others:
        warning += f". The next busiest: {', '.join(f'{other.days} {each}' for other, each in others[:3])}"
    warning += ". Select a period with --since and --until, or plan all of them with `graphtsc-twin schedule`"
    workload = _estimate_period(site, recording, day, period)
    return _add_warning(workload, warning) if others else workload


def _estimate_period(site: Site, recording: Recording, day: TypicalDay, period: Period) -> Workload:
    workload = estimate_typical_workload(site, recording, day, period)
    times = {"start": format_clock_time(period.start_s), "end": format_clock_time(period.end_s, is_end=True)}
    return replace(workload, notes=workload.notes | {"period": {"days": day.days, **times}})


def _add_warning(workload: Workload, warning: str) -> Workload:
    warnings = [*workload.notes.get("reading_warnings", ()), warning]
    return replace(workload, notes=workload.notes | {"reading_warnings": warnings})
