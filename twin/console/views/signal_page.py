"""The data of a signal's page."""

from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache
from itertools import groupby
from operator import itemgetter

from graphtsc.adapters.exporters.sheet_timings import LinkNames, build_sheet_timing
from graphtsc.adapters.sql import signal_history
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.documents import load_document
from graphtsc.adapters.sql.history import Record, RowFilter
from graphtsc.networks.errors import InputError
from graphtsc.networks.roads import Network
from graphtsc.networks.signal import Timing
from graphtsc.twin.console.views.signal_networks import get_signal_network
from graphtsc.twin.console.views.signal_patterns import describe_layout, describe_sheet, grade_approaches
from graphtsc.twin.console.views.transitions import describe_transition

MAX_PLANS, MAX_TRANSITIONS, MAX_GREEN_BINS = 50, 200, 100
GREEN_BINS_S = 300, 900


def describe_signal(
    database: Database, run_id: int, name: str, period: RowFilter, plan_limit: int = MAX_PLANS
) -> Record:
    """The signal's layout and installed timing, its latest plans up to `period.until`, and its history in `period`.

    `transitions` starts with the last one before the period, which gives the timing at its start.
    """
    network = get_signal_network(database, run_id, name)
    signal, row_filter = network.signals[name], replace(period, signal=name, run=run_id, limit=MAX_TRANSITIONS)
    transitions = signal_history.list_transitions(database, row_filter)
    if period.since and len(transitions) < MAX_TRANSITIONS:
        earlier = replace(row_filter, since=None, until=period.since - timedelta(microseconds=1), limit=1)
        transitions[:0] = signal_history.list_transitions(database, earlier)
    plans = signal_history.list_signal_plans(database, replace(row_filter, since=None, limit=plan_limit))
    return {
        "signal": name,
        "locked": signal.locked,
        "layout": describe_layout(network, name),
        "installed": describe_sheet(network, name, signal.installed, signal.installed),
        "plans": _describe_plans(network, name, plans),
        "has_more_plans": len(plans) == plan_limit,
        "transitions": [describe_transition(database, row) for row in transitions],
        "has_more_transitions": len(transitions) >= MAX_TRANSITIONS,
        "greens": period.since and _bin_greens(database, run_id, name, period.since, period.until),
    }


def describe_signal_plan(database: Database, plan: Record, name: str) -> Record:
    """The signal's timing sheet under the row `plan`, with the level of service in that plan's check."""
    network = get_signal_network(database, plan["run_id"], name)
    if not (documents := signal_history.get_signal_timings(database, plan["id"], name)):
        raise InputError(f"plan {plan['id']} has no signal {name!r}")
    before, after = (load_document(Timing, documents[key]) for key in ("before", "timing"))
    approaches = [row for row in plan["approaches"] or () if row["signal"] == name]
    return describe_sheet(network, name, before, after) | {
        "plan": _summarize_plan(plan, name),
        "check": grade_approaches(network, name, approaches),
    }


def _summarize_plan(row: Record, name: str) -> Record:
    """`is_confirmed` is None unless the plan was sent to the signal's controller."""
    fields = {field: row[field] for field in ("id", "time", "status")}
    return fields | {"is_confirmed": (row["confirmations"] or {}).get(name)}


def _describe_plans(network: Network, name: str, rows: list[Record]) -> list[Record]:
    signal = network.signals[name]
    link_names = LinkNames.from_network(network, signal)

    @cache
    def summarize_timing(timing: Timing) -> Record | None:
        """None if the signal follows its installed schedule, or has no green."""
        follows_schedule = signal.program.schedule and timing == signal.installed
        if follows_schedule or not (sheet := build_sheet_timing(signal, timing, link_names)):
            return None
        splits_s = [phase.split_s for phase in sheet.phases]
        return {"policy": sheet.policy, "cycle_s": sheet.cycle_s, "offset_s": sheet.offset_s, "splits_s": splits_s}

    return [
        _summarize_plan(row, name)
        | {key: summarize_timing(load_document(Timing, row[key])) for key in ("before", "timing")}
        for row in rows
    ]


def _bin_greens(database: Database, run_id: int, name: str, since: datetime, until: datetime | None) -> Record:
    """A series for each place and stage, whose `bins` are [end in Unix time, count, total seconds]."""
    limit = since + timedelta(seconds=MAX_GREEN_BINS * GREEN_BINS_S[-1])
    period = since, min(until or limit, limit)
    rows = signal_history.sum_greens(database, run_id, name, period, bin_s := GREEN_BINS_S[-1])
    if rows and max(row["end_s"] for row in rows) - since.timestamp() <= MAX_GREEN_BINS * GREEN_BINS_S[0]:
        rows = signal_history.sum_greens(database, run_id, name, period, bin_s := GREEN_BINS_S[0])
    series = [
        {"place": place, "stage": stage, "bins": list(map(itemgetter("end_s", "count", "total_s"), group))}
        for (place, stage), group in groupby(rows, itemgetter("place", "stage"))
    ]
    return {"bin_s": bin_s, "series": series}
