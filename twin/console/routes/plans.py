"""A plan's details, timing sheet and rollback."""

from fastapi import APIRouter, Response

from graphtsc.adapters.exporters.sheet_builder import build_plan_sheet
from graphtsc.adapters.exporters.sheet_html import render_sheet
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.history import Record
from graphtsc.networks.naming import name_movements
from graphtsc.twin.console.http_types import Id, to_json_response
from graphtsc.twin.console.views.green_windows import compute_windows
from graphtsc.twin.console.views.logged_plan import LoggedPlan, load_plan
from graphtsc.twin.console.views.plans import get_plan_details
from graphtsc.twin.console.views.rollback import describe_rollback

MAX_REPORT_SHEET_SIGNALS = 2000
"""A report embeds the sheets of as many plans as have this many signals in all, and at least one."""


def create_router(database: Database) -> APIRouter:
    router = APIRouter()

    @router.get("/plans/{plan_id}")
    def get_plan(plan_id: Id) -> Response:
        return to_json_response(_describe_plan(database, load_plan(database, plan_id)))

    @router.get("/plans/{plan_id}/sheet")
    def get_sheet(plan_id: Id) -> Response:
        return to_json_response(_render_plan_sheet(load_plan(database, plan_id)))

    @router.get("/plans/{plan_id}/rollback")
    def get_rollback(plan_id: Id) -> Response:
        return to_json_response(describe_rollback(database, plan_id))

    return router


def build_report_responses(database: Database, overview: Record) -> dict[str, object]:
    responses: dict[str, object] = {}
    rows = sorted(
        overview["earlier_plans"] + overview["plans"], key=lambda row: (row["status"] == "rejected", -row["id"])
    )
    for index, row in enumerate(rows):
        logged = load_plan(database, row["id"])
        responses[f"plans/{row['id']}"] = _describe_plan(database, logged) | {"transitions": []}
        if index * len(logged.plan) < MAX_REPORT_SHEET_SIGNALS:
            responses[f"plans/{row['id']}/sheet"] = _render_plan_sheet(logged)
    return responses


def _describe_plan(database: Database, logged: LoggedPlan) -> Record:
    """The plan's details, with each signal's `windows` and each approach's `name`."""
    plan, network = get_plan_details(database, logged.row["id"]), logged.network
    for row in plan["signals"]:
        name = row["signal"]
        row["windows"] = compute_windows(network.signals[name], logged.plan[name])
        row["before"]["windows"] = compute_windows(network.signals[name], logged.before[name])
    movements = (movement for signal in network.signals for movement in name_movements(network, signal))
    names = {movement.edge: f"{movement.approach} {movement.street}".strip() for movement in movements}
    for approach in plan["approaches"] or ():
        approach["name"] = names.get(approach["edge"], approach["edge"])
    return plan


def _render_plan_sheet(logged: LoggedPlan) -> Record:
    sheet = build_plan_sheet(logged.network, logged.plan, logged.title, logged.sumo_check, logged.before)
    return {"html": render_sheet(sheet)}
