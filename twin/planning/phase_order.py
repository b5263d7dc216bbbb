"""The surrogate's choice of lead-lag order for ring-barrier controllers."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from graphtsc.networks.arrays import Floats
from graphtsc.networks.batch import PlanBatch
from graphtsc.networks.rings import PhaseSequence
from graphtsc.networks.splits import clamp_to_limits
from graphtsc.optimizer.evolution import compute_local_costs
from graphtsc.optimizer.local_search import anneal_plan
from graphtsc.optimizer.ring_patterns import list_sequences
from graphtsc.surrogate.evaluator import Predictor
from graphtsc.surrogate.training_set import SurrogateParameters
from graphtsc.twin.planning.parameters import RINGS
from graphtsc.twin.planning.problem import TimingProblem


class OrderedPlan(NamedTuple):
    """Timings, and the problem whose phase orders they belong to."""

    problem: TimingProblem
    timings: PlanBatch
    signal_costs: Floats


def search_phase_orders(
    problem: TimingProblem, parameters: SurrogateParameters, timings: PlanBatch, rng: np.random.Generator
) -> OrderedPlan | None:
    """A greedy search from `timings`, which re-times the network after each change. None if it gains too little."""
    moves = [
        (name, sequence)
        for name, current in problem.sequences.items()
        if (rings := problem.network.signals[name].program.rings)
        for sequence in list_sequences(rings, current)
    ]
    if not moves:
        return None
    unit_costs = problem.build_surrogate(parameters, timings).unit_costs

    def score_plan(ordered: TimingProblem, plan: PlanBatch) -> OrderedPlan:
        costs = (Predictor(ordered.model, parameters).predict_measures(plan)[0] * unit_costs).sum(axis=1)
        return OrderedPlan(ordered, plan, np.bincount(ordered.loads.link_signal, costs, ordered.graph.size))

    def change_orders(base: OrderedPlan, changes: Mapping[str, PhaseSequence]) -> OrderedPlan:
        ordered = TimingProblem(problem.network, problem.demand, problem.settings, base.problem.sequences | {**changes})
        start = ordered.layout.pack_plans([base.problem.layout.unpack_plan(base.timings)])
        start = clamp_to_limits(ordered.layout, start)
        surrogate, sweeps = ordered.build_surrogate(parameters, start), RINGS.order_sweeps
        plan, _ = anneal_plan(ordered.graph, surrogate, start, sweeps, 0, rng.spawn(1)[0], free_cycles=False)
        return score_plan(ordered, plan)

    first = best = score_plan(problem, timings)
    step_count = min(len(moves), max(RINGS.min_order_steps, RINGS.order_signal_steps // problem.graph.size))
    for step in range(step_count):
        # A large network changes several signals in a step, and keeps the changes that gain locally.
        changes = {name: _merge_orders(problem, best.problem, name, order) for name, order in moves[step::step_count]}
        changed = change_orders(best, changes)
        before, after = compute_local_costs(problem.graph, np.array([best.signal_costs, changed.signal_costs]))
        is_better = dict(zip(problem.network.signals, after < before, strict=True))
        if 0 < len(kept := {name: order for name, order in changes.items() if is_better[name]}) < len(changes):
            changed = change_orders(best, kept)
        if changed.signal_costs.sum() < (1 - RINGS.min_order_step_gain) * best.signal_costs.sum():
            best = changed
    return best if best.signal_costs.sum() < (1 - RINGS.min_order_gain) * first.signal_costs.sum() else None


def _merge_orders(first: TimingProblem, best: TimingProblem, name: str, order: PhaseSequence) -> PhaseSequence:
    """The order in `best`, with the barrier group in which `order` differs from `first`."""
    groups = zip(first.sequences[name], best.sequences[name], order, strict=True)
    return tuple(current if changed == original else changed for original, current, changed in groups)
