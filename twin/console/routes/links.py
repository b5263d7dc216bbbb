"""The map's data: a stream's link measures by the minute, or the approach delays of a plan computed offline."""

from base64 import b64encode
from datetime import datetime, timedelta

from fastapi import APIRouter, Response
from pydantic import AwareDatetime
from sqlalchemy import select

from graphtsc.adapters.sql import history, link_measures
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.history import Record
from graphtsc.adapters.sql.schema import plans
from graphtsc.networks.errors import InputError
from graphtsc.networks.policy import get_planned_policy
from graphtsc.twin.console.http_types import Id, to_json_response

MINUTE = timedelta(minutes=1)
TWINS = "installed", "steered"


def create_router(database: Database) -> APIRouter:
    router = APIRouter()

    @router.get("/runs/{run_id}/links")
    def get_links(run_id: Id, time: AwareDatetime) -> Response:
        if not 1900 < time.year < 9000:
            raise InputError(f"time: the year {time.year} is out of range")
        return to_json_response(_load_minutes(database, run_id, time, time))

    @router.get("/runs/{run_id}/approaches")
    def get_approaches(run_id: Id) -> Response:
        return to_json_response(_load_last_plan(database, run_id))

    return router


def build_report_responses(database: Database, overview: Record) -> dict[str, object]:
    run_id, period = overview["id"], overview["period"]
    if not period["until"]:
        return {f"runs/{run_id}/approaches": _load_last_plan(database, run_id)}
    return {f"runs/{run_id}/links": _load_minutes(database, run_id, period["since"], period["until"])}


def _load_minutes(database: Database, run_id: int, since: datetime, until: datetime) -> Record:
    """The last minute that has ended at each time from `since` to `until`. The page decompresses them."""
    minutes = [
        row | {name: b64encode(row[name]).decode() for name in ("content", "equipment")}
        for row in link_measures.list_minutes(database, run_id, since - MINUTE, until)
    ]
    return {"minutes": minutes, "has_minutes": bool(minutes) or link_measures.has_minutes(database, run_id)}


def _load_last_plan(database: Database, run_id: int) -> Record | None:
    query = select(plans.c.id, plans.c.approaches).where(plans.c.run_id == run_id).order_by(plans.c.id.desc())
    with database.begin() as connection:
        row = connection.execute(query.limit(1)).first()
    if not row:
        return None
    signals = history.get_network(database, run_id).signals
    timings = {twin: history.get_timings(database, row.id, before=twin == "installed") for twin in TWINS}
    policies = {
        twin: {name: get_planned_policy(signals[name], timing) for name, timing in plan.items()}
        for twin, plan in timings.items()
    }
    return {"plan_id": row.id, "approaches": row.approaches or [], "policies": policies}
