"""Detectors, their readings, and the counts of rejected readings."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from graphtsc.networks.roads import Network

STOP_LINE_SETBACK_M = 2
TICK_S = 60
"""The duration of a frame of readings, and of one step of the twin."""
MAX_INTERVAL_S = 4 * 3600
MAX_GAP_S = 900
"""The twin keeps simulating through a shorter gap in the stream, and is reset after a longer one."""
MAX_DETECTORS = 100_000
MAX_REJECTION_DETAILS = 20


class Reading(NamedTuple):
    """One detector's report for the interval that starts at `time`. A count of None is "no data", not zero."""

    time: datetime
    detector: str
    vehicles: float | None
    duration_s: float | None = None
    occupancy_percent: float | None = None
    speed_kmh: float | None = None


class Rejection(NamedTuple):
    """Input that was skipped. `reason` is one of a few fixed phrases, so that rejections can be counted by it."""

    reason: str
    detail: str


class InvalidReadingError(ValueError):
    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.rejection = Rejection(reason, detail)


class Rejections:
    """Every rejection counted by its reason, and the details of the first few of each."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.details: dict[str, list[str]] = {}

    def add_rejection(self, rejection: Rejection) -> None:
        self.counts[rejection.reason] += 1
        if self.counts[rejection.reason] <= MAX_REJECTION_DETAILS:
            self.details.setdefault(rejection.reason, []).append(rejection.detail)

    def add_rejections(self, reason: str, count: int, details: Iterable[str]) -> None:
        """Consumes only as many of the `count` details as are kept."""
        if count:
            kept = self.details.setdefault(reason, [])
            kept += islice(details, MAX_REJECTION_DETAILS - len(kept))
            self.counts[reason] += count

    def reject_reading(self, reason: str, reading: Reading, cause: str) -> None:
        self.add_rejection(Rejection(reason, f"{reading.detector!r} at {reading.time.isoformat()} {cause}"))

    @property
    def first_detail(self) -> str:
        return next((details[0] for details in self.details.values()), "")


@dataclass(frozen=True)
class Detector:
    edge: str
    lanes: tuple[int, ...]
    position_m: float
    target: str | None = None
    """For a turn count: the edge that its vehicles turn into."""


def create_stop_line_detector(network: Network, edge: str, lanes: tuple[int, ...]) -> Detector:
    length_m = network.edges[edge].length_m
    return Detector(edge, lanes, max(length_m - STOP_LINE_SETBACK_M, length_m / 2))


def create_stop_line_detectors(network: Network) -> dict[str, Detector]:
    """A loop on every signalled lane, named after it."""
    return {
        f"{link.edge}_{lane}": create_stop_line_detector(network, link.edge, (lane,))
        for link in network.links
        for lane in link.lanes
    }


def locate_detector(network: Network, defined: Mapping[str, Detector | None], name: str) -> Detector | None:
    """Resolves `name` as a `defined` detector, a lane, an edge or a turn "from>to", each with an optional "@label".

    None if it is unknown, or if `defined` maps it to None.
    """
    edge, _, lane = name.rpartition("_")
    source, _, target = name.partition(">")
    if name in defined:
        return defined[name]
    if edge in network.edges and lane in map(str, range(network.edges[edge].lane_count)):
        return create_stop_line_detector(network, edge, (int(lane),))
    if name in network.edges:
        return create_stop_line_detector(network, name, network.edges[name].lanes)
    if connections := network.movements.get((source, target)):
        lanes = tuple(connection.lane for connection in connections)
        return replace(create_stop_line_detector(network, source, lanes), target=target)
    return locate_detector(network, defined, name.rpartition("@")[0]) if "@" in name else None
