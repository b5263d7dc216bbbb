"""A SUMO simulation in the role of the street: it has loops and controllers, and measures the true delay."""

import xml.etree.ElementTree as ET
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path

import numpy as np

from graphtsc.adapters.sumo import xmlfile
from graphtsc.adapters.sumo.loops import InductionLoops
from graphtsc.adapters.sumo.measurement import RunMeasurement
from graphtsc.adapters.sumo.scenario import Scenario
from graphtsc.adapters.sumo.simulation import Simulation, get_temp_path, translate_sumo_errors
from graphtsc.networks.clock import SimulationClock
from graphtsc.networks.greens import Greens
from graphtsc.networks.plan import Plan
from graphtsc.networks.policy import PolicyKind
from graphtsc.networks.readings import TICK_S, Reading, create_stop_line_detectors
from graphtsc.networks.timeline import TransitionMethod
from graphtsc.twin.field.controller import SignalController
from graphtsc.twin.field.controller_bank import ControllerBank


class FieldSimulator(ControllerBank):
    def __init__(
        self,
        scenario: Scenario,
        seed: int,
        start: datetime,
        states: Path | None = None,
        method: TransitionMethod = "shortway",
        *,
        record_trips: bool = False,
        has_detection: bool = False,
        initial_plan: Plan | None = None,
        additional: Sequence[ET.Element] = (),
    ) -> None:
        """`start` is the time of the scenario's begin. SUMO writes each change of a signal's state to `states`.

        `record_trips` provides `measurement`, at the cost of disk space for every trip. The controllers
        accept adaptive timings only with `has_detection`, and run `initial_plan` until they are commanded.
        SUMO also loads the elements in `additional`.
        """
        assert start.tzinfo
        network, begin_s = scenario.network, scenario.begin_s
        self._scenario, clock = scenario, SimulationClock(start.tzinfo, int(start.timestamp()) - begin_s)
        controllers = {
            name: SignalController(signal, clock, begin_s, (initial_plan or {}).get(name), has_detection=has_detection)
            for name, signal in network.signals.items()
        }
        super().__init__(network, clock, controllers, method)
        self.resync_offsets(begin_s)
        self.detectors = create_stop_line_detectors(network)
        self._loops = InductionLoops(list(self.detectors.values()))
        elements = [*self._loops.elements, *additional]
        if states:
            elements.append(xmlfile.create_element("timedEvent", type="SaveTLSSwitchStates", dest=states.resolve()))
        loops, trips, routes = (get_temp_path(scenario, f"{name}.xml") for name in ("loops", "trips", "routes"))
        xmlfile.write_document(loops, "additional", elements)
        with translate_sumo_errors(scenario):
            self.simulation = Simulation(
                scenario,
                seed,
                begin_s,
                use_route_files=True,
                additional=[loops],
                trips=trips,
                routes=routes,
                record_trips=record_trips,
            )
            self.simulation.set_timelines(self.timelines)
            self.simulation.signals.start_green_logs()
        self.measurement = RunMeasurement(self.simulation, network, trips, routes) if record_trips else None

    @property
    def now_s(self) -> int:
        return self.simulation.now_s

    def run_until(self, end_s: int, on_second: Callable[[], None]) -> None:
        """`on_second` is called before each second, and may change the controllers' timelines."""
        self.resync_offsets(self.now_s)
        with translate_sumo_errors(self._scenario):
            while self.now_s < end_s:
                on_second()
                self.simulation.set_timelines(self.timelines)
                self.simulation.run_until(self.now_s + 1)

    def run_tick(self, on_second: Callable[[], None]) -> list[Reading]:
        """Simulate `TICK_S` seconds, and read the loops."""
        start = self.now
        self.run_until(self.now_s + TICK_S, on_second)
        rows = self._loops.read_interval(self.simulation).tolist()
        return [
            Reading(start, name, int(count), TICK_S, round(occupancy, 1), None if np.isnan(speed) else round(speed, 1))
            for name, (count, occupancy, speed) in zip(self.detectors, rows, strict=True)
        ]

    def get_policy_kind(self, name: str) -> PolicyKind:
        return self.simulation.signals.system.get_policy_kind(name)

    def _pop_greens(self, name: str) -> Greens:
        return self.simulation.signals.green_logs[name].pop_greens(self.now_s)
