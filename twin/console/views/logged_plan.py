"""A logged plan, with everything that its exports need."""

from typing import NamedTuple

from graphtsc.adapters.exporters.logged_roads import restore_roads
from graphtsc.adapters.exporters.sheet_model import SumoCheck
from graphtsc.adapters.sql import history, schema
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.history import Record
from graphtsc.networks.plan import Plan
from graphtsc.networks.roads import Network
from graphtsc.twin.console.views.plans import format_title


class LoggedPlan(NamedTuple):
    row: Record
    settings: Record
    """Those of its run."""
    network: Network
    """With only the roads at its signals."""
    plan: Plan
    before: Plan

    @property
    def title(self) -> str:
        return format_title(self.row)

    @property
    def sumo_check(self) -> SumoCheck:
        return SumoCheck(self.row["pairs"], self.row["reason"])


def load_plan(database: Database, plan_id: int) -> LoggedPlan:
    row = history.get_row(database, schema.plans, plan_id)
    run = history.get_run(database, row["run_id"])
    network = restore_roads(history.get_network(database, run["id"]), run["map"].get("roads"))
    plan, before = history.get_timings(database, plan_id), history.get_timings(database, plan_id, before=True)
    return LoggedPlan(row, run["settings"], network, plan, before)
