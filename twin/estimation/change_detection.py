"""The channels that CUSUM monitors: the twin's delay, and the flow and occupancy of each part of the network."""

import math

import numpy as np

from graphtsc.networks.alarms import Alarm
from graphtsc.networks.arrays import Floats
from graphtsc.networks.readings import TICK_S
from graphtsc.networks.roads import Edge
from graphtsc.networks.sparse import build_incidence_matrix
from graphtsc.twin.estimation.cusum import CorrelatedCusum, Cusum
from graphtsc.twin.estimation.estimator import TICKS_PER_HOUR, DemandEstimator
from graphtsc.twin.estimation.frames import Frame
from graphtsc.twin.estimation.stations import divide_or_nan


class ChangeDetector:
    """Valid for one set of stations."""

    def __init__(self, estimator: DemandEstimator, false_alarm_hours: float) -> None:
        self._estimator, self.stations = estimator, estimator.stations
        self._parameters = parameters = estimator.parameters.alarms
        station_count, slot_count = len(self.stations.stations), len(self.stations.slots)
        self._locations, members = _build_areas(estimator)
        self._areas = build_incidence_matrix(members, (len(self._locations), station_count))
        passes = self._areas @ estimator.fitter.incidence
        self._passes, self._passes_squared = passes, passes.multiply(passes)
        run_length = 2 * parameters.budget_shares * false_alarm_hours * 3600 / TICK_S
        self._delay = CorrelatedCusum(1, run_length, parameters.delay_correlation_ticks)
        wide = np.array([signal is None and not name.startswith("approach") for name, signal in self._locations], bool)
        channel_counts = np.where(wide, wide.sum() / parameters.wide_area_shares, len(wide))
        self._flow = Cusum(len(wide), run_length * channel_counts, 0.6)
        self._lanes = Cusum(slot_count, run_length * slot_count, 1)
        self._occupancy = Cusum(station_count, run_length * station_count, 0.75)
        self._families = self._lanes, self._flow, self._occupancy, self._delay
        self._smoothed: dict[str, Floats] = {}
        self._typical = np.full(station_count, np.nan)

    @property
    def level(self) -> float:
        """The highest statistic, as a share of its threshold."""
        return max(float(family.level.max(initial=0)) for family in self._families)

    def detect_change(self, frame: Frame, flows_vph: Floats, delay_s: float, vehicles: int) -> Alarm | None:
        """`delay_s` is the tick's delay in the twin, which holds `vehicles`. At most one alarm: the strongest."""
        stations, estimator, parameters = self.stations, self._estimator, self._parameters
        if estimator.tick_count <= parameters.warm_up_ticks:
            return None
        counts = stations.compute_bounds(estimator.counts, estimator.health.typical_share)[0]
        self._typical = np.where(np.isfinite(self._typical), self._typical, counts)
        self._typical += 0.1 * np.nan_to_num(counts - self._typical)
        counts = np.nan_to_num(np.where(np.isfinite(counts), counts, self._typical))
        flow = self._smooth_values("flow", self._areas @ counts)
        # One vehicle passes several of an area's stations, so the variance of their sum exceeds Poisson's.
        spread = np.maximum(1, np.nan_to_num(divide_or_nan(self._passes_squared @ flows_vph, self._passes @ flows_vph)))
        self._flow.update_statistics(2 * np.sqrt(flow + 1), np.sqrt(spread), 0.9)

        raw = np.where(np.isfinite(estimator.counts) | (frame.counts == 0), frame.counts, np.nan)
        lane = self._smooth_values("lane", stations.compute_slot_counts(raw))
        total = stations.sum_by_station(lane)[stations.slot_station]
        angle = 2 * np.arcsin(np.sqrt(np.clip(divide_or_nan(lane + 0.1, total + 0.2), 0, 1)))
        sample_sizes = total * (total > 2) * stations.is_complete[stations.slot_station]
        self._lanes.update_statistics(angle, divide_or_nan(parameters.lane_noise, np.sqrt(sample_sizes)), 1.3)

        by_slot = stations.average_by_slot(np.where(np.isfinite(estimator.counts), frame.occupancy_percent, np.nan))
        by_station = stations.sum_by_station(by_slot) / stations.count_by_station(by_slot).clip(1)
        occupancy = self._smooth_values("occupancy", by_station)
        self._occupancy.update_statistics(np.sqrt(occupancy), parameters.occupancy_noise, 2)

        delay = self._smooth_values("delay", np.array([delay_s / max(1, float(flows_vph.sum()) / TICKS_PER_HOUR)]))
        self._delay.update_statistics(np.log(delay + 5), 0.03 + 2.5 / np.sqrt(vehicles + 1), 1)
        return self._build_strongest_alarm(flow, lane, total, occupancy, float(delay[0]))

    def reset_after_plan(self, *, in_field: bool) -> None:
        self._delay.reset_baseline()
        if in_field:
            self._occupancy.reset_baseline()
            self._lanes.reset_baseline()

    def _smooth_values(self, name: str, values: Floats) -> Floats:
        before, weight = self._smoothed.get(name, values), self._parameters.smoothing
        self._smoothed[name] = np.where(np.isfinite(before), before + weight * (values - before), values)
        return self._smoothed[name]

    def _is_slot_idle(self, slot: int) -> bool:
        """A lane that still passes vehicles, even in some ticks only, is not blocked."""
        idle_ticks = self.stations.average_by_slot(self._estimator.health.idle_ticks)[slot]
        return bool(idle_ticks >= self._parameters.blocked_idle_ticks)

    def _build_strongest_alarm(
        self, flow: Floats, lane: Floats, total: Floats, occupancy: Floats, delay_s: float
    ) -> Alarm | None:
        cusum = max(self._families, key=lambda family: family.level.max(initial=0))
        if cusum.level.max(initial=0) < 1:
            return None
        index = int(cusum.level.argmax())
        direction = "rose" if cusum.upper_sum[index] > cusum.lower_sum[index] else "fell"
        typical = float(cusum.mean[index])
        if cusum is self._delay:
            kind, location, signal = "delay", "network", None
            detail = f"delay in the twin {direction} from {np.exp(typical) - 5:.0f} to {delay_s:.0f} s a vehicle"
        elif cusum is self._flow:
            kind, (location, signal) = "flow", self._locations[index]
            typical_vph = max(0, typical**2 / 4 - 1) * TICKS_PER_HOUR
            detail = f"counts {direction} from {typical_vph:,.0f} to {flow[index] * TICKS_PER_HOUR:,.0f} veh/h"
        elif cusum is self._lanes:
            # Of lanes whose shares change together, the alarm names the one that lost traffic.
            siblings = np.flatnonzero(self.stations.slot_station == self.stations.slot_station[index])
            index = int(siblings[cusum.lower_sum[siblings].argmax()])
            station, number = self.stations.slots[index]
            kind, location, signal = "lane", f"lane {station.edge}_{number}", self.stations.find_signal(station)
            before, after = np.sin(cusum.mean[index] / 2) ** 2, lane[index] / max(total[index], 1e-9)
            cause = "a blocked lane or a failed loop" if self._is_slot_idle(index) else "a change in lane use"
            detail = f"its share of the approach fell from {before:.0%} to {after:.0%}: {cause}"
        else:
            station = self.stations.stations[index]
            kind, location, signal = "occupancy", f"approach {station.edge}", self.stations.find_signal(station)
            detail = f"occupancy {direction} from {typical**2:.0f}% to {occupancy[index]:.0f}%"
        limit = float(cusum.thresholds[cusum.level.argmax()])
        alarm = Alarm(kind, location, detail, signal, float(cusum.level.max()) * limit, limit)
        # One change affects many channels. Those above 30% of their threshold are reset, so that it alarms once.
        for family in self._families:
            family.reset_baseline(family.level > 0.3)
        return alarm


