"""The sequencer of a ring-barrier signal. It owns every minimum, clearance, recall, force-off and transition."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from graphtsc.networks.policy import Detections
from graphtsc.networks.ring_cycle import (
    BarrierGroup,
    RingCycle,
    build_cycle,
    find_cycle_start_s,
    get_default_phase,
    list_barrier_groups,
    list_corrections_s,
)
from graphtsc.networks.ring_model import PhaseColor, RingModel
from graphtsc.networks.rings import RingTiming, add_recalls
from graphtsc.networks.signal import GREEN
from graphtsc.networks.timeline import Timeline

MAX_LATENESS_S = 2
"""A yield point that is later than this, which rounding to seconds does not explain, starts a transition."""


@dataclass(frozen=True)
class PhaseControl:
    """NTCIP 1202's control masks, as phase numbers. None of them can shorten a minimum or a clearance.

    Pass it to `SignalSystem.set_phase_control`; on the simulated street, the system is
    `FieldSimulator.simulation.signals.system`. It applies until it is replaced, and `PhaseControl()` clears it.
    """

    holds: frozenset[int] = frozenset()
    """A green phase does not end, even with a force-off."""
    force_offs: frozenset[int] = frozenset()
    """A green phase ends after its minimum, once a phase that must wait for it has a call."""
    omits: frozenset[int] = frozenset()
    """A phase is not selected, even with a call or a recall."""
    calls: frozenset[int] = frozenset()
    """As if the phase's detector were occupied."""
    pedestrian_calls: frozenset[int] = frozenset()
    """A call whose green includes the phase's walk and pedestrian clearance."""


@dataclass
class ActivePhase:
    """A phase from its selection until the end of its clearance."""

    number: int
    start_s: int
    """Of its green. It is in the future while the preceding phases clear."""
    has_walk: bool = False
    extended_until_s: float = 0
    max_start_s: int | None = None
    """When a conflicting call started its maximum timer."""
    ready_s: int | None = None
    """When it gapped out, maxed out or was forced off. It stays green until another phase is selected."""


@dataclass
class RingState:
    """Everything that a `RingSequencer` needs to continue."""

    timing: RingTiming
    phases: list[ActivePhase]
    cycle: RingCycle | None = None
    """None runs free, which a coordinated timing also does until its first yield point."""
    clearances_s: dict[int, tuple[int, int]] = field(default_factory=dict)
    """For each phase that is clearing, the start of its yellow and the end of its red."""
    green_ends_s: dict[int, int] = field(default_factory=dict)
    is_resting: bool = False
    """Whether the yield point passed without a call. A later call is served if it fits before its force-off."""
    displayed: str = ""


