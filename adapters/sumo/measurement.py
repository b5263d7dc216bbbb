"""The measures of a simulation run, from its vehicles and from the trip files that SUMO writes on closing."""

import xml.etree.ElementTree as ET
from dataclasses import replace
from pathlib import Path

from graphtsc.adapters.sumo.crossing_waits import CrossingWaitRecorder
from graphtsc.adapters.sumo.details import DetailOutputs, TypeDescription, sum_pedestrians
from graphtsc.adapters.sumo.journeys import Journey, attribute_to_links, read_journeys
from graphtsc.adapters.sumo.simulation import Simulation
from graphtsc.networks.objective import CO2, DELAY
from graphtsc.networks.roads import Network
from graphtsc.networks.trial import TrialResult


class RunMeasurement:
    """Create it when the measured period begins. `trips` and `routes` are the simulation's output files."""

    def __init__(self, simulation: Simulation, network: Network, trips: Path, routes: Path) -> None:
        self._simulation, self._network, self._trips, self._routes = simulation, network, trips, routes
        self._from_s = simulation.now_s
        self._crossings = simulation.crossing_recorder = CrossingWaitRecorder(simulation.sumo, network)
        self._initial_delay_s, self._initial_arrivals = simulation.get_total_delay_s(), simulation.arrived_count

    def finish_run(self, outputs: DetailOutputs | None = None) -> TrialResult:
        """Close the simulation. Vehicles that are still driving or waiting to enter are included.

        With the `outputs` that the simulation was started with, the result has details.
        """
        simulation, vehicle_api = self._simulation, self._simulation.sumo.vehicle
        delay_s, end_s = simulation.get_total_delay_s() - self._initial_delay_s, simulation.now_s
        pending = {
            name: Journey(vehicle_api.getRoute(name), end_s - vehicle_api.getDepartDelay(name), [])
            for name in simulation.get_pending_ids()
        }
        vehicles = simulation.arrived_count - self._initial_arrivals + len(simulation.get_running_ids()) + len(pending)
        type_api = simulation.sumo.vehicletype
        classes = {name: type_api.getVehicleClass(name) for name in type_api.getIDList()}
        spacings_m = {name: type_api.getLength(name) + type_api.getMinGap(name) for name in classes}
        simulation.close()
        journeys, elements = read_journeys(self._routes) | pending, list(ET.parse(self._trips).getroot())
        by_link, link_vehicles, trips = attribute_to_links(
            self._network, journeys, elements, self._from_s, end_s, classes
        )
        totals = by_link.sum(axis=0)
        totals[DELAY] = delay_s
        run = simulation.teleports, end_s - self._from_s, simulation.vehicle_seconds
        result = TrialResult(totals, vehicles, *run, by_link[:-1], link_vehicles[:-1], trips=trips)
        pedestrians = sum_pedestrians(elements, self._from_s).get("pedestrian")
        result = replace(
            result,
            crossing_waits_s=self._crossings.compute_mean_waits_s(),
            pedestrian_delay_s=pedestrians.delay_s if pedestrians else None,
        )
        if not outputs:
            return result
        types = {name: TypeDescription(classes[name], spacings_m[name]) for name in classes}
        return replace(result, details=outputs.read_details(journeys, elements, types, by_link[:-1, CO2], end_s))
