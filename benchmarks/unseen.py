"""`optimize` against SUMO's alternatives, on networks from netgenerate that nothing was tuned on."""

from benchmarks.common import RESULTS, run_cached, run_judge, run_sumo_script
from benchmarks.plans import measure_plan
from graphtsc.adapters.sumo import xmlfile
from graphtsc.adapters.sumo.tools import run_tool

NETWORKS = {
    "spider": (
        3000,
        "--spider --spider.arm-number 5 --spider.circle-number 2 --spider.space-radius 220 "
        "--spider.omit-center --spider.attach-length 200 -L 2",
    ),
    "arterial": (
        3400,
        "--grid --grid.x-number 6 --grid.y-number 2 --grid.x-length 170 --grid.y-length 380 "
        "--grid.attach-length 200 -L 2 --turn-lanes 1",
    ),
    "irregular": (
        1800,
        "--rand --rand.iterations 22 --rand.min-distance 150 --rand.max-distance 350 --seed 8 -j traffic_light",
    ),
}
"""Trips per hour, and netgenerate's arguments."""
CROSSINGS = "--sidewalks.guess --crossings.guess"
CONTROL_NETWORKS = NETWORKS | {
    "saturated": (6000, "--grid --grid.x-number 3 --grid.y-number 2 --grid.length 260 --grid.attach-length 300 -L 2"),
    "downtown": (
        3600,
        f"--grid --grid.x-number 4 --grid.y-number 2 --grid.length 120 --grid.attach-length 150 -L 2 {CROSSINGS}",
    ),
    "boulevard": (
        7000,
        f"--grid --grid.number 2 --grid.length 330 --grid.attach-length 300 -L 3 --turn-lanes 1 {CROSSINGS}",
    ),
}
"""For adaptive control: also saturated networks, and networks with crossings."""


def generate_network(name):
    if not (config := RESULTS / name / f"{name}.sumocfg").exists():
        (vph, shape), net = CONTROL_NETWORKS[name], config.with_name(f"{name}.net.xml")
        config.parent.mkdir(parents=True, exist_ok=True)
        signals = "--tls.guess", "--tls.guess.threshold", 80, "--no-turnarounds"
        run_tool("netgenerate", *shape.split(), *signals, "-o", net, input_file=net)
        trips = "-e", 3600, "--insertion-rate", vph, "--random-depart", "--fringe-factor", 30, "--seed", 3
        departs = "-t", 'departLane="best" departSpeed="max"'
        run_sumo_script("randomTrips.py", "-n", net, "-r", "routes.xml", *trips, *departs, cwd=config.parent)
        options = {"net-file": net.name, "route-files": "routes.xml", "begin": 0, "end": 3600}
        xmlfile.write_document(
            config, "configuration", [xmlfile.create_element(tag, value=v) for tag, v in options.items()]
        )
    return config


def score_peers(config):
    return {name: result.get("delay_s", result) for name, result in run_judge("peers", config).items()}


if __name__ == "__main__":
    for name in NETWORKS:
        run_cached(f"peers-{name}", lambda _, name=name: score_peers(generate_network(name)))
        run_cached(f"plan-{name}", lambda directory, name=name: measure_plan(directory, str(generate_network(name))))
