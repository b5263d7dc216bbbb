"""The structure of a ring-barrier signal: the states that its phases display, their detectors, and their stages."""

import math
import xml.etree.ElementTree as ET
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from itertools import product
from typing import Literal

from graphtsc.networks.policy import Zone
from graphtsc.networks.ring_cycle import build_cycle, find_cycle_start_s, list_barrier_groups
from graphtsc.networks.ring_monitor import RingMonitor
from graphtsc.networks.rings import RingTiming
from graphtsc.networks.roads import Network
from graphtsc.networks.signal import GREEN, Interval, Program, Signal, Timing
from graphtsc.networks.signal_model import SignalGroup, SignalModel
from graphtsc.networks.stage_changes import StageChange, StageChanges, is_yellow_trap
from graphtsc.networks.stage_sequencer import MAX_WAIT_S

DETECTOR_LENGTH_M, VEHICLE_LENGTH_M = 20, 5
"""SUMO's defaults."""
LETTER_PRIORITY = "GgyuOosr"

type PhaseColor = Literal["walk", "green", "yellow", "red"]
"""`walk` is the part of a green in which the phase's timed crossings are green too."""


class RingModel(SignalModel):
    """As a `SignalModel`, its stages are the sets of phases that can be green together, and its groups are phases."""

    def __init__(self, network: Network, name: str) -> None:
        signal = network.signals[name]
        assert signal.program.rings
        self.program, self._network, self._approaches = signal.program.rings, network, network.approaches[name]
        self._definition = signal.program.definition
        self.crossing_links = frozenset(crossing.link_index for crossing in signal.program.crossings)
        self.crossing_phases = frozenset(
            phase.number for phase in self.program.phases if any(phase.state[i] in GREEN for i in self.crossing_links)
        )
        self.walk_phases = frozenset(
            number for number in self.crossing_phases if self.program.phase_by_number[number].pedestrian_clearance_s
        )
        """The phases whose crossings have a walk and a clearance. Other crossings are green with their phase."""
        self._states: dict[tuple[tuple[int, PhaseColor], ...], str] = {}
        groups = list_barrier_groups(self.program.timing.sequence, self.program.coordinated_phases)
        self.stage_phases = tuple(frozenset(numbers) for group in groups for numbers in product(*group))
        self.numbers = tuple(sorted(frozenset().union(*self.stage_phases)))
        """The phase number of each group."""
        count = len(self.stage_phases)
        intervals = tuple(
            Interval(index, self.compose_greens(numbers), self.program.timing.cycle_s / count)
            for index, numbers in enumerate(self.stage_phases)
        )
        # A choice between stages enforces each group's own minimum, so that a phase can span several short stages.
        select = min if count > 2 else max
        self._min_stage_greens_s = {
            phase.number: max(self.get_min_green_s(phase.number), int(min_s - phase.clearance_s + 1e-6))
            for phase in self.program.phases
            for min_s in signal.split_range_by_phase.get(phase.number, (0,))[:1]
        }
        """A policy that chooses stages keeps the minimum of a plan's split, which includes the pedestrian times."""
        shortest_s = tuple(select(self._min_stage_greens_s[n] for n in numbers) for numbers in self.stage_phases)
        longest_s = tuple(max(MAX_WAIT_S, min_s + 1) for min_s in shortest_s)
        staged = Signal(Program(name, "static", intervals, 0), shortest_s, longest_s, signal.cycle_range_s)
        super().__init__(staged, network.signal_models[name].lanes)
        self.may_choose_stages = count > 1 and not self.walk_phases and not signal.keep_order

    def get_timing(self, timing: Timing) -> RingTiming:
        return timing.rings or self.program.timing

    def get_min_green_s(self, number: int, *, has_walk: bool = False) -> int:
        phase = self.program.phase_by_number[number]
        pedestrian_s = math.ceil(phase.walk_s) + math.ceil(phase.pedestrian_clearance_s)
        return max(1, math.ceil(phase.min_green_s), pedestrian_s if has_walk else 0)

    def get_clearance_s(self, numbers: Iterable[int]) -> int:
        return max((math.ceil(self.program.phase_by_number[number].clearance_s) for number in numbers), default=0)

    def get_clearance_color(self, number: int, elapsed_s: int) -> PhaseColor:
        return "yellow" if elapsed_s < self.program.phase_by_number[number].yellow_s else "red"

    def compose_state(self, colors: Mapping[int, PhaseColor]) -> str:
        """A link follows the phases that protect it, if any of `colors` does, so that it clears before it yields."""
        if (key := tuple(colors.items())) not in self._states:
            phases, letters = self.program.phase_by_number, []
            for link in range(len(self.program.phases[0].state)):
                numbers = [number for number in colors if phases[number].state[link] == "G"] or colors
                options = {self._get_letter(number, colors[number], link) for number in numbers}
                letters.append(next((letter for letter in LETTER_PRIORITY if letter in options), "r"))
            self._states[key] = "".join(letters)
        return self._states[key]

    def compose_greens(self, numbers: Iterable[int]) -> str:
        return self.compose_state(dict.fromkeys(sorted(numbers), "green"))

    def list_green_phases(self, state: str) -> list[int]:
        """The phases whose own links for vehicles are all green in `state`, with the priority that they give them."""
        return [
            number
            for number, group in zip(self.numbers, self.groups, strict=True)
            if (links := set(group.links) - self.crossing_links or group.links)
            and all(state[link] in ("G", self.program.phase_by_number[number].state[link]) for link in links)
        ]

    def select_ending_phases(self, source: Collection[int], target: Collection[int]) -> set[int]:
        """The phases that `target` lacks or, if ending only those would be a yellow trap, all of `source`."""
        ending = set(source) - set(target)
        after = self.compose_state({number: "yellow" if number in ending else "green" for number in source})
        links = {link for link, letter in enumerate(after) if letter == "y"}
        return set(source) if is_yellow_trap(self.compose_greens(source), links, self._approaches) else ending

    def create_monitor(self) -> RingMonitor:
        return RingMonitor(self.signal.id, self.program, self.crossing_links)

    def build_stage_changes(self) -> StageChanges:
        count = len(self.stage_phases)
        targets = ([(source + step) % count for step in range(1, count)] for source in range(count))
        return {source: {t: self._build_change(source, t) for t in each} for source, each in enumerate(targets)}

    def list_planned_states(self, timing: Timing) -> list[str]:
        rings = self.get_timing(timing)
        cycle = build_cycle(self.program, rings, find_cycle_start_s(self.program, rings, 0, 0))
        return [
            self.compose_greens(
                number
                for number, force_off_s in cycle.force_offs_s.items()
                if 0 < (force_off_s - timing.offset_s - second) % rings.cycle_s <= cycle.greens_s[number]
            )
            for second in range(round(rings.cycle_s))
        ]

    @cached_property
    def groups(self) -> tuple[SignalGroup, ...]:
        groups = []
        for number in self.numbers:
            phase = self.program.phase_by_number[number]
            stages = frozenset(stage for stage, numbers in enumerate(self.stage_phases) if number in numbers)
            letters = "".join("G" if stage in stages else "r" for stage in range(len(self.stage_phases)))
            times_s = self._min_stage_greens_s[number], math.ceil(phase.yellow_s)
            groups.append(SignalGroup(self.get_own_links(number), letters, stages, *times_s))
        return tuple(groups)

    @cached_property
    def min_skip_greens_s(self) -> tuple[int, ...]:
        return tuple(group.min_green_s for group in self.groups)

    @cached_property
    def skip_intergreens_s(self) -> tuple[dict[int, int], ...]:
        """Empty, because each change of stage contains the whole clearance of every phase that it ends."""
        return tuple({} for _ in self.groups)

    def get_own_links(self, number: int) -> tuple[int, ...]:
        """The links that the phase protects or, if there are none, those that it permits."""
        state = self.program.phase_by_number[number].state
        return tuple(link for link, letter in enumerate(state) if letter == ("G" if "G" in state else "g"))

    def build_zones(self, number: int, *, is_green: bool) -> list[Zone]:
        """A zone sees only the front of a vehicle. During a green, it is a vehicle longer to compensate."""
        links, zones = set(self.get_own_links(number)), []
        for lane in (lane for lane, lane_links in self.lanes.items() if not links.isdisjoint(lane_links)):
            turns = [each.direction for edge, each in self._approaches if (edge, each.lane) == lane]
            key = "detector-length-leftTurnLane" if turns == ["l"] else "detector-length"
            length_m = float(self._parameters.get(key) or DETECTOR_LENGTH_M)
            # In SUMO, a detector of length 0 covers its whole lane.
            length_m = length_m + is_green * VEHICLE_LENGTH_M if length_m else self._network.edges[lane[0]].length_m
            zones.append(tuple(self._network.get_upstream_segments(*lane, length_m)))
        return zones

    @cached_property
    def _parameters(self) -> dict[str | None, str | None]:
        elements = ET.fromstring(self._definition).findall("param") if self._definition else ()
        return {element.get("key"): element.get("value") for element in elements}

    def _get_letter(self, number: int, color: PhaseColor, link: int) -> str:
        letter = self.program.phase_by_number[number].state[link]
        if letter not in GREEN or color == "walk":
            return letter
        if color == "red" or (link in self.crossing_links and number in self.walk_phases):
            return "r"
        return letter if color == "green" else "y"

    def _build_change(self, source: int, target: int) -> StageChange:
        before, after = self.stage_phases[source], self.stage_phases[target]
        ending = self.select_ending_phases(before, after)
        states = [
            self.compose_state({n: self.get_clearance_color(n, second) if n in ending else "green" for n in before})
            for second in range(self.get_clearance_s(ending))
        ]
        ends_s = {self.numbers.index(number): 0 for number in ending}
        starts_s = {self.numbers.index(number): len(states) for number in after - (before - ending)}
        return StageChange(tuple(states), False, ends_s, starts_s)


def build_control_models(network: Network) -> dict[str, SignalModel]:
    """The model by which each signal is run. A ring-barrier signal that is locked stays on its controller's logic."""
    return {
        name: RingModel(network, name)
        if signal.program.rings and not signal.locked and not signal.program.schedule
        else network.signal_models[name]
        for name, signal in network.signals.items()
    }
