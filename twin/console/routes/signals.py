"""A signal's page, and the transitions screen."""

import gzip
from base64 import b64encode
from collections import defaultdict
from datetime import UTC, datetime
from functools import cache
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Response
from pydantic import AwareDatetime, Field

from graphtsc.adapters.exporters.tables import format_json
from graphtsc.adapters.sql import history, schema
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.history import Record, RowFilter
from graphtsc.twin.console.http_types import Id, Text, to_json_response
from graphtsc.twin.console.views.signal_page import MAX_PLANS, describe_signal, describe_signal_plan
from graphtsc.twin.console.views.transitions import list_group_rows, list_transition_groups

Time = Annotated[AwareDatetime, Field(ge=datetime(1900, 1, 1, tzinfo=UTC), le=datetime(9000, 1, 1, tzinfo=UTC))]
MAX_REPORT_SHEETS, MIN_REPORT_PLANS = 2000, 2
"""A report has this many timing sheets of one signal in all, but at least `MIN_REPORT_PLANS` for each signal."""
MAX_REPORT_TRANSITIONS = 4000


def create_router(database: Database) -> APIRouter:
    router = APIRouter()

    @router.get("/runs/{run_id}/signal")
    def get_signal(run_id: Id, signal: Text, since: Time | None = None, until: Time | None = None) -> Response:
        return to_json_response(describe_signal(database, run_id, signal or "", RowFilter(since, until)))

    @router.get("/plans/{plan_id}/signal")
    def get_signal_plan(plan_id: Id, signal: Text) -> Response:
        plan = history.get_row(database, schema.plans, plan_id)
        return to_json_response(describe_signal_plan(database, plan, signal or ""))

    @router.get("/runs/{run_id}/transition-groups")
    def get_groups(run_id: Id, since: Time, until: Time | None = None) -> Response:
        return to_json_response(list_transition_groups(database, RowFilter(since, until, run=run_id)))

    @router.get("/transitions/{transition_id}/group")
    def get_group(transition_id: Id, since: Time, until: Time) -> Response:
        return to_json_response(list_group_rows(database, transition_id, RowFilter(since, until)))

    return router


def build_report_responses(database: Database, overview: Record) -> dict[str, object]:
    until = None if overview["period"]["is_latest"] else overview["period"]["until"]
    period = RowFilter(overview["period"]["since"], until, run=overview["id"])
    return _build_signal_responses(database, overview, period) | _build_transition_responses(database, period)


def _build_signal_responses(database: Database, overview: Record, period: RowFilter) -> dict[str, object]:
    """For each signal, its responses by path, compressed together because its ring diagrams are much alike."""

    @cache
    def load_plan_row(plan_id: int) -> tuple[Record, dict[str, list[Record]]]:
        row, approaches = history.get_row(database, schema.plans, plan_id), defaultdict[str, list[Record]](list)
        for approach in row["approaches"] or ():
            approaches[approach["signal"]].append(approach)
        return row, approaches

    run_id, responses = overview["id"], dict[str, object]()
    plan_limit = min(MAX_PLANS, max(MIN_REPORT_PLANS, MAX_REPORT_SHEETS // max(1, len(overview["names"]))))
    for name in overview["names"]:
        page = describe_signal(database, run_id, name, period, plan_limit)
        archive = {f"runs/{run_id}/signal": page}
        plan_ids = [row["plan_id"] for row in reversed(page["transitions"]) if row["plan_id"]]
        plan_ids[1:1] = [row["id"] for row in reversed(page["plans"])]
        plan_ids += [] if period.since else [row["id"] for row in reversed(overview["plans"])]
        for plan_id in list(dict.fromkeys(plan_ids))[: plan_limit + 1]:
            row, approaches = load_plan_row(plan_id)
            row = row | {"approaches": approaches[name]}
            archive[f"plans/{plan_id}/signal"] = describe_signal_plan(database, row, name)
        content = gzip.compress(format_json(archive).encode(), mtime=0)
        responses[f"signal-archive?{urlencode({'signal': name})}"] = b64encode(content).decode()
    return responses


def _build_transition_responses(database: Database, period: RowFilter) -> dict[str, object]:
    groups, row_count = list_transition_groups(database, period), 0
    responses: dict[str, object] = {f"runs/{period.run}/transition-groups": groups}
    for group in reversed(groups):
        rows = None
        if row_count < MAX_REPORT_TRANSITIONS:
            rows = list_group_rows(database, group["id"], RowFilter(group["time"], group["last_time"]))
            row_count += len(rows)
        responses[f"transitions/{group['id']}/group"] = rows
    return responses