def _get_heading(edge: Edge) -> str:
    (x0, y0), (x1, y1) = edge.shape[-2:]
    return ("east", "north", "west", "south")[round(math.atan2(y1 - y0, x1 - x0) / (math.pi / 2)) % 4]


def _find_cordon_stations(estimator: DemandEstimator) -> list[bool]:
    """The stations that most of their traffic passes first or last, where through traffic does not dilute a surge."""
    passes, paths, index = estimator.fitter.incidence.tocoo(), estimator.paths, estimator.stations.network.edge_index
    edges = np.array([index[station.edge] for station in estimator.stations.stations], np.int64)
    counted, (first, last) = np.flatnonzero(np.isin(paths.edge, edges)), np.full((2, paths.route_count), -1)
    routes, starts, sizes = np.unique(paths.route[counted], return_index=True, return_counts=True)
    first[routes], last[routes] = paths.edge[counted[starts]], paths.edge[counted[starts + sizes - 1]]
    at_end = (edges[passes.row] == first[passes.col]) | (edges[passes.row] == last[passes.col])
    margins = estimator.prior[passes.col] * (at_end - estimator.parameters.alarms.cordon_share)
    return [bool(margin > 0) for margin in np.bincount(passes.row, margins, len(edges))]


def _build_areas(estimator: DemandEstimator) -> tuple[list[tuple[str, str | None]], list[tuple[int, int]]]:
    """The areas (network, headings, quadrants, cordons, approaches, signals, neighbourhoods) and their stations."""
    stations, network = estimator.stations, estimator.stations.network
    near: dict[str | None, set[str]] = {name: {name} for name in network.signals}
    legs, links = estimator.paths.legs, network.links
    for pair in np.unique(legs.link[legs.following - 1] * len(links) + legs.link[legs.following]).tolist():
        one, other = (links[link].signal for link in divmod(pair, len(links)))
        near[one].add(other)
        near[other].add(one)
    middle = np.mean([network.edges[station.edge].shape[-1] for station in stations.stations] or [(0, 0)], axis=0)
    areas: dict[tuple[str, str | None], list[int]] = {}
    cordon = _find_cordon_stations(estimator)
    for index, station in enumerate(stations.stations[: stations.is_complete.sum()]):
        signal = stations.find_signal(station)
        locations = [("network", None), (f"approach {station.edge}", signal)]
        x, y = network.edges[station.edge].shape[-1]
        quadrant = f"{'north' if y > middle[1] else 'south'}-{'east' if x > middle[0] else 'west'} quadrant"
        locations += [(f"{_get_heading(network.edges[station.edge])}bound roads", None), (quadrant, None)]
        locations += [(f"roads in and out of the {quadrant}", None)] if cordon[index] else []
        locations += [(f"signal {signal}", signal)] if signal else []
        locations += [(f"around signal {other}", other) for other in sorted(near.get(signal, ()))]
        for location in locations:
            areas.setdefault(location, []).append(index)
    return list(areas), [(area, station) for area, members in enumerate(areas.values()) for station in members]
