"""A signal's planned intervals over time, and its transitions from one timing to another."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from graphtsc.networks.plan import Plan, check_plan
from graphtsc.networks.ring_cycle import MAX_CORRECTION, build_cycle, find_cycle_start_s, list_corrections_s
from graphtsc.networks.ring_cycle import TransitionMethod as TransitionMethod
from graphtsc.networks.rings import RingProgram
from graphtsc.networks.roads import Network
from graphtsc.networks.signal import Schedule, Signal, Timing

DAY_S = 86400
END_OF_SECOND_S, ROUNDING_TOLERANCE_S = 0.9995, 1e-4
"""Times are whole milliseconds, stored as floats."""

ClockShift = tuple[int, int]
"""The second at which the local clock changes during a day, and the number of seconds that it gains."""
Cycle = tuple[float, ...]


class Span(NamedTuple):
    """One display of an interval: its first second, its end, and the durations of its cycle."""

    start_s: int
    end_s: int
    cycle: Cycle


@dataclass(frozen=True)
class Timeline:
    """Whole `cycles` from `start_s`, then `timing` in step. Every cycle runs every interval, in order.

    After free running there are no `cycles`: `timing` applies from the first green after `start_s`.
    At a ring-barrier signal it applies from a barrier after `start_s`, and `cycles` only predict each cycle's length.
    """

    timing: Timing
    start_s: float = 0
    cycles: tuple[Cycle, ...] = ()
    sync_s: int = 0
    """The midnight from which the offset counts."""
    clock_shift: ClockShift = (0, 0)
    """For the day that starts at `sync_s`. Only a signal with a schedule depends on it."""
    method: TransitionMethod = "shortway"
    """For the transitions that `cycles` do not determine: those of rings, and those between scheduled programs."""

    def get_local_s(self, second: int) -> int:
        """The local clock's reading at `second`, with 24 hours counted for each earlier day."""
        at_s, shift_s = self.clock_shift
        return round(self.sync_s / DAY_S) * DAY_S + second - self.sync_s + (shift_s if second >= at_s else 0)

    @cached_property
    def in_step_s(self) -> float:
        return self.start_s + sum(map(sum, self.cycles))

    @property
    def transition_start_s(self) -> float:
        """The end of the cycle that was running when the change was made."""
        return self.start_s + sum(map(sum, self.cycles[:1]))

    def get_cycle_at(self, time_s: float) -> tuple[float, Cycle]:
        start_s = self.start_s
        if self.cycles and time_s < start_s:  # A change can be scheduled in advance.
            return time_s - (time_s - start_s) % sum(self.cycles[0]), self.cycles[0]
        for cycle in self.cycles if time_s < self.in_step_s else ():
            if time_s < start_s + sum(cycle):
                return start_s, cycle
            start_s += sum(cycle)
        return time_s - (time_s - self.sync_s - self.timing.offset_s) % self.timing.cycle_s, self.timing.durations_s

    def find_nearest_span(self, interval: int, near_s: int) -> Span:
        """The display of `interval` that starts nearest to `near_s`, in the cycle at that time or an adjacent one."""
        start_s, cycle = self.get_cycle_at(near_s + END_OF_SECOND_S)
        span = _build_span(start_s, cycle, interval)
        if span.start_s == near_s:
            return span
        adjacent = map(self.get_cycle_at, (start_s - 0.01, start_s + sum(cycle) + 0.01))
        spans = [span, *(_build_span(*each, interval) for each in adjacent)]
        return min(spans, key=lambda each: abs(each.start_s - near_s))

    def get_phase_at(self, second: int) -> tuple[int, int]:
        """The interval that is displayed during `second`, and the second in which it started."""
        start_s, cycle = self.get_cycle_at(second + END_OF_SECOND_S)
        spans = (_build_span(start_s, cycle, interval) for interval in range(len(cycle)))
        return next((interval, span.start_s) for interval, span in enumerate(spans) if span.end_s > second)


def _build_span(cycle_start_s: float, cycle: Cycle, interval: int) -> Span:
    """As in SUMO, the times of changes round down."""
    start_s = cycle_start_s + sum(cycle[:interval]) + ROUNDING_TOLERANCE_S
    return Span(math.floor(start_s), math.floor(start_s + cycle[interval]), cycle)


