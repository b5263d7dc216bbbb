"""Estimation of the demand on each route from frames of readings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from graphtsc.adapters.sumo.twin_simulation import TickResult
from graphtsc.networks.arrays import Bools, Floats
from graphtsc.networks.demand import MEASURED_TYPE_PREFIX, Demand, VehicleType
from graphtsc.networks.paths import RouteArrays
from graphtsc.networks.readings import TICK_S, Detector, locate_detector
from graphtsc.networks.roads import Network
from graphtsc.networks.routing import build_candidate_routes
from graphtsc.twin.estimation import consistency
from graphtsc.twin.estimation.capacity import CapacityCalibrator
from graphtsc.twin.estimation.capacity_limits import CapacityLimits
from graphtsc.twin.estimation.frames import Frame
from graphtsc.twin.estimation.health import BLOCKED, HEALTHY, STATES, DetectorHealthMonitor
from graphtsc.twin.estimation.parameters import DEFAULT_PARAMETERS, EstimationParameters
from graphtsc.twin.estimation.route_flows import MIN_COUNT, RouteFlowFitter
from graphtsc.twin.estimation.stations import CountStations, divide_or_nan
from graphtsc.twin.estimation.tracking import CountTracker
from graphtsc.twin.estimation.vehicle_length import VehicleLengthEstimator
from graphtsc.twin.scenarios.congestion import CongestionFeedback

TICKS_PER_HOUR = 3600 / TICK_S
Bounds = tuple[Floats, Floats]
"""The lower and upper bound on each station's vehicles per tick."""


