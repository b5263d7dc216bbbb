"""The demand to plan for: an ensemble of forecasts that all fit the readings."""

from dataclasses import replace
from datetime import datetime
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from graphtsc.networks.arrays import Floats, Ints
from graphtsc.networks.demand import Demand, DemandEnsemble
from graphtsc.networks.readings import TICK_S
from graphtsc.networks.roads import Network
from graphtsc.networks.sparse import build_incidence_matrix
from graphtsc.twin.estimation.ensemble import RoutePerturber, build_ensemble, list_member_quantiles
from graphtsc.twin.estimation.estimator import TICKS_PER_HOUR, DemandEstimator
from graphtsc.twin.estimation.forecast import CountForecast, forecast_counts
from graphtsc.twin.estimation.profile import DailyProfile
from graphtsc.twin.estimation.shrinkage import shrink_counts
from graphtsc.twin.estimation.stations import divide_or_nan


class DemandForecaster:
    """Counts are forecast by road, since drivers change lanes. Each lane then gets its recent share."""

    def __init__(self, network: Network, estimator: DemandEstimator, stored_profile: bytes | None = None) -> None:
        self._network, self._estimator, self._parameters = network, estimator, estimator.parameters.forecast
        self.profile = DailyProfile(self._parameters, stored_profile)
        self._planned: CountForecast | None = None

    @cached_property
    def _perturber(self) -> RoutePerturber:
        estimator = self._estimator
        has_prior = not estimator.candidates.has_synthetic_routes
        return RoutePerturber(self._network, estimator.paths, estimator.parameters.ensemble, has_prior=has_prior)

    @property
    def _roads(self) -> list[str]:
        """In the order of `CountStations.detector_edge`."""
        return sorted({detector.edge for detector in self._estimator.stations.detectors})

    @property
    def _history_ticks(self) -> int:
        """Without the first ticks, which understate a street that is itself still filling, as a simulated one is."""
        return min(self._parameters.history_ticks, max(2, self._estimator.tick_count - self._parameters.skipped_ticks))

    def record_tick(self, start: datetime) -> None:
        """Add the estimator's last tick to the profile, for the roads whose detectors all work."""
        totals = np.bincount(self._estimator.stations.detector_edge, self._estimator.counts).tolist()
        self.profile.add_counts(start, {r: n for r, n in zip(self._roads, totals, strict=True) if np.isfinite(n)})

    def has_forecast_changed(self, now: datetime) -> bool:
        """Whether the forecast has left the range of the one that was last marked with `is_for_plan`."""
        return bool(self._planned and self._forecast_roads(now)[0].differs_from(self._planned, self._parameters))

    def forecast_ensemble(self, now: datetime, *, is_for_plan: bool = False) -> DemandEnsemble:
        """Each member draws its own counts, lane shares, standing queues and route pattern."""
        estimator, parameters = self._estimator, self._parameters
        forecast, lane_counts = self._forecast_roads(now)
        self._planned = forecast if is_for_plan else self._planned
        rng, members = np.random.default_rng(estimator.tick_count), []
        # The less the counts say about the horizon, the more a road may surge to the traffic that it was timed for.
        # Surges are rare but costly. Only the search's members have them, so that they do not bias the reported gain.
        max_reversion = min(1, parameters.reversion_factor * forecast.common_sigma / estimator.tick_count**0.5)
        quantiles = list_member_quantiles(estimator.parameters.ensemble)
        sampled = np.array([self._sample_bounds(forecast, lane_counts, total, rng) for total, _ in quantiles])
        for index, (lower, upper) in enumerate(self._shrink_bounds(sampled)):
            bounds, design_quantile = (lower, upper), quantiles[index][1]
            reversion = design_quantile**2 * max_reversion * (index < estimator.parameters.ensemble.search_count)
            flows = self._fit_member(estimator.route_pattern, bounds, design_quantile, reversion, rng)
            members.append(_sample_slices(flows, self._perturber.origins, forecast, parameters.slice_count, rng))
        slice_s = parameters.horizon_ticks * TICK_S / parameters.slice_count
        base = replace(estimator.build_demand(members[0], slice_s), is_measured=False)
        return build_ensemble(base, [TICKS_PER_HOUR * flows for flows in members], estimator.parameters.ensemble)

    def perturb_estimate(self, demand: Demand, rng: np.random.Generator) -> DemandEnsemble:
        """Members that give the same counts as `demand`, which is the estimator's result for a past period."""
        flows, parameters = demand.mean_vph / TICKS_PER_HOUR, self._estimator.parameters.ensemble
        counts, origins = self._estimator.fitter.incidence @ flows, self._perturber.origins
        by_origin = np.array([np.bincount(origins, row) for row in demand.flows_vph])
        shape = np.nan_to_num(divide_or_nan(by_origin, by_origin.mean(axis=0)), nan=1)[:, origins]
        members = (self._fit_member(flows, (counts, counts), q, 0, rng) for _, q in list_member_quantiles(parameters))
        return build_ensemble(demand, [TICKS_PER_HOUR * shape * member for member in members], parameters)

    def _sample_bounds(
        self, forecast: CountForecast, lane_counts: Floats, total_quantile: float, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        roads, sigma = self._estimator.stations.detector_edge, self._parameters.queue_sigma
        weights = rng.gamma(np.nan_to_num(lane_counts) + 0.5) * np.where(np.isnan(lane_counts), np.nan, 1)
        shares = divide_or_nan(weights, np.bincount(roads, np.nan_to_num(weights))[roads])
        counts = shares * forecast.sample_means(ndtri(total_quantile), rng)[roads]
        return self._estimator.bound_demand(counts, rng.lognormal(-(sigma**2) / 2, sigma))

    def _shrink_bounds(self, bounds: Floats) -> Floats:
        """`bounds` is members by the lower and upper bound by stations."""
        estimator, lower = self._estimator, bounds[:, 0]
        prior = estimator.fitter.scale_to_counts(estimator.candidates.mean_vph, lower.mean(axis=0))
        designed = estimator.fitter.incidence @ self._perturber.fit_installed_plan(prior, (), keep_counts=False)
        tick_count = min(self._history_ticks, self._parameters.lane_share_ticks)
        shifts = shrink_counts(lower, designed * estimator.stations.is_complete, tick_count) - lower
        return np.asarray(bounds + shifts[:, None])

    def _fit_member(
        self,
        pattern: Floats,
        bounds: tuple[Floats, Floats],
        uncounted_weight: float,
        counted_weight: float,
        rng: np.random.Generator,
    ) -> Floats:
        """The weights are those of the installed plan's demand, on the links without and with counts."""
        estimator, fitter = self._estimator, self._estimator.fitter
        flows, prior = (fitter.scale_to_counts(each, bounds[0]) for each in (pattern, estimator.candidates.mean_vph))
        is_observed = fitter.incidence.T @ np.isfinite(bounds[0]).astype(float) > 0
        stations = zip(estimator.stations.stations, bounds[0], strict=True)
        counted_edges = {station.edge for station, count in stations if np.isfinite(count)}
        if not counted_edges:
            return pattern
        start, fit_installed = (
            self._perturber.sample_flows(flows, prior, is_observed, rng),
            self._perturber.fit_installed_plan,
        )
        start += uncounted_weight * (fit_installed(start, counted_edges, keep_counts=True) - start)
        fitted = estimator.fit_to_bounds(start, bounds)
        designed = fit_installed(fitter.scale_to_counts(start, bounds[0]), counted_edges, keep_counts=False)
        return fitted + counted_weight * (designed - fitted) * estimator.candidates.has_synthetic_routes

    def _forecast_roads(self, now: datetime) -> tuple[CountForecast, Floats]:
        """Also returns each detector's weighted sum of recent counts, which is NaN if it has too few."""
        parameters, roads = self._parameters, self._estimator.stations.detector_edge
        history = self._estimator.get_usable_counts()[-self._history_ticks :]
        weights = np.exp(-np.arange(len(history))[::-1] / parameters.lane_share_ticks)
        coverage = weights @ np.isfinite(history) / weights.sum()
        lane_counts = divide_or_nan(weights @ np.nan_to_num(history), coverage * (coverage > 0.3))
        counts = np.nan_to_num(np.where(np.isfinite(history), history, lane_counts / weights.sum()))
        members = np.column_stack([np.arange(len(roads)), roads])[np.isfinite(lane_counts)]
        by_road = counts @ build_incidence_matrix(members, (len(roads), len(self._roads)))
        return forecast_counts(
            by_road, self.profile.compute_factors(self._roads, now, len(history)), parameters
        ), lane_counts


def _sample_slices(
    flows: Floats, origins: Ints, forecast: CountForecast, count: int, rng: np.random.Generator
) -> Floats:
    """`count` slices by routes. Each origin's flow takes every log-normal quantile once, in random order."""
    scores = rng.permuted(np.tile(ndtri((np.arange(count) + 0.5) / count), (int(origins.max()) + 1, 1)), axis=1)
    factors = np.exp(forecast.variability * scores)
    return np.asarray(flows * (factors / factors.mean(axis=1, keepdims=True))[origins].T)
