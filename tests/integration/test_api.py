"""The Python API."""

import re
import subprocess
import sys
from pathlib import Path

import pandas

from graphtsc.twin import (
    evaluate_plan,
    list_timings,
    load_network,
    open_history,
    optimize_plan,
    replay_readings,
    simulate_street,
)
from graphtsc.twin.field.service import FieldOptions
from graphtsc.twin.scenarios.grids import make_grid
from graphtsc.twin.settings import Settings
from tests.integration.test_osm_import import NODES, WAYS, write_osm


def test_a_script_records_replays_optimizes_and_reads_the_log():
    settings, readings = Settings(workers=1), Path("loops.csv")
    with load_network(make_grid(1, Path("one"), hours=0.1), settings) as site:
        street = simulate_street(site, FieldOptions(hours=0.05, readings_path=readings))
        unlogged = optimize_plan(site, runs=0)
        assert not Path("graphtsc.db").exists()
        logged = optimize_plan(site, runs=0, output_path=Path("plan.csv"))
        replay = replay_readings(site, readings)
    assert replay.summary["simulated_s"] == street.simulated_s == 180
    assert logged.plan == unlogged.plan and logged.verdict is None
    with open_history(settings) as history:
        [row] = history.list_rows("plans", run=1)
        assert (row["id"], row["reason"]) == (logged.summary["plan"], "not checked in SUMO")
        assert history.get_plan(row["id"])["signals"][0]["signal"] == "B1"


def test_importing_the_api_loads_no_slow_library():
    code = """
import sys, graphtsc.twin
assert "graphtsc.twin.api" not in sys.modules
from graphtsc.twin import load_network, open_history, optimize_plan, replay_readings
assert not {"numba", "scipy", "torch", "libsumo", "sqlalchemy"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_example_goes_from_a_map_and_a_count_sheet_to_a_timing_sheet():
    ways = WAYS.replace("Phố Huế", "{}").format("Oak Street", "Ash Street", "Elm Avenue", "Fir Avenue")
    movements = [approach + turn for approach in ("NB", "SB", "EB", "WB") for turn in "LTR"]
    counts = "10,120,10,10,110,10,2,15,2,2,15,2"
    rows = ["Intersection: Oak St & Elm Ave", f"Time,{','.join(movements)}", f"07:00,{counts}", f"07:15,{counts}"]
    Path("counts.csv").write_text("\n".join(rows))
    script = Path(__file__).parents[2] / "examples" / "map_to_timing_sheet.py"
    command = [sys.executable, script, write_osm("town.osm", NODES + ways), "counts.csv", "study", "--runs", "4"]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "paired SUMO run" in output and re.search("Oak Street.*level of service [A-F]", output)
    assert "NBT" in Path("study/timing-sheet.html").read_text()


def test_results_convert_to_data_frames():
    with load_network(make_grid(1, Path("one"), hours=0.1), Settings(workers=1)) as site:
        result = optimize_plan(site, runs=0)
        timings = pandas.DataFrame(list_timings(site, result))
        movements = pandas.DataFrame(evaluate_plan(site, result.plan, seeds=1).movements)
    assert timings["split_s"].sum() == result.plan["B1"].cycle_s
    assert set(movements["approach"]) == {"NB", "SB", "EB", "WB"}
