"""Parses a SUMO `tlLogic` element into a `Program`."""

import math
import xml.etree.ElementTree as ET
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from itertools import accumulate
from typing import Any

from graphtsc.adapters.sumo import xmlfile
from graphtsc.adapters.sumo.nema import parse_rings
from graphtsc.networks.signal import ACTUATED_KINDS, NO_MAXIMUM_S, Adaptation, Interval, Program

WINDOW_ATTRIBUTES = ("earliestEnd", "latestEnd")
GAP_PARAMETERS = ("max-gap", "detector-gap")
STEERING_PREFIX = "graphtsc.adaptive."
"""With the name of a field of `Adaptation`, the key of a parameter that SUMO ignores."""
OFF_INTERVALS = (Interval(0, "O", 60),)


def read_parameters(element: ET.Element) -> dict[str, str]:
    return {parameter.get("key", ""): parameter.get("value", "") for parameter in element.findall("param")}


def parse_program(element: ET.Element, begin_s: float) -> Program:
    elements, kind, parameters = element.findall("phase"), element.get("type", "static"), read_parameters(element)
    phases = [_parse_interval(index, phase, kind) for index, phase in enumerate(elements)]
    if uneven := [phase.index for phase in phases if len(phase.state) != len(phases[0].state)]:
        raise ValueError(f"phase {uneven[0]} needs a state as long as the others")
    offset = element.get("offset", "0")
    if not math.isfinite(offset_s := begin_s if offset == "begin" else xmlfile.parse_seconds(offset)):
        raise ValueError(f"offset {offset!r} is not finite")
    element.tail = None
    program = Program(element.get("id", ""), kind, tuple(phases), 0, ET.tostring(element, "unicode"))
    if not phases or element.get("programID") == "off":
        return replace(program, phases=OFF_INTERVALS, unsupported="it is switched off")
    if kind == "NEMA":
        return _fit_nema_cycle(program, element, parameters, offset_s)
    successors = [
        [int(n) for n in phase.get("next", "").split() if int(n) >= 0] or [(i + 1) % len(elements)]
        for i, phase in enumerate(elements)
    ]
    if any(successor >= len(phases) for indices in successors for successor in indices):
        raise ValueError("`next` names a phase that does not exist")
    order = {(index := 0): None}
    while (index := successors[index][0]) not in order:
        order[index] = None
    if kind != "static" and any(len(indices) > 1 for indices in successors):
        return replace(program, unsupported="it chooses between phases as it runs")
    if index != 0 or len(order) < len(phases):
        return replace(program, unsupported="`next` leaves some of its phases out of the cycle")
    if kind == "delay_based" and list(order) != sorted(order):
        return replace(program, unsupported="it has `next`, which SUMO's delay_based logic ignores")
    program = replace(program, unsupported=_find_unmodelled_feature(element, parameters))
    if program.is_actuated:
        gap_s, lead_s = (
            xmlfile.parse_seconds(parameters[key]) if key in parameters else None for key in GAP_PARAMETERS
        )
        program = replace(program, gap_s=gap_s, lead_s=lead_s)
    running = tuple(phases[index] for index in order)
    if program.is_actuated and xmlfile.parse_flag(parameters.get("coordinated", "")):
        cycle_s = xmlfile.parse_seconds(parameters.get("cycleTime", str(program.timing.cycle_s)))
        weights = [0 if phase.is_clearance else phase.duration_s for phase in running]
        unsupported = "it is actuated and coordinated, with a cycle of its own"
        running = _fit_cycle(running, weights, cycle_s)
        return replace(program, phases=running, offset_s=offset_s % cycle_s, coordinated=True, unsupported=unsupported)
    return replace(program, phases=running, offset_s=convert_offset(offset_s, begin_s, phases, running))


def parse_adaptation(program: Program) -> Adaptation | None:
    """The steering in an exported program. `Program.timing` omits it, because SUMO runs only the base plan."""
    parameters, values = read_parameters(ET.fromstring(program.definition)), dict[str, Any]()
    for field in fields(Adaptation):
        if (text := parameters.get(key := STEERING_PREFIX + field.name)) is not None:
            try:
                values[field.name] = tuple(map(float, text.split())) if field.default == () else float(text)
            except ValueError:
                raise ValueError(f"param {key} is not numeric: {text[:60]!r}") from None
    return Adaptation(**values) if values else None


