"""Positions for the nodes that have no coordinates, from their links' compass directions and distances."""

import math
from collections import defaultdict, deque

from graphtsc.adapters.utdf.streets import Point, Streets, get_exit_bearing
from graphtsc.networks.naming import BEARINGS

DEFAULT_LENGTH_M, COMPONENT_GAP_M = 150, 1000


def compute_positions(streets: Streets, notes: list[str]) -> dict[int, Point]:
    positions = {name: node.position for name, node in streets.nodes.items() if node.position}
    if not (missing := [name for name in streets.nodes if name not in positions]):
        return positions
    notes.append(f"{len(missing)} nodes have no coordinates, and are laid out from directions and distances")
    bearings = {key: BEARINGS[link.direction] for key, link in streets.links.items() if link.direction}
    for (_, node), link in streets.links.items():
        for movement in link.movements:
            if (movement.destination, node) not in bearings:
                bearings.setdefault((node, movement.destination), get_exit_bearing(movement))
    steps: dict[int, list[tuple[int, float, float]]] = defaultdict(list)
    for (upstream, node), bearing in bearings.items():
        length_m = streets.links[upstream, node].length_m or DEFAULT_LENGTH_M
        dx, dy = length_m * math.sin(math.radians(bearing)), length_m * math.cos(math.radians(bearing))
        steps[upstream].append((node, dx, dy))
        steps[node].append((upstream, -dx, -dy))
    _extend_layout(positions, steps)
    for name in missing:
        if name not in positions:
            _extend_layout(component := {name: (0.0, 0.0)}, steps)
            right_m = max((x for x, _ in positions.values()), default=0)
            shift_m = right_m + COMPONENT_GAP_M - min(x for x, _ in component.values())
            positions |= {node: (x + shift_m, y) for node, (x, y) in component.items()}
    return positions


def _extend_layout(positions: dict[int, Point], steps: dict[int, list[tuple[int, float, float]]]) -> None:
    queue = deque(positions)
    while queue:
        x, y = positions[node := queue.popleft()]
        for neighbour, dx, dy in steps[node]:
            if neighbour not in positions:
                positions[neighbour] = x + dx, y + dy
                queue.append(neighbour)
