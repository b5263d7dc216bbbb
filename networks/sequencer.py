"""The sequencer: it turns one signal's requests into displayed intervals, within every limit and in installed order."""

import math
from collections.abc import Callable
from typing import NamedTuple

from graphtsc.networks.policy import ActiveInterval, Detections, EndRequest, SignalPolicy
from graphtsc.networks.signal import Interval, ProgramSwitch, Schedule, build_extendable_signal
from graphtsc.networks.signal_model import SignalModel
from graphtsc.networks.signal_policies import FIXED_TIME
from graphtsc.networks.timeline import Timeline, build_transition


class Display(NamedTuple):
    """Display `interval` for `duration_s`, or until the signal's next output."""

    signal: str
    interval: Interval
    duration_s: float


class ProgramChange(NamedTuple):
    """Run a scheduled program, with its offset counted from `sync_s`."""

    switch: ProgramSwitch
    sync_s: int


class StateDisplay(NamedTuple):
    """Display `state`, which need not be an installed one, until the signal's next output."""

    signal: str
    state: str


class Handback(NamedTuple):
    """Return from `StateDisplay` outputs to the signal's program, at the start of `interval`."""

    signal: str
    interval: Interval


Output = Display | ProgramChange | StateDisplay | Handback


class ControllerStatus(NamedTuple):
    """What a controller reports of itself. It is needed where the controller's own logic times the program."""

    program_id: str
    interval_index: int
    """As `Interval.index`."""
    elapsed_s: float


class Sequencer:
    """Runs one fixed-time program. Without `active`, it starts where its timeline is."""

    def __init__(self, model: SignalModel, active: ActiveInterval | None = None) -> None:
        self.model = model
        self.active = active
        self.next_update_s = 0
        """No output is possible before this second, unless the policy or the timeline changes."""
        self._policy: SignalPolicy = FIXED_TIME
        self._timeline = Timeline(model.signal.installed)
        self._end_range_s: tuple[int, int] | None = None

    def set_policy(self, policy: SignalPolicy, timeline: Timeline) -> None:
        if policy is not self._policy or timeline != self._timeline:
            self._policy, self._timeline = policy, timeline
            self._end_range_s = None
            self.next_update_s = 0

    def advance_time(self, detections: Detections) -> list[Output]:
        """The outputs for the second that starts at `detections.time_s`."""
        now_s, model, policy, timeline = detections.time_s, self.model, self._policy, self._timeline
        active = self.active or ActiveInterval(*timeline.get_phase_at(now_s))
        end_range_s = self._end_range_s
        while True:
            end_range_s = end_range_s or self._limit_request(policy.request_end(model, timeline, active), active)
            earliest_s, latest_s = end_range_s
            if now_s < earliest_s:
                break
            if now_s < latest_s and policy.requests_extension(model, timeline, active.interval, detections):
                break
            active, end_range_s = ActiveInterval((active.interval + 1) % len(model.intervals), now_s), None
        is_unchanged = active == self.active and end_range_s == self._end_range_s
        self.active, self._end_range_s = active, end_range_s
        self.next_update_s = max(earliest_s, now_s + 1)
        return [] if is_unchanged else [Display(model.signal.id, model.intervals[active.interval], latest_s - now_s)]

    def _limit_request(self, request: EndRequest, active: ActiveInterval) -> tuple[int, int]:
        """Clamp a request to the interval's minimum and maximum. For a clearance the two are equal."""
        signal, interval = self.model.signal, active.interval
        if request.is_on_schedule:
            min_s, max_s = self.model.min_durations_s[interval], math.ceil(signal.longest_s[interval])
        else:
            min_s = math.ceil(signal.shortest_s[interval])
            max_s = max(min_s, int(signal.longest_s[interval]))
        first_s, last_s = active.start_s + min_s, active.start_s + max_s
        if first_s <= request.earliest_s <= request.latest_s <= last_s:
            return request.earliest_s, request.latest_s
        earliest_s = min(max(request.earliest_s, first_s), last_s)
        return earliest_s, min(max(request.latest_s, earliest_s), last_s)


class ScheduleSequencer(Sequencer):
    """Switches between a signal's programs by local time, and runs the fixed-time ones."""

    def __init__(
        self,
        model: SignalModel,
        schedule: Schedule,
        get_status: Callable[[str], ControllerStatus],
        active: ActiveInterval | None = None,
    ) -> None:
        super().__init__(model, active)
        self._schedule = schedule
        self._get_status = get_status
        self._models = {
            switch.program_id: SignalModel(build_extendable_signal(switch.program), model.lanes)
            for switch in schedule.switches
        }
        self._switch: ProgramSwitch | None = None
        self._clock = self._timeline

    def set_policy(self, policy: SignalPolicy, timeline: Timeline) -> None:
        """The schedule determines the timing, so `timeline` gives only the local time and the sync time."""
        self._clock = timeline

    def advance_time(self, detections: Detections) -> list[Output]:
        now_s, changes = detections.time_s, list[Output]()
        due = self._schedule.get_switch(self._clock.get_local_s(now_s))
        current = self._switch or self._find_restored_switch() or due
        if not self._switch or self._timeline.sync_s != self._clock.sync_s:
            changes = [self._activate_program(current)]
        displays = super().advance_time(detections) if current.program.is_fixed_time else []
        is_deferred = self._schedule.deferred
        if due.program_id != current.program_id and (not is_deferred or self._is_at_switch_point(current, now_s)):
            self.active = ActiveInterval(due.switch_phase, now_s) if is_deferred and due.program.is_fixed_time else None
            changes = [self._activate_program(due)]
            displays = super().advance_time(detections) if due.program.is_fixed_time else []
            if is_deferred and due.program.is_actuated:
                entry = due.program.phases[due.switch_phase]
                displays = [Display(due.program.signal, entry, entry.duration_s)]
        self.next_update_s = now_s + 1
        return changes + displays

    def _find_restored_switch(self) -> ProgramSwitch | None:
        """A restored `active` interval belongs to the program that the controller runs, which may not be due."""
        program_id = self.active and self._get_status(self.model.signal.id).program_id
        return next((switch for switch in self._schedule.switches if switch.program_id == program_id), None)

    def _is_at_switch_point(self, switch: ProgramSwitch, now_s: int) -> bool:
        program = switch.program
        if len(program.phases) == 1 or not (program.is_fixed_time or program.is_actuated):
            return True
        if self.active:
            return self.active.interval == switch.switch_phase and now_s - self.active.start_s <= 1
        status = self._get_status(program.signal)
        return status.interval_index == program.phases[switch.switch_phase].index and status.elapsed_s <= 1

    def _activate_program(self, switch: ProgramSwitch) -> ProgramChange:
        """If the active interval is out of step with the program, a transition returns the signal to its offset."""
        self._switch, self.model = switch, self._models[switch.program_id]
        timing, sync_s = switch.program.timing, self._clock.sync_s
        timeline = Timeline(timing, sync_s=sync_s)
        if self.active and self.model.signal.adjustable:
            interval, start_s = self.active
            if timeline.find_nearest_span(interval, start_s).start_s != start_s:
                running = Timeline(timing, start_s - sum(timing.durations_s[:interval]), (timing.durations_s,), sync_s)
                timeline = build_transition(self.model.signal, running, timing, start_s)
        self._timeline, self._end_range_s = timeline, None
        return ProgramChange(switch, sync_s)
