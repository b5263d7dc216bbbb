"""Ring-barrier control: phases that run concurrently in rings, and cross each barrier together."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

type PhaseSequence = tuple[tuple[tuple[int, ...], ...], ...]
"""Phase numbers in running order, by barrier group and then by ring. One phase may be in several rings."""
type Recall = Literal["none", "minimum", "maximum"]
type OffsetReference = Literal["start of green", "start of yellow"]
"""Of the first coordinated phase."""


@dataclass(frozen=True)
class RingPhase:
    """The settings of a phase that no plan changes."""

    number: int
    state: str
    """The indication of each link during its green. A link that is green in several phases is their overlap."""
    min_green_s: float
    yellow_s: float
    red_s: float
    passage_s: float = 0
    recall: Recall = "none"
    walk_s: float = 0
    pedestrian_clearance_s: float = 0

    @property
    def clearance_s(self) -> float:
        return round(self.yellow_s + self.red_s, 3)


@dataclass(frozen=True)
class RingTiming:
    """The settings that a plan changes: a controller's pattern."""

    sequence: PhaseSequence
    splits_s: tuple[tuple[int, float], ...]
    """Each phase's number and its maximum green plus its clearances, sorted by number."""
    cycle_s: float
    """If the controller runs free, this is its longest cycle."""
    offset_s: float
    is_coordinated: bool

    @cached_property
    def split_by_phase(self) -> Mapping[int, float]:
        return dict(self.splits_s)


@dataclass(frozen=True)
class RingProgram:
    phases: tuple[RingPhase, ...]
    """Sorted by number."""
    coordinated_phases: tuple[int, ...]
    timing: RingTiming
    """As installed."""
    offset_reference: OffsetReference = "start of green"
    has_fixed_force_offs: bool = False
    """Whether a phase may use the time that an earlier one left. Otherwise the coordinated phases get it."""
    unopposed_links: frozenset[int] = frozenset()
    """The link indices that are known not to turn across oncoming traffic."""
    undetected_phases: frozenset[int] = frozenset()
    """The phases that serve a lane which can call none of its phases. See `add_recalls`."""

    @cached_property
    def phase_by_number(self) -> Mapping[int, RingPhase]:
        return {phase.number: phase for phase in self.phases}


def add_recalls(program: RingProgram) -> RingProgram:
    """The recalls under any pattern but the installed one: a lane that cannot call its phase must still be served.

    The coordinated phases then also get a minimum recall, so that a free controller does not rest on a side street.
    """
    numbers = program.undetected_phases and program.undetected_phases.union(program.coordinated_phases)
    phases = (replace(p, recall="minimum") if p.number in numbers and p.recall == "none" else p for p in program.phases)
    return replace(program, phases=tuple(phases))


def compute_ring_cycle_s(sequence: PhaseSequence, splits_s: Mapping[int, float]) -> float:
    """The sum, over the barrier groups, of the longest ring's splits."""
    return round(sum(max(sum(splits_s[number] for number in ring) for ring in group) for group in sequence), 3)


def compute_starts_s(pattern: RingTiming) -> dict[int, float]:
    """The start of each phase's green, from the start of the first barrier group, if every phase runs its split."""
    starts_s, barrier_s = dict[int, float](), 0.0
    for group in pattern.sequence:
        for ring in group:
            time_s = barrier_s
            for number in ring:
                starts_s[number] = round(max(time_s, starts_s.get(number, 0)), 3)
                time_s += pattern.split_by_phase[number]
        barrier_s += compute_ring_cycle_s((group,), pattern.split_by_phase)
    return starts_s


def compute_reference_s(program: RingProgram, pattern: RingTiming) -> float:
    """The time from the start of the first barrier group to the point that the offset refers to."""
    starts_s = compute_starts_s(pattern)
    if program.offset_reference == "start of green":
        return min(starts_s[number] for number in program.coordinated_phases)
    phases = [program.phase_by_number[number] for number in program.coordinated_phases]
    return round(min(starts_s[p.number] + pattern.split_by_phase[p.number] - p.clearance_s for p in phases), 3)
