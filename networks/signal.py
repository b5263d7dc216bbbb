"""A traffic signal: its installed program, and the limits within which a plan may change it."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from operator import attrgetter

from graphtsc.networks.rings import RingProgram, RingTiming

GREEN, YELLOW = "Gg", "yY"
ACTUATED_KINDS = ("actuated", "delay_based")
NO_MAXIMUM_S = 2147483.647
"""The `max_s` of a green that has no maximum. It is SUMO's own value, and unlike infinity it is valid JSON."""


@dataclass(frozen=True)
class Actuation:
    """Greens that end on a gap in traffic, between a minimum and a maximum for each interval."""

    min_s: tuple[float, ...]
    max_s: tuple[float, ...]
    gap_s: float | None = None
    """The headway that ends a green. None keeps the installed program's detector settings."""
    lead_s: float | None = None
    """How far before the stop line, in travel time, vehicles are detected."""
    windows_s: tuple[tuple[float, float], ...] | None = None
    """For each interval, the first and last second of the cycle at which it may end. None runs free."""

    @property
    def coordinated(self) -> bool:
        return self.windows_s is not None


@dataclass(frozen=True)
class Adaptation:
    """Adaptive control of one signal, and its steering. A tuple is by link index, or empty if nothing is known."""

    flows_vph: tuple[float, ...] = ()
    """The expected flows, which also give the turn shares."""
    saturation_factors: tuple[float, ...] = ()
    """Calibrated saturation flows, relative to the policy's own."""
    prices: tuple[float, ...] = ()
    """The cost of a vehicle-second of delay, where 1 is the usual."""
    plan_weight: float = 0
    """How strongly the signal keeps to its plan's cycle and offset, from 0 (not at all) to 1."""
    change_cost_s: float = 0
    """Vehicle-seconds that are added to the cost of each change of stage, for longer greens."""


@dataclass(frozen=True)
class Timing:
    """One signal's part of a plan. Its first interval starts whenever (t - offset) is a multiple of the cycle."""

    durations_s: tuple[float, ...]
    offset_s: float = 0
    actuation: Actuation | None = None
    adaptation: Adaptation | None = None
    """If set, the adaptive policy chooses the stages, and the durations and offset are its base plan."""
    rings: RingTiming | None = None
    """For a ring-barrier controller, the pattern that replaces the installed one."""

    @cached_property
    def cycle_s(self) -> float:
        return round(sum(self.durations_s), 3)

    @property
    def runs_free(self) -> bool:
        """Whether traffic determines the length of each cycle, so that the offset does not apply."""
        if self.rings and not self.rings.is_coordinated:
            return True
        return bool(self.adaptation or (self.actuation and not self.actuation.coordinated))


@dataclass(frozen=True)
class Interval:
    """One row of a program, a `phase` in SUMO. `index` is its index in the file, which may not be the running order."""

    index: int
    state: str
    duration_s: float
    min_s: float | None = None
    max_s: float | None = None
    window_s: tuple[float, float] | None = None
    """The first and last second of the cycle at which an actuated interval may end."""

    @property
    def is_clearance(self) -> bool:
        return any(letter in "yYu" for letter in self.state) or not self.greens

    @property
    def greens(self) -> frozenset[int]:
        return frozenset(index for index, letter in enumerate(self.state) if letter in GREEN)


@dataclass(frozen=True)
class Crossing:
    """A signalled pedestrian crossing, and the vehicle links that cross it."""

    link_index: int
    length_m: float
    foes: frozenset[int]
    lane: str = ""
    """SUMO's id of the crossing's own lane."""


@dataclass(frozen=True)
class Program:
    """An installed program. `phases` are its intervals in running order."""

    signal: str
    kind: str
    phases: tuple[Interval, ...]
    offset_s: float
    definition: str = ""
    """The program's XML, from which exports copy everything that a plan does not change."""
    crossings: tuple[Crossing, ...] = ()
    unsupported: str = ""
    """Why the program is not one cycle of intervals that can be re-timed."""
    coordinated: bool = False
    """Whether an actuated or NEMA controller holds its cycle and offset by its own logic."""
    schedule: Schedule | None = None
    """For a signal that changes program by time of day. The other fields describe the scenario's first program."""
    gap_s: float | None = None
    lead_s: float | None = None
    """An actuated program's own detector settings, as in `Actuation`."""
    rings: RingProgram | None = None
    """Set for a ring-barrier controller."""

    @property
    def is_fixed_time(self) -> bool:
        """Whether a `Timeline` determines every state that it displays."""
        return self.kind == "static" and not self.unsupported

    @property
    def is_actuated(self) -> bool:
        return self.kind in ACTUATED_KINDS

    @cached_property
    def timing(self) -> Timing:
        durations_s = tuple(interval.duration_s for interval in self.phases)
        if not self.is_actuated:
            return Timing(durations_s, self.offset_s)
        lower = tuple(interval.duration_s if interval.min_s is None else interval.min_s for interval in self.phases)
        upper = tuple(interval.duration_s if interval.max_s is None else interval.max_s for interval in self.phases)
        ends_s = zip(self.phases, accumulate(durations_s), strict=True)
        windows_s = tuple(each.window_s or (end_s, end_s) for each, end_s in ends_s) if self.coordinated else None
        return Timing(durations_s, self.offset_s, Actuation(lower, upper, self.gap_s, self.lead_s, windows_s))


