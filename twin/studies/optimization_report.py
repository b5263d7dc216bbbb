"""The summary of `optimize`, its exported plan, and its rows in the log."""

from collections import Counter
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from graphtsc.adapters.exporters.tables import MAX_LISTED_APPROACHES
from graphtsc.adapters.exporters.timing_sheet import SumoCheck, export_plan
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.log import RowReference
from graphtsc.networks.plan import find_changed_signals, get_installed_plan, has_adaptive_signals
from graphtsc.networks.policy import get_planned_policy
from graphtsc.twin.estimation.workload import Workload
from graphtsc.twin.planning.optimize import OptimizationResult
from graphtsc.twin.runtime.journal import Journal
from graphtsc.twin.site import Site
from graphtsc.twin.studies.evaluation_builder import build_evaluation


def summarize_result(site: Site, workload: Workload, result: OptimizationResult) -> dict[str, Any]:
    verdict, signals = result.verdict, site.network.signals
    changed = find_changed_signals(get_installed_plan(site.network), result.plan)
    approaches = verdict.approaches[:MAX_LISTED_APPROACHES] if verdict and changed else []
    return {
        "signals": len(signals),
        **result.summary,
        **workload.notes,
        "signals_changed": len(changed),
        "policies": dict(Counter(get_planned_policy(signal, result.plan[name]) for name, signal in signals.items())),
        "kept_installed": not changed,
        "checked": verdict is not None,
        "reason": verdict.reason if verdict else "not checked in SUMO",
        "worst_approaches": [asdict(approach) for approach in approaches if approach.after_s > approach.before_s],
        "locked": {name: signal.locked for name, signal in signals.items() if signal.locked},
    }


def add_evaluations(site: Site, workload: Workload, result: OptimizationResult) -> OptimizationResult:
    """`result` with the tables of its check, whose runs must have details. A rejected plan leaves the installed one."""
    if not (result.verdict and result.verdict.pairs):
        return replace(result, summary=result.summary | {"evaluation": None})
    baselines, candidates = zip(*result.verdict.pairs, strict=True)
    before = build_evaluation(site.network, workload.demand, baselines)
    after = build_evaluation(site.network, workload.demand, candidates) if result.verdict.accepted else before
    document = {"before": before.to_document(), "after": after.to_document()}
    return replace(result, before=before, after=after, summary=result.summary | {"evaluation": document})


def store_result(
    database: Database, site: Site, workload: Workload, result: OptimizationResult, path: Path
) -> int | None:
    """Export the plan, and log it as a run with one plan, for `plans` and `report`. Returns the plan's id."""
    title, check = f"optimised plan for {site.name}", get_sumo_check(result)
    export_plan(path, site.network, result.plan, title, site.scenario.begin_s, sumo_check=check)
    journal = Journal(database, site, "optimize", str(path))
    row = add_plan_row(journal, site, workload, result, "optimize")
    journal.store_corridors(workload.demand)
    journal.end_run(result.summary)
    return row.id


def get_sumo_check(result: OptimizationResult) -> SumoCheck:
    return SumoCheck(len(result.verdict.pairs), result.verdict.reason) if result.verdict else SumoCheck()


def add_plan_row(
    journal: Journal, site: Site, workload: Workload, result: OptimizationResult, trigger: str
) -> RowReference:
    """`result.summary` must be that of `summarize_result`."""
    verdict, summary = result.verdict, result.summary
    columns = verdict.to_columns() if verdict and verdict.pairs else {}
    if verdict and not verdict.accepted:  # The logged plan is the installed one, which these delays do not describe.
        columns["approaches"] = None
    columns |= {name: summary.get(name) for name in ("reason", "predicted_gain", "solve_s")}
    if has_adaptive_signals(result.plan):  # The surrogate's prediction is for the base plan.
        columns["predicted_gain"] = None
    columns |= {"trigger": trigger, "status": "rejected" if summary["kept_installed"] else "exported"}
    columns |= {"demand_vph": workload.demand.total_vph, "response_s": summary.get("wall_s")}
    return journal.add_plan(datetime.now(UTC), result.plan, get_installed_plan(site.network), **columns)
