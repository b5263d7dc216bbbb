"""Forecasts of counts that are both noisy and changing, by Gaussian process regression."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np

from graphtsc.networks.arrays import Floats
from graphtsc.twin.estimation.parameters import ForecastParameters

LEVEL_VARIANCE = 25
"""The prior variance of a series' relative level. It is large, so that the counts alone determine the level."""


@dataclass(frozen=True, eq=False)
class CountForecast:
    """The mean count per tick of each series over the horizon."""

    means: Floats
    variances: Floats
    """The series' own part of the error."""
    common_sigma: float
    """The relative error that all series share."""
    variability: float
    """The relative size of short bursts, beyond Poisson noise."""

    def sample_means(self, common_score: float, rng: np.random.Generator) -> Floats:
        """Gamma-distributed, so that they are positive. `common_score` is a standard normal quantile."""
        factor = np.exp(self.common_sigma * common_score - self.common_sigma**2 / 2)
        return np.asarray(factor * rng.gamma(self.means**2 / self.variances, self.variances / self.means))

    def differs_from(self, earlier: CountForecast, parameters: ForecastParameters) -> bool:
        """Whether the change is both large and beyond the errors of the two forecasts."""
        if len(earlier.means) != len(self.means):
            return True
        changes, means = self.means - earlier.means, earlier.means
        variances = sum(each.variances + (each.common_sigma * each.means) ** 2 for each in (self, earlier))
        is_significant = (changes**2).sum() > parameters.change_variance_share * np.sum(variances)
        return bool(is_significant and np.abs(changes).sum() > parameters.min_change * means.sum())


@dataclass(frozen=True, eq=False)
class _Regression:
    fitted: Floats
    """Ticks by series, with a further row for the mean over the horizon."""
    variances: Floats
    variability: float


def forecast_counts(counts: Floats, usual: Floats, parameters: ForecastParameters) -> CountForecast:
    """`counts` is ticks by series, with no NaN. `usual` has a further row for the horizon, and gives relative changes.

    The network's total is forecast first, since it shows a common trend long before any one series does.
    """
    # Half a vehicle is Jeffreys' prior: a road without counts in a few minutes may still have traffic.
    means = (counts.sum(axis=0) + 0.5) / len(counts)
    expected = means * usual / usual[:-1].mean(axis=0)
    totals, expected_totals = (values.sum(axis=1, keepdims=True) for values in (counts, expected))
    total = _regress_counts(totals, expected_totals, parameters.total_dispersions, parameters)
    growth = np.maximum(total.fitted / expected_totals, 0.1)
    series = _regress_counts(counts, expected * growth, parameters.dispersions, parameters)
    forecast = np.maximum(series.fitted[-1], 0) + 0.5 / len(counts) * (series.fitted[-1] < means)
    common_sigma = float(np.sqrt(total.variances[0]) / (growth[-1, 0] * expected_totals[-1, 0]))
    variances = np.minimum(series.variances, 2 * forecast**2)
    return CountForecast(forecast, variances, min(common_sigma, 1), series.variability)


def _regress_counts(
    counts: Floats, expected: Floats, dispersions: tuple[float, ...], parameters: ForecastParameters
) -> _Regression:
    """Each series is `expected` plus a level, a trend, bursts and noise. All series share the sizes of those.

    The result is averaged over a grid of the sizes, weighted by their marginal likelihoods.
    """
    scales = expected[:-1].mean(axis=0)
    residuals, results, log_weights = (counts - expected[:-1]) / scales, [], []
    for burst, trend in product(parameters.burst_sigmas, parameters.trend_sigmas):
        eigenvalues, vectors, covariances, horizon_variance = _decompose_kernel(len(counts), burst, trend, parameters)
        projected = vectors.T @ residuals
        for dispersion in dispersions:
            variances = eigenvalues[:, None] + dispersion / scales
            log_weights.append(-0.5 * (projected**2 / variances + np.log(variances)).sum())
            variance = horizon_variance - covariances[-1] ** 2 @ (1 / variances)
            results.append((covariances @ (projected / variances), variance, burst))
    weights = np.exp(np.array(log_weights) - max(log_weights))
    fits, errors, bursts = map(np.array, zip(*results, strict=True))
    fitted = np.average(fits, axis=0, weights=weights)
    error = np.average(errors + (fits[:, -1] - fitted[-1]) ** 2, axis=0, weights=weights)
    return _Regression(expected + scales * fitted, scales**2 * error, float(np.average(bursts, weights=weights)))


@lru_cache(64)
def _decompose_kernel(
    tick_count: int, burst_sigma: float, trend_sigma: float, parameters: ForecastParameters
) -> tuple[Floats, Floats, Floats, float]:
    """The eigenvalues and eigenvectors of the past ticks' covariance, and the horizon's prior variance last.

    The third value is each eigenvector's covariance with each past tick, and with the mean over the horizon.
    """
    ticks = np.arange(tick_count + parameters.horizon_ticks)
    lags = np.abs(ticks[:, None] - ticks)
    scaled_lags = np.sqrt(3) * lags / parameters.trend_ticks
    kernel = LEVEL_VARIANCE + burst_sigma**2 * np.exp(-lags / parameters.burst_ticks)
    kernel += trend_sigma**2 * (1 + scaled_lags) * np.exp(-scaled_lags)  # Matérn 3/2: slopes persist, then decay.
    past, future = kernel[:tick_count, :tick_count], kernel[tick_count:]
    eigenvalues, vectors = np.linalg.eigh(past)
    covariances = np.vstack([past, future[:, :tick_count].mean(axis=0)]) @ vectors
    return np.maximum(eigenvalues, 0), vectors, covariances, float(future[:, tick_count:].mean())
