"""The results of `schedule` and `measure`. Those of `evaluate` are in the run's summary."""

from fastapi import APIRouter, Response

from graphtsc.adapters.sql import history
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.documents import load_document
from graphtsc.adapters.sql.history import Record
from graphtsc.networks.errors import InputError
from graphtsc.twin.console.http_types import Id, to_json_response


def create_router(database: Database) -> APIRouter:
    router = APIRouter()

    @router.get("/runs/{run_id}/schedules")
    def get_schedules(run_id: Id) -> Response:
        return to_json_response(history.get_schedules(database, run_id))

    @router.get("/runs/{run_id}/measurement")
    def get_measurement(run_id: Id) -> Response:
        return to_json_response(_describe_measurement(history.get_run(database, run_id)))

    return router


def build_report_responses(database: Database, overview: Record) -> dict[str, object]:
    responses: dict[str, object] = {f"runs/{overview['id']}/schedules": history.get_schedules(database, overview["id"])}
    if "measurement" in (overview["summary"] or ()):
        responses[f"runs/{overview['id']}/measurement"] = _describe_measurement(overview)
    return responses


def _describe_measurement(run: Record) -> Record:
    """The sentences and table cells that `measure` prints."""
    from graphtsc.twin.studies.measurement import page, results, text  # They import scipy, which few runs need.

    if not (document := (run["summary"] or {}).get("measurement")):
        raise InputError(f"run {run['id']} has no measurement")
    result = load_document(results.Measurement, document)
    return {
        "verdict": text.describe_verdict(result),
        "design": text.describe_design(result),
        "exclusions": list(map(text.describe_exclusion, result.exclusions)),
        "legend": page.LEGEND,
        **{name: text.format_rows(getattr(result, name)) for name in ("overall", "signals", "phases")},
    }
