"""Queries for times, a plan's details, and the differences between two plans."""

import re
from datetime import datetime, time, timedelta
from typing import Any

from sqlalchemy import Select, select

from graphtsc.adapters.exporters.tables import describe_steering
from graphtsc.adapters.readers.times import parse_time
from graphtsc.adapters.sql import history
from graphtsc.adapters.sql.commands import LIVE_MODES
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.documents import dump_document
from graphtsc.adapters.sql.history import Record
from graphtsc.adapters.sql.schema import alarms, commands, plans, runs, transitions
from graphtsc.networks.errors import InputError
from graphtsc.networks.phasing import describe_phasing
from graphtsc.networks.plan import Plan, get_installed_plan
from graphtsc.networks.policy import get_planned_policy
from graphtsc.networks.roads import Network
from graphtsc.networks.signal import Signal, Timing
from graphtsc.twin.console.views.outcomes import describe_threshold, explain_unconfirmed


def resolve_time(database: Database, text: str | None, run_id: int | None = None) -> datetime | None:
    """A time without a zone is in the run's zone. A time without a date is its latest occurrence in the run."""
    if text is None:
        return None
    text, run = text.strip(), history.get_run(database, run_id, with_map=False)
    zone, last = history.parse_zone(run["timezone"]), run["last_time"] or run["started_at"]
    try:
        if re.fullmatch(r"\d?\d:\d\d(:\d\d)?", text):
            parsed = datetime.combine(last.date(), time(*map(int, text.split(":"))), zone)  # type: ignore[arg-type]
            earlier = parsed - timedelta(days=1)
            return earlier if parsed > last and earlier >= (run["first_time"] or last) else parsed
        parsed = parse_time(text, None)
    except ValueError as error:
        raise InputError(f"{error}: write a time such as 17:42 or 2027-01-04T17:42") from None
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=zone)


def find_covering_run(database: Database, when: datetime, run_id: int | None = None) -> Record:
    """The run whose twin simulated `when`: `run_id` if it is given, or else preferably the latest live one."""
    query = _select_covering_runs(when)
    if rows := history.fetch_records(database, query if run_id is None else query.where(runs.c.id == run_id)):
        return rows[0]
    raise InputError(f"{database.name}: no run covers {when.isoformat()}")


def choose_run(database: Database, when: datetime, run_id: int | None = None) -> int:
    """The id of a run that covers `when`: preferably `run_id` or the latest run, or else another of its site."""
    run = history.get_run(database, run_id, with_map=False)
    rows = history.fetch_records(database, _select_covering_runs(when).where(runs.c.site == run["site"]))
    if not rows:
        period = (
            f"{run['first_time']:%Y-%m-%d %H:%M} to {run['last_time']:%Y-%m-%d %H:%M}"
            if run["last_time"]
            else "no readings"
        )
        raise InputError(f"no run covers {when:%Y-%m-%d %H:%M:%S}: run {run['id']} has {period}")
    is_repeated = run["mode"] in LIVE_MODES and rows[0]["is_before_crash"]
    return int(run["id"] if not is_repeated and any(row["id"] == run["id"] for row in rows) else rows[0]["id"])


def _select_covering_runs(when: datetime) -> Select[Any]:
    """The run after a crash simulates the last minutes again, without their plans, so the crashed run comes first."""
    is_before_crash = runs.c.mode.in_(LIVE_MODES) & runs.c.ended_at.is_not(None) & runs.c.summary.is_(None)
    is_before_crash &= runs.c.last_time >= when
    query = select(*runs.c["id", "mode", "origin", "timezone"], is_before_crash.label("is_before_crash"))
    query = query.order_by(runs.c.mode == "replay", is_before_crash.desc(), runs.c.id.desc())
    return query.where(runs.c.first_time <= when, runs.c.last_time >= when - timedelta(minutes=2))


def format_title(plan: Record) -> str:
    return f"Plan {plan['id']} ({plan['status']}, {plan['time']:%Y-%m-%d %H:%M})"


def describe_timing(signal: Signal, timing: Timing) -> dict[str, Any]:
    """Return a timing in controller terms. A ring-barrier controller's splits are in order of phase number."""
    pattern = describe_phasing(signal, timing).timing if signal.program.rings else None
    if pattern:
        splits_s = list(pattern.split_by_phase.values())
    else:
        splits_s = signal.compute_splits_s(timing.durations_s) if signal.adjustable else [timing.cycle_s]
    return {
        "cycle_s": timing.cycle_s,
        "offset_s": timing.offset_s,
        "splits_s": splits_s,
        "phases_s": list(timing.durations_s),
        "rings": pattern and dump_document(pattern),
        "actuation": timing.actuation and dump_document(timing.actuation),
        "policy": get_planned_policy(signal, timing),
        "adaptation": timing.adaptation and dump_document(timing.adaptation),
        "steering": timing.adaptation and describe_steering(timing.adaptation),
    }


def compare_timings(network: Network, before: Plan, after: Plan) -> list[Record]:
    return [
        {"signal": name, "changed": before[name] != after[name], "locked": signal.locked or None}
        | describe_timing(signal, after[name])
        | {"before": describe_timing(signal, before[name])}
        for name, signal in network.signals.items()
    ]


def get_plan_context(database: Database, plan_id: int) -> Record:
    """Return a plan's row with the alarm that triggered it and the commands that refer to it."""
    plan = history.get_row(database, plans, plan_id)
    refers_to_plan = (commands.c.plan_id == plan_id) | (commands.c.expected_plan_id == plan_id)
    query = select(commands).join(runs).where(refers_to_plan).order_by(commands.c.id)
    settings = history.get_run(database, plan["run_id"], with_map=False)["settings"]
    return plan | {
        "threshold": describe_threshold(plan, settings),
        "unconfirmed": explain_unconfirmed(database, plan),
        "alarm": plan["alarm_id"] and history.get_row(database, alarms, plan["alarm_id"]),
        "commands": history.fetch_records(database, query),
    }


def get_plan_details(database: Database, plan_id: int) -> Record:
    plan = get_plan_context(database, plan_id)
    timings = history.get_timings(database, plan_id, before=True), history.get_timings(database, plan_id)
    signals = compare_timings(history.get_network(database, plan["run_id"]), *timings)
    transition_rows = history.list_rows(database, transitions, history.RowFilter(plan=plan_id, limit=0))
    return plan | {
        "signals": signals,
        "transitions": transition_rows,
        "greens": history.summarize_greens(database, plan),
    }


def diff_plans(database: Database, first: int | None, second: int) -> list[Record]:
    """Return the signals whose timings differ. If `first` is None, compare with the installed plan."""
    network = history.get_network(database, history.get_row(database, plans, second)["run_id"])
    before, after = get_installed_plan(network), history.get_timings(database, second)
    if first is not None:
        before = history.get_timings(database, history.get_row(database, plans, first)["id"])
    phase_counts = [{name: len(timing.durations_s) for name, timing in plan.items()} for plan in (before, after)]
    if phase_counts[0] != phase_counts[1]:
        raise InputError(f"plans {first} and {second} are for different networks")
    return [signal for signal in compare_timings(network, before, after) if signal["changed"]]
