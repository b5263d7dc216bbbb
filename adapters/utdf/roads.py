"""netconvert's plain XML for the streets: an edge for each stretch between bays, and a ring for each roundabout."""

import math
import xml.etree.ElementTree as ET
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from sumolib import geomhelper

from graphtsc.adapters.sumo.xmlfile import create_element
from graphtsc.adapters.utdf.lanes import ApproachLane, build_lanes
from graphtsc.adapters.utdf.streets import LinkKey, Movement, NodeType, Point, Streets

JUNCTION_RADIUS_M = 12
"""A typical distance from a node's centre to its stop lines."""
MIN_SEGMENT_M = 15
ROUNDABOUT_RADIUS_M, ROUNDABOUT_SPEED_MPS = 18, 8
MAX_LENGTH_ERROR = 0.1
"""If the drawn length of a link differs from its Distance by more than this share, Distance is used."""
CURVE_POINT_COUNT = 9


@dataclass(frozen=True)
class SignalledTurn:
    node: int
    movement: Movement
    lane_group: Movement
    """The movement whose lane it uses."""


@dataclass
class Roads:
    nodes: list[ET.Element] = field(default_factory=list)
    edges: list[ET.Element] = field(default_factory=list)
    connections: list[ET.Element] = field(default_factory=list)
    link_edges: dict[LinkKey, list[str]] = field(default_factory=dict)
    ring_edges: dict[tuple[int, int, int], list[str]] = field(default_factory=dict)
    """The edges inside a roundabout, by upstream node, roundabout and destination."""
    turns: dict[tuple[str, int, str], SignalledTurn] = field(default_factory=dict)
    """By edge, lane index and target edge."""


def build_roads(streets: Streets, positions: Mapping[int, Point], signal_by_node: Mapping[int, int]) -> Roads:
    builder = _RoadBuilder(streets, positions, signal_by_node)
    for node in streets.nodes:
        builder.add_node(node)
    for key in streets.links:
        builder.add_link(key)
    for key in streets.links:
        builder.connect_link(key)
    return builder.roads


