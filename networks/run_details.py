"""The totals of one SUMO run by movement, lane group, crossing and mode, from which an evaluation is built."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from graphtsc.networks.roads import Movement


class TrafficTotals(NamedTuple):
    """Sums over vehicles or pedestrians. `co2_g` is NaN if no vehicle's emissions were sampled."""

    trip_count: float = 0
    delay_s: float = 0
    stop_count: float = 0
    travel_s: float = 0
    co2_g: float = 0


class LaneGroupMeasures(NamedTuple):
    volume_to_capacity: float
    queue_95_m: float


@dataclass(frozen=True)
class RunDetails:
    streams: Mapping[tuple[Movement | None, Movement], TrafficTotals]
    """By the previous signalled movement, if there is one, and the movement."""
    lane_groups: Mapping[int, LaneGroupMeasures]
    """By index in `Network.links`, for those with traffic."""
    modes: Mapping[str, TrafficTotals]
    crossing_waits_s: Mapping[tuple[str, int], float]
    """By signal and link index: the mean wait for a walk indication, from a uniformly random arrival."""
