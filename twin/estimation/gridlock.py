"""Detection of gridlock in the mirror that the measured counts do not show."""

from collections import deque

import numpy as np

from graphtsc.adapters.sumo.twin_simulation import MAX_BACKLOG, TickResult
from graphtsc.networks.arrays import Floats
from graphtsc.twin.estimation.parameters import DEFAULT_PARAMETERS, GridlockParameters


class GridlockDetector:
    def __init__(self, parameters: GridlockParameters = DEFAULT_PARAMETERS.gridlock) -> None:
        self._parameters, self._ticks = parameters, deque[list[float]](maxlen=parameters.window_ticks)

    def detect_gridlock(self, counts: Floats, mirror: TickResult) -> bool:
        """Takes each tick's measured `counts`. A detection clears the window."""
        parameters, both = self._parameters, np.array([counts, mirror.loops[:, 0]])
        self._ticks.append([*both[:, np.isfinite(both).all(axis=0)].sum(axis=1), mirror.teleports])
        measured, simulated, teleports = np.sum(self._ticks, axis=0)
        has_backlog = mirror.total_backlog >= MAX_BACKLOG and simulated < parameters.backlog_count_ratio * measured
        min_teleports = max(parameters.min_teleports, parameters.min_teleport_share * mirror.running_vehicles)
        is_locked = teleports >= min_teleports and simulated < parameters.teleport_count_ratio * measured
        if is_detected := len(self._ticks) == parameters.window_ticks and bool(has_backlog or is_locked):
            self._ticks.clear()
        return is_detected
