"""A simulation that is synchronised with a stream, one tick at a time."""

import xml.etree.ElementTree as ET
from collections import Counter
from collections.abc import Collection, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass, field, replace

from graphtsc.adapters.sumo import xmlfile
from graphtsc.adapters.sumo.edge_sampler import EdgeSampler, EdgeSamples
from graphtsc.adapters.sumo.loops import InductionLoops
from graphtsc.adapters.sumo.scenario import Scenario
from graphtsc.adapters.sumo.simulation import Simulation, get_temp_path, translate_sumo_errors
from graphtsc.networks.arrays import Floats
from graphtsc.networks.demand import Departure
from graphtsc.networks.greens import Greens
from graphtsc.networks.readings import TICK_S, Detector
from graphtsc.networks.roads import Route
from graphtsc.networks.timeline import Timelines
from graphtsc.networks.trial import Snapshot

MAX_BACKLOG = 200
"""The limit of vehicles that wait for insertion at one origin. Without it, a jam slows the simulation without bound."""


@dataclass(frozen=True)
class TickResult:
    """The measurements of one tick, and the state at its end."""

    delay_s: float
    running_vehicles: int
    teleports: int
    loops: Floats
    """Each detector's count, occupancy (%) and speed (km/h): NaN where the simulation has no loop for it."""
    queues: dict[str, int]
    """Halted vehicles on each edge."""
    backlog: Counter[str]
    """Vehicles waiting to enter each edge."""
    greens: dict[str, Greens] = field(default_factory=dict)
    """For each signal, the greens that it displayed."""
    added_routes: tuple[Route, ...] = ()
    """The route of each vehicle that was added in the tick."""
    edges: EdgeSamples | None = None
    """None unless `run_tick` was called with `sample_edges`."""

    @property
    def total_backlog(self) -> int:
        return self.backlog.total()


class TwinSimulation:
    def __init__(
        self, scenario: Scenario, *, gui: bool = False, use_route_files: bool = False, record_trips: bool = True
    ) -> None:
        """Without `record_trips` it is faster, but no trial may start from its snapshots."""
        self._record_trips = record_trips
        self._scenario, self._gui, self._use_route_files = scenario, gui, use_route_files
        self._simulation: Simulation | None = None
        self._loops, self._sampler = InductionLoops([]), EdgeSampler(scenario.network.edges)
        self._delay_s = 0.0

    @property
    def simulation(self) -> Simulation:
        if not self._simulation:
            raise BrokenExecutor("the process that held the simulation has died")
        return self._simulation

    def start_simulation(
        self,
        seed: int,
        begin_s: int,
        timelines: Timelines,
        detectors: Sequence[Detector],
        outputs: Sequence[ET.Element] = (),
        snapshot: Snapshot | None = None,
    ) -> None:
        """Start or restart, with an empty network or from `snapshot`."""
        if self._simulation:
            self._simulation.close()
        self._loops = InductionLoops(detectors)
        path = get_temp_path(self._scenario, "loops.xml")
        xmlfile.write_document(path, "additional", [*self._loops.elements, *outputs])
        with translate_sumo_errors(self._scenario):
            self._simulation = Simulation(
                self._scenario,
                seed,
                begin_s,
                additional=[path],
                use_route_files=self._use_route_files,
                snapshot=snapshot,
                record_trips=self._record_trips,
                gui=self._gui,
            )
            self._delay_s = self._simulation.get_total_delay_s()
            self._simulation.set_timelines(timelines)
            self._simulation.signals.start_green_logs()

    def set_failed_detectors(self, lanes: Collection[str]) -> None:
        """Replace the set of lane ids whose actuation detectors have failed. A new simulation starts with none."""
        self.simulation.signals.detectors.failed_lanes = frozenset(lanes)

    def run_tick(
        self,
        timelines: Timelines,
        departures: Sequence[Departure],
        blocked: Sequence[tuple[str, int]] = (),
        *,
        sample_edges: bool = False,
    ) -> TickResult:
        simulation = self.simulation
        with translate_sumo_errors(self._scenario):
            simulation.set_timelines(timelines)
            simulation.block_lanes(blocked)
            origins = {departure.route[0] for departure in departures}
            get_pending = simulation.sumo.edge.getPendingVehicles
            full = {edge for edge in origins if len(get_pending(edge)) >= MAX_BACKLOG}
            simulation.add_vehicles(added := [departure for departure in departures if departure.route[0] not in full])
            end_s = simulation.now_s + TICK_S
            edges = self._sampler.run_until(simulation, end_s) if sample_edges else None
            simulation.run_until(end_s)
            return replace(self.measure_tick(), added_routes=tuple(departure.route for departure in added), edges=edges)

    def measure_tick(self) -> TickResult:
        """Call at the end of each tick."""
        simulation, before_s = self.simulation, self._delay_s
        self._delay_s, teleports, simulation.teleports = simulation.get_total_delay_s(), simulation.teleports, 0
        loops = self._loops.read_interval(simulation)
        halting = simulation.sumo.edge.getLastStepHaltingNumber
        queues = {edge: count for edge in self._scenario.network.edges if len(loops) and (count := halting(edge))}
        backlog = Counter(simulation.sumo.vehicle.getRoute(name)[0] for name in simulation.get_pending_ids())
        greens = {name: log.pop_greens(simulation.now_s) for name, log in simulation.signals.green_logs.items()}
        return TickResult(
            self._delay_s - before_s, len(simulation.get_running_ids()), teleports, loops, queues, backlog, greens
        )

    def take_snapshot(self, timelines: Timelines) -> Snapshot:
        with translate_sumo_errors(self._scenario):
            self.simulation.set_timelines(timelines)
            return self.simulation.take_snapshot()
