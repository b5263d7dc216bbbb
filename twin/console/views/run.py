"""The data of a run's overview, for the console and the report."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import select

from graphtsc.adapters.sql import history, schema
from graphtsc.adapters.sql.commands import select_deployed_plans
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.history import Record
from graphtsc.twin.console.views.names import get_signal_names
from graphtsc.twin.console.views.outcomes import STATUS_MEANINGS, add_sent_counts, describe_threshold

WINDOW = timedelta(hours=24)
DELAY_COLUMNS = "mirror_delay_s", "steered_delay_s", "installed_delay_s"
SERIES_COLUMNS = (
    "time",
    *DELAY_COLUMNS,
    "cusum",
    "demand_vph",
    "geh_under_5",
    "held_out_geh_under_5",
    "faulty_detectors",
)
EVENT_TABLES = schema.plans, schema.alarms, schema.retrainings


def build_overview(database: Database, run_id: int | None, until: datetime | None = None) -> Record:
    """Return the run with its map, and the measures and events of the `WINDOW` that ends at `until`.

    The run's `status` and `summary` describe its end, so they are None for an earlier period.
    """
    run = history.get_run(database, run_id)
    run["map"].pop("roads", None)  # Only exports use them.
    is_latest = not (until and run["last_time"] and until < run["last_time"])
    until = run["last_time"] if is_latest else until
    since, rows, zone = None, [], history.parse_zone(run["timezone"])
    if until:
        until, measures = until.astimezone(zone), schema.measures
        since = max(until.astimezone(UTC) - WINDOW, min(until, run["first_time"] or until)).astimezone(zone)
        query = select(*measures.c[SERIES_COLUMNS]).join(schema.runs).order_by(measures.c.time)
        query = query.where(measures.c.run_id == run["id"], measures.c.time > since, measures.c.time <= until)
        rows = history.fetch_records(database, query)
    # The twin's time stops with the feed, while events continue. The first period also has those before any reading.
    is_first = not since or since <= (run["first_time"] or since)
    day = history.RowFilter(None if is_first else since, None if is_latest else until, run=run["id"])
    events = {table.name: history.list_rows(database, table, day) for table in EVENT_TABLES}
    plans = [plan | {"threshold": describe_threshold(plan, run["settings"])} for plan in events["plans"]]
    return (
        run
        | ({} if is_latest else {"status": None, "summary": None})
        | events
        | {
            "plans": add_sent_counts(database, plans),
            "earlier_plans": add_sent_counts(database, _list_earlier_plans(database, run["id"], day.since)),
            "status_meanings": STATUS_MEANINGS,
            "row_limit": day.limit,
            "names": get_signal_names(database, run),
            "period": {"since": since, "until": until, "is_latest": is_latest},
            "series": {name: [row[name] for row in rows] for name in SERIES_COLUMNS},
        }
    )


def _list_earlier_plans(database: Database, run_id: int, since: datetime | None) -> list[Record]:
    """The last plan that was deployed before the period, if any. On the street, an earlier run may have sent it."""
    plans = schema.plans
    is_earlier = plans.c.run_id < run_id
    if since:
        is_earlier |= (plans.c.run_id == run_id) & (plans.c.time < since)
    with database.begin() as connection:
        plan_id = connection.scalar(select_deployed_plans(run_id).where(is_earlier).limit(1))
    if not plan_id:
        return []
    return [history.get_row(database, plans, plan_id) | {"approaches": None}]
