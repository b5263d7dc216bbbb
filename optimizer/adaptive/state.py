"""What the policy knows of each queue and movement, as record arrays that compiled code updates in place."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphtsc.networks.arrays import Floats
from graphtsc.optimizer.adaptive.parameters import HORIZON_S

type Records = NDArray[Any]
NEVER_S = 1e9
PRIOR_FLOW_VPS, PRIOR_TIME_S, PRIOR_TURN_COUNT = 0.03, 30, 3
"""Until a queue has been counted, or given a flow by the daemon."""

QUEUE_FIELDS = {
    # From the network and the daemon.
    "storage_m": NEVER_S,  # To the nearest signal upstream.
    "prior_count": PRIOR_FLOW_VPS * PRIOR_TIME_S,
    "prior_time_s": PRIOR_TIME_S,
    "price": 1,
    # This second's observation, from tracks or from loops.
    "departures": 0,
    "is_detected": 0,
    "is_standing": 0,  # The first vehicle stands at the stop line.
    "is_spilled": 0,  # A vehicle stands at the far end of the detection range.
    "is_entered": 0,  # A vehicle is there, at any speed.
    "range_s": 0,
    "priority_weight": 0,  # The extra weight of its buses and trams.
    "priority_time_s": NEVER_S,  # When the first of them could reach the stop line.
    "priority_position": 0,  # Its position in the order of departure.
    # Running estimates.
    "track_range_s": 0,
    "untracked_s": NEVER_S,
    "silent_s": NEVER_S,
    "observed_s": 0,
    "count": 0,
    "counted_s": 0,
    "flow_vps": PRIOR_FLOW_VPS,
    "lane_share": 1,  # Of its edge's flow.
    "platoon_scale": 1,  # Limits the platoons from upstream to the counted flow.
    "explained_vps": 0,  # The flow that comes from upstream signals.
    "expected": 0,  # This second's forecast of arrivals.
    "undetected": 0,
    "total": 0,  # Vehicles, those beyond the detection range included.
    "has_hidden": 0,
    "clear_s": 0,
    "fullness": 0,
    "fullness_ahead": 0,
    "weight": 1,  # The cost of a vehicle-second.
    # From its signal.
    "capacity_vps": 0,
    "green_s": 0,
    "tokens": 0,  # Of the queue model's token bucket.
    "standing_s": 0,
}
MOVEMENT_FIELDS = {"prior_count": 0, "departures": 0, "count": 0, "share": 1}


class TrafficState(NamedTuple):
    """Each table is queues by seconds from now."""

    queues: Records
    movements: Records
    arrivals: Floats
    """Vehicles that are queued already are in second 0."""
    released: Floats
    """The arrivals of the vehicles that have left the upstream signals."""
    planned_departures: Floats
    planned_waits_s: Floats
    """By how much one more arrival would wait longer than usual, under its signal's schedule."""
    departure_costs_s: Floats


def create_records(defaults: Mapping[str, float], count: int) -> Records:
    return np.array([tuple(defaults.values())] * count, [(name, np.float64) for name in defaults])


def create_state(queue_count: int, movement_count: int) -> TrafficState:
    queues, movements = create_records(QUEUE_FIELDS, queue_count), create_records(MOVEMENT_FIELDS, movement_count)
    return TrafficState(queues, movements, *np.zeros((5, queue_count, HORIZON_S), np.float32))
