"""What a signal was running at a time, from the log's transitions."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import groupby
from operator import itemgetter

from sqlalchemy import select

from graphtsc.adapters.sql import history
from graphtsc.adapters.sql.commands import COMMANDING_MODES
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.documents import load_document
from graphtsc.adapters.sql.history import Record
from graphtsc.adapters.sql.schema import plans, runs, transitions
from graphtsc.networks.clock import SimulationClock
from graphtsc.networks.errors import InputError
from graphtsc.networks.signal import Signal
from graphtsc.networks.timeline import DAY_S, Timeline, find_clock_shift, resolve_schedule
from graphtsc.twin.console.views.plans import describe_timing, find_covering_run, get_plan_context

MIDNIGHT = "midnight"
"""The cause of a transition that keeps the signal's plan."""


def get_signal_state(database: Database, when: datetime, name: str, run_id: int | None = None) -> Record:
    """Return, separately, the last proposed plan, the twin's timing and the timing that the controller confirmed."""
    run = find_covering_run(database, when, run_id)
    if not (signal := history.get_network(database, run["id"], name).signals.get(name)):
        raise InputError(f"run {run['id']} has no signal {name!r}")
    state = _describe_state(run, signal, _fetch_last_transitions(database, run["id"], name, when), when)
    state["plan"] = state["plan_id"] and get_plan_context(database, state["plan_id"])
    proposed = history.list_rows(database, plans, history.RowFilter(until=when, run=run["id"], limit=1))
    return {
        "time": when.astimezone(run["origin"].tzinfo),
        "signal": name,
        "run": run["id"],
        "mode": run["mode"],
        "proposed": proposed[0] if proposed else None,
        "twin": state,
        "street": state if run["mode"] in COMMANDING_MODES else None,
    }


def list_signal_states(database: Database, run: Record, since: datetime, until: datetime) -> dict[str, list[Record]]:
    """Each signal's state at `since`, and after each transition or scheduled switch up to `until`, with its `time`."""
    query = select(transitions).join(runs).order_by(*transitions.c["signal", "time", "id"])
    query = query.where(transitions.c.run_id == run["id"], transitions.c.time > since, transitions.c.time <= until)
    groups = {name: list(rows) for name, rows in groupby(history.fetch_records(database, query), itemgetter("signal"))}
    states = {}
    for name, signal in history.get_network(database, run["id"]).signals.items():
        rows = [*_fetch_last_transitions(database, run["id"], name, since), *groups.get(name, ())]
        times = {since, *(row["time"] for row in rows), *_list_switch_times(signal, since)}
        states[name] = [
            _describe_state(run, signal, [row for row in rows if row["time"] <= time], time) | {"time": time}
            for time in sorted(time for time in times if since <= time <= until)
        ]
    return states


def _list_switch_times(signal: Signal, since: datetime) -> list[datetime]:
    """The local times of day at which its installed schedule may switch, on the day of `since` and the next two."""
    switches = signal.program.schedule.switches if signal.program.schedule else ()
    midnight = since.replace(hour=0, minute=0, second=0, microsecond=0)
    return [midnight + timedelta(days=day, seconds=each.time_s % DAY_S) for each in switches for day in range(3)]


def _fetch_last_transitions(database: Database, run_id: int, name: str, when: datetime) -> list[Record]:
    """The signal's last transition up to `when`. If it kept the plan, the last change of plan precedes it."""
    query = select(transitions).join(runs)
    query = query.where(transitions.c.signal == name, transitions.c.run_id == run_id, transitions.c.time <= when)
    query = query.order_by(transitions.c.time.desc(), transitions.c.id.desc()).limit(1)
    rows = history.fetch_records(database, query)
    if rows and rows[0]["cause"] == MIDNIGHT:
        return history.fetch_records(database, query.where(transitions.c.cause != MIDNIGHT)) + rows
    return rows


def _describe_state(run: Record, signal: Signal, rows: Sequence[Record], when: datetime) -> Record:
    """`rows` are the signal's transitions up to `when`, oldest first."""
    timeline = load_document(Timeline, rows[-1]["timeline"]) if rows else Timeline(signal.installed)
    second = int(when.timestamp() - run["origin"].timestamp())
    if signal.program.schedule:  # Each day has its own sync time and local clock.
        clock = SimulationClock(history.parse_zone(run["timezone"]), int(run["origin"].timestamp()))
        if (midnight_s := clock.get_midnight_s(second)) != timeline.sync_s:
            timeline = Timeline(timeline.timing, sync_s=midnight_s)
        timeline = replace(timeline, clock_shift=find_clock_shift(clock.to_datetime, midnight_s))
        timeline = resolve_schedule(signal, timeline, second)
    state = describe_timing(signal, timeline.timing)
    since = next((row["time"] for row in reversed(rows) if row["cause"] != MIDNIGHT), None)
    state |= {"plan_id": None, "since": since, "in_transition": bool(rows) and when < rows[-1]["in_step_at"]}
    if rows:
        state |= {key: rows[-1][key] for key in ("plan_id", "cause", "in_step_at")}
    if state["policy"] == "fixed" and signal.program.is_fixed_time:
        phase = timeline.get_phase_at(second)[0]
        state |= {"phase": phase, "lights": signal.program.phases[phase].state}
        state["this_cycle_s"] = list(timeline.get_cycle_at(second)[1])
    return state
