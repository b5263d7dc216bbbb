"""The two forms in which SUMO runs a Synchro controller, and their conversion back to Synchro's timing.

SUMO's NEMA logic has phases 1 to 8, in two rings with two barrier groups of up to two phases each. Any other
controller becomes a fixed-time program with an interval between each two changes of indication.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from graphtsc.adapters.utdf.controllers import Controller, extend_to_barriers, wrap_time
from graphtsc.adapters.utdf.force_offs import allow_late_starts
from graphtsc.networks.rings import (
    PhaseSequence,
    RingProgram,
    RingTiming,
    compute_reference_s,
    compute_ring_cycle_s,
    compute_starts_s,
)
from graphtsc.networks.signal import Timing

type Indication = Literal["green", "yellow", "red"]


@dataclass(frozen=True)
class PhaseInterval:
    duration_s: float
    indications: dict[int, Indication]
    """Of the phases whose split contains this interval."""

    @property
    def is_green(self) -> bool:
        return all(indication == "green" for indication in self.indications.values())


def build_ring_program(controller: Controller, notes: list[str]) -> RingProgram | None:
    """None if SUMO's NEMA logic cannot run `controller`."""
    if not (sequence := _fit_sequence(controller)):
        return None
    references = controller.reference_phases
    coordinated = tuple(next((number for number in ring if number in references), ring[-1]) for ring in sequence[0])
    pattern = replace(controller.timing, sequence=sequence)
    phases = tuple(controller.phases.values())
    program = RingProgram(phases, coordinated, pattern, has_fixed_force_offs=controller.has_fixed_force_offs)
    if not pattern.is_coordinated:
        return program
    offset_s = pattern.offset_s + controller.starts_s[sequence[0][0][0]] + compute_reference_s(program, pattern)
    program = replace(program, timing=replace(pattern, offset_s=wrap_time(offset_s, pattern.cycle_s)))
    return replace(program, timing=allow_late_starts(program, notes))


def _fit_sequence(controller: Controller) -> PhaseSequence | None:
    """A barrier group that has only one ring runs its phases in both."""
    sequence = controller.timing.sequence
    if max(controller.phases) > 8 or len(controller.phases) < 2:
        return None
    if len(sequence) == 2 and all(len(group) <= 2 and max(map(len, group)) <= 2 for group in sequence):
        return tuple((group[0], group[-1]) for group in sequence)
    order = tuple(number for group in sequence for number in group[0])
    if len(order) < len(controller.phases) or len(order) > 4:
        return None
    # With a single ring, barriers constrain nothing, so they can be anywhere.
    main_count = (len(order) + 1) // 2
    first = order.index(controller.reference_phases[0]) + 1 - main_count
    order = order[first:] + order[:first]
    return tuple((ring, ring) for ring in (order[:main_count], order[main_count:]))


def convert_ring_program(controller: Controller, program: RingProgram) -> tuple[RingTiming, dict[int, int]]:
    """The timing of `program` in the conventions of `Controller.timing`, and each phase's BRP."""
    pattern, positions = program.timing, dict(controller.positions)
    installed = _fit_sequence(controller) or ()
    if [list(map(set, group)) for group in installed] != [list(map(set, group)) for group in pattern.sequence]:
        raise ValueError(f"its rings {pattern.sequence} are not those of the imported file")
    for before, after in zip(installed, pattern.sequence, strict=True):
        for old_ring, new_ring in zip(before, after, strict=True):
            positions |= {new: controller.positions[old] for old, new in zip(old_ring, new_ring, strict=True)}
    return replace(pattern, offset_s=pattern.offset_s - compute_reference_s(program, pattern)), positions


def build_intervals(controller: Controller) -> list[PhaseInterval]:
    """One cycle in which every phase runs its split, from the start of the first barrier group."""
    splits_s = extend_to_barriers(controller.timing.sequence, controller.timing.split_by_phase)
    changes_s: dict[int, list[float]] = {}
    for number, start_s in compute_starts_s(controller.timing).items():
        phase, end_s = controller.phases[number], start_s + splits_s[number]
        times_s = start_s, end_s - phase.clearance_s, end_s - phase.red_s, end_s
        changes_s[number] = [round(time_s, 3) for time_s in times_s]
    intervals = []
    for begin_s, end_s in pairwise(sorted({time_s for times_s in changes_s.values() for time_s in times_s})):
        indications: dict[int, Indication] = {
            number: "green" if begin_s < yellow_s else "yellow" if begin_s < red_s else "red"
            for number, (green_s, yellow_s, red_s, next_s) in changes_s.items()
            if green_s <= begin_s < next_s
        }
        intervals.append(PhaseInterval(round(end_s - begin_s, 3), indications))
    return intervals


def convert_intervals(controller: Controller, timing: Timing) -> RingTiming | None:
    """The splits that `timing` gives to the intervals of `build_intervals`, or None if it changes nothing."""
    intervals, sequence = build_intervals(controller), controller.timing.sequence
    if len(intervals) != len(timing.durations_s):
        raise ValueError(f"it has {len(timing.durations_s)} intervals, and the imported file {len(intervals)}")
    installed = Timing(tuple(interval.duration_s for interval in intervals), controller.timing.offset_s)
    if replace(timing, adaptation=None) == installed:
        return None
    pairs = list(zip(intervals, timing.durations_s, strict=True))
    splits_s = {
        number: round(sum(duration_s for interval, duration_s in pairs if number in interval.indications), 3)
        for number in controller.phases
    }
    is_coordinated = not replace(timing, adaptation=None).runs_free
    cycle_s = compute_ring_cycle_s(sequence, splits_s)
    return RingTiming(sequence, tuple(splits_s.items()), cycle_s, timing.offset_s, is_coordinated)
