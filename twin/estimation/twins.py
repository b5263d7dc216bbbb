"""Two simulations under one demand: one runs the daemon's plans, and the other the installed ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from graphtsc.adapters.sumo.twin_simulation import TickResult, TwinSimulation
from graphtsc.adapters.workers import WorkerPool
from graphtsc.networks.demand import Demand
from graphtsc.networks.plan import Plan, get_installed_plan
from graphtsc.networks.readings import TICK_S, Detector
from graphtsc.networks.roads import Network
from graphtsc.networks.timeline import (
    ClockShift,
    Timelines,
    TransitionMethod,
    change_plan,
    create_steady_timelines,
    get_target_plan,
    resync_at_midnight,
)
from graphtsc.networks.trial import Snapshot

STEERED, INSTALLED = 0, 1


@dataclass(frozen=True)
class TwinTicks:
    steered: TickResult
    installed: TickResult
    mirror: TickResult
    """Whichever of the two runs the same timings as the street."""


class TwinPair:
    """Until the two run different timings, one simulation serves both, and only the mirror's worker is used."""

    def __init__(
        self,
        network: Network,
        workers: Sequence[WorkerPool[TwinSimulation]],
        method: TransitionMethod,
        seed: int,
        *,
        in_field: bool,
        gui: bool = False,
    ) -> None:
        """`in_field` makes the steered twin, in the first worker, the mirror. With `gui`, it runs in sumo-gui."""
        self.network, self._workers, self._method, self._gui = network, workers, method, gui
        self._mirror = STEERED if in_field else INSTALLED
        self._rng = np.random.default_rng([seed, 1])
        self._timelines = [create_steady_timelines(get_installed_plan(network))] * 2
        self._shared: Timelines | None = None
        """The mirror's timelines while its simulation serves both twins, and otherwise None."""
        self.now_s = self.running_vehicles = self._seed = 0

    @property
    def timelines(self) -> Timelines:
        return self._timelines[STEERED]

    @property
    def plan(self) -> Plan:
        return get_target_plan(self.timelines)

    @property
    def installed_plan(self) -> Plan:
        return get_target_plan(self._timelines[INSTALLED])

    def start_simulations(
        self, now_s: int, midnight_s: int, detectors: Sequence[Detector], clock_shift: ClockShift = (0, 0)
    ) -> None:
        """Start or restart both twins, with no vehicles and the current plans."""
        if self._gui and self._seed:  # libsumo can hang when it closes its window, so the process is replaced.
            self._workers[STEERED].kill_processes()
        self.now_s, self._seed = now_s, int(self._rng.integers(1000, 2**31))
        self._timelines = [
            create_steady_timelines(get_target_plan(timelines), midnight_s, clock_shift)
            for timelines in self._timelines
        ]
        self._shared = self._timelines[STEERED] if self._have_same_timelines and not self._gui else None
        jobs = []
        for twin in self._ensure_simulations():
            arguments = self._seed, now_s, self._timelines[twin], detectors if twin == self._mirror else []
            jobs.append(self._workers[twin].submit(TwinSimulation.start_simulation, *arguments))
        for job in jobs:
            job.result()

    @property
    def _have_same_timelines(self) -> bool:
        return self._timelines[STEERED] == self._timelines[INSTALLED]

    def _ensure_simulations(self) -> list[int]:
        """The twins that have a simulation, steered first. The second starts from a snapshot when timings diverge."""
        if self._shared and not self._have_same_timelines:
            snapshot = self._workers[self._mirror].submit(TwinSimulation.take_snapshot, self._shared).result()
            arguments = self._seed, self.now_s, self._shared, list[Detector]()
            other = self._workers[1 - self._mirror]
            other.submit(TwinSimulation.start_simulation, *arguments, snapshot=snapshot).result()
            self._shared = None
        self._shared = self._shared and self._timelines[STEERED]
        return [self._mirror] if self._shared else [STEERED, INSTALLED]

    def run_tick(self, demand: Demand) -> TwinTicks:
        departures = demand.sample_departures(self.now_s, self.now_s + TICK_S, self._rng)
        jobs = [
            self._workers[twin].submit(
                TwinSimulation.run_tick, self._timelines[twin], departures, demand.blocked_lanes, sample_edges=True
            )
            for twin in self._ensure_simulations()
        ]
        ticks = jobs[0].result(), jobs[-1].result()
        self.now_s, self.running_vehicles = self.now_s + TICK_S, ticks[STEERED].running_vehicles
        return TwinTicks(*ticks, ticks[self._mirror])

    def change_plan(self, plan: Plan, at_s: int, method: TransitionMethod | None = None) -> None:
        self._timelines[STEERED] = change_plan(self.network, self.timelines, plan, at_s, method or self._method)

    def change_installed_plan(self, plan: Plan) -> None:
        """Follow a change of the street's own plan, from the `street_plans` log."""
        timelines = self._timelines[INSTALLED]
        self._timelines[INSTALLED] = change_plan(self.network, timelines, plan, self.now_s, self._method)

    def resync_at_midnight(self, midnight_s: int, clock_shift: ClockShift) -> None:
        self._timelines = [
            resync_at_midnight(self.network, timelines, midnight_s, self._method, clock_shift)
            for timelines in self._timelines
        ]

    def take_snapshot(self) -> Snapshot:
        worker = self._workers[self._ensure_simulations()[0]]
        return worker.submit(TwinSimulation.take_snapshot, self.timelines).result()
