"""An evaluation's tables. Each is a sequence of flat rows, which `pandas.DataFrame` accepts. Every figure is simulated.

A figure is the mean over seeds. Its `_ci95` field is the half-width of the 95% confidence interval of that mean, or
None with one seed. docs/evaluation.md defines each measure.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class RoadMeasures:
    flow_vph: float
    flow_vph_ci95: float | None
    delay_s: float
    delay_s_ci95: float | None
    level_of_service: str
    volume_to_capacity: float
    volume_to_capacity_ci95: float | None
    queue_95_m: float
    queue_95_m_ci95: float | None
    storage_m: float
    queue_to_storage: float
    stops: float
    stops_ci95: float | None
    travel_time_s: float
    travel_time_s_ci95: float | None
    co2_kg_h: float
    co2_kg_h_ci95: float | None


@dataclass(frozen=True, kw_only=True)
class _SignalKey:
    signal: str
    intersection: str


@dataclass(frozen=True, kw_only=True)
class _ApproachKey(_SignalKey):
    approach: str
    street: str
    edge: str


@dataclass(frozen=True, kw_only=True)
class _MovementKey(_ApproachKey):
    turn: str
    movement: str
    to_edge: str


@dataclass(frozen=True, kw_only=True)
class _CorridorKey:
    corridor: str
    from_signal: str
    to_signal: str
    signal_count: int
    length_m: float


# A dataclass lists the fields of its last base first, so each row starts with its key.
@dataclass(frozen=True, kw_only=True)
class SignalRow(RoadMeasures, _SignalKey):
    pass


@dataclass(frozen=True, kw_only=True)
class ApproachRow(RoadMeasures, _ApproachKey):
    pass


@dataclass(frozen=True, kw_only=True)
class MovementRow(RoadMeasures, _MovementKey):
    pass


@dataclass(frozen=True, kw_only=True)
class CorridorRow(RoadMeasures, _CorridorKey):
    pass


@dataclass(frozen=True, kw_only=True)
class CrossingRow(_SignalKey):
    crossing: str
    delay_s: float
    delay_s_ci95: float | None


@dataclass(frozen=True, kw_only=True)
class ModeRow:
    mode: str
    basis: str
    """`trips`, or `crossings` for pedestrians in a scenario that simulates none: the mean wait at a crossing."""
    flow_vph: float | None = None
    flow_vph_ci95: float | None = None
    delay_s: float
    delay_s_ci95: float | None
    stops: float | None = None
    stops_ci95: float | None = None
    travel_time_s: float | None = None
    travel_time_s_ci95: float | None = None
    co2_kg_h: float | None = None
    co2_kg_h_ci95: float | None = None


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """One plan under one demand. Rows without traffic are omitted."""

    delay_s: float
    """The mean over all vehicles, including those still driving or waiting to enter."""
    delay_s_ci95: float | None
    seed_count: int
    duration_s: int
    vehicles: float
    teleports: float
    modes: Sequence[ModeRow]
    movements: Sequence[MovementRow]
    approaches: Sequence[ApproachRow]
    signals: Sequence[SignalRow]
    corridors: Sequence[CorridorRow]
    crossings: Sequence[CrossingRow]

    def to_document(self) -> dict[str, Any]:
        """The JSON form, in which `modes` is keyed by mode."""
        document = {name: list(map(asdict, v)) if isinstance(v, Sequence) else v for name, v in vars(self).items()}
        return {"source": "simulated", **document, "modes": {row.mode: asdict(row) for row in self.modes}}
