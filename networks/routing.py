"""Synthetic routes for a network whose real routes are unknown."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pydantic
from pydantic import NonNegativeFloat, PositiveFloat
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from graphtsc.networks.arrays import Bools, Floats, Ints
from graphtsc.networks.demand import DEFAULT_TYPE, Demand
from graphtsc.networks.roads import Movement, Network, Route

TURN_PENALTY_S = {"l": 6, "L": 3, "r": 3, "R": 1, "t": 60}


@pydantic.dataclasses.dataclass(frozen=True)
class RoutingParameters:
    travel_time_sigma: NonNegativeFloat = 0.15
    """The log-normal spread of perceived edge travel times, which gives a trip several routes."""
    internal_end_share: NonNegativeFloat = 0.15
    """The prior share of trip ends that are inside the network."""
    synthetic_share: PositiveFloat = 0.03
    """The flow on synthetic routes relative to a prior demand, so that counts can add traffic that the prior omits."""
    rank_end_factor: PositiveFloat = 0.35
    rank_cost_factor: PositiveFloat = 1.2
    """For each step of `Edge.rank`, the factors on an edge's trip ends and on its perceived travel time."""
    min_origin_length_m: NonNegativeFloat = 13
    local_share: NonNegativeFloat = 0.01
    local_length_m: PositiveFloat = 150
    """The weight and the range of the short routes through each turn, with which any count can be fitted."""


ROUTING = RoutingParameters()


class Router:
    """Shortest paths for cars, on a graph whose nodes are edges."""

    def __init__(self, network: Network) -> None:
        self.edges = [edge for edge in network.edges.values() if edge.allows_cars]
        self.index = {edge.id: index for index, edge in enumerate(self.edges)}
        turns = _get_turn_penalties_s(network)
        ends = np.array([[self.index[edge] for edge in turn] for turn in turns], np.int32).reshape(-1, 2)
        turn_s = [network.movements[turn][0].time_s + penalty_s for turn, penalty_s in turns.items()]
        self._graph = csr_array((np.array(turn_s, float), ends.T), shape=(len(self.edges),) * 2)
        self._turn_s = self._graph.data
        self._edge_s = np.array([edge.time_s * ROUTING.rank_cost_factor**edge.rank for edge in self.edges])

    def build_path_tree(self, origin: int, rng: np.random.Generator) -> Ints:
        """Each edge's predecessor on the shortest path from `origin` under sampled travel times, or negative."""
        edge_s = self._edge_s * rng.lognormal(0, ROUTING.travel_time_sigma, len(self.edges))
        self._graph.data = edge_s[self._graph.indices] + self._turn_s
        return np.asarray(dijkstra(self._graph, indices=origin, return_predecessors=True)[1])

    def trace_route(self, tree: Ints, destination: int) -> Route:
        path = []
        while destination >= 0:
            path.append(self.edges[destination].id)
            destination = tree.item(destination)
        return tuple(reversed(path))


def build_candidate_routes(network: Network, prior: Demand | None, rng: np.random.Generator) -> tuple[Demand, Bools]:
    """The routes that counts may be fitted to, with their prior flows, and which of them are synthetic."""
    count = min(40_000, 3000 + 120 * len(network.signals))
    prior_vph: dict[tuple[Route, str], float] = {}
    if prior:
        prior_vph = dict(zip(zip(prior.routes, prior.vehicle_types, strict=True), prior.mean_vph, strict=True))
    synthetic_vph = ROUTING.synthetic_share * prior.total_vph if prior else 1000
    modal_type = max(prior_vph, key=prior_vph.__getitem__)[1] if prior_vph else DEFAULT_TYPE
    flows_vph = dict(prior_vph)
    penalties_s = _get_turn_penalties_s(network)
    local = {route: 1 / (1 + penalties_s[turn]) for turn, route in _build_turn_routes(network).items()}
    for shares, weight in ((sample_routes(network, count, rng), 1), (local, ROUTING.local_share)):
        scale = weight * synthetic_vph / (sum(shares.values()) or 1)
        for route, share in shares.items():
            flows_vph[route, modal_type] = flows_vph.get((route, modal_type), 0) + scale * share
    keys = sorted(flows_vph)
    routes, types = tuple(key[0] for key in keys), tuple(key[1] for key in keys)
    demand = Demand(routes, types, np.array([[flows_vph[key] for key in keys]]), 3600, prior.types if prior else {})
    return replace(demand, has_synthetic_routes=not prior), np.array([key not in prior_vph for key in keys])


