"""The arrivals at every stop line over the horizon, and the costs of its queue and of its departures."""

import numpy as np

from graphtsc.networks.arrays import Floats
from graphtsc.networks.jit import jit_compile
from graphtsc.networks.stage_sequencer import MAX_WAIT_S
from graphtsc.optimizer.adaptive.parameters import HORIZON_S, EstimationParameters
from graphtsc.optimizer.adaptive.state import TrafficState
from graphtsc.optimizer.adaptive.topology import Layout, get_probability

MIN_MEASURED_COUNT, MIN_STORAGE_M = 10, 30


@jit_compile
def update_forecast(layout: Layout, state: TrafficState, parameters: EstimationParameters) -> None:
    """Call once the sensors have written this second's observation."""
    _update_flows(layout, state, parameters)
    for index in range(len(state.queues)):
        _add_unseen_vehicles(index, state, parameters)
    _add_planned_platoons(layout, state, parameters)


@jit_compile
def _has_failed(index: int, state: TrafficState, parameters: EstimationParameters) -> bool:
    """An upstream signal may hold a lane's traffic for as long as any call waits."""
    queue = state.queues[index]
    is_known = queue.count + queue.prior_count > MIN_MEASURED_COUNT
    silent_s = min(queue.silent_s, queue.observed_s)
    return bool(
        is_known and silent_s * queue.flow_vps > parameters.missed_vehicle_limit and silent_s > 1.5 * MAX_WAIT_S
    )


@jit_compile
def _update_flows(layout: Layout, state: TrafficState, parameters: EstimationParameters) -> None:
    """Flows, turn shares, and the platoons that have just left. A failed lane keeps its last flow."""
    queues, count = state.queues, len(state.queues)
    edge_flows_vps, turn_totals, known_turns = np.zeros(count), np.zeros(count), np.zeros(count)
    for index, queue in enumerate(queues):
        queue.silent_s, queue.observed_s = 0 if queue.is_detected else queue.silent_s + 1, queue.observed_s + 1
        if not _has_failed(index, state, parameters):
            queue.count += queue.departures - queue.count / parameters.flow_memory_s
            queue.counted_s += 1 - queue.counted_s / parameters.flow_memory_s
        queue.flow_vps = (queue.count + queue.prior_count) / (queue.counted_s + queue.prior_time_s)
        edge_flows_vps[layout.queue_edge[index]] += queue.flow_vps
        queue.explained_vps = 0
        _shift_left(state.released[index])
    for index, queue in enumerate(queues):
        queue.lane_share = queue.flow_vps / edge_flows_vps[layout.queue_edge[index]]
    for index, movement in enumerate(state.movements):
        movement.count += movement.departures - movement.count / (3 * parameters.flow_memory_s)
        turn_totals[layout.movement_queue[index]] += movement.count + movement.prior_count
        known_turns[layout.movement_queue[index]] += movement.departures
    for index, movement in enumerate(state.movements):
        source = layout.movement_queue[index]
        movement.share = (movement.count + movement.prior_count) / turn_totals[source]
        movement.departures += max(0, queues[source].departures - known_turns[source]) * movement.share
    for entry in layout.downstream:
        queue, movement = queues[entry.queue], state.movements[entry.source]
        share = get_probability(entry, state.queues)
        queue.explained_vps += share * movement.share * queues[layout.movement_queue[entry.source]].flow_vps
        if movement.departures:
            first_s, width_s = _get_platoon_window(entry.time_s, parameters)
            for second in range(max(0, first_s - 1), min(first_s - 1 + width_s, HORIZON_S)):
                state.released[entry.queue, second] += queue.platoon_scale * share * movement.departures / width_s
    for queue in queues:
        queue.platoon_scale = min(1, queue.flow_vps / max(queue.explained_vps, 1e-9))
    for movement in state.movements:
        movement.departures = 0


