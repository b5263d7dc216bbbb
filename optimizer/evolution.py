"""An evolution strategy that refines a plan locally, under any per-signal cost function.

Each sample mutates all signals at once, and each signal is updated from the cost of its own neighbourhood.
"""

from collections.abc import Callable

import numpy as np

from graphtsc.networks.arrays import Floats
from graphtsc.networks.batch import PlanBatch
from graphtsc.networks.splits import assemble_plans
from graphtsc.optimizer.graph import SignalGraph
from graphtsc.optimizer.settings import EVOLUTION


def compute_local_costs(graph: SignalGraph, costs: Floats) -> Floats:
    """Add a fraction of its neighbours' costs to each signal's cost. The shape is (plans, signals)."""
    local_costs = costs.copy()
    owners = np.repeat(np.arange(graph.size), np.diff(graph.first_neighbour))
    flows_vps = graph.pair_flow_vps[graph.neighbour_pair]
    # A neighbour's cost is weighted by the fraction of its flow that it exchanges with this signal.
    shares = flows_vps / np.bincount(graph.neighbours, flows_vps, graph.size)[graph.neighbours]
    weights = np.minimum(1, 2 * EVOLUTION.neighbour_cost_weight * shares)
    np.add.at(local_costs.T, owners, (costs[:, graph.neighbours] * weights).T)
    return local_costs


class EvolutionStrategy:
    def __init__(self, graph: SignalGraph, start: PlanBatch, rng: np.random.Generator) -> None:
        self._graph, self._layout, self._rng = graph, graph.layout, rng
        self._halved = (self._layout.compute_cycles_s(start) < start.periods_s - 0.5)[0]
        self._period_group = np.unique([graph.group, start.periods_s[0]], axis=1, return_inverse=True)[1]
        """Labels the signals with equal group and period, whose periods are mutated together."""
        self._period_step = 1 + (np.bincount(self._period_group, self._halved) > 0)[self._period_group]
        unlocked = np.bincount(self._period_group, ~self._layout.unlocked) == 0
        # A period change invalidates more offsets in a larger group, so the step is divided by the group size.
        self._cycle_steps = EVOLUTION.cycle_step * unlocked / np.bincount(self._period_group)
        self._greens, self._periods = np.log(start.durations_s[0], dtype=float), np.log(start.periods_s[0], dtype=float)
        self._offset_fractions = (start.offsets_s / start.periods_s)[0].astype(float)
        self._steps: list[Floats] = []

    @property
    def centre(self) -> PlanBatch:
        return self._decode_plans(self._greens[None], self._offset_fractions[None], self._periods[None])

    def sample_plans(self, pairs: int, scale: float) -> PlanBatch:
        """Mirrored sampling: return `pairs` mutations of the centre, followed by their negations."""
        greens = self._rng.normal(0, EVOLUTION.green_step, (pairs, len(self._greens)))
        steps_s = self._rng.normal(0, EVOLUTION.offset_step_s, (pairs, self._graph.size))
        offsets = steps_s / np.exp(self._periods)
        periods = self._rng.normal(0, self._cycle_steps, (pairs, len(self._cycle_steps)))[:, self._period_group]
        self._steps = [scale * np.concatenate([steps, -steps]) for steps in (greens, offsets, periods)]
        centres = self._greens, self._offset_fractions, self._periods
        return self._decode_plans(*(centre + steps for centre, steps in zip(centres, self._steps, strict=True)))

    def update_centre(self, costs: Floats) -> None:
        """`costs` has shape (plans, signals), for the plans of the last `sample_plans` call."""
        local_costs = compute_local_costs(self._graph, costs)
        weights = _compute_rank_weights(local_costs)
        self._greens += (weights[:, self._layout.phase_signal] * self._steps[0]).sum(axis=0)
        self._offset_fractions += (weights * self._steps[1]).sum(axis=0)
        period_costs = np.array([np.bincount(self._period_group, row) for row in local_costs], float)
        self._periods += (_compute_rank_weights(period_costs)[:, self._period_group] * self._steps[2]).sum(axis=0)
        # Limit how far a log weight falls below the minimum green, since recovery would take many generations.
        self._greens = np.maximum(self._greens, np.log(self.centre.durations_s[0]) - 2 * EVOLUTION.green_step)

    def _decode_plans(self, greens: Floats, offsets: Floats, periods: Floats) -> PlanBatch:
        periods_s = np.rint(np.exp(periods) / self._period_step) * self._period_step
        shortest_s, longest_s = self._layout.cycle_range_s.T * (1 + self._halved)
        min_s, max_s = np.zeros(len(self._cycle_steps)), np.full(len(self._cycle_steps), np.inf)
        np.maximum.at(min_s, self._period_group, shortest_s)
        np.minimum.at(max_s, self._period_group, longest_s)
        periods_s = np.clip(periods_s, min_s[self._period_group], max_s[self._period_group])
        return assemble_plans(self._layout, np.exp(greens), offsets, periods_s, self._halved)


def _compute_rank_weights(costs: Floats) -> Floats:
    weights = np.maximum(0, np.log(len(costs) / 2 + 0.5) - np.log(costs.argsort(axis=0).argsort(axis=0) + 1))
    return np.asarray(weights / weights.sum(axis=0))


def run_evolution(
    graph: SignalGraph, costs: Callable[[PlanBatch], Floats], starts: PlanBatch, rng: np.random.Generator
) -> PlanBatch:
    """Return a plan no worse than the best of `starts`. `costs` returns an array of shape (plans, signals)."""

    def select_best(plans: PlanBatch) -> PlanBatch:
        return graph.layout.mix_rows(plans, graph.sum_by_group(costs(plans)).argmin(axis=0)[graph.group])

    centres = [select_best(starts)]
    evolution = EvolutionStrategy(graph, centres[0], rng)
    for scale in EVOLUTION.step_scales:
        evolution.update_centre(costs(evolution.sample_plans(EVOLUTION.mirrored_pair_count, scale)))
        centres.append(evolution.centre)
    return select_best(PlanBatch.concatenate(centres))