class RingSequencer:
    """Without `state`, it starts where its timeline is. A new timing, and so a new order, starts only at a barrier.

    Times round up to whole seconds: a yellow does, and so does the sum of a yellow and its red clearance.
    """

    def __init__(self, model: RingModel, timeline: Timeline, now_s: int, state: RingState | None = None) -> None:
        self.model, self.timeline, self.control = model, timeline, PhaseControl()
        self._program, self._detections = model.program, Detections(now_s)
        self._retimed_program = add_recalls(model.program)
        self._zones = {
            (number, is_green): model.build_zones(number, is_green=is_green)
            for number in model.numbers
            for is_green in (False, True)
        }
        self.state = state or self._create_state(now_s)

    def restart_phases(self, green_starts_s: Mapping[int, int], green_ends_s: Mapping[int, int]) -> None:
        """Continue from phases that something else made green, after every clearance has ended."""
        phases = [ActivePhase(number, start_s) for number, start_s in green_starts_s.items()]
        self.state = RingState(self.model.get_timing(self.timeline.timing), phases, green_ends_s=dict(green_ends_s))

    def find_stage(self, now_s: int) -> int | None:
        """The stage that was displayed before `now_s`, or None during a change."""
        state, numbers = self.state, frozenset(phase.number for phase in self.state.phases)
        is_changing = state.clearances_s or any(phase.start_s >= now_s for phase in state.phases)
        return None if is_changing or numbers not in self.model.stage_phases else self.model.stage_phases.index(numbers)

    def list_committed_states(self, now_s: int) -> tuple[list[str], int]:
        """The state in each second from `now_s` until the selected phases are green; and their stage."""
        future, states = copy.copy(self), [self.state.displayed]
        future.state = copy.deepcopy(self.state)
        while (stage := future.find_stage(time_s := now_s + len(states))) is None or (
            states[-1] != self.model.states[stage]
        ):
            future._finish_clearances(time_s)
            states.append(future._display_state(time_s))
        return states, stage

    def advance_time(self, detections: Detections) -> str:
        """The state for the second that starts at `detections.time_s`. Call it for every second."""
        self._detections, now_s, state = detections, detections.time_s, self.state
        self._finish_clearances(now_s)
        for phase in state.phases:
            if phase.start_s <= now_s and phase.ready_s is None and self._is_green_over(phase, now_s):
                phase.ready_s = now_s
        for phase in list(state.phases):
            if phase.ready_s is not None and self._may_end(phase, now_s):
                self._advance_ring(phase, now_s)
        is_ready = all(phase.ready_s is not None for phase in state.phases)
        if (is_ready or state.is_resting) and all(self._may_end(phase, now_s) for phase in state.phases):
            self._cross_barrier(now_s, is_ready=is_ready)
        return self._display_state(now_s)

    @property
    def _groups(self) -> tuple[BarrierGroup, ...]:
        return list_barrier_groups(self.state.timing.sequence, self._program.coordinated_phases)

    def _locate_phase(self, number: int) -> tuple[int, tuple[int, ...]]:
        """The index of its barrier group, and its ring in that group."""
        return next((index, ring) for index, group in enumerate(self._groups) for ring in group if number in ring)

    def _get_target_timing(self, now_s: int) -> RingTiming:
        return self.model.get_timing(self.timeline.timing) if now_s >= self.timeline.start_s else self.state.timing

    def _create_state(self, now_s: int) -> RingState:
        program, timing = self._program, self.model.get_timing(self.timeline.timing)
        groups, cycle = list_barrier_groups(timing.sequence, program.coordinated_phases), None
        numbers = [get_default_phase(program, ring) for ring in groups[-1]]
        if timing.is_coordinated:
            start_s = find_cycle_start_s(program, timing, self.timeline.sync_s, now_s - timing.cycle_s + 1)
            cycle = build_cycle(program, timing, start_s)
            remaining = {number for number, force_off_s in cycle.force_offs_s.items() if force_off_s > now_s}
            group = next((group for group in groups if all(ring[-1] in remaining for ring in group)), groups[-1])
            numbers = [next((number for number in ring if number in remaining), ring[-1]) for ring in group]
        return RingState(timing, [self._select_phase(number, now_s) for number in numbers], cycle)

    def _select_phase(self, number: int, start_s: int) -> ActivePhase:
        return ActivePhase(number, start_s, number in self.model.walk_phases or number in self.control.pedestrian_calls)

    def _is_occupied(self, number: int, *, is_green: bool = False) -> bool:
        """A failed detector is always occupied."""
        speeds_mps, failed = self._detections.zone_speeds_mps, self._detections.failed_lanes
        if number in self.control.calls or self._program.phase_by_number[number].recall == "maximum":
            return True
        return any(zone[0].lane in failed or speeds_mps[zone] is not None for zone in self._zones[number, is_green])

    def _is_coordinated(self, number: int) -> bool:
        return number in self._program.coordinated_phases and any(number in ring for ring in self._groups[-1])

    def _has_call(self, number: int) -> bool:
        """Pedestrians are not detected, so a phase with a crossing always has one."""
        if number in self.control.omits:
            return False
        program = self._program if self.state.timing == self._program.timing else self._retimed_program
        if program.phase_by_number[number].recall != "none" or number in self.model.crossing_phases:
            return True
        is_coordinating = self.state.cycle or self._get_target_timing(self._detections.time_s).is_coordinated
        if is_coordinating and any(number == get_default_phase(self._program, ring) for ring in self._groups[-1]):
            return True
        return number in self.control.pedestrian_calls or self._is_occupied(number)

    def _may_serve(self, number: int, start_s: int | None) -> bool:
        """`start_s` is given for a call that arrived after the phase's turn. It must fit before the force-off."""
        if (cycle := self.state.cycle) and start_s is not None and not self._is_coordinated(number):
            min_s = self.model.get_min_green_s(number, has_walk=self._select_phase(number, start_s).has_walk)
            if start_s + min_s > cycle.force_offs_s[number]:
                return False
        return self._has_call(number)

    def _may_end(self, phase: ActivePhase, now_s: int) -> bool:
        min_s = self.model.get_min_green_s(phase.number, has_walk=phase.has_walk)
        return now_s >= phase.start_s + min_s and phase.number not in self.control.holds

    def _is_green_over(self, phase: ActivePhase, now_s: int) -> bool:
        """Updates the phase's passage and maximum timers."""
        state, number, settings = self.state, phase.number, self._program.phase_by_number[phase.number]
        is_coordinated = state.cycle and self._is_coordinated(number)
        if not is_coordinated and self._is_occupied(number, is_green=True):
            is_constant = settings.recall == "maximum" or self._has_failed_detector(number)
            phase.extended_until_s = now_s + max(settings.passage_s, is_constant or number in self.control.calls)
        if not state.cycle and phase.max_start_s is None:
            inactive = set(self.model.numbers).difference(each.number for each in state.phases)
            phase.max_start_s = now_s if any(map(self._has_call, inactive)) else None
        if not self._may_end(phase, now_s):
            return False
        if number in self.control.force_offs or (not is_coordinated and now_s >= phase.extended_until_s):
            return True
        if not state.cycle:
            max_s = round(state.timing.split_by_phase[number] - settings.clearance_s, 3)
            return phase.max_start_s is not None and now_s >= phase.max_start_s + max_s
        is_floating = not is_coordinated and not self._program.has_fixed_force_offs
        is_maxed_out = is_floating and now_s >= phase.start_s + state.cycle.greens_s[number]
        return is_maxed_out or now_s >= state.cycle.force_offs_s[number]

    def _has_failed_detector(self, number: int) -> bool:
        return any(zone[0].lane in self._detections.failed_lanes for zone in self._zones[number, True])

    def _advance_ring(self, phase: ActivePhase, now_s: int) -> None:
        """Select the next phase with a call before the barrier."""
        ring = self._locate_phase(phase.number)[1]
        start_s = None if phase.ready_s == now_s else now_s + self.model.get_clearance_s([phase.number])
        for number in ring[ring.index(phase.number) + 1 :]:
            if self._may_serve(number, start_s):
                self._change_phases([phase.number], [number], now_s)
                return
        if not self.state.cycle and self._get_target_timing(now_s) == self.state.timing:
            self._back_up_ring(phase, ring, now_s)

    def _back_up_ring(self, phase: ActivePhase, ring: tuple[int, ...], now_s: int) -> None:
        """Return to an earlier phase, if no call waits across a barrier and that is no yellow trap."""
        state = self.state
        number = next(filter(self._has_call, ring[: ring.index(phase.number)]), 0)
        group = self._groups[self._locate_phase(phase.number)[0]]
        # Once every ring is ready, `_cross_barrier` decides, and also serves the calls that would be a yellow trap.
        is_ready = all(each.ready_s is not None for each in state.phases)
        if not number or is_ready or state.clearances_s or state.timing.is_coordinated:
            return
        current = {each.number for each in state.phases}
        is_trap = self.model.select_ending_phases(current, current - {phase.number}) != {phase.number}
        if not is_trap and not any(map(self._has_call, set(self.model.numbers).difference(*group))):
            self._change_phases([phase.number], [number], now_s)

    def _cross_barrier(self, now_s: int, *, is_ready: bool) -> None:
        """Select the next barrier group with a call, which may be the current one, or else rest in green."""
        state, current = self.state, [phase.number for phase in self.state.phases]
        is_in_turn = any(phase.ready_s == now_s for phase in state.phases)
        start_s = None if is_in_turn else now_s + self.model.get_clearance_s(current)
        is_yield_point = self._locate_phase(current[0])[0] == len(self._groups) - 1
        target = self._get_target_timing(now_s)
        if is_ready and (is_yield_point or not (state.cycle or target.is_coordinated)):
            state.timing, state.cycle = target, self._build_next_cycle(target, now_s)
            start_s = None
        groups, index = self._groups, self._locate_phase(current[0])[0]
        selected = current
        for group in (*groups[index + 1 :], *groups[: index + 1]):
            called = [next((number for number in ring if self._may_serve(number, start_s)), 0) for ring in group]
            if any(called):
                entries = zip(called, group, strict=True)
                selected = [n for number, ring in entries if (n := number or self._find_entry_phase(ring, current))]
                break
        if set(selected) == set(current) and not is_ready:
            return
        ending = self.model.select_ending_phases(current, selected)
        for phase in state.phases:
            phase.ready_s = phase.max_start_s = None
            if phase.number in self.model.walk_phases and phase.number not in ending:
                phase.start_s, phase.has_walk = now_s, True
        self._change_phases(ending, [number for number in selected if number in ending or number not in current], now_s)
        state.is_resting = bool(state.cycle) and set(selected) == set(current)

    def _find_entry_phase(self, ring: tuple[int, ...], current: list[int]) -> int:
        """For a ring without a call: its green phase, or its default one (dual entry), or 0 if that is omitted."""
        number = next((number for number in ring if number in current), get_default_phase(self._program, ring))
        return 0 if number in self.control.omits else number

    def _build_next_cycle(self, timing: RingTiming, now_s: int) -> RingCycle | None:
        if not timing.is_coordinated:
            return None
        state, timeline = self.state, self.timeline
        start_s: float = now_s + self.model.get_clearance_s(phase.number for phase in state.phases)
        if cycle := state.cycle:
            force_offs_s = {number: cycle.force_offs_s[number] for ring in self._groups[-1] for number in ring}
            first_s = max((s for number, s in force_offs_s.items() if self._is_coordinated(number)), default=0)
            if first_s <= now_s <= max(force_offs_s.values()) + MAX_LATENESS_S:
                start_s = cycle.end_s
        corrections_s = list_corrections_s(self._program, timing, timeline.sync_s, start_s, timeline.method)
        return build_cycle(self._program, timing, start_s, next(iter(corrections_s), 0), timeline.method)

    def _change_phases(self, ending: Iterable[int], starting: Iterable[int], now_s: int) -> None:
        state, ending = self.state, list(ending)
        start_s = now_s + self.model.get_clearance_s(ending)
        state.clearances_s |= dict.fromkeys(ending, (now_s, start_s))
        state.green_ends_s |= dict.fromkeys(ending, now_s)
        state.phases = [phase for phase in state.phases if phase.number not in ending]
        state.phases += [self._select_phase(number, start_s) for number in starting]
        state.is_resting = False

    def _finish_clearances(self, now_s: int) -> None:
        """A green is delayed while it would cut the yellow that another ring displays on one of its links."""
        state = self.state
        if state.clearances_s:
            before = self.model.compose_state(self._get_colors(now_s, now_s - 1))
            state.clearances_s = {number: span for number, span in state.clearances_s.items() if now_s < span[1]}
            if starting := [phase for phase in state.phases if phase.start_s == now_s]:
                after = self.model.compose_state(self._get_colors(now_s, now_s))
                is_cut = any(old == "y" and new in GREEN for old, new in zip(before, after, strict=True))
                for phase in starting:
                    phase.start_s += is_cut

    def _get_colors(self, now_s: int, last_start_s: int) -> dict[int, PhaseColor]:
        model, state = self.model, self.state
        colors = {n: model.get_clearance_color(n, now_s - span[0]) for n, span in state.clearances_s.items()}
        for phase in state.phases:
            if phase.start_s <= last_start_s:
                walk_s = self._program.phase_by_number[phase.number].walk_s
                colors[phase.number] = "walk" if phase.has_walk and now_s - phase.start_s < walk_s else "green"
        return colors

    def _display_state(self, now_s: int) -> str:
        """A link that another phase's clearance kept red gets no yellow."""
        previous, state = self.state.displayed, self.model.compose_state(self._get_colors(now_s, now_s))
        if previous and state != previous:
            pairs = zip(previous, state, strict=True)
            state = "".join(old if new == "y" and old not in "Ggy" else new for old, new in pairs)
        self.state.displayed = state
        return state