class _RoadBuilder:
    def __init__(self, streets: Streets, positions: Mapping[int, Point], signal_by_node: Mapping[int, int]) -> None:
        self.roads = Roads()
        self._streets, self._positions, self._signal_by_node = streets, positions, signal_by_node
        self._lanes = {key: build_lanes(link.movements) for key, link in streets.links.items()}
        self._neighbours: dict[int, set[int]] = defaultdict(set)
        self._feeding_counts: dict[LinkKey, int] = defaultdict(int)
        self._first_counts: dict[LinkKey, int] = {}
        self._ring_nodes: dict[tuple[int, int], tuple[str, Point]] = {}
        self._turn_on_red_nodes = set[int]()
        for (upstream, node), link in streets.links.items():
            self._neighbours[upstream].add(node)
            self._neighbours[node].add(upstream)
            for movement in link.movements:
                count = sum(movement in lane.movements for lane in self._lanes[upstream, node])
                exit_key = node, movement.destination
                self._feeding_counts[exit_key] = max(self._feeding_counts[exit_key], count)
                if movement.allows_turn_on_red:
                    self._turn_on_red_nodes.add(node)

    def add_node(self, node: int) -> None:
        is_roundabout = self._streets.nodes[node].type == NodeType.ROUNDABOUT and len(self._neighbours[node]) > 2
        if node in self._signal_by_node:
            kind = "traffic_light_right_on_red" if node in self._turn_on_red_nodes else "traffic_light"
            # All edges have one priority, so that a turn yields to through traffic on either street.
            attributes = {"type": kind, "tl": self._signal_by_node[node], "rightOfWay": "edgePriority"}
            self._add_point(str(node), self._positions[node], **attributes)
        elif is_roundabout:
            self._add_roundabout(node)
        else:
            self._add_point(str(node), self._positions[node], type="priority")

    def _add_point(self, name: str, point: Point, **attributes: object) -> None:
        self.roads.nodes.append(create_element("node", id=name, x=f"{point[0]:.2f}", y=f"{point[1]:.2f}", **attributes))

    def _add_edge(self, edge: str, ends: tuple[str, str], shape: list[Point], **attributes: object) -> None:
        text = " ".join(f"{x:.2f},{y:.2f}" for x, y in shape)
        attributes = {key: value for key, value in attributes.items() if value != ""}
        self.roads.edges.append(
            create_element("edge", id=edge, to=ends[1], shape=text, **{"from": ends[0]}, **attributes)
        )

    def _add_roundabout(self, node: int) -> None:
        (x, y), data = self._positions[node], self._streets.nodes[node]
        nearest_m = min(math.dist((x, y), self._positions[other]) for other in self._neighbours[node])
        radius_m = min(data.radius_m or ROUNDABOUT_RADIUS_M, max(nearest_m / 3, 1))
        angles = {
            other: math.atan2(self._positions[other][1] - y, self._positions[other][0] - x)
            for other in sorted(self._neighbours[node])
        }
        legs, names = sorted(angles, key=angles.__getitem__), []
        for leg, following in pairwise([*legs, legs[0]]):
            sweep = (angles[following] - angles[leg]) % math.tau
            arc = [angles[leg] + sweep * step / (CURVE_POINT_COUNT - 1) for step in range(CURVE_POINT_COUNT)]
            shape = [(x + radius_m * math.cos(angle), y + radius_m * math.sin(angle)) for angle in arc]
            self._ring_nodes[node, leg] = f"{node}at{leg}", shape[0]
            self._add_point(*self._ring_nodes[node, leg], type="priority")
            names.append(f"{node}from{leg}")
            ends = f"{node}at{leg}", f"{node}at{following}"
            self._add_edge(names[-1], ends, shape, numLanes=data.lane_count, speed=ROUNDABOUT_SPEED_MPS)
        self.roads.edges.append(create_element("roundabout", edges=" ".join(names)))
        for first, leg in enumerate(legs):
            for count in range(1, len(legs) + 1):
                self.roads.ring_edges[leg, node, legs[(first + count) % len(legs)]] = (names * 2)[first : first + count]

    def _get_end(self, node: int, neighbour: int) -> tuple[str, Point]:
        return self._ring_nodes.get((node, neighbour), (str(node), self._positions[node]))

    def add_link(self, key: LinkKey) -> None:
        link = self._streets.links[key]
        (first, start), (last, end) = self._get_end(*key), self._get_end(*key[::-1])
        controls = {each.curve_point for each in (self._streets.links.get(key[::-1], link), link) if each.curve_point}
        shape = _sample_curve([start, *sorted(controls, key=lambda point: math.dist(start, point)), end])
        drawn_m = max(geomhelper.polyLength(shape), 0.1)
        has_roundabout = key in self._ring_nodes or key[::-1] in self._ring_nodes
        is_to_scale = has_roundabout or not link.length_m or abs(link.length_m / drawn_m - 1) <= MAX_LENGTH_ERROR
        length_m = drawn_m if is_to_scale else link.length_m
        segments = _divide_lanes(self._lanes[key], length_m, self._feeding_counts[key])
        name = f"{key[0]}to{key[1]}"
        edges = self.roads.link_edges[key] = [*(f"{name}.{index}" for index in range(len(segments) - 1)), name]
        nodes = [first, *edges[:-1], last]
        cuts_m = [*(length_m - from_m for from_m, _ in segments), length_m]
        parts = _cut_shape(shape, [cut_m * drawn_m / length_m for cut_m in cuts_m[1:-1]])
        for index, (_, lanes) in enumerate(segments):
            lane_count = len(lanes) or link.lane_count or self._feeding_counts[key] or 1
            self._first_counts.setdefault(key, lane_count)
            attributes = {"numLanes": lane_count, "speed": round(link.speed_mps, 2), "name": link.name}
            if not is_to_scale:
                margin_m = JUNCTION_RADIUS_M * ((index == 0) + (index == len(segments) - 1))
                attributes["length"] = round(max(1, cuts_m[index + 1] - cuts_m[index] - margin_m), 2)
            self._add_edge(edges[index], (nodes[index], nodes[index + 1]), parts[index], **attributes)
            if index:
                self._add_point(nodes[index], parts[index][0], type="priority")
                self._connect_segments(edges[index - 1], segments[index - 1][1], edges[index], lanes)

    def _connect_segments(self, edge: str, lanes: list[int], target: str, target_lanes: list[int]) -> None:
        """The lists hold indices at the stop line. A bay is entered from the nearest lane."""
        for target_index, target_lane in enumerate(target_lanes):
            distances = [abs(lane - target_lane) for lane in lanes]
            self._connect_lanes(edge, distances.index(min(distances)), target, target_index)

    def _connect_lanes(self, edge: str, lane: int, target: str, target_lane: int, **attributes: object) -> None:
        ends = {"from": edge, "to": target, "fromLane": lane, "toLane": target_lane}
        self.roads.connections.append(create_element("connection", **ends, **attributes))

    def connect_link(self, key: LinkKey) -> None:
        """netconvert connects the lanes at roundabouts, and at nodes that have no records in [Lanes]."""
        node, lanes, edge = key[1], self._lanes[key], self.roads.link_edges[key][-1]
        if key[::-1] in self._ring_nodes:
            return
        if not lanes and node in self._signal_by_node:
            self.roads.connections.append(create_element("connection", **{"from": edge}))
        for movement in self._streets.links[key].movements:
            exit_key = node, movement.destination
            target, target_count = self.roads.link_edges[exit_key][0], self._first_counts[exit_key]
            indices = [index for index, lane in enumerate(lanes) if movement in lane.movements]
            first = _select_first_lane(movement, len(indices), target_count, self._lanes[exit_key])
            for target_lane, index in enumerate(indices, first):
                attributes = {"uncontrolled": "true"} if movement.is_uncontrolled else {}
                self._connect_lanes(edge, index, target, min(target_lane, target_count - 1), **attributes)
                self.roads.turns[edge, index, target] = SignalledTurn(node, movement, lanes[index].movements[0])


