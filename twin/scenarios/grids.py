"""The GRAPH-TSC paper's grids: 300 m blocks at 50 km/h, two through lanes and a left-turn lane, four stages."""

import xml.etree.ElementTree as ET
from itertools import chain, product
from pathlib import Path

from graphtsc.adapters.sumo import xmlfile
from graphtsc.adapters.sumo.tools import run_tool
from graphtsc.networks.errors import InputError
from graphtsc.twin.scenarios.writer import get_net_path, write_scenario

BLOCK_M, SPEED_MPS, MAX_GRID_SIZE = 300, 13.89, 40
VPH_PER_BORDER_ROAD = 350
HEADINGS = ((1, 0), (0, 1), (-1, 0), (0, -1))
LANES = ((0, -1, 0), (0, 0, 0), (1, 0, 1), (2, 1, 2))
"""For each of an approach's four links: its source lane, its left turn in quarter turns, and its target lane."""
STAGES = (((0, 2), (0, 1, 2), 25), ((0, 2), (3,), 10), ((1, 3), (0, 1, 2), 25), ((1, 3), (3,), 10))
"""For each stage: the green approaches, their green links, and the green time in seconds."""
YELLOW_S, ALL_RED_S = 3, 1


def make_grid(
    size: int, directory: Path, scenario: str = "steady", hours: float = 1, vph: float | None = None, seed: int = 0
) -> Path:
    """Return the path of the `.sumocfg`."""
    net = build_grid_network(size, size, directory)
    return write_scenario(net, directory, scenario, hours, vph or VPH_PER_BORDER_ROAD * 4 * size, seed)


def build_grid_network(columns: int, rows: int, directory: Path) -> Path:
    if not (1 <= columns <= MAX_GRID_SIZE and 1 <= rows <= MAX_GRID_SIZE):
        raise InputError(f"a grid has 1 to {MAX_GRID_SIZE} signals a side")
    nodes, edges, connections, programs = dict[str, dict[str, object]](), dict[str, dict[str, object]](), [], []
    for x, y in product(range(1, columns + 1), range(1, rows + 1)):
        node_id = _format_node_id(x, y)
        nodes[node_id] = {"x": x * BLOCK_M, "y": y * BLOCK_M, "type": "traffic_light"}
        programs.append(_build_tl_logic(node_id))
        for approach, (dx, dy) in enumerate(HEADINGS):
            upstream_id = _format_node_id(x - dx, y - dy)
            nodes.setdefault(upstream_id, {"x": (x - dx) * BLOCK_M, "y": (y - dy) * BLOCK_M})
            for source, target in ((node_id, upstream_id), (upstream_id, node_id)):
                edges[f"{source}-{target}"] = {"from": source, "to": target, "numLanes": 3, "speed": SPEED_MPS}
            for link, (lane, turn, to_lane) in enumerate(LANES):
                ex, ey = HEADINGS[(approach + turn) % 4]
                from_edge, to_edge = f"{upstream_id}-{node_id}", f"{node_id}-{_format_node_id(x + ex, y + ey)}"
                attributes = {"from": from_edge, "to": to_edge, "fromLane": lane, "toLane": to_lane}
                connections.append((attributes, {"tl": node_id, "linkIndex": 4 * approach + link}))
    files = {
        "nodes": [xmlfile.create_element("node", id=name, **node) for name, node in nodes.items()],
        "edges": [xmlfile.create_element("edge", id=name, **edge) for name, edge in edges.items()],
        "connections": [xmlfile.create_element("connection", **attributes) for attributes, _ in connections],
        "tlLogics": programs
        + [xmlfile.create_element("connection", **attributes, **control) for attributes, control in connections],
    }
    directory.mkdir(parents=True, exist_ok=True)
    for tag, elements in files.items():
        xmlfile.write_document(directory / f".{tag}.xml", tag, elements)
    net, options = get_net_path(directory), zip(("-n", "-e", "-x", "-i"), (f".{tag}.xml" for tag in files), strict=True)
    run_tool("netconvert", *chain(*options), "--no-turnarounds", "-o", net.name, input_file=net, directory=directory)
    for tag in files:
        (directory / f".{tag}.xml").unlink()
    return net


def _format_node_id(x: int, y: int) -> str:
    """Columns are lettered from the west, and rows numbered from the south."""
    prefix = chr(64 + x // 26) if x >= 26 else ""
    return f"{prefix}{chr(65 + x % 26)}{y}"


def _build_tl_logic(signal: str) -> ET.Element:
    logic = xmlfile.create_element("tlLogic", id=signal, type="static", programID=0, offset=0)
    for approaches, links, green_s in STAGES:
        for letter, duration_s in (("G", green_s), ("y", YELLOW_S), ("r", ALL_RED_S)):
            state = "".join(letter if index // 4 in approaches and index % 4 in links else "r" for index in range(16))
            logic.append(xmlfile.create_element("phase", duration=duration_s, state=state))
    return logic
