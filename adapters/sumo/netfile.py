"""Reads a SUMO net file into a `Network`."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import sumolib

from graphtsc.adapters.sumo import xmlfile
from graphtsc.adapters.sumo.nema import add_geometry
from graphtsc.networks.errors import InputError
from graphtsc.networks.roads import Connection, Edge, Movement, Network
from graphtsc.networks.rules import TimingRules, apply_timing_rules
from graphtsc.networks.signal import Crossing, Program
from graphtsc.networks.signal_model import Lane

VEHICLE_CLASS_PRIORITY = ("passenger", "bus", "tram", "motorcycle", "bicycle")
"""An edge is represented by the lanes that allow the first of these classes that any of its lanes allows."""
ROAD_CLASS_RANKS = {"tertiary": 1, "unclassified": 2, "residential": 3, "living_street": 4, "service": 4, "track": 4}
"""OpenStreetMap's classes of road, which netconvert keeps as edge types."""


def read_network(path: Path, programs: Mapping[str, Program], rules: TimingRules) -> Network:
    try:
        net = sumolib.net.readNet(str(path), withPedestrianConnections=True)
    except (KeyError, ValueError, IndexError, AttributeError) as error:
        raise InputError(f"{path}: not a SUMO network as netconvert writes it ({error!r})") from None
    if not net.getEdges():
        raise InputError(f"{path}: has no edges: give a SUMO network (.net.xml) or configuration (.sumocfg)")
    if unknown := sorted(rules.locked - programs.keys()):
        raise InputError(f"{path}: has no signal {unknown[0]!r} to lock")
    controlled: dict[Any, list[Any]] = defaultdict(list)
    for edge in net.getEdges():
        for arc in (arc for arcs in edge.getOutgoing().values() for arc in arcs if arc.getTLSID() in programs):
            program = programs[arc.getTLSID()]
            if not program.unsupported and arc.getTLLinkIndex() >= len(program.phases[0].state):
                raise InputError(f"{path}: signal {program.signal!r} has no state for its link {arc.getTLLinkIndex()}")
            controlled[edge.getToNode()].append(arc)
    roads = [edge for edge in net.getEdges(withInternal=False) if _select_main_class(edge.getLanes(), _lane_allows)]
    edges = {edge.getID(): _build_edge(edge) for edge in roads}
    junction_indices = {arc: arc.getJunctionIndex() for arcs in controlled.values() for arc in arcs}
    movements: dict[Movement, tuple[Connection, ...]] = {}
    for edge in roads:
        for target, arcs in edge.getOutgoing().items():
            if target.getID() in edges and (usable := _select_main_class(arcs, _connection_allows)):
                foes = {arc: index for arc in controlled[edge.getToNode()] if (index := junction_indices[arc]) >= 0}
                by_lane = {arc.getFromLane().getIndex(): _build_connection(net, arc, programs, foes) for arc in usable}
                movements[edge.getID(), target.getID()] = tuple(by_lane.values())
    if is_left_hand := xmlfile.parse_flag(xmlfile.read_root(path).get("lefthand", "")):
        movements = {turn: tuple(map(_mirror_direction, arcs)) for turn, arcs in movements.items()}
    crossings, programs = _find_crossings(controlled), _add_ring_geometry(programs, movements)
    signals = {
        name: apply_timing_rules(replace(program, crossings=tuple(crossings[name])), rules)
        for name, program in programs.items()
    }
    return Network(edges, movements, signals, is_left_hand)


def _add_ring_geometry(
    programs: Mapping[str, Program], movements: Mapping[Movement, tuple[Connection, ...]]
) -> dict[str, Program]:
    lanes: defaultdict[str | None, defaultdict[Lane, list[Connection]]] = defaultdict(lambda: defaultdict(list))
    for (edge, _), connections in movements.items():
        for connection in connections:
            lanes[connection.signal][edge, connection.lane].append(connection)
    return {
        name: replace(program, rings=add_geometry(program.rings, lanes[name].values())) if program.rings else program
        for name, program in programs.items()
    }


