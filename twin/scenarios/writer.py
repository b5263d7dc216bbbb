"""Writes a complete SUMO scenario for a network: demand, Webster's plan, detectors and a configuration."""

import re
import tempfile
import xml.etree.ElementTree as ET
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from graphtsc.adapters.files import write_bytes
from graphtsc.adapters.sumo import xmlfile
from graphtsc.adapters.sumo.prior import parse_vehicle_type
from graphtsc.adapters.sumo.programs import write_plan
from graphtsc.adapters.sumo.scenario import Scenario, load_scenario
from graphtsc.networks.batch import PlanLayout
from graphtsc.networks.demand import Demand
from graphtsc.networks.loads import NetworkLoads
from graphtsc.networks.plan import Plan
from graphtsc.networks.readings import TICK_S, create_stop_line_detectors
from graphtsc.networks.roads import Network
from graphtsc.networks.rules import TimingRules
from graphtsc.optimizer.actuation import ActuationStyle, apply_actuation
from graphtsc.optimizer.graph import SignalGraph
from graphtsc.optimizer.webster import build_webster_timings, compute_flow_ratios
from graphtsc.twin.scenarios.demand_patterns import build_gravity_demand, build_traffic, write_routes

INITIAL_PERIOD_S = 900
VEHICLE_TYPES = {
    "car": {"vClass": "passenger"},
    "bus": {"vClass": "passenger", "length": "12", "accel": "1.2", "guiShape": "bus", "emissionClass": "HBEFA3/Bus"},
    # Motorcycles ride two abreast. Half their length and gap gives them that capacity without SUMO's sublane model.
    "motorcycle": {"vClass": "passenger", "length": "1.1", "minGap": "0.6", "accel": "3", "guiShape": "motorcycle"}
    | {"emissionClass": "HBEFA4/MC_4S_le250cc_Euro-3"},
}


def get_net_path(directory: Path) -> Path:
    """Files are named after `directory`, with the characters that SUMO's options cannot contain replaced."""
    return directory / (re.sub(r"[^\w-]+", "_", directory.resolve().name).lstrip("-") + ".net.xml")


def write_scenario(
    net_file: Path,
    directory: Path,
    scenario: str,
    hours: float,
    demand: Demand | float,
    seed: int,
    mix: Mapping[str, float] | None = None,
) -> Path:
    """Install Webster's plan for the initial demand in `net_file`, write the other files, and return the `.sumocfg`.

    A numeric `demand` is the total of a gravity model, in trips per hour.
    """
    end_s = round(3600 * hours)
    types = [xmlfile.create_element("vType", id=kind, **VEHICLE_TYPES[kind]) for kind in mix or {}]
    with tempfile.TemporaryDirectory(prefix="graphtsc-") as temp_directory:
        loaded = load_scenario(net_file, [], TimingRules(), Path(temp_directory))
        network = loaded.network
        demand = demand if isinstance(demand, Demand) else build_gravity_demand(network, demand, mix or {}, seed)
        base = replace(demand, types={t.attrib["id"]: parse_vehicle_type(t) for t in types})
        traffic = build_traffic(network, base, scenario, 0, end_s, seed)
        slice_count = max(1, round(INITIAL_PERIOD_S / traffic.demand.slice_s))
        initial_demand = replace(traffic.demand, flows_vph=traffic.demand.flows_vph[:slice_count])
        _install_plan(loaded, build_webster_plan(network, initial_demand))
    write_routes(get_route_path(net_file, directory), network, traffic, types, seed)
    return write_configuration(net_file, directory, network, end_s)


def get_route_path(net_file: Path, directory: Path) -> Path:
    return directory / f"{net_file.name.partition('.')[0]}.rou.xml.gz"


def write_configuration(net_file: Path, directory: Path, network: Network, end_s: int) -> Path:
    """Write the stop-line detectors and the `.sumocfg`, and return the latter."""
    name, route_file = net_file.name.partition(".")[0], get_route_path(net_file, directory)
    create_loop = partial(xmlfile.create_element, "inductionLoop")
    loops = [
        create_loop(id=lane, lane=lane, pos=round(loop.position_m, 2), period=TICK_S, file="NUL")
        for lane, loop in create_stop_line_detectors(network).items()
    ]
    xmlfile.write_document(directory / f"{name}.loops.add.xml", "additional", loops)
    options = {"net-file": net_file.name, "route-files": route_file.name, "begin": 0, "end": end_s}
    elements = [xmlfile.create_element(tag, value=value) for tag, value in options.items()]
    xmlfile.write_document(config := directory / f"{name}.sumocfg", "configuration", elements)
    return config


def build_webster_plan(network: Network, demand: Demand) -> Plan:
    loads, layout = NetworkLoads(network, demand), PlanLayout(network.signals.values())
    timings = build_webster_timings(SignalGraph.from_loads(loads, layout), compute_flow_ratios(loads, layout))
    return apply_actuation(network, layout.unpack_plan(timings), ActuationStyle())


def _install_plan(scenario: Scenario, plan: Plan) -> None:
    write_plan(programs := scenario.work_directory / "plan.xml", scenario.network, plan, 0)
    net = ET.parse(scenario.net_file).getroot()
    new = {logic.get("id"): logic for logic in xmlfile.read_elements(programs)}
    for index, old in enumerate(net):
        if old.tag == "tlLogic" and (logic := new.get(old.get("id"))) is not None:
            logic.set("programID", "0")
            net[index], logic.tail = logic, old.tail
    write_bytes(scenario.net_file, ET.tostring(net, "utf-8", xml_declaration=True))
