"""An arterial of three signals with heavy eastbound traffic, and plans that differ only in their offsets."""

import xml.etree.ElementTree as ET

from graphtsc.twin.scenarios.grids import build_grid_network

BLOCK_TIME_S = 24
ROUTES = {
    "east": ("A1-B1 B1-C1 C1-D1 D1-E1", 700),
    "west": ("E1-D1 D1-C1 C1-B1 B1-A1", 200),
    "left": ("A1-B1 B1-C1 C1-C2", 50),
    **{f"north{x}": (f"{x}0-{x}1 {x}1-{x}2", 250) for x in "BCD"},
}


def write_arterial(directory, demand_scale=1, step_s=1):
    """Returns the .sumocfg. Beside it, good.add.xml is an eastbound green wave, and bad.add.xml has the opposite."""
    net = build_grid_network(3, 1, directory)
    flows = "".join(
        f'<flow id="{name}" end="86400" probability="{demand_scale * vph / 3600}" departLane="best" departSpeed="max">'
        f'<route edges="{edges}"/></flow>'
        for name, (edges, vph) in ROUTES.items()
    )
    (directory / "flows.rou.xml").write_text(f"<routes>{flows}</routes>")
    for name, direction in (("good", 1), ("bad", -1)):
        root = ET.Element("additional")
        for index, logic in enumerate(ET.parse(net).iterfind("tlLogic")):
            cycle_s = sum(int(phase.get("duration")) for phase in logic)
            logic.attrib |= {"programID": name, "offset": str(direction * index * BLOCK_TIME_S % cycle_s)}
            root.append(logic)
        ET.ElementTree(root).write(directory / f"{name}.add.xml")
    options = {"net-file": net.name, "route-files": "flows.rou.xml", "end": 3600, "step-length": step_s}
    elements = "".join(f'<{name} value="{value}"/>' for name, value in options.items())
    (path := directory / "arterial.sumocfg").write_text(f"<configuration>{elements}</configuration>")
    return path