Timelines = Mapping[str, Timeline]


def find_clock_shift(get_local_time: Callable[[int], datetime], midnight_s: int) -> ClockShift:
    """The start or end of summer time on the day that starts at `midnight_s`, or (0, 0)."""
    midnight = get_local_time(midnight_s).replace(hour=0, minute=0, second=0, tzinfo=None)
    for second in range(midnight_s, midnight_s + DAY_S + 1, 900):
        if shift_s := (get_local_time(second).replace(tzinfo=None) - midnight).total_seconds() - second + midnight_s:
            return second, round(shift_s)
    return 0, 0


def create_steady_timelines(plan: Plan, sync_s: int = 0, clock_shift: ClockShift = (0, 0)) -> Timelines:
    return {signal: Timeline(timing, sync_s=sync_s, clock_shift=clock_shift) for signal, timing in plan.items()}


def get_target_plan(timelines: Timelines) -> Plan:
    return {signal: timeline.timing for signal, timeline in timelines.items()}


def change_plan(
    network: Network, timelines: Timelines, plan: Plan, now_s: int, method: TransitionMethod = "shortway"
) -> Timelines:
    """Check `plan`, and start a transition to it at each changed signal, even during another transition."""
    check_plan(network, plan)
    return {
        name: timeline
        if timeline.timing == plan[name]
        else build_transition(network.signals[name], timeline, plan[name], now_s, method)
        for name, timeline in timelines.items()
    }


def resync_at_midnight(
    network: Network,
    timelines: Timelines,
    midnight_s: int,
    method: TransitionMethod = "shortway",
    clock_shift: ClockShift = (0, 0),
) -> Timelines:
    """Offsets count from midnight, so a cycle that does not divide the day needs a transition each night."""
    synchronised = {}
    for name, timeline in timelines.items():
        signal = network.signal_models[name].signal
        timing = resolve_schedule(network.signals[name], timeline, midnight_s).timing
        is_out_of_step = round((midnight_s - timeline.sync_s) * 1000) % round(timing.cycle_s * 1000)
        is_sequenced = signal.split_ranges_s or (signal.program.is_fixed_time and signal.adjustable)
        if is_out_of_step and is_sequenced and not timing.runs_free:
            timeline = build_transition(signal, timeline, timeline.timing, midnight_s, method, midnight_s)
        synchronised[name] = replace(timeline, sync_s=midnight_s, clock_shift=clock_shift)
    return synchronised


def build_transition(
    signal: Signal,
    running: Timeline,
    timing: Timing,
    now_s: int,
    method: TransitionMethod = "shortway",
    sync_s: int | None = None,
) -> Timeline:
    """Finish the running cycle, then change the lengths of greens until the signal is in step.

    Shortway extends or shortens them, whichever takes fewer cycles. Add-only extends. Dwell extends only the longest.
    Adaptive control starts at once. The installed timing of a time-of-day signal stands for its schedule.
    """
    sync_s = running.sync_s if sync_s is None else sync_s
    if signal.program.rings:
        timeline = _predict_ring_transition(signal.program.rings, running, timing, now_s, method, sync_s)
    else:
        target = _get_scheduled_timing(signal, timing, running.get_local_s(now_s))
        timeline = _build_cycles(signal, resolve_schedule(signal, running, now_s), target, now_s, method, sync_s)
    return replace(timeline, timing=timing, clock_shift=running.clock_shift, method=method)


def resolve_schedule(signal: Signal, timeline: Timeline, now_s: int) -> Timeline:
    """For a timeline that follows the signal's schedule: that of the program at `now_s`, and the transition to it."""
    if not (schedule := _get_followed_schedule(signal, timeline.timing)):
        return timeline
    local_s = timeline.get_local_s(now_s)
    age_s = int((local_s - schedule.get_switch(local_s).time_s) % schedule.period_s)
    before, after = (_get_scheduled_timing(signal, timeline.timing, s) for s in (local_s - age_s - 1, local_s))
    if before == after or (timeline.start_s and timeline.start_s >= now_s - age_s):
        return replace(timeline, timing=after)
    running = replace(timeline, timing=before)
    return _build_cycles(signal, running, after, now_s - age_s, timeline.method, timeline.sync_s)


