"""Fits each link's capacity factor and its timing-independent extra delay to SUMO runs."""

from collections.abc import Sequence

import numpy as np

from graphtsc.networks.arrays import Floats
from graphtsc.networks.objective import DELAY
from graphtsc.surrogate.flow import Calibration
from graphtsc.surrogate.hyperparameters import CALIBRATION
from graphtsc.surrogate.training_set import TrainingSet

CAPACITIES = np.exp(np.linspace(-1.4, 0.35, 26))
EXTRA_DELAYS_S = np.sinh(np.linspace(-1.6, 4.4, 16)) * 1.5
LOG_DELAY_OFFSET_S = 8


def fit_calibration(training_sets: Sequence[TrainingSet], rng: np.random.Generator | None = None) -> Calibration:
    """Return a point estimate or, with `rng`, a posterior sample, which makes the search explore."""
    loads = training_sets[-1].model.loads
    squared_errors = sum(_compute_squared_errors(training_set) for training_set in training_sets)
    effective_runs = sum(training_set.weights.sum() for training_set in training_sets)
    extra_sigma_s = CALIBRATION.extra_delay_sigma_s + CALIBRATION.extra_delay_sigma_s_per_m * loads.link_length_m
    # Student's t priors: most links match the flow model, but short or blocked links are outliers.
    loss = 2 * np.log1p((np.log(CAPACITIES)[:, None, None] / CALIBRATION.capacity_sigma) ** 2 / 3)
    loss = loss + 2 * np.log1p((EXTRA_DELAYS_S[:, None] / extra_sigma_s) ** 2 / 3)
    run_weight = min(1, CALIBRATION.max_effective_runs / effective_runs)
    loss = loss + squared_errors * run_weight / (2 * CALIBRATION.log_delay_sigma**2)
    if rng:
        loss = loss - rng.gumbel(size=loss.shape)
    posterior = np.exp((loss.min(axis=(0, 1)) - loss) * (50 if rng else 3))
    posterior /= posterior.sum(axis=(0, 1))
    return Calibration(np.exp(np.log(CAPACITIES) @ posterior.sum(axis=1)), EXTRA_DELAYS_S @ posterior.sum(axis=0))


def _compute_squared_errors(training_set: TrainingSet) -> Floats:
    """Return the squared errors in log delay, with shape (capacities, extra delays, links)."""
    flow_vps = training_set.model.loads.link_flow_vps + 1e-9
    observed = np.log(training_set.measured[..., DELAY] / flow_vps + LOG_DELAY_OFFSET_S)
    squared_errors = []
    for capacity in CAPACITIES:
        calibration = Calibration(np.full(len(flow_vps), capacity), np.zeros(len(flow_vps)))
        delay_s = training_set.model.compute_measures(training_set.plans, calibration)[0][..., DELAY] / flow_vps
        errors = np.log(delay_s + EXTRA_DELAYS_S[:, None, None] + LOG_DELAY_OFFSET_S) - observed
        squared_errors.append(training_set.weights @ errors**2)
    # Links with under one vehicle a minute are noisy, so their weight is reduced.
    return np.asarray(np.array(squared_errors) * np.minimum(1, flow_vps * 60))
