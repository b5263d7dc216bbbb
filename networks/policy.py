"""The interfaces of control policies. A policy sees only `Detections`, and only requests: the sequencer decides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, TypedDict

from graphtsc.networks.roads import Segment
from graphtsc.networks.signal import Signal, Timing
from graphtsc.networks.signal_model import SignalModel
from graphtsc.networks.timeline import Timeline, Timelines

if TYPE_CHECKING:  # Queries on the log would otherwise import numpy.
    from graphtsc.networks.arrays import Floats

PolicyKind = Literal["fixed", "actuated", "adaptive"]
Zone = tuple[Segment, ...]
"""A detection zone: the segments that lead to one stop line, the nearest first."""


def get_planned_policy(signal: Signal, timing: Timing) -> PolicyKind:
    """What ends the signal's greens under `timing`."""
    if timing.adaptation:
        return "adaptive"
    return "actuated" if timing.actuation or signal.program.kind == "NEMA" else "fixed"


class TrackCounts(NamedTuple):
    """The vehicles that a radar tracks on one lane."""

    in_segment: int
    halted: int
    total: int


class Tracks(NamedTuple):
    """A radar's or camera's object list, by column. A pedestrian's lane is the crossing that they wait for."""

    ids: Sequence[int | str] = ()
    lanes: Sequence[str] = ()
    positions_m: Sequence[float] = ()
    speeds_mps: Sequence[float] = ()
    classes: Sequence[str] = ()
    """SUMO's vehicle classes, such as "passenger", "bus" and "pedestrian"."""


class LoopReading(TypedDict):
    """One loop's last second. `occupancy` is a percentage."""

    detector: str
    count: float
    occupancy: float


@dataclass(frozen=True)
class Detections:
    """What the detectors report at `time_s`. The mappings may be filled on access, so a policy must not keep them."""

    time_s: int
    zone_speeds_mps: Mapping[Zone, float | None] = field(default_factory=dict)
    """The speed of the first vehicle in each zone, or None if the zone is empty."""
    tracks: Mapping[Segment, TrackCounts] = field(default_factory=dict)
    loops: Floats | None = None
    """The last minute's count, occupancy and speed at the stop line of each lane, in the order of `Network.links`."""
    failed_lanes: frozenset[str] = frozenset()
    """The ids of the lanes whose detectors have failed. Their zones and tracks report no vehicles."""
    vehicle_tracks: Tracks = field(default_factory=Tracks)
    loop_readings: list[LoopReading] = field(default_factory=list)
    """Of the loops that were occupied in the last second."""


class ActiveInterval(NamedTuple):
    """The interval that a signal displays, as an index in running order, and the second in which it started."""

    interval: int
    start_s: int


class EndRequest(NamedTuple):
    """The first and last second at which a policy asks an interval to end."""

    earliest_s: int
    latest_s: int
    is_on_schedule: bool = False
    """Whether the interval runs exactly as its plan states, so that fractional limits round as the plan's times do."""


class SignalPolicy(Protocol):
    """Times the intervals of one signal."""

    def request_end(self, model: SignalModel, timeline: Timeline, active: ActiveInterval) -> EndRequest:
        """Called when an interval starts, and when the timeline changes."""

    def requests_extension(self, model: SignalModel, timeline: Timeline, interval: int, detections: Detections) -> bool:
        """Called each second between the earliest and the latest end."""


@dataclass(frozen=True)
class Requests:
    """A network policy's requests. They apply until its next ones."""

    extensions: Mapping[str, bool] = field(default_factory=dict)
    """For each signal that the policy times directly, whether to extend the green. Other signals run their plans."""
    timelines: Timelines | None = None
    """None keeps the current timelines."""
    stages: Mapping[str, int | None] = field(default_factory=dict)
    """For each signal whose stages the policy chooses, the interval index of the next one, or None to keep its stage.

    Where that stage cannot be reached by a skip, the signal advances towards it in the installed order.
    """


class Policy(Protocol):
    """Controls many signals, every `period_s`. `Detections.loops` is measured only if it `needs_loops`."""

    period_s: int
    needs_loops: bool

    def compute_requests(self, detections: Detections, active: Mapping[str, ActiveInterval]) -> Requests: ...

    def get_record(self) -> object:
        """The value for `TrialResult.record`."""
