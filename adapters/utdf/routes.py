"""An hour of vehicles whose routes reproduce the turning volumes."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from graphtsc.adapters.files import open_output
from graphtsc.adapters.utdf.roads import Roads
from graphtsc.adapters.utdf.streets import LinkKey, NodeType, Streets

type TurnCounts = dict[LinkKey, Counter[LinkKey]]

DURATION_S = 3600
MAX_IMBALANCE, MIN_IMBALANCE_VPH = 0.3, 200
"""A difference between neighbours is reported if it exceeds both."""
MAX_LANE_VPH = 2400


def count_turns(streets: Streets, notes: list[str]) -> TurnCounts:
    """The volume from each link to each next link. Bends pass on the volume of the nearest counted node."""
    turns: TurnCounts = {key: Counter() for key in streets.links}
    exits: dict[int, list[LinkKey]] = defaultdict(list)
    for key, link in streets.links.items():
        exits[key[0]].append(key)
        turns[key].update({(key[1], each.destination): each.volume_vph for each in link.movements if each.volume_vph})
        lane_count = sum(each.lane_count for each in link.movements)
        if (volume_vph := turns[key].total()) > MAX_LANE_VPH * lane_count / 2 + MAX_LANE_VPH / 2:
            notes.append(
                f"node {key[1]}: approach {link.direction} has {volume_vph} veh/h on {lane_count} lanes: check it"
            )
    inflows = sum_inflows(turns)
    following = {
        key: onward[0]
        for key in streets.links
        if not turns[key]
        and streets.nodes[key[1]].type == NodeType.BEND
        and len(onward := [each for each in exits[key[1]] if each[1] != key[0]]) == 1
    }
    for first in sorted(streets.links.keys() - following.values()):
        chain = [first]
        while chain[-1] in following and following[chain[-1]] not in chain:
            chain.append(following[chain[-1]])
        inflow_vph, outflow_vph = inflows[first], turns[chain[-1]].total()
        for key, target in pairwise(chain):
            turns[key][target] = outflow_vph or inflow_vph
        difference_vph = abs(inflow_vph - outflow_vph)
        if (
            inflow_vph
            and outflow_vph
            and difference_vph > max(MIN_IMBALANCE_VPH, MAX_IMBALANCE * max(inflow_vph, outflow_vph))
        ):
            notes.append(
                f"{inflow_vph} veh/h leave node {first[0]} and {outflow_vph} veh/h reach node {chain[-1][1]}: "
                f"the difference {'leaves' if inflow_vph > outflow_vph else 'enters'} mid-block"
            )
    return turns


def sum_inflows(turns: TurnCounts) -> Counter[LinkKey]:
    inflows = Counter[LinkKey]()
    for targets in turns.values():
        inflows.update(targets)
    return inflows


def draw_routes(turns: TurnCounts, rng: random.Random) -> Iterator[list[LinkKey]]:
    """Every counted turn is made by exactly one route.

    Each link's arrivals are matched at random with its departures, and the surplus of either starts or ends there.
    """
    inflows = sum_inflows(turns)
    choices: dict[LinkKey, list[LinkKey | None]] = {}
    origins = []
    for key, targets in turns.items():
        surplus = targets.total() - inflows[key]
        choices[key] = [*targets.elements(), *[None] * -surplus]
        rng.shuffle(choices[key])
        origins += [key] * surplus
    rng.shuffle(origins)

    def follow_choices(origin: LinkKey) -> Iterator[list[LinkKey]]:
        """A route is cut where it would cross a node for the second time."""
        route, crossed = [origin], set[int]()
        while choices[route[-1]] and (target := choices[route[-1]].pop()):
            if target[0] in crossed:
                yield route
                route, crossed = route[-1:], set()
            crossed.add(target[0])
            route.append(target)
        yield route

    for origin in origins:
        yield from follow_choices(origin)
    for key, remaining in choices.items():  # What remains are closed loops.
        while remaining:
            yield from follow_choices(key)


def write_routes(path: Path, streets: Streets, roads: Roads, turns: TurnCounts, seed: int) -> int:
    """Returns the number of vehicles."""
    rng = random.Random(seed)
    departures = sorted((rng.random() * DURATION_S, route) for route in draw_routes(turns, rng) if len(route) > 1)
    lines = ['<routes>\n    <vType id="car"/>\n    <vType id="truck" vClass="truck"/>\n']
    for index, (depart_s, route) in enumerate(departures):
        edges = list(roads.link_edges[route[0]])
        for before, key in pairwise(route):
            edges += roads.ring_edges.get((*before, key[1]), []) + roads.link_edges[key]
        movements = streets.links[route[0]].movements or streets.links[route[1]].movements
        heavy_share = next((each.heavy_share for each in movements if each.destination == route[1][1]), 0)
        arrival = ""
        if streets.links[route[-1]].movements:  # A vehicle that leaves mid-block does not queue at the stop line.
            del edges[len(edges) - len(roads.link_edges[route[-1]]) + 1 :]
            arrival = ' arrivalPos="random"'
        lines.append(
            f'    <vehicle id="{index}" type="{"truck" if rng.random() < heavy_share else "car"}" '
            f'depart="{int(depart_s * 10) / 10}" departLane="best" departSpeed="max"{arrival}>'
            f'<route edges="{" ".join(edges)}"/></vehicle>\n'
        )
    with open_output(path) as file:
        file.write("".join([*lines, "</routes>\n"]).encode())
    return len(departures)
