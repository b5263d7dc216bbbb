"""The agency's timing rules, and the limits that they put on each installed program."""

import math
from dataclasses import dataclass, replace
from itertools import takewhile

from graphtsc.networks.ring_rules import compute_longest_cycle_s
from graphtsc.networks.rings import RingPhase, RingProgram, compute_ring_cycle_s
from graphtsc.networks.signal import ACTUATED_KINDS, GREEN, Crossing, Interval, Program, Signal

DEFAULT_MIN_GREEN_S = 7
MIN_STAGE_S = 5
"""A green interval shorter than this is part of an intergreen, not a stage."""


@dataclass(frozen=True)
class TimingRules:
    min_cycle_s: int = 60
    max_cycle_s: int = 180
    min_green_s: float | None = None
    """None takes each interval's `minDur`, or else 7 s; a green installed shorter than that is its own minimum."""
    max_green_s: int = 150
    walk_s: float = 7
    walking_speed_mps: float = 1.07
    locked: frozenset[str] = frozenset()
    keep_order: frozenset[str] = frozenset()


def apply_timing_rules(program: Program, rules: TimingRules) -> Signal:
    """Derive the minimum and maximum of each interval and of the cycle, or the reason that the signal is locked."""
    installed_s = program.timing.durations_s
    cycle_s = round(program.timing.cycle_s)
    unchanged = Signal(
        program, installed_s, installed_s, (cycle_s, cycle_s), keep_order=program.signal in rules.keep_order
    )
    if program.unsupported:
        return replace(unchanged, locked=program.unsupported)
    if program.rings:
        return _apply_ring_rules(unchanged, program.rings, rules)
    if program.kind not in ("static", *ACTUATED_KINDS):
        return replace(unchanged, locked=f"{program.kind} controllers are simulated as installed")
    fixed = [_is_fixed(program, index) for index in range(len(program.phases))]
    shortest_s = [
        interval.duration_s if is_fixed else _get_min_green_s(interval, rules)
        for interval, is_fixed in zip(program.phases, fixed, strict=True)
    ]
    warnings = []
    for crossing in program.crossings:
        warnings += _enforce_crossing_times(program, crossing, rules, shortest_s)
    longest_s = tuple(
        interval.duration_s if is_fixed else max(rules.max_green_s, interval.duration_s, min_s)
        for interval, is_fixed, min_s in zip(program.phases, fixed, shortest_s, strict=True)
    )
    unchanged = replace(unchanged, warnings=tuple(warnings))
    signal = replace(unchanged, shortest_s=tuple(shortest_s), longest_s=longest_s)
    if program.signal in rules.locked:
        return replace(unchanged, locked="locked in the settings")
    if not signal.adjustable or len(program.phases) == 1:
        return replace(unchanged, locked="it has no green whose length may change")
    min_s = round(sum(signal.base_durations_s))
    max_s = min_s + sum(signal.slack_s)
    if max(min_s, rules.min_cycle_s) <= min(max_s, rules.max_cycle_s):
        return replace(signal, cycle_range_s=(max(min_s, rules.min_cycle_s), min(max_s, rules.max_cycle_s)))
    if min_s <= program.timing.cycle_s == cycle_s:
        return signal
    return replace(unchanged, locked=f"its phases need {min_s} s, which the cycle range does not allow")


def _apply_ring_rules(signal: Signal, rings: RingProgram, rules: TimingRules) -> Signal:
    """A split holds the minimum green and the pedestrian times, or as much of the latter as is installed."""
    phases = tuple(_add_crossing_times(phase, signal.program.crossings, rules) for phase in rings.phases)
    min_s, max_s, warnings = dict[int, int](), dict[int, int](), []
    for phase in phases:
        installed_s = round(rings.timing.split_by_phase[phase.number] - phase.clearance_s, 3)
        if (pedestrian_s := phase.walk_s + phase.pedestrian_clearance_s) > installed_s:
            warnings.append(
                f"phase {phase.number} has {installed_s:g} s of green and needs {pedestrian_s:g} s "
                "of walk and clearance"
            )
        green_s = max(phase.min_green_s, rules.min_green_s or 1, min(pedestrian_s, installed_s))
        min_s[phase.number] = math.ceil(round(green_s + phase.clearance_s, 3))
        longest_s = math.floor(round(max(rules.max_green_s, installed_s) + phase.clearance_s, 3))
        max_s[phase.number] = max(longest_s, min_s[phase.number])
    program = replace(signal.program, rings=replace(rings, phases=phases))
    signal = replace(signal, program=program, warnings=tuple(warnings))
    if program.signal in rules.locked:
        return replace(signal, locked="locked in the settings")
    required_s = round(compute_ring_cycle_s(rings.timing.sequence, min_s))
    shortest_s = max(required_s, rules.min_cycle_s)
    longest_s = min(compute_longest_cycle_s(rings.timing.sequence, max_s), rules.max_cycle_s)
    if shortest_s <= longest_s:
        signal = replace(signal, cycle_range_s=(shortest_s, longest_s))
    elif not required_s <= rings.timing.cycle_s == signal.cycle_range_s[0]:
        return replace(signal, locked=f"its phases need {required_s} s, which the cycle range does not allow")
    return replace(signal, split_ranges_s=tuple((number, min_s[number], max_s[number]) for number in min_s))


