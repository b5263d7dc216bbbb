"""One SUMO run as a value: what to simulate, and what was measured."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from graphtsc.networks.arrays import Floats
from graphtsc.networks.demand import Demand
from graphtsc.networks.modes import DelayTotal
from graphtsc.networks.objective import DELAY
from graphtsc.networks.plan import Plan
from graphtsc.networks.policy import ActiveInterval, Policy
from graphtsc.networks.ring_sequencer import RingState
from graphtsc.networks.run_details import RunDetails
from graphtsc.networks.stage_sequencer import StageState
from graphtsc.networks.timeline import Timelines


@dataclass(frozen=True)
class Snapshot:
    """A simulation's vehicles and signals at one moment."""

    time_s: int
    state: bytes
    timelines: Timelines
    active: Mapping[str, ActiveInterval]
    stages: Mapping[str, StageState] = field(default_factory=dict)
    """Of the signals whose stages a policy chooses. That policy's own estimates are not saved."""
    rings: Mapping[str, RingState] = field(default_factory=dict)


@dataclass(frozen=True)
class ProgramFile:
    """A SUMO additional file of programs and schedules, which SUMO's own logic runs as written."""

    content: bytes
    signals: frozenset[str]
    is_weekly: bool = False
    """Whether a schedule spans several days. Its time 0 is Monday 00:00."""
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Trial:
    seed: int
    begin_s: int
    end_s: int
    plan: Plan | None = None
    """Exported, and run by SUMO's own logic, except at adaptive and time-of-day signals. None is as installed."""
    timelines: Timelines | None = None
    """Run by the sequencers instead, transitions included."""
    demand: Demand | None = None
    """None runs the scenario's own vehicles."""
    snapshot: Snapshot | None = None
    warm_up_s: int = 0
    """Time at the start that is not measured."""
    policy: Policy | None = None
    max_teleports: float = math.inf
    """The run is aborted above this count."""
    programs: ProgramFile | None = None
    """An alternative to `plan`, which need not be within the timing rules."""
    record_details: bool = False


class TripTotals(NamedTuple):
    """Totals over all trips, finished or not."""

    arrived: int = 0
    travel_s: float = 0
    stopped_s: float = 0
    distance_m: float = 0
    green_wave: float | None = None
    """Of the vehicles that passed three signals or more, the share that passed three in a row without a stop."""
    by_class: Mapping[str, DelayTotal] = {}
    """By SUMO's vehicle class."""


@dataclass(frozen=True, eq=False)
class TrialResult:
    totals: Floats
    """Delay, stops and CO2 of all vehicles, those still driving or waiting to enter included."""
    vehicles: int
    teleports: int
    duration_s: int
    vehicle_seconds: int
    """A measure of the run's cost that does not depend on the machine."""
    link_totals: Floats
    """Links by measures."""
    link_vehicles: Floats
    wall_s: float = 0
    trips: TripTotals = field(default_factory=TripTotals)
    record: object = None
    """The result of `Policy.get_record`."""
    details: RunDetails | None = None
    """Set if the trial had `record_details`."""
    crossing_waits_s: Mapping[tuple[str, int], float] = field(default_factory=dict)
    """By signal and link index: the mean wait for a walk indication, from a uniformly random arrival."""
    pedestrian_delay_s: float | None = None
    """The total of the simulated pedestrians, or None if there are none."""

    @property
    def delay_s(self) -> float:
        return float(self.totals[DELAY]) / max(1, self.vehicles)
