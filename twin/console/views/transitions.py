"""A run's transitions, grouped by the change of timing that caused them."""

from datetime import timedelta

from graphtsc.adapters.sql import history, schema, signal_history
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.documents import load_document
from graphtsc.adapters.sql.history import Record, RowFilter
from graphtsc.networks.timeline import Timeline
from graphtsc.twin.console.views.signal_networks import get_signal_network

MAX_GROUP_GAP = timedelta(minutes=10)
"""Controllers report one change at different times."""
MAX_GROUPS, MAX_GROUP_ROWS = 200, 2000


def list_transition_groups(database: Database, row_filter: RowFilter) -> list[Record]:
    """Transitions with the same plan, cause and place, from `time` to `last_time`. The latest groups, oldest first."""
    groups, latest = list[Record](), dict[tuple[object, ...], Record]()
    for row in signal_history.count_transitions(database, row_filter):
        key = tuple(row[name] for name in signal_history.TRANSITION_KEY)
        group = latest.get(key)
        if group and row["time"].timestamp() - group["last_time"].timestamp() <= MAX_GROUP_GAP.total_seconds():
            group["in_step_at"] = max(group["in_step_at"], row["in_step_at"], key=lambda time: time.timestamp())
            group |= {"last_time": row["time"], "cycles": max(group["cycles"], row["cycles"])}
            group["signal_count"] += row["signal_count"]
        else:
            latest[key] = row | {"last_time": row["time"]}
            groups.append(latest[key])
    return groups[-MAX_GROUPS:]


def list_group_rows(database: Database, transition_id: int, period: RowFilter) -> list[Record]:
    """The transitions in `period` with the same run, plan, cause and place as `transition_id`."""
    like = history.get_row(database, schema.transitions, transition_id)
    row_filter = RowFilter(period.since, period.until, run=like["run_id"], limit=MAX_GROUP_ROWS)
    return [describe_transition(database, row) for row in signal_history.list_transitions(database, row_filter, like)]


def describe_transition(database: Database, row: Record) -> Record:
    """`row` with the lengths of its transition cycles, and its target's properties, instead of its `timeline`."""
    timeline = load_document(Timeline, row["timeline"])
    signal = get_signal_network(database, row["run_id"], row["signal"]).signals[row["signal"]]
    return {name: value for name, value in row.items() if name not in ("timeline", "run_id")} | {
        "cycle_lengths_s": [round(sum(cycle), 1) for cycle in timeline.cycles[1:]],
        "is_installed": timeline.timing == signal.installed,
        "runs_free": timeline.timing.runs_free and not timeline.timing.adaptation,
        "is_predicted": bool(signal.program.rings),
    }
