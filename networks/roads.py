"""The road network and its signals."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from graphtsc.networks.signal import Signal
from graphtsc.networks.signal_model import Lane, SignalModel

Route = tuple[str, ...]
Movement = tuple[str, str]


class Segment(NamedTuple):
    """The part of a lane from position `from_m` to its end."""

    lane: str
    from_m: float


@dataclass(frozen=True)
class Edge:
    id: str
    length_m: float
    speed_mps: float
    lanes: tuple[int, ...]
    """Indices of the lanes that carry the edge's main traffic: no footways or cycle lanes beside car lanes."""
    lane_count: int
    allows_cars: bool = True
    is_source: bool = False
    is_sink: bool = False
    shape: tuple[tuple[float, float], ...] = ()
    rank: int = 0
    """The number of road classes below a main road, or 0 if the map has no class."""
    name: str = ""
    """The street's name, if the map has one."""

    @property
    def time_s(self) -> float:
        return self.length_m / self.speed_mps


@dataclass(frozen=True)
class Connection:
    """One lane's path across a junction."""

    lane: int
    direction: str
    """SUMO's letter, as if traffic kept to the right: "l" is always the turn across oncoming traffic."""
    time_s: float
    speed_mps: float
    allows_cars: bool = True
    signal: str | None = None
    link_index: int = -1
    yields_to: frozenset[int] = frozenset()
    """The signal's links that have priority over this one when it displays a permissive green."""
    target_lane: int = 0
    internal_lanes: tuple[str, ...] = ()
    """The ids of its lanes inside the junction."""


@dataclass(frozen=True)
class Link:
    """The road that leads to one group of lanes at a stop line. Every signalled movement is in exactly one."""

    signal: str
    edge: str
    lanes: tuple[int, ...]
    exits: tuple[str, ...]


@dataclass(frozen=True)
class Network:
    edges: Mapping[str, Edge]
    movements: Mapping[Movement, tuple[Connection, ...]]
    signals: Mapping[str, Signal]
    is_left_hand: bool = False

    @cached_property
    def exits(self) -> dict[str, list[str]]:
        exits: dict[str, list[str]] = {edge: [] for edge in self.edges}
        for source, target in self.movements:
            exits[source].append(target)
        return exits

    @cached_property
    def entrances(self) -> dict[str, list[str]]:
        entrances: dict[str, list[str]] = {edge: [] for edge in self.edges}
        for source, target in self.movements:
            entrances[target].append(source)
        return entrances

    @cached_property
    def signal_models(self) -> dict[str, SignalModel]:
        lanes: dict[str, dict[Lane, list[int]]] = {name: {} for name in self.signals}
        for (edge, _), connections in self.movements.items():
            for connection in connections:
                if connection.signal:
                    lanes[connection.signal].setdefault((edge, connection.lane), []).append(connection.link_index)
        return {name: SignalModel(signal, lanes[name]) for name, signal in self.signals.items()}

    @cached_property
    def approaches(self) -> dict[str, list[tuple[str, Connection]]]:
        """Each signal's connections, with the edge that each leaves."""
        approaches: dict[str, list[tuple[str, Connection]]] = {name: [] for name in self.signals}
        for (edge, _), connections in self.movements.items():
            for connection in connections:
                if connection.signal:
                    approaches[connection.signal].append((edge, connection))
        return approaches

    def get_upstream_segments(self, edge: str, lane: int, length_m: float) -> list[Segment]:
        """The last `length_m` of a lane. It continues along unsignalled through lanes, as maps have short edges."""
        from_m = self.edges[edge].length_m - length_m
        segments = [Segment(f"{edge}_{lane}", from_m)]
        for source in self.entrances[edge] if from_m < 0 else ():
            for connection in self.movements[source, edge]:
                if not connection.signal and connection.direction in "sLR":
                    segments += self.get_upstream_segments(source, connection.lane, -from_m - 1)
        return list(dict.fromkeys(segments))

    def get_lane_groups(self, edge: str) -> list[tuple[tuple[int, ...], tuple[str, ...]]]:
        """An edge's lanes and exits, split so that no movement can use lanes of two groups."""
        groups: list[tuple[set[int], set[str]]] = []
        for target in self.exits[edge]:
            lanes, targets = {connection.lane for connection in self.movements[edge, target]}, {target}
            for group in [group for group in groups if group[0] & lanes]:
                groups.remove(group)
                lanes, targets = lanes | group[0], targets | group[1]
            groups.append((lanes, targets))
        return sorted((tuple(sorted(lanes)), tuple(sorted(targets))) for lanes, targets in groups)

    @cached_property
    def edge_index(self) -> dict[str, int]:
        return {edge: index for index, edge in enumerate(self.edges)}

    @cached_property
    def signal_index(self) -> dict[str, int]:
        return {signal: index for index, signal in enumerate(self.signals)}

    @cached_property
    def links(self) -> tuple[Link, ...]:
        """In the order of their signals."""
        links = []
        for edge in self.edges:
            for lanes, targets in self.get_lane_groups(edge):
                signals = [c.signal for target in targets for c in self.movements[edge, target] if c.signal]
                if signals:
                    links.append(Link(signals[0], edge, lanes, targets))
        return tuple(sorted(links, key=lambda link: self.signal_index[link.signal]))

    @cached_property
    def link_by_movement(self) -> dict[Movement, int]:
        return {(link.edge, target): index for index, link in enumerate(self.links) for target in link.exits}
