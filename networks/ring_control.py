"""The ring-barrier signals of a network, and their handover to and from a policy that chooses stages."""

import copy
from collections.abc import Callable, Collection, Mapping

from graphtsc.networks.policy import ActiveInterval, Detections
from graphtsc.networks.ring_model import RingModel
from graphtsc.networks.ring_sequencer import PhaseControl, RingSequencer, RingState
from graphtsc.networks.sequencer import StateDisplay
from graphtsc.networks.stage_control import StageControl
from graphtsc.networks.stage_sequencer import StageState
from graphtsc.networks.timeline import Timeline


class RingControl:
    """A signal runs its pattern in every second in which no policy requests a stage for it.

    Each handover happens during a stage and passes on when each phase's green started, so it cuts nothing.
    """

    def __init__(
        self, stages: StageControl, get_timeline: Callable[[str], Timeline], states: Mapping[str, RingState]
    ) -> None:
        """`states` restores a snapshot."""
        self.models = {name: model for name, model in stages.models.items() if isinstance(model, RingModel)}
        self.sequencers = {
            name: RingSequencer(self.models[name], get_timeline(name), 0, copy.deepcopy(state))
            for name, state in states.items()
        }
        self.controls: dict[str, PhaseControl] = {}
        self._stages, self._get_timeline = stages, get_timeline
        self._displayed: dict[str, str] = {}
        self._offered: set[str] = set()

    def save_states(self) -> dict[str, RingState]:
        return {name: copy.deepcopy(sequencer.state) for name, sequencer in self.sequencers.items()}

    def start_signal(self, name: str, now_s: int) -> None:
        """Start where the signal's timeline is."""
        self.sequencers[name] = RingSequencer(self.models[name], self._get_timeline(name), now_s)

    def resume_signal(self, name: str, active: ActiveInterval, red_starts_s: Mapping[int, int]) -> None:
        """Continue from a stage that something else displayed. `red_starts_s` is by group."""
        starts_s = dict.fromkeys(range(len(self.models[name].numbers)), active.start_s)
        self._resume_phases(name, StageState(active.interval, *active, starts_s, {}, red_starts_s))

    def stop_signal(self, name: str) -> None:
        self.sequencers.pop(name, None)
        self._displayed.pop(name, None)

    def offer_stages(self, now_s: int) -> None:
        """Call before the stage control advances. A signal that then gets no request continues as it was."""
        self._offered = set()
        for name in (self._stages.requested_signals & self.sequencers.keys()) - self._stages.sequencers.keys():
            sequencer, numbers = self.sequencers[name], self.models[name].numbers
            if (stage := sequencer.find_stage(now_s)) is not None:
                starts_s = {numbers.index(phase.number): phase.start_s for phase in sequencer.state.phases}
                ends_s = {i: sequencer.state.green_ends_s.setdefault(number, now_s) for i, number in enumerate(numbers)}
                previous = next(iter(self._stages.changes[name][stage]))
                self._stages.add_signal(name, StageState(previous, stage, max(starts_s.values()), starts_s, {}, ends_s))
                self._offered.add(name)

    def advance_time(self, detections: Detections) -> list[StateDisplay]:
        """Call after the stage control advances."""
        outputs, stages = [], self._stages
        requested: Collection[str] = stages.adaptive_requests.keys() | stages.external_requests.keys()
        for name in self.sequencers:
            if staged := stages.sequencers.get(name):
                if name in requested or detections.time_s <= staged.stage_start_s:
                    self._displayed.pop(name, None)
                    continue
                stages.remove_signal(name)
                if name not in self._offered:
                    self._resume_phases(name, staged.save_state())
            sequencer = self.sequencers[name]
            sequencer.timeline, sequencer.control = self._get_timeline(name), self.controls.get(name, sequencer.control)
            if (state := sequencer.advance_time(detections)) != self._displayed.get(name):
                self._displayed[name] = state
                outputs.append(StateDisplay(name, state))
        return outputs

    def _resume_phases(self, name: str, state: StageState) -> None:
        model = self.models[name]
        self.start_signal(name, state.stage_start_s)
        self.sequencers[name].restart_phases(
            {n: state.green_starts_s[model.numbers.index(n)] for n in sorted(model.stage_phases[state.stage])},
            {model.numbers[group]: end_s for group, end_s in state.red_starts_s.items()},
        )
