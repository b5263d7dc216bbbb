"""The closures that a scenario's own rerouters make. SUMO runs them; this shows them to the surrogate."""

import xml.etree.ElementTree as ET
from dataclasses import replace
from functools import partial
from typing import Any

from graphtsc.adapters.sumo import xmlfile
from graphtsc.adapters.sumo.detours import ClassFilter, DetourFinder, read_lane_graph
from graphtsc.adapters.sumo.scenario import Scenario
from graphtsc.networks.demand import Demand
from graphtsc.networks.errors import InputError
from graphtsc.networks.roads import Route

CLOSING_TAGS = ("closingReroute", "closingLaneReroute")
MIN_LANE_CLOSURE_SHARE = 0.5
"""A lane has one capacity in the surrogate, so it counts as closed if it is for this share of the period."""


def apply_rerouters(scenario: Scenario, demand: Demand, begin_s: int, end_s: int) -> Demand:
    """`demand` with the closed lanes and the detours between `begin_s` and `end_s`.

    As in SUMO, a vehicle takes its detour from the first of a rerouter's edges, and keeps its route if it has none.
    """
    if b"<closing" not in scenario.additional_file.read_bytes():
        return demand
    net, closed_shares = read_lane_graph(scenario.net_file), dict[tuple[str, int], float]()
    for rerouter in xmlfile.read_elements(scenario.additional_file):
        if rerouter.tag != "rerouter" or xmlfile.parse_flag(rerouter.get("off", "")):
            continue
        triggers = set(rerouter.get("edges", "").replace(";", " ").split())
        for interval in rerouter.iter("interval"):
            try:
                first_s = max(begin_s, xmlfile.parse_seconds(interval.get("begin", str(begin_s))))
                last_s = min(end_s, xmlfile.parse_seconds(interval.get("end", str(end_s))))
                probability = float(rerouter.get("probability", 1))
                closures = _read_closures(interval, net)
            except ValueError as error:
                raise InputError(f"{scenario.source}: rerouter {rerouter.get('id')!r}: {error}") from None
            if (share := (last_s - first_s) / (end_s - begin_s)) <= 0 or not closures:
                continue
            demand = demand.replace_routes(
                _find_routes(DetourFinder(net, closures), demand, triggers), share * probability
            )
            for closing in interval.iter("closingLaneReroute"):
                if _is_class_excluded(closing, "passenger"):
                    edge, _, index = closing.attrib["id"].rpartition("_")
                    closed_shares[edge, int(index)] = closed_shares.get((edge, int(index)), 0) + share
    lanes = frozenset(lane for lane, share in closed_shares.items() if share >= MIN_LANE_CLOSURE_SHARE)
    known = [route if scenario.network.edges.keys() >= set(route) else None for route in demand.routes]
    return replace(demand.replace_routes(known), closed_lanes=lanes)


def _find_routes(finder: DetourFinder, demand: Demand, triggers: set[str]) -> list[Route]:
    routes = []
    for index, route in enumerate(demand.routes):
        first_index = next((step for step, edge in enumerate(route) if edge in triggers), len(route))
        routes.append(finder.find_detour(route, demand.get_vehicle_class(index), first_index) or route)
    return routes


def _read_closures(interval: ET.Element, net: Any) -> dict[str, ClassFilter]:
    closures: dict[str, ClassFilter] = {}
    for closing in (element for element in interval if element.tag in CLOSING_TAGS):
        name, is_edge = closing.get("id", ""), closing.tag == "closingReroute"
        edge = name if is_edge else name.rpartition("_")[0]
        lanes = [lane.getID() for lane in net.getEdge(edge).getLanes()] if net.hasEdge(edge) else []
        if not (lanes := [lane for lane in lanes if is_edge or lane == name]):
            raise ValueError(f"<{closing.tag}> names {name!r}, which is not {'an edge' if is_edge else 'a lane'}")
        closures |= dict.fromkeys(lanes, partial(_is_class_excluded, closing))
    return closures


def _is_class_excluded(closing: ET.Element, vehicle_class: str) -> bool:
    names = {"all", vehicle_class}
    if "disallow" in closing.attrib and "allow" not in closing.attrib:
        return not names.isdisjoint(closing.attrib["disallow"].split())
    return names.isdisjoint(closing.get("allow", "").split())
