"""Estimation of the vehicles' length, which determines the saturation flow."""

from collections import deque

import numpy as np

from graphtsc.networks.demand import VehicleType
from graphtsc.twin.estimation.frames import Frame

FREE_FLOW_KMH, MIN_SAMPLES, MAX_SAMPLES = 20, 15, 500
LENGTH_RANGE_M = (1, 5)
"""Real loops add their own length, so a larger estimate does not contradict SUMO's 5 m car."""


class VehicleLengthEstimator:
    """In a minute without a queue, occupancy times speed is the length of the vehicles that passed."""

    def __init__(self) -> None:
        self._lengths_m: deque[float] = deque(maxlen=MAX_SAMPLES)

    def add_frame(self, frame: Frame) -> None:
        flowing = (frame.counts >= 1) & (frame.speed_kmh > FREE_FLOW_KMH) & (frame.occupancy_percent > 0)
        lengths_m = (frame.occupancy_percent * 0.6 * frame.speed_kmh / 3.6)[flowing] / frame.counts[flowing]
        self._lengths_m.extend(lengths_m[lengths_m < 3 * LENGTH_RANGE_M[1]])

    @property
    def has_samples(self) -> bool:
        return len(self._lengths_m) >= MIN_SAMPLES

    @property
    def vehicle_type(self) -> VehicleType | None:
        """None if there are too few samples, or if they agree with SUMO's default car."""
        if not self.has_samples:
            return None
        length_m = round(4 * float(np.clip(np.median(self._lengths_m), *LENGTH_RANGE_M))) / 4
        return VehicleType.from_length(length_m) if length_m < LENGTH_RANGE_M[1] else None
