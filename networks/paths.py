"""Routes as flat arrays, because a city's routes have about a million steps in total."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from graphtsc.networks.arrays import Floats, Ints, compute_offsets
from graphtsc.networks.roads import Movement, Network, Route


class Leg(NamedTuple):
    """The part of a route from its start, or from the previous stop line, to a stop line."""

    link: int
    movement: Movement
    last_edge: int
    time_s: float
    length_m: float


class LegArrays(NamedTuple):
    """The legs of all the routes, in order."""

    route: Ints
    link: Ints
    movement: Ints
    last_edge: Ints
    time_s: Floats
    length_m: Floats

    @property
    def following(self) -> Ints:
        """The legs that come after another of their route."""
        return np.flatnonzero(np.diff(self.route) == 0) + 1


class RouteArrays:
    """A step is one edge of one route. Edges and movements are numbered in the network's order."""

    def __init__(self, network: Network, routes: Sequence[Route]) -> None:
        self._network, index, sizes = network, network.edge_index, list(map(len, routes))
        self.route_count, self.first_step = len(routes), compute_offsets(sizes)
        self.route = np.repeat(np.arange(self.route_count), sizes)
        self.edge: Ints = np.fromiter(map(index.__getitem__, chain.from_iterable(routes)), np.int64, len(self.route))

    @cached_property
    def movement(self) -> Ints:
        """The index of the movement at the end of each step, or -1 where the route ends."""
        index = self._network.edge_index
        known = np.array([index[source] * len(index) + index[target] for source, target in self._network.movements])
        order, keys = np.argsort(known), self.edge * len(index) + np.roll(self.edge, -1)
        keys[self.first_step[1:] - 1] = -1
        positions = order[np.searchsorted(known[order], keys) % len(known)]
        return np.where(known[positions] == keys, positions, -1)

    @cached_property
    def legs(self) -> LegArrays:
        network = self._network
        links = np.array([*(network.link_by_movement.get(movement, -1) for movement in network.movements), -1])
        link = links[self.movement]
        ends = np.flatnonzero(link >= 0)
        starts = np.zeros(len(link) + 1, bool)
        starts[ends + 1] = starts[self.first_step] = True
        leg, previous = np.cumsum(starts[:-1]), np.roll(self.movement, 1)
        edge_costs = np.array([(edge.time_s, edge.length_m) for edge in network.edges.values()])
        connections = [first for first, *_ in network.movements.values()]
        connection_costs = np.array([*((c.time_s, c.time_s * c.speed_mps) for c in connections), (0, 0)])
        time_s, length_m = (
            np.bincount(leg, edge_costs[self.edge, n] + connection_costs[previous, n])[leg[ends]] for n in (0, 1)
        )
        route = self.route[ends]
        return LegArrays(route, link[ends], self.movement[ends], ends - self.first_step[route], time_s, length_m)

    def get_legs_by_route(self) -> list[tuple[Leg, ...]]:
        route, link, movement, *rest = (column.tolist() for column in self.legs)
        legs = tuple(map(Leg, link, map(list(self._network.movements).__getitem__, movement), *rest, strict=True))
        bounds = np.searchsorted(route, np.arange(self.route_count + 1)).tolist()
        return [legs[first:last] for first, last in pairwise(bounds)]
