"""Ant colony optimisation on the signal graph (Algorithm 1 of the GRAPH-TSC paper), with per-signal rewards."""

from collections.abc import Callable

import numpy as np

from graphtsc.networks.arrays import Bools, Floats, Ints
from graphtsc.networks.batch import PlanBatch
from graphtsc.networks.jit import jit_compile
from graphtsc.networks.splits import assemble_plans
from graphtsc.optimizer.graph import SignalGraph
from graphtsc.optimizer.pheromone import BINS, GREEN_FACTORS, Heuristics, Pheromone
from graphtsc.optimizer.settings import SearchSettings


class AntColony:
    """Optimises every signal of `graph`. The hierarchy creates one colony for each subgraph."""

    def __init__(
        self,
        graph: SignalGraph,
        ratios: Floats,
        score: Callable[[PlanBatch], Floats],
        settings: SearchSettings,
        rng: np.random.Generator,
    ) -> None:
        self.graph, self._score, self._settings, self._rng = graph, score, settings, rng
        self.heuristics, self.pheromone = Heuristics(graph, ratios), Pheromone.create_uniform(graph)
        self.best, self._best_cost = graph.layout.installed, np.inf
        self.evaluations = self._stalled_iterations = 0
        self._greens = np.flatnonzero(graph.layout.slack_s)
        self._rewards = 1 / np.arange(1, min(settings.elite, settings.ants) + 1)
        # Exponents that reduce the influence of low-flow pairs on an offset.
        relative_flows = graph.pair_flow_vps / graph.pair_flow_vps.max(initial=1e-9)
        self._pair_weights = np.sqrt(relative_flows)[:, None] * settings.graph_walk
        self._waves = self.heuristics.offsets ** (settings.heuristic_power * self._pair_weights)

    @property
    def converged(self) -> bool:
        return self._stalled_iterations >= self._settings.patience

    def run_iterations(self, iterations: int) -> None:
        """Algorithm 1, lines 4 to 27. `assemble_plans` enforces the constraints of Eqs. 2 to 4."""
        for _ in range(iterations):
            cycles, greens, offsets = self._construct_solutions()
            green_weights = np.zeros((len(greens), len(self.heuristics.ratios)), np.float32)
            green_weights[:, self._greens] = self.heuristics.ratios[self._greens] * GREEN_FACTORS[greens]
            periods_s = self.heuristics.cycles_s[cycles[:, self.graph.group]]
            plans = assemble_plans(self.graph.layout, green_weights, offsets / BINS, periods_s)
            costs = self._score(plans)
            self.evaluations += len(plans)
            improved = self._update_best(plans, costs.sum(axis=1))
            self._stalled_iterations = 0 if improved else self._stalled_iterations + 1
            self._update_pheromone(cycles, greens, offsets, costs)
            if self.converged:
                break

    def _update_best(self, plans: PlanBatch, totals: Floats) -> bool:
        """Return whether the best cost fell by more than 1%."""
        best, before = int(totals.argmin()), self._best_cost
        if totals[best] < before:
            self.best, self._best_cost = plans.take_rows([best]), float(totals[best])
        return bool(totals[best] < 0.99 * before)

    def _construct_solutions(self) -> tuple[Ints, Ints, Ints]:
        """Eq. 8: sample each ant's bin for every group's cycle, every green and every signal's offset."""
        graph, ants, rng = self.graph, self._settings.ants, self._rng
        alpha, beta = self._settings.pheromone_power, self._settings.heuristic_power
        desirability = self.pheromone.cycles**alpha * self.heuristics.cycles**beta
        cycles = _sample_bins(desirability, rng.random((ants, graph.group_count)))
        desirability = self.pheromone.greens[self._greens] ** alpha * self.heuristics.greens**beta
        greens = _sample_bins(desirability, rng.random((ants, len(desirability))))
        installed = graph.layout.installed
        installed_bins = np.rint(BINS * installed.offsets_s[0] / installed.periods_s[0]).astype(np.int64) % BINS
        offsets = _sample_offsets(
            graph.first_neighbour,
            graph.neighbours,
            graph.neighbour_pair,
            graph.layout.unlocked,
            installed_bins,
            self.pheromone.offsets ** (alpha * self._pair_weights),
            self._waves,
            cycles[:, graph.group].copy(),
            rng.integers(graph.size, size=ants),
            rng.random((ants, graph.size)),
        )
        return cycles, greens, offsets

    def _update_pheromone(self, cycles: Ints, greens: Ints, offsets: Ints, costs: Floats) -> None:
        """Evaporate (Eq. 9), deposit, then diffuse (Eq. 10). Each bin is ranked by the cost of the affected signals."""
        graph, pheromone, (first, second) = self.graph, self.pheromone, self.graph.pairs.T
        pheromone.apply_evaporation(self._settings.evaporation)
        green_costs = costs[:, graph.layout.phase_signal[self._greens]]
        self._deposit_pheromone(pheromone.cycles, np.arange(graph.group_count), cycles, graph.sum_by_group(costs))
        self._deposit_pheromone(pheromone.greens, self._greens, greens, green_costs)
        relative = (offsets[:, second] - offsets[:, first]) % BINS
        self._deposit_pheromone(pheromone.offsets, np.arange(len(first)), relative, costs[:, first] + costs[:, second])
        # Eq. 10: reinforce each arc's green wave offset, for the cycle of the best ant at the arc's source.
        source = graph.arcs.ends[:, 0]
        cycle = cycles[costs.argmin(axis=0)[source], graph.group[source]]
        waves = self.heuristics.wave_bins[cycle, np.arange(len(source))]
        np.add.at(pheromone.offsets, (graph.pair_by_arc, waves), self._settings.diffusion * graph.arcs.saturation)

    def _deposit_pheromone(self, table: Floats, rows: Ints, bins: Ints, costs: Floats) -> None:
        elite = np.argsort(costs, axis=0)[: len(self._rewards)]
        for chosen, reward in zip(np.take_along_axis(bins, elite, axis=0), self._rewards, strict=True):
            table[rows, chosen] += reward


