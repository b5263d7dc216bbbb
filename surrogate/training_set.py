"""The surrogate's training data and its trained parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from graphtsc.networks.arrays import Floats
from graphtsc.networks.batch import PlanBatch
from graphtsc.networks.trial import TrialResult
from graphtsc.surrogate.flow import Calibration, FlowModel


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """SUMO runs of several plans under one demand."""

    model: FlowModel
    plans: PlanBatch
    measured: Floats
    """Rates per second, with shape (plans, links, measures)."""
    delays_s: Floats

    @classmethod
    def from_results(
        cls, model: FlowModel, plans: PlanBatch, outcomes: Sequence[TrialResult], *, sampled: bool = False
    ) -> TrainingSet:
        """If vehicles were `sampled` at random, scale each link's measures to its expected flow to reduce noise."""
        expected = np.array([model.loads.link_flow_vps * outcome.duration_s for outcome in outcomes])
        observed, noise = np.array([outcome.link_vehicles for outcome in outcomes]), 2 * np.sqrt(expected)
        correction = (expected + 1) / (np.clip(observed, expected - noise, expected + noise) + 1) if sampled else 1
        rates = np.array([outcome.link_totals / outcome.duration_s for outcome in outcomes])
        return cls(model, plans, rates * np.atleast_3d(correction), np.array([outcome.delay_s for outcome in outcomes]))

    @staticmethod
    def concatenate(training_sets: Sequence[TrainingSet]) -> TrainingSet:
        measured = np.concatenate([item.measured for item in training_sets])
        delays_s = np.concatenate([item.delays_s for item in training_sets])
        plans = PlanBatch.concatenate([item.plans for item in training_sets])
        return TrainingSet(training_sets[0].model, plans, measured, delays_s)

    @property
    def weights(self) -> Floats:
        """Run weights fall with delay: accuracy matters most near good plans, and gridlocked runs are noisy."""
        return np.asarray(((self.delays_s.min() + 1) / (self.delays_s + 1)) ** 2)

    def select_near_best(self) -> TrainingSet:
        rows = np.flatnonzero(self.weights > 0.4)
        return TrainingSet(self.model, self.plans.take_rows(rows), self.measured[rows], self.delays_s[rows])

    @property
    def best_plan(self) -> PlanBatch:
        return self.plans.take_rows([int(self.delays_s.argmin())])


@dataclass(frozen=True, eq=False)
class SurrogateParameters:
    """Version 0 is the uncalibrated flow model."""

    version: int
    calibration: Calibration
    weights: Mapping[str, Floats] | None = None
    """The GAT's state dictionary."""
    gat_only: bool = False
    """If true, the GAT predicts the measures without the flow model, as in the GRAPH-TSC paper."""

    @classmethod
    def create_untrained(cls, links: int, *, gat_only: bool = False) -> SurrogateParameters:
        return cls(0, Calibration.create_neutral(links), None, gat_only)
