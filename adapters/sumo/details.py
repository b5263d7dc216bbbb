"""A run's `RunDetails`, from the outputs that SUMO writes itself."""

import math
import xml.etree.ElementTree as ET
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graphtsc.adapters.sumo import xmlfile
from graphtsc.adapters.sumo.journeys import Journey
from graphtsc.adapters.sumo.passages import Passages, find_passages
from graphtsc.adapters.sumo.simulation import OBSTACLE
from graphtsc.networks.arrays import Floats
from graphtsc.networks.lane_groups import StopLineTraffic, compute_mean_wait_s, count_effective_lanes
from graphtsc.networks.roads import Movement, Network
from graphtsc.networks.run_details import LaneGroupMeasures, RunDetails, TrafficTotals

MODE_BY_CLASS = dict.fromkeys(("passenger", "private", "evehicle", "hov", "taxi", "ignoring"), "car")
MODE_BY_CLASS |= {"coach": "bus", "rail_urban": "tram", "trailer": "truck", "delivery": "truck", "moped": "motorcycle"}
"""Any other SUMO vehicle class is a mode of its own."""
MIN_CYCLE_S = 30
STOP, YIELD, PRIORITY = range(3)
RIGHT_OF_WAY = np.array(
    [PRIORITY if chr(code) in "GO" else YIELD * (chr(code) in "gso") for code in range(256)], np.uint8
)
"""By a state's letter: "s" is a turn on red, and "o" and "O" are a signal that is switched off."""


class TypeDescription(NamedTuple):
    vehicle_class: str = "passenger"
    spacing_m: float = 7.5


@dataclass(frozen=True)
class DetailOutputs:
    """Two further outputs of a run: the displayed states, and the time loss inside signalled junctions."""

    network: Network
    states_path: Path
    junctions_path: Path
    from_s: int
    """The start of the measured period."""

    def build_elements(self) -> list[ET.Element]:
        """The children of an additional file that request the outputs."""
        lanes = (lane for each in self.network.approaches.values() for _, turn in each for lane in turn.internal_lanes)
        edges = " ".join(sorted({lane.rpartition("_")[0] for lane in lanes}))
        elements = [xmlfile.create_element("timedEvent", type="SaveTLSSwitchStates", dest=self.states_path)]
        if edges:
            options = {"withInternal": "true", "excludeEmpty": "true", "writeAttributes": "timeLoss", "edges": edges}
            elements.append(xmlfile.create_element("laneData", id="graphtsc", file=self.junctions_path, **options))
        return elements

    def read_details(
        self,
        journeys: Mapping[str, Journey],
        trips: Sequence[ET.Element],
        types: Mapping[str, TypeDescription],
        link_co2_g: Floats,
        end_s: int,
    ) -> RunDetails:
        """Call after the simulation has closed. `trips` are the elements of its trip output."""
        network, greens = self.network, self._read_greens(end_s)
        vehicles = [each for each in trips if each.tag == "tripinfo" and not each.attrib["id"].startswith(OBSTACLE)]
        waits_s = {
            (name, crossing.link_index): compute_mean_wait_s(greens[name][:, crossing.link_index] != STOP)
            for name, signal in network.signals.items()
            for crossing in signal.program.crossings
            if crossing.link_index < greens[name].shape[1]
        }
        modes = _sum_vehicle_modes(vehicles, types, self.from_s) | sum_pedestrians(trips, self.from_s)
        known = {route for route in {each.route for each in journeys.values()} if network.edges.keys() >= set(route)}
        routed = [each for each in vehicles if (found := journeys.get(each.attrib["id"])) and found.route in known]
        if not routed or not network.links:
            return RunDetails({}, {}, modes, waits_s)
        routed_journeys = [journeys[each.attrib["id"]] for each in routed]
        passages = find_passages(network, routed_journeys, routed, end_s, self._read_junction_losses())
        passages = Passages._make(column[passages.crossing_s >= self.from_s] for column in passages)
        spacings_m = np.array([_get_type(types, each).spacing_m for each in routed])
        lane_groups = dict(self._measure_lane_groups(passages, spacings_m, greens))
        return RunDetails(_sum_streams(network, passages, link_co2_g), lane_groups, modes, waits_s)

    def _read_greens(self, end_s: int) -> dict[str, np.ndarray]:
        """For each signal, seconds by links: the right of way."""
        changes: defaultdict[str, list[tuple[float, bytes]]] = defaultdict(list)
        for change in ET.parse(self.states_path).getroot():
            changes[change.attrib["id"]].append((float(change.attrib["time"]), change.attrib["state"].encode()))
        greens, seconds = {}, np.arange(self.from_s, end_s)
        for name in self.network.signals:
            times_s, states = zip(*changes[name] or [(0, b"O")], strict=True)
            letters = np.array(states).view(np.uint8).reshape(len(states), -1)
            rows = np.maximum(0, np.searchsorted(times_s, seconds, side="right") - 1)
            greens[name] = RIGHT_OF_WAY[letters][rows]
        return greens

    def _read_junction_losses(self) -> Floats:
        """By movement. A network may have no lanes inside its junctions, and then no such output."""
        lanes = ET.parse(self.junctions_path).iter("lane") if self.junctions_path.exists() else ()
        loss_s = {lane.attrib["id"]: float(lane.get("timeLoss", 0)) for lane in lanes}
        return np.array(
            [
                sum(loss_s.get(lane, 0.0) for connection in connections for lane in connection.internal_lanes)
                for connections in self.network.movements.values()
            ]
        )

    def _measure_lane_groups(
        self, passages: Passages, spacings_m: Floats, greens: Mapping[str, np.ndarray]
    ) -> Iterator[tuple[int, LaneGroupMeasures]]:
        network, movements = self.network, list(self.network.movements)
        order = np.argsort(passages.link, kind="stable")
        indices, starts = np.unique(passages.link[order], return_index=True)
        for index, rows in zip(indices.tolist(), np.split(order, starts)[1:], strict=True):
            link = network.links[index]
            used, counts = np.unique(passages.movement[rows], return_counts=True)
            rights = np.array([_select_right_of_way(network, movements[each], greens) for each in used])
            counts_by_exit = {movements[each][1]: float(count) for each, count in zip(used, counts, strict=True)}
            traffic = StopLineTraffic(
                passages.arrival_s[rows] - self.from_s,
                passages.crossing_s[rows] - self.from_s,
                passages.is_queued[rows],
                float(spacings_m[passages.trip[rows]].mean()),
                network.edges[link.edge].speed_mps,
                count_effective_lanes(network, link, counts_by_exit),
            )
            green = np.array([counts @ (rights == right) for right in (PRIORITY, YIELD)]) / counts.sum()
            ratio = traffic.compute_volume_to_capacity(green)
            yield (
                index,
                LaneGroupMeasures(ratio, traffic.compute_queue_95_m(_find_cycle_starts_s(rights[counts.argmax()]))),
            )


