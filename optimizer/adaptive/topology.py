"""The queues at the stop lines, and which of them a vehicle on each lane may join."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from graphtsc.networks.arrays import Ints, compute_offsets
from graphtsc.networks.jit import jit_compile_no_alloc
from graphtsc.networks.roads import Connection, Network
from graphtsc.networks.signal_model import Lane
from graphtsc.optimizer.adaptive.state import NEVER_S, Records

MAX_TRAVEL_S, MIN_PROBABILITY = 45, 0.03
TURN_WEIGHTS = {"s": 1, "L": 0.5, "R": 0.5, "l": 0.25, "r": 0.25, "t": 0.02}
"""How often each direction is taken, until it has been counted."""


STOP_LINE_RANGE_M = 10
MIN_COVERAGE = 0.3
"""A detector watches a queue if its vehicles join that queue with at least this probability."""
DESTINATION = np.dtype(
    [("source", np.int64), ("queue", np.int64), ("time_s", float), ("probability", float), ("changes_lane", bool)],
    align=True,
)
"""A queue that a source's vehicles reach next, in `time_s` at the speed limit. With `changes_lane`, `probability` is
that of the queue's edge, which its lanes share by their flows."""
LANE = np.dtype(
    [
        ("length_m", float),
        ("speed_mps", float),
        *((name, np.int64) for name in ("queue", "movement", "first_ahead", "end_ahead")),
    ]
)
"""`queue` is that of a signalled lane, and `movement` that of a lane inside a signalled junction. Otherwise -1."""


class Layout(NamedTuple):
    lanes: Records
    ahead: Records
    """The destinations from the end of each lane."""
    downstream: Records
    """The destinations from the stop line of each movement."""
    movement_queue: Ints
    queue_edge: Ints


@jit_compile_no_alloc
def get_probability(destination: Any, queues: Records) -> float:
    """The probability that a vehicle joins the queue of `destination`, a `DESTINATION` record."""
    lane_share = queues[destination.queue].lane_share if destination.changes_lane else 1.0
    return float(destination.probability * lane_share)


class _Destination(NamedTuple):
    lane: Lane
    time_s: float
    length_m: float
    probability: float


