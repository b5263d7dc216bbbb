"""The console's JSON API, with health and metrics. docs/console.md lists the routes."""

from collections.abc import Iterator
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from pydantic import BaseModel, Field

from graphtsc.adapters.sql import commands, history, schema
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.history import DEFAULT_LIMIT, MAX_ID, Record
from graphtsc.twin.console.discovery import find_hooks
from graphtsc.twin.console.http_types import Id, Run, Text, to_json_response
from graphtsc.twin.console.views import plans, run, status

HEALTH_FIELDS = ("run", "running", "time", "broker_connected", "silent", "feed_stopped", "waiting_for")
GAUGES = ("lag_s", "cusum", "demand_vph", "geh_under_5", "held_out_geh_under_5", "occupancy_error", "backlog", "held")
COUNTERS = ("readings", "alarms", "plans_proposed", "plans_applied", "transitions", "retrainings", "teleports")


class CommandRequest(BaseModel):
    action: commands.Action
    plan_id: int | None = Field(None, ge=0, le=MAX_ID)
    expected_plan_id: int | None = Field(None, ge=0, le=MAX_ID)
    site: str | None = None
    who: str
    why: str = ""


def create_router(database: Database, site: str | None) -> APIRouter:
    """/health and /metrics describe `site` or, if it is None, the running daemon."""
    router = APIRouter()
    for create_view_router in find_hooks("create_router"):
        router.include_router(create_view_router(database), prefix="/api")

    @router.get("/api/runs")
    def list_runs() -> Response:
        return to_json_response(history.list_runs(database))

    @router.get("/api/runs/{run_id}")
    def get_overview(run_id: Id, until: Text = None) -> Response:
        return to_json_response(run.build_overview(database, run_id, plans.resolve_time(database, until, run_id)))

    @router.get("/api/status")
    def get_status(run_id: Run = None) -> Response:
        return to_json_response(status.get_console_status(database, site, run_id))

    @router.get("/api/{table}")
    def list_rows(
        table: Literal["plans", "transitions", "alarms", "greens"],
        since: Text = None,
        until: Text = None,
        signal: Text = None,
        run_id: Run = None,
        status: Text = None,
        limit: Annotated[int, Query(ge=1, le=100_000)] = DEFAULT_LIMIT,
    ) -> Response:
        period = plans.resolve_time(database, since, run_id), plans.resolve_time(database, until, run_id)
        row_filter = history.RowFilter(*period, signal, run_id, status, None, limit)
        return to_json_response(history.list_rows(database, schema.metadata.tables[table], row_filter))

    @router.post("/api/commands")
    def post_command(request: CommandRequest) -> Response:
        return to_json_response({"result": commands.submit_command(database, **dict(request))})

    @router.get("/health")
    def get_health() -> Response:
        state = status.summarize_status(database, history.get_run(database, None, site, with_map=False))
        healthy = (
            state["running"]
            and state.get("broker_connected", True)
            and not (state.get("silent") or state.get("feed_stopped"))
        )
        fields = {name: state.get(name) for name in HEALTH_FIELDS}
        return to_json_response({"healthy": healthy} | fields, 200 if healthy else 503)

    @router.get("/metrics")
    def get_metrics() -> Response:
        state = status.summarize_status(database, history.get_run(database, None, site, with_map=False))
        return Response(generate_latest(_Metrics(state)), media_type=CONTENT_TYPE_LATEST)

    return router


class _Metrics(Collector):
    def __init__(self, state: Record) -> None:
        self._state: Record = state | {"faulty": len(state.get("faulty_detectors", ())), "up": state["running"]}

    def collect(self) -> Iterator[Metric]:
        for names, family in (((*GAUGES, "faulty", "up"), GaugeMetricFamily), (COUNTERS, CounterMetricFamily)):
            for name in (name for name in names if self._state.get(name) is not None):
                yield family(f"graphtsc_{name}", name.replace("_", " "), float(self._state[name]))
        rejected = CounterMetricFamily("graphtsc_rejected", "rejected readings and messages", labels=["reason"])
        for reason, count in self._state.get("rejected", {}).items():
            rejected.add_metric([reason], count)
        yield rejected
