"""The green time of each link, which bounds the flow through its stop line."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse import csr_array

from graphtsc.networks.arrays import Floats, compute_offsets
from graphtsc.networks.greens import Greens
from graphtsc.networks.readings import TICK_S
from graphtsc.networks.roads import Link, Network
from graphtsc.networks.signal import Program

STOP_STATES = "ruyY"


class GreenShares:
    """A link's green lanes are the sum, over its lanes, of the share of time in which each may discharge."""

    def __init__(self, network: Network, links: Sequence[tuple[Link, float]], time_constant_ticks: float) -> None:
        """Each of `links` comes with the weight of its permissive greens, relative to protected ones."""
        self._time_constant_ticks, signals = time_constant_ticks, network.signals
        sizes = [len(signal.program.phases) for signal in signals.values()]
        self._interval_signal, offsets = np.repeat(np.arange(len(sizes)), sizes), compute_offsets(sizes)
        self._offsets = {name: int(offsets[i]) for i, name in enumerate(signals) if signals[name].adjustable}
        self._fixed_shares, self._running_shares = np.zeros((2, sum(sizes)))
        for name, offset in self._offsets.items():
            durations_s = np.array(signals[name].installed.durations_s)
            durations_s[list(signals[name].adjustable)] = 0
            self._fixed_shares[offset : offset + len(durations_s)] = durations_s / max(durations_s.sum(), 1e-9)

        self._installed_lanes, entries = np.zeros(len(links)), list[tuple[int, int, float]]()
        for index, (link, permissive_weight) in enumerate(links):
            program, offset = signals[link.signal].program, int(offsets[network.signal_index[link.signal]])
            lane_counts = _count_green_lanes(network, link, permissive_weight)
            self._installed_lanes[index] = _compute_installed_lanes(program, lane_counts, len(link.lanes))
            entries += [(index, interval, count) for interval, count in enumerate(lane_counts.tolist(), offset)]
        rows, columns, values = np.array(entries, float).reshape(-1, 3).T
        self._lane_counts = csr_array((values, (rows.astype(int), columns.astype(int))), (len(links), sum(sizes)))

    def add_tick(self, greens: Mapping[str, Greens]) -> None:
        """`greens` has the adjustable intervals that each signal displayed. The fixed ones share the remaining time."""
        shares, is_logged = np.zeros((2, len(self._running_shares)))
        for name in greens.keys() & self._offsets.keys():
            is_logged[self._offsets[name]] = 1
            for interval, total in greens[name].items():
                shares[self._offsets[name] + interval] = total.total_s / TICK_S
        shares += self._fixed_shares * np.bincount(self._interval_signal, is_logged - shares)[self._interval_signal]
        self._running_shares += (shares - self._running_shares) / self._time_constant_ticks

    @property
    def green_lanes(self) -> Floats:
        """For each link, under the installed program or the running timing, whichever gives more."""
        return np.asarray(np.maximum(self._installed_lanes, self._lane_counts @ self._running_shares))


def _count_green_lanes(network: Network, link: Link, permissive_weight: float) -> Floats:
    """For each interval of the link's signal. A connection without a signal is always green."""
    connections = [connection for target in link.exits for connection in network.movements[link.edge, target]]
    weights = dict.fromkeys(STOP_STATES, 0.0) | {"g": permissive_weight}

    def get_lane_weight(state: str, lane: int) -> float:
        letters = (state[each.link_index] if each.signal else "G" for each in connections if each.lane == lane)
        return max((weights.get(letter, 1) for letter in letters), default=0)

    intervals = network.signals[link.signal].program.phases
    return np.array([sum(get_lane_weight(each.state, lane) for lane in link.lanes) for each in intervals], float)


def _compute_installed_lanes(program: Program, lane_counts: Floats, lane_count: int) -> float:
    """A program that is not one known cycle gives no limit below `lane_count`."""
    if program.schedule or program.unsupported or not (program.is_fixed_time or program.is_actuated):
        return lane_count
    return float(lane_counts @ program.timing.durations_s / program.timing.cycle_s)
