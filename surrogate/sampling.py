"""Samples plans for the surrogate's training runs."""

import numpy as np
from scipy.special import ndtri

from graphtsc.networks.batch import PlanBatch, PlanLayout
from graphtsc.networks.splits import assemble_plans

CYCLE_SPREAD, GREEN_SPREAD, OFFSET_SPREAD = 0.25, 0.2, 0.2
"""Standard deviations at `spread` 1: of the log cycle, of a log green, and of an offset as a fraction of the period."""


def sample_latin_hypercube(
    layout: PlanLayout, centre: PlanBatch, count: int, spread: float, rng: np.random.Generator
) -> PlanBatch:
    """Return `count` plans whose cycles, greens and offsets are stratified normal samples around `centre`."""
    from scipy.stats import qmc  # Slow to import, and a search does not need it.

    size = len(layout.signals)
    scores = ndtri(qmc.LatinHypercube(1 + size + len(layout.base_durations_s), seed=rng).random(count)) * spread
    cycles, offsets, greens = np.split(scores, [1, 1 + size], axis=1)
    return assemble_plans(
        layout,
        centre.durations_s * np.exp(GREEN_SPREAD * greens),
        centre.offsets_s / centre.periods_s + OFFSET_SPREAD * offsets,
        centre.periods_s * np.exp(CYCLE_SPREAD * cycles),
        layout.compute_cycles_s(centre) < centre.periods_s - 0.5,
    )
