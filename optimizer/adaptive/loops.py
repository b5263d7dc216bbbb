"""What stop-line and advance loops say about each queue."""

from collections.abc import Mapping

import numpy as np

from graphtsc.networks.arrays import Floats
from graphtsc.networks.jit import jit_compile
from graphtsc.networks.policy import LoopReading
from graphtsc.networks.readings import Detector
from graphtsc.optimizer.adaptive.parameters import EstimationParameters
from graphtsc.optimizer.adaptive.state import Records, TrafficState, create_records
from graphtsc.optimizer.adaptive.topology import MIN_COVERAGE, STOP_LINE_RANGE_M, Layout, QueueTopology, get_probability
from graphtsc.optimizer.adaptive.tracks import add_arrival

STANDING_OCCUPANCY = 95
PRIOR_COUNT, PRIOR_JOIN_COUNT = 40, 5
"""The vehicles that are assumed to have passed both loops. More are needed to show a loss, which may be a queue."""
LOOP = np.dtype(
    [
        ("lane", np.int64),
        ("is_stop_line", bool),
        ("time_s", float),
        ("count", float),
        ("occupancy", float),
        ("empty_s", float),
    ],
    align=True,
)
"""`time_s` is the travel time to the end of its lane."""
COUNTER_FIELDS = (
    *("has_stop_line", "range_s", "storage"),
    *("entries", "departures", "occupancy", "is_spilled", "is_entered"),
    *("queued", "empty_s", "is_platoon", "sees_waiting", "held", "entry_count", "departure_count"),
)
"""For each queue: its loops' coverage, this second's readings, and the running estimates."""


class LoopSensor:
    """An advance loop's count adds a vehicle, and a stop-line loop's removes one. An empty stop line ends a queue."""

    def __init__(
        self, topology: QueueTopology, detectors: Mapping[str, Detector | None], parameters: EstimationParameters
    ) -> None:
        self._layout, self._parameters, layout = topology.layout, parameters, topology.layout
        self._counters = counters = create_records(dict.fromkeys(COUNTER_FIELDS, 0), topology.queue_count)
        rows = {}
        for name, detector in detectors.items():
            if not detector or (index := topology.lane_index.get(f"{detector.edge}_{detector.lanes[0]}")) is None:
                continue
            lane = layout.lanes[index]
            distance_m = lane["length_m"] - detector.position_m
            is_stop_line, time_s = (
                lane["queue"] >= 0 and distance_m <= STOP_LINE_RANGE_M,
                distance_m / lane["speed_mps"],
            )
            rows[name] = index, is_stop_line, time_s, 0, 0, 0
            for entry in layout.ahead[lane["first_ahead"] : lane["end_ahead"]]:
                counter, range_s = counters[entry["queue"]], time_s + entry["time_s"]
                if is_stop_line:
                    counter["has_stop_line"] = 1
                elif entry["probability"] >= MIN_COVERAGE and range_s > counter["range_s"]:
                    counter["range_s"], counter["storage"] = (
                        range_s,
                        range_s * lane["speed_mps"] / parameters.vehicle_spacing_m,
                    )
        self._index, self._loops = {name: row for row, name in enumerate(rows)}, np.array([*rows.values()], LOOP)
        self._pending = np.zeros((topology.queue_count, 48), np.float32)
        self.has_stop_line = counters["has_stop_line"] > 0
        self.is_used = bool(self.has_stop_line.any())

    def observe_loops(self, readings: list[LoopReading], state: TrafficState) -> None:
        """Call after the tracks. It replaces their observation of each queue that has loops and no recent track."""
        rows = [(self._index.get(r["detector"], -1), r["count"], r["occupancy"]) for r in readings]
        table = np.array(rows, float).reshape(-1, 3)
        _observe_loops(table, self._loops, self._counters, self._pending, self._layout, state, self._parameters)


