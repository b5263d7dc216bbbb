"""Local search over one signal's schedule of stages. It starts from the last second's best schedule."""

from typing import NamedTuple

import numpy as np

from graphtsc.networks.arrays import Floats, Ints
from graphtsc.networks.jit import jit_compile, jit_compile_no_alloc
from graphtsc.optimizer.adaptive.parameters import HORIZON_S, RolloutParameters
from graphtsc.optimizer.adaptive.queue_model import compute_cost

MAX_GREENS = 14
STAGE, DURATION = 0, 1
"""The columns of a schedule. Its first row is the present stage, whose duration counts from now. -1 ends it."""
MIN_S, EARLIEST_S, LATEST_S, SUCCESSOR = range(4)
"""The columns of `Junction.stages`: the minimum green, the window for a change to it, and the installed successor."""
STEPS_S = (-13, -8, -5, -3, -2, -1, -1, 1, 1, 2, 3, 5, 8, 13, 21, 1)


class Junction(NamedTuple):
    """A row is a state that the signal can display. Stage k's row is k. Times count from now."""

    stages: Ints
    changes: Ints
    """Source stage by target stage: the change's duration, or -1 if there is none, and then the row of each second."""
    may_skip: bool
    previous_stage: int
    stage_start_s: int
    change_cost_s: float


@jit_compile
def improve_schedule(
    schedule: Ints, junction: Junction, blocks: Floats, evaluations: int, seed: int, parameters: RolloutParameters
) -> None:
    """Changes `schedule` in place. Afterwards, `blocks` has its predictions."""
    rows, candidate = np.empty(HORIZON_S, np.int64), schedule.copy()
    best_cost, random, stage_count = np.inf, seed, len(junction.stages)
    if _repair_schedule(schedule, junction):
        best_cost = _compute_schedule_cost(schedule, junction, blocks, rows, parameters)
    for attempt in range(stage_count + 2 * evaluations):
        _copy_schedule(schedule, candidate)
        if attempt >= stage_count:
            random = random * 6364136223846793005 + 1442695040888963407
            _mutate_schedule(candidate, stage_count, (random >> 24) & 0xFFFFFFFFFF)
        elif attempt == schedule[1, STAGE]:
            candidate[0, DURATION] = 0
        else:
            _insert_green(candidate, 1, attempt, 0)
            candidate[0, DURATION] = 0 if np.isfinite(best_cost) else HORIZON_S
        if not _repair_schedule(candidate, junction) or _is_same(candidate, schedule):
            continue
        cost = _compute_schedule_cost(candidate, junction, blocks, rows, parameters)
        evaluations -= 1
        if cost < best_cost:
            best_cost = cost
            _copy_schedule(candidate, schedule)
        if evaluations <= 0 and attempt >= stage_count:
            break
    _compute_schedule_cost(schedule, junction, blocks, rows, parameters)


@jit_compile_no_alloc
def _copy_schedule(source: Ints, target: Ints) -> None:
    for row in range(MAX_GREENS):
        target[row, STAGE], target[row, DURATION] = source[row, STAGE], source[row, DURATION]


@jit_compile_no_alloc
def _is_same(schedule: Ints, other: Ints) -> bool:
    for row in range(MAX_GREENS):
        if schedule[row, STAGE] != other[row, STAGE] or schedule[row, DURATION] != other[row, DURATION]:
            return False
    return True


@jit_compile_no_alloc
def _mutate_schedule(schedule: Ints, stage_count: int, random: int) -> None:
    """One random move. The nearer greens are changed more often."""
    count = 1
    while count < MAX_GREENS - 1 and schedule[count, STAGE] >= 0:
        count += 1
    kind, step_s, stage = random & 7, STEPS_S[random >> 3 & 15], (random >> 7 & 255) % stage_count
    row = min((random >> 15 & 255) % count, (random >> 23 & 255) % (2 * count))
    if kind < 3:
        schedule[row, DURATION] += step_s
        schedule[row + 1, DURATION] -= step_s * (kind == 0)
    elif kind == 3:
        schedule[row + 1, STAGE] = stage
    elif kind == 4 and row + 2 < count:
        for column in range(2):
            schedule[row + 1, column], schedule[row + 2, column] = schedule[row + 2, column], schedule[row + 1, column]
    elif kind == 5 and row + 1 < count:
        remove_green(schedule, row + 1)
    else:  # A new green follows this one, or interrupts it.
        row = count - 1 if kind == 4 else row
        duration_s = schedule[row, DURATION]
        if kind != 6:
            schedule[row, DURATION] = (random >> 31) % (min(duration_s, HORIZON_S) + 1)
        if kind == 7:
            _insert_green(schedule, row + 1, schedule[row, STAGE], duration_s - schedule[row, DURATION])
        _insert_green(schedule, row + 1, stage, step_s)


