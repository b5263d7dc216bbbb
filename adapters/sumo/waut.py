"""Builds `WAUT` elements, which switch a signal's programs by time."""

import xml.etree.ElementTree as ET
from collections.abc import Iterable
from dataclasses import replace

from graphtsc.adapters.sumo import xmlfile
from graphtsc.networks.signal import ProgramSwitch, Schedule

OVERRIDE_DELAY_S = 0.001
"""SUMO orders the switches of one step by their times, and displays only the program that the last one selects."""
UNREACHABLE_POINT_S = 0.001
"""A switch point between two steps. No deferred switch can leave a program that has it."""

type Switch = tuple[float, str]
"""A time and a `programID`."""


def repeat_switches(schedule: Schedule, period_s: float) -> list[ProgramSwitch]:
    """The switches in `period_s`, which is a multiple of the schedule's period."""
    starts_s = (index * schedule.period_s for index in range(round(period_s / schedule.period_s)))
    return [replace(switch, time_s=start_s + switch.time_s) for start_s in starts_s for switch in schedule.switches]


def set_switch_point(logic: ET.Element, point_s: float) -> None:
    """Set `GSP`, the time in the cycle at which a deferred switch enters or leaves the program."""
    for parameter in logic.findall("param[@key='GSP']"):
        logic.remove(parameter)
    ET.SubElement(logic, "param", key="GSP", value=f"{point_s:.10g}")


def is_exported_element(element: ET.Element) -> bool:
    """Whether a child of an additional file is part of an exported plan or schedule."""
    key = {"tlLogic": "programID", "WAUT": "id", "wautJunction": "wautID"}.get(element.tag, "")
    return element.get(key, "").startswith("graphtsc-")


def build_waut(
    waut_id: str, signal: str, start_program: str, switches: Iterable[Switch], period_s: float, **junction: str
) -> list[ET.Element]:
    """A `WAUT` and its `wautJunction`, which has the attributes `junction`. A `period_s` of 0 does not repeat."""
    waut = xmlfile.create_element("WAUT", id=waut_id, refTime=0, startProg=start_program)
    if period_s:
        waut.set("period", f"{period_s:.12g}")
    waut.extend(xmlfile.create_element("wautSwitch", time=f"{time_s:.12g}", to=to) for time_s, to in switches)
    return [waut, xmlfile.create_element("wautJunction", wautID=waut_id, junctionID=signal, **junction)]


def build_override(
    waut_id: str, signal: str, switches: Iterable[Switch], period_s: float, *, is_deferred: bool
) -> list[ET.Element]:
    """A `WAUT` that undoes each switch of an installed one in the same step, since no file can remove that one.

    `switches` has the installed times, each with the program that must continue.
    """
    delayed = [(time_s + OVERRIDE_DELAY_S, to) for time_s, to in sorted(set(switches))]
    junction = {"procedure": "GSP", "synchron": "true"} if is_deferred else {}
    return build_waut(f"{waut_id}-override", signal, delayed[0][1], delayed, period_s, **junction)
