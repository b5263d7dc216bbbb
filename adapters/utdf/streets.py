"""The nodes, links and movements of [Nodes], [Links] and [Lanes], in SI units."""

from collections import defaultdict
from dataclasses import dataclass, field
from enum import IntEnum

from graphtsc.adapters.utdf.document import MAX_MAGNITUDE, NO_NODE, Document, NodeRecords
from graphtsc.networks.naming import BEARINGS, compute_deviation

type Point = tuple[float, float]
type LinkKey = tuple[int, int]
"""The upstream node and the downstream node."""

FOOT_M, MPH_MPS = 0.3048, 0.44704
DEFAULT_SPEED_MPS = 30 * MPH_MPS
TURN_ANGLES = {"U": -180, "L2": -135, "L": -90, "T": 0, "R": 90, "R2": 135}
"""From left to right, with each turn's nominal change of bearing."""
LANE_COUNTS, PHASE_NUMBERS = range(13), range(-1, 100)
SHARES_LEFT, SHARES_RIGHT = 1, 2
UNSIGNALLED_CHANNELS = (1, 2, 3)
"""The values of Right Channeled for yield, free and stop."""


class NodeType(IntEnum):
    SIGNAL = 0
    EXTERNAL = 1
    BEND = 2
    UNSIGNALLED = 3
    ROUNDABOUT = 4


@dataclass
class Node:
    type: NodeType
    position: Point | None = None
    radius_m: float = 0
    """Of a roundabout, with its number of lanes."""
    lane_count: int = 1


@dataclass
class Movement:
    """One column of [Lanes]."""

    approach: str
    turn: str
    destination: int
    lane_count: int
    sharing: int
    bay_length_m: float
    bay_lane_count: int
    protected_phases: tuple[int, ...]
    permitted_phases: tuple[int, ...]
    is_uncontrolled: bool
    allows_turn_on_red: bool
    volume_vph: int
    heavy_share: float

    @property
    def name(self) -> str:
        return self.approach + self.turn


@dataclass
class Link:
    direction: str = ""
    """A key of `BEARINGS`, or empty if the file names the link only as a destination."""
    name: str = ""
    lane_count: int = 0
    length_m: float = 0
    speed_mps: float = 0
    curve_point: Point | None = None
    movements: list[Movement] = field(default_factory=list)
    """At its downstream node, from left to right."""


@dataclass
class Streets:
    nodes: dict[int, Node]
    links: dict[LinkKey, Link]


def read_streets(document: Document, notes: list[str]) -> Streets:
    """Appends to `notes` what it assumed or omitted."""
    settings = document.sections["Network"].get_records(NO_NODE)
    if not settings.get_text("Metric"):
        notes.append("the file has no Metric setting, so it is read in feet and miles per hour")
    units = (1, 1 / 3.6) if settings.get_integer("Metric", allowed=range(2)) else (FOOT_M, MPH_MPS)
    nodes = {node: _read_node(records, units[0]) for node, records in document.sections["Nodes"].nodes.items()}
    links: dict[LinkKey, Link] = defaultdict(Link)
    for node, records in sorted(document.sections["Links"].nodes.items()):
        for direction in BEARINGS:
            if (upstream := records.get_integer("Up ID", direction)) not in (0, node):
                links[upstream, node] = _read_link(records, direction, *units)
    for node, records in sorted(document.sections["Lanes"].nodes.items()):
        _read_movements(node, records, links, units, notes)
    columns = document.sections["Lanes"].columns
    unknown = [column for column in columns if column[:2] in BEARINGS and column[2:] not in TURN_ANGLES]
    notes += [f"[Lanes] column {column} names no movement, and is ignored" for column in unknown]
    for node in sorted({node for key in links for node in key} - nodes.keys()):
        is_signal, is_junction = (node in document.sections[name].nodes for name in ("Timeplans", "Lanes"))
        nodes[node] = Node(NodeType.SIGNAL if is_signal else NodeType.UNSIGNALLED if is_junction else NodeType.EXTERNAL)
    for (upstream, node), link in sorted(links.items()):
        reverse = links.get((node, upstream), link)
        link.name, link.length_m = link.name or reverse.name, link.length_m or reverse.length_m
        link.speed_mps = link.speed_mps or reverse.speed_mps
    for link in links.values():
        link.speed_mps = link.speed_mps or DEFAULT_SPEED_MPS
    linked = {node for key in links for node in key}
    return Streets({node: nodes[node] for node in sorted(linked)}, dict(sorted(links.items())))


def _read_point(records: NodeRecords, cells: list[tuple[str, str]], unit_m: float) -> Point | None:
    if not all(records.get_text(*cell) for cell in cells):
        return None
    x, y = (unit_m * records.get_number(*cell, minimum=-MAX_MAGNITUDE) for cell in cells)
    return x, y


