"""The controllers of [Timeplans] and [Phases]: reading them, and writing a new timing into their records."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

from graphtsc.adapters.utdf.document import Document, NodeRecords
from graphtsc.networks.rings import PhaseSequence, Recall, RingPhase, RingTiming, compute_ring_cycle_s, compute_starts_s

RECALLS: tuple[Recall, ...] = ("none", "minimum", "minimum", "maximum", "minimum")
PEDESTRIAN_RECALLS, MAXIMUM_RECALL = (2, 4), 3
TOLERANCE_S = 0.15
"""Synchro rounds each time to a tenth of a second."""


class ControlType(IntEnum):
    PRETIMED = 0
    ACTUATED = 1
    SEMI_ACTUATED = 2
    COORDINATED = 3


class ReferencePoint(IntEnum):
    LAST_GREEN = 0
    YELLOW = 1
    RED = 2
    FIRST_GREEN = 3
    PEDESTRIAN_CLEARANCE = 4


class UnusableControllerError(ValueError):
    """The records of a controller are well-formed, but do not describe a timing."""


@dataclass(frozen=True)
class Controller:
    id: int
    nodes: tuple[int, ...]
    control_type: ControlType
    phases: Mapping[int, RingPhase]
    """Their `state` is empty."""
    positions: Mapping[int, int]
    """Each phase's BRP: the digits of its barrier, ring and position."""
    reference_phases: tuple[int, ...]
    reference_point: ReferencePoint
    has_fixed_force_offs: bool
    timing: RingTiming
    """The first barrier group has the reference phases, and `offset_s` is the start of that group."""

    @cached_property
    def starts_s(self) -> dict[int, float]:
        return compute_starts_s(self.timing)

    def compute_yield_s(self, number: int) -> float:
        """The start of a phase's yellow, counted like `starts_s`."""
        return self.starts_s[number] + self.timing.split_by_phase[number] - self.phases[number].clearance_s

    @property
    def reference_s(self) -> float:
        """The point that Synchro's offset refers to, counted like `starts_s`."""
        phases = [self.phases[number] for number in self.reference_phases]
        match self.reference_point:
            case ReferencePoint.LAST_GREEN:
                return max(self.starts_s[phase.number] for phase in phases)
            case ReferencePoint.FIRST_GREEN:
                return min(self.starts_s[phase.number] for phase in phases)
            case ReferencePoint.YELLOW:
                return min(self.compute_yield_s(phase.number) for phase in phases)
            case ReferencePoint.RED:
                return min(self.compute_yield_s(phase.number) + phase.yellow_s for phase in phases)
            case ReferencePoint.PEDESTRIAN_CLEARANCE:
                return min(self.compute_yield_s(phase.number) - phase.pedestrian_clearance_s for phase in phases)


def wrap_time(time_s: float, cycle_s: float) -> float:
    return round(round(time_s, 3) % cycle_s, 3)


