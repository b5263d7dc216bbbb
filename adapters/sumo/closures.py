"""A copy of a scenario in which some lanes are closed, and whose traffic takes detours."""

import difflib
import shutil
import xml.etree.ElementTree as ET
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from graphtsc.adapters.files import open_input
from graphtsc.adapters.sumo import xmlfile
from graphtsc.adapters.sumo.detours import DetourFinder
from graphtsc.adapters.sumo.netfile import read_network
from graphtsc.adapters.sumo.prior import get_types_path
from graphtsc.adapters.sumo.scenario import VEHICLE_TYPE_TAGS, Scenario
from graphtsc.networks.errors import InputError
from graphtsc.networks.rules import TimingRules

VEHICLE_TAGS = ("vehicle", "trip", "flow")
STOP_TAGS = ("busStop", "trainStop", "containerStop", "parkingArea", "chargingStation")
SUBSTITUTE_CLASSES = ("hov", "private", "taxi", "custom1", "custom2")
"""SUMO lets class "ignoring" use closed lanes. It is replaced by the first of these that no vehicle type has."""
MAX_SUGGESTIONS = 6


def resolve_lanes(net: Any, names: Iterable[str], source: Path) -> list[str]:
    """The ids of the lanes that `names`, which are lane and edge ids, close. An edge's footways stay open."""
    edges = {edge.getID(): edge for edge in net.getEdges()}
    known = {lane.getID(): [lane] for edge in edges.values() for lane in edge.getLanes()}
    known |= {name: edge.getLanes() for name, edge in edges.items()}
    lanes = set[str]()
    for name in names:
        if name not in known:
            text = name.casefold()
            on_street = [key for key, edge in edges.items() if text and text in edge.getName().casefold()]
            matches = [*on_street, *difflib.get_close_matches(name, known, MAX_SUGGESTIONS, 0.5)][:MAX_SUGGESTIONS]
            hint = f"Near matches: {', '.join(matches)}" if matches else f"An edge's id is like {next(iter(edges))!r}"
            raise InputError(f"--close {name!r}: {source.name} has no such lane or edge. {hint}")
        if not (roads := [lane.getID() for lane in known[name] if set(lane.getPermissions()) - {"pedestrian"}]):
            raise InputError(f"--close {name!r}: it carries no vehicles, and a footway cannot be closed")
        lanes.update(roads)
    return sorted(lanes)


def close_lanes(scenario: Scenario, lanes: Sequence[str], finder: DetourFinder, directory: Path) -> Scenario:
    """Write the copy to `directory`. Its signals and their limits are those of `scenario`."""
    paths = [scenario.additional_file, *scenario.route_files]
    names = [scenario.additional_file.name, *(f"closed{index}.rou.xml" for index in range(len(scenario.route_files)))]
    if (types_path := get_types_path(scenario)).exists():
        paths, names = [*paths, types_path], [*names, types_path.name]
    roots = [ET.Element("routes" if name.endswith(".rou.xml") else "additional") for name in names]
    for root, path in zip(roots, paths, strict=True):
        root.extend(list(xmlfile.read_elements(path)))
    _RouteEditor(roots, set(lanes), finder).edit_traffic()
    net_file = directory / "closed.net.xml"
    _write_net(scenario.net_file, net_file, set(lanes), _replace_ignoring_class(roots))
    for root, name in zip(roots, names, strict=True):
        xmlfile.write_document(directory / name, root.tag, list(root))
    for file in scenario.option_files:
        shutil.copy(file, directory / file.name, follow_symlinks=False)
    signals = scenario.network.signals
    network = read_network(net_file, {name: signal.program for name, signal in signals.items()}, TimingRules())
    return replace(
        scenario,
        network=replace(network, signals=signals),
        detectors={
            name: each if each and each.edge in network.edges else None for name, each in scenario.detectors.items()
        },
        net_file=net_file,
        work_directory=directory,
        additional_file=directory / names[0],
        route_files=tuple(directory / name for name in names[1 : 1 + len(scenario.route_files)]),
        option_files=tuple(directory / file.name for file in scenario.option_files),
    )


def _replace_ignoring_class(roots: Sequence[ET.Element]) -> str | None:
    """Returns the substitute, if any vehicle type needs one."""
    types = [element for root in roots for element in root.iter("vType")]
    used = {element.get("vClass") for element in types}
    substitute = next((name for name in SUBSTITUTE_CLASSES if name not in used), None)
    if not substitute or "ignoring" not in used:
        return None
    for element in types:
        if element.get("vClass") == "ignoring":
            element.set("vClass", substitute)
    return substitute


def _write_net(source: Path, path: Path, lanes: set[str], unrestricted_class: str | None) -> None:
    with open_input(source) as file:
        root = ET.parse(file).getroot()
    for element in (*root.iter("lane"), *root.iter("connection")):
        allowed, disallowed = element.get("allow"), element.get("disallow")
        if element.get("id") in lanes:
            has_pedestrians = "pedestrian" in allowed if allowed else "pedestrian" not in (disallowed or "")
            element.attrib.pop("disallow" if has_pedestrians else "allow", None)
            element.set(*(("allow", "pedestrian") if has_pedestrians else ("disallow", "all")))
        elif unrestricted_class and allowed and allowed not in ("all", "pedestrian"):
            element.set("allow", f"{allowed} {unrestricted_class}")
        elif unrestricted_class and disallowed:
            element.set("disallow", " ".join(name for name in disallowed.split() if name != unrestricted_class))
    ET.ElementTree(root).write(path, "utf-8", xml_declaration=True)