def _select_first_lane(movement: Movement, count: int, target_count: int, target_lanes: list[ApproachLane]) -> int:
    """The rightmost of the target's lanes that a movement of `count` lanes enters."""
    spare_count = max(0, target_count - count)
    if movement.turn != "T":
        return 0 if movement.turn.startswith("R") else spare_count
    if len(target_lanes) != target_count:
        return 0
    return min(spare_count, sum(all(each.turn.startswith("R") for each in lane.movements) for lane in target_lanes))


def _divide_lanes(lanes: list[ApproachLane], length_m: float, min_count: int) -> list[tuple[float, list[int]]]:
    """Each segment's start, measured back from the downstream node, and its lanes. The first has `min_count` lanes.

    Bays of nearly the same length start together, and one that nearly fills the link becomes a full lane.
    """
    starts_m = [length_m]
    bay_starts_m = [max(lane.length_m, MIN_SEGMENT_M) + JUNCTION_RADIUS_M for lane in lanes]
    for rank, start_m in enumerate(sorted(bay_starts_m, reverse=True)):
        if rank >= min_count and start_m <= starts_m[-1] - MIN_SEGMENT_M - JUNCTION_RADIUS_M * (len(starts_m) == 1):
            starts_m.append(start_m)
    return [
        (start_m, [index for index, bay_start_m in enumerate(bay_starts_m) if bay_start_m > end_m])
        for start_m, end_m in pairwise([*starts_m, 0])
    ]


def _cut_shape(shape: list[Point], cuts_m: list[float]) -> list[list[Point]]:
    """The parts of `shape` between the offsets `cuts_m`."""
    offsets_m = [0, *accumulate(math.dist(*pair) for pair in pairwise(shape))]
    ends = [shape[0], *(geomhelper.positionAtShapeOffset(shape, cut_m) for cut_m in cuts_m), shape[-1]]
    return [
        [start, *(point for point, at_m in zip(shape, offsets_m, strict=True) if from_m + 1 < at_m < to_m - 1), end]
        for (start, end), (from_m, to_m) in zip(pairwise(ends), pairwise([0, *cuts_m, offsets_m[-1]]), strict=True)
    ]


def _sample_curve(controls: list[Point]) -> list[Point]:
    """Points on the Bézier curve of `controls`."""
    if len(controls) == 2:
        return controls
    degree, points = len(controls) - 1, []
    for step in range(CURVE_POINT_COUNT):
        t = step / (CURVE_POINT_COUNT - 1)
        weights = [math.comb(degree, index) * t**index * (1 - t) ** (degree - index) for index in range(degree + 1)]
        x, y = (math.sumprod(weights, axis) for axis in zip(*controls, strict=True))
        points.append((x, y))
    return points
