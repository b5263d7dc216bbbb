"""Calibration of the saturation flow from counts, for feeds whose occupancy and speed give no vehicle length."""

import numpy as np

from graphtsc.networks.demand import VehicleType
from graphtsc.twin.estimation.parameters import CapacityParameters

SPACING_STEP_M = 0.375
"""SUMO needs a vehicle type for each spacing, so spacings are rounded to this."""


class CapacityCalibrator:
    """A count is a lower bound on capacity: where the mirror queues and passes fewer vehicles, they must be closer."""

    def __init__(self, parameters: CapacityParameters) -> None:
        self._parameters, self._log_factor = parameters, 0.0

    def add_tick(self, shortfall_share: float) -> None:
        """`shortfall_share` is the share of all counted vehicles that the mirror's saturated stations did not pass."""
        parameters = self._parameters
        step = parameters.gain * max(0.0, shortfall_share - parameters.tolerated_shortfall)
        self._log_factor = max(parameters.decay * self._log_factor - step, np.log(parameters.min_spacing_factor))

    @property
    def vehicle_type(self) -> VehicleType | None:
        """None while SUMO's default car has enough capacity."""
        default_m = VehicleType().spacing_m
        spacing_m = SPACING_STEP_M * round(default_m * float(np.exp(self._log_factor)) / SPACING_STEP_M)
        return VehicleType(spacing_m) if spacing_m < default_m else None
