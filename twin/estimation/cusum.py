"""Two-sided CUSUM (Eq. 11) on many channels at once, each against its own baseline."""

import math
from statistics import NormalDist

import numpy as np
from scipy.optimize import brentq

from graphtsc.networks.arrays import Bools, Floats

SLACK = 0.5
"""Eq. 11's k, in standard deviations."""
BASELINE_TICKS = 6


def compute_threshold(run_length: float, slack: float = SLACK) -> float:
    """Eq. 11's h for one side of one channel to false-alarm once in `run_length` ticks, by Siegmund's formula."""

    def compute_excess(height: float) -> float:
        drift = 2 * slack * (height + 1.166)
        return (math.exp(drift) - drift - 1) / (2 * slack**2) - max(run_length, 20)

    return float(brentq(compute_excess, 0, 100 / slack))


class Cusum:
    """Self-starting: a channel's expected value is the mean of its history, whose variance is added to the noise."""

    def __init__(self, size: int, run_lengths: Floats | float, slack: float = SLACK) -> None:
        lengths, length_index = np.unique(np.broadcast_to(run_lengths, size), return_inverse=True)
        self.slack, self._ticks_per_sample = slack, 1.0
        self.thresholds = np.array([compute_threshold(length, slack) for length in lengths])[length_index]
        self.upper_sum, self.lower_sum, self.mean, self._weight, self._ticks, self._squares = np.zeros((6, size))

    @property
    def level(self) -> Floats:
        """Each channel's statistic as a share of the threshold."""
        return np.asarray(np.maximum(self.upper_sum, self.lower_sum) / self.thresholds)

    def update_statistics(self, values: Floats, noise: Floats | float, inflation: float = 0) -> None:
        """NaN leaves a channel unchanged.

        `noise` is the standard deviation that a model gives. A channel that has varied more than that divided by
        `inflation` is standardised by its observed variation instead.
        """
        known = np.isfinite(values) & np.isfinite(noise)
        variance = np.where(known, noise, 1) ** 2
        error = np.where(known, values - self.mean, 0)
        mean_variance = np.clip(self._ticks, 1, self._ticks_per_sample) / np.maximum(self._weight, 1e-12)
        score = error / np.sqrt(variance + mean_variance)
        spread = np.sqrt(self._squares / np.maximum(self._ticks - 1, 1))
        monitored = known & (self._ticks >= BASELINE_TICKS)
        step = score / np.maximum(1, inflation * spread)
        self.upper_sum[monitored] = np.maximum(0, self.upper_sum + step - self.slack)[monitored]
        self.lower_sum[monitored] = np.maximum(0, self.lower_sum - step - self.slack)[monitored]
        self._weight += known / variance
        self._ticks += known
        # Capped, so that a developing change does not immediately inflate the noise estimate.
        self._squares += np.minimum(score**2, 4 * np.maximum(1, spread) ** 2 + 20 * ~monitored)
        self.mean += error / variance / np.maximum(self._weight, 1e-12)

    def reset_baseline(self, channels: Bools | slice = slice(None)) -> None:
        for values in (self.upper_sum, self.lower_sum, self.mean, self._weight, self._ticks, self._squares):
            values[channels] = 0


class CorrelatedCusum(Cusum):
    """For autocorrelated values, whose slow excursions would accumulate as if they were independent evidence.

    The slack is the normal quantile that one value exceeds once in `run_length` ticks, which holds for any correlation.
    """

    def __init__(self, size: int, run_length: float, correlation_ticks: float) -> None:
        super().__init__(size, run_length)
        self.slack, self.thresholds = -NormalDist().inv_cdf(1 / max(run_length, 20)), np.ones(size)
        self._ticks_per_sample = 2 * correlation_ticks
