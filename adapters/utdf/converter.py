"""Converts a UTDF file to a SUMO net file and a route file."""

import tempfile
import xml.etree.ElementTree as ET
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import sumolib

from graphtsc.adapters.files import write_bytes
from graphtsc.adapters.sumo import xmlfile
from graphtsc.adapters.sumo.tools import run_tool
from graphtsc.adapters.utdf.controllers import Controller, UnusableControllerError, read_controller
from graphtsc.adapters.utdf.document import Document, read_document
from graphtsc.adapters.utdf.lanes import build_lanes
from graphtsc.adapters.utdf.layout import compute_positions
from graphtsc.adapters.utdf.programs import SignalLink, build_logic, list_phases
from graphtsc.adapters.utdf.roads import Roads, SignalledTurn, build_roads
from graphtsc.adapters.utdf.routes import count_turns, write_routes
from graphtsc.adapters.utdf.source import embed_source
from graphtsc.adapters.utdf.streets import NodeType, Streets, read_streets
from graphtsc.networks.errors import InputError

MAX_TOTAL_VPH = 10_000_000
NETCONVERT_OPTIONS = (
    *("--no-turnarounds", "--output.street-names", "--roundabouts.guess", "false"),
    # netconvert gives a left turn its waiting position inside the junction only if its own program permits the turn.
    *("--tls.minor-left.max-speed", 100, "--tls.left-green.time", 0),
)


@dataclass(frozen=True)
class Conversion:
    signal_count: int
    vehicle_count: int
    notes: tuple[str, ...]
    """What was omitted, assumed or approximated."""


def convert_utdf(path: Path, net_file: Path, route_file: Path, seed: int) -> Conversion:
    document, notes = read_document(path), list[str]()
    if missing := [name for name in ("Lanes", "Timeplans", "Phases") if not document.sections[name].nodes]:
        raise InputError(f"{path}: has no records in [{missing[0]}]: export a combined UTDF file with all sections")
    streets = read_streets(document, notes)
    turns = count_turns(streets, notes)
    if (total_vph := sum(targets.total() for targets in turns.values())) > MAX_TOTAL_VPH:
        raise InputError(f"{path}: its volumes sum to {total_vph:,} veh/h, and the limit is {MAX_TOTAL_VPH:,}")
    controllers = _select_controllers(document, streets, notes)
    if not controllers:
        raise InputError(f"{path}: has no signal that can be converted: {'; '.join(notes[-3:])}")
    signal_by_node = {node: controller.id for node, controller in controllers.items()}
    roads = build_roads(streets, compute_positions(streets, notes), signal_by_node)
    with tempfile.TemporaryDirectory(prefix="graphtsc-") as temp_directory:
        plain_net = _run_netconvert(path, roads, Path(temp_directory))
        links, root = _find_signal_links(plain_net, roads), ET.parse(plain_net).getroot()
    by_id = {controller.id: controller for controller in controllers.values()}
    unowned = {node for section in document.sections.values() for node in section.nodes} - links.keys()
    for index, old in enumerate(root):
        if old.tag == "tlLogic":
            controller, signal_notes = by_id[int(old.attrib["id"])], list[str]()
            root[index] = logic = build_logic(controller, links[controller.id], signal_notes)
            notes += [f"signal {controller.id}: {note}" for note in signal_notes]
            embed_source(logic, document.select_nodes({controller.id, *unowned}))
            unowned = set()
    ET.indent(root, "    ")
    write_bytes(net_file, ET.tostring(root, "utf-8", xml_declaration=True))
    vehicle_count = write_routes(route_file, streets, roads, turns, seed)
    return Conversion(len(links), vehicle_count, tuple(dict.fromkeys(notes)))


def _select_controllers(document: Document, streets: Streets, notes: list[str]) -> dict[int, Controller]:
    """The controller of each node that will be signalled. A movement that no phase serves becomes uncontrolled."""
    controllers: dict[int, Controller] = {}
    reasons: dict[int, str] = {}
    for node in sorted(document.sections["Timeplans"].nodes):
        if node in streets.nodes and streets.nodes[node].type != NodeType.SIGNAL:
            continue  # Synchro keeps the timing plan of a node whose signal was removed.
        signal_notes: list[str] = []
        try:
            controller = read_controller(document, node, signal_notes)
        except UnusableControllerError as error:
            reasons[node] = str(error)
            continue
        notes += [f"signal {node}: {note}" for note in signal_notes]
        controllers = dict.fromkeys(controller.nodes, controller) | controllers
    served: dict[int, Controller] = {}
    unserved = []
    for (_, node), link in streets.links.items():
        for lane in build_lanes(link.movements) if node in controllers else ():
            for movement in (each for each in lane.movements if not each.is_uncontrolled):
                if any(list_phases(controllers[node], SignalledTurn(node, movement, lane.movements[0]))):
                    served[node] = controllers[node]
                else:
                    unserved.append((node, movement))
    for node, movement in unserved:
        movement.is_uncontrolled = True
        if node in served:
            notes.append(f"node {node}: {movement.name} has no phase in use, so it is not signalled and yields")
    signals = {name for name, node in streets.nodes.items() if node.type == NodeType.SIGNAL}
    for node in sorted((signals | controllers.keys() | reasons.keys()) - served.keys()):
        reason = "none of its movements has a phase in use" if node in controllers else "it has no timing plan"
        notes.append(f"node {node} is not converted as a signal: {reasons.get(node, reason)}")
    return served


def _run_netconvert(path: Path, roads: Roads, directory: Path) -> Path:
    arguments = []
    for kind, elements in (("node", roads.nodes), ("edge", roads.edges), ("connection", roads.connections)):
        xmlfile.write_document(directory / f"{kind}s.xml", f"{kind}s", elements)
        arguments += [f"--{kind}-files", f"{kind}s.xml"]
    run_tool("netconvert", *arguments, *NETCONVERT_OPTIONS, "-o", "plain.net.xml", input_file=path, directory=directory)
    return directory / "plain.net.xml"


def _find_signal_links(net_file: Path, roads: Roads) -> dict[int, dict[int, SignalLink]]:
    """By controller and link index."""
    links: dict[int, dict[int, SignalLink]] = defaultdict(dict)
    for node in sumolib.net.readNet(str(net_file)).getNodes():
        arcs = {arc: arc.getJunctionIndex() for arc in node.getConnections() if arc.getTLSID()}
        for arc, index in arcs.items():
            turn = roads.turns[arc.getFrom().getID(), arc.getFromLane().getIndex(), arc.getTo().getID()]
            foes = frozenset(other.getTLLinkIndex() for other in arcs if node.areFoes(index, arcs[other]))
            links[int(arc.getTLSID())][arc.getTLLinkIndex()] = SignalLink(turn, arc.getFromLane().getID(), foes)
    return links
