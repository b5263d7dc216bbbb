"""The signals of a network, each with a policy, a sequencer and a conflict monitor."""

import heapq
import math
from collections.abc import Callable, Mapping

from graphtsc.networks.monitor import ConflictMonitor
from graphtsc.networks.policy import ActiveInterval, Detections, PolicyKind, Requests, SignalPolicy
from graphtsc.networks.readings import Detector
from graphtsc.networks.ring_control import RingControl
from graphtsc.networks.ring_model import RingModel
from graphtsc.networks.ring_monitor import RingMonitor
from graphtsc.networks.ring_sequencer import PhaseControl, RingState
from graphtsc.networks.roads import Network
from graphtsc.networks.sequencer import (
    ControllerStatus,
    Display,
    Handback,
    Output,
    ScheduleSequencer,
    Sequencer,
    StateDisplay,
)
from graphtsc.networks.signal import ProgramSwitch
from graphtsc.networks.signal_model import SignalModel
from graphtsc.networks.signal_policies import FIXED_TIME, ActuatedPolicy, ExternalPolicy
from graphtsc.networks.stage_control import StageControl
from graphtsc.networks.stage_policy import PolicyFactory
from graphtsc.networks.stage_sequencer import StageSequencer, StageState, infer_stage_state
from graphtsc.networks.timeline import Timeline, Timelines, resolve_schedule