@jit_compile
def _observe_loops(
    readings: Floats,
    loops: Records,
    counters: Records,
    pending: Floats,
    layout: Layout,
    state: TrafficState,
    parameters: EstimationParameters,
) -> None:
    """`pending` has the arrivals of the vehicles that have passed an advance loop, by queue and second."""
    for loop in loops:
        loop.empty_s, loop.count, loop.occupancy = 0 if loop.occupancy else loop.empty_s + 1, 0, 0
    for row in range(len(readings)):
        if readings[row, 0] >= 0:
            loop = loops[int(readings[row, 0])]
            # A loop that becomes occupied has a vehicle, even if its count was lost.
            loop.count, loop.occupancy = max(readings[row, 1], min(loop.empty_s, 1)), max(readings[row, 2], 1)
    for index, counter in enumerate(counters):
        counter.entries = counter.departures = counter.occupancy = counter.is_spilled = counter.is_entered = 0
        counter.queued += pending[index, 0]
        for second in range(1, pending.shape[1]):
            pending[index, second - 1] = pending[index, second]
        pending[index, -1] = 0
    for loop in loops:
        lane = layout.lanes[loop.lane]
        if loop.occupancy and loop.is_stop_line:
            counters[lane.queue].departures += loop.count
            counters[lane.queue].occupancy = loop.occupancy
        elif loop.occupancy:
            for entry in layout.ahead[lane.first_ahead : lane.end_ahead]:
                probability = get_probability(entry, state.queues)
                time_s = min(
                    loop.time_s + entry.time_s - parameters.latency_s - parameters.lead_s, pending.shape[1] - 3
                )
                counter = counters[entry.queue]
                counter.entry_count += probability * loop.count
                staying_share = min(1, (counter.departure_count + PRIOR_COUNT) / (counter.entry_count + PRIOR_COUNT))
                add_arrival(pending, entry.queue, time_s, staying_share * probability * loop.count)
                if probability >= MIN_COVERAGE:
                    counter.entries, counter.is_entered = counter.entries + loop.count, 1
                    counter.is_spilled = max(
                        counter.is_spilled, loop.occupancy >= STANDING_OCCUPANCY and not loop.count
                    )
    for index, counter in enumerate(counters):
        if counter.has_stop_line:
            _update_queue(index, counters, pending, state, parameters)


@jit_compile
def _update_queue(
    index: int, counters: Records, pending: Floats, state: TrafficState, parameters: EstimationParameters
) -> None:
    counter, queue = counters[index], state.queues[index]
    # Vehicles join or leave between the loops, from driveways and other lanes. The two counts show how many.
    counter.departure_count += counter.departures - counter.departure_count / parameters.flow_memory_s
    counter.entry_count -= counter.entry_count / parameters.flow_memory_s
    joining_share = max(0, 1 - (counter.entry_count + PRIOR_JOIN_COUNT) / (counter.departure_count + PRIOR_JOIN_COUNT))
    counter.queued += (joining_share * queue.flow_vps if counter.range_s else queue.expected) - counter.departures
    for second in range(int(parameters.gap_s) + 2):  # A vehicle that came early is no longer on its way.
        early = min(max(-counter.queued, 0), pending[index, second])
        pending[index, second] -= early
        counter.queued += early
    counter.empty_s = 0 if counter.occupancy else counter.empty_s + 1
    is_standing = counter.occupancy >= STANDING_OCCUPANCY and not counter.departures
    counter.sees_waiting = max(counter.sees_waiting, is_standing and not queue.capacity_vps)
    has_gap = counter.empty_s >= parameters.gap_s
    counter.is_platoon = is_standing or (counter.is_platoon > 0 and not has_gap)
    if not has_gap:
        counter.queued = max(counter.queued, counter.is_spilled * counter.storage)
    elif queue.green_s > parameters.gap_s:
        counter.queued *= 1 - parameters.green_gap_decay
    else:  # On red, the first vehicle may still be braking, or may stop short of a loop on a very short lane.
        counter.queued *= 1 - parameters.red_gap_decay * counter.sees_waiting
    counter.queued = max(counter.queued, 0)
    # A vehicle is counted as it enters the loop. On red it then waits there, and has not yet left for the next signal.
    departures = counter.held + counter.departures
    counter.held = min(departures, 1) if counter.occupancy and not queue.capacity_vps else 0
    if queue.untracked_s <= parameters.silence_timeout_s:
        state.arrivals[index, 0] = max(state.arrivals[index, 0], is_standing)
        return
    for second in range(pending.shape[1]):
        state.arrivals[index, second] = pending[index, second]
    is_waiting = is_standing or (counter.occupancy > 0 and not queue.capacity_vps)
    state.arrivals[index, 0] += counter.queued + is_waiting
    if queue.green_s > parameters.gap_s and not is_standing:  # The counts are late, so the first has passed by now.
        state.arrivals[index, 0] = max(0, state.arrivals[index, 0] - parameters.passed_count)
    state.arrivals[index, 0] = max(state.arrivals[index, 0], parameters.min_platoon_queue * counter.is_platoon)
    queue.departures, queue.is_detected = departures - counter.held, counter.departures + counter.entries > 0
    queue.is_standing, queue.is_spilled, queue.is_entered = is_standing, counter.is_spilled, counter.is_entered
    queue.range_s = counter.range_s