@jit_compile
def _sample_bin(weights: Floats, draw: float) -> int:
    remainder = draw * weights.sum()
    for index in range(BINS - 1):
        remainder -= weights[index]
        if remainder <= 0:
            return index
    return BINS - 1


@jit_compile
def _sample_bins(weights: Floats, draws: Floats) -> Ints:
    bins = np.empty(draws.shape, np.int64)
    for row in range(len(weights)):
        for ant in range(len(draws)):
            bins[ant, row] = _sample_bin(weights[row], draws[ant, row])
    return bins


@jit_compile
def _sample_offsets(
    first_neighbour: Ints,
    neighbours: Ints,
    pairs: Ints,
    unlocked: Bools,
    installed_bins: Ints,
    pheromone: Floats,
    waves: Floats,
    cycles: Ints,
    start_signals: Ints,
    draws: Floats,
) -> Ints:
    """Eq. 8 for offsets: visit signals breadth first from a random one, conditioning on all assigned neighbours."""
    ants, size = draws.shape
    offsets, queue, weights = np.empty((ants, size), np.int64), np.empty(size, np.int64), np.empty(BINS)
    for ant in range(ants):
        visited, done, count = np.zeros(size, np.bool_), 0, 0
        for signal in range(size):
            offsets[ant, signal] = -1 if unlocked[signal] else installed_bins[signal]
        for step in range(size):
            start = (start_signals[ant] + step) % size
            if not visited[start]:
                visited[start], queue[count], count = True, start, count + 1
            while done < count:
                signal, done = queue[done], done + 1
                weights[:] = 1
                for slot in range(first_neighbour[signal], first_neighbour[signal + 1]):
                    other, pair, cycle = neighbours[slot], pairs[slot], cycles[ant, signal]
                    if not visited[other]:
                        visited[other], queue[count], count = True, other, count + 1
                    if offsets[ant, other] >= 0:
                        sign = 1 if other < signal else -1
                        for relative in range(BINS):
                            choice = (offsets[ant, other] + sign * relative + BINS) % BINS
                            weights[choice] *= pheromone[pair, relative] * waves[cycle, pair, relative]
                if unlocked[signal]:
                    offsets[ant, signal] = _sample_bin(weights, draws[ant, signal])
    return offsets
