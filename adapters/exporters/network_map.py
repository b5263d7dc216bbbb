"""A network's geometry and corridors, as the log stores them for the console's map."""

from itertools import groupby
from typing import Any

import numpy as np

from graphtsc.adapters.exporters.logged_roads import dump_roads
from graphtsc.networks.demand import Demand
from graphtsc.networks.paths import Leg, RouteArrays
from graphtsc.networks.roads import Network

MAX_CORRIDORS, MAX_STOPS, MAX_ROUTES = 6, 12, 3000


def build_network_map(network: Network) -> dict[str, Any]:
    stop_lines: dict[str, list[tuple[float, float]]] = {}
    for link in network.links:
        stop_lines.setdefault(link.signal, []).extend(network.edges[link.edge].shape[-1:])
    return {
        "edges": {edge.id: [edge.shape, len(edge.lanes), round(edge.length_m)] for edge in network.edges.values()},
        "signals": {
            name: [round(sum(axis) / len(axis), 1) for axis in zip(*ends, strict=True)]
            for name, ends in stop_lines.items()
        },
        # A list, since `link_measures` depends on the order, which JavaScript does not keep for an object's keys.
        "edge_names": [[edge.id, edge.name] for edge in network.edges.values()],
        "is_left_hand": network.is_left_hand,
        "roads": dump_roads(network),
    }


def find_corridors(network: Network, demand: Demand) -> list[list[dict[str, Any]]]:
    """Each corridor's stop lines, for a time-space diagram."""
    return [
        [_describe_stop(network, leg, legs[1 : index + 1]) for index, leg in enumerate(legs)]
        for legs in find_corridor_legs(network, demand)
    ]


def find_corridor_legs(network: Network, demand: Demand) -> list[tuple[Leg, ...]]:
    """Routes that go straight through several signals and share the most traffic, no two on the same road."""
    all_legs = RouteArrays(network, demand.routes).legs
    passing_vph = np.bincount(all_legs.movement, demand.mean_vph[all_legs.route], len(network.movements))
    flows_vph = dict(zip(network.movements, passing_vph.tolist(), strict=True))
    busiest = RouteArrays(network, [demand.routes[index] for index in np.argsort(-demand.mean_vph)[:MAX_ROUTES]])
    candidates = list(
        dict.fromkeys(run for legs in busiest.get_legs_by_route() for run in _find_straight_segments(network, legs))
    )
    scores = [len(legs) ** 2 * min(flows_vph[leg.movement] for leg in legs) for legs in candidates]
    corridors: list[tuple[Leg, ...]] = []
    selected: set[object] = set()
    for legs in (candidates[index] for index in np.argsort(scores, kind="stable")[::-1]):
        if len(corridors) < MAX_CORRIDORS and not selected & {leg.movement for leg in legs}:
            selected |= {leg.movement for leg in legs}
            corridors.append(legs)
    return corridors


def _find_straight_segments(network: Network, legs: tuple[Leg, ...]) -> list[tuple[Leg, ...]]:
    """The parts of a route that go straight through several different signals."""
    segments = groupby(legs, key=lambda leg: network.movements[leg.movement][0].direction in "sLR")
    straight = [tuple(segment)[:MAX_STOPS] for is_straight, segment in segments if is_straight]
    return [
        segment for segment in straight if len(segment) == len({network.links[leg.link].signal for leg in segment}) > 1
    ]


def _describe_stop(network: Network, leg: Leg, previous_legs: tuple[Leg, ...]) -> dict[str, Any]:
    name = network.links[leg.link].signal
    links = [connection.link_index for connection in network.movements[leg.movement] if connection.signal] or [0]
    return {
        "signal": name,
        "distance_m": round(sum(previous.length_m for previous in previous_legs)),
        "time_s": round(sum(previous.time_s for previous in previous_legs), 1),
        "green": network.signal_models[name].get_green_mask(links),
    }
