"""A Gaussian process for each link, fitted to the surrogate's residuals against SUMO runs near one plan.

The flow model omits blocking between close junctions. That effect is a smooth function of a signal's greens and
relative offsets, so a few dozen runs are enough to fit it.
"""

from dataclasses import dataclass

import numpy as np

from graphtsc.networks.arrays import Floats
from graphtsc.networks.batch import PlanBatch
from graphtsc.networks.objective import DELAY
from graphtsc.surrogate.calibration import LOG_DELAY_OFFSET_S
from graphtsc.surrogate.evaluator import Predictor
from graphtsc.surrogate.hyperparameters import KERNEL
from graphtsc.surrogate.training_set import TrainingSet

NOISE_RATIOS = np.geomspace(0.03, 30, 10)
"""Candidate noise variances, relative to the variance of the plan-dependent residual."""


@dataclass(frozen=True, eq=False)
class _Features:
    greens: list[Floats]
    """For each signal, an array of shape (plans, features)."""
    angles: Floats
    """Shape (plans, signals): the mean time of the stage changes, as an angle within the period."""
    periods_s: Floats


class ResidualModel:
    def __init__(
        self, predictor: Predictor, training_set: TrainingSet, unit_costs: Floats, link_factors: Floats | int = 1
    ) -> None:
        """`link_factors` multiplies the measures, links by measures."""
        loads, self._link_factors = predictor.model.loads, link_factors
        measured_costs = (training_set.measured * link_factors) @ unit_costs
        self._predictor, self._unit_costs, self._layout = predictor, unit_costs, predictor.model.layout
        self._link_signal = loads.link_signal
        self._log_offset = (loads.link_flow_vps + 1e-3) * LOG_DELAY_OFFSET_S * unit_costs[DELAY]
        self._log_offset = np.maximum(self._log_offset, 0.1 * measured_costs.mean(axis=0) + 1e-12)
        self._flows_vps: list[dict[int, float]] = [{} for _ in self._layout.signals]
        for arc in loads.arcs:
            for one, other in ((arc.source, arc.target), (arc.target, arc.source)):
                self._flows_vps[one][other] = self._flows_vps[one].get(other, 0) + arc.flow_vps
        self._training_features = self._extract_features(training_set.plans)
        measured_costs += self._log_offset
        residuals = np.log(measured_costs / self._compute_base_costs(training_set.plans))
        self._weights: list[Floats] = []
        for signal in range(len(self._layout.signals)):
            kernel = self._compute_kernel(signal, self._training_features)
            self._weights.append(_fit_posterior_weights(kernel, residuals[:, self._link_signal == signal]))

    def compute_costs(self, plans: PlanBatch) -> Floats:
        """Return the corrected costs, with shape (plans, signals)."""
        features = self._extract_features(plans)
        residuals = np.hstack([self._compute_kernel(s, features) @ weights for s, weights in enumerate(self._weights)])
        by_link = self._compute_base_costs(plans) * np.exp(residuals) - self._log_offset
        return np.array([np.bincount(self._link_signal, row, len(self._weights)) for row in by_link], float)

    def _compute_base_costs(self, plans: PlanBatch) -> Floats:
        measures = self._predictor.predict_measures(plans) * self._link_factors
        return np.asarray(measures @ self._unit_costs + self._log_offset)

    def _extract_features(self, plans: PlanBatch) -> _Features:
        greens, changes_s = [], []
        cycles_s = self._layout.compute_cycles_s(plans).T
        for index, (signal, cycle_s) in enumerate(zip(self._layout.signals, cycles_s, strict=True)):
            durations_s, phases = plans.durations_s[:, self._layout.get_phase_slice(index)], list(signal.adjustable)
            shares = np.log((durations_s[:, phases] + 5) / cycle_s[:, None])
            greens.append(np.column_stack([shares / KERNEL.share_scale, np.log(cycle_s) / KERNEL.cycle_scale]))
            changes_s.append(durations_s.cumsum(axis=1)[:, phases or [-1]].mean(axis=1))
        angles = 2 * np.pi * (plans.offsets_s + np.transpose(changes_s)) / plans.periods_s
        return _Features(greens, angles, plans.periods_s)

    def _compute_kernel(self, signal: int, features: _Features) -> Floats:
        def compute_squared_distances(query: Floats, known: Floats) -> Floats:
            return np.asarray(((query[:, None] - known) ** 2).sum(axis=2))

        def embed_offsets(plans: _Features, other: int) -> Floats:
            angle, period_s = plans.angles[:, signal] - plans.angles[:, other], plans.periods_s[:, signal]
            radius = (period_s == plans.periods_s[:, other]) * period_s / (2 * np.pi * KERNEL.offset_scale_s)
            return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])

        own = compute_squared_distances(features.greens[signal], self._training_features.greens[signal])
        flows_vps = self._flows_vps[signal]
        kernel = KERNEL.mean_variance + np.exp(-own / 2) * (0.4 if flows_vps else 1)
        for other in sorted(flows_vps, key=flows_vps.__getitem__)[-4:]:
            greens = own + compute_squared_distances(features.greens[other], self._training_features.greens[other])
            offsets = embed_offsets(features, other), embed_offsets(self._training_features, other)
            distances = greens / 2 + compute_squared_distances(*offsets)
            kernel += 0.6 * flows_vps[other] / sum(flows_vps.values()) * np.exp(-distances / 2)
        return np.asarray(kernel)


def _fit_posterior_weights(kernel: Floats, residuals: Floats) -> Floats:
    """Return the posterior mean's weights, of shape (runs, links), averaged over `NOISE_RATIOS` by their evidence."""
    eigenvalues, eigenvectors = np.linalg.eigh(kernel)
    projected, variances = eigenvectors.T @ residuals, np.maximum(eigenvalues, 0) + NOISE_RATIOS[:, None]
    deviance = len(kernel) * np.log((1 / variances) @ projected**2 + 1e-12) + np.log(variances).sum(axis=1)[:, None]
    posterior = np.exp((deviance.min(axis=0) - deviance) / 2)
    return np.asarray(eigenvectors @ (projected * ((1 / variances).T @ (posterior / posterior.sum(axis=0)))))