@jit_compile_no_alloc
def _insert_green(schedule: Ints, index: int, stage: int, duration_s: int) -> None:
    for row in range(MAX_GREENS - 1, index, -1):
        schedule[row, STAGE], schedule[row, DURATION] = schedule[row - 1, STAGE], schedule[row - 1, DURATION]
    schedule[index, STAGE], schedule[index, DURATION] = stage, duration_s


@jit_compile_no_alloc
def remove_green(schedule: Ints, index: int) -> None:
    for row in range(index, MAX_GREENS - 1):
        schedule[row, STAGE], schedule[row, DURATION] = schedule[row + 1, STAGE], schedule[row + 1, DURATION]
    schedule[MAX_GREENS - 1, STAGE] = -1


@jit_compile_no_alloc
def _repair_schedule(schedule: Ints, junction: Junction) -> bool:
    """Apply the limits, and make the last green end at the horizon. False if the first change is not permitted."""
    stages, changes, last = junction.stages, junction.changes, 0
    for row in range(1, MAX_GREENS):
        source, target, duration_s = schedule[last, STAGE], schedule[row, STAGE], schedule[row, DURATION]
        if target < 0:
            break
        if target == source and junction.may_skip:
            schedule[last, DURATION] += max(0, duration_s)
        else:
            last += 1
            schedule[last, STAGE] = target if changes[source, target, 0] >= 0 else stages[source, SUCCESSOR]
            schedule[last, DURATION] = duration_s
    if last == 0:
        last = 1
        schedule[1, STAGE] = stages[schedule[0, STAGE], SUCCESSOR]
    earliest_s, latest_s = max(0, stages[schedule[1, STAGE], EARLIEST_S]), stages[schedule[1, STAGE], LATEST_S]
    end_s = max(earliest_s, min(schedule[0, DURATION], latest_s, HORIZON_S))
    schedule[0, DURATION] = end_s
    for row in range(1, MAX_GREENS):
        if row > last or (row > 1 and end_s >= HORIZON_S):
            schedule[row, STAGE], schedule[row, DURATION] = -1, 0
            continue
        end_s += changes[schedule[row - 1, STAGE], schedule[row, STAGE], 0]
        duration_s = HORIZON_S - end_s if row == last else min(schedule[row, DURATION], HORIZON_S - end_s)
        schedule[row, DURATION] = max(duration_s, stages[schedule[row, STAGE], MIN_S])
        end_s += schedule[row, DURATION]
    return bool(earliest_s <= latest_s)


@jit_compile_no_alloc
def _compute_schedule_cost(
    schedule: Ints, junction: Junction, blocks: Floats, rows: Ints, parameters: RolloutParameters
) -> float:
    changes, source, change_count = junction.changes, junction.previous_stage, 0.0
    start_s = junction.stage_start_s - changes[source, schedule[0, STAGE], 0]
    for row in range(MAX_GREENS):
        stage = schedule[row, STAGE]
        if stage < 0:
            break
        green_s = start_s + changes[source, stage, 0]
        end_s = schedule[row, DURATION] + green_s * (row > 0)
        for second in range(max(0, start_s), min(green_s, HORIZON_S)):
            rows[second] = changes[source, stage, 1 + second - start_s]
        for second in range(max(0, green_s), min(end_s, HORIZON_S)):
            rows[second] = stage
        change_count += max(0, 1 - end_s / HORIZON_S)
        source, start_s = stage, end_s
    return compute_cost(blocks, rows, parameters) + junction.change_cost_s * change_count
