"""Displays the sequencers' outputs in SUMO, and configures the controllers that run on SUMO's own logic."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

from graphtsc.adapters.sumo.detectors import SimulatedDetectors
from graphtsc.adapters.sumo.scenario import Scenario
from graphtsc.adapters.sumo.tracks import SimulatedTracker
from graphtsc.networks.greens import GreenLog
from graphtsc.networks.policy import Requests, Tracks
from graphtsc.networks.sequencer import ControllerStatus, Display, Handback, ProgramChange, StateDisplay
from graphtsc.networks.signal import Interval, Program, Signal, Timing
from graphtsc.networks.signal_system import SignalSystem
from graphtsc.networks.timeline import Timeline
from graphtsc.networks.trial import Snapshot


class SignalDriver:
    """Sets every interval of a fixed-time signal, so that no change of plan in SUMO can truncate one.

    A signal that is installed as actuated gets new green limits, and only at the start of a green. Schedules run
    in the sequencer, because SUMO's WAUT has no notion of days or local time. So do ring-barrier signals that are not
    locked, because SUMO's NEMA logic has no transitions.
    """

    def __init__(self, sumo: Any, scenario: Scenario, snapshot: Snapshot | None) -> None:
        """Construct before SUMO loads the state of `snapshot`."""
        self.detectors = SimulatedDetectors(sumo)
        network, saved = scenario.network, snapshot or Snapshot(0, b"", {}, {})
        self.system = SignalSystem(
            network, self._get_status, saved.active, saved.stages, saved.rings, create_policy=scenario.create_policy
        )
        self.green_logs: dict[str, GreenLog] = {}
        """Empty until `start_green_logs`."""
        self._sumo, self._lights, self._network = sumo, sumo.trafficlight, network
        self._program_ids = {name: self._lights.getProgram(name) for name in network.signals}
        self._limits = {name: s.installed for name, s in network.signals.items() if not s.program.schedule}
        self._scheduled: dict[str, Timeline | None] = {
            name: None
            for name, s in network.signals.items()
            if s.program.schedule and s.program.is_actuated and not s.locked
        }
        """The last timeline of each actuated signal whose limits change by time of day."""
        self._pending_limits: dict[str, Timeline] = {}
        self._next_tracks: Tracks | None = None
        self._offsets_s: dict[tuple[str, str], float] = {}
        if snapshot:
            self._restore_programs(snapshot)

    @cached_property
    def tracker(self) -> SimulatedTracker:
        return SimulatedTracker(self._sumo, self._network, self.system.stage_control.changes)

    def apply_requests(self, requests: Requests) -> None:
        self.system.apply_requests(requests)
        for name in (requests.timelines or {}).keys() - self._scheduled.keys():
            self._configure_controller(name)

    def start_green_logs(self) -> None:
        self.green_logs = {name: GreenLog(model) for name, model in self.system.stage_control.models.items()}

    def record_states(self, time_s: int) -> None:
        """Call after simulating the second that starts at `time_s`."""
        get_state = self._lights.getRedYellowGreenState
        for name, log in self.green_logs.items():
            if (state := get_state(name)) != log.state:
                log.record_state(state, time_s)

    def update_signals(self, now_s: int) -> None:
        """Call before simulating the second that starts at `now_s`."""
        for name, timeline in list(self._pending_limits.items()):
            if self.system.is_running(name):
                continue
            if timeline.timing == self._limits.get(name) or self._try_limits(
                self._network.signals[name], timeline, now_s
            ):
                del self._pending_limits[name]
        if not self.system.is_due(now_s):
            return
        control, tracks = self.system.stage_control, None
        if control.has_adaptive_signals:
            # A real tracker's list is about a second old, and the policy allows for that.
            tracks, self._next_tracks = self._next_tracks, self.tracker.read_tracks(self.detectors.failed_lanes)
            for name in control.changes.keys() - control.sequencers.keys():
                self.system.states[name] = self._lights.getRedYellowGreenState(name)
        for output in self.system.advance_time(self.detectors.get_detections(now_s, tracks=tracks)):
            match output:
                case StateDisplay(name, state):
                    self._lights.setRedYellowGreenState(name, state)
                case Handback(name, interval):
                    self._resume_program(name, interval)
                case Display(name, interval, duration_s):
                    self._lights.setPhase(name, interval.index)
                    self._lights.setPhaseDuration(name, duration_s)
                case ProgramChange(switch, sync_s):
                    if self._lights.getProgram(switch.program.signal) != switch.program_id:
                        self._lights.setProgram(switch.program.signal, switch.program_id)
                    if switch.program.coordinated:
                        self._set_offset(switch.program, sync_s)
        for name, previous in self._scheduled.items():
            if (timeline := self.system.get_timeline(name)) != previous:
                self._scheduled[name] = timeline
                self._configure_controller(name)

    def _resume_program(self, name: str, interval: Interval) -> None:
        """An actuated program restarts its timer only on a change of phase, and keeps its pending switch."""
        self._lights.setProgram(name, self._program_ids[name])
        self._lights.setPhase(name, int(not interval.index))
        self._lights.setPhase(name, interval.index)
        self._lights.setPhaseDuration(name, math.ceil(interval.duration_s))
        self._configure_controller(name)

    def _configure_controller(self, name: str) -> None:
        """Pass a timeline to a controller that runs on SUMO's own logic."""
        signal, timeline = self._network.signals[name], self._scheduled.get(name) or self.system.timelines.get(name)
        program = signal.program
        self._pending_limits.pop(name, None)
        is_sequenced = (program.schedule and signal.locked) or (program.rings and not signal.locked)
        if not timeline or is_sequenced or timeline.timing.adaptation or self.system.is_running(name):
            return
        if program.coordinated:
            self._set_offset(program, timeline.sync_s)
        elif program.is_actuated:
            self._pending_limits[name] = timeline

    def _restore_programs(self, snapshot: Snapshot) -> None:
        """A saved state names each signal's program, but does not define it."""
        for name, signal in self._network.signals.items():
            schedule, timeline = signal.program.schedule, snapshot.timelines.get(name)
            if schedule and any(switch.program_id == "off" for switch in schedule.switches):
                self._lights.setProgram(name, "off")  # SUMO creates this program on first use.
            timing = replace(timeline.timing, adaptation=None) if timeline else signal.installed
            if signal.program.is_actuated and timing != signal.installed:
                self._set_limits(signal.program, timing)

    def _get_status(self, name: str) -> ControllerStatus:
        lights = self._lights
        return ControllerStatus(lights.getProgram(name), lights.getPhase(name), lights.getSpentDuration(name))

    def _set_offset(self, program: Program, sync_s: int) -> None:
        """Make a controller that coordinates itself count its offset from `sync_s`."""
        key = program.signal, self._lights.getProgram(program.signal)
        offset_s = round((program.offset_s + sync_s) % program.timing.cycle_s, 3)
        if offset_s != self._offsets_s.get(key, round(program.offset_s, 3)):
            self._offsets_s[key] = offset_s
            parameter = "NEMA.offset" if program.kind == "NEMA" else "offset"
            self._lights.setParameter(program.signal, parameter, str(offset_s))

    def _try_limits(self, signal: Signal, timeline: Timeline, now_s: int) -> bool:
        """Set the timeline's limits if it has started and a green is starting. Returns whether they were set."""
        _, index, elapsed_s = self._get_status(signal.id)
        greens = [signal.program.phases[interval].index for interval in signal.adjustable]
        if now_s < timeline.start_s or index not in greens or elapsed_s > 1:
            return False
        self._set_limits(signal.program, timeline.timing)
        self._lights.setPhase(signal.id, index)
        return True

    def _set_limits(self, program: Program, timing: Timing) -> None:
        name, actuation = program.signal, timing.actuation
        assert actuation, "check_plan keeps actuated signals actuated"
        running = self._lights.getProgram(name)
        logic = next(logic for logic in self._lights.getAllProgramLogics(name) if logic.programID == running)
        phases = list(logic.phases)
        for index, interval in enumerate(program.phases):
            previous = phases[interval.index]
            values = timing.durations_s[index], previous.state, actuation.min_s[index], actuation.max_s[index]
            phases[interval.index] = self._lights.Phase(*values, previous.next, previous.name)
        self._lights.setProgramLogic(name, self._lights.Logic(running, logic.type, logic.currentPhaseIndex, phases))
        self._limits[name] = timing
