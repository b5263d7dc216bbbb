"""Route flows that match the counts, and stay near a prior where the counts do not determine them."""

import numpy as np
from scipy.sparse import csr_array

from graphtsc.networks.arrays import Bools, Floats

MAX_MOMENTUM, MAX_LOG_FACTOR = 0.85, 20
SOFTNESS = 0.02
"""Counts are noisy, so the fit may miss one by its station's multiplier to this power."""
LOG_MULTIPLIER_RANGE = (-4, 7)
"""Limits one station's influence, so that a count which violates conservation is outvoted by its neighbours.

The lower limit is nearer, since the usual cause is a loop that covers only some of its road's lanes.
"""
MIN_COUNT = 0.01
"""The least upper bound, in vehicles per tick. A bound of zero would need an infinite multiplier."""


class RouteFlowFitter:
    def __init__(self, incidence: csr_array, is_complete: Bools) -> None:
        """`incidence` is stations by routes. The stations that are not `is_complete` give only loose bounds."""
        self.incidence, self._transposed, self._is_complete = incidence, incidence.T.tocsr(), is_complete

    def fit_flows(self, start: Floats, lower: Floats, upper: Floats, iterations: int) -> Floats:
        """The flows with the least relative entropy to `start` whose counts are within the bounds. NaN is no bound.

        Each station has a multiplier, which applies to all of its routes. So a difference between two stop lines
        changes the turn shares between them, and adds short trips only in proportion to their share of `start`.
        """
        known = np.isfinite(lower) & (self.incidence @ start > 0)
        lower, upper = np.where(known, lower, 0), np.where(known, np.maximum(upper, MIN_COUNT), np.inf)
        station_counts = self._transposed @ known.astype(float)
        log_multipliers = extrapolated = np.zeros(len(lower))
        # Nesterov's method on the dual. Stations that share routes also share the step, which keeps it stable.
        for step in range(iterations):
            flows = self._apply_multipliers(start, extrapolated)
            fitted = self.incidence @ flows + 1e-12
            sharing = np.maximum(1, self.incidence @ (flows * station_counts) / fitted)
            unconstrained = np.log(fitted) - sharing * extrapolated
            correction = np.clip(unconstrained, np.log(lower + 1e-300), np.log(upper)) - unconstrained
            previous = log_multipliers
            log_multipliers = np.clip(known * correction / (sharing + SOFTNESS), *LOG_MULTIPLIER_RANGE)
            momentum = min(MAX_MOMENTUM, step / (step + 3))
            extrapolated = log_multipliers + momentum * (log_multipliers - previous)
        return self._apply_multipliers(start, log_multipliers)

    def _apply_multipliers(self, flows: Floats, log_multipliers: Floats) -> Floats:
        return np.asarray(flows * np.exp(np.minimum(self._transposed @ log_multipliers, MAX_LOG_FACTOR)))

    def scale_to_counts(self, flows: Floats, counts: Floats) -> Floats:
        """`flows` scaled to the total of `counts`."""
        fitted = self.incidence @ flows
        known = np.isfinite(counts) & (fitted > 0) & self._is_complete
        return np.asarray(flows * counts[known].sum() / fitted[known].sum()) if known.any() else flows


def compute_geh(modelled_vph: Floats, counted_vph: Floats) -> Floats:
    return np.asarray(np.sqrt(2 * (modelled_vph - counted_vph) ** 2 / np.maximum(modelled_vph + counted_vph, 1e-9)))
