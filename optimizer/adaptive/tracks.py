"""What a radar's or camera's object list says about each queue."""

import math
from itertools import repeat
from typing import NamedTuple

import numpy as np

from graphtsc.networks.arrays import Floats, Ints
from graphtsc.networks.jit import jit_compile
from graphtsc.networks.modes import TRANSIT_CLASSES
from graphtsc.networks.policy import Tracks
from graphtsc.optimizer.adaptive.parameters import HORIZON_S, EstimationParameters
from graphtsc.optimizer.adaptive.state import NEVER_S, TrafficState
from graphtsc.optimizer.adaptive.topology import MIN_COVERAGE, STOP_LINE_RANGE_M, Layout, QueueTopology, get_probability

STANDING_SPEED_MPS, FAR_END_S = 1.5, 1.5


class _Vehicles(NamedTuple):
    """`lane` is -1 for an unknown lane, and `previous_row` for a vehicle that was not in the last second's list."""

    lane: Ints
    previous_row: Ints
    position_m: Floats
    speed_mps: Floats
    transit_rows: Ints


class TrackSensor:
    """Its range at each stop line is the farthest that it has seen a vehicle."""

    def __init__(self, topology: QueueTopology, parameters: EstimationParameters) -> None:
        self._topology, self._parameters = topology, parameters
        self._rows: dict[int | str, int] = {}
        self._lanes: Ints = np.zeros(0, np.int64)

    def observe_tracks(self, tracks: Tracks, state: TrafficState) -> None:
        count, layout = len(tracks.ids), self._topology.layout
        has_transit = not TRANSIT_CLASSES.isdisjoint(tracks.classes)
        vehicles = _Vehicles(
            np.fromiter(map(self._topology.lane_index.get, tracks.lanes, repeat(-1)), np.int64, count),
            np.fromiter(map(self._rows.get, tracks.ids, repeat(-1)), np.int64, count),
            np.fromiter(tracks.positions_m, np.float64, count),
            np.fromiter(tracks.speeds_mps, np.float64, count),
            np.array(
                [r for r, c in enumerate(tracks.classes) if c in TRANSIT_CLASSES] if has_transit else [], np.int64
            ),
        )
        _observe_vehicles(vehicles, self._lanes, layout, state, self._parameters)
        self._rows, self._lanes = dict(zip(tracks.ids, range(count), strict=True)), vehicles.lane


@jit_compile
def _observe_vehicles(
    vehicles: _Vehicles, previous_lanes: Ints, layout: Layout, state: TrafficState, parameters: EstimationParameters
) -> None:
    state.arrivals[:] = 0
    for queue in state.queues:
        queue.departures = queue.is_detected = queue.is_standing = queue.is_spilled = queue.is_entered = 0
        queue.priority_weight, queue.priority_time_s = 0, NEVER_S
    for row, index in enumerate(vehicles.lane):
        if index >= 0:
            _add_vehicle(index, vehicles.position_m[row], vehicles.speed_mps[row], layout, state, parameters)
    for row in vehicles.transit_rows:
        if vehicles.lane[row] >= 0:
            _add_priority(
                vehicles.lane[row], vehicles.position_m[row], vehicles.speed_mps[row], layout, state, parameters
            )
    for queue in state.queues:
        queue.range_s = queue.track_range_s
        queue.untracked_s = 0 if queue.is_detected else queue.untracked_s + 1
    _count_departures(vehicles, previous_lanes, layout, state)


@jit_compile
def add_arrival(arrivals: Floats, queue: int, time_s: float, number: float) -> None:
    """Spread over the two seconds before `time_s`, which is about the headway that a lane discharges at."""
    start_s = min(time_s - 1, HORIZON_S - 3)
    second, fraction = math.floor(start_s), start_s % 1
    arrivals[queue, max(second, 0)] += number * (1 - fraction) / 2
    arrivals[queue, max(second + 1, 0)] += number / 2
    arrivals[queue, max(second + 2, 0)] += number * fraction / 2


