"""Read-only queries on the log."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import Select, Table, exists, func, select

from graphtsc.adapters.sql import schema
from graphtsc.adapters.sql.commands import COMMANDING_MODES, is_running
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.documents import load_document
from graphtsc.adapters.sql.schema import plan_timings, plans, runs, signals
from graphtsc.networks.errors import InputError
from graphtsc.networks.plan import Plan
from graphtsc.networks.roads import Network
from graphtsc.networks.signal import Signal, Timing

Record = dict[str, Any]
"""A row, with datetimes converted to its run's time zone."""

DEFAULT_LIMIT, MAX_ID = 1000, 2**31 - 1
LARGE_COLUMNS = ("approaches", "confirmations", "timeline", "map", "status", "settings", "summary")
STATUSES = ("proposed", "pending", "applied", "rejected", "declined", "expired", "rolled back", "exported")


@dataclass(frozen=True)
class RowFilter:
    since: datetime | None = None
    until: datetime | None = None
    signal: str | None = None
    run: int | None = None
    status: str | None = None
    """The status of a plan or of a transition's plan, or the kind of an alarm."""
    plan: int | None = None
    limit: int = DEFAULT_LIMIT


@cache
def parse_zone(name: str) -> tzinfo:
    if match := re.fullmatch(r"UTC([+-])(\d\d):(\d\d).*", name):
        return timezone(int(f"{match[1]}1") * timedelta(hours=int(match[2]), minutes=int(match[3])))
    return UTC if name == "UTC" else ZoneInfo(name)


def fetch_records(database: Database, query: Select[Any]) -> list[Record]:
    """`query` must select from `runs` or from a table that it has joined to `runs`."""
    with database.begin() as connection:
        result = connection.execute(query.add_columns(runs.c.timezone.label("zone")))
        names, rows = list(result.keys())[:-1], result.all()
    zones = (parse_zone(row[-1]) for row in rows)
    return [
        {name: v.astimezone(zone) if type(v) is datetime else v for name, v in zip(names, row, strict=False)}
        for row, zone in zip(rows, zones, strict=True)
    ]


def list_rows(database: Database, table: Table, row_filter: RowFilter) -> list[Record]:
    """Return the latest `row_filter.limit` matching rows in chronological order. A limit of 0 returns all."""
    columns = [column for column in table.c if column.name not in LARGE_COLUMNS or column is plans.c.status]
    query = select(*columns).join(runs, runs.c.id == table.c.run_id)
    if row_filter.status and table is schema.greens:
        raise InputError("greens have no status to filter by")
    if row_filter.status and table is not schema.alarms and row_filter.status not in STATUSES:
        raise InputError(f"status {row_filter.status!r} is not one of {', '.join(STATUSES)}")
    if row_filter.since:
        query = query.where(table.c.time >= row_filter.since)
    if row_filter.until:
        query = query.where(table.c.time <= row_filter.until)
    if row_filter.run is not None:
        query = query.where(table.c.run_id == row_filter.run)
    if row_filter.plan is not None:
        query = query.where(table.c.plan_id == row_filter.plan)
    if row_filter.signal is not None and table is plans:
        is_changed = (plan_timings.c.signal == row_filter.signal) & plan_timings.c.changed
        query = query.where(exists().where(plan_timings.c.plan_id == plans.c.id, is_changed))
    elif row_filter.signal is not None:
        query = query.where(table.c.signal == row_filter.signal)
    if row_filter.status and table is schema.transitions:
        query = query.where(table.c.plan_id.in_(select(plans.c.id).where(plans.c.status == row_filter.status)))
    elif row_filter.status:
        query = query.where(table.c["kind" if table is schema.alarms else "status"] == row_filter.status)
    order = [table.c.time.desc()] if row_filter.since or row_filter.until or row_filter.signal or row_filter.run else []
    return fetch_records(database, query.order_by(*order, table.c.id.desc()).limit(row_filter.limit or None))[::-1]


