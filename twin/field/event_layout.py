"""What a simulated controller logs: the link that shows each phase, and each phase's detectors."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from graphtsc.adapters.event_logs.detectors import PhaseDetector
from graphtsc.adapters.event_logs.layout import DetectorFunction
from graphtsc.networks.phasing import describe_phasing
from graphtsc.networks.rings import RingPhase
from graphtsc.networks.roads import Connection, Network
from graphtsc.networks.signal import GREEN
from graphtsc.networks.signal_model import Lane

PRESENCE_LENGTH_M, ADVANCE_SETBACK_M, MIN_ADVANCE_SETBACK_M = 15, 120, 30
ENTRY_CLEARANCE_M = 10
"""Vehicles are inserted in the first metres of an edge, and must still cross its advance detector."""
MAX_TRAVEL_TIME_S = 60


@dataclass(frozen=True)
class PhaseHead:
    """The phase is green while the link shows one of `green_letters`."""

    link_index: int
    green_letters: str


@dataclass(frozen=True)
class PlacedDetector:
    signal: str
    detector: PhaseDetector
    lane: str
    position_m: float
    length_m: float = 0


def build_event_layout(network: Network, signal: str) -> tuple[dict[int, PhaseHead], list[PlacedDetector]]:
    """The phases' heads by number, and the detectors. Each lane belongs to one phase, by its main movement.

    A movement that is green in several phases takes the longest that has no movement of its own, and is logged for
    its whole green. If there is none, its lanes join the longest.
    """
    program = describe_phasing(network.signals[signal], network.signals[signal].installed)
    lanes_by_phases: defaultdict[tuple[int, ...], list[tuple[Lane, PhaseHead]]] = defaultdict(list)
    for lane, link_index in _find_main_links(network, signal).items():
        head, numbers = _build_head(program.phases, link_index)
        if numbers:
            lanes_by_phases[numbers].append((lane, head))
    heads: dict[int, PhaseHead] = {}
    detectors: list[PlacedDetector] = []
    channels = count(1)
    for numbers, lanes in sorted(lanes_by_phases.items(), key=lambda item: (len(item[0]), item[0])):
        number = max(numbers, key=lambda n: (n not in heads, program.timing.split_by_phase.get(n, 0)))
        heads.setdefault(number, lanes[0][1])
        for lane, _ in lanes:
            detectors += _place_detectors(network, signal, number, lane, channels)
    for phase in program.phases:  # A phase without lanes, such as a pedestrian stage, shows in a link of its own.
        for link_index in range(len(phase.state)):
            head, numbers = _build_head(program.phases, link_index)
            if numbers == (phase.number,):
                heads.setdefault(phase.number, head)
    return heads, detectors


def _find_main_links(network: Network, signal: str) -> dict[Lane, int]:
    """For each lane of an edge's main traffic, its through link, or else its left turn."""
    connections: defaultdict[Lane, list[Connection]] = defaultdict(list)
    for edge, connection in network.approaches[signal]:
        if connection.lane in network.edges[edge].lanes:
            connections[edge, connection.lane].append(connection)
    return {
        lane: min(options, key=lambda c: (c.direction != "s", c.direction not in "lL", c.link_index)).link_index
        for lane, options in sorted(connections.items())
    }


def _build_head(phases: Sequence[RingPhase], link_index: int) -> tuple[PhaseHead, tuple[int, ...]]:
    """With the phases in which it is green. A protected-permissive turn is logged for its protected green."""
    letters = "G" if any(phase.state[link_index] == "G" for phase in phases) else GREEN
    return PhaseHead(link_index, letters), tuple(p.number for p in phases if p.state[link_index] in letters)


def _place_detectors(
    network: Network, signal: str, phase: int, lane: Lane, channels: Iterator[int]
) -> list[PlacedDetector]:
    """On a short edge, an advance detector would be in the queue, so the lane has a count detector instead."""
    edge, lane_id = network.edges[lane[0]], f"{lane[0]}_{lane[1]}"
    length_m = min(PRESENCE_LENGTH_M, edge.length_m)
    presence = PhaseDetector(phase, next(channels), DetectorFunction.PRESENCE)
    setback_m = min(ADVANCE_SETBACK_M, edge.length_m - ENTRY_CLEARANCE_M, MAX_TRAVEL_TIME_S * edge.speed_mps)
    if setback_m >= MIN_ADVANCE_SETBACK_M:
        counter = PhaseDetector(phase, next(channels), DetectorFunction.ADVANCE, round(setback_m / edge.speed_mps, 1))
    else:
        counter, setback_m = PhaseDetector(phase, next(channels), DetectorFunction.COUNT), min(0.1, edge.length_m)
    return [
        PlacedDetector(signal, presence, lane_id, edge.length_m - length_m, length_m),
        PlacedDetector(signal, counter, lane_id, edge.length_m - setback_m),
    ]
