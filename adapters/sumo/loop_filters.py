"""Induction loops that count only part of a lane's traffic, such as a bus-priority or bicycle loop."""

import xml.etree.ElementTree as ET
from collections.abc import Iterable, Sequence
from pathlib import Path

from graphtsc.adapters.sumo import xmlfile
from graphtsc.networks.demand import DEFAULT_TYPE

NON_MOTOR_CLASSES = ("pedestrian", "bicycle", "scooter", "wheelchair", "tram", "rail", "subway", "ship")
"""Prefixes of the vehicle classes that a count of all road traffic may leave out."""


def find_filtered_loops(loops: Sequence[ET.Element], demand_files: Iterable[Path]) -> set[str]:
    """The ids of the `loops` that count persons, one route, or fewer than all motor vehicle types in `demand_files`."""
    filtered = [loop for loop in loops if loop.get("nextEdges") or loop.get("detectPersons", "") not in ("", "none")]
    filtered_ids = {loop.get("id", "") for loop in filtered}
    if not (typed_loops := [loop for loop in loops if loop.get("vTypes", "").split()]):
        return filtered_ids
    classes = {DEFAULT_TYPE: "passenger", "DEFAULT_BIKETYPE": "bicycle"}
    distributions: dict[str, list[str]] = {}
    used_types = set()
    parents = (parent for file in demand_files for parent in xmlfile.read_elements(file))
    for element in (child for parent in parents for child in parent.iter()):
        if element.tag == "vType":
            classes[element.get("id", "")] = element.get("vClass", "passenger")
        elif element.tag == "vTypeDistribution":
            members = [member.get("id", "") for member in element]
            distributions[element.get("id", "")] = members + element.get("vTypes", "").split()
        elif element.tag in ("vehicle", "trip", "flow"):
            used_types.add(element.get("type", DEFAULT_TYPE))

    def expand_distributions(names: Iterable[str]) -> set[str]:
        return {member for name in names for member in distributions.get(name, [name])}

    required = {t for t in expand_distributions(used_types) if not classes.get(t, "").startswith(NON_MOTOR_CLASSES)}
    if not any(classes.get(name) == "passenger" for name in required):
        required.add(DEFAULT_TYPE)  # The cars then come from the readings alone.
    filtered = [loop for loop in typed_loops if not required <= expand_distributions(loop.attrib["vTypes"].split())]
    return filtered_ids | {loop.get("id", "") for loop in filtered}
