"""Count stations: the groups of lanes that detectors measure, and the routes that pass each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from graphtsc.networks.arrays import Floats, Ints
from graphtsc.networks.paths import RouteArrays
from graphtsc.networks.readings import Detector
from graphtsc.networks.roads import Network
from graphtsc.networks.sparse import build_incidence_matrix

LANE_CHOICE_DISTANCE_M = 40
"""Within this distance of the stop line, vehicles are in the lanes for their turn."""
MAIN_FLOW_SHARE = 0.3
"""A full edge blocks the stop line before it only if it takes at least this share of that stop line's flow."""
UNOBSERVED_LANE_RANGE = (0.6, 1.1)
"""The bounds on the flow of a lane without a detector, relative to an adjacent lane with one."""


@dataclass(frozen=True)
class CountStation:
    """Lanes whose counts add up to a known set of movements."""

    edge: str
    lanes: tuple[int, ...]
    exits: tuple[str, ...] | None
    """None for a station that counts all traffic on the edge."""
    is_turn: bool = False
    parent: CountStation | None = None
    """For one lane of a wider station, with the exits that no other lane leads to. It counts other traffic as well."""


class CountStations:
    """The stations of some detectors. A slot is one lane of one station: several detectors may report on it."""

    def __init__(self, network: Network, detectors: Sequence[Detector]) -> None:
        self.network, self.detectors = network, detectors
        located = [_build_station(network, detector) for detector in detectors]
        self.stations = list(dict.fromkeys(station for station in located if station))
        self.stations += [part for station in self.stations for part in _split_station(network, station)]
        self.is_complete = np.array([not station.parent for station in self.stations], bool)
        self.slots = [(station, lane) for station in self.stations for lane in station.lanes]
        station_index, slot_index = ({item: i for i, item in enumerate(items)} for items in (self.stations, self.slots))
        self.slot_station = np.array([station_index[station] for station, _ in self.slots], np.int64)
        self.detector_station = np.array([station_index.get(station, -1) for station in located], np.int64)
        self.station_edge = np.unique([station.edge for station in self.stations], return_inverse=True)[1]
        self.detector_edge = np.unique([detector.edge for detector in detectors], return_inverse=True)[1]
        covers = [
            (slot_index[station, lane], index)
            for index, (station, detector) in enumerate(zip(located, detectors, strict=True))
            for lane in detector.lanes
            if station and lane in station.lanes
        ]
        own = build_incidence_matrix(covers, (len(self.slots), len(detectors)))
        self._covers = own[[slot_index[station.parent or station, lane] for station, lane in self.slots]]
        self.parent_station = np.array([station_index[part.parent or part] for part in self.stations], np.int64)
        self.lanes_covered = np.maximum(1, own.sum(axis=0))
        self.observed = self._covers.sum(axis=1) > 0

    def average_by_slot(self, values: Floats) -> Floats:
        """The mean over each slot's detectors that have a value."""
        known = np.isfinite(values)
        return divide_or_nan(self._covers @ np.where(known, values, 0), self._covers @ known.astype(float))

    def compute_slot_counts(self, counts: Floats) -> Floats:
        return self.average_by_slot(counts / self.lanes_covered)

    def sum_by_station(self, slot_values: Floats) -> Floats:
        return np.bincount(self.slot_station, slot_values, len(self.stations)).astype(float)

    def count_by_station(self, slot_values: Floats) -> Floats:
        """The number of each station's slots that have a value."""
        return self.sum_by_station(np.isfinite(slot_values).astype(float))

    def compute_bounds(self, counts: Floats, typical: Floats) -> tuple[Floats, Floats]:
        """The bounds on each station's count. A lane with no data keeps its `typical` share, if known."""
        counts, typical = self.compute_slot_counts(counts), self.compute_slot_counts(typical)
        observed = np.isfinite(counts)
        total, lanes = self.sum_by_station(np.where(observed, counts, 0)), self.count_by_station(counts)
        typical_observed = self.sum_by_station(np.where(observed, typical, 0))[self.slot_station]
        share = divide_or_nan(typical, np.where(typical_observed > 0.2 * typical, typical_observed, np.nan))
        even = 1 / np.maximum(lanes, 1)[self.slot_station]
        lower = np.where(np.isfinite(share), share, even * UNOBSERVED_LANE_RANGE[0] * ~self.observed)
        upper = np.where(np.isfinite(share), share, even * UNOBSERVED_LANE_RANGE[1])
        scale = np.where(lanes > 0, total, np.nan)
        lower = scale * (1 + self.sum_by_station(lower * ~observed))
        upper = scale * (1 + self.sum_by_station(upper * ~observed))
        # Drivers with a choice take the emptier lane, so a lane's excess over the others uses its exclusive exits.
        others = divide_or_nan(total[self.parent_station] - total, lanes[self.parent_station] - 1)
        return np.where(self.is_complete, lower, np.maximum(0, lower - others)), upper

    def build_route_incidence(self, paths: RouteArrays) -> csr_array:
        """Stations by routes."""
        counted, step_kinds = self._match_steps(paths)
        shape = counted.shape[1], paths.route_count
        return (counted @ build_incidence_matrix(np.column_stack([step_kinds, paths.route]), shape)).sorted_indices()

    def build_link_incidence(self) -> csr_array:
        """Stations by the links that carry all of their traffic. A station with an unsignalled exit has none."""
        network, pairs = self.network, []
        for index, station in enumerate(self.stations):
            exits = network.exits[station.edge] if station.exits is None else station.exits
            links = {network.link_by_movement.get((station.edge, target), -1) for target in exits}
            pairs += [(index, link) for link in links if -1 not in links]
        return build_incidence_matrix(pairs, (len(self.stations), len(network.links)))

    def order_stations(self, paths: RouteArrays, flows: Floats) -> tuple[Ints, Ints]:
        """Each route's first complete station, and the next edge with one for most of each station's `flows`.

        An edge is given as one of its stations. Both arrays have -1 where there is none.
        """
        counted, step_kinds = self._match_steps(paths)
        pairs, kind_station = counted[: self.is_complete.sum()].tocoo(), np.full(counted.shape[1], -1)
        kind_station[pairs.col] = pairs.row
        steps = np.flatnonzero(kind_station[step_kinds] >= 0)
        routes, visited = paths.route[steps], kind_station[step_kinds[steps]]
        first_stations, is_first = np.full(paths.route_count, -1), np.diff(routes, prepend=-1) > 0
        first_stations[routes[is_first]] = visited[is_first]
        later, count = np.flatnonzero(~is_first), len(self.stations)
        ends = visited[later - 1], np.unique(self.station_edge, return_index=True)[1][self.station_edge[visited[later]]]
        links = csr_array((flows[routes[later]], ends), shape=(count, count + 1))
        totals = np.bincount(visited, flows[routes], count)
        is_main = links.max(axis=1).toarray() > MAIN_FLOW_SHARE * totals
        return first_stations, np.where(is_main, links.argmax(axis=1), -1)

    def _match_steps(self, paths: RouteArrays) -> tuple[csr_array, Ints]:
        """Stations by the kinds of step that they count, and the kind of each step of `paths`."""
        network, movements = self.network, {movement: index for index, movement in enumerate(self.network.movements)}
        # A step either makes a movement or ends on an edge, and those are numbered after the movements.
        step_kind_count = len(movements) + len(network.edges)
        counted = []
        for index, station in enumerate(self.stations):
            exits = network.exits[station.edge] if station.exits is None else station.exits
            turns = [(station.edge, target) for target in exits]
            counted += [(index, movements[turn]) for turn in turns if turn in movements]
            if station.exits is None or self._counts_trip_ends(station):
                counted.append((index, len(movements) + network.edge_index[station.edge]))
        step_kinds = np.where(paths.movement < 0, len(movements) + paths.edge, paths.movement)
        return build_incidence_matrix(counted, (len(self.stations), step_kind_count)), step_kinds

    def _counts_trip_ends(self, station: CountStation) -> bool:
        """SUMO ends a trip at the end of its last edge, so its loops count it, mostly in the kerb lane."""
        return not (station.is_turn or station.parent) and self.network.edges[station.edge].lanes[0] in station.lanes

    def find_signal(self, station: CountStation) -> str | None:
        turns = (self.network.movements[station.edge, target] for target in self.network.exits[station.edge])
        connections = (connection for turn in turns for connection in turn)
        return next((connection.signal for connection in connections if connection.signal), None)


def _build_station(network: Network, detector: Detector) -> CountStation | None:
    """None for a detector on a lane that the twin's traffic does not use."""
    edge = network.edges[detector.edge]
    if detector.target:
        return CountStation(edge.id, detector.lanes, (detector.target,), is_turn=True)
    if edge.length_m - detector.position_m <= LANE_CHOICE_DISTANCE_M:
        for lanes, exits in network.get_lane_groups(edge.id):
            if set(detector.lanes) <= set(lanes):
                return CountStation(edge.id, lanes, exits)
    return CountStation(edge.id, edge.lanes, None) if set(detector.lanes) & set(edge.lanes) else None


def _split_station(network: Network, station: CountStation) -> list[CountStation]:
    if station.is_turn or not station.exits or len(station.lanes) == 1:
        return []
    lanes_to = {to: [connection.lane for connection in network.movements[station.edge, to]] for to in station.exits}
    only = {lane: tuple(target for target, lanes in lanes_to.items() if lanes == [lane]) for lane in station.lanes}
    return [CountStation(station.edge, (lane,), exits, parent=station) for lane, exits in only.items() if exits]


def divide_or_nan(numerator: Floats | float, denominator: Floats) -> Floats:
    """NaN where `denominator` is not positive."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))
