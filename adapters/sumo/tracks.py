"""The object lists of radars or cameras at a simulation's signals."""

from collections.abc import Collection
from itertools import islice
from typing import Any

from graphtsc.networks.policy import Tracks
from graphtsc.networks.roads import Network

RANGE_M, WAITING_SPEED_MPS, MAX_CACHED_CLASSES = 150, 0.2, 100_000


class SimulatedTracker:
    """Tracks the vehicles within `RANGE_M` of a stop line or inside a junction, and the waiting pedestrians."""

    def __init__(self, sumo: Any, network: Network, signals: Collection[str]) -> None:
        self._sumo, self._network = sumo, network
        self._classes = _ClassCache(sumo)
        self._starts_m: dict[str, float] = {}
        """For each lane in range, the position from which vehicles are tracked. It is negative for a whole lane."""
        self.signal_by_lane: dict[str, str] = {}
        """The one signal whose cabinet reports each lane. A lane inside a junction belongs to that junction."""
        for name in signals:
            known_count = len(self._starts_m)
            for edge, connection in network.approaches[name]:
                self._add_lane(edge, connection.lane, RANGE_M)
            self.signal_by_lane |= dict.fromkeys(islice(self._starts_m, known_count, None), name)
        inside = {lane: name for name in signals for _, c in network.approaches[name] for lane in c.internal_lanes[:1]}
        self._starts_m |= dict.fromkeys(inside, -1.0)
        crossings = {c.lane: name for name in signals for c in network.signals[name].program.crossings if c.lane}
        self._crossing_lanes = {lane.rpartition("_")[0]: lane for lane in crossings}
        self.signal_by_lane |= inside | crossings

    def read_tracks(self, failed_lanes: Collection[str] = ()) -> Tracks:
        """It iterates over vehicles, not lanes, so that its cost is a fixed share of a simulation step's."""
        vehicles, starts_m = self._sumo.vehicle, self._starts_m
        if failed_lanes:
            starts_m = {lane: start_m for lane, start_m in starts_m.items() if lane not in failed_lanes}
        get_position_m, running = vehicles.getLanePosition, vehicles.getIDList()
        ids, lanes, positions_m = list[str](), list[str](), list[float]()
        for vehicle, lane in zip(running, map(vehicles.getLaneID, running), strict=True):
            if lane in starts_m and (position_m := get_position_m(vehicle)) >= starts_m[lane]:
                ids.append(vehicle)
                lanes.append(lane)
                positions_m.append(position_m)
        speeds_mps = list(map(vehicles.getSpeed, ids))
        classes, persons = list(map(self._classes.__getitem__, ids)), self._sumo.person
        for person in persons.getIDList() if self._crossing_lanes else ():
            is_waiting = persons.getSpeed(person) < WAITING_SPEED_MPS
            if is_waiting and (crossing := self._crossing_lanes.get(persons.getNextEdge(person))):
                ids.append(f"person {person}")
                lanes.append(crossing)
                positions_m.append(0.0)
                speeds_mps.append(0.0)
                classes.append("pedestrian")
        return Tracks(ids, lanes, positions_m, speeds_mps, classes)

    def _add_lane(self, edge: str, index: int, remaining_m: float) -> None:
        """Cover the last `remaining_m` of a lane, and continue upstream through junctions without a signal."""
        if (remaining_m := self._cover_lane(f"{edge}_{index}", remaining_m)) <= 0:
            return
        for source in self._network.entrances[edge]:
            for connection in self._network.movements[source, edge]:
                if connection.target_lane == index and connection.direction != "t":
                    upstream_m = remaining_m
                    for lane in reversed(connection.internal_lanes):
                        if upstream_m > 0:
                            self._cover_lane(lane, upstream_m)
                            upstream_m -= self._sumo.lane.getLength(lane)
                    if upstream_m > 0 and not connection.signal:
                        self._add_lane(source, connection.lane, upstream_m)

    def _cover_lane(self, lane: str, remaining_m: float) -> float:
        """Returns the range that remains at the lane's start, or 0 if the lane was already covered that far."""
        start_m = float(self._sumo.lane.getLength(lane)) - remaining_m
        if lane in self._starts_m and self._starts_m[lane] <= start_m:
            return 0
        self._starts_m[lane] = start_m
        return -start_m


class _ClassCache(dict[str, str]):
    def __init__(self, sumo: Any) -> None:
        self._get_class = sumo.vehicle.getVehicleClass

    def __missing__(self, vehicle: str) -> str:
        if len(self) >= MAX_CACHED_CLASSES:
            self.clear()
        return self.setdefault(vehicle, self._get_class(vehicle))