class _RouteEditor:
    """Edits parsed route and additional files in place. Vehicles that have no route are removed."""

    def __init__(self, roots: Sequence[ET.Element], lanes: set[str], finder: DetourFinder) -> None:
        self._lanes, self._finder = lanes, finder
        self._parents = {child: parent for root in roots for parent in root.iter() for child in parent}
        self._classes = {
            element.get("id"): next((each.get("vClass", "passenger") for each in element.iter("vType")), "passenger")
            for element in self._select_elements(*VEHICLE_TYPE_TAGS)
        }
        self._classes["DEFAULT_BIKETYPE"] = "bicycle"
        self._stop_lanes = {each.get("id"): each.get("lane", "") for each in self._select_elements(*STOP_TAGS)}

    def edit_traffic(self) -> None:
        vehicles = [each for each in self._select_elements(*VEHICLE_TAGS) if self._parents[each].tag != "calibrator"]
        named = {each.get("id"): each for each in self._select_elements("route", "routeDistribution") if each.get("id")}
        for vehicle in vehicles:
            # Each vehicle gets its own copy of a named route, since the detour depends on its class.
            if (shared := named.get(vehicle.get("route"))) is not None and self._needs_edit(shared):
                del vehicle.attrib["route"]
                vehicle.insert(0, _copy_route(shared, named))
            if not self._edit_vehicle(vehicle):
                self._parents[vehicle].remove(vehicle)

    def _select_elements(self, *tags: str) -> Iterator[ET.Element]:
        return (element for element in self._parents if element.tag in tags)

    def _get_class(self, vehicle: ET.Element) -> str:
        return self._classes.get(vehicle.get("type"), "passenger")

    def _needs_edit(self, shared: ET.Element) -> bool:
        return shared.tag != "route" or self._finder.is_affected(shared.get("edges", "").split())

    def _edit_vehicle(self, vehicle: ET.Element) -> bool:
        """Returns whether it has a route."""
        vehicle_class, finder = self._get_class(vehicle), self._finder
        if routes := _list_descendants(vehicle, "route"):
            paths, is_changed = [], False
            for parent, route in routes:
                edges = tuple(route.get("edges", "").split())
                if (detour := finder.find_detour(edges, vehicle_class)) is None:
                    parent.remove(route)
                else:
                    route.set("edges", " ".join(detour))
                    paths.append(detour)
                    is_changed |= detour != edges
            if not paths:
                return False
            if is_changed:
                vehicle.attrib.pop("departEdge", None)
                vehicle.attrib.pop("arrivalEdge", None)
            self._edit_lane_uses(vehicle, paths, has_fixed_route=True)
        elif "from" in vehicle.attrib and "to" in vehicle.attrib:
            via = [
                edge for edge in vehicle.attrib.pop("via", "").split() if not finder.is_edge_closed(edge, vehicle_class)
            ]
            path = vehicle.attrib["from"], *via, vehicle.attrib["to"]
            if not all(finder.find_path(*ends, vehicle_class) for ends in pairwise(path)):
                return False
            vehicle.attrib |= {"via": " ".join(via)} if via else {}
            self._edit_lane_uses(vehicle, [path], has_fixed_route=False)
        return True

    def _edit_lane_uses(self, vehicle: ET.Element, paths: Sequence[Sequence[str]], *, has_fixed_route: bool) -> None:
        """Remove the stops that it can no longer reach, and do not depart or arrive on a closed lane."""
        for parent, stop in _list_descendants(vehicle, "stop"):
            lanes = (self._stop_lanes.get(stop.attrib[tag], "") for tag in STOP_TAGS if tag in stop.attrib)
            lane = next(lanes, stop.get("lane", ""))
            edge = stop.get("edge") or lane.rpartition("_")[0]
            is_bypassed = has_fixed_route and edge and not any(edge in path for path in paths)
            if lane in self._lanes or is_bypassed or self._finder.is_edge_closed(edge, self._get_class(vehicle)):
                parent.remove(stop)
        for name, index, default in (("departLane", 0, "best"), ("arrivalLane", -1, "current")):
            if any(path and f"{path[index]}_{vehicle.get(name)}" in self._lanes for path in paths):
                vehicle.set(name, default)


def _list_descendants(root: ET.Element, tag: str) -> list[tuple[ET.Element, ET.Element]]:
    """Each element with `tag`, after its parent."""
    return [(parent, child) for parent in root.iter() for child in parent.findall(tag)]


def _copy_route(source: ET.Element, named: dict[str | None, ET.Element]) -> ET.Element:
    """A route or a distribution without ids, and with its references replaced by the routes that they name."""
    if source.tag == "routeDistribution":
        copy, names = ET.Element(source.tag), source.get("routes", "").split()
        probabilities = source.get("probabilities", "").split() or ["1"] * len(names)
        references = [ET.Element("route", refId=n, probability=p) for n, p in zip(names, probabilities, strict=False)]
        copy.extend(_copy_route(route, named) for route in (*references, *source.findall("route")))
        return copy
    target = named.get(source.get("refId"), source)
    attributes = {key: value for key, value in (target.attrib | source.attrib).items() if key not in ("id", "refId")}
    copy = ET.Element("route", attributes)
    copy.extend(list(target))
    return copy
