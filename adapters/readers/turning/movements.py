"""The network's movements for the approaches and turns of a count sheet."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from graphtsc.adapters.readers.turning.labels import Label
from graphtsc.adapters.readers.turning.streets import mentions_street
from graphtsc.networks.naming import BEARINGS, compute_bearing, compute_deviation, name_movements
from graphtsc.networks.roads import Movement, Network, Route

MAX_DEVIATION, MIN_MARGIN = 70, 10
"""In degrees. An assignment must beat every other by `MIN_MARGIN` for each direction that they assign differently."""
MISSING_TURN_PENALTY, OTHER_STREET_PENALTY = 30, 90
"""In degrees: for traffic in a turn that the approach lacks, and for a street that the sheet does not name there."""
TURN_ANGLES = {"L": -90, "T": 0, "R": 90, "U": 180}


class UnclearApproachError(ValueError):
    pass


@dataclass(frozen=True)
class _Path:
    """From an approach to an exit. It has several movements in a signal that controls several junctions."""

    edges: Route
    turn: str
    angle: float
    """Clockwise, from -180 to 180 degrees."""


@dataclass
class MovementMatcher:
    network: Network
    signal: str
    notes: list[str] = field(default_factory=list)
    """Each count that is left out, or is matched to a differently named turn."""

    def __post_init__(self) -> None:
        movements = name_movements(self.network, self.signal)
        self._turns = {(each.edge, each.target): each.turn for each in movements}
        self._approaches = {each.edge: each.approach for each in movements}
        inner = self._approaches.keys() & {each.target for each in movements}
        edges = [edge for edge in self._approaches if edge not in inner and self.network.edges[edge].allows_cars]
        self._paths = {edge: self._find_paths(edge, inner) for edge in edges}

    def match_labels(
        self, labels: Collection[Label], active: Collection[Label], streets: Mapping[str, Sequence[str]]
    ) -> dict[Movement, list[Label]]:
        """Each movement whose count is a sum of `labels`. The `active` ones have traffic."""
        matched: dict[_Path, Label] = {}
        for direction, edge in self._assign_approaches(active, streets).items():
            matched |= self._assign_turns(edge, [label for label in labels if label.approach == direction], active)
        users: dict[Movement, list[_Path]] = defaultdict(list)
        for path in (path for paths in self._paths.values() for path in paths):
            for movement in pairwise(path.edges) if path in matched or path.turn != "U" else ():
                users[movement].append(path)
        sums = {
            movement: [matched[path] for path in paths]
            for movement, paths in users.items()
            if all(path in matched for path in paths)
        }
        for label in sorted({*matched.values()}.intersection(active).difference(*sums.values())):
            self.notes.append(f"{label.approach}{label.turn} is left out: it shares each road with an uncounted turn")
        return sums

    def _find_paths(self, edge: str, inner: Collection[str]) -> list[_Path]:
        """The path with the fewest edges to each exit, including the exits of unsignalled slip lanes."""
        network, routes, seen, paths = self.network, list[Route]([(edge,)]), {edge}, []
        for route in routes:
            for target in network.exits[route[-1]]:
                if target in seen or not any(each.allows_cars for each in network.movements[route[-1], target]):
                    continue
                seen.add(target)
                if target in inner:
                    routes.append((*route, target))
                    continue
                exit_edge = replace(network.edges[target], shape=network.edges[target].shape[:2])
                angle = (compute_bearing(exit_edge) - compute_bearing(network.edges[edge]) + 180) % 360 - 180
                nearest = min(TURN_ANGLES, key=lambda turn: compute_deviation(angle, TURN_ANGLES[turn]))
                paths.append(_Path((*route, target), self._turns.get((edge, target), nearest), angle))
        return paths

    def _assign_approaches(self, active: Collection[Label], streets: Mapping[str, Sequence[str]]) -> dict[str, str]:
        """The edge of each direction with traffic, by the least total deviation of bearings."""
        from scipy.optimize import linear_sum_assignment

        directions, edges = list(dict.fromkeys(label.approach for label in active)), list(self._paths)
        # Each direction has a further column, for no approach.
        costs = np.full((len(directions), len(edges) + len(directions)), 4.0 * MAX_DEVIATION)
        for row, direction in enumerate(directions):
            turns = {label.turn[0] for label in active if label.approach == direction} - {"U"}
            costs[row, : len(edges)] = self._compute_costs(direction, turns, streets.get(direction, ()))
        rows, columns = linear_sum_assignment(costs)
        assigned = {directions[row]: edges[column] for row, column in enumerate(columns) if column < len(edges)}
        for row, column in ((row, column) for row, column in enumerate(columns) if column < len(edges)):
            others = costs.copy()
            others[row, column] = np.inf
            rival = linear_sum_assignment(others)[1]
            changed_count = (np.minimum(rival, len(edges)) != np.minimum(columns, len(edges))).sum()
            if others[rows, rival].sum() - costs[rows, columns].sum() < MIN_MARGIN * changed_count:
                raise UnclearApproachError(directions[row], self._describe_approaches())
        for direction in (direction for direction in directions if direction not in assigned):
            self.notes.append(f"{direction} is left out: the signal's approaches are {self._describe_approaches()}")
        return assigned

    def _compute_costs(self, direction: str, turns: set[str], streets: Sequence[str]) -> list[float]:
        edges = [self.network.edges[edge] for edge in self._paths]
        named = [edge for edge in edges if edge.id in streets[:1]]
        named = named or [edge for edge in edges if mentions_street(streets, edge.name)]
        costs = []
        for edge in edges:
            deviation = compute_deviation(compute_bearing(edge), BEARINGS[direction[:2]])
            if direction[2:]:  # A numbered approach can only be the one that our own tables name so.
                deviation = 0 if self._approaches[edge.id] == direction else np.inf
            elif deviation > (90 if edge in named else MAX_DEVIATION):
                deviation = np.inf
            missing_count = len(turns - {path.turn[0] for path in self._paths[edge.id]})
            is_other = bool(named) and edge not in named
            costs.append(deviation + MISSING_TURN_PENALTY * missing_count + OTHER_STREET_PENALTY * is_other)
        return costs

    def _assign_turns(self, edge: str, labels: Sequence[Label], active: Collection[Label]) -> dict[_Path, Label]:
        paths, matched, unclear = self._paths[edge], dict[_Path, Label](), set[str]()
        for letter in TURN_ANGLES:
            own, options = (
                [label for label in labels if label.turn[0] == letter],
                [p for p in paths if p.turn[0] == letter],
            )
            own = own if len(own) <= len(options) else [label for label in own if label in active or not label.turn[1:]]
            if len(own) != len(options):
                unclear.update(letter * bool(own and options))
            elif any(label.turn[1:].isdecimal() for label in own):
                matched |= zip(sorted(options, key=lambda path: path.turn), sorted(own), strict=True)
            else:
                own.sort(key=lambda label: label.turn.endswith("hard") - label.turn.endswith("bear"))
                matched |= zip(sorted(options, key=lambda path: abs(path.angle)), own, strict=True)
        counted = {label.turn[0] for label in labels if label in active}
        for label in (label for label in labels if label in active and label not in matched.values()):
            # At a skewed junction, what a surveyor calls through may be a partial turn in the map, or the reverse.
            near = [
                path
                for path in paths
                if path.turn[0] not in counted
                and compute_deviation(path.angle, TURN_ANGLES[label.turn[0]]) <= MAX_DEVIATION
            ]
            if len(near) == 1 and label.turn[0] not in unclear and matched.get(near[0]) not in active:
                matched[near[0]] = label
                self.notes.append(f"{label.approach}{label.turn} is taken as {self._describe_path(near[0])}")
            else:
                options_text = ", ".join(map(self._describe_path, paths))
                self.notes.append(f"{label.approach}{label.turn} is left out: the approach's turns are {options_text}")
        return matched

    def _describe_path(self, path: _Path) -> str:
        return f"{path.turn} to {self.network.edges[path.edges[-1]].name or path.edges[-1]}"

    def _describe_approaches(self) -> str:
        edges = (self.network.edges[edge] for edge in self._paths)
        return ", ".join(f"{edge.name or edge.id} heading {compute_bearing(edge):.0f}°" for edge in edges)
