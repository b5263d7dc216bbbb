"""SCATS-like control: plans from a library, selected by degree of saturation, with greens that gap out."""

from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np
import pydantic
from pydantic import Field, PositiveFloat, PositiveInt

from graphtsc.networks.loads import NetworkLoads
from graphtsc.networks.plan import Plan
from graphtsc.networks.policy import ActiveInterval, Detections, Requests
from graphtsc.networks.timeline import change_plan, create_steady_timelines


@pydantic.dataclasses.dataclass(frozen=True)
class ScatsParameters:
    saturation_headway_s: PositiveFloat = 2.0
    smoothing: Annotated[float, Field(gt=0, le=1)] = 0.2
    """The weight of the last minute in the moving average of counts."""
    review_minutes: PositiveInt = 5
    switch_cost_ratio: PositiveFloat = 0.97
    """Another plan is selected if its cost is below this multiple of the running plan's."""


PARAMETERS = ScatsParameters()


class Scats:
    """Starts on the first plan of `library`."""

    period_s, needs_loops = 60, True

    def __init__(self, loads: NetworkLoads, library: Sequence[Plan]) -> None:
        network = self._network = loads.network
        self._library = library
        self._running = 0
        self._timelines = create_steady_timelines(library[0])
        self._minutes = 0
        green_shares, cycles_s = [], []
        for lane in loads.lanes:
            name = network.links[lane.link].signal
            links = [loads.get_link_index(movement, lane.index) for movement in lane.shares]
            is_green = network.signal_models[name].get_green_mask(links)
            cycles_s.append([plan[name].cycle_s for plan in library])
            green_shares.append([np.dot(is_green, plan[name].durations_s) / plan[name].cycle_s for plan in library])
        self._green_shares = np.array(green_shares).T + 1e-3
        self._cycles_s = np.array(cycles_s).T
        self._counts = np.zeros(len(green_shares))

    def compute_requests(self, detections: Detections, active: Mapping[str, ActiveInterval]) -> Requests:
        if self._minutes:
            assert detections.loops is not None
            self._counts += max(PARAMETERS.smoothing, 1 / self._minutes) * (detections.loops[:, 0] - self._counts)
            if self._minutes % PARAMETERS.review_minutes == 0:
                self._select_plan(detections.time_s)
        self._minutes += 1
        return Requests(timelines=self._timelines)

    def _select_plan(self, now_s: int) -> None:
        saturation = self._counts / self.period_s * PARAMETERS.saturation_headway_s / self._green_shares
        # Uniform delay, plus a penalty that rises steeply as the degree of saturation approaches 1.
        costs = (self._cycles_s * (1 - self._green_shares) ** 2 / 2 + 40 * saturation**4) @ self._counts
        if costs.min() < PARAMETERS.switch_cost_ratio * costs[self._running]:
            self._running = int(costs.argmin())
            self._timelines = change_plan(self._network, self._timelines, self._library[self._running], now_s)

    def get_record(self) -> None:
        return None
