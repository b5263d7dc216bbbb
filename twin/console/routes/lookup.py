"""What a signal was running at a time."""

from fastapi import APIRouter, Response

from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.history import Record
from graphtsc.twin.console.http_types import Run, Text, TimeText, to_json_response
from graphtsc.twin.console.views import lookup, plans


def create_router(database: Database) -> APIRouter:
    router = APIRouter()

    @router.get("/running")
    def get_running_timing(at: TimeText, signal: Text, run_id: Run = None) -> Response:
        when = plans.resolve_time(database, at, run_id)
        assert when
        return to_json_response(lookup.get_signal_state(database, when, signal or "", run_id))

    @router.get("/time")
    def locate_time(at: TimeText, run_id: Run = None) -> Response:
        when = plans.resolve_time(database, at, run_id)
        assert when
        return to_json_response({"time": when, "run": plans.choose_run(database, when, run_id)})

    return router


def build_report_responses(database: Database, overview: Record) -> dict[str, object]:
    since, until = overview["period"]["since"], overview["period"]["until"]
    return {"signal-states": lookup.list_signal_states(database, overview, since, until)} if until else {}