def read_controller(document: Document, node: int, notes: list[str]) -> Controller:
    """Appends to `notes` what it had to repair."""
    plan, records = (document.sections[name].get_records(node) for name in ("Timeplans", "Phases"))
    if not plan.get_text("Control Type"):
        raise UnusableControllerError("[Timeplans] has no Control Type for it")
    control_type = ControlType(plan.get_integer("Control Type", allowed=range(4)))
    phases, splits_s, positions = {}, {}, {}
    for column in document.sections["Phases"].columns:
        if re.fullmatch(r"D[1-9]\d?", column) and (max_green_s := records.get_number("MaxGreen", column)):
            phase = phases[int(column[1:])] = _read_phase(records, column)
            if max_green_s < phase.min_green_s:
                notes.append(f"phase {phase.number}: MaxGreen is raised to its minimum of {phase.min_green_s:g} s")
            splits_s[phase.number] = round(max(max_green_s, phase.min_green_s) + phase.clearance_s, 3)
            positions[phase.number] = _read_position(records, phase.number)
    if not phases:
        raise UnusableControllerError("[Phases] has no phase with a MaxGreen for it")
    if len(set(positions.values())) < len(positions):
        raise UnusableControllerError("two of its phases have the same BRP")
    references = [
        number for number in divmod(plan.get_integer("Reference Phase", default=206), 100) if number in phases
    ]
    if not references:
        references = [min(phases, key=positions.__getitem__)]
        notes.append(f"its Reference Phase is not in use, so the offset refers to phase {references[0]}")
    sequence = _build_sequence(positions, references[0])
    references = [number for number in references if any(number in ring for ring in sequence[0])]
    recalled = {ControlType.PRETIMED: list(phases), ControlType.SEMI_ACTUATED: references}.get(control_type, [])
    phases |= {number: replace(phases[number], recall="maximum") for number in recalled}
    if is_coordinated := control_type in (ControlType.PRETIMED, ControlType.COORDINATED):
        _fit_splits(sequence, splits_s, phases, references, plan.get_number("Cycle Length"), notes)
    cycle_s = compute_ring_cycle_s(sequence, splits_s)
    timing = RingTiming(sequence, tuple(sorted(splits_s.items())), cycle_s, 0, is_coordinated)
    other_nodes = (plan.get_integer(f"Node {index}") for index in range(8))
    controller = Controller(
        node,
        tuple(dict.fromkeys([node, *filter(None, other_nodes)])),
        control_type,
        dict(sorted(phases.items())),
        positions,
        tuple(references),
        ReferencePoint(plan.get_integer("Referenced To", allowed=range(5))),
        control_type == ControlType.PRETIMED or any(records.get_number("InhibitMax", f"D{n}") for n in phases),
        timing,
    )
    if not is_coordinated:
        return controller
    return replace(controller, timing=replace(timing, offset_s=_read_offset(controller, plan, records, notes)))


def _read_phase(records: NodeRecords, column: str) -> RingPhase:
    names = "MinGreen", "Yellow", "AllRed", "VehExt", "Walk", "DontWalk"
    min_s, yellow_s, red_s, passage_s, walk_s, clearance_s = (records.get_number(name, column) for name in names)
    if not yellow_s and not records.get_text("Yellow", column):
        raise UnusableControllerError(f"its phase {column[1:]} has no Yellow")
    recall = records.get_integer("Recall", column, allowed=range(len(RECALLS)))
    min_s = max(min_s, 1, walk_s + clearance_s if recall in PEDESTRIAN_RECALLS else 0)
    return RingPhase(int(column[1:]), "", min_s, yellow_s, red_s, passage_s, RECALLS[recall], walk_s, clearance_s)


