"""Engineers' names for signals, approaches and movements, such as "Main Street & 5th Avenue" and "NBL"."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

from graphtsc.networks.roads import Edge, Network
from graphtsc.networks.signal import Crossing

BEARINGS = {"NB": 0, "EB": 90, "SB": 180, "WB": 270, "NE": 45, "SE": 135, "SW": 225, "NW": 315}
"""Directions of travel, in degrees clockwise from north."""
DIAGONAL_PENALTY = 60
"""In degrees. An approach gets a diagonal direction only if other approaches have the nearby cardinal ones."""
TURNS = {"s": "T", "l": "L", "L": "L", "r": "R", "R": "R", "t": "U"}
COMPASS_POINTS = ("north", "northeast", "east", "southeast", "south", "southwest", "west", "northwest")


@dataclass(frozen=True)
class NamedMovement:
    signal: str
    edge: str
    target: str
    approach: str
    """A key of `BEARINGS`, with a number if the signal has several approaches in that direction."""
    turn: str
    """L, T, R or U, with a number if the approach has several such turns."""
    street: str
    link_indices: tuple[int, ...]

    @property
    def name(self) -> str:
        return self.approach + self.turn


def compute_bearing(edge: Edge) -> float:
    """The direction of travel at the end of `edge`."""
    if len(edge.shape) < 2:
        return 0
    (from_x, from_y), (to_x, to_y) = edge.shape[-2:]
    return math.degrees(math.atan2(to_x - from_x, to_y - from_y)) % 360


def compute_deviation(bearing: float, other: float) -> float:
    """The angle between two bearings, from 0 to 180 degrees."""
    return abs((bearing - other + 180) % 360 - 180)


def name_signal(network: Network, signal: str) -> str:
    """The two streets with the most signalled lanes, or the signal's id where the map names fewer."""
    names = Counter(network.edges[edge].name for edge, _ in network.approaches[signal])
    streets = [street for street, _ in names.most_common() if street][:2]
    if len(streets) == 1:
        return f"{streets[0]} ({signal})"
    return " & ".join(streets) or signal


def name_movements(network: Network, signal: str) -> list[NamedMovement]:
    """The signal's movements. Their names are unique within it."""
    edges = [network.edges[edge] for edge in dict.fromkeys(edge for edge, _ in network.approaches[signal])]
    movements = []
    for edge, approach in zip(edges, _name_approaches(edges), strict=True):
        connections = {
            target: signalled
            for target in network.exits[edge.id]
            if (signalled := [each for each in network.movements[edge.id, target] if each.signal == signal])
        }
        # A partial turn, in upper case, comes after the full one.
        targets = sorted(connections, key=lambda target: connections[target][0].direction.isupper())
        turns = [_get_turn(network, connections[target][0].direction) for target in targets]
        for target, turn in zip(targets, _number_duplicates(turns), strict=True):
            link_indices = tuple(each.link_index for each in connections[target])
            movements.append(NamedMovement(signal, edge.id, target, approach, turn, edge.name, link_indices))
    return movements


def _get_turn(network: Network, direction: str) -> str:
    turn = TURNS.get(direction, "T")
    return turn.translate(str.maketrans("LR", "RL")) if network.is_left_hand else turn


def _name_approaches(edges: Sequence[Edge]) -> list[str]:
    """Assigns directions in order of their deviation. An approach with no free one within 68 degrees shares one."""
    bearings, directions = list(map(compute_bearing, edges)), dict[int, str]()

    def compute_cost(index: int, direction: str) -> float:
        deviation = compute_deviation(bearings[index], BEARINGS[direction])
        return math.inf if deviation > 68 else deviation + DIAGONAL_PENALTY * bool(BEARINGS[direction] % 90)

    pairs = sorted(product(range(len(edges)), BEARINGS), key=lambda pair: compute_cost(*pair))
    for index, direction in pairs:
        if index not in directions and direction not in directions.values() and compute_cost(index, direction) < 180:
            directions[index] = direction
    for index, direction in pairs:
        directions.setdefault(index, direction)
    return _number_duplicates([directions[index] for index in range(len(edges))])


def _number_duplicates(names: Sequence[str]) -> list[str]:
    return [name + str(count + 1) if (count := names[:index].count(name)) else name for index, name in enumerate(names)]


def name_crossings(network: Network, signal: str) -> dict[int, str]:
    """Each crossing's name by its link index, such as "north leg". The names are unique within the signal."""
    movements, crossings = name_movements(network, signal), network.signals[signal].program.crossings
    names = [_name_leg(network, movements, crossing) for crossing in crossings]
    return {crossing.link_index: name for crossing, name in zip(crossings, _number_duplicates(names), strict=True)}


def _name_leg(network: Network, movements: Sequence[NamedMovement], crossing: Crossing) -> str:
    """A crossing spans the approach whose every movement it blocks or, on a one-way leg, the exit that they share."""
    blocked = [each for each in movements if not crossing.foes.isdisjoint(each.link_indices)]
    open_edges = {each.edge for each in movements if each not in blocked}
    for exit_edge, count in Counter(each.target for each in blocked).most_common(1):
        if count == len(blocked) and len({each.edge for each in blocked}) > 1:
            edge = network.edges[exit_edge]
            return _describe_leg(compute_bearing(replace(edge, shape=edge.shape[:2])))
    approaches = Counter(each.approach[:2] for each in blocked if each.edge not in open_edges)
    if approaches:
        return _describe_leg(BEARINGS[approaches.most_common(1)[0][0]] + 180)
    return f"crossing {crossing.link_index}"


def _describe_leg(bearing: float) -> str:
    return f"{COMPASS_POINTS[round(bearing / 45) % 8]} leg"
