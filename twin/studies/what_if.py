"""A change to a site, which is closures and a scale on its demand, and the comparison of its cases."""

import logging
import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from graphtsc.adapters.sumo.closures import close_lanes, resolve_lanes
from graphtsc.adapters.sumo.detours import DetourFinder, read_lane_graph
from graphtsc.networks.demand import Demand, DemandEnsemble
from graphtsc.networks.errors import InputError
from graphtsc.networks.plan import Plan
from graphtsc.networks.roads import Route
from graphtsc.networks.trial import ProgramFile, TrialResult
from graphtsc.twin.estimation.workload import Workload
from graphtsc.twin.planning.optimize import OptimizationResult
from graphtsc.twin.planning.trial_executor import open_trial_executor
from graphtsc.twin.site import Site
from graphtsc.twin.studies.evaluation import EvaluationCase
from graphtsc.twin.studies.evaluation_builder import estimate_mean

logger = logging.getLogger("graphtsc")
TODAY, CHANGE_ON_INSTALLED_PLAN, CHANGE_ON_NEW_PLAN = "today", "change on today's plan", "change on a new plan"
MAX_DEMAND_SCALE = 10


class SiteChange:
    """It is false if it changes nothing."""

    def __init__(self, site: Site, close: Sequence[str], demand_scale: float) -> None:
        if not 0 < demand_scale <= MAX_DEMAND_SCALE:
            raise InputError(f"--demand-scale must be above 0 and at most {MAX_DEMAND_SCALE}, not {demand_scale:g}")
        self._site, self._scale, self._lanes, self._finder = site, demand_scale, list[str](), None
        if close:
            net = read_lane_graph(site.scenario.net_file)
            self._lanes = resolve_lanes(net, [close] if isinstance(close, str) else close, site.scenario.source)
            self._finder = DetourFinder(net, dict.fromkeys(self._lanes, lambda _: True))

    def __bool__(self) -> bool:
        return bool(self._lanes) or self._scale != 1

    @contextmanager
    def apply_to(self, workload: Workload) -> Iterator[tuple[Site, Workload]]:
        """The changed site and workload. The workload's note `change` counts the trips that are affected."""
        site = self._site
        if not self:
            yield site, workload
            return
        with tempfile.TemporaryDirectory(dir=site.scenario.work_directory) as directory:
            scenario, settings = replace(site.scenario, scale=site.scenario.scale * self._scale), site.settings
            if self._finder:
                scenario = close_lanes(scenario, self._lanes, self._finder, Path(directory))
            if self._finder and settings.model:
                logger.warning(f"{settings.model} is not used with --close: it has the links of the unchanged network")
                settings = settings.model_copy(update={"model": None})

            def change_demand(demand: Demand) -> Demand:
                edges = scenario.network.edges.keys()
                routes = [each if each and edges >= set(each) else None for each in self._find_routes(demand)]
                return replace(demand, flows_vph=demand.flows_vph * self._scale).replace_routes(routes)

            if not (demand := change_demand(workload.demand)).total_vph:
                raise InputError(f"--close: no trip of {site.name} has a route with these lanes closed")
            if ensemble := workload.ensemble:
                ensemble = DemandEnsemble(change_demand(ensemble.search), tuple(map(change_demand, ensemble.check)))
            notes = workload.notes | {"change": self._summarize_trips(workload)}
            changed = replace(workload, demand=demand, ensemble=ensemble, notes=notes)
            yield replace(site, scenario=scenario, settings=settings), changed

    def _find_routes(self, demand: Demand) -> list[Route | None]:
        finder, routes = self._finder, enumerate(demand.routes)
        return [finder.find_detour(route, demand.get_vehicle_class(i)) if finder else route for i, route in routes]

    def _summarize_trips(self, workload: Workload) -> dict[str, Any]:
        demand = workload.demand
        duration_s = (
            len(demand.flows_vph) * demand.slice_s if workload.use_route_files else workload.end_s - workload.begin_s
        )
        counts = (demand.mean_vph * self._scale * duration_s / 3600).tolist()
        rows = list(zip(counts, demand.routes, self._find_routes(demand), strict=True))
        return {
            "closed_lanes": self._lanes,
            "demand_scale": self._scale,
            "trips": round(sum(counts)),
            "rerouted_trips": round(sum(count for count, old, new in rows if new and new != old)),
            "trips_without_route": math.ceil(round(sum(count for count, _, new in rows if not new), 3)),
        }


def list_cases(
    site: Site, workload: Workload, changed_site: Site, changed_workload: Workload, plan: Plan | ProgramFile | None
) -> list[EvaluationCase]:
    """Today, the change on the installed plan, and the change on `plan` if there is one."""
    cases = [
        EvaluationCase(TODAY, site, workload),
        EvaluationCase(CHANGE_ON_INSTALLED_PLAN, changed_site, changed_workload),
    ]
    return [*cases, EvaluationCase(CHANGE_ON_NEW_PLAN, changed_site, changed_workload, plan)] if plan else cases


def summarize_cases(runs: Mapping[str, Sequence[TrialResult]]) -> list[dict[str, Any]]:
    """The list `what_if`, from each case's runs. Delay omits a detour's extra distance, which travel time includes."""

    def count_trips(result: TrialResult) -> int:
        return max(1, sum(total.trip_count for total in result.trips.by_class.values()))

    return [
        {
            "case": case,
            **estimate_mean("delay_s", (result.delay_s for result in results)),
            **estimate_mean("travel_time_s", (result.trips.travel_s / count_trips(result) for result in results)),
            "vehicles": round(fmean(result.vehicles for result in results), 1),
            "teleports": round(fmean(result.teleports for result in results), 1),
            "seed_count": len(results),
        }
        for case, results in runs.items()
    ]


def compare_optimization(site: Site, workload: Workload, result: OptimizationResult) -> dict[str, Any]:
    """The summary's new keys. `site` and `workload` are today's, and `result` is for the change.

    The check's runs give the change's two cases, and today is run on the same seeds. Without a check there is no case.
    """
    if not (verdict := result.verdict) or not verdict.pairs:
        return {"what_if": []}
    trials = [workload.create_trial(None, seed) for seed in result.check_seeds]
    if workload.ensemble:
        trials = [replace(each, demand=workload.ensemble.get_check_member(i)) for i, each in enumerate(trials)]
    with open_trial_executor(site, max_workers=len(trials)) as executor:
        runs = {TODAY: executor.run_trials(trials), CHANGE_ON_INSTALLED_PLAN: [pair[0] for pair in verdict.pairs]}
    runs[CHANGE_ON_NEW_PLAN] = [pair[verdict.accepted] for pair in verdict.pairs]
    return {"what_if": summarize_cases(runs), "sumo_runs": result.summary["sumo_runs"] + len(trials)}
