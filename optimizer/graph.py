"""The signal graph: adjacency, flows between signals, and the groups that share a cycle."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from graphtsc.networks.arrays import Bools, Floats, Ints, compute_offsets
from graphtsc.networks.batch import PlanBatch, PlanLayout, SignalBlocks
from graphtsc.networks.jit import jit_compile
from graphtsc.networks.loads import NetworkLoads
from graphtsc.networks.roads import Movement

COUPLED_VPH_PER_M = 0.3
"""Two signals share a cycle if the flow between them divided by their distance exceeds this."""
LANE_CAPACITY_VPS = 0.25


class ArcArrays(NamedTuple):
    """One row for each arc, which is a directed connection from one signal to another."""

    ends: Ints
    phases: Ints
    """The indices of the phases that serve the main platoon at the source and at the target."""
    flow_vps: Floats
    time_s: Floats
    saturation: Floats


class SignalGraph:
    """A pair is two signals joined by an arc in either direction, with the lower index first."""

    def __init__(self, layout: PlanLayout, arcs: ArcArrays, group: Ints, pinned: Bools) -> None:
        self.layout, self.size, self.arcs = layout, len(layout.signals), arcs
        self.group, self.group_count = group, int(group.max()) + 1
        self.pinned = pinned
        """True for the signals whose group is fixed by the `groups` setting."""
        self.pairs, self.pair_by_arc = np.unique(np.sort(arcs.ends, axis=1), axis=0, return_inverse=True)
        self.pair_flow_vps = np.bincount(self.pair_by_arc, arcs.flow_vps, len(self.pairs))
        directed_pairs = np.concatenate([self.pairs, self.pairs[:, ::-1]])
        order = np.argsort(directed_pairs[:, 0], kind="stable")
        self.first_neighbour = compute_offsets(np.bincount(directed_pairs[:, 0], minlength=self.size))
        self.neighbours = directed_pairs[order, 1].copy()
        self.neighbour_pair = np.tile(np.arange(len(self.pairs)), 2)[order]

    @classmethod
    def from_loads(
        cls, loads: NetworkLoads, layout: PlanLayout, fixed_groups: Sequence[Sequence[str]] = ()
    ) -> SignalGraph:
        signal_arcs, network, size = loads.arcs, loads.network, len(layout.signals)
        ends = np.array([(arc.source, arc.target) for arc in signal_arcs], dtype=np.int64).reshape(-1, 2)
        movements = [(arc.main_stream.source or arc.main_stream.target, arc.main_stream.target) for arc in signal_arcs]
        phases = np.array([_find_main_phase(loads, layout, m) for pair in movements for m in pair], np.int64)
        flow_vps = np.array([arc.flow_vps for arc in signal_arcs])
        time_s = np.array([arc.time_s for arc in signal_arcs])
        capacity_vps = np.array([LANE_CAPACITY_VPS * len(network.edges[edge].lanes) for _, (edge, _) in movements])
        arcs = ArcArrays(ends, phases.reshape(-1, 2), flow_vps, time_s, np.minimum(1, flow_vps / capacity_vps))
        fixed = [[network.signal_index[name] for name in names] for names in fixed_groups]
        pinned = np.isin(np.arange(size), [signal for members in fixed for signal in members])
        coupling = np.array([3600 * arc.flow_vps / max(arc.length_m, 10) for arc in signal_arcs])
        coupling[pinned[ends].any(axis=1)] = 0
        adjacency = coo_array((coupling, ends.T), shape=(size, size)).tocsr()
        adjacency = ((adjacency + adjacency.T) > COUPLED_VPH_PER_M).tolil()
        for members in fixed:
            adjacency[members[0], members] = True
        return cls(layout, arcs, connected_components(adjacency, directed=False)[1].astype(np.int64), pinned)

    def create_subgraph(self, signals: Ints) -> SignalGraph:
        """Return the subgraph induced by `signals`, which must be in ascending order."""
        inside = np.isin(self.arcs.ends, signals).all(axis=1)
        arcs = ArcArrays._make(column[inside] for column in self.arcs)
        arcs = arcs._replace(ends=np.searchsorted(signals, arcs.ends))
        layout = PlanLayout(self.layout.signals[signal] for signal in signals)
        return SignalGraph(layout, arcs, np.unique(self.group[signals], return_inverse=True)[1], self.pinned[signals])

    def get_neighbourhood(self, signals: Ints) -> Ints:
        """Return `signals` followed by their neighbours, without duplicates."""
        adjacent = [self.neighbours[self.first_neighbour[s] : self.first_neighbour[s + 1]] for s in signals]
        return np.array(list(dict.fromkeys(np.concatenate([signals, *adjacent]).tolist())))

    def compute_green_wave_s(self, durations_s: Floats) -> Floats:
        """For each arc, return the target offset minus the source offset that aligns the green with the platoon."""
        ends_s = np.cumsum(durations_s, axis=-1, dtype=float)
        cycle_starts_s = (ends_s - durations_s)[..., self.layout.first_phase[self.layout.phase_signal]]
        middles_s = ends_s - durations_s / 2 - cycle_starts_s
        leaving, arriving = (self.layout.first_phase[self.arcs.ends] + self.arcs.phases).T
        return np.asarray(middles_s[..., leaving] + self.arcs.time_s - middles_s[..., arriving])

    def sum_by_group(self, values: Floats) -> Floats:
        """Sum an array of shape (plans, signals) into one of shape (plans, groups)."""
        return np.array([np.bincount(self.group, row, self.group_count) for row in values])

    def get_period_blocks(self, plan: PlanBatch) -> SignalBlocks:
        """Partition the unlocked signals by their group and by their period in the first row of `plan`."""
        signals = np.flatnonzero(self.layout.unlocked)
        keys = np.column_stack([self.group[signals], plan.periods_s[0, signals]])
        _, labels, sizes = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
        return SignalBlocks(compute_offsets(sizes), signals[np.argsort(labels, kind="stable")])

    def sample_blocks(self, size: int, rng: np.random.Generator) -> SignalBlocks:
        """Partition the unlocked signals at random into connected blocks of at most `size`."""
        order = rng.permutation(np.flatnonzero(self.layout.unlocked))
        return SignalBlocks(*_grow_blocks(self.first_neighbour, self.neighbours, order, rng.random(len(order)), size))


def _find_main_phase(loads: NetworkLoads, layout: PlanLayout, movement: Movement) -> int:
    signal = loads.get_signal_index(movement)
    index = next(connection.link_index for connection in loads.network.movements[movement] if connection.signal)
    phases = layout.signals[signal].program.phases
    return max(range(len(phases)), key=lambda p: {"G": 2, "g": 1}.get(phases[p].state[index], 0) * phases[p].duration_s)


@jit_compile
def _grow_blocks(first_neighbour: Ints, neighbours: Ints, order: Ints, draws: Floats, size: int) -> tuple[Ints, Ints]:
    unassigned = np.zeros(len(first_neighbour), np.bool_)
    first, members, count, blocks = np.zeros(len(order) + 1, np.int64), np.empty(len(order), np.int64), 0, 0
    for signal in order:
        unassigned[signal] = True
    for seed in order:
        if not unassigned[seed]:
            continue
        unassigned[seed], members[count], visited, count = False, seed, count, count + 1
        while visited < count:
            start, end = first_neighbour[members[visited]], first_neighbour[members[visited] + 1]
            for step in range(end - start):
                other = neighbours[start + (step + int(draws[visited] * (end - start))) % (end - start)]
                if unassigned[other] and count - first[blocks] < size:
                    unassigned[other], members[count], count = False, other, count + 1
            visited += 1
        blocks += 1
        first[blocks] = count
    return first[: blocks + 1], members
