"""Loading of a user's SUMO files into a scenario whose runs write nothing to the user's directories."""

import math
import re
import xml.etree.ElementTree as ET
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from graphtsc.adapters.files import open_input
from graphtsc.adapters.sumo import xmlfile
from graphtsc.adapters.sumo.configuration import Configuration, read_configuration
from graphtsc.adapters.sumo.loop_filters import find_filtered_loops
from graphtsc.adapters.sumo.netfile import read_network
from graphtsc.adapters.sumo.programs import read_programs
from graphtsc.adapters.sumo.tools import get_comma_free_path
from graphtsc.networks.errors import InputError
from graphtsc.networks.readings import Detector, create_stop_line_detector
from graphtsc.networks.roads import Network
from graphtsc.networks.rules import TimingRules
from graphtsc.networks.scheduled_rules import apply_schedule_limits
from graphtsc.networks.stage_policy import PolicyFactory

LOOP_TAGS = ("inductionLoop", "e1Detector", "detectorDefinition", "instantInductionLoop")
TRAFFIC_TAGS = ("vehicle", "trip", "flow", "person", "personFlow", "container", "containerFlow", "interval")
VEHICLE_TYPE_TAGS = ("vType", "vTypeDistribution")
OTHER_FILE_PATTERN = re.compile(rb"<include|device\.(?:ssm|toc)\.file")
OUTPUT_TAGS = ("edgeData", "laneData", "timedEvent", "vTypeProbe", "detectorDefinition")


@dataclass(frozen=True)
class Scenario:
    source: Path
    network: Network
    detectors: dict[str, Detector | None]
    """None marks a loop that counts only part of the traffic. Its readings are ignored, even under a lane's name."""
    net_file: Path
    work_directory: Path
    """The temporary directory that holds the files below."""
    additional_file: Path
    """What the additional files define, without their traffic and their outputs."""
    route_files: tuple[Path, ...]
    options: tuple[str, ...]
    begin_s: int
    end_s: int | None
    scale: float
    inputs: frozenset[Path]
    """Every file that was read, included files too."""
    option_files: tuple[Path, ...] = ()
    """The files in `work_directory` that `options` name."""
    create_policy: PolicyFactory | None = None
    """Builds the policy of adaptive timings, when the first one runs. It must be picklable."""

    @property
    def filtered_detectors(self) -> frozenset[str]:
        return frozenset(name for name, detector in self.detectors.items() if detector is None)


def load_scenario(
    path: Path,
    additional: Sequence[Path],
    rules: TimingRules,
    work_directory: Path,
    create_policy: PolicyFactory | None = None,
) -> Scenario:
    """Read a `.sumocfg` or a net file."""
    inputs: set[Path] = set()
    is_configuration = path.name.lower().endswith(".sumocfg")
    configuration = read_configuration(path, inputs) if is_configuration else Configuration(path, {})
    options, get_paths = configuration.values, configuration.resolve_files
    if not (net_files := get_paths("net-file") if is_configuration else [path]):
        raise InputError(f"{path}: names no net-file")
    try:
        begin_s = int(xmlfile.parse_seconds(options.get("begin", "0")))
        end_s = int(xmlfile.parse_seconds(options.get("end", "-1")))
        scale = float(options.get("scale", 1))
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path}: {error}") from None
    if 0 <= end_s <= begin_s:
        raise InputError(f"{path}: it ends at {end_s} s, which is not after its begin at {begin_s} s")
    net_file, additional = net_files[0], [*get_paths("additional-files"), *additional]
    route_sources = get_paths("route-files")
    network = read_network(net_file, read_programs([net_file, *additional], begin_s), rules)
    network = apply_schedule_limits(network, rules)
    if not network.signals:
        raise InputError(f"{net_file}: the network has no traffic signals")
    definitions, traffic, loops = [], [], []
    detectors: dict[str, Detector | None] = {}
    for source in additional:
        for element in xmlfile.read_elements(source, inputs):
            if element.tag in LOOP_TAGS and (detector := _parse_detector(element, network, source)):
                detectors[element.get("id", "")] = detector
                loops.append(element)
            if element.tag in TRAFFIC_TAGS:
                traffic.append(element)
            elif element.tag not in OUTPUT_TAGS:
                definitions.append(_disable_outputs(element))
    xmlfile.write_document(work_directory / "fixtures.add.xml", "additional", definitions)
    detectors |= dict.fromkeys(find_filtered_loops(loops, [*additional, *route_sources]))
    route_files = [_inline_includes(file, work_directory, index, inputs) for index, file in enumerate(route_sources)]
    if traffic:
        route_files.append(work_directory / "additional.rou.xml")
        xmlfile.write_document(route_files[-1], "routes", sorted(traffic, key=_get_depart_s))
    xmlfile.collect_includes(net_file, inputs)
    arguments, option_files = configuration.build_arguments(work_directory)
    inputs |= {file.resolve() for file in (net_file, *route_sources, *option_files)}
    return Scenario(
        path,
        network,
        detectors,
        get_comma_free_path(net_file, work_directory),
        work_directory,
        work_directory / "fixtures.add.xml",
        tuple(route_files),
        arguments,
        begin_s,
        end_s if end_s > 0 else None,
        scale,
        frozenset(inputs),
        option_files,
        create_policy,
    )


def _inline_includes(routes: Path, work_directory: Path, number: int, files_read: set[Path]) -> Path:
    """A self-contained route file, which can be sent to a cluster, and whose devices write no output."""
    with open_input(routes) as file:
        if not any(map(OTHER_FILE_PATTERN.search, file)):
            return get_comma_free_path(routes, work_directory)
    elements = [_disable_outputs(element) for element in xmlfile.read_elements(routes, files_read)]
    xmlfile.write_document(inlined := work_directory / f"whole{number}.rou.xml", "routes", elements)
    return inlined


def _get_depart_s(element: ET.Element) -> float:
    try:
        return xmlfile.parse_seconds(element.get("depart", element.get("begin", "0")))
    except ValueError:
        return 0  # A word such as "triggered", which SUMO validates.


def _disable_outputs(element: ET.Element) -> ET.Element:
    """Redirects an element's outputs to SUMO's null device."""
    if "file" in element.attrib:
        element.set("file", "NUL")
    element.attrib.pop("output", None)
    for parameter in element.iter("param"):
        if parameter.get("key", "").rpartition(".")[2] == "file":
            parameter.set("value", "NUL")
    return element


def _parse_detector(element: ET.Element, network: Network, source: Path) -> Detector | None:
    """None for a loop on a footway or track, which counts no road traffic."""
    name, _, lane = element.get("lane", "").rpartition("_")
    if name not in network.edges:
        return None
    try:
        lanes, position_m = (int(lane),), float(element.get("pos", "nan"))
    except ValueError as error:
        raise InputError(f"{source}: detector {element.get('id')!r}: {error}") from None
    if lanes[0] >= network.edges[name].lane_count:
        raise InputError(f"{source}: detector {element.get('id')!r}: edge {name!r} has no lane {lane}")
    if math.isnan(position_m):
        return create_stop_line_detector(network, name, lanes)
    length_m = network.edges[name].length_m
    return Detector(name, lanes, min(length_m, max(0, position_m + length_m * (position_m < 0))))
