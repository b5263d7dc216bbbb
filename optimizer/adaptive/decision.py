"""One second's decisions for all signals, in one compiled call."""

import numpy as np

from graphtsc.networks.arrays import Floats, Ints
from graphtsc.networks.batch import VECTOR_WIDTH
from graphtsc.networks.jit import jit_compile
from graphtsc.optimizer.adaptive import queue_model as rows
from graphtsc.optimizer.adaptive.junction import Junctions
from graphtsc.optimizer.adaptive.parameters import HORIZON_S, EstimationParameters, RolloutParameters
from graphtsc.optimizer.adaptive.search import (
    DURATION,
    EARLIEST_S,
    LATEST_S,
    STAGE,
    Junction,
    improve_schedule,
    remove_green,
)
from graphtsc.optimizer.adaptive.state import TrafficState

KEEP_STAGE, NO_INPUT = -1, -2
BLOCKED_FACTOR, UNBLOCKED_FACTOR, MIN_FLOW_VPS = 0.1, 0.6, 0.05
"""Shares of the discharge rate in a blocked stage, and of the saturation flow in the lane's other stages."""


@jit_compile
def update_capacities(junctions: Junctions, displayed_rows: Ints, state: TrafficState) -> None:
    """`displayed_rows` has -1 for a signal whose state is not one of its rows."""
    for index, signal in enumerate(junctions.signals):
        rates_vps, row = (
            _get_table(junctions.rates_vps, signal.first_rate, signal.row_count, signal.queue_count),
            displayed_rows[index],
        )
        for column in range(signal.queue_count):
            queue = state.queues[signal.first_queue + column]
            queue.capacity_vps = rates_vps[row, column] if row >= 0 else 0
            queue.green_s = queue.green_s + 1 if queue.capacity_vps else 0


@jit_compile
def choose_stages(
    junctions: Junctions,
    state: TrafficState,
    now_s: int,
    estimation: EstimationParameters,
    parameters: RolloutParameters,
) -> Ints:
    """For each signal, the stage to change to now, `KEEP_STAGE` or `NO_INPUT`."""
    targets = np.full(len(junctions.signals), NO_INPUT)
    for index, signal in enumerate(junctions.signals):
        if not signal.is_controlled or not _has_input(index, junctions, state, estimation):
            for queue in range(signal.first_queue, signal.first_queue + signal.queue_count):
                state.planned_departures[queue] = state.queues[queue].flow_vps
                state.planned_waits_s[queue] = 0
            continue
        count, schedule = signal.stage_count, junctions.schedules[index]
        stages = junctions.stages[signal.first_stage : signal.first_stage + count].copy()
        earliest_s = HORIZON_S
        for stage in range(count):
            stages[stage, EARLIEST_S] -= now_s
            stages[stage, LATEST_S] -= now_s
            if stages[stage, LATEST_S] >= 0:
                earliest_s = min(earliest_s, stages[stage, EARLIEST_S])
        if signal.scheduled_start_s != signal.stage_start_s or schedule[0, STAGE] != signal.stage:
            signal.scheduled_start_s = signal.stage_start_s
            remove_green(schedule, 0)
            schedule[0, STAGE] = signal.stage
            schedule[0, DURATION] += signal.stage_start_s - now_s + 1
        schedule[0, DURATION] -= 1
        targets[index] = KEEP_STAGE
        _update_blocking(index, junctions, state, now_s, parameters)
        if earliest_s > 0 and earliest_s % 3 != 1:  # Between decisions, the neighbours need only a recent schedule.
            continue
        size = count * count * signal.change_size
        changes = junctions.changes[signal.first_change : signal.first_change + size].reshape(
            count, count, signal.change_size
        )
        junction = Junction(
            stages,
            changes,
            signal.may_skip > 0,
            signal.previous_stage,
            signal.stage_start_s - now_s,
            parameters.change_cost_s + signal.change_cost_s,
        )
        blocks = _load_queues(index, junctions, state, now_s, estimation, parameters)
        improve_schedule(schedule, junction, blocks, parameters.evaluations, now_s * 7919 + index, parameters)
        _store_predictions(blocks, signal.first_queue, signal.queue_count, state, estimation, parameters)
        if schedule[0, DURATION] <= 0:
            targets[index] = schedule[1, STAGE]
    return targets


@jit_compile
def _get_table(values: Floats, first: int, row_count: int, column_count: int) -> Floats:
    return values[first : first + row_count * column_count].reshape(row_count, column_count)


@jit_compile
def _has_input(index: int, junctions: Junctions, state: TrafficState, estimation: EstimationParameters) -> bool:
    """A recent track, or a recent count where every lane has a stop-line loop."""
    signal = junctions.signals[index]
    for queue in state.queues[signal.first_queue : signal.first_queue + signal.queue_count]:
        if (queue.silent_s if signal.has_loops else queue.untracked_s) <= estimation.silence_timeout_s:
            return True
    return False


