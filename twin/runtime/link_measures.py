"""Logs each minute's state for the console's map: both twins' queues and delays, and the equipment."""

from collections import deque
from collections.abc import Mapping
from datetime import datetime

import numpy as np

from graphtsc.adapters.sql import schema
from graphtsc.adapters.sql.link_measures import encode_columns
from graphtsc.networks.arrays import Floats
from graphtsc.networks.plan import Plan
from graphtsc.networks.policy import get_planned_policy
from graphtsc.twin.estimation.synchronizer import TwinSynchronizer
from graphtsc.twin.estimation.twins import TwinTicks
from graphtsc.twin.runtime.journal import Journal
from graphtsc.twin.supervisor.controllers import ControllerHealth

DELAY_WINDOW_TICKS = 5
"""Delay per vehicle needs several cycles: an approach can be red for a whole tick."""


class LinkRecorder:
    def __init__(self, synchronizer: TwinSynchronizer, journal: Journal) -> None:
        self._estimator, self._twins, self._journal = synchronizer.estimator, synchronizer.twins, journal
        self._window: deque[Floats] = deque(maxlen=DELAY_WINDOW_TICKS)

    def add_tick(self, ticks: TwinTicks) -> None:
        if self._estimator.tick_count == 1:  # The twins were reset.
            self._window.clear()
        self._window.append(np.array([ticks.installed.edges, ticks.steered.edges]))

    def store_row(self, end_time: datetime, controllers: Mapping[str, ControllerHealth]) -> None:
        """Call once after each `add_tick`."""
        estimator = self._estimator
        detectors = dict(zip(estimator.names, estimator.stations.detectors, strict=True))
        fallbacks = {name: each.fallback_policy for name, each in controllers.items() if each.fallback_policy}
        equipment = {
            "policies": {
                "installed": self._get_policies(self._twins.installed_plan),
                "steered": self._get_policies(self._twins.plan) | fallbacks,
            },
            "controllers": {name: each.status for name, each in controllers.items()},
            "faulty_controllers": [name for name, each in controllers.items() if each.is_faulty],
            "faulty_detectors": [[name, detectors[name].edge, fault] for name, fault in estimator.faults.items()],
        }
        values = summarize_window(np.array(self._window))
        self._journal.add_row(schema.link_measures, time=end_time, **encode_columns(values, equipment))

    def _get_policies(self, plan: Plan) -> dict[str, str]:
        """Of the signals that are not fixed-time."""
        policies = {name: get_planned_policy(self._twins.network.signals[name], each) for name, each in plan.items()}
        return {name: policy for name, policy in policies.items() if policy != "fixed"}


def summarize_window(window: Floats) -> Floats:
    """Converts ticks by twins by `EdgeSamples` fields by edges to twins by (queue, delay per vehicle) by edges.

    On a blocked edge no vehicle completes a traversal, so the time loss is divided among those that are present.
    """
    max_halted, max_vehicles, time_loss_s, traversals = np.moveaxis(window, 2, 0)
    vehicle_counts = np.maximum(traversals.sum(axis=0), max_vehicles.max(axis=0))
    return np.stack([max_halted[-1], time_loss_s.sum(axis=0) / np.maximum(vehicle_counts, 1)], axis=1)