def _parse_interval(index: int, element: ET.Element, kind: str) -> Interval:
    """An actuated logic ignores `duration`, except as the default of `minDur` and `maxDur`. A static one runs it."""
    duration_s, (min_s, max_s) = xmlfile.parse_seconds(element.get("duration", "")), _read_limits(element)
    if not 0.001 <= duration_s < math.inf:
        raise ValueError(f"phase {index} needs a positive duration")
    phase = Interval(index, element.get("state", ""), duration_s, min_s, max_s)
    if kind not in ACTUATED_KINDS:
        return phase
    min_s, max_s = _resolve_limits(element)
    min_s = max(min_s, 1)  # SUMO displays an actuated phase for at least a second.
    max_s = min(max(min_s, max_s), NO_MAXIMUM_S)
    duration_s = min_s if phase.is_clearance else min(max(duration_s, min_s), max_s)
    earliest, latest = (element.get(key) for key in WINDOW_ATTRIBUTES)
    window_s = (xmlfile.parse_seconds(earliest), xmlfile.parse_seconds(latest)) if earliest and latest else None
    return Interval(index, phase.state, duration_s, min_s, max_s, window_s)


def _read_limits(phase: ET.Element) -> tuple[float | None, float | None]:
    min_s, max_s = (xmlfile.parse_seconds(text) if (text := phase.get(key)) else None for key in ("minDur", "maxDur"))
    if not math.isfinite((min_s or 0) + (max_s or 0)):
        raise ValueError("minDur and maxDur must be finite")
    return min_s, max_s


def _resolve_limits(phase: ET.Element) -> tuple[float, float]:
    """`minDur` and `maxDur`, with SUMO's defaults."""
    duration_s, (min_s, max_s) = xmlfile.parse_seconds(phase.get("duration", "")), _read_limits(phase)
    default_max_s = duration_s if min_s is None else NO_MAXIMUM_S
    return duration_s if min_s is None else min_s, default_max_s if max_s is None else max_s


def _find_unmodelled_feature(element: ET.Element, parameters: Mapping[str, str]) -> str:
    """Why a plan's limits would not determine this program's greens, or an empty string."""
    phases = element.findall("phase")
    attributes = {key for phase in phases for key, value in phase.attrib.items() if value}
    features = {child.tag for child in element} | attributes | {key.partition(":")[0] for key in parameters}
    rules = {"condition", "assignment", "function", "earlyTarget", "finalTarget", "linkMinDur", "linkMaxDur"}
    if element.get("type") in ACTUATED_KINDS:
        if any(not 0 <= min_s <= max_s for min_s, max_s in map(_resolve_limits, phases)):
            return "a phase's minDur is negative or above its maxDur"
        rules.update(WINDOW_ATTRIBUTES)
        if xmlfile.parse_flag(parameters.get("extendMaxDur", "")):
            rules.add("extendMaxDur")
    return f"it has switching rules of its own ({', '.join(sorted(result))})" if (result := features & rules) else ""


def _fit_nema_cycle(program: Program, element: ET.Element, parameters: Mapping[str, str], offset_s: float) -> Program:
    """NEMA ignores `duration`, and its rings run concurrently."""
    rings = parse_rings(element, parameters, offset_s)
    timing = rings.timing
    splits_s = [timing.split_by_phase[int(phase.get("name", ""))] for phase in element.findall("phase")]
    phases = [replace(phase, duration_s=split_s) for phase, split_s in zip(program.phases, splits_s, strict=True)]
    fitted = _fit_cycle(phases, splits_s, timing.cycle_s)
    offset_s %= timing.cycle_s
    return replace(program, phases=fitted, offset_s=offset_s, coordinated=timing.is_coordinated, rings=rings)


def _fit_cycle(phases: Sequence[Interval], weights: Sequence[float], cycle_s: float) -> tuple[Interval, ...]:
    """Nominal durations that sum to `cycle_s`. The difference is distributed in proportion to `weights`."""
    difference_s = cycle_s - sum(phase.duration_s for phase in phases)
    if not (sum(weights) > 0 and -sum(weights) < difference_s < math.inf):
        raise ValueError(f"its cycle of {cycle_s:g} s leaves no green time")
    shifts_s = [round(difference_s * total / sum(weights), 3) for total in accumulate(weights, initial=0)]
    return tuple(
        replace(phase, duration_s=round(phase.duration_s + shifts_s[index + 1] - shifts_s[index], 3))
        for index, phase in enumerate(phases)
    )


def _compute_starts_s(intervals: Sequence[Interval]) -> dict[int, float]:
    starts_s = accumulate((interval.duration_s for interval in intervals), initial=0.0)
    return {interval.index: start_s for interval, start_s in zip(intervals, starts_s, strict=False)}


def convert_offset(offset_s: float, begin_s: float, source: Sequence[Interval], target: Sequence[Interval]) -> float:
    """The offset at which the order `target` is at the same point at `begin_s` as the order `source` is at `offset_s`.

    SUMO finds its initial phase in file order and then follows `next`, so the two orders have different offsets.
    """
    source_starts_s, target_starts_s = _compute_starts_s(source), _compute_starts_s(target)
    cycle_s = round(sum(interval.duration_s for interval in source), 3)
    position_s = (begin_s - offset_s) % cycle_s
    index = [index for index, start_s in source_starts_s.items() if start_s <= position_s][-1]
    return round((offset_s + source_starts_s[index] - target_starts_s[index]) % cycle_s, 3)
