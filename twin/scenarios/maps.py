"""Imports an OpenStreetMap file as a scenario. Its demand is simulated by a gravity model."""

import logging
import tempfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import sumo
import sumolib

from graphtsc.adapters.sumo import xmlfile
from graphtsc.adapters.sumo.netfile import read_network
from graphtsc.adapters.sumo.osm import write_sorted_osm
from graphtsc.adapters.sumo.tools import run_tool
from graphtsc.networks.errors import InputError
from graphtsc.networks.rules import TimingRules
from graphtsc.twin.scenarios.crossings import add_crossings
from graphtsc.twin.scenarios.demand_level import find_feasible_demand
from graphtsc.twin.scenarios.demand_patterns import build_gravity_demand
from graphtsc.twin.scenarios.writer import get_net_path, write_scenario

logger = logging.getLogger("graphtsc")
IMPORT_OPTIONS = (
    *("--geometry.remove", "--junctions.join", "--roundabouts.guess", "--tls.guess-signals", "--tls.discard-simple"),
    *("--keep-edges.by-vclass", "passenger", "--keep-edges.components", 1, "--no-turnarounds.except-deadend"),
    *("--remove-edges.by-type", "highway.service,highway.track,highway.living_street"),
    *("--osm.turn-lanes", "--output.street-names"),
)
SIGNAL_OPTIONS = ("--tls.default-type", "static", "--tls.allred.time", 1, "--tls.minor-left.max-speed", 20)
VPH_PER_SIGNAL, MIN_STORAGE_M = 200, 7.5


@dataclass(frozen=True)
class CityPreset:
    signals: int | None = None
    vph: float | None = None
    mix: Mapping[str, float] = field(default_factory=dict)
    left_hand: bool = False


CITY_PRESETS = {
    "hanoi": CityPreset(67, 20_000, {"motorcycle": 0.7, "car": 0.25, "bus": 0.05}),
    "algiers": CityPreset(42, 14_850),
}


def import_map(
    osm: Path, directory: Path, city: CityPreset, scenario: str, hours: float, vph: float | None, seed: int
) -> Path:
    """Return the `.sumocfg` path. Without `vph`, demand is the highest feasible level up to the city's preset."""
    net = get_net_path(directory)
    types = ",".join(f"{sumo.SUMO_HOME}/data/typemap/osmNetconvert{kind}.typ.xml" for kind in ("", "UrbanDe"))
    with tempfile.TemporaryDirectory(prefix="graphtsc-") as temp_directory:
        write_sorted_osm(osm, sorted_osm := Path(temp_directory, "map.osm"))
        inputs = "--osm-files", sorted_osm, "--type-files", types
        options = *IMPORT_OPTIONS, *SIGNAL_OPTIONS, "--lefthand", city.left_hand
        run_tool("netconvert", *inputs, *options, "-o", net.name, input_file=osm, directory=directory)
    join_adjacent_signals(net)
    count = _place_signals(net, city.signals, seed)
    if not count:
        raise InputError(f"{osm}: the map has no traffic signals: --signals places some at its busiest junctions")
    add_crossings(net, SIGNAL_OPTIONS)
    demand = vph or find_feasible_demand(net, city.vph or VPH_PER_SIGNAL * count, city.mix, seed)
    return write_scenario(net, directory, scenario, hours, demand, seed, city.mix)


def join_adjacent_signals(net: Path) -> None:
    """Make one junction of signals whose link cannot store a car. Apart, each blocks the other's exit."""
    clusters: list[set[str]] = []
    for edge in sumolib.net.readNet(str(net)).getEdges():
        nodes = edge.getFromNode(), edge.getToNode()
        if edge.getLength() < MIN_STORAGE_M and all(node.getType() == "traffic_light" for node in nodes):
            names = {node.getID() for node in nodes}
            merged = names.union(*(cluster for cluster in clusters if cluster & names))
            clusters = [*(cluster for cluster in clusters if not cluster & names), merged]
    if clusters:
        with tempfile.TemporaryDirectory(prefix="graphtsc-") as temp_directory:
            joins = [xmlfile.create_element("join", nodes=" ".join(sorted(cluster))) for cluster in clusters]
            xmlfile.write_document(patch := Path(temp_directory, "joins.nod.xml"), "nodes", joins)
            options = "-s", net.name, "-n", patch, *SIGNAL_OPTIONS, "--tls.rebuild", "-o", net.name
            run_tool("netconvert", *options, input_file=net, directory=net.parent)


def _place_signals(net: Path, target_count: int | None, seed: int) -> int:
    """Reach `target_count`: add signals where the crossing flow is highest, or remove them where it is lowest."""
    graph = sumolib.net.readNet(str(net))
    mapped = {node.getID() for node in graph.getNodes() if node.getType() == "traffic_light"}
    if target_count is None or target_count == len(mapped):
        return len(mapped)
    demand, flows_vph = build_gravity_demand(read_network(net, {}, TimingRules()), 1000, {}, seed), Counter[str]()
    for route, flow_vph in zip(demand.routes, demand.mean_vph, strict=True):
        flows_vph.update({edge: flow_vph for edge, _ in pairwise(route)})
    crossing_vph = {}
    for node in graph.getNodes():
        incoming = node.getIncoming()
        is_junction = len(incoming) > 1 and len(node.getNeighboringNodes()) > 2
        if node.getID() in mapped or (is_junction and min(edge.getLength() for edge in incoming) > 25):
            crossing_vph[node.getID()] = sum(sorted(flows_vph[edge.getID()] for edge in incoming)[:-1])
    chosen = set(sorted(crossing_vph, key=lambda name: (name not in mapped, -crossing_vph[name], name))[:target_count])
    added, removed = chosen - mapped, mapped - chosen
    options = ["-s", net.name, *SIGNAL_OPTIONS, "-o", net.name]
    for flag, names in (("--tls.set", added), ("--tls.unset", removed)):
        if names:
            options += [flag, ",".join(sorted(names))]
    run_tool("netconvert", *options, input_file=net, directory=net.parent)
    logger.info(f"the map has {len(mapped)} signals: {len(added)} added, {len(removed)} removed")
    return len(chosen)
