"""Bounded queries on one signal's history, and on a run's transitions."""

from datetime import datetime

from sqlalchemy import BigInteger, ColumnElement, Integer, Table, cast, extract, func, literal_column, select

from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.history import DEFAULT_LIMIT, Record, RowFilter, fetch_records
from graphtsc.adapters.sql.schema import greens, plan_timings, plans, runs, transitions

MAX_TRANSITION_TIMES = 20_000
TRANSITION_KEY = "plan_id", "cause", "place"


def _build_conditions(table: Table, row_filter: RowFilter) -> list[ColumnElement[bool]]:
    # With `+ 0`, SQLite cannot prefer the index by run, which has every signal's rows, to the index by signal.
    has_signal = row_filter.signal is not None and table is not plans
    conditions = [(table.c.run_id + 0 if has_signal else table.c.run_id) == row_filter.run]
    conditions += [table.c.signal == row_filter.signal] if has_signal else []
    conditions += [table.c.time >= row_filter.since] if row_filter.since else []
    return conditions + ([table.c.time <= row_filter.until] if row_filter.until else [])


def list_signal_plans(database: Database, row_filter: RowFilter) -> list[Record]:
    """The latest plans that change `row_filter.signal`, oldest first, with its `timing` and the one `before`."""
    query = select(*plans.c["id", "time", "status", "confirmations"], *plan_timings.c["timing", "before"])
    query = query.select_from(plans).join(runs).join(plan_timings).where(*_build_conditions(plans, row_filter))
    query = query.where(plan_timings.c.signal == row_filter.signal, plan_timings.c.changed)
    return fetch_records(database, query.order_by(plans.c.time.desc(), plans.c.id.desc()).limit(row_filter.limit))[::-1]


def get_signal_timings(database: Database, plan_id: int, signal: str) -> Record | None:
    """The documents of the `timing` of `signal` in a plan, and of the one `before`."""
    query = select(*plan_timings.c["timing", "before"])
    with database.begin() as connection:
        row = connection.execute(
            query.where(plan_timings.c.plan_id == plan_id, plan_timings.c.signal == signal)
        ).first()
    return row._asdict() if row else None


def list_transitions(database: Database, row_filter: RowFilter, like: Record | None = None) -> list[Record]:
    """The latest rows with their timelines, oldest first. With `like`, only those that share its `TRANSITION_KEY`."""
    query = select(transitions).join(runs).where(*_build_conditions(transitions, row_filter))
    if like:
        query = query.where(*(transitions.c[name] == like[name] for name in TRANSITION_KEY))
    query = query.order_by(transitions.c.time.desc(), transitions.c.id.desc()).limit(row_filter.limit or DEFAULT_LIMIT)
    return fetch_records(database, query)[::-1]


def count_transitions(database: Database, row_filter: RowFilter) -> list[Record]:
    """Totals for each `time` and `TRANSITION_KEY`, oldest first. `id` is that of one of the rows."""
    keys = transitions.c[("time", *TRANSITION_KEY)]
    totals = [func.min(transitions.c.id).label("id"), func.count().label("signal_count")]
    totals += [func.max(transitions.c[name]).label(name) for name in ("in_step_at", "cycles")]
    query = select(*keys, *totals).select_from(transitions).join(runs)
    query = query.where(*_build_conditions(transitions, row_filter)).group_by(*keys, runs.c.timezone)
    return fetch_records(database, query.order_by(transitions.c.time.desc()).limit(MAX_TRANSITION_TIMES))[::-1]


def sum_greens(
    database: Database, run_id: int, signal: str, period: tuple[datetime, datetime], bin_s: int
) -> list[Record]:
    """`count` and `total_s` by `place`, `stage` and `end_s`, the end of a bin of `bin_s` in Unix time."""
    size = literal_column(str(int(bin_s)), Integer)
    end_s = (cast(extract("epoch", greens.c.time), BigInteger) + size - literal_column("1", Integer)) // size * size
    keys = *greens.c["place", "stage"], end_s.label("end_s")
    query = select(*keys, *(func.sum(greens.c[name]).label(name) for name in ("count", "total_s")))
    query = query.where(*_build_conditions(greens, RowFilter(until=period[1], signal=signal, run=run_id)))
    with database.begin() as connection:
        rows = connection.execute(query.where(greens.c.time > period[0]).group_by(*keys).order_by(*keys))
        return [row._asdict() for row in rows]
