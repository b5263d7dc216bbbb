"""Detection of counts that violate conservation of vehicles, or the capacity of their signal."""

import numpy as np

from graphtsc.networks.arrays import Bools, Floats, Ints
from graphtsc.twin.estimation.parameters import ConsistencyParameters
from graphtsc.twin.estimation.route_flows import RouteFlowFitter, compute_geh
from graphtsc.twin.estimation.stations import CountStations

STATES = ("consistent", "inconsistent", "over capacity")
CONSISTENT, INCONSISTENT, OVER_CAPACITY = range(len(STATES))


class ConsistencyMonitor:
    def __init__(
        self, stations: CountStations, fitter: RouteFlowFitter, prior: Floats, parameters: ConsistencyParameters
    ) -> None:
        self._fitter, self._prior = fitter, prior
        self._stations, self._parameters, self._links = stations, parameters, stations.build_link_incidence()
        self._state: Ints = np.zeros(len(stations.stations), np.int64)

    @property
    def is_excluded(self) -> Bools:
        """For each station."""
        return np.asarray(self._state[self._stations.parent_station] != CONSISTENT)

    @property
    def detector_states(self) -> Ints:
        return np.append(self._state, CONSISTENT)[self._stations.detector_station]

    def classify_stations(self, lower: Floats, upper: Floats, tick_count: float, green_lanes: Floats) -> None:
        """`lower` and `upper` bound each station's mean count over `tick_count` ticks. `green_lanes` is by link.

        Violations at over `max_share` of the stations indicate a wrong model rather than wrong detectors, so then no
        station is excluded.
        """
        parameters, is_complete, incidence = self._parameters, self._stations.is_complete, self._fitter.incidence
        # Hysteresis: an excluded station is restored only when it is clearly within the margins.
        margin = np.where(self._state == CONSISTENT, 1, parameters.restoration_factor)

        def find_outvoted(flows: Floats) -> Bools:
            """A count above the fit is not tested: it may only lack a candidate route, which is the model's error."""
            fitted = incidence @ flows
            is_significant = compute_geh(tick_count * fitted, tick_count * upper) > margin * parameters.conservation_geh
            is_large = fitted > (1 + margin * (parameters.conservation_ratio - 1)) * upper
            return np.asarray(is_complete & is_significant & is_large)

        capacity = np.minimum(parameters.max_saturation_flow * self._links @ green_lanes, lower)
        is_over_capacity = compute_geh(tick_count * capacity, tick_count * lower) > margin * parameters.capacity_geh
        flows = self._fit_flows(lower, upper)
        is_outvoted = find_outvoted(flows)
        is_over_capacity &= is_complete & (self._links.sum(axis=1) > 0) & is_outvoted.any()
        if is_over_capacity.any():
            # The street may run longer greens than the network's program, so a count over capacity is excluded only
            # if it also carries most of the flow that outvotes another count, and its removal resolves that conflict.
            is_omitted = is_over_capacity[self._stations.parent_station]
            is_resolved = is_outvoted & ~find_outvoted(self._fit_flows(np.where(is_omitted, np.nan, lower), upper))
            shared = incidence @ (flows * (is_resolved @ incidence > 0))
            is_over_capacity &= shared > (incidence @ flows - upper).min(initial=np.inf, where=is_resolved) / 2
            is_outvoted &= ~is_resolved
        state = np.select([is_over_capacity, is_outvoted], [OVER_CAPACITY, INCONSISTENT])
        self._state = state * (np.count_nonzero(state) <= parameters.max_share * np.isfinite(lower[is_complete]).sum())

    def _fit_flows(self, lower: Floats, upper: Floats) -> Floats:
        start = self._fitter.scale_to_counts(self._prior, lower)
        return self._fitter.fit_flows(start, lower, upper, self._parameters.fit_iterations)
