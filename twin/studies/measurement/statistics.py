"""The change in a ratio between two periods, with an interval from the jackknife over blocks of time."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from graphtsc.networks.arrays import Floats

MIN_BLOCKS = 3
MAX_AUTOCORRELATION = 0.5
"""Few blocks often give a higher estimate by chance. Using it loses much power, and adds little coverage."""


@dataclass(frozen=True)
class RatioChange:
    before: float
    after: float
    standard_error: float | None
    """None with fewer than `MIN_BLOCKS` blocks."""
    degrees_of_freedom: int

    @property
    def change(self) -> float:
        return self.after - self.before

    @property
    def p_value(self) -> float | None:
        if not self.standard_error:
            return None
        return float(2 * stats.t.sf(abs(self.change) / self.standard_error, self.degrees_of_freedom))

    def get_interval(self, significance: float) -> tuple[float, float] | tuple[None, None]:
        if not self.standard_error:
            return None, None
        half_width = float(stats.t.isf(significance / 2, self.degrees_of_freedom)) * self.standard_error
        return self.change - half_width, self.change + half_width


def estimate_change(sums: Floats, *, is_share: bool) -> RatioChange | None:
    """`sums` is indexed by numerator or denominator, then by period, then by block. None if a period has no data.

    The variance is at least that of independent events: binomial if `is_share`, and otherwise Poisson. It is
    inflated as for an AR(1) series if successive blocks are positively correlated, as under a lasting queue.
    """
    sums = sums[:, :, sums[1].sum(axis=0) > 0]
    counts, exposures = sums.sum(axis=2)
    if not exposures.all():
        return None
    before, after = (counts / exposures).tolist()
    block_count = sums.shape[2]
    if (sums[1] > 0).sum(axis=1).min() < MIN_BLOCKS:
        return RatioChange(before, after, None, 0)
    ratios = (counts[:, None] - sums[0]) / (exposures[:, None] - sums[1])
    deviations = ratios[1] - ratios[0] - np.mean(ratios[1] - ratios[0])
    square_sum = float(deviations @ deviations)
    correlation = deviations[1:] @ deviations[:-1] / square_sum if square_sum else 0
    # The sample autocorrelation of a short series is too low, by about this first-order term.
    correlation = np.clip(correlation + (1 + 3 * correlation) / block_count, 0, MAX_AUTOCORRELATION)
    variance = square_sum * (block_count - 1) / block_count * (1 + correlation) / (1 - correlation)
    shares = (counts + 1) / (exposures + 2)
    minimum = np.sum(shares * (1 - shares) / exposures if is_share else (counts + 1) / exposures**2)
    return RatioChange(before, after, float(np.sqrt(max(variance, minimum))), block_count - 1)