def _read_position(records: NodeRecords, number: int) -> int:
    """Phases 1 to 8 default to the standard dual ring."""
    index = number - 1
    standard = 111 + 100 * (index // 2 % 2) + 10 * (index // 4) + index % 2
    if number > 8 and not records.get_text("BRP", f"D{number}"):
        raise UnusableControllerError(f"its phase {number} has no BRP")
    return records.get_integer("BRP", f"D{number}", standard, range(111, 1000))


def _build_sequence(positions: Mapping[int, int], reference: int) -> PhaseSequence:
    """Starts with the barrier group of the phase `reference`. A group lists only the rings that have phases in it."""
    groups: dict[int, dict[int, list[int]]] = {}
    first_barrier = positions[reference] // 100
    for number in sorted(positions, key=lambda number: (positions[number] // 100 < first_barrier, positions[number])):
        groups.setdefault(positions[number] // 100, {}).setdefault(positions[number] // 10, []).append(number)
    return tuple(tuple(map(tuple, rings.values())) for rings in groups.values())


def extend_to_barriers(sequence: PhaseSequence, splits_s: Mapping[int, float]) -> dict[int, float]:
    """The splits with which the rings meet at each barrier: the last phase of a shorter ring is extended."""
    extended_s = dict(splits_s)
    for group in sequence:
        group_s = compute_ring_cycle_s((group,), splits_s)
        extended_s |= {ring[-1]: round(group_s - sum(splits_s[number] for number in ring[:-1]), 3) for ring in group}
    return extended_s


def _fit_splits(
    sequence: PhaseSequence,
    splits_s: dict[int, float],
    phases: Mapping[int, RingPhase],
    references: list[int],
    cycle_s: float,
    notes: list[str],
) -> None:
    """Make the rings meet at each barrier, and fill `cycle_s` by changing the reference phases."""
    splits_s |= extend_to_barriers(sequence, splits_s)
    total_s = compute_ring_cycle_s(sequence, splits_s)
    flexible = [next((number for number in ring if number in references), ring[-1]) for ring in sequence[0]]
    fitted_s = {number: round(splits_s[number] + cycle_s - total_s, 3) for number in flexible}
    outcome = f"so the cycle is {total_s:g} s"
    if all(fitted_s[number] >= phases[number].min_green_s + phases[number].clearance_s for number in flexible):
        splits_s |= fitted_s
        outcome = "so the reference phases take the difference"
    if abs(cycle_s - total_s) > TOLERANCE_S:
        notes.append(f"its splits sum to {total_s:g} s and its Cycle Length is {cycle_s:g} s, {outcome}")


def _read_offset(controller: Controller, plan: NodeRecords, records: NodeRecords, notes: list[str]) -> float:
    cycle_s, number = controller.timing.cycle_s, controller.reference_phases[0]
    offset_s = plan.get_number("Offset") - controller.reference_s
    if records.get_text("Start", f"D{number}"):
        start_s = records.get_number("Start", f"D{number}") - controller.starts_s[number]
        if not plan.get_text("Offset"):
            offset_s = start_s
        elif TOLERANCE_S < (start_s - offset_s) % cycle_s < cycle_s - TOLERANCE_S:
            notes.append(f"the Start of phase {number} disagrees with its Offset, which is used")
    return wrap_time(offset_s, cycle_s)


def write_timing(document: Document, installed: Controller, timing: RingTiming, positions: Mapping[int, int]) -> None:
    """Change every record that depends on the timing. `timing` follows the conventions of `Controller.timing`."""
    plan, records = (document.sections[name].nodes[installed.id] for name in ("Timeplans", "Phases"))
    controller, cycle_s = replace(installed, timing=timing), timing.cycle_s
    if timing.is_coordinated != installed.timing.is_coordinated:
        control_type = ControlType.COORDINATED if timing.is_coordinated else ControlType.ACTUATED
        plan.set_number("Control Type", "DATA", control_type)
        for phase in installed.phases.values():
            if phase.recall == "maximum":  # The old control type may have implied it.
                records.set_number("Recall", f"D{phase.number}", MAXIMUM_RECALL)
    offset_s = wrap_time(timing.offset_s + controller.reference_s, cycle_s) if timing.is_coordinated else 0
    plan.set_number("Cycle Length", "DATA", cycle_s)
    plan.set_number("Offset", "DATA", offset_s)
    if offset_s and plan.get_number("Master"):
        plan.set_number("Master", "DATA", 0)  # Synchro keeps a master's offset at 0.
    for number, phase in controller.phases.items():
        column, split_s = f"D{number}", timing.split_by_phase[number]
        records.set_number("BRP", column, positions[number])
        records.set_number("MaxGreen", column, split_s - phase.clearance_s)
        if records.get_text("ActGreen", column):
            records.set_number("ActGreen", column, split_s - phase.clearance_s)
        start_s, yield_s = controller.starts_s[number], controller.compute_yield_s(number)
        times_s = {"Start": start_s, "End": start_s + split_s, "Yield": yield_s}
        for name, time_s in (times_s | {"Yield170": yield_s - phase.pedestrian_clearance_s}).items():
            local_s = time_s - controller.reference_s
            records.set_number(name, column, wrap_time(local_s + offset_s, cycle_s))
            if name != "End":
                records.set_number(f"Local{name}", column, wrap_time(local_s, cycle_s))