class DemandEstimator:
    def __init__(
        self,
        network: Network,
        defined: Mapping[str, Detector | None],
        prior: Demand | None,
        rng: np.random.Generator,
        parameters: EstimationParameters = DEFAULT_PARAMETERS,
    ) -> None:
        self._network, self._defined, self.parameters = network, defined, parameters
        self.candidates, self._is_synthetic = build_candidate_routes(network, prior, rng)
        self.paths = RouteArrays(network, self.candidates.routes)
        self._route_index = {route: index for index, route in enumerate(self.candidates.routes)}
        self.health = DetectorHealthMonitor(parameters.health)
        self._length_estimator = VehicleLengthEstimator()
        self._capacity = CapacityCalibrator(parameters.capacity)
        self._congestion = CongestionFeedback(network, self.paths)
        self._limits = CapacityLimits(network, self.paths, parameters)
        self._rebuild_stations([])
        self.reset_state()

    def reset_state(self) -> None:
        self._history: Floats = np.full((0, len(self.names)), np.nan)
        self.route_pattern: Floats = np.zeros(len(self._is_synthetic))
        """The route flows that fit the last few minutes' counts."""
        self._last_measured: Floats = np.zeros((0, 3))
        self._flows: Floats = np.zeros(len(self._is_synthetic))
        self._route_weights: Floats = np.ones(len(self._is_synthetic))
        self._congestion.reset_state()
        self._tracker = CountTracker(self.stations, self._next_station, self.parameters.tracking)
        self.tick_count = 0

    @property
    def counts(self) -> Floats:
        """The last tick's counts, with NaN for the excluded detectors."""
        return np.where(self.is_inconsistent, np.nan, self._history[-1])

    @property
    def is_inconsistent(self) -> Bools:
        """The detectors whose station's count violates conservation or capacity."""
        return np.asarray(self._consistency.detector_states != consistency.CONSISTENT)

    @property
    def counted_station_count(self) -> int:
        return len(set(self.stations.detector_station[np.isfinite(self.health.typical_share)]) - {-1})

    @property
    def faults(self) -> dict[str, str]:
        states, violations = self.health.state, self._consistency.detector_states
        faults = {self.names[index]: consistency.STATES[violations[index]] for index in np.flatnonzero(violations)}
        return faults | {self.names[index]: STATES[states[index]] for index in np.flatnonzero(states != HEALTHY)}

    def estimate_demand(self, frame: Frame, names: Sequence[str], mirror: TickResult | None = None) -> Demand:
        """The demand during the frame's tick. `mirror` is the mirror's result for the previous tick."""
        parameters, measured = self.parameters, self._last_measured
        if mirror:
            self._limits.greens.add_tick(mirror.greens)
        self._record_frame(frame, names)
        stations, slow = self.stations, self.compute_bounds(parameters.slow_ticks)
        if not np.isfinite(slow[0]).any():
            return self.build_demand(np.zeros((1, len(self.prior))), TICK_S)
        # Without occupancy, a queue in the mirror is no evidence of one on the street.
        has_occupancy = stations.count_by_station(stations.average_by_slot(frame.occupancy_percent)) > 0
        observed_edges = {station.edge for station in compress(stations.stations, has_occupancy)}
        counted_edges = {station.edge for station in compress(stations.stations, ~self._consistency.is_excluded)}
        self._limits.select_limits(self.fitter, stations, counted_edges, observed_edges)
        if mirror and self.tick_count > parameters.warm_up_ticks:
            self._congestion.update_delays(mirror, observed_edges, self._flows)
        self.route_pattern = self._fit_route_pattern(slow)
        # A route follows the count at its first station. Later stations count vehicles that departed earlier.
        fast = self.compute_bounds(self.interpolate_by_coverage(parameters.fast_ticks))[0]
        changes = np.nan_to_num((fast + MIN_COUNT) / (slow[0] + MIN_COUNT), nan=1)
        flows = self.route_pattern * np.append(changes, 1)[self._first_station]
        # While the mirror's roads fill, its low counts are not a deficit to correct.
        is_filled = self.tick_count > parameters.warm_up_ticks + 2
        if mirror and is_filled and len(mirror.loops) == len(frame.counts) == len(measured):
            added = self._track_mirror(mirror, measured, (slow[0] + fast) / 2)
            offered = self.fitter.incidence @ flows
            # Feedback cannot reach a count that the fit has outvoted.
            is_tracked = stations.is_complete & (self.fitter.incidence @ self.route_pattern < 2 * slow[1] + 2)
            targets = np.where(is_tracked, np.maximum(offered + added, 0.1 * offered), np.nan)
            flows = self.fitter.fit_flows(flows, targets, targets, parameters.correction_iterations)
        self._flows = flows * self._congestion.departure_factors
        return self.build_demand(self._flows[None], TICK_S)

    def get_usable_counts(self) -> Floats:
        """Ticks by detectors, with NaN for the excluded detectors and for the recent zeros of suspect ones."""
        ages = np.arange(len(self._history))[::-1, None]
        return np.where((ages < self.health.idle_ticks) & self.health.suspect, np.nan, self._history)

    def bound_demand(self, counts: Floats, queue_factor: float) -> Bounds:
        """The demand that gives each detector's `counts`, plus `queue_factor` times the queued demand they miss."""
        parameters = self.parameters.forecast
        lower, upper = self._mask_inconsistent(self._average_bounds(counts[None], np.ones(1)))
        added = self._tracker.compute_queued_demand(lower, parameters.in_transit_ticks, parameters.clearing_ticks)
        return lower + queue_factor * added, upper + queue_factor * added

    def fit_to_bounds(self, start: Floats, bounds: Bounds) -> Floats:
        """The route flows near `start` that fit `bounds`, and the capacities that no detector observes."""
        return self._limits.fit_flows(start, *bounds)

    def compute_bounds(self, ticks: float) -> Bounds:
        """The bounds of an exponentially weighted mean, whose time constant is `ticks`."""
        return self._mask_inconsistent(self._average_bounds(self._history, self._compute_weights(ticks)))

    def interpolate_by_coverage(self, values: tuple[float, float]) -> float:
        """Between a value for dense loops and one for sparse loops."""
        return float(np.interp(self._unobserved_s, self.parameters.unobserved_time_range_s, values))

    def _record_frame(self, frame: Frame, names: Sequence[str]) -> None:
        if (added_count := len(frame.counts) - len(self.names)) > 0:
            self._history = np.pad(self._history, ((0, 0), (0, added_count)), constant_values=np.nan)
            self._rebuild_stations(names[: len(frame.counts)])
        is_usable = self.health.classify_frame(frame, self.stations)
        counts = np.where(is_usable, frame.counts, np.nan)
        self._history = np.vstack([self._history, counts])[-self.parameters.history_ticks :]
        # The zero counts that revealed a faulty loop are excluded too.
        ages = np.arange(len(self._history))[::-1, None]
        self._history[(ages < self.health.idle_ticks) & ~is_usable & np.isfinite(frame.counts)] = np.nan
        self.tick_count += 1
        self._length_estimator.add_frame(frame)
        # While an empty network fills, its counts do not conserve vehicles.
        parameters = self.parameters.consistency
        filled_ticks = self.tick_count - round(parameters.fill_trip_times * self._trip_time_s / TICK_S)
        if filled_ticks > 0 and filled_ticks % parameters.interval_ticks == 0:
            self._check_consistency(filled_ticks)
        self._last_measured = np.column_stack([self.counts, frame.occupancy_percent, frame.speed_kmh])

    def _check_consistency(self, tick_count: int) -> None:
        """On at most the last `tick_count` ticks."""
        weights = self._compute_weights(self.parameters.slow_ticks)
        weights[:-tick_count] = 0
        lower, upper = self._average_bounds(self._history, weights)
        effective_ticks = float(weights.sum() ** 2 / (weights @ weights))
        self._consistency.classify_stations(lower, upper, effective_ticks, self._limits.link_green_lanes)

    def _mask_inconsistent(self, bounds: Bounds) -> Bounds:
        lower, upper = np.where(self._consistency.is_excluded, np.nan, bounds)
        return lower, upper

    def _compute_weights(self, ticks: float) -> Floats:
        return np.exp(-np.arange(len(self._history))[::-1] / ticks)

    def _average_bounds(self, history: Floats, weights: Floats) -> Bounds:
        weight = weights @ np.isfinite(history)
        counts = divide_or_nan(weights @ np.nan_to_num(history), weight * (weight > 0.3 * weights.sum()))
        typical_share = np.where(self.health.state == BLOCKED, 0, self.health.typical_share)
        return self.stations.compute_bounds(counts, typical_share)

    def _fit_route_pattern(self, bounds: Bounds) -> Floats:
        """Each tick's fit starts from the prior, less the synthetic routes that the mirror shows congested."""
        self._route_weights *= np.where(self._is_synthetic, self._congestion.route_factors, 1)
        self._route_weights += self.interpolate_by_coverage(self.parameters.prior_reversion) * (1 - self._route_weights)
        return self.fit_to_bounds(self.fitter.scale_to_counts(self.prior * self._route_weights, bounds[0]), bounds)

    def _track_mirror(self, mirror: TickResult, measured: Floats, counts: Floats) -> Floats:
        """The vehicles to add to each station's `counts`, so that the mirror's loops follow the `measured` ones."""
        routes = np.array([self._route_index[route] for route in mirror.added_routes], np.int64)
        sent = self.fitter.incidence @ np.bincount(routes, minlength=len(self.prior))
        self._tracker.update_queues(
            sent, self.stations.compute_bounds(mirror.loops[:, 0], self.health.typical_share)[0]
        )
        added = self._tracker.compute_corrections(measured, mirror.loops, counts)
        self._capacity.add_tick(self._tracker.shortfall_share)
        return added

    def build_demand(self, flows: Floats, slice_s: float) -> Demand:
        blocked = compress(self.stations.detectors, self.health.state == BLOCKED)
        demand = replace(
            self.candidates,
            flows_vph=flows * TICKS_PER_HOUR,
            slice_s=slice_s,
            blocked_lanes=tuple(sorted({(loop.edge, loop.lanes[0]) for loop in blocked if len(loop.lanes) == 1})),
            is_measured=True,
        )
        if demand.has_synthetic_routes and (vehicle := self._get_vehicle_type()):
            name = f"{MEASURED_TYPE_PREFIX}{vehicle.spacing_m:g}"
            return replace(demand, vehicle_types=(name,) * len(demand.routes), types={name: vehicle})
        return demand

    def _get_vehicle_type(self) -> VehicleType | None:
        return (self._length_estimator if self._length_estimator.has_samples else self._capacity).vehicle_type

    def _rebuild_stations(self, names: Sequence[str]) -> None:
        network, self.names = self._network, list(names)
        detectors = [locate_detector(network, self._defined, name) for name in names]
        self.stations = CountStations(network, [detector for detector in detectors if detector])
        self.fitter = RouteFlowFitter(self.stations.build_route_incidence(self.paths), self.stations.is_complete)
        self._first_station, self._next_station = self.stations.order_stations(self.paths, self.candidates.mean_vph)
        counted = {station.edge for station in self.stations.stations}
        unobserved_s = np.array([edge.time_s * (edge.id not in counted) for edge in network.edges.values()])
        times_s = np.bincount(self.paths.route, unobserved_s[self.paths.edge], self.paths.route_count)
        # A synthetic route that passes no detector has no evidence of traffic.
        has_evidence = ~self._is_synthetic | (self.fitter.incidence.sum(axis=0) > 0)
        # SUMO ends a trip at the stop line without a green, so its loop would count a vehicle that used no capacity.
        stop_lines = [network.edge_index[link.edge] for link in network.links if link.edge in counted]
        ends_at_loop = np.isin(self.paths.edge[self.paths.first_step[1:] - 1], stop_lines) & self._is_synthetic
        self.prior = self.candidates.mean_vph / TICKS_PER_HOUR * has_evidence * ~ends_at_loop
        self._unobserved_s = float(self.prior @ times_s / (self.prior.sum() + 1e-9))
        step_times_s = np.array([edge.time_s for edge in network.edges.values()])[self.paths.edge]
        self._trip_time_s = float(self.prior[self.paths.route] @ step_times_s / (self.prior.sum() + 1e-9))
        self._tracker = CountTracker(self.stations, self._next_station, self.parameters.tracking)
        self._consistency = consistency.ConsistencyMonitor(
            self.stations, self.fitter, self.prior, self.parameters.consistency
        )
        self._limits.select_limits(self.fitter, self.stations, counted, counted)