def _select_right_of_way(network: Network, movement: Movement, greens: Mapping[str, np.ndarray]) -> np.ndarray:
    """By second. A connection that no signal controls always yields."""
    second_count = len(next(iter(greens.values())))
    columns = [
        greens[each.signal][:, each.link_index] if each.signal else np.full(second_count, YIELD)
        for each in network.movements[movement]
    ]
    return np.asarray(np.max(columns, axis=0))


def _find_cycle_starts_s(rights: np.ndarray) -> Floats:
    """The ends of a movement's best indication. Those within `MIN_CYCLE_S` of the last start do not start a cycle."""
    is_best, starts_s = rights == rights.max(), [0.0]
    for end_s in (np.flatnonzero(is_best[:-1] & ~is_best[1:]) + 1.0).tolist():
        if end_s - starts_s[-1] >= MIN_CYCLE_S:
            starts_s.append(end_s)
    return np.array(starts_s[1:])


def _sum_streams(
    network: Network, passages: Passages, link_co2_g: Floats
) -> dict[tuple[Movement | None, Movement], TrafficTotals]:
    """A lane group's CO2 is divided in proportion to the time driven."""
    movements, link_driven_s = list(network.movements), np.bincount(passages.link, passages.driven_s, len(link_co2_g))
    co2_g = passages.driven_s * (link_co2_g / np.maximum(link_driven_s, 1e-9))[passages.link]
    keys, stream = np.unique((passages.previous + 1) * len(movements) + passages.movement, return_inverse=True)
    columns = None, passages.delay_s, passages.stop_count, passages.travel_s, co2_g
    totals = map(TrafficTotals, *(np.bincount(stream, column).tolist() for column in columns), strict=True)
    sources = [None, *movements]
    pairs = ((sources[key // len(movements)], movements[key % len(movements)]) for key in keys.tolist())
    return dict(zip(pairs, totals, strict=True))


def _get_type(types: Mapping[str, TypeDescription], trip: ET.Element) -> TypeDescription:
    return types.get(trip.get("vType", "").partition("@")[0]) or TypeDescription()


def _sum_vehicle_modes(
    vehicles: Sequence[ET.Element], types: Mapping[str, TypeDescription], from_s: int
) -> dict[str, TrafficTotals]:
    """A mode's CO2 is that of its sampled vehicles, scaled by the time driven."""
    rows = defaultdict(list)
    for trip in vehicles:
        if not 0 <= float(trip.attrib["arrival"]) < from_s:
            vehicle_class, emissions = _get_type(types, trip).vehicle_class, trip.find("emissions")
            values = [trip.attrib[key] for key in ("timeLoss", "departDelay", "waitingCount", "duration")]
            co2_mg = "nan" if emissions is None else emissions.attrib["CO2_abs"]
            rows[MODE_BY_CLASS.get(vehicle_class, vehicle_class)].append([*values, co2_mg])
    modes = {}
    for mode, table in rows.items():
        loss_s, depart_delay_s, stop_count, duration_s, emitted_mg = np.array(table, float).T
        sampled_s = duration_s[np.isfinite(emitted_mg)].sum()
        co2_g = np.nansum(emitted_mg) / 1000 * duration_s.sum() / sampled_s if sampled_s else math.nan
        sums = (loss_s + depart_delay_s).sum(), stop_count.sum(), (duration_s + depart_delay_s).sum(), co2_g
        modes[mode] = TrafficTotals(len(table), *map(float, sums))
    return modes


def sum_pedestrians(trips: Sequence[ET.Element], from_s: int) -> dict[str, TrafficTotals]:
    """Each person's walks that had started. SUMO does not count a pedestrian's stops."""
    rows = []
    for person in (each for each in trips if each.tag == "personinfo"):
        if walks := [each.attrib for each in person.iter("walk") if float(each.attrib["depart"]) >= from_s]:
            delay_s = sum(max(float(walk["timeLoss"]), float(walk.get("waitingTime", 0)), 0) for walk in walks)
            rows.append((1, delay_s, math.nan, sum(max(0, float(walk["duration"])) for walk in walks), 0))
    return {"pedestrian": TrafficTotals(*np.sum(rows, axis=0).tolist())} if rows else {}
