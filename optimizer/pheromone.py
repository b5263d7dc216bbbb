"""The two factors of Eq. 8 of the GRAPH-TSC paper: the pheromone (tau) and the heuristic information (eta)."""

from dataclasses import dataclass

import numpy as np

from graphtsc.networks.arrays import Floats
from graphtsc.networks.splits import allocate_greens
from graphtsc.optimizer.graph import SignalGraph
from graphtsc.optimizer.webster import compute_group_cycles_s

BINS = 20
GREEN_FACTORS = np.exp(0.07 * (np.arange(BINS) - BINS // 2))
"""For each green bin, the factor on Webster's green share."""
MIN_PHEROMONE = 0.02


@dataclass(frozen=True, eq=False)
class Pheromone:
    """Each table has `BINS` columns."""

    cycles: Floats
    """A row for each group."""
    greens: Floats
    """A row for each phase."""
    offsets: Floats
    """A row for each pair: the second signal's offset minus the first's, as a fraction of the cycle."""

    @classmethod
    def create_uniform(cls, graph: SignalGraph) -> Pheromone:
        row_counts = graph.group_count, len(graph.layout.base_durations_s), len(graph.pairs)
        return cls(*(np.ones((count, BINS)) for count in row_counts))

    @property
    def tables(self) -> tuple[Floats, Floats, Floats]:
        return self.cycles, self.greens, self.offsets

    def apply_evaporation(self, rate: float) -> None:
        """Eq. 9, with a lower bound of `MIN_PHEROMONE`."""
        for table in self.tables:
            np.maximum(table * (1 - rate), MIN_PHEROMONE, out=table)


class Heuristics:
    """Each bin's desirability, from its distance to Webster's cycle (Eq. 7), his splits, or the green wave offset."""

    def __init__(self, graph: SignalGraph, ratios: Floats) -> None:
        layout, bins = graph.layout, np.arange(BINS)
        ranges_s = layout.cycle_range_s[layout.unlocked] if layout.unlocked.any() else layout.cycle_range_s
        self.ratios = ratios
        self.cycles_s = np.rint(np.geomspace(ranges_s.min(), ranges_s.max(), BINS))
        distance = np.abs(np.log(self.cycles_s / compute_group_cycles_s(graph, ratios)[:, None])) / 0.25
        self.cycles = 1 / (1 + distance)
        self.greens = 1 / (1 + 0.5 * np.abs(bins - BINS // 2))
        durations_s = allocate_greens(layout, np.tile(ratios, (BINS, 1)), np.tile(self.cycles_s[:, None], graph.size))
        direction = np.where(np.less(*graph.arcs.ends.T), 1, -1)
        waves = direction * graph.compute_green_wave_s(durations_s) / self.cycles_s[:, None]
        self.wave_bins = np.rint(waves * BINS).astype(np.int64) % BINS
        """Shape (cycle bins, arcs): the offset bin of the arc's pair that gives a green wave."""
        closeness = 1 / (1 + 4 * np.abs((bins / BINS - waves[..., None] + 0.5) % 1 - 0.5))
        self.offsets = np.zeros((BINS, len(graph.pairs), BINS))
        shares = graph.arcs.flow_vps / graph.pair_flow_vps[graph.pair_by_arc]
        np.add.at(self.offsets.swapaxes(0, 1), graph.pair_by_arc, (closeness * shares[:, None]).swapaxes(0, 1))
