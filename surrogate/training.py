"""Trains the surrogate on SUMO runs, and measures its prediction errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from graphtsc.networks.arrays import Floats
from graphtsc.networks.objective import DELAY
from graphtsc.surrogate.calibration import fit_calibration
from graphtsc.surrogate.evaluator import Predictor
from graphtsc.surrogate.features import build_gat_inputs
from graphtsc.surrogate.hyperparameters import GAT
from graphtsc.surrogate.training_set import SurrogateParameters, TrainingSet


@dataclass(frozen=True)
class PredictionErrors:
    """Absolute delay errors, by link and for the network total, as fractions of the delay measured in SUMO."""

    links: float
    network: float


def train_surrogate(
    before: SurrogateParameters,
    training_sets: Sequence[TrainingSet],
    rng: np.random.Generator,
    *,
    gat: bool = True,
    gpu: bool = False,
) -> SurrogateParameters:
    """Return the next version: refit the calibration, then continue training the GAT on the remaining error."""
    parameters = replace(before, version=before.version + 1, calibration=fit_calibration(training_sets))
    if not gat:
        return parameters
    from graphtsc.surrogate.gat import train_gat  # Importing torch takes seconds.

    run_count = sum(len(item.plans) for item in training_sets)
    steps = int(np.clip(GAT.steps_per_run * run_count, *GAT.step_range)) * (5 if before.gat_only else 1)
    examples = [(build_gat_inputs(s.model, s.plans, parameters), s.measured, s.weights) for s in training_sets]
    return replace(parameters, weights=train_gat(examples, before.weights, steps, rng, gpu=gpu))


def compute_errors(parameters: SurrogateParameters, training_set: TrainingSet) -> PredictionErrors:
    residuals = _compute_residuals(parameters, training_set)
    return PredictionErrors(float(np.abs(residuals).sum()), float(np.abs(residuals.sum(axis=1)).sum()))


def compute_difference_se(first: SurrogateParameters, second: SurrogateParameters, training_set: TrainingSet) -> float:
    """The standard error of the difference between two models' errors by link, with each link as one paired sample."""
    differences = np.abs(_compute_residuals(first, training_set)) - np.abs(_compute_residuals(second, training_set))
    return float(differences.sum(axis=0).std() * np.sqrt(differences.shape[1]))


def _compute_residuals(parameters: SurrogateParameters, training_set: TrainingSet) -> Floats:
    """Predicted minus measured delay, with shape (plans, links), as fractions of the total measured delay."""
    observed = training_set.measured[..., DELAY]
    predicted = Predictor(training_set.model, parameters).predict_measures(training_set.plans)[..., DELAY]
    return np.asarray((predicted - observed) / (observed.sum() + 1e-9))