def _get_followed_schedule(signal: Signal, timing: Timing) -> Schedule | None:
    """A locked signal's programs may differ in their intervals, so its timeline does not describe them."""
    schedule = None if signal.locked else signal.program.schedule
    return schedule if schedule and replace(timing, adaptation=None) == signal.installed else None


def _get_scheduled_timing(signal: Signal, timing: Timing, local_s: int) -> Timing:
    schedule = _get_followed_schedule(signal, timing)
    return replace(schedule.get_switch(local_s).program.timing, adaptation=timing.adaptation) if schedule else timing


def _predict_ring_transition(
    program: RingProgram, running: Timeline, timing: Timing, now_s: int, method: TransitionMethod, sync_s: int
) -> Timeline:
    """The rest of the running cycle, and the corrected ones. From free running, the first barrier's time is unknown."""
    before, after = (each.rings or program.timing for each in (running.timing, timing))
    if running.timing.adaptation or timing.adaptation or not (before.is_coordinated and after.is_coordinated):
        return Timeline(timing, now_s, (), sync_s)
    nominal = build_cycle(program, before, 0)
    earliest_s = now_s + nominal.end_s - math.ceil(max(nominal.force_offs_s.values()))
    ends_s = list(accumulate(map(sum, running.cycles), initial=running.start_s))[1:]
    in_step_end_s = find_cycle_start_s(program, before, running.sync_s, earliest_s)
    end_s = next((end_s for end_s in ends_s if end_s >= earliest_s), in_step_end_s)
    lengths_s = [after.cycle_s + added_s for added_s in list_corrections_s(program, after, sync_s, end_s, method)]
    return Timeline(timing, now_s, tuple((round(each_s, 3),) for each_s in (end_s - now_s, *lengths_s)), sync_s)


def _build_cycles(
    signal: Signal, running: Timeline, timing: Timing, now_s: int, method: TransitionMethod, sync_s: int
) -> Timeline:
    is_running_free = running.timing.runs_free and now_s >= running.in_step_s
    if signal.program.is_actuated or is_running_free or timing.adaptation:
        return Timeline(timing, now_s, (), sync_s)
    start_s, cycle = running.get_cycle_at(now_s)
    offset_error_s = round((sync_s + timing.offset_s - start_s - sum(cycle)) % timing.cycle_s, 3) % timing.cycle_s
    cycles = [cycle]
    if offset_error_s and not timing.runs_free:
        max_s = timing.cycle_s if method == "dwell" else max(1, int(MAX_CORRECTION * timing.cycle_s))
        options = []
        for sign, error_s, bounds_s in (
            (1, offset_error_s, signal.longest_s),
            (-1, timing.cycle_s - offset_error_s, signal.shortest_s),
        ):
            slack_s = [max(0, int(sign * (b - d))) for b, d in zip(bounds_s, timing.durations_s, strict=True)]
            if sum(slack_s) and method == "dwell":
                dwell = max((p for p, slack in enumerate(slack_s) if slack), key=timing.durations_s.__getitem__)
                slack_s = [slack if interval == dwell else 0 for interval, slack in enumerate(slack_s)]
            if sum(slack_s):
                options.append((math.ceil(error_s / min(max_s, sum(slack_s))), error_s, sign, slack_s))
        count, error_s, sign, slack_s = min(options) if method == "shortway" else options[0]
        for remaining in range(count, 0, -1):
            step_s = min(error_s, math.ceil(error_s / remaining))
            cycles.append(_distribute_correction(timing.durations_s, slack_s, step_s, sign))
            error_s -= step_s
    return Timeline(timing, start_s, tuple(cycles), sync_s)


def _distribute_correction(durations_s: Cycle, slack_s: list[int], total_s: float, sign: int) -> Cycle:
    """Distribute `total_s` over the greens, a second at a time, in proportion to their lengths."""
    added_s = [0.0] * len(durations_s)
    while total_s > 1e-6:
        available = (interval for interval, slack in enumerate(slack_s) if added_s[interval] < slack)
        interval = min(available, key=lambda interval: (added_s[interval] + 0.5) / durations_s[interval])
        added_s[interval] += min(1, total_s)
        total_s -= 1
    return tuple(round(duration + sign * added, 3) for duration, added in zip(durations_s, added_s, strict=True))
