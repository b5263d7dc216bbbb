"""The mirror against the recorded truth, from the bare net and the judge's loops; and against SUMO's routeSampler.

Arguments: names of shared scenarios, or paths of .sumocfg files.
"""

import csv
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.common import RESULTS, get_config_path, get_net_path, run_cached, run_judge, run_sumo_script
from benchmarks.mirror import run_mirror
from graphtsc.adapters.sumo import xmlfile
from graphtsc.networks.readings import locate_detector
from graphtsc.twin.estimation.fit_monitor import FitMonitor
from graphtsc.twin.estimation.route_flows import compute_geh
from tests import support

NETWORKS = ("ingolstadt21", "grid5", "ingolstadt7", "cologne8")
SEEDS = (1, 2, 3)
"""For the judge's recording and for the mirror. No parameter was tuned on them."""


def record_loops(name, seed):
    truth = run_cached(
        f"loops-{Path(name).stem}-{seed}",
        lambda f: run_judge("record", get_config_path(name), "--seeds", seed, "--out", f / "loops.csv"),
    )
    return RESULTS / f"loops-{Path(name).stem}-{seed}" / "loops.csv", truth


def sum_counts(network, readings):
    """By approach, and by quarter of an hour."""
    result = Counter()
    for row in csv.DictReader(readings.read_text().splitlines()):
        if location := locate_detector(network, {}, row["detector"]):
            result[location.edge, 3600 * int(row["time"][11:13]) + int(row["time"][14:16]) // 15 * 900] += int(
                row["count"]
            )
    return result


def measure_mirror(name, seed):
    (readings, truth), fit, delay_s = record_loops(name, seed), None, 0
    started_s = time.perf_counter()
    for estimator, tick in run_mirror(get_net_path(name), readings, seed):
        fit, delay_s = fit or FitMonitor(estimator), delay_s + tick.mirror.delay_s
        fit.add_tick(tick.frame, tick.mirror.loops[:, 0], tick.mirror.loops[:, 1])
    return {
        "delay_ratio": round(delay_s / 3600 / truth["total_delay_veh_h"], 2),
        "geh_under_3": round(fit.compute_geh_share(3), 3),
        "wall_s": round(time.perf_counter() - started_s, 1),
    }


def measure_held_out(directory, name):
    scenario, readings = support.load_test_scenario(get_net_path(name), directory), record_loops(name, SEEDS[0])[0]
    network, measured, simulated = scenario.network, Counter(), Counter()
    for (edge, _), count in sum_counts(network, readings).items():
        measured[edge] += count
    edges = np.random.default_rng(0).permutation(sorted(measured))[: round(len(measured) / 5)].tolist()
    names = sorted({row["detector"] for row in csv.DictReader(readings.read_text().splitlines())})
    hidden = {name for name in names if (location := locate_detector(network, {}, name)) and location.edge in edges}
    for estimator, tick in run_mirror(get_net_path(name), readings, SEEDS[0], hidden):
        for detector, count in zip(estimator.stations.detectors, tick.mirror.loops[:, 0], strict=True):
            simulated[detector.edge] += count
    errors = compute_geh(*(np.array([float(flows[edge]) for edge in edges]) for flows in (simulated, measured)))
    return {"approaches": len(edges), "geh_under_5": round(float(np.mean(errors < 5)), 2)}


def measure_route_sampler(directory, name):
    (readings, truth) = record_loops(name, SEEDS[0])
    scenario = support.load_test_scenario(get_config_path(name), directory)
    measured, intervals = sum_counts(scenario.network, readings), {}
    for (edge, begin_s), count in measured.items():
        interval = intervals.setdefault(begin_s, xmlfile.create_element("interval", begin=begin_s, end=begin_s + 900))
        interval.append(xmlfile.create_element("edge", id=edge, entered=count))
    xmlfile.write_document(directory / "counts.xml", "data", list(intervals.values()))
    started_s, departs = time.perf_counter(), 'departLane="best" departSpeed="max"'
    run_sumo_script(
        "randomTrips.py",
        "-n",
        get_net_path(name),
        "-r",
        "candidates.xml",
        "-e",
        3000,
        "--fringe-factor",
        20,
        cwd=directory,
    )
    run_sumo_script(
        "routeSampler.py", "-r", "candidates.xml", "-d", "counts.xml", "-o", "routes.xml", "-a", departs, cwd=directory
    )
    options = {
        "net-file": get_net_path(name),
        "route-files": "routes.xml",
        "begin": scenario.begin_s,
        "end": scenario.end_s,
    }
    xmlfile.write_document(
        directory / "run.sumocfg", "configuration", [xmlfile.create_element(tag, value=v) for tag, v in options.items()]
    )
    result = run_judge("record", directory / "run.sumocfg", "--seeds", 11, "--out", directory / "loops.csv")
    wall_s = time.perf_counter() - started_s
    simulated = sum_counts(scenario.network, directory / "loops.csv")
    edges = sorted({e for e, _ in measured})
    errors = compute_geh(
        *(
            np.array([sum(v for (e, _), v in flows.items() if e == edge) for edge in edges], float)
            for flows in (simulated, measured)
        )
    )
    return {
        "delay_ratio": round(result["total_delay_veh_h"] / truth["total_delay_veh_h"], 2),
        "geh_under_3": round(float(np.mean(errors < 3)), 2),
        "wall_s": round(wall_s, 1),
    }


def measure_network(name):
    for seed in SEEDS:
        run_cached(f"mirror-{Path(name).stem}-{seed}", lambda _, seed=seed: measure_mirror(name, seed))
    run_cached(f"withheld-{Path(name).stem}", lambda directory: measure_held_out(directory, name))
    run_cached(f"sampler-{Path(name).stem}", lambda directory: measure_route_sampler(directory, name))


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(measure_network, sys.argv[1:] or NETWORKS))
