"""The result of `measure`. `dataclasses.asdict` of a `Measurement` is its JSON document."""

from dataclasses import dataclass
from typing import Literal

type Finding = Literal["better", "worse", "no detectable change", "higher", "lower"]
type MeasureName = Literal["arrivals_on_green", "split_failures", "volume_vph"]
type PeriodName = Literal["before", "after"]

NO_CHANGE: Finding = "no detectable change"


@dataclass(frozen=True)
class PeriodRow:
    period: PeriodName
    start: str
    end: str
    logged_hours: float
    """The time in which any signal has events."""
    compared_hours: float


@dataclass(frozen=True)
class ComparisonRow:
    """One measure, over the bins that have data in both periods. A share is between 0 and 1."""

    signal: str | None
    phase: int | None
    measure: MeasureName
    before: float
    after: float
    change: float
    """`after - before`."""
    change_low: float | None
    change_high: float | None
    p_value: float | None
    finding: Finding
    """Adjusted for the number of comparisons. A volume is "higher" or "lower"."""
    before_count: int
    """The arrivals, cycles or vehicles behind `before`."""
    after_count: int


@dataclass(frozen=True)
class ExclusionRow:
    period: PeriodName | None
    signal: str | None
    hours: float | None
    reason: str


@dataclass(frozen=True)
class CoordinationDiagram:
    """A Purdue coordination diagram of one phase on one day. Each cycle starts with its red."""

    signal: str
    phase: int
    period: PeriodName
    date: str
    arrival_count: int
    """Before thinning."""
    arrival_time_s: tuple[float, ...]
    """Since the local midnight of `date`."""
    arrival_cycle_s: tuple[float, ...]
    """Since the start of the arrival's cycle."""
    cycle_time_s: tuple[float, ...]
    """The start of each cycle, since midnight. The following are in seconds since that start."""
    green_start_s: tuple[float, ...]
    yellow_start_s: tuple[float, ...]
    cycle_length_s: tuple[float, ...]


@dataclass(frozen=True)
class Measurement:
    verdict: Finding
    reason: str
    source: Literal["measured", "simulated"]
    """It is "simulated" if `street` wrote any of the events."""
    is_matched: bool
    """False if the periods have no like days and hours. The rows then describe them, without intervals."""
    block_count: int
    block_unit: Literal["day", "part of a day"]
    warnings: tuple[str, ...]
    periods: tuple[PeriodRow, ...]
    overall: tuple[ComparisonRow, ...]
    signals: tuple[ComparisonRow, ...]
    phases: tuple[ComparisonRow, ...]
    exclusions: tuple[ExclusionRow, ...]
    diagrams: tuple[CoordinationDiagram, ...]
