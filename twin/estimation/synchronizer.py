"""The estimation loop: each frame of readings gives a demand, which the twins then simulate."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from graphtsc.adapters.sumo.twin_simulation import TickResult
from graphtsc.networks.clock import SimulationClock
from graphtsc.networks.demand import Demand
from graphtsc.networks.timeline import find_clock_shift
from graphtsc.twin.estimation.estimator import DemandEstimator
from graphtsc.twin.estimation.frames import Frame
from graphtsc.twin.estimation.twins import TwinPair, TwinTicks


class TwinSynchronizer:
    def __init__(self, estimator: DemandEstimator, twins: TwinPair) -> None:
        self.estimator, self.twins = estimator, twins
        self.mirror: TickResult | None = None
        """The mirror's last tick, with a row of loop measures for every detector."""
        self.needs_reset = True

    def follow_frame(
        self,
        frame: Frame,
        detector_names: Sequence[str],
        now_s: int,
        clock: SimulationClock,
        update_timings: Callable[[], None] = lambda: None,
    ) -> tuple[Demand, TwinTicks]:
        """Simulate the tick that starts at `now_s`. If this raises, the next frame resets the twins."""
        is_reset, self.needs_reset = frame.after_gap or self.needs_reset, True
        if is_reset:
            self.estimator.reset_state()
        demand = self.estimator.estimate_demand(frame, detector_names, self.mirror)
        if is_reset:
            midnight_s, detectors = clock.get_midnight_s(now_s), self.estimator.stations.detectors
            self.twins.start_simulations(now_s, midnight_s, detectors, find_clock_shift(clock.to_datetime, midnight_s))
        update_timings()
        ticks, self.needs_reset = self.twins.run_tick(demand), False
        padding = (0, len(frame.counts) - len(ticks.mirror.loops)), (0, 0)
        self.mirror = replace(ticks.mirror, loops=np.pad(ticks.mirror.loops, padding, constant_values=np.nan))
        return demand, ticks
