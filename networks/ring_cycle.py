"""One cycle of a coordinated ring-barrier controller: its force-offs, and the corrections that get it in step."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal, NamedTuple

from graphtsc.networks.rings import PhaseSequence, RingProgram, RingTiming

MAX_CORRECTION = 0.2
"""The share of a cycle by which one transition cycle may be longer or shorter."""

TransitionMethod = Literal["shortway", "add-only", "dwell"]
type BarrierGroup = tuple[tuple[int, ...], ...]


class RingCycle(NamedTuple):
    """It starts and ends at the barrier that follows the coordinated phases. The mappings are by phase number."""

    end_s: float
    greens_s: Mapping[int, float]
    force_offs_s: Mapping[int, float]


@lru_cache(4096)
def list_barrier_groups(sequence: PhaseSequence, coordinated_phases: tuple[int, ...]) -> tuple[BarrierGroup, ...]:
    """The groups in running order, the coordinated one last. A phase that is in several rings becomes its own group."""
    groups: list[BarrierGroup] = []
    for group in sequence:
        numbers, rings = [number for ring in group for number in ring], list(group)
        for shared in dict.fromkeys(number for number in numbers if numbers.count(number) > 1):
            heads = [ring[: ring.index(shared)] if shared in ring else () for ring in rings]
            heads = [tuple(number for number in head if numbers.count(number) == 1) for head in heads]
            groups += [tuple(heads), ((shared,),)]
            pairs = zip(rings, heads, strict=True)
            rings = [tuple(number for number in ring if number not in (*head, shared)) for ring, head in pairs]
        groups.append(tuple(rings))
    groups = [tuple(filter(None, group)) for group in groups if any(group)]
    is_coordinated = [any(set(ring) & set(coordinated_phases) for ring in group) for group in groups]
    first = 1 + (is_coordinated.index(True) if any(is_coordinated) else 0)
    return (*groups[first:], *groups[:first])


def get_default_phase(program: RingProgram, ring: tuple[int, ...]) -> int:
    """The phase that gets a ring's spare time, and that it enters without a call."""
    return next((number for number in ring if number in program.coordinated_phases), ring[-1])


def build_cycle(
    program: RingProgram,
    timing: RingTiming,
    start_s: float,
    correction_s: float = 0,
    method: TransitionMethod = "shortway",
) -> RingCycle:
    """A cycle that is `correction_s` longer than the timing's. No split is shortened below its phase's minimum."""
    groups = list_barrier_groups(timing.sequence, program.coordinated_phases)
    splits_s, slack_s = timing.split_by_phase, _compute_slack_s(program, timing)
    durations_s, group_slack_s = _measure_groups_s(program, timing)
    weights = group_slack_s if correction_s < 0 else durations_s
    weights = [*[0] * (len(groups) - 1), 1] if method == "dwell" else weights
    greens_s, force_offs_s = {}, {}
    for group, duration_s, weight in zip(groups, durations_s, weights, strict=True):
        duration_s += correction_s and correction_s * weight / sum(weights)
        for ring in group:
            time_s, spare_s = start_s, duration_s - sum(splits_s[number] for number in ring)
            ring_slack_s = sum(slack_s[number] for number in ring)
            for number in ring:
                is_default = number == get_default_phase(program, ring)
                share = slack_s[number] / ring_slack_s if spare_s < 0 < ring_slack_s else is_default
                split_s, clearance_s = splits_s[number] + share * spare_s, program.phase_by_number[number].clearance_s
                time_s += split_s
                greens_s[number], force_offs_s[number] = round(split_s - clearance_s, 3), round(time_s - clearance_s, 3)
        start_s += duration_s
    return RingCycle(round(start_s, 3), greens_s, force_offs_s)


def find_cycle_start_s(program: RingProgram, timing: RingTiming, sync_s: int, time_s: float) -> float:
    """The first start, at or after `time_s`, of a cycle that is in step."""
    cycle = build_cycle(program, timing, 0)
    rings = list_barrier_groups(timing.sequence, program.coordinated_phases)[-1]
    numbers = [number for ring in rings for number in ring if number in program.coordinated_phases] or rings[0][-1:]
    is_green = program.offset_reference == "start of green"
    reference_s = min(cycle.force_offs_s[number] - is_green * cycle.greens_s[number] for number in numbers)
    return time_s + round((sync_s + timing.offset_s - reference_s - time_s) % timing.cycle_s, 3) % timing.cycle_s


def list_corrections_s(
    program: RingProgram, timing: RingTiming, sync_s: int, start_s: float, method: TransitionMethod
) -> list[float]:
    """The time to add to each cycle from `start_s` until the controller is in step."""
    if not (error_s := round(find_cycle_start_s(program, timing, sync_s, start_s) - start_s, 3)):
        return []
    max_s = timing.cycle_s * (1 if method == "dwell" else MAX_CORRECTION)
    count = math.ceil(round(error_s / max_s, 3))
    if method == "shortway" and (slack_s := min(max_s, sum(_measure_groups_s(program, timing)[1]))) > 0:
        lead_s = timing.cycle_s - error_s
        if (lead_count := math.ceil(round(lead_s / slack_s, 3)), lead_s) < (count, error_s):
            count, error_s = lead_count, -lead_s
    return [error_s / max(1, count)] * max(1, count)


def _compute_slack_s(program: RingProgram, timing: RingTiming) -> dict[int, float]:
    """By how much each split can be shortened. Displayed times round up to whole seconds."""
    slack_s = {}
    for phase in program.phases:
        green_s = max(phase.min_green_s, phase.walk_s + phase.pedestrian_clearance_s)
        min_split_s = math.ceil(green_s) + math.ceil(phase.clearance_s)
        slack_s[phase.number] = max(0.0, timing.split_by_phase.get(phase.number, 0) - min_split_s)
    return slack_s


def _measure_groups_s(program: RingProgram, timing: RingTiming) -> tuple[list[float], list[float]]:
    """Each barrier group's duration, and by how much it can be shortened. The coordinated one fills the cycle."""
    groups = list_barrier_groups(timing.sequence, program.coordinated_phases)
    splits_s, slack_s = timing.split_by_phase, _compute_slack_s(program, timing)
    durations_s = [max(sum(splits_s[number] for number in ring) for ring in group) for group in groups]
    durations_s[-1] += timing.cycle_s - sum(durations_s)
    min_s = [max(sum(splits_s[number] - slack_s[number] for number in ring) for ring in group) for group in groups]
    return durations_s, [max(0.0, duration_s - each_s) for duration_s, each_s in zip(durations_s, min_s, strict=True)]
