"""A plan in a controller's phases, its check against the controller's limits, and its objects."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

from graphtsc.adapters.ntcip import objects as o
from graphtsc.adapters.ntcip.client import ControllerError
from graphtsc.adapters.ntcip.limits import ControllerLimits
from graphtsc.adapters.ntcip.objects import Oid, SplitMode
from graphtsc.networks.rings import Recall

MAX_SECONDS, TOLERANCE_S = 255, 0.01
RECALL_MODES = {"none": SplitMode.NONE, "minimum": SplitMode.MINIMUM_RECALL, "maximum": SplitMode.MAXIMUM_RECALL}


@dataclass(frozen=True)
class PhaseSplit:
    start_s: float
    """When its green starts in a cycle in which every phase takes its split. That cycle starts at the plan's offset."""
    split_s: float
    recall: Recall
    is_coordinated: bool
    installed_split_s: float


@dataclass(frozen=True)
class PhasePlan:
    phases: Mapping[int, PhaseSplit]
    cycle_s: float
    offset_s: float
    is_free: bool


def encode_pattern(plan: PhasePlan, limits: ControllerLimits, pattern: int, split_table: int) -> dict[Oid, int]:
    """Raises `ControllerError` if the plan breaks a limit. A free plan has a cycle of 0, and splits as maximums."""
    if plan.phases.keys() != limits.phases.keys():
        raise ControllerError(f"the plan has phases {sorted(plan.phases)}, and the controller {sorted(limits.phases)}")
    if violations := list(_find_violations(plan, limits)):
        raise ControllerError(f"the plan breaks the controller's limits: {'; '.join(violations)}")
    values: dict[Oid, int] = {
        (*o.CYCLE_TIME, pattern): 0 if plan.is_free else round(plan.cycle_s),
        (*o.OFFSET_TIME, pattern): 0 if plan.is_free else _compute_offset_s(plan, limits),
        (*o.SPLIT_NUMBER, pattern): split_table,
        (*o.SEQUENCE_NUMBER, pattern): _find_sequence_number(plan, limits),
    }
    for number, phase in plan.phases.items():
        mode = RECALL_MODES[phase.recall]
        if limits.phases[number].has_pedestrian_recall:  # The crossing may have no push button.
            is_maximum = phase.recall == "maximum"
            mode = SplitMode.MAXIMUM_AND_PEDESTRIAN_RECALL if is_maximum else SplitMode.PEDESTRIAN_RECALL
        values[*o.SPLIT_TIME, split_table, number] = round(phase.split_s)
        values[*o.SPLIT_MODE, split_table, number] = int(mode)
        values[*o.SPLIT_COORDINATED, split_table, number] = int(phase.is_coordinated and not plan.is_free)
    return values


def _is_encodable(seconds: float) -> bool:
    return abs(seconds - round(seconds)) < TOLERANCE_S and 0 < round(seconds) <= MAX_SECONDS


def _find_violations(plan: PhasePlan, limits: ControllerLimits) -> Iterator[str]:
    if not plan.is_free and not _is_encodable(plan.cycle_s):
        yield f"the cycle of {plan.cycle_s:g} s is not a whole number up to {MAX_SECONDS}"
    if not plan.is_free and not any(phase.is_coordinated for phase in plan.phases.values()):
        yield "no phase is coordinated"
    for number, phase in plan.phases.items():
        limit, subject = limits.phases[number], f"phase {number} has a split of {phase.split_s:g} s"
        clearance_s = limit.yellow_s + limit.red_s
        pedestrian_s = limit.pedestrian_s + clearance_s
        if not limit.has_pedestrian_recall:  # An installed split may rely on a push button to extend it.
            pedestrian_s = min(pedestrian_s, phase.installed_split_s)
        if not _is_encodable(phase.split_s):
            yield f"{subject}, which is not a whole number up to {MAX_SECONDS}"
        elif phase.split_s + TOLERANCE_S < limit.min_green_s + clearance_s:
            yield f"{subject}, and its minimum green and clearances need {limit.min_green_s + clearance_s:g} s"
        elif limit.pedestrian_s and phase.split_s + TOLERANCE_S < pedestrian_s:
            yield f"{subject}, and its pedestrian times and clearances need {pedestrian_s:g} s"
        has_maximum = not plan.is_free and not phase.is_coordinated
        if has_maximum and limit.max_green_s is not None and phase.split_s - clearance_s >= limit.max_green_s + 1:
            yield f"{subject}, and its maximum green is {limit.max_green_s} s"
    for (number, first), (other, second) in combinations(plan.phases.items(), 2):
        lag_s = (second.start_s - first.start_s) % plan.cycle_s
        overlaps = lag_s + TOLERANCE_S < first.split_s or plan.cycle_s - lag_s + TOLERANCE_S < second.split_s
        if overlaps and other not in limits.phases[number].concurrent_phases:
            yield f"phases {number} and {other} run together, but are not concurrent"


def _find_sequence_number(plan: PhasePlan, limits: ControllerLimits) -> int:
    """The sequence table is never written, so it must have the plan's order."""
    order = sorted(plan.phases, key=lambda number: plan.phases[number].start_s % plan.cycle_s)
    rings = sorted({phase.ring for phase in limits.phases.values()})
    expected = [bytes(number for number in order if limits.phases[number].ring == ring) for ring in rings]
    for number, sequence in limits.sequences.items():
        actual = [bytes(phase for phase in ring if phase in plan.phases) for ring in sequence]
        if all(len(a) == len(e) and e in a + a for a, e in zip(actual, expected, strict=True)):
            return number
    raise ControllerError(f"none of its sequences has the phase order {[list(ring) for ring in expected]}")


def _compute_offset_s(plan: PhasePlan, limits: ControllerLimits) -> int:
    """The offset of the controller's own reference point, to the nearest second."""
    position, _, event = limits.offset_reference.partition(" ")
    times_s = []
    for number, phase in plan.phases.items():
        if phase.is_coordinated:
            yellow_end_s = phase.start_s + phase.split_s - limits.phases[number].red_s
            green_end_s = yellow_end_s - limits.phases[number].yellow_s
            times_s.append({"green start": phase.start_s, "green end": green_end_s, "yellow end": yellow_end_s}[event])
    return round(plan.offset_s + (min if position == "first" else max)(times_s)) % round(plan.cycle_s)
