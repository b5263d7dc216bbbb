"""Delay by mode of transport, and per person."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

BUS_CLASSES, TRAM_CLASSES = frozenset({"bus", "coach"}), frozenset({"tram", "rail_urban"})
TRANSIT_CLASSES = BUS_CLASSES | TRAM_CLASSES
"""SUMO's vehicle classes."""
TRANSIT_OCCUPANCY = 20
"""The assumed persons in a bus, where a car has one."""


@dataclass(frozen=True)
class Occupancies:
    """The weight of each mode's delay, where a car's is 1."""

    bus: float = TRANSIT_OCCUPANCY
    tram: float = 3 * TRANSIT_OCCUPANCY
    pedestrian: float = 1
    crossing_flow_pph: float = 20
    """The pedestrians per hour that are assumed on each signalled crossing, where none are simulated."""

    def get_vehicle_weight(self, vehicle_class: str) -> float:
        return self.bus if vehicle_class in BUS_CLASSES else self.tram if vehicle_class in TRAM_CLASSES else 1


OCCUPANCIES = Occupancies()


class DelayTotal(NamedTuple):
    trip_count: int = 0
    delay_s: float = 0


def compute_mode_delays(by_class: Mapping[str, DelayTotal]) -> dict[str, float]:
    """The mean delay of transit vehicles, of the other vehicles, and of the persons in both. Empty without transit."""
    transit, other = (
        DelayTotal(sum(total.trip_count for total in totals), sum(total.delay_s for total in totals))
        for totals in (
            [total for name, total in by_class.items() if (name in TRANSIT_CLASSES) == flag] for flag in (True, False)
        )
    )
    if not transit.trip_count:
        return {}
    weighted = [(OCCUPANCIES.get_vehicle_weight(name), total) for name, total in by_class.items()]
    person_count = sum(weight * total.trip_count for weight, total in weighted)
    return {
        "transit_delay_s": transit.delay_s / transit.trip_count,
        "other_delay_s": other.delay_s / max(1, other.trip_count),
        "person_delay_s": sum(weight * total.delay_s for weight, total in weighted) / person_count,
    }