@jit_compile
def _add_unseen_vehicles(index: int, state: TrafficState, parameters: EstimationParameters) -> None:
    """Those that the detectors missed, those queued beyond their range, and those still on their way to it."""
    queue, arrivals, released = state.queues[index], state.arrivals[index], state.released[index]
    visible, has_failed = arrivals.sum(), _has_failed(index, state, parameters)
    miss_rate = 1 if has_failed else parameters.miss_rate
    queue.undetected = max(0, queue.undetected + miss_rate * queue.flow_vps - queue.capacity_vps)
    uniform_vps = queue.flow_vps - queue.platoon_scale * queue.explained_vps
    queue.expected = released[0] + uniform_vps
    queue.clear_s = 0 if queue.is_entered else queue.clear_s + 1
    sees_upstream = queue.storage_m < (visible + 3) * parameters.vehicle_spacing_m
    queue.has_hidden = (
        (queue.has_hidden or queue.is_spilled) and queue.clear_s < parameters.clear_s and not sees_upstream
    )
    total = queue.total + parameters.hidden_growth * queue.flow_vps - queue.departures
    max_hidden = min(parameters.max_hidden, queue.storage_m / parameters.vehicle_spacing_m - visible)
    queue.total = max(visible, min(total, visible + max_hidden)) if queue.has_hidden else visible
    range_s = min(max(0, int(queue.range_s)), HORIZON_S - 1)
    arrivals[0] += queue.undetected + queue.total - visible
    for second in range(range_s):
        arrivals[second] += miss_rate * (released[second] + uniform_vps)
    for second in range(range_s, HORIZON_S):
        arrivals[second] += released[second] + uniform_vps
    queue.fullness = min(1, queue.total * parameters.vehicle_spacing_m / max(queue.storage_m, MIN_STORAGE_M)) ** 2


@jit_compile
def _add_planned_platoons(layout: Layout, state: TrafficState, parameters: EstimationParameters) -> None:
    """Each signal's schedule gives its neighbours their arrivals, and the waits that their departures would meet."""
    queues, cumulative, last_source = state.queues, np.zeros(2 * HORIZON_S, np.float32), -1
    state.departure_costs_s[:] = 0
    for index, queue in enumerate(queues):
        queue.fullness_ahead = 0
        _shift_left(state.planned_departures[index])
        _shift_left(state.planned_waits_s[index])
    for entry in layout.downstream:
        source, queue = layout.movement_queue[entry.source], queues[entry.queue]
        if source != last_source:
            last_source = source
            for second in range(HORIZON_S):
                cumulative[HORIZON_S + second] = (
                    cumulative[HORIZON_S + second - 1] + state.planned_departures[source, second]
                )
        share = get_probability(entry, state.queues) * state.movements[entry.source].share
        queues[source].fullness_ahead += share * queue.fullness
        first_s, width_s = _get_platoon_window(entry.time_s, parameters)
        share *= queue.platoon_scale
        _add_scaled(state.arrivals[entry.queue, first_s:], cumulative[HORIZON_S:], share / width_s)
        _add_scaled(state.arrivals[entry.queue, first_s:], cumulative[HORIZON_S - width_s :], -share / width_s)
        if parameters.coupling:
            waits_s = state.planned_waits_s[entry.queue, first_s + width_s // 2 :]
            _add_scaled(state.departure_costs_s[source, : len(waits_s)], waits_s, parameters.coupling * share)
    for queue in queues:
        storage_price = (1 + parameters.storage_price * queue.fullness) / (
            1 + parameters.blocking_price * queue.fullness_ahead
        )
        queue.weight = queue.price * storage_price


@jit_compile
def _get_platoon_window(time_s: float, parameters: EstimationParameters) -> tuple[int, int]:
    """The first second in which a departure arrives, and the number of seconds over which it may."""
    return int(time_s + parameters.platoon_lag_s), 1 + int(parameters.dispersion * time_s)


@jit_compile
def _add_scaled(target: Floats, values: Floats, factor: float) -> None:
    for index in range(len(target)):
        target[index] += np.float32(factor) * values[index]


@jit_compile
def _shift_left(values: Floats) -> None:
    for index in range(1, len(values)):
        values[index - 1] = values[index]
    values[-1] = 0
