"""Zone detectors and radars in a simulation."""

from collections.abc import Callable
from typing import Any

from graphtsc.networks.arrays import Floats
from graphtsc.networks.policy import Detections, TrackCounts, Tracks, Zone
from graphtsc.networks.roads import Segment


class _LazyReadings[Key, Value](dict[Key, Value]):
    """Measures on access: a policy reads few of the detectors in any second, and each reading costs SUMO calls."""

    def __init__(self, measure: Callable[[Key], Value]) -> None:
        self._measure = measure

    def __missing__(self, key: Key) -> Value:
        return self._measure(key)


class SimulatedDetectors:
    def __init__(self, sumo: Any) -> None:
        self.failed_lanes = frozenset[str]()
        self._lanes, self._vehicles = sumo.lane, sumo.vehicle
        self._zone_speeds_mps = _LazyReadings(self._measure_speed_mps)
        self._tracks = _LazyReadings(self._count_tracks)

    def get_detections(self, now_s: int, loops: Floats | None = None, tracks: Tracks | None = None) -> Detections:
        return Detections(now_s, self._zone_speeds_mps, self._tracks, loops, self.failed_lanes, tracks or Tracks())

    def _measure_speed_mps(self, zone: Zone) -> float | None:
        for lane, from_m in zone:
            vehicles = self._get_vehicle_ids(lane)
            if vehicles and self._vehicles.getLanePosition(vehicles[-1]) > from_m:
                return float(self._vehicles.getSpeed(vehicles[-1]))
        return None

    def _count_tracks(self, segment: Segment) -> TrackCounts:
        vehicles, count = self._get_vehicle_ids(segment.lane), 0
        while count < len(vehicles) and self._vehicles.getLanePosition(vehicles[-1 - count]) > segment.from_m:
            count += 1
        return TrackCounts(count, self._lanes.getLastStepHaltingNumber(segment.lane) if vehicles else 0, len(vehicles))

    def _get_vehicle_ids(self, lane: str) -> tuple[str, ...]:
        """In order of position, so the last is nearest the stop line."""
        return () if lane in self.failed_lanes else self._lanes.getLastStepVehicleIDs(lane)
