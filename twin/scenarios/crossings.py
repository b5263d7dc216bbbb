"""Pedestrian crossings at an imported map's signals, with walk and clearance times."""

import math
import tempfile
import xml.etree.ElementTree as ET
from collections.abc import Sequence
from pathlib import Path

import sumolib

from graphtsc.adapters.files import write_bytes
from graphtsc.adapters.sumo import xmlfile
from graphtsc.adapters.sumo.netfile import read_network
from graphtsc.adapters.sumo.programs import read_programs
from graphtsc.adapters.sumo.tools import run_tool
from graphtsc.networks.rules import TimingRules
from graphtsc.networks.signal import Program

SIDEWALK_WIDTH_M = 2
RULES = TimingRules()


def add_crossings(net_file: Path, signal_options: Sequence[object]) -> None:
    """Give the roads at each signal sidewalks and crossings, and rebuild the programs with `signal_options`.

    Maps rarely record every crossing, and an omitted one would leave pedestrians no time, so all are inferred.
    netconvert omits a crossing where the junction's shape has no sidewalk at one of its ends.
    """
    signals = sumolib.net.readNet(str(net_file)).getTrafficLights()
    nodes = {edge.getToNode() for signal in signals for edge in signal.getEdges()}
    roads = (edge for node in nodes for edge in (*node.getIncoming(), *node.getOutgoing()))
    edge_ids = sorted({edge.getID() for edge in roads if "motorway" not in edge.getType()})
    walk_s = math.ceil(RULES.walk_s)
    with tempfile.TemporaryDirectory(prefix="graphtsc-") as temp_directory:
        sidewalks = [xmlfile.create_element("edge", id=edge_id, sidewalkWidth=SIDEWALK_WIDTH_M) for edge_id in edge_ids]
        xmlfile.write_document(patch := Path(temp_directory, "sidewalks.edg.xml"), "edges", sidewalks)
        options = (
            *("-s", net_file.name, "-e", patch, "-o", net_file.name, *signal_options, "--tls.rebuild"),
            # A speed threshold of 0 leaves junctions without a signal without crossings.
            *("--crossings.guess", "--crossings.guess.speed-threshold", 0),
            *("--tls.crossing-min.time", walk_s, "--tls.scramble.time", walk_s),
        )
        run_tool("netconvert", *options, input_file=net_file, directory=net_file.parent)
    signals = read_network(net_file, read_programs([net_file], 0), RULES).signals
    root = ET.parse(net_file).getroot()
    for logic in root.iter("tlLogic"):
        durations_s = _compute_durations(signals[logic.attrib["id"]].program)
        for phase, duration_s in zip(logic.iter("phase"), durations_s, strict=True):
            phase.set("duration", f"{duration_s:g}")
    write_bytes(net_file, ET.tostring(root, "utf-8", xml_declaration=True))


def _compute_durations(program: Program) -> list[float]:
    """netconvert gives every crossing the same clearance. Lengthen the phase after each walk to suit its crossing."""
    phases, durations_s = program.phases, list(program.timing.durations_s)
    for crossing in program.crossings:
        is_walk = [crossing.link_index in phase.greens for phase in phases]
        for walk_index in (index - 1 for index in range(len(phases)) if is_walk[index - 1] and not is_walk[index]):
            durations_s[walk_index] = max(durations_s[walk_index], RULES.walk_s)
            # The clearance continues through the yellow and the all-red, until a conflicting link turns green.
            missing_s: float = math.ceil(crossing.length_m / RULES.walking_speed_mps)
            for index in ((walk_index + step) % len(phases) for step in range(1, len(phases))):
                if is_walk[index] or crossing.foes & (phases[index].greens - phases[index - 1].greens):
                    break
                missing_s -= durations_s[index]
            durations_s[walk_index + 1] += max(0, missing_s)
    return durations_s
