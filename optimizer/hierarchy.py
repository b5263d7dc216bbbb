"""Hierarchical decomposition (Algorithm 2 of the GRAPH-TSC paper): one colony for each overlapping subgraph."""

import math
from concurrent.futures import Executor

import numpy as np
from scipy.sparse import coo_array, csr_array, eye_array
from scipy.sparse.csgraph import laplacian

from graphtsc.networks.arrays import Floats, Ints
from graphtsc.networks.batch import Evaluator, PlanBatch
from graphtsc.networks.splits import assemble_plans, scale_to_periods
from graphtsc.optimizer.colony import AntColony
from graphtsc.optimizer.graph import SignalGraph
from graphtsc.optimizer.pheromone import Pheromone
from graphtsc.optimizer.settings import SearchParameters, SearchSettings

MAX_DENSE_SIGNALS = 600
"""Up to this size, a dense eigendecomposition takes less time than importing scikit-learn's sparse one."""


def partition_graph(graph: SignalGraph, parameters: SearchParameters) -> list[Ints]:
    """Algorithm 2, lines 1 to 3. Each part is extended by the `part_overlap` outside signals most coupled to it.

    Recursive spectral bisection gives equal sizes, unlike spectral clustering, and lists adjacent parts consecutively.
    """
    flows = coo_array((graph.pair_flow_vps, graph.pairs.T.astype(np.int32)), shape=(graph.size,) * 2).tocsr()
    flows = flows + flows.T
    parts = []
    for core in _bisect_graph(flows, np.arange(graph.size), math.ceil(graph.size / parameters.max_part_size)):
        coupling = np.asarray(flows[core].sum(axis=0))
        coupling[core] = 0
        boundary = np.argsort(-coupling, kind="stable")[: parameters.part_overlap]
        parts.append(np.sort(np.concatenate([core, boundary[coupling[boundary] > 0]])))
    return parts


def _bisect_graph(flows: csr_array, signals: Ints, count: int) -> list[Ints]:
    if count == 1:
        return [signals]
    path = 1e-4 * eye_array(len(signals), k=1)  # The graph must be connected.
    axis = _compute_fiedler_vector(flows[signals][:, signals] + path + path.T)
    ordered, cut = signals[np.argsort(axis.round(9), kind="stable")], len(signals) * (count // 2) // count
    return _bisect_graph(flows, ordered[:cut], count // 2) + _bisect_graph(flows, ordered[cut:], count - count // 2)


def _compute_fiedler_vector(flows: csr_array) -> Floats:
    """The first non-trivial eigenvector of the normalised Laplacian, scaled by the square roots of the degrees."""
    if flows.shape[0] <= MAX_DENSE_SIGNALS:
        matrix, root_degrees = laplacian(flows.toarray(), normed=True, return_diag=True)
        return np.asarray(np.linalg.eigh(matrix)[1][:, 1] / root_degrees)
    from sklearn.manifold import spectral_embedding

    return np.asarray(spectral_embedding(flows, n_components=1, random_state=0)[:, 0])


class _Partition:
    def __init__(
        self,
        full: SignalGraph,
        signals: Ints,
        ratios: Floats,
        evaluator: Evaluator,
        settings: SearchSettings,
        rng: np.random.Generator,
    ) -> None:
        self.signals, self.phases = signals, np.flatnonzero(np.isin(full.layout.phase_signal, signals))
        pairs = np.flatnonzero(np.isin(full.pairs, signals).all(axis=1))
        self.rows = np.unique(full.group[signals]), self.phases, pairs
        """This part's row indices in each of the full graph's pheromone tables."""
        self._evaluator, self._full = evaluator, full.layout.installed.take_rows([0] * settings.ants)
        self.colony = AntColony(full.create_subgraph(signals), ratios[self.phases], self._score_plans, settings, rng)

    def _score_plans(self, plans: PlanBatch) -> Floats:
        full = self._full
        full.durations_s[:, self.phases] = plans.durations_s
        full.offsets_s[:, self.signals], full.periods_s[:, self.signals] = plans.offsets_s, plans.periods_s
        return self._evaluator.compute_costs(full, self.signals)


def solve_hierarchically(
    graph: SignalGraph,
    ratios: Floats,
    evaluator: Evaluator,
    settings: SearchSettings,
    rng: np.random.Generator,
    threads: Executor,
    parameters: SearchParameters,
) -> tuple[PlanBatch, int]:
    """Algorithm 2. Return the merged plan and the evaluation count."""
    partitions = partition_graph(graph, parameters)
    parts = [
        _Partition(graph, s, ratios, evaluator, settings, part_rng)
        for s, part_rng in zip(partitions, rng.spawn(len(partitions)), strict=True)
    ]
    iterations = math.ceil(settings.iterations / settings.hierarchy_rounds)
    for _ in range(settings.hierarchy_rounds):
        list(threads.map(lambda part: part.colony.run_iterations(iterations), parts))
        change = _exchange_pheromone(graph, parts)
        if change < parameters.sharing_tolerance or all(part.colony.converged for part in parts):
            break
    return _merge_plans(graph, parts), sum(part.colony.evaluations for part in parts)


def _exchange_pheromone(graph: SignalGraph, parts: list[_Partition]) -> float:
    """Algorithm 2, lines 10 to 12: average the pheromone where parts overlap. Return the relative change."""
    change = total = 1e-9
    for table_index, sums in enumerate(Pheromone.create_uniform(graph).tables):
        sums[:], part_counts = 0, np.zeros((len(sums), 1))
        for part in parts:
            sums[part.rows[table_index]] += part.colony.pheromone.tables[table_index]
            part_counts[part.rows[table_index]] += 1
        for part in parts:
            rows, table = part.rows[table_index], part.colony.pheromone.tables[table_index]
            mean = sums[rows] / part_counts[rows]
            change += float(np.abs(mean - table).sum())
            total += float((table * (part_counts[rows] > 1)).sum())
            table[:] = mean
    return float(change / total)


def _merge_plans(graph: SignalGraph, parts: list[_Partition]) -> PlanBatch:
    """Algorithm 2, line 15: scale the parts to common cycles, align their offsets in order, and average overlaps."""
    periods_s = np.zeros(graph.size)
    for part in parts:
        periods_s[part.signals] = part.colony.best.periods_s[0]
    periods_s = np.array([np.quantile(periods_s[graph.group == g], 0.7) for g in range(graph.group_count)])[graph.group]
    green_weights, angles = np.zeros(len(graph.layout.base_durations_s)), np.zeros(graph.size, complex)
    for part in parts:
        plan = scale_to_periods(part.colony.graph.layout, part.colony.best, periods_s[None, part.signals])
        part_angles = np.exp(2j * np.pi * plan.offsets_s[0] / plan.periods_s[0])
        angles[part.signals] += part_angles * np.exp(1j * np.angle(np.vdot(part_angles, angles[part.signals])))
        green_weights[part.phases] += plan.durations_s[0]
    return assemble_plans(graph.layout, green_weights[None], np.angle(angles)[None] / (2 * np.pi), periods_s[None])
