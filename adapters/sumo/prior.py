"""The demand that a scenario's route files describe."""

import xml.etree.ElementTree as ET
from dataclasses import replace
from pathlib import Path

from graphtsc.adapters.sumo import xmlfile
from graphtsc.adapters.sumo.configuration import select_arguments
from graphtsc.adapters.sumo.scenario import VEHICLE_TYPE_TAGS, Scenario
from graphtsc.adapters.sumo.tools import run_tool
from graphtsc.networks.demand import DEFAULT_TYPE, Demand, Departure, VehicleType

SPACING_M = {"bus": 14.5, "coach": 16.5, "truck": 9.6, "trailer": 19, "delivery": 9, "motorcycle": 4.7, "moped": 4.6}
SPACING_M |= {"bicycle": 2.1, "tram": 24.5}
"""SUMO's length and standing gap for the classes that are not a car's 7.5 m."""
MAX_DURATION_S = 7 * 86400


def get_types_path(scenario: Scenario) -> Path:
    """The vehicle types of the route files, for runs that do not load those. `read_prior` writes it."""
    return scenario.work_directory / "types.add.xml"


def read_prior(scenario: Scenario) -> tuple[Demand, int, int] | None:
    """Route the scenario's trips and flows. Returns the demand with its begin and end, or None if there is none."""
    if not scenario.route_files:
        return None
    routed, types = scenario.work_directory / "prior.rou.xml", scenario.work_directory / "prior.types.xml"
    end_s = scenario.end_s or scenario.begin_s + MAX_DURATION_S
    # A calibrator's flows crash duarouter.
    elements = [element for element in xmlfile.read_elements(scenario.additional_file) if element.tag != "calibrator"]
    xmlfile.write_document(additional := scenario.work_directory / "prior.add.xml", "additional", elements)
    inputs = "-n", scenario.net_file, "-a", additional, "-r", ",".join(map(str, scenario.route_files))
    outputs = "-o", routed, "--vtype-output", types, "--alternatives-output", "NUL", "--no-step-log"
    options = "--begin", scenario.begin_s, "--end", end_s, "--skip-new-routes", "--unsorted-input", "--ignore-errors"
    arguments = *inputs, *outputs, *options, *select_arguments(scenario.options, "duarouter")
    run_tool("duarouter", *arguments, input_file=scenario.source, directory=scenario.work_directory)
    departures = []
    for vehicle in xmlfile.read_elements(routed):
        route = vehicle.find("route")
        if vehicle.tag == "vehicle" and route is not None and vehicle.attrib["depart"][0].isdigit():
            edges, time_s = tuple(route.attrib["edges"].split()), float(vehicle.attrib["depart"])
            if scenario.begin_s <= time_s < end_s and all(edge in scenario.network.edges for edge in edges):
                departures.append(Departure(time_s, edges, vehicle.get("type", DEFAULT_TYPE)))
    if not departures:
        return None
    defined = _read_vehicle_types(scenario.additional_file)
    added = {name: element for name, element in _read_vehicle_types(types).items() if name not in defined}
    xmlfile.write_document(get_types_path(scenario), "additional", list(added.values()))
    sizes = {name: parse_vehicle_type(element) for name, element in (defined | added).items()}
    times_s = [departure.time_s for departure in departures]
    begin_s, end_s = int(min(times_s)), scenario.end_s or int(max(times_s)) + 1
    demand = Demand.from_departures(departures, begin_s, min(end_s, max(max(times_s) + 1, begin_s + 600)), sizes)
    return replace(demand, flows_vph=demand.flows_vph * scenario.scale), begin_s, end_s


def _read_vehicle_types(path: Path) -> dict[str, ET.Element]:
    containers = (element for element in xmlfile.read_elements(path) if element.tag in VEHICLE_TYPE_TAGS)
    return {element.attrib["id"]: element for container in containers for element in container.iter("vType")}


def parse_vehicle_type(element: ET.Element) -> VehicleType:
    spacing_m = SPACING_M.get(element.get("vClass", ""), 7.5)
    gap_m = float(element.get("minGap", 2.5))
    length_m = float(element.get("length", max(1.6, spacing_m - 2.5)))
    return VehicleType(length_m + gap_m, float(element.get("tau", 1)), element.get("vClass", "passenger"))