class QueueTopology:
    """A queue is a signalled lane or a crossing, and a movement is one connection from it. Both are in signal order."""

    def __init__(self, network: Network, signals: Sequence[str], lane_keeping_m: float) -> None:
        self._network, self._lane_keeping_m = network, lane_keeping_m
        self._exits: dict[Lane, list[tuple[str, Connection]]] = defaultdict(list)
        for (source, target), connections in network.movements.items():
            for connection in connections:
                self._exits[source, connection.lane].append((target, connection))
        crossings = [{(c.lane, -1): c for c in network.signals[name].program.crossings if c.lane} for name in signals]
        by_signal = [[*network.signal_models[name].lanes, *each] for name, each in zip(signals, crossings, strict=True)]
        self.queue_index = {lane: index for index, lane in enumerate(chain(*by_signal))}
        self.queue_count, self.first_queue = len(self.queue_index), compute_offsets([*map(len, by_signal)])
        self.is_crossing = np.array([index < 0 for _, index in self.queue_index])
        movements = [(lane, *way) for lane in self.queue_index for way in self._exits.get(lane, ()) if way[1].signal]
        for lane, crossing in chain(*(each.items() for each in crossings)):
            movements.append((lane, "", Connection(0, "s", 0, math.inf, link_index=crossing.link_index)))
        movements.sort(key=lambda movement: self.queue_index[movement[0]])
        self.connections = [connection for _, _, connection in movements]
        self.turn_weights = np.array([TURN_WEIGHTS.get(c.direction, 1) for c in self.connections], float)
        downstream = [list(self._follow_connection(target, c, 0, 0, 1)) if target else [] for _, target, c in movements]
        self.storage_m = np.full(self.queue_count, NEVER_S)
        """From each stop line back to the nearest signal that feeds it."""
        for lane, _, length_m, probability in chain(*downstream):
            for index in network.edges[lane[0]].lanes if probability >= 0.5 else ():
                if (queue := self.queue_index.get((lane[0], index))) is not None:
                    self.storage_m[queue] = min(self.storage_m[queue], length_m)
        rows = self._describe_lanes({(lane, target): index for index, (lane, target, _) in enumerate(movements)})
        self.lane_index = {name: index for index, name in enumerate(rows)}
        ahead = self._pack_destinations([row[-1] for row in rows.values()])
        first = np.searchsorted(ahead["source"], np.arange(len(rows) + 1))
        self.layout = Layout(
            np.array([(*row[:-1], *first[index : index + 2]) for index, row in enumerate(rows.values())], LANE),
            ahead,
            self._pack_destinations(downstream),
            np.array([self.queue_index[lane] for lane, _, _ in movements], np.int64),
            np.unique([edge for edge, _ in self.queue_index], return_inverse=True)[1],
        )

    def _describe_lanes(
        self, movement_index: dict[tuple[Lane, str], int]
    ) -> dict[str, tuple[float, float, int, int, list[_Destination]]]:
        """Every lane on which anyone can be detected: the first fields of `LANE`, and its destinations."""
        rows = {}
        for lane, queue in self.queue_index.items():
            if lane[1] < 0:
                rows[lane[0]] = 0.0, 1.0, queue, -1, [_Destination(lane, 0, 0, 1)]
        for edge in self._network.edges.values():
            for lane in ((edge.id, index) for index in range(edge.lane_count)):
                ahead = (
                    list(self._find_destinations(lane, 0, 0, 1)) if lane in self._exits or lane[1] in edge.lanes else []
                )
                rows[f"{edge.id}_{lane[1]}"] = edge.length_m, edge.speed_mps, self.queue_index.get(lane, -1), -1, ahead
                for target, c in self._exits.get(lane, ()):
                    ahead = [] if c.signal else list(self._follow_connection(target, c, -c.time_s / 2, 0, 1))
                    row = 0.0, c.speed_mps, -1, movement_index.get((lane, target), -1), ahead
                    rows |= dict.fromkeys(c.internal_lanes, row)
        return rows

    def _find_destinations(
        self, lane: Lane, time_s: float, length_m: float, probability: float
    ) -> Iterator[_Destination]:
        """The first stop lines that a vehicle can reach from the end of `lane`."""
        if lane in self.queue_index:
            yield _Destination(lane, time_s, length_m, probability)
            return
        # A lane that ends has no exits of its own: its vehicles merge into the others.
        exits = self._exits.get(lane) or [
            way for index in self._network.edges[lane[0]].lanes for way in self._exits.get((lane[0], index), ())
        ]
        weights = [TURN_WEIGHTS.get(connection.direction, 1) for _, connection in exits]
        for (target, connection), weight in zip(exits, weights, strict=True):
            if not connection.signal and connection.direction != "t":
                yield from self._follow_connection(
                    target, connection, time_s, length_m, probability * weight / sum(weights)
                )

    def _follow_connection(
        self, target: str, connection: Connection, time_s: float, length_m: float, probability: float
    ) -> Iterator[_Destination]:
        edge = self._network.edges[target]
        time_s += connection.time_s + max(edge.time_s, 0.1)
        if time_s < MAX_TRAVEL_S and probability > MIN_PROBABILITY:
            yield from self._find_destinations(
                (target, connection.target_lane), time_s, length_m + edge.length_m, probability
            )

    def _pack_destinations(self, sources: Sequence[Sequence[_Destination]]) -> Records:
        rows = []
        for source, destinations in enumerate(sources):
            for lane, time_s, length_m, probability in destinations:
                keeping = math.exp(-length_m / self._lane_keeping_m)
                rows.append((source, self.queue_index[lane], time_s, probability * keeping, False))
                for other in self._network.edges[lane[0]].lanes if length_m else ():
                    if (queue := self.queue_index.get((lane[0], other))) is not None:
                        rows.append((source, queue, time_s, probability * (1 - keeping), True))
        return np.array(rows, DESTINATION)
