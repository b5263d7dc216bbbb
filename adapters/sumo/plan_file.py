"""Reads any file of signal programs for evaluation: one plan or a schedule, exported by this program or not."""

import xml.etree.ElementTree as ET
from collections.abc import Sequence
from pathlib import Path

from graphtsc.adapters.sumo import xmlfile
from graphtsc.adapters.sumo.program_parser import STEERING_PREFIX, read_parameters
from graphtsc.adapters.sumo.programs import SCHEDULE_TAGS, read_plan
from graphtsc.adapters.sumo.scenario import Scenario, _disable_outputs
from graphtsc.networks.errors import InputError
from graphtsc.networks.plan import Plan, UnsafePlanError
from graphtsc.networks.timeline import DAY_S
from graphtsc.networks.trial import ProgramFile

PLAN_TAGS = ("tlLogic", *SCHEDULE_TAGS, "inductionLoop", "e1Detector", "laneAreaDetector", "e2Detector")
RENAMED_PREFIX = "evaluated-"


def read_plan_file(path: Path, scenario: Scenario) -> Plan | ProgramFile:
    """A `Plan` if the file has adaptive signals, which SUMO cannot run itself. Otherwise its programs as written."""
    elements = list(xmlfile.read_elements(path))
    logics = [element for element in elements if element.tag == "tlLogic"]
    if unknown := [element.tag for element in elements if element.tag not in PLAN_TAGS]:
        raise InputError(f"{path}: <{unknown[0]}> is not part of a plan: give a SUMO additional file of <tlLogic>")
    if not elements and xmlfile.read_root(path).tag != "additional":
        raise InputError(f"{path}: has no <tlLogic>: give a SUMO additional file of signal programs")
    for logic in logics:
        if not (signal := scenario.network.signals.get(name := logic.get("id", ""))):
            raise InputError(f"{path}: signal {name!r} is not in {scenario.source.name}")
        link_count = max((each.link_index + 1 for _, each in scenario.network.approaches[signal.id]), default=0)
        for index, phase in enumerate(logic.iter("phase")):
            if (length := len(phase.get("state", ""))) < link_count:
                raise InputError(f"{path}: signal {name!r}: phase {index} has {length} states for {link_count} links")
    if any(key.startswith(STEERING_PREFIX) for logic in logics for key in read_parameters(logic)):
        return read_plan(path, scenario.network, scenario.begin_s)
    try:
        switches_s = [xmlfile.parse_seconds(each.get("time", "")) for e in elements for each in e.iter("wautSwitch")]
    except ValueError as error:
        raise InputError(f"{path}: wautSwitch: {error}") from None
    is_complete = all(logic.find("phase") is not None for logic in logics)
    warnings = _find_rule_violations(path, scenario) if is_complete and not switches_s else ()
    _rename_definitions(elements)
    root = ET.Element("additional")
    root.extend(map(_disable_outputs, elements))
    signals = frozenset(logic.attrib["id"] for logic in logics)
    return ProgramFile(ET.tostring(root), signals, max(switches_s, default=0) > DAY_S, warnings)


def _find_rule_violations(path: Path, scenario: Scenario) -> tuple[str, ...]:
    """A plan that omits clearances has a low delay, so the results must not stand without this warning."""
    try:
        read_plan(path, scenario.network, scenario.begin_s)
    except (InputError, UnsafePlanError) as error:
        return (f"the plan is simulated as written, but fails the check of the timing rules: {error}",)
    return ()


def _rename_definitions(elements: Sequence[ET.Element]) -> None:
    """SUMO refuses a second program or WAUT with one id, and a plan is often an edited copy of the installed file."""
    programs = {each.get("programID") for each in elements if each.find("phase") is not None} - {None, "off"}
    wauts = {each.get("id") for each in elements if each.tag == "WAUT"} - {None}
    references = {
        "tlLogic": {"programID": programs},
        "WAUT": {"id": wauts, "startProg": programs},
        "wautSwitch": {"to": programs},
        "wautJunction": {"wautID": wauts},
    }
    for element in (each for parent in elements for each in parent.iter()):
        for key, defined in references.get(element.tag, {}).items():
            if element.get(key) in defined:
                element.set(key, RENAMED_PREFIX + element.attrib[key])
