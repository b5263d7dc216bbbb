"""Plans made from readings: against those from the true demand, with faulty loops, and on the real files."""

import os
import sys
from datetime import datetime
from itertools import cycle, groupby
from pathlib import Path
from time import process_time
from zoneinfo import ZoneInfo

import numpy as np

from benchmarks.common import get_config_path, get_net_path, measure_command, run_cached, run_judge, select_keys
from benchmarks.fidelity import NETWORKS, SEEDS, record_loops
from graphtsc.adapters.readers.recording import Recording
from graphtsc.adapters.readers.writer import write_readings
from graphtsc.networks.readings import create_stop_line_detectors
from graphtsc.twin.api import load_network
from graphtsc.twin.estimation.typical_days import fold_days
from graphtsc.twin.field.faults import FaultInjector
from graphtsc.twin.settings import Settings
from tests.support import SHARED_DATA, run_cli_json

MAPPINGS = Path(__file__).parents[1] / "docs" / "mappings"


def measure_from_readings(directory, name):
    readings = record_loops(name, SEEDS[0])[0]
    arguments = "--network", get_net_path(name), "--readings", readings, "--out", "plan.xml"
    wall_s = measure_command("optimize", *arguments, cwd=directory)[1]
    return select_keys(
        run_judge("score", get_config_path(name), "--plan", directory / "plan.xml"), "delay_s unsafe"
    ) | {"wall_s": wall_s}


def measure_replay(directory, name, faulty=0, disorder=0):
    """The judge's score of the last plan that the daemon applied."""
    recording = Recording(record_loops(name, SEEDS[0])[0], None, None)
    faults = FaultInjector(recording.detectors, faulty, disorder, 0)
    corrupted = [r for _, items in groupby(recording, key=lambda r: r.time) for r in faults.inject_faults(list(items))]
    write_readings(directory / "loops.csv", corrupted + faults.delayed)
    measure_command("start", "--replay", "loops.csv", "--network", get_net_path(name), cwd=directory)
    last = run_cli_json("plans", "list", "--status", "applied", cwd=directory)[-1]["id"]
    run_cli_json("plans", "export", last, "--out", "plan.xml", cwd=directory)
    named = run_cli_json("status", cwd=directory)["faulty_detectors"]
    return select_keys(
        run_judge("score", get_config_path(name), "--plan", directory / "plan.xml"), "delay_s unsafe"
    ) | {
        "faulty": len(faults.kinds),
        "named": len(named.keys() & faults.kinds.keys()),
        "wrongly_named": len(named.keys() - faults.kinds.keys()),
    }


def measure_bologna(directory):
    files = SHARED_DATA / "readings" / "bologna"
    header, *rows = (files / "loops_2024-02-05_to_11.csv").read_text().splitlines()
    (directory / "day.csv").write_text("\n".join([header, *(row for row in rows if ";05/02/2024;" in row)]))
    network = "--network", files / "joined_lanes.net.xml.gz", "--additional", files / "joined_tls.add.xml"
    summary, wall_s, _ = measure_command(
        "start", "--replay", "day.csv", *network, "--mapping", MAPPINGS / "bologna.toml", cwd=directory
    )
    return select_keys(summary, "readings rejected geh_under_5 plans_applied contradictory_detectors teleports") | {
        "wall_s": wall_s
    }


def measure_wildau(directory):
    files = SHARED_DATA / "readings" / "wildau"
    network = "--network", files / "wildau.net.xml.gz", "--additional", files / "detectors.xml"
    readings = "--readings", files / "fahrzeuganzahl2.csv", "--interval", 3600, "--runs", 20
    return select_keys(
        measure_command("optimize", *network, *readings, "--out", "plan.xml", cwd=directory)[0],
        "readings installed_delay_s delay_s reason sumo_runs wall_s",
    )


def write_year(directory, layout, detectors):
    """Simulated 15-minute counts for 2026, in local time. Returns the settings that read them."""
    rng, zone = np.random.default_rng(0), ZoneInfo("Europe/Berlin")
    start_s = datetime(2026, 1, 1, tzinfo=zone).timestamp()
    with (directory / "year.csv").open("w") as file:
        file.write("time,detector,count\n" if layout == "long" else f"time,{','.join(detectors)}\n")
        for index in range(365 * 96):
            time = f"{datetime.fromtimestamp(start_s + 900 * index, zone):%F %T}"
            counts = rng.poisson(60 - 50 * np.cos(index * np.pi / 48), len(detectors)).tolist()
            if layout == "long":
                file.write("".join([f"{time},{name},{count}\n" for name, count in zip(detectors, counts, strict=True)]))
            else:
                file.write(f"{time},{','.join(map(str, counts))}\n")
    (directory / "mapping.toml").write_text("columns.count = '(?P<detector>.+)'" if layout == "wide" else "")
    return {"mapping": str(directory / "mapping.toml"), "timezone": zone.key}


def measure_year(directory, layout):
    """The CPU time of `check --readings`, and of the reading stage of `schedule`, on 17.5 million values."""
    with load_network("demo") as site:
        lanes = cycle(create_stop_line_detectors(site.network))
    options = write_year(directory, layout, [f"{next(lanes)}@{index}" for index in range(500)])
    arguments = [f"--{name}={value}" for name, value in ({"network": "demo", "readings": "year.csv"} | options).items()]
    before_s = sum(os.times()[2:4])
    findings, _, peak_mb = measure_command("check", *arguments, cwd=directory)
    check_cpu_s = sum(os.times()[2:4]) - before_s
    with load_network(settings=Settings(network="demo", **options)) as site:
        before_s = process_time()
        days = fold_days(site, site.open_recording(directory / "year.csv"))
        schedule_cpu_s = process_time() - before_s
    (directory / "year.csv").unlink()
    return select_keys(findings["readings"], "rows rejected") | {
        "check_cpu_s": round(check_cpu_s, 1),
        "check_peak_mb": peak_mb,
        "schedule_reading_cpu_s": round(schedule_cpu_s, 1),
        "folded_readings": sum(day.reading_count for day in days),
    }


MEASURES = {
    f"from-readings-{name}": lambda directory, name=name: measure_from_readings(directory, name) for name in NETWORKS
} | {
    "replay-cologne8": lambda directory: measure_replay(directory, "cologne8"),
    "replay-grid5": lambda directory: measure_replay(directory, "grid5"),
    "replay-grid5-faulty": lambda directory: measure_replay(directory, "grid5", 0.1, 0.05),
    "bologna": measure_bologna,
    "wildau": measure_wildau,
    "year-long": lambda directory: measure_year(directory, "long"),
    "year-wide": lambda directory: measure_year(directory, "wide"),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or MEASURES:
        run_cached(name, MEASURES[name])
