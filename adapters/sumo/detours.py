"""Routes round closed lanes, with each vehicle class's permissions in a SUMO net file."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import sumolib
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from graphtsc.networks.arrays import Ints
from graphtsc.networks.modes import TRANSIT_CLASSES
from graphtsc.networks.roads import Movement, Route
from graphtsc.networks.routing import TURN_PENALTY_S

type ClassFilter = Callable[[str], bool]
"""Whether a lane is closed to a vehicle class."""
MAX_CACHED_TREES = 256


def read_lane_graph(net_file: Path) -> Any:
    return sumolib.net.readNet(str(net_file))


class DetourFinder:
    """Fastest paths at the speed limits."""

    def __init__(self, net: Any, closures: Mapping[str, ClassFilter]) -> None:
        """`net` is from `read_lane_graph`, and the keys of `closures` are lane ids."""
        self._net, self._closures = net, closures
        self._edges = [edge.getID() for edge in net.getEdges()]
        self._index = {edge: index for index, edge in enumerate(self._edges)}
        self._affected_edges = {lane.rpartition("_")[0] for lane in closures}
        self._get_costs_s, self._get_graph = cache(self._compute_costs_s), cache(self._build_graph)
        self._get_tree = lru_cache(MAX_CACHED_TREES)(self._build_tree)

    def is_affected(self, edges: Iterable[str]) -> bool:
        """Whether any of `edges` has a closed lane."""
        return not self._affected_edges.isdisjoint(edges)

    def is_edge_closed(self, edge: str, vehicle_class: str) -> bool:
        lanes = self._net.getEdge(edge).getLanes() if edge in self._affected_edges else None
        return bool(lanes and not any(self._is_lane_open(lane, vehicle_class) for lane in lanes))

    def find_path(self, origin: str, destination: str, vehicle_class: str) -> Route | None:
        if not self._index.keys() >= {origin, destination} or self.is_edge_closed(origin, vehicle_class):
            return None
        tree, path = self._get_tree(vehicle_class, origin), [self._index[destination]]
        while tree[path[-1]] >= 0:
            path.append(tree.item(path[-1]))
        return tuple(self._edges[index] for index in reversed(path)) if path[-1] == self._index[origin] else None

    def find_detour(self, route: Route, vehicle_class: str, first_index: int = 0) -> Route | None:
        """`route` if it is still passable, else another that keeps it up to `first_index`, or None if there is none.

        Transit leaves its route as late as possible and rejoins it as early as possible, so that it serves its stops.
        """
        if not self.is_affected(route):
            return route
        if len(route) == 1:
            return self.find_path(route[0], route[0], vehicle_class)
        costs_s = self._get_costs_s(vehicle_class)
        gaps = [
            index
            for index, turn in enumerate(pairwise(route))
            if index >= first_index and turn not in costs_s and self.is_affected(turn)
        ]
        if not gaps:
            return route
        for margin in range(len(route)) if vehicle_class in TRANSIT_CLASSES else [len(route)]:
            first, last = max(first_index, gaps[0] - margin), min(len(route) - 1, gaps[-1] + 1 + margin)
            if path := self.find_path(route[first], route[last], vehicle_class):
                return (*route[:first], *path, *route[last + 1 :])
        return None

    def _is_lane_open(self, lane: Any, vehicle_class: str) -> bool:
        is_closed = self._closures.get(lane.getID())
        return _is_allowed(lane, vehicle_class) and not (is_closed and is_closed(vehicle_class))

    def _compute_costs_s(self, vehicle_class: str) -> dict[Movement, float]:
        """For each movement that `vehicle_class` can make, the time to the end of its second edge."""
        return {
            (edge.getID(), target.getID()): target.getLength() / max(0.1, target.getSpeed())
            + TURN_PENALTY_S.get(arc.getDirection().replace("T", "t"), 0)
            for edge in self._net.getEdges()
            for target, arcs in edge.getOutgoing().items()
            for arc in arcs
            if _is_allowed(arc, vehicle_class)
            and all(self._is_lane_open(lane, vehicle_class) for lane in (arc.getFromLane(), arc.getToLane()))
        }

    def _build_graph(self, vehicle_class: str) -> csr_array:
        costs_s = self._get_costs_s(vehicle_class)
        ends = np.array([[self._index[edge] for edge in turn] for turn in costs_s], np.int32).reshape(-1, 2)
        return csr_array((np.array(list(costs_s.values()), float), ends.T), shape=(len(self._edges),) * 2)

    def _build_tree(self, vehicle_class: str, origin: str) -> Ints:
        graph = self._get_graph(vehicle_class)
        return np.asarray(dijkstra(graph, indices=self._index[origin], return_predecessors=True)[1])


def _is_allowed(item: Any, vehicle_class: str) -> bool:
    """Vehicles of class "ignoring" may use any lane, but are not sent along footways and tracks."""
    return any(map(item.allows, ("passenger", "bus") if vehicle_class == "ignoring" else (vehicle_class,)))
