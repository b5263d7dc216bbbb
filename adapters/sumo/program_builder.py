"""Builds the SUMO `tlLogic` element that runs a timing."""

import xml.etree.ElementTree as ET
from dataclasses import asdict, replace
from operator import attrgetter

from graphtsc.adapters.sumo.nema import set_pattern
from graphtsc.adapters.sumo.program_parser import GAP_PARAMETERS, STEERING_PREFIX, WINDOW_ATTRIBUTES, convert_offset
from graphtsc.networks.signal import NO_MAXIMUM_S, Actuation, Adaptation, Program, Timing

COORDINATION_PARAMETERS = ("coordinated", "cycleTime")


def build_tl_logic(program: Program, timing: Timing, begin_s: float) -> ET.Element:
    """The installed definition, with only the attributes that `timing` changes, for a run that starts at `begin_s`."""
    logic = ET.fromstring(program.definition)
    _set_adaptation(logic, timing.adaptation)
    if replace(timing, adaptation=None) == program.timing:
        return logic
    if program.rings and timing.rings:
        set_pattern(logic, program.rings, timing.rings)
        return logic
    elements = logic.findall("phase")
    running = [replace(each, duration_s=d) for each, d in zip(program.phases, timing.durations_s, strict=True)]
    offset_s = convert_offset(timing.offset_s, begin_s, running, sorted(running, key=attrgetter("index")))
    logic.set("offset", f"{offset_s:.10g}")
    for interval in running:
        elements[interval.index].set("duration", f"{interval.duration_s:.10g}")
        if interval.max_s is not None and interval.max_s < interval.duration_s:
            elements[interval.index].set("maxDur", f"{interval.duration_s:.10g}")
    if timing.actuation:
        _set_actuation(logic, program, timing, timing.actuation)
    return logic


def _set_adaptation(logic: ET.Element, adaptation: Adaptation | None) -> None:
    """The installed program may be an earlier export, whose steering no longer applies."""
    for parameter in logic.findall("param"):
        if parameter.get("key", "").startswith(STEERING_PREFIX):
            logic.remove(parameter)
    for name, value in asdict(adaptation).items() if adaptation else ():
        if text := " ".join(f"{number:.10g}" for number in (value if isinstance(value, tuple) else [value])):
            ET.SubElement(logic, "param", key=STEERING_PREFIX + name, value=text)


def _set_actuation(logic: ET.Element, program: Program, timing: Timing, actuation: Actuation) -> None:
    elements = logic.findall("phase")
    if not program.is_actuated:
        logic.set("type", "actuated")
    for index, interval in enumerate(program.phases):
        attributes = elements[interval.index].attrib
        for key in ("minDur", "maxDur", *WINDOW_ATTRIBUTES):
            attributes.pop(key, None)
        if attributes.get("next"):  # A static logic follows the first entry, but an actuated one would choose.
            attributes["next"] = str(program.phases[(index + 1) % len(elements)].index)
        if actuation.min_s[index] < actuation.max_s[index]:
            attributes["minDur"] = f"{actuation.min_s[index]:.10g}"
            if actuation.max_s[index] < NO_MAXIMUM_S:
                attributes["maxDur"] = f"{actuation.max_s[index]:.10g}"
            if actuation.windows_s:
                for key, end_s in zip(WINDOW_ATTRIBUTES, actuation.windows_s[index], strict=True):
                    attributes[key] = f"{end_s:.10g}"
    parameters = {}
    if actuation.coordinated:
        logic.set("offset", f"{timing.offset_s:.10g}")  # Windows count from the offset, in running order.
        parameters = {"coordinated": "true", "cycleTime": f"{timing.cycle_s:.10g}"}
    gaps_s = dict(zip(GAP_PARAMETERS, (actuation.gap_s, actuation.lead_s), strict=True))
    parameters |= {key: f"{value_s:.10g}" for key, value_s in gaps_s.items() if value_s is not None}
    for parameter in logic.findall("param"):
        if parameter.get("key") in (*COORDINATION_PARAMETERS, *parameters):
            logic.remove(parameter)
    logic.extend(ET.Element("param", key=key, value=value) for key, value in parameters.items())
