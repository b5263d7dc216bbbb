"""The complete GRAPH-TSC search: ant colony, local search, Nelder-Mead, and a final ranking by the surrogate."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

import numpy as np

from graphtsc.networks.arrays import Floats
from graphtsc.networks.batch import Evaluator, PlanBatch
from graphtsc.networks.splits import scale_to_periods
from graphtsc.optimizer.colony import AntColony
from graphtsc.optimizer.graph import SignalGraph
from graphtsc.optimizer.hierarchy import solve_hierarchically
from graphtsc.optimizer.local_search import anneal_plan
from graphtsc.optimizer.settings import DEFAULT_PARAMETERS, SearchParameters, SearchSettings
from graphtsc.optimizer.simplex import refine_offsets


@dataclass(frozen=True, eq=False)
class SearchResult:
    plans: PlanBatch
    """In ascending order of cost."""
    costs: Floats
    evaluations: int


def search_plans(
    graph: SignalGraph,
    ratios: Floats,
    evaluator: Evaluator,
    settings: SearchSettings,
    rng: np.random.Generator,
    threads: Executor,
    starts: Sequence[PlanBatch] = (),
    parameters: SearchParameters = DEFAULT_PARAMETERS,
) -> SearchResult:
    """`starts` are additional initial plans, such as the running plan. The result does not depend on `threads`."""
    layout = graph.layout
    if graph.size > settings.hierarchy_above:
        plan, evaluations = solve_hierarchically(graph, ratios, evaluator, settings, rng, threads, parameters)
    else:
        colony = AntColony(graph, ratios, evaluator.compute_costs, settings, rng)
        colony.run_iterations(settings.iterations)
        plan, evaluations = colony.best, colony.evaluations
    plans = plan
    if settings.sweeps:
        scaled = scale_to_periods(layout, plan, _choose_initial_periods_s(graph, plan, parameters))
        plans = PlanBatch.concatenate([scaled, *starts])
        anneal = partial(anneal_plan, graph, evaluator, free_cycles=True, parameters=parameters)
        for share, temperature, survivors in parameters.stages:
            sweeps = max(1, round(share * settings.sweeps / len(plans)))
            jobs = [
                threads.submit(anneal, plans.take_rows([row]), sweeps, temperature, child_rng)
                for row, child_rng in enumerate(rng.spawn(len(plans)))
            ]
            annealed, counts = zip(*(job.result() for job in jobs), strict=True)
            plans = _select_best_by_group(graph, evaluator, PlanBatch.concatenate(annealed), survivors)
            evaluations += sum(counts)
    if settings.simplex_evaluations:
        best = plans.take_rows([0])
        refined, count = refine_offsets(graph, evaluator, best, settings.simplex_evaluations, parameters)
        plans, evaluations = PlanBatch.concatenate([plans, refined]), evaluations + count
    costs = evaluator.compute_final_costs(plans)
    order = np.argsort(costs, kind="stable")
    return SearchResult(plans.take_rows(order), costs[order], evaluations)


def _choose_initial_periods_s(graph: SignalGraph, plan: PlanBatch, parameters: SearchParameters) -> Floats:
    layout = graph.layout
    cycles_s = np.array([np.median(plan.periods_s[0, graph.group == group]) for group in range(graph.group_count)])
    candidates_s = [factor * cycles_s[graph.group] for factor in parameters.cycle_factors]
    # Coordination with a locked signal requires its cycle, so the two most common locked cycles are candidates.
    locked_s, counts = np.unique(layout.cycle_range_s[~layout.unlocked, 0], return_counts=True)
    candidates_s += [np.full(graph.size, cycle_s) for cycle_s in locked_s[np.argsort(-counts)[:2]]]
    return np.unique(np.clip(np.rint(candidates_s), *layout.cycle_range_s.T), axis=0)


def _select_best_by_group(graph: SignalGraph, evaluator: Evaluator, plans: PlanBatch, count: int) -> PlanBatch:
    """Groups are nearly independent, so combine each group's best timings. Return the `count` best distinct plans."""
    ranks = np.argsort(graph.sum_by_group(evaluator.compute_costs(plans)), axis=0, kind="stable")[:count]
    mixed = PlanBatch.concatenate([plans, *(graph.layout.mix_rows(plans, rows[graph.group]) for rows in ranks)])
    _, distinct = np.unique(evaluator.compute_costs(mixed).sum(axis=1), return_index=True)
    return mixed.take_rows(distinct[:count])