@jit_compile
def _add_vehicle(
    index: int,
    position_m: float,
    speed_mps: float,
    layout: Layout,
    state: TrafficState,
    parameters: EstimationParameters,
) -> None:
    lane, is_standing = layout.lanes[index], speed_mps < STANDING_SPEED_MPS
    distance_m = min(max(0.0, lane.length_m - position_m), lane.length_m)
    if lane.queue >= 0 and is_standing and distance_m < STOP_LINE_RANGE_M:
        state.queues[lane.queue].is_standing = 1
    lag_s = (lane.speed_mps - min(max(speed_mps, 0.0), lane.speed_mps)) ** 2 / (
        2 * parameters.acceleration_mps2 * lane.speed_mps
    )
    for entry in layout.ahead[lane.first_ahead : lane.end_ahead]:
        queue, time_s = state.queues[entry.queue], distance_m / lane.speed_mps + entry.time_s
        probability = get_probability(entry, state.queues)
        arrival_s = 0.0 if is_standing else time_s + min(lag_s, time_s) - parameters.latency_s - parameters.lead_s
        # On green, a vehicle that is too near to stop will pass whatever the signal does.
        passing_m = speed_mps * (parameters.latency_s + speed_mps / (2 * parameters.deceleration_mps2))
        if not queue.capacity_vps or is_standing or time_s * lane.speed_mps > passing_m:
            add_arrival(state.arrivals, entry.queue, arrival_s, probability)
        if probability >= MIN_COVERAGE:
            queue.is_detected, queue.track_range_s = 1, max(queue.track_range_s, time_s)
            if time_s > queue.track_range_s - FAR_END_S:
                queue.is_entered, queue.is_spilled = 1, max(queue.is_spilled, is_standing)


@jit_compile
def _add_priority(
    index: int,
    position_m: float,
    speed_mps: float,
    layout: Layout,
    state: TrafficState,
    parameters: EstimationParameters,
) -> None:
    """A bus that stands without a queue before it is at a stop, and has no priority."""
    lane = layout.lanes[index]
    for entry in layout.ahead[lane.first_ahead : lane.end_ahead]:
        queue = state.queues[entry.queue]
        time_s = max(0.0, lane.length_m - position_m) / lane.speed_mps + entry.time_s
        position = state.arrivals[entry.queue, : min(int(time_s) + 2, HORIZON_S)].sum()
        queue_m = 2 * (position + 1) * parameters.vehicle_spacing_m
        if speed_mps >= STANDING_SPEED_MPS or time_s * lane.speed_mps < queue_m:
            probability = get_probability(entry, state.queues)
            queue.priority_weight += (parameters.bus_weight - 1) * probability
            if time_s < queue.priority_time_s:
                queue.priority_time_s, queue.priority_position = time_s, position


@jit_compile
def _count_departures(vehicles: _Vehicles, previous_lanes: Ints, layout: Layout, state: TrafficState) -> None:
    """A vehicle departs when it appears inside the junction, or when it leaves the stop line's edge unseen."""
    lanes = np.full(len(previous_lanes), -1)
    for row, previous_row in enumerate(vehicles.previous_row):
        if previous_row >= 0:
            lanes[previous_row] = vehicles.lane[row]
    for movement in state.movements:
        movement.departures = 0
    for row, index in enumerate(lanes):
        if previous_lanes[row] < 0 or previous_lanes[row] == index:
            continue
        previous, lane = layout.lanes[previous_lanes[row]], layout.lanes[index]
        next_queue = lane.queue if index >= 0 else -1
        if index >= 0 and lane.movement >= 0 and lane.movement != previous.movement:
            state.queues[layout.movement_queue[lane.movement]].departures += 1
            state.movements[lane.movement].departures += 1
        elif previous.queue >= 0 and (
            next_queue < 0 or layout.queue_edge[next_queue] != layout.queue_edge[previous.queue]
        ):
            state.queues[previous.queue].departures += 1
