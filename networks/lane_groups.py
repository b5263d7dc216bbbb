"""A lane group's capacity, queue and storage, from the times at which vehicles reached and crossed its stop line."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from graphtsc.networks.arrays import Floats
from graphtsc.networks.roads import Link, Network

BASE_SATURATION_VPH = 1900
"""The HCM's base saturation flow of one lane."""
PRIOR_GREEN_S = 20
"""The weight of `BASE_SATURATION_VPH` in a measured saturation flow, in seconds of queue discharge."""
START_WAVE_HEADWAY_S = 1.15
"""The time between the starts of two consecutive vehicles in a discharging queue."""
MAX_STORAGE_M = 2000
MAX_QUEUE_ITERATIONS = 50
DELAY_THRESHOLDS_S = {"A": 10, "B": 20, "C": 35, "D": 55, "E": 80}
"""The HCM's highest control delay for each level of service at a signal."""


def get_level_of_service(delay_s: float, volume_to_capacity: float = 0) -> str:
    """`volume_to_capacity` applies to a lane group only: the HCM grades approaches and signals by delay alone."""
    levels = (level for level, limit_s in DELAY_THRESHOLDS_S.items() if delay_s <= limit_s)
    return "F" if volume_to_capacity > 1 else next(levels, "F")


@dataclass(frozen=True)
class StopLineTraffic:
    """One value for each vehicle of a lane group. Times count from the start of the measured period."""

    arrival_s: Floats
    """When it would have reached the stop line without delay."""
    crossing_s: Floats
    """Infinite if it had not crossed when the run ended."""
    is_queued: np.ndarray
    spacing_m: float
    speed_mps: float
    lane_count: float
    """See `count_effective_lanes`."""

    def compute_volume_to_capacity(self, green: Floats) -> float:
        """`green` has a column for each second: the shares of the traffic that have priority, and that must yield.

        Capacity is the vehicles served, plus those that the unused green could serve. Each of the two indications has
        its own measured saturation flow: queued vehicles served, over its time with a queue.
        """
        seconds, total = np.arange(green.shape[1]), green.sum(axis=0)
        joined_s, left_s = (np.sort(times_s[self.is_queued]) for times_s in (self.arrival_s, self.crossing_s))
        has_queue = np.searchsorted(joined_s, seconds + 0.5) > np.searchsorted(left_s, seconds + 0.5)
        # Delay that begins and ends within a protected green is from slow traffic, and is not a discharging queue.
        episode = np.cumsum(~has_queue)
        has_queue &= np.bincount(episode, has_queue & (green[0] < 0.5))[episode] > 0
        left = np.clip(left_s[np.isfinite(left_s)], 1, len(seconds) - 1).astype(int)
        last_green = np.maximum.accumulate(np.where(total > 0, seconds, 0))[left[has_queue[left - 1]]]
        served_counts = (green[:, last_green] / np.maximum(total[last_green], 1e-9)).sum(axis=1)
        base_vps, crossed_count = self.lane_count * BASE_SATURATION_VPH / 3600, np.isfinite(self.crossing_s).sum()
        busy_s, idle_s = green[:, has_queue].sum(axis=1), green[:, ~has_queue].sum(axis=1)
        saturations_vps = (served_counts + PRIOR_GREEN_S * base_vps) / (busy_s + PRIOR_GREEN_S)
        # A vehicle that meets no queue takes a free headway, however slowly a blocked queue discharges.
        free_share = (crossed_count - served_counts.sum()) / max(np.maximum(saturations_vps, base_vps) @ idle_s, 1e-9)
        capacity = crossed_count + saturations_vps @ idle_s * max(0, 1 - free_share)
        return float(len(self.arrival_s) / max(capacity, 1))

    def compute_queue_95_m(self, cycle_starts_s: Floats) -> float:
        """The 95th percentile, over cycles, of the back of the queue.

        By kinematic wave theory, a vehicle stops behind those that had not crossed when the start wave which
        reaches its position left the stop line. That position is the least fixed point of the loop.
        """
        order = np.argsort(self.arrival_s, kind="stable")
        rank = np.flatnonzero(self.is_queued[order])
        arrival_s, crossings_s = self.arrival_s[order][rank], np.sort(self.crossing_s)
        lag_s = (START_WAVE_HEADWAY_S + self.spacing_m / self.speed_mps) / self.lane_count
        ahead = np.zeros(len(rank), np.int64)
        for _ in range(MAX_QUEUE_ITERATIONS):
            previous, ahead = ahead, np.maximum(0, rank - np.searchsorted(crossings_s, arrival_s - ahead * lag_s))
            if np.array_equal(previous, ahead):
                break
        longest_m = np.zeros(len(cycle_starts_s) + 1)
        lengths_m = (ahead // self.lane_count + 1) * self.spacing_m
        np.maximum.at(longest_m, np.searchsorted(cycle_starts_s, arrival_s), lengths_m)
        return float(np.percentile(longest_m, 95))


def count_effective_lanes(network: Network, link: Link, counts: Mapping[str, float]) -> float:
    """The group's traffic over its busiest lane's, if drivers spread as evenly as their turns allow.

    `counts` is by exit edge.
    """
    usable = {target: {each.lane for each in network.movements[link.edge, target]} for target in counts}
    ranges = (set(link.lanes[low : high + 1]) for low, high in combinations_with_replacement(range(len(link.lanes)), 2))
    busiest = max(sum(counts[target] for target in counts if usable[target] <= lanes) / len(lanes) for lanes in ranges)
    return sum(counts.values()) / busiest


def compute_storage_m(network: Network, link: Link) -> float:
    """The length of a turn bay, or else of the road back to the previous signal, a side road's end or the boundary."""
    is_turn = all(network.movements[link.edge, target][0].direction != "s" for target in link.exits)
    edge, storage_m, visited = network.edges[link.edge], 0.0, set[str]()
    while edge.id not in visited and storage_m < MAX_STORAGE_M:
        visited.add(edge.id)
        storage_m += edge.length_m
        entrances = {source: network.movements[source, edge.id] for source in network.entrances[edge.id]}
        sources = [source for source, (first, *_) in entrances.items() if first.direction != "t"]
        sources = sources if len(sources) == 1 else [each for each in sources if entrances[each][0].direction in "sLR"]
        if not sources or any(each.signal for connections in entrances.values() for each in connections):
            break
        upstream = max((network.edges[source] for source in sources), key=lambda each: len(each.lanes))
        if is_turn and link.lanes != network.edges[link.edge].lanes and len(upstream.lanes) < len(edge.lanes):
            break
        connection = entrances[upstream.id][0]
        edge, storage_m = upstream, storage_m + connection.time_s * connection.speed_mps
    return min(storage_m, MAX_STORAGE_M)


def compute_mean_wait_s(is_green: np.ndarray) -> float:
    """The mean wait for a green from a uniformly random arrival, with `is_green` by second.

    For a fixed cycle this is the HCM's pedestrian delay, (cycle - walk)^2 / (2 cycle).
    """
    reds_s = np.diff(np.flatnonzero(np.r_[True, is_green, True])) - 1
    return float((reds_s**2).sum() / (2 * len(is_green)))