class SignalSystem:
    """Runs signals interval by interval, each only when it is due, stage by stage in `stage_control`, or by rings.

    A fixed-time or ring-barrier signal has no outputs until it is given a timeline or a request. One that is installed
    as actuated runs on its controller's own logic, except while its stages are chosen. `active`, `stages` and `rings`
    restore a snapshot.
    """

    def __init__(
        self,
        network: Network,
        get_status: Callable[[str], ControllerStatus],
        active: Mapping[str, ActiveInterval],
        stages: Mapping[str, StageState] | None = None,
        rings: Mapping[str, RingState] | None = None,
        *,
        create_policy: PolicyFactory | None = None,
        detectors: Mapping[str, Detector | None] | None = None,
    ) -> None:
        self.timelines: Timelines = {}
        self.states: dict[str, str] = {}
        """What each signal displays. The caller sets those of the signals that the system does not run."""
        self.stage_control = StageControl(network, create_policy, detectors or {}, self._get_base)
        self._network, self._get_status = network, get_status
        self._actuated, self._external = ActuatedPolicy(network), ExternalPolicy()
        self._installed = {name: Timeline(signal.installed) for name, signal in network.signals.items()}
        self._sequencers: dict[str, Sequencer] = {}
        self._monitors: dict[str, ConflictMonitor] = {}
        self._due: list[tuple[int, str]] = []
        self._takeovers: list[str] = []
        self._stopped: set[str] = set()
        self._scheduled: dict[str, tuple[ProgramSwitch | None, Timeline]] = {}
        """For each time-of-day signal that can be re-timed: the switch in force, and its timeline under that."""
        self._rings = RingControl(self.stage_control, self.get_timeline, rings or {})
        self._ring_monitors: dict[str, RingMonitor] = {}
        self._ring_starts: list[str] = []
        for name, model in network.signal_models.items():
            if (schedule := model.signal.program.schedule) and not network.signals[name].locked:
                self._scheduled[name] = None, self._installed[name]
            if schedule and name not in self._scheduled:
                self._sequencers[name] = ScheduleSequencer(model, schedule, get_status, active.get(name))
                heapq.heappush(self._due, (0, name))
            elif model.signal.program.is_fixed_time:
                self._sequencers[name] = Sequencer(model, active.get(name))
        for name, state in (stages or {}).items():
            self._start_stages(name, state)

    @property
    def active(self) -> dict[str, ActiveInterval]:
        """For a signal whose stages are chosen, this is its stage, whose start is in the future during a change."""
        intervals = {name: sequencer.active for name, sequencer in self._sequencers.items() if sequencer.active}
        staged = self.stage_control.sequencers
        return intervals | {name: ActiveInterval(each.stage, each.stage_start_s) for name, each in staged.items()}

    def save_stages(self) -> dict[str, StageState]:
        return {name: sequencer.save_state() for name, sequencer in self.stage_control.sequencers.items()}

    def save_rings(self) -> dict[str, RingState]:
        return self._rings.save_states()

    def set_phase_control(self, name: str, control: PhaseControl) -> None:
        """Replace a ring-barrier signal's holds, force-offs, omits and calls."""
        self._rings.controls[name] = control

    def is_running(self, name: str) -> bool:
        """Whether the system determines the signal's states, and not its controller."""
        sequencer = self._sequencers.get(name)
        return bool(
            name in self.stage_control.sequencers or name in self._rings.sequencers or (sequencer and sequencer.active)
        )

    def get_policy_kind(self, name: str) -> PolicyKind:
        """What timed the signal in the last second. An adaptive signal without detections runs fixed."""
        if not self.is_running(name):
            return "fixed" if self._network.signals[name].program.kind == "static" else "actuated"
        if name in self.stage_control.adaptive_requests:
            return "adaptive"
        return "actuated" if name in self._rings.models or self._get_base(name)[0] is self._actuated else "fixed"

    def list_committed_states(self, name: str, now_s: int) -> tuple[list[str], int]:
        """For a running signal, the state in each second from `now_s` until a stage is displayed; and that stage."""
        model, changes = self._network.signal_models[name], self.stage_control.changes[name]
        if not (sequencer := self.stage_control.sequencers.get(name)):
            if name in self._rings.sequencers:
                return self._rings.sequencers[name].list_committed_states(now_s)
            active = self._sequencers[name].active
            assert active
            if active.interval in changes:
                return [model.states[active.interval]], active.interval
            sequencer = StageSequencer(model, changes, active)
        return list(map(sequencer.get_state, range(now_s, max(now_s, sequencer.stage_start_s) + 1))), sequencer.stage

    def apply_requests(self, requests: Requests) -> None:
        timelines, control = self.timelines if requests.timelines is None else requests.timelines, self.stage_control
        stages = {name: stage for name, stage in requests.stages.items() if name in control.changes}
        has_changed = (
            timelines != self.timelines
            or requests.extensions.keys() != self._external.extensions.keys()
            or stages.keys() != control.external_requests.keys()
        )
        self.timelines, self._external.extensions, control.external_requests = timelines, requests.extensions, stages
        if has_changed:
            self._scheduled = {name: (None, timelines.get(name) or self._installed[name]) for name in self._scheduled}
            self._ring_starts = [name for name in self._rings.models if name in timelines or name in stages]
            self._update_policies()

    def start_signal(
        self, name: str, active: ActiveInterval, red_starts_s: Mapping[int, int], *, is_permanent: bool = False
    ) -> None:
        """Take a signal over during the stage `active`, which may have followed a skip.

        With `is_permanent`, a signal that is installed as actuated is not handed back to its controller's own logic.
        """
        model = self.stage_control.models[name]
        self._stopped.discard(name)
        if name in self._rings.models:
            self._rings.resume_signal(name, active, red_starts_s)
            self._check_state(model, model.states[active.interval], active.start_s)
            return
        if is_permanent or model.signal.program.is_fixed_time:
            self._sequencers[name] = Sequencer(model)
        self._start_stages(name, infer_stage_state(model, self.stage_control.changes[name], active, red_starts_s))
        self._check_state(model, model.states[active.interval], active.start_s)

    def stop_signal(self, name: str) -> None:
        """Leave a signal to its controller until `start_signal`, whatever is requested for it."""
        self._stopped.add(name)
        self.stage_control.remove_signal(name)
        self._sequencers.pop(name, None)
        self._monitors.pop(name, None)
        self._rings.stop_signal(name)
        self._ring_monitors.pop(name, None)
        self._due = sorted(entry for entry in self._due if entry[1] != name)

    def is_due(self, now_s: int) -> bool:
        has_sequencers = self.stage_control.sequencers or self._rings.sequencers or self._scheduled
        return bool(has_sequencers or self._takeovers or self._ring_starts or (self._due and self._due[0][0] <= now_s))

    def advance_time(self, detections: Detections) -> list[Output]:
        """The outputs for the second that starts at `detections.time_s`. Raises `UnsafeStateError` if one is unsafe."""
        now_s, outputs = detections.time_s, list[Output]()
        if self._scheduled:
            self._follow_schedules(now_s)
        if self._takeovers:
            self._take_over_signals(now_s)
        while self._ring_starts:
            if (name := self._ring_starts.pop()) not in self._rings.sequencers and name not in self._stopped:
                self._rings.start_signal(name, now_s)
        if self._rings.sequencers:
            self._rings.offer_stages(now_s)
        if self.stage_control.sequencers:
            outputs += self.stage_control.advance_time(detections, self.states)
        if self._rings.sequencers:
            outputs += self._rings.advance_time(detections)
        for output in outputs:
            if isinstance(output, StateDisplay):
                self._check_state(self.stage_control.models[output.signal], output.state, now_s)
            elif isinstance(output, Handback):
                self._hand_back(output, now_s)
        while self._due and self._due[0][0] <= now_s:
            name = self._due[0][1]
            sequencer = self._sequencers[name]
            for output in sequencer.advance_time(detections):
                if isinstance(output, Display):
                    self._check_state(sequencer.model, output.interval.state, now_s)
                outputs.append(output)
            heapq.heapreplace(self._due, (sequencer.next_update_s, name))
        return outputs

    def _follow_schedules(self, now_s: int) -> None:
        has_changed = False
        for name, (previous, _) in self._scheduled.items():
            signal, timeline = self._network.signals[name], self.timelines.get(name) or self._installed[name]
            assert signal.program.schedule
            if (switch := signal.program.schedule.get_switch(timeline.get_local_s(now_s))) is not previous:
                self._scheduled[name], has_changed = (switch, resolve_schedule(signal, timeline, now_s)), True
        if has_changed:
            self._update_policies()

    def _update_policies(self) -> None:
        control = self.stage_control
        names = [name for name, each in self.timelines.items() if each.timing.adaptation and name in control.changes]
        control.set_adaptive_timelines({name: self.get_timeline(name) for name in names})
        others = control.sequencers.keys() | self._stopped | self._rings.models.keys()
        self._takeovers = sorted(control.requested_signals - others)
        self._schedule_sequencers()

    def _schedule_sequencers(self) -> None:
        self._due = []
        for name, sequencer in self._sequencers.items():
            sequencer.set_policy(*self._get_base(name))
            is_started = sequencer.active or name in self.timelines or name in self._external.extensions
            if (is_started or sequencer.model.signal.program.schedule) and name not in self.stage_control.sequencers:
                self._due.append((sequencer.next_update_s, name))
        self._due.sort()

    def _take_over_signals(self, now_s: int) -> None:
        for name in self._takeovers:
            model, active = self._network.signal_models[name], self._find_active_interval(name, now_s)
            red_starts_s = self._monitors[name].get_green_ends_s() if name in self._monitors else {}
            state = infer_stage_state(model, self.stage_control.changes[name], active, red_starts_s)
            self._start_stages(name, state)
        self._takeovers = []
        self._schedule_sequencers()

    def _find_active_interval(self, name: str, now_s: int) -> ActiveInterval:
        signal = self._network.signals[name]
        if sequencer := self._sequencers.get(name):
            interval, start_s = sequencer.active or self._get_base(name)[1].get_phase_at(now_s)
        else:
            _, index, elapsed_s = self._get_status(name)
            interval = next(i for i, each in enumerate(signal.program.phases) if each.index == index)
            start_s = now_s - int(elapsed_s)
        if interval not in signal.adjustable:  # A controller's own logic may have extended it.
            start_s = max(start_s, now_s - math.ceil(signal.shortest_s[interval]))
        return ActiveInterval(interval, start_s)

    def _start_stages(self, name: str, state: StageState) -> None:
        self.stage_control.add_signal(name, state)
        if name not in self._rings.models:
            self._get_monitor(self._network.signal_models[name]).may_skip = self.stage_control.sequencers[name].may_skip

    def _hand_back(self, output: Handback, now_s: int) -> None:
        name, model = output.signal, self._network.signal_models[output.signal]
        self._check_state(model, output.interval.state, now_s)
        if name not in self._sequencers:
            del self._monitors[name]
            return
        self._monitors[name].may_skip = False
        self._sequencers[name] = Sequencer(model, ActiveInterval(model.intervals.index(output.interval), now_s))
        self._sequencers[name].set_policy(*self._get_base(name))
        heapq.heappush(self._due, (now_s, name))

    def _get_monitor(self, model: SignalModel) -> ConflictMonitor:
        """Each program of a schedule has its own groups and times, so a switch starts a new monitor."""
        monitor = self._monitors.get(name := model.signal.id)
        if not monitor or monitor.model is not model:
            monitor = self._monitors[name] = ConflictMonitor(model, approaches=self._network.approaches[name])
        return monitor

    def _check_state(self, model: SignalModel, state: str, now_s: int) -> None:
        name = model.signal.id
        if isinstance(model, RingModel) and name not in self._ring_monitors:
            self._ring_monitors[name] = model.create_monitor()
        (self._ring_monitors.get(name) or self._get_monitor(model)).check_state(state, now_s)
        self.states[name] = state

    def get_timeline(self, name: str) -> Timeline:
        """For a signal that follows its schedule, this has the program that was in force at the last update."""
        if name in self._scheduled:
            return self._scheduled[name][1]
        return self.timelines.get(name) or self._installed[name]

    def _get_base(self, name: str) -> tuple[SignalPolicy, Timeline]:
        """The timeline of a signal, and the policy that times its intervals unless its stages are chosen."""
        timeline = self.get_timeline(name)
        if name in self._external.extensions and not self._network.signals[name].locked:
            return self._external, timeline
        is_actuated = timeline.timing.actuation and not timeline.timing.adaptation and name in self._sequencers
        return self._actuated if is_actuated else FIXED_TIME, timeline