def summarize_greens(database: Database, plan: Record) -> list[Record]:
    """Totals by signal, place and stage, from when `plan` was applied until another was.

    A plan on the street outlasts a restart, so the greens of the site's later runs count too.
    """
    if not (since := plan["applied_at"]):
        return []
    greens, own = schema.greens, runs.alias()
    is_restart = (runs.c.site == own.c.site) & runs.c.mode.in_(COMMANDING_MODES) & own.c.mode.in_(COMMANDING_MODES)
    run_ids = select(runs.c.id).join(own, (runs.c.id == own.c.id) | (is_restart & (runs.c.id > own.c.id)))
    run_ids = run_ids.where(own.c.id == plan["run_id"])
    next_plans = plans.c.run_id.in_(run_ids) & (plans.c.id > plan["id"])
    keys = greens.c["signal", "place", "stage"]
    totals = func.sum(greens.c["count"]).label("count"), func.sum(greens.c.total_s).label("total_s")
    query = select(*keys, *totals)
    query = query.where(greens.c.run_id.in_(run_ids), greens.c.time > since).group_by(*keys).order_by(*keys)
    with database.begin() as connection:
        until = connection.scalar(select(func.min(plans.c.applied_at)).where(next_plans))
        rows = connection.execute(query.where(greens.c.time <= until) if until else query).mappings().all()
    return [dict(row) | {"mean_s": round(row["total_s"] / max(1, row["count"]), 1)} for row in rows]


def get_schedules(database: Database, run_id: int) -> list[Record]:
    """A row for each day type that a run of `schedule` planned, with its `periods` from 00:00 to 24:00."""
    schedules, periods = schema.schedules, schema.schedule_periods
    query = select(periods).join(schedules).where(schedules.c.run_id == run_id).order_by(periods.c.start_s)
    with database.begin() as connection:
        days = connection.execute(select(schedules).where(schedules.c.run_id == run_id).order_by(schedules.c.id)).all()
        rows = connection.execute(query).all()
    return [day._asdict() | {"periods": [row._asdict() for row in rows if row.schedule_id == day.id]} for day in days]


def get_row(database: Database, table: Table, row_id: int) -> Record:
    records = fetch_records(database, select(table).join(runs, runs.c.id == table.c.run_id).where(table.c.id == row_id))
    if not records:
        raise InputError(f"{database.name}: has no {table.name.removesuffix('s')} {row_id}")
    return records[0]


def get_run(database: Database, run_id: int | None = None, site: str | None = None, *, with_map: bool = True) -> Record:
    """Without `run_id`, return the running daemon's run, or else the latest run. Evaluations come last."""
    order = runs.c.mode == "evaluate", is_running().desc(), runs.c.id.desc()
    columns = [column for column in runs.c if with_map or column is not runs.c.map]
    query = select(*columns, is_running().label("running")).order_by(*order).limit(1)
    query = query if site is None else query.where(runs.c.site == site)
    if records := fetch_records(database, query if run_id is None else query.where(runs.c.id == run_id)):
        return records[0]
    raise InputError(f"{database.name}: has no run{'s yet' if run_id is None else f' {run_id}'}")


def list_runs(database: Database) -> list[Record]:
    columns = [column for column in runs.c if column.name not in LARGE_COLUMNS]
    query = select(*columns, is_running().label("running")).order_by(runs.c.id.desc())
    return fetch_records(database, query.limit(DEFAULT_LIMIT))


def get_timings(database: Database, plan_id: int, *, before: bool = False) -> Plan:
    """Return a plan's timings or, with `before`, the timings that were running when it was created."""
    query = select(plan_timings.c.signal, plan_timings.c["before" if before else "timing"]).order_by(plan_timings.c.id)
    with database.begin() as connection:
        rows = connection.execute(query.where(plan_timings.c.plan_id == plan_id)).all()
    return {signal: load_document(Timing, document) for signal, document in rows}


def get_network(database: Database, run_id: int, signal: str | None = None) -> Network:
    """Return a run's signals with their programs and limits. The network has no edges."""
    query = select(signals.c.signal, signals.c.definition).where(signals.c.run_id == run_id).order_by(signals.c.id)
    with database.begin() as connection:
        rows = connection.execute(query if signal is None else query.where(signals.c.signal == signal)).all()
    return Network({}, {}, {name: load_document(Signal, document) for name, document in rows})