def _read_node(records: NodeRecords, unit_m: float) -> Node:
    return Node(
        NodeType(records.get_integer("", "TYPE", NodeType.EXTERNAL, range(len(NodeType)))),
        _read_point(records, [("", "X"), ("", "Y")], unit_m),
        unit_m * records.get_number("", "OUTSIDERADIUS"),
        max(1, records.get_integer("", "ROUNDABOUTLANES", allowed=LANE_COUNTS)),
    )


def _read_link(records: NodeRecords, direction: str, unit_m: float, unit_mps: float) -> Link:
    return Link(
        direction,
        "".join(filter(str.isprintable, records.get_text("Name", direction))),
        records.get_integer("Lanes", direction, allowed=range(30)),
        unit_m * records.get_number("Distance", direction),
        unit_mps * records.get_number("Speed", direction),
        _read_point(records, [("Curve Pt X", direction), ("Curve Pt Y", direction)], unit_m),
    )


def _read_movements(
    node: int, records: NodeRecords, links: dict[LinkKey, Link], units: tuple[float, float], notes: list[str]
) -> None:
    by_approach = {
        approach: [
            movement
            for turn in TURN_ANGLES
            if (movement := _read_movement(records, approach, turn, units[0])) is not None
        ]
        for approach in BEARINGS
    }
    upstreams = {
        approach: max(records.get_integer("Up Node", movement.name) for movement in movements)
        for approach, movements in by_approach.items()
        if movements
    }
    exits = {each.destination: get_exit_bearing(each) for approach in upstreams for each in by_approach[approach]}
    exits |= {upstream: BEARINGS[approach] + 180 for approach, upstream in upstreams.items()}
    for approach, upstream in upstreams.items():
        if upstream in (0, node):
            notes.append(f"node {node}: approach {approach} has no Up Node, and is omitted")
            continue
        link = links[upstream, node]
        link.direction = link.direction or approach
        for movement in by_approach[approach]:
            link.length_m = link.length_m or units[0] * records.get_number("Distance", movement.name)
            link.speed_mps = link.speed_mps or units[1] * records.get_number("Speed", movement.name)
            if not movement.destination:
                bearing = get_exit_bearing(movement)
                matches = (each for each in exits if each and compute_deviation(exits[each], bearing) < 45)
                if destination := next(matches, 0):
                    movement.destination = destination
                    notes.append(f"node {node}: {movement.name} has no Dest Node, so it leads to node {destination}")
            if movement.destination in (0, node, *(each.destination for each in link.movements)):
                notes.append(f"node {node}: {movement.name} has no Dest Node of its own, and is omitted")
            else:
                link.movements.append(movement)
        if link.movements and not any(movement.lane_count for movement in link.movements):
            if any(movement.volume_vph for movement in link.movements):
                notes.append(f"node {node}: approach {approach} has volumes and no lanes, so it is given one lane")
                link.movements[0].lane_count = 1
            else:
                link.movements.clear()
        for movement in link.movements:
            links.setdefault((node, movement.destination), Link())


def get_exit_bearing(movement: Movement) -> int:
    return (BEARINGS[movement.approach] + TURN_ANGLES[movement.turn]) % 360


def _read_movement(records: NodeRecords, approach: str, turn: str, unit_m: float) -> Movement | None:
    """None for a column that is empty, and for a turn that has neither a lane nor volume and is never shared."""
    column = approach + turn
    if not any(records.get_text(name, column) for name in ("Dest Node", "Lanes", "Volume")):
        return None
    destination, lane_count = (
        records.get_integer("Dest Node", column),
        records.get_integer("Lanes", column, 0, LANE_COUNTS),
    )
    volume_vph = round(records.get_number("Volume", column) * records.get_number("Growth", column, 100) / 100)
    if not (lane_count or volume_vph or (destination and turn != "U")):
        return None
    protected, permitted = (
        tuple(filter(None, (records.get_integer(f"{name}{index}", column, 0, PHASE_NUMBERS) for index in range(1, 5))))
        for name in ("Phase", "PermPhase")
    )
    return Movement(
        approach,
        turn,
        destination,
        lane_count,
        records.get_integer("Shared", column, allowed=range(4)),
        unit_m * records.get_number("Storage", column),
        records.get_integer("StLanes", column, lane_count, LANE_COUNTS),
        protected,
        permitted,
        -1 in protected + permitted or records.get_number("Right Channeled", column) in UNSIGNALLED_CHANNELS,
        turn.startswith("R") and bool(records.get_number("Allow RTOR", column)),
        volume_vph,
        min(1, records.get_number("HeavyVehicles", column) / 100),
    )