def _add_crossing_times(phase: RingPhase, crossings: tuple[Crossing, ...], rules: TimingRules) -> RingPhase:
    """Pedestrian times from the crossings that are green in `phase`, unless the program states its own."""
    lengths_m = [crossing.length_m for crossing in crossings if phase.state[crossing.link_index :][:1] in tuple(GREEN)]
    if not lengths_m:
        return phase
    clearance_s = phase.pedestrian_clearance_s or math.ceil(max(lengths_m) / rules.walking_speed_mps)
    return replace(phase, walk_s=phase.walk_s or rules.walk_s, pedestrian_clearance_s=clearance_s)


def _get_min_green_s(interval: Interval, rules: TimingRules) -> float:
    default_s = min(interval.duration_s, DEFAULT_MIN_GREEN_S if interval.min_s is None else max(interval.min_s, 1))
    if rules.min_green_s is None:
        return default_s
    return rules.min_green_s if interval.min_s is None else max(default_s, rules.min_green_s)


def _is_fixed(program: Program, index: int) -> bool:
    interval, before = program.phases[index], program.phases[index - 1]
    after = program.phases[(index + 1) % len(program.phases)]
    if interval.is_clearance or (interval.min_s is not None and interval.min_s == interval.max_s):
        return True
    if program.is_actuated:
        return False  # A green that is installed as variable is a stage, however short.
    if not _is_stage_green(program, index):
        return True
    crossing_links = {crossing.link_index for crossing in program.crossings}
    gained = any(now in GREEN and now != was for was, now in zip(before.state, interval.state, strict=True))
    clears_pedestrians = bool(crossing_links & (before.greens - interval.greens))
    # A red clearance during which some other movement's green continues.
    clears_vehicles = "y" in before.state.lower() and interval.greens <= after.greens
    return not gained and (clears_pedestrians or clears_vehicles)


def _is_stage_green(program: Program, index: int) -> bool:
    """Whether a green lasts `MIN_STAGE_S`, or is the first of several short ones that together form a stage."""
    state = program.phases[index].state
    parts_s = [part.duration_s for part in takewhile(lambda part: part.state == state, program.phases[index:])]
    is_first = program.phases[index - 1].state != state
    is_split_stage = is_first and max(parts_s) < MIN_STAGE_S and sum(parts_s) >= DEFAULT_MIN_GREEN_S
    return parts_s[0] >= MIN_STAGE_S or is_split_stage


def _enforce_crossing_times(
    program: Program, crossing: Crossing, rules: TimingRules, shortest_s: list[float]
) -> list[str]:
    """Raise `shortest_s` so that the crossing keeps its walk and clearance, or what is installed if that is less."""
    intervals, count = program.phases, len(program.phases)
    is_walk = [crossing.link_index in interval.greens for interval in intervals]
    warnings, timing = [], program.timing
    min_s = timing.actuation.min_s if timing.actuation else timing.durations_s
    for first in (index for index in range(count) if is_walk[index] and not is_walk[index - 1]):
        ahead = [(first + step) % count for step in range(count)]
        walk = ahead[: next(step for step, index in enumerate(ahead) if not is_walk[index])]
        clearance = []
        for index in ahead[len(walk) :]:
            if is_walk[index] or crossing.foes & (intervals[index].greens - intervals[index - 1].greens):
                break
            clearance.append(index)
        crossing_s = math.ceil(crossing.length_m / rules.walking_speed_mps)
        for label, indices, required_s in (
            ("walk", walk, rules.walk_s),
            ("walk and clearance", walk + clearance, rules.walk_s + crossing_s),
        ):
            available_s = sum(min_s[index] for index in indices)
            if available_s < required_s:
                warnings.append(
                    f"crossing {crossing.link_index} ({crossing.length_m:.0f} m) has {available_s:g} s of {label} "
                    f"and needs {required_s:g} s"
                )
            _reserve_duration(program, indices, required_s, shortest_s)
        _reserve_duration(program, clearance, crossing_s, shortest_s)
    return warnings


def _reserve_duration(program: Program, indices: list[int], required_s: float, shortest_s: list[float]) -> None:
    for index in indices:
        missing_s = required_s - sum(shortest_s[other] for other in indices)
        shortest_s[index] += max(0, min(missing_s, program.phases[index].duration_s - shortest_s[index]))
