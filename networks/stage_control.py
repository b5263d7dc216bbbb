"""The signals whose stages a policy chooses, and their return to the installed order."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial

from graphtsc.networks.errors import TwinError
from graphtsc.networks.policy import ActiveInterval, Detections, SignalPolicy
from graphtsc.networks.readings import Detector
from graphtsc.networks.ring_model import RingModel, build_control_models
from graphtsc.networks.roads import Network
from graphtsc.networks.sequencer import Handback, StateDisplay
from graphtsc.networks.stage_changes import StageChanges, build_stage_changes
from graphtsc.networks.stage_policy import GuardedPolicy, PolicyFactory, StageRequests
from graphtsc.networks.stage_sequencer import StageSequencer, StageState
from graphtsc.networks.timeline import Timeline


class StageControl:
    """A signal without a request runs its timeline in the installed order, within its minimums and recalls.

    One that no policy controls any more is handed back after a whole cycle in that order. By then no green or
    intergreen depends on a skip. A ring-barrier signal without a request is left to `RingControl` instead.
    """

    def __init__(
        self,
        network: Network,
        create_policy: PolicyFactory | None,
        detectors: Mapping[str, Detector | None],
        get_base: Callable[[str], tuple[SignalPolicy, Timeline]],
    ) -> None:
        """`get_base` gives the policy and the timeline that time a signal without a request."""
        self.models = build_control_models(network)
        self.sequencers: dict[str, StageSequencer] = {}
        self.external_requests: StageRequests = {}
        self.adaptive_requests: StageRequests = {}
        """The adaptive policy's requests in the last second."""
        self._network, self._create_policy, self._detectors = network, create_policy, detectors
        self._get_base = get_base
        self._policy: GuardedPolicy | None = None
        self._adaptive_timelines: Mapping[str, Timeline] = {}
        self._states: dict[str, str] = {}
        self._in_order_counts: dict[str, int] = {}
        """For each signal that is being handed back, its consecutive changes in the installed order."""
        self._base_ends_s: dict[str, tuple[object, Timeline, int, int]] = {}

    @cached_property
    def changes(self) -> dict[str, StageChanges]:
        """For each signal whose stages may be chosen."""
        network, changes = self._network, {}
        for name, model in self.models.items():
            if network.signals[name].locked or not model.lanes:
                continue
            if not isinstance(model, RingModel):
                changes[name] = build_stage_changes(model, network.approaches[name], keep_order=model.signal.keep_order)
            elif model.may_choose_stages:
                changes[name] = model.build_stage_changes()
        return changes

    @property
    def requested_signals(self) -> set[str]:
        return self._adaptive_timelines.keys() | self.external_requests.keys()

    @property
    def has_adaptive_signals(self) -> bool:
        return bool(self._adaptive_timelines)

    def load_policy(self) -> GuardedPolicy:
        """The first call imports and compiles the policy, which can take seconds."""
        if not self._create_policy:
            raise TwinError("a timing is adaptive, but the scenario was loaded without create_policy")
        if not self._policy:
            self._policy = GuardedPolicy(partial(self._create_policy, self._network, self.changes, self._detectors))
        return self._policy

    def set_adaptive_timelines(self, timelines: Mapping[str, Timeline]) -> None:
        self._adaptive_timelines = timelines
        self.adaptive_requests = {name: stage for name, stage in self.adaptive_requests.items() if name in timelines}
        for name, timeline in timelines.items():
            self.load_policy().set_timeline(name, timeline)

    def add_signal(self, name: str, state: StageState) -> None:
        self.sequencers[name] = StageSequencer(self.models[name], self.changes[name], state)

    def remove_signal(self, name: str) -> None:
        for values in (self.sequencers, self._states, self._in_order_counts, self._base_ends_s):
            values.pop(name, None)

    def advance_time(self, detections: Detections, states: Mapping[str, str]) -> list[StateDisplay | Handback]:
        """`states` has what each signal displayed in the last second."""
        now_s, outputs = detections.time_s, list[StateDisplay | Handback]()
        if self._adaptive_timelines:
            adaptive = {name: each for name, each in self.sequencers.items() if name in self._adaptive_timelines}
            self.adaptive_requests = self.load_policy().request_stages(detections, adaptive, states)
        requests = {**self.adaptive_requests, **self.external_requests}
        for name, sequencer in list(self.sequencers.items()):
            if name in requests:
                request = requests[name]
                if request is None and sequencer.stage_start_s < now_s < sequencer.recall_s and name in self._states:
                    continue
                if request != sequencer.stage and request in sequencer.changes and request not in sequencer.windows:
                    request = sequencer.successor  # The stage cannot be reached by a skip.
                state = sequencer.advance_stage(now_s, request)
            elif isinstance(sequencer.model, RingModel):
                state = sequencer.get_state(now_s)
            elif not (state := self._run_base_plan(name, sequencer, detections)):
                self.remove_signal(name)
                outputs.append(Handback(name, sequencer.model.intervals[sequencer.stage]))
                continue
            if state != self._states.get(name):
                self._states[name] = state
                outputs.append(StateDisplay(name, state))
        for name in self._in_order_counts.keys() & requests.keys():
            del self._in_order_counts[name]
        return outputs

    def _run_base_plan(self, name: str, sequencer: StageSequencer, detections: Detections) -> str:
        """The state for this second, or an empty string if the signal is handed back at the start of its stage."""
        now_s, start_s, successor = detections.time_s, sequencer.stage_start_s, sequencer.successor
        is_due = now_s > start_s and self._is_base_green_over(name, sequencer, detections)
        state = sequencer.advance_stage(now_s, successor if is_due else None)
        if name in self._adaptive_timelines:
            return state
        count = self._in_order_counts.get(name, 0)
        if sequencer.stage_start_s != start_s:
            count = count + 1 if sequencer.stage == successor else 0
        self._in_order_counts[name] = count
        return "" if count >= len(sequencer.changes) and now_s == sequencer.stage_start_s else state

    def _is_base_green_over(self, name: str, sequencer: StageSequencer, detections: Detections) -> bool:
        policy, timeline = self._get_base(name)
        cached = self._base_ends_s.get(name)
        if not cached or cached[0] is not sequencer.windows or cached[1] is not timeline:
            request = policy.request_end(
                sequencer.model, timeline, ActiveInterval(sequencer.stage, sequencer.stage_start_s)
            )
            latest_s = min(request.latest_s, sequencer.get_in_order_deadline_s())
            cached = self._base_ends_s[name] = sequencer.windows, timeline, request.earliest_s, latest_s
        if detections.time_s >= cached[3]:
            return True
        return detections.time_s >= cached[2] and not policy.requests_extension(
            sequencer.model, timeline, sequencer.stage, detections
        )