def _mirror_direction(arc: Connection) -> Connection:
    return replace(arc, direction=arc.direction.translate(str.maketrans("lLrR", "rRlL")))


def _lane_allows(lane: Any, vehicle_class: str) -> bool:
    return bool(lane.allows(vehicle_class))


def _connection_allows(arc: Any, vehicle_class: str) -> bool:
    return all(item.allows(vehicle_class) for item in (arc.getFromLane(), arc.getToLane(), arc))


def _select_main_class(items: list[Any], allows: Any) -> list[Any]:
    by_class = ([item for item in items if allows(item, vehicle_class)] for vehicle_class in VEHICLE_CLASS_PRIORITY)
    return next(filter(None, by_class), [])


def _build_edge(edge: Any) -> Edge:
    lanes = _select_main_class(edge.getLanes(), _lane_allows)

    def is_terminal(neighbours: dict[Any, list[Any]]) -> bool:
        arcs = (arc for arcs in neighbours.values() for arc in arcs if arc.getFrom().getFunction() == "")
        return not any(_connection_allows(arc, "passenger") and arc.getDirection() not in "tT" for arc in arcs)

    return Edge(
        edge.getID(),
        edge.getLength(),
        max(0.1, *(lane.getSpeed() for lane in lanes)),
        tuple(lane.getIndex() for lane in lanes),
        len(edge.getLanes()),
        lanes[0].allows("passenger"),
        is_terminal(edge.getIncoming()),
        is_terminal(edge.getOutgoing()),
        tuple((round(x, 1), round(y, 1)) for x, y in edge.getShape()),
        ROAD_CLASS_RANKS.get(edge.getType().partition("|")[0].removeprefix("highway."), 0),
        edge.getName(),
    )


def _build_connection(net: Any, arc: Any, programs: Mapping[str, Program], foes: dict[Any, int]) -> Connection:
    time_s, speed_mps, via = 0.0, arc.getFromLane().getSpeed(), arc.getViaLaneID()
    internal_lanes = []
    while via:
        internal_lanes.append(via)
        lane = net.getLane(via)
        speed_mps = max(0.1, lane.getSpeed())
        time_s += lane.getLength() / speed_mps
        via = "".join(successor.getViaLaneID() for successor in lane.getOutgoing()[:1])
    direction, allows_cars = arc.getDirection().replace("T", "t"), _connection_allows(arc, "passenger")
    connection = Connection(arc.getFromLane().getIndex(), direction, time_s, speed_mps, allows_cars)
    connection = replace(connection, target_lane=arc.getToLane().getIndex(), internal_lanes=tuple(internal_lanes))
    program = programs.get(arc.getTLSID())
    if not program or program.unsupported or arc.getTLLinkIndex() < 0:
        return connection
    # sumolib's public `forbids` searches for both links again on every call.
    response = arc.getJunction()._prohibits.get(foes.get(arc), "")[::-1]
    yields_to = frozenset(foe.getTLLinkIndex() for foe, index in foes.items() if response[index : index + 1] == "1")
    return replace(connection, signal=program.signal, link_index=arc.getTLLinkIndex(), yields_to=yields_to)


def _find_crossings(controlled: dict[Any, list[Any]]) -> dict[str, list[Crossing]]:
    crossings = defaultdict(list)
    for arcs in controlled.values():
        for walk in (arc for arc in arcs if arc.getTo().getFunction() == "crossing"):
            crossed = set(walk.getTo().getCrossingEdges())
            foes = frozenset(arc.getTLLinkIndex() for arc in arcs if {arc.getFrom(), arc.getTo()} & crossed)
            for index in {walk.getTLLinkIndex(), walk.getTLLinkIndex2()} - {-1}:
                lane = walk.getToLane()
                crossings[walk.getTLSID()].append(Crossing(index, lane.getLength(), foes, lane.getID()))
    return crossings