@jit_compile
def _update_blocking(
    index: int, junctions: Junctions, state: TrafficState, now_s: int, parameters: RolloutParameters
) -> None:
    """The first vehicle of a lane that stood through a green needs another stage, or waits for room."""
    signal = junctions.signals[index]
    blocked_until_s = _get_table(junctions.blocked_until_s, signal.first_rate, signal.stage_count, signal.queue_count)
    for column in range(signal.queue_count):
        queue = state.queues[signal.first_queue + column]
        queue.standing_s = (
            queue.standing_s + 1 if queue.capacity_vps and queue.is_standing and not queue.departures else 0
        )
        tokens = min(queue.tokens + queue.capacity_vps, queue.capacity_vps * parameters.burst_s)
        queue.tokens = max(0, tokens - queue.departures)
        if queue.departures:
            blocked_until_s[:, column] = 0
        if min(queue.standing_s, now_s - signal.stage_start_s - 1) >= parameters.blocked_time_s:
            blocked_until_s[signal.stage, column] = now_s + parameters.blocked_memory_s


@jit_compile
def _load_queues(
    index: int,
    junctions: Junctions,
    state: TrafficState,
    now_s: int,
    estimation: EstimationParameters,
    parameters: RolloutParameters,
) -> Floats:
    """One signal's queues, in the blocks that `compute_cost` takes."""
    signal = junctions.signals[index]
    count, stage_count = signal.queue_count, signal.stage_count
    rates_vps = _get_table(junctions.rates_vps, signal.first_rate, signal.row_count, count)
    blocked_until_s = _get_table(junctions.blocked_until_s, signal.first_rate, stage_count, count)
    blocks = np.zeros((-(-count // VECTOR_WIDTH), rows.RATES + signal.row_count, VECTOR_WIDTH), np.float32)
    for column in range(count):
        number = signal.first_queue + column
        queue, values = state.queues[number], blocks[column // VECTOR_WIDTH, :, column % VECTOR_WIDTH]
        for second in range(HORIZON_S):
            values[rows.ARRIVALS + second] = state.arrivals[number, second]
            values[rows.DEPARTURE_COSTS + second] = state.departure_costs_s[number, second]
        if signal.plan_weight:
            position_s, price = (
                (now_s - signal.plan_start_s) % signal.plan_cycle_s,
                signal.plan_weight * parameters.plan_price,
            )
            for second in range(HORIZON_S):
                values[rows.DEPARTURE_COSTS + second] += price * junctions.plan_waits_s[number, position_s]
                position_s = position_s + 1 if position_s + 1 < signal.plan_cycle_s else 0
        is_blocked, best_vps = False, MIN_FLOW_VPS
        for stage in range(stage_count):
            is_blocked |= blocked_until_s[stage, column] > now_s
        for row in range(signal.row_count):
            rate_vps = rates_vps[row, column]
            if row < stage_count and is_blocked and rate_vps:
                raised_vps = max(rate_vps, UNBLOCKED_FACTOR * estimation.saturation_flow_vps)
                rate_vps = BLOCKED_FACTOR * rate_vps if blocked_until_s[row, column] > now_s else raised_vps
            values[rows.RATES + row], best_vps = rate_vps, max(best_vps, rate_vps)
        values[rows.WEIGHT], values[rows.TOKENS] = queue.weight, queue.tokens
        values[rows.FINAL_HEADWAY] = 1 / (2 * best_vps * parameters.final_green_share)
        values[rows.PRIORITY_WEIGHT], values[rows.PRIORITY_POSITION] = queue.priority_weight, queue.priority_position
    return blocks


@jit_compile
def _store_predictions(
    blocks: Floats,
    first: int,
    count: int,
    state: TrafficState,
    estimation: EstimationParameters,
    parameters: RolloutParameters,
) -> None:
    """One more arrival waits until its queue next has spare capacity."""
    for column in range(count):
        values, waits_s = (
            blocks[column // VECTOR_WIDTH, :, column % VECTOR_WIDTH],
            state.planned_waits_s[first + column],
        )
        wait_s, total_s = parameters.final_wait_s, 0.0
        for second in range(HORIZON_S - 1, -1, -1):
            state.planned_departures[first + column, second] = values[rows.DEPARTURES + second]
            spare = min(1.0, values[rows.SPARE + second] / estimation.saturation_flow_vps)
            waits_s[second] = wait_s = (1 - spare) * (1 + parameters.discount * wait_s)
            total_s += wait_s
        waits_s -= total_s / HORIZON_S
