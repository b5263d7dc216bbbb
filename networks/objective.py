"""The objective function of a plan."""

from dataclasses import dataclass

import numpy as np

from graphtsc.networks.arrays import Floats
from graphtsc.networks.modes import OCCUPANCIES, Occupancies

MEASURES = DELAY, STOPS, CO2 = range(3)
"""The last axis of every array of measures: seconds of delay, stops, and grams of CO2."""


@dataclass(frozen=True)
class ObjectiveWeights:
    delay: float = 0.6
    stops: float = 0.2
    co2: float = 0.2
    occupancies: Occupancies = OCCUPANCIES

    @property
    def is_delay_dominant(self) -> bool:
        return self.delay >= self.stops + self.co2

    def compute_unit_costs(self, reference: Floats) -> Floats:
        """Eq. 1, with each term divided by its total under a reference plan, which therefore costs 1."""
        weights = np.array([self.delay, self.stops, self.co2])
        return np.asarray(weights / weights.sum() / np.maximum(reference, 1e-9))
