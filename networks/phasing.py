"""Any signal's timing in a controller's terms: numbered phases in rings, each with a split."""

from dataclasses import replace
from itertools import accumulate, pairwise

from graphtsc.networks.errors import InputError
from graphtsc.networks.rings import RingPhase, RingProgram, RingTiming, add_recalls
from graphtsc.networks.signal import Actuation, Signal, Timing


def describe_phasing(signal: Signal, timing: Timing) -> RingProgram:
    """The result's `timing` is that of `timing`.

    A program of stages becomes one ring. Its phases are the stages, numbered from 1, and the first is coordinated.
    """
    if rings := signal.program.rings:
        return replace(add_recalls(rings), timing=timing.rings) if timing.rings else rings
    intervals, durations_s = signal.program.phases * 2, timing.durations_s * 2
    count = len(timing.durations_s)
    greens = _list_greens(signal)
    min_s = timing.actuation.min_s if timing.actuation else signal.shortest_s
    phases, splits_s = [], []
    for number, (first, end) in enumerate(pairwise([*greens, greens[0] + count]), 1):
        following = range(first + 1, end)
        yellow_s = sum(durations_s[index] for index in following if "y" in intervals[index].state.lower())
        red_s = round(sum(durations_s[first + 1 : end]) - yellow_s, 3)
        phase = RingPhase(number, intervals[first].state, min_s[first], yellow_s, red_s)
        phases.append(replace(phase, recall="minimum" if timing.actuation else "maximum"))
        splits_s.append((number, round(sum(durations_s[first:end]), 3)))
    sequence = ((tuple(phase.number for phase in phases),),)
    offset_s = round((timing.offset_s + sum(durations_s[: greens[0]])) % timing.cycle_s, 3)
    pattern = RingTiming(sequence, tuple(splits_s), timing.cycle_s, offset_s, not timing.runs_free)
    return RingProgram(tuple(phases), (1,), pattern)


def build_timing(signal: Signal, pattern: RingTiming) -> Timing:
    """The timing that runs `pattern`: the inverse of `describe_phasing`. `check_plan` validates the result."""
    installed = describe_phasing(signal, signal.installed).timing
    if pattern == installed:
        return signal.installed
    if signal.program.rings:
        # The durations are nominal, because rings run concurrently. They only sum to the cycle.
        scale = pattern.cycle_s / signal.installed.cycle_s
        ends_s = [round(end_s * scale, 3) for end_s in accumulate(signal.installed.durations_s, initial=0)]
        return Timing(tuple(round(end - start, 3) for start, end in pairwise(ends_s)), pattern.offset_s, rings=pattern)
    if pattern.sequence != installed.sequence or pattern.split_by_phase.keys() != installed.split_by_phase.keys():
        raise InputError(f"signal {signal.id}: needs a split for each of its stages {installed.sequence[0][0]}")
    durations_s, greens = list(signal.installed.durations_s), _list_greens(signal)
    for number, green in enumerate(greens, 1):
        added_s = pattern.split_by_phase[number] - installed.split_by_phase[number]
        durations_s[green] = round(durations_s[green] + added_s, 3)
    if not 0 < (cycle_s := round(sum(durations_s), 3)) == pattern.cycle_s:
        raise InputError(f"signal {signal.id}: its splits sum to {cycle_s:g} s, and its cycle is {pattern.cycle_s:g} s")
    timing = Timing(tuple(durations_s), round((pattern.offset_s - sum(durations_s[: greens[0]])) % cycle_s, 3))
    if pattern.is_coordinated and not signal.program.is_actuated:
        return timing
    return replace(timing, actuation=_build_actuation(signal, timing.durations_s, pattern.is_coordinated))


def _list_greens(signal: Signal) -> list[int]:
    greens = [index for index, interval in enumerate(signal.program.phases) if not interval.is_clearance]
    return list(signal.adjustable) or greens or [0]


def _build_actuation(signal: Signal, durations_s: tuple[float, ...], is_coordinated: bool) -> Actuation:
    """Limits that contain `durations_s`. If `is_coordinated`, each green ends at its planned time."""
    installed = signal.installed.actuation or Actuation(signal.shortest_s, durations_s)
    min_s, max_s = list(installed.min_s), list(installed.max_s)
    for green in signal.adjustable:
        min_s[green] = max(signal.shortest_s[green], min(min_s[green], durations_s[green]))
        max_s[green] = max(max_s[green], durations_s[green])
    windows_s = tuple((max(1, end_s - 1), end_s) for end_s in accumulate(durations_s)) if is_coordinated else None
    return replace(installed, min_s=tuple(min_s), max_s=tuple(max_s), windows_s=windows_s)
