"""Empirical Bayes shrinkage of a few minutes' counts towards the demand that the installed plan suits."""

import numpy as np

from graphtsc.networks.arrays import Floats

OUTLIER_DEGREES_OF_FREEDOM = 4
"""Of the Student's t prior on a station's deviation, whose tails keep a surge or a blockage at one station."""


def shrink_counts(samples: Floats, expected: Floats, tick_count: float) -> Floats:
    """`samples` is members by stations, in vehicles per tick, with NaN for a station that has no counts.

    Their means are from `tick_count` ticks. Where those differ from `expected` by no more than Poisson noise, a plan
    that fits them better than the installed one only fits that noise. Where they differ by more, they are kept.
    """
    is_known = np.isfinite(samples).all(axis=0) & (expected > 0)
    known, design = samples[:, is_known], expected[is_known]
    if not known.any():
        return samples
    levels = known.sum(axis=1, keepdims=True) / known.sum(axis=1).mean()
    means = known.mean(axis=0)
    design = design * means.sum() / design.sum()
    noise = design / tick_count
    excess = (means - design) ** 2 - noise
    common = max(0, excess.sum() / (design**2).sum()) * design**2
    variances = (OUTLIER_DEGREES_OF_FREEDOM * common + np.maximum(excess, 0)) / (OUTLIER_DEGREES_OF_FREEDOM + 1)
    weights = variances / (variances + noise)
    centres = design + weights * (means - design)
    # The members keep their own totals, since those say nothing about the pattern.
    shrunk = samples.copy()
    shrunk[:, is_known] = np.maximum(0, levels * centres + np.sqrt(weights) * (known - levels * means))
    return shrunk