def _get_turn_penalties_s(network: Network) -> dict[Movement, int]:
    """For each movement that cars may use."""
    connections = {turn: first for turn, (first, *_) in network.movements.items() if first.allows_cars}
    return {turn: TURN_PENALTY_S.get(connection.direction, 0) for turn, connection in connections.items()}


def _build_turn_routes(network: Network) -> dict[Movement, Route]:
    """For each turn, a short route through it, with the straightest approach and exit."""
    turns = _get_turn_penalties_s(network)
    ordered = [pair for pair in sorted(turns, key=turns.__getitem__, reverse=True) if turns[pair] < TURN_PENALTY_S["t"]]
    after, before = dict(ordered), {target: source for source, target in ordered}

    def extend_route(edge: str, steps: dict[str, str]) -> list[str]:
        edges = [edge]
        while edges[-1] in steps and len(edges) < 8:
            if sum(network.edges[name].length_m for name in edges) >= ROUTING.local_length_m:
                break
            edges.append(steps[edges[-1]])
        return edges

    return {turn: (*extend_route(turn[0], before)[::-1], *extend_route(turn[1], after)) for turn in turns}


def sample_routes(network: Network, count: int, rng: np.random.Generator) -> dict[Route, float]:
    """About `count` sampled trips, mostly from one side of the network to another, with their shares of traffic."""
    router = Router(network)
    origins = _compute_trip_end_weights(router, [edge.is_source for edge in router.edges])
    destinations = _compute_trip_end_weights(router, [edge.is_sink for edge in router.edges])
    trees = max(1, min(1500, count // 12))
    u_turns = {turn for turn, connections in network.movements.items() if connections[0].direction == "t"}
    shares: dict[Route, float] = {}
    # Rare trip ends are oversampled and given lower weights, so that counts can raise them.
    for origin, origin_share in _sample_systematically(origins, trees, rng):
        tree = router.build_path_tree(origin, rng)
        for destination, share in _sample_systematically(destinations * (tree >= 0), count // trees, rng):
            route = _trim_short_origin(network, router.trace_route(tree, destination))
            u_turn_divisor = 1 if u_turns.isdisjoint(pairwise(route)) else 10
            shares[route] = shares.get(route, 0) + origin_share * share / u_turn_divisor
    return shares


def _trim_short_origin(network: Network, route: Route) -> Route:
    """SUMO inserts overlapping vehicles on an origin edge that is shorter than a vehicle."""
    while (
        len(route) > 1
        and network.edges[route[0]].length_m < ROUTING.min_origin_length_m
        and route[:2] not in network.link_by_movement
    ):
        route = route[1:]
    return route


def _compute_trip_end_weights(router: Router, at_border: list[bool]) -> Floats:
    factors = np.array([ROUTING.rank_end_factor**edge.rank for edge in router.edges])
    border = factors * at_border * np.array([len(edge.lanes) * edge.speed_mps**2 for edge in router.edges])
    inner = ~np.array(at_border) * np.array([edge.length_m for edge in router.edges])
    share = ROUTING.internal_end_share
    return np.asarray((1 - share) * border / max(border.sum(), 1) + share * factors * inner / max(inner.sum(), 1))


def _sample_systematically(weights: Floats, count: int, rng: np.random.Generator) -> list[tuple[int, float]]:
    """Systematic sampling by the square root of `weights`, with the importance weight of each draw."""
    weights_sqrt = np.sqrt(weights)
    if not weights_sqrt.any():
        return []
    drawn = np.searchsorted(np.cumsum(weights_sqrt), (np.arange(count) + rng.random()) / count * weights_sqrt.sum())
    return list(zip(drawn.tolist(), (weights_sqrt[drawn] / weights_sqrt[drawn].sum()).tolist(), strict=True))