@dataclass(frozen=True)
class ProgramSwitch:
    time_s: float
    program_id: str
    program: Program
    switch_phase: int = 0
    """The index, in running order, of the interval at which a deferred switch enters or leaves this program."""


@dataclass(frozen=True)
class Schedule:
    """Program switches that repeat every `period_s` of local time, sorted by time."""

    switches: tuple[ProgramSwitch, ...]
    period_s: float
    deferred: bool = False
    """Whether a switch waits for the active program's `switch_phase`."""

    def get_switch(self, local_s: float) -> ProgramSwitch:
        """The switch in force at `local_s`. Before a period's first switch, that is the previous period's last."""
        return self.switches[bisect_right(self.switches, local_s % self.period_s, key=attrgetter("time_s")) - 1]


@dataclass(frozen=True)
class Signal:
    """A program with the limits that every plan must respect. An interval whose two limits are equal is fixed."""

    program: Program
    shortest_s: tuple[float, ...]
    longest_s: tuple[float, ...]
    cycle_range_s: tuple[int, int]
    locked: str = ""
    """Why no plan may change this signal."""
    warnings: tuple[str, ...] = ()
    keep_order: bool = False
    """Whether no policy may skip a stage."""
    split_ranges_s: tuple[tuple[int, int, int], ...] = ()
    """For a ring-barrier controller that is not locked: each phase's number, and its shortest and longest split."""

    @cached_property
    def split_range_by_phase(self) -> dict[int, tuple[int, int]]:
        return {number: (min_s, max_s) for number, min_s, max_s in self.split_ranges_s}

    @property
    def id(self) -> str:
        return self.program.signal

    @property
    def installed(self) -> Timing:
        return self.program.timing

    @cached_property
    def adjustable(self) -> tuple[int, ...]:
        """The indices of the intervals whose duration a plan can change."""
        limits = zip(self.shortest_s, self.longest_s, strict=True)
        return tuple(interval for interval, (lower, upper) in enumerate(limits) if upper > lower)

    def compute_splits_s(self, durations_s: tuple[float, ...]) -> list[float]:
        """Each adjustable green together with the fixed intervals that follow it, as a controller counts them."""
        ends = [*self.adjustable[1:], self.adjustable[0] + len(durations_s)]
        two_cycles_s = durations_s * 2
        return [round(sum(two_cycles_s[first:end]), 3) for first, end in zip(self.adjustable, ends, strict=True)]

    @cached_property
    def base_durations_s(self) -> tuple[float, ...]:
        """The shortest durations whose splits are whole seconds. Plans add whole seconds to these."""
        base_durations_s = list(self.shortest_s)
        if self.adjustable:
            for interval, split_s in zip(self.adjustable, self.compute_splits_s(self.shortest_s), strict=True):
                base_durations_s[interval] = round(base_durations_s[interval] + -split_s % 1, 3)
        return tuple(base_durations_s)

    @cached_property
    def slack_s(self) -> tuple[int, ...]:
        """The whole seconds that a plan can add to each base duration."""
        limits_s = zip(self.base_durations_s, self.longest_s, strict=True)
        return tuple(max(0, int(longest_s - base_s)) for base_s, longest_s in limits_s)


def build_extendable_signal(program: Program) -> Signal:
    """The limits within which a locked program returns to its offset: greens are extended, and never shortened."""
    durations_s, cycle_s = program.timing.durations_s, math.ceil(program.timing.cycle_s)
    longest_s = tuple(interval.duration_s + (0 if interval.is_clearance else cycle_s) for interval in program.phases)
    return Signal(program, durations_s, longest_s, (cycle_s, cycle_s))
