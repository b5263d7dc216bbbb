"""The field agent: each second it turns detections into signal states, with the `SignalSystem` of the twins."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from graphtsc.networks.greens import GreenLog
from graphtsc.networks.policy import ActiveInterval, Detections, Requests
from graphtsc.networks.readings import Detector
from graphtsc.networks.roads import Network
from graphtsc.networks.sequencer import ControllerStatus
from graphtsc.networks.signal_system import SignalSystem
from graphtsc.networks.stage_policy import PolicyFactory
from graphtsc.networks.timeline import Timelines
from graphtsc.optimizer.policy_factory import create_adaptive_policy
from graphtsc.twin.field.zones import TrackedZones

logger = logging.getLogger("graphtsc")
RETRY_S = 600


class FieldAgent:
    """It counts seconds by its calls, so that a wrong or jumping clock cannot shorten an interval.

    A signal is left to its controller unless `timelines` gives it a timing other than the installed one.
    """

    def __init__(
        self,
        network: Network,
        detectors: Mapping[str, Detector | None],
        timelines: Timelines,
        retry_s: int = RETRY_S,
        create_policy: PolicyFactory | None = None,
    ) -> None:
        """`timelines` count as `Detections.time_s` does. After a controller's override, it waits for `retry_s`."""
        self.timelines, self.now_s = timelines, 0
        self.system = SignalSystem(
            network, _get_no_status, {}, create_policy=create_policy or create_adaptive_policy, detectors=detectors
        )
        control = self.system.stage_control
        self.green_logs = {name: GreenLog(control.models[name]) for name in control.changes}
        """For each signal that the agent can control, what it has displayed."""
        self._network, self._retry_s, self._zones = network, retry_s, TrackedZones(network)
        self._controlled: set[str] = set()
        self._released_until_s: dict[str, int] = {}
        self._warned_until_s: dict[str, int] = {}
        self._applied: tuple[Timelines, int, frozenset[str]] | None = None
        self._commanded: Timelines = {}
        self._actuated: list[str] = []
        self._undetected_lanes = frozenset[str]()
        """Of the ring-barrier signals without tracks, whose phases then run as if their detectors had failed."""
        for name in network.signals:
            self.system.stop_signal(name)
        if self.green_logs:  # Later, its compilation would delay the states of signals that are under control.
            control.load_policy()

    def advance_second(self, detections: Detections, displayed: Mapping[str, str]) -> dict[str, str]:
        """The states that change now. `displayed` has what the signals show.

        Raises `UnsafeStateError` instead of returning an unsafe state.
        """
        self.now_s += 1
        self._select_timelines(detections)
        states, taken_over = self.system.states, set()
        for name, state in displayed.items():
            if not (log := self.green_logs.get(name)):
                continue
            log.record_state(state, self.now_s)
            if name in self._controlled and state != states[name]:
                self._release_overridden_signal(name)
            if name not in self._controlled:
                states[name] = state
                if self._take_over_signal(name):
                    taken_over.add(name)
        before = dict(states)
        self.system.apply_requests(Requests(timelines=self._commanded))
        failed = detections.failed_lanes | self._undetected_lanes
        self.system.advance_time(
            replace(detections, time_s=self.now_s, zone_speeds_mps=self._zones, failed_lanes=failed)
        )
        return {name: state for name, state in states.items() if state != before[name] or name in taken_over}

    def release_signal(self, name: str, *, is_history_lost: bool = False) -> None:
        """Leave a signal to its controller until the next takeover. `is_history_lost` means that states were missed."""
        if name in self._controlled:
            self._controlled.remove(name)
            self.system.stop_signal(name)
        if is_history_lost:
            self.green_logs[name].record_state("", self.now_s + 1)

    def _release_overridden_signal(self, name: str) -> None:
        self.release_signal(name)
        self._released_until_s[name] = self.now_s + self._retry_s
        if self.now_s >= self._warned_until_s.get(name, 0):
            self._warned_until_s[name] = self.now_s + RETRY_S
            retry = f"for {self._retry_s} s" if self._retry_s else "until it displays a stage"
            logger.warning(f"signal {name} displays a state that was not commanded: it is released {retry}")

    def _take_over_signal(self, name: str) -> bool:
        log = self.green_logs[name]
        if name not in self._commanded or self.now_s < self._released_until_s.get(name, 0):
            return False
        if (stage := log.identify_stage()) is None:
            return False
        self.system.start_signal(name, ActiveInterval(stage, log.since_s), log.red_starts_s, is_permanent=True)
        self._controlled.add(name)
        return True

    def _select_timelines(self, detections: Detections) -> None:
        """Convert the timelines to the agent's own seconds. Without tracks, an actuated timing runs its durations."""
        signals = self._network.signals
        if not self._applied or self._applied[0] is not self.timelines:
            timings = ((name, each.timing) for name, each in self.timelines.items())
            self._actuated = [
                name
                for name, timing in timings
                if signals[name].program.rings or (timing.actuation and not timing.adaptation)
            ]
        untracked = self._zones.update_tracks(detections.vehicle_tracks, self._actuated, self.now_s)
        shift_s = self.now_s - detections.time_s
        if (key := (self.timelines, shift_s, untracked)) != self._applied:
            self._commanded = {
                name: replace(
                    timeline,
                    timing=replace(timeline.timing, actuation=None) if name in untracked else timeline.timing,
                    start_s=timeline.start_s + shift_s,
                    sync_s=timeline.sync_s + shift_s,
                )
                for name, timeline in self.timelines.items()
                if name in self.green_logs and timeline.timing != signals[name].installed
            }
            models = (self._network.signal_models[name] for name in untracked if signals[name].program.rings)
            self._undetected_lanes = frozenset(f"{edge}_{index}" for model in models for edge, index in model.lanes)
            for name in self._controlled - self._commanded.keys():
                self.release_signal(name)
        self._applied = key


def _get_no_status(name: str) -> ControllerStatus:
    raise LookupError(f"the field agent cannot read the status of the controller of signal {name}")
