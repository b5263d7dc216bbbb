import os
import shutil
import signal
import xml.etree.ElementTree as ET
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster

from graphtsc.adapters.cluster import connect_cluster
from graphtsc.adapters.sumo.simulation import Simulation
from graphtsc.adapters.sumo.tools import run_tool
from graphtsc.adapters.sumo.trials import TrialRunner
from graphtsc.networks.plan import get_installed_plan
from graphtsc.networks.policy import Requests
from graphtsc.networks.timeline import create_steady_timelines
from graphtsc.networks.trial import Trial
from graphtsc.twin.scenarios.demand_patterns import build_traffic
from graphtsc.twin.scenarios.writer import write_scenario
from tests.support import find_signal_violations, run_cli_json


def test_a_study_compares_every_kind_of_method_and_resumes(grid_config, monkeypatch):
    monkeypatch.setenv("GRAPHTSC_WORKERS", "1")  # Each method starts its own workers, mostly for one run.
    methods = ["installed", "webster", "sumo-scripts", "sumo-actuated", "scats", "maxpressure", "dqn", "colight"]
    methods += ["aco", "ga", "pso", "ga+sumo", "search", "graph-tsc", "adaptive"]
    arguments = "bench", "--network", grid_config, "--scenario", "steady", "--hours", 0.5
    arguments += "--episodes", 2, "--sumo-seconds", 1
    rows = {row["method"]: row for row in run_cli_json(*arguments, *(f"--method={m}" for m in methods), "--seeds", 1)}
    for name in set(methods) - {"installed", "dqn", "colight"}:
        assert rows[name]["delay_s"] < 0.85 * rows["installed"]["delay_s"], name
    assert len(rows["dqn"]["training_curve"]) == 2 and rows["graph-tsc"]["plans_applied"] >= 1
    stamps = {path: path.stat().st_mtime_ns for path in Path("study/cells").iterdir()}
    monkeypatch.setenv("GRAPHTSC_WORKERS", "2")
    resumed = run_cli_json(*arguments, "--method", "installed", "--method", "webster", "--seeds", 3)
    assert resumed[0]["saved"] < -resumed[0]["saved_ci"] < 0
    assert all(path.stat().st_mtime_ns == stamp for path, stamp in stamps.items())
    assert len(list(Path("study/cells").iterdir())) == len(stamps) + 4
    assert "| webster |" in Path("study/tables.md").read_text()


def test_a_study_runs_a_second_scenario_after_a_closed_loop_run(grid_config):
    both = "--scenario", "S2", "--scenario", "S5", "--method", "installed", "--method", "graph-tsc"
    rows = run_cli_json("bench", "--network", grid_config, *both, "--seeds", 1, "--hours", 0.25)
    assert [row["scenario"] for row in rows if row["delay_s"] > 0] == ["S2", "S2", "S5", "S5"]


def test_no_policy_can_break_a_timing_rule(scenario, network, tmp_path):
    Path("states.add.xml").write_text(f'<a><timedEvent type="SaveTLSSwitchStates" dest="{tmp_path}/states.xml"/></a>')
    simulation, rng = Simulation(scenario, 1, 0, additional=[tmp_path / "states.add.xml"]), np.random.default_rng(0)
    simulation.set_timelines(create_steady_timelines(get_installed_plan(network)))
    for second in range(1, 4000):
        extensions = dict(zip(network.signals, rng.random(4) < [0, 0.5, 0.95, 1], strict=True))
        simulation.signals.apply_requests(Requests(extensions))
        simulation.run_until(second)
    simulation.close()
    assert find_signal_violations(scenario.net_file, tmp_path / "states.xml") == []


def test_each_demand_pattern_has_its_documented_profile(network, demand):
    def get_totals(name):
        return build_traffic(network, demand, name, 0, 7200, 0).demand.flows_vph.sum(axis=1) / demand.total_vph

    assert get_totals("S1")[[0, 12, -1]] == pytest.approx([1, 0.6, 1])
    assert get_totals("S2").mean() == pytest.approx(0.7)
    assert astuple(build_traffic(network, demand, "S3", 0, 7200, 0).incident)[2:] == (2400, 4800, True)
    assert get_totals("S4")[0] == pytest.approx(1) and 1.05 < get_totals("S4")[12] < 1.3
    eastward = [route[0].startswith("A") and route[-1][-2] == "D" for route in demand.routes]
    assert get_totals("S5") == pytest.approx(1)
    assert np.divide(*(build_traffic(network, demand, "S5", 0, 7200, 0).demand.flows_vph @ eastward)[[0, -1]]) > 3


def test_an_incident_slows_a_network_of_single_lanes_without_gridlock():
    shape = "--grid", "--grid.number", 1, "--grid.attach-length", 300, "--tls.set", "A0", "--no-turnarounds"
    run_tool("netgenerate", *shape, "-o", net := Path("lanes.net.xml"), input_file=net)
    config, scenarios = write_scenario(net, Path(), "steady", 1, 700, 0), ("--scenario", "steady", "--scenario", "S3")
    typical, incident = run_cli_json("bench", "--network", config, *scenarios, "--method", "installed", "--seeds", 1)
    assert incident["delay_s"] > 1.05 * typical["delay_s"] and incident["teleports"] == 0
    assert incident["throughput_vph"] == pytest.approx(typical["throughput_vph"], rel=0.05)


def test_a_study_distinguishes_networks_of_one_name_and_detects_changed_files(grid_config):
    for directory in ("a", "b"):
        shutil.copytree(grid_config.parent, directory)
    net, config = Path("b/town.net.xml"), Path("b/town.sumocfg")
    both = "--network", "a/town.sumocfg", "--network", config, "--scenario", "s1", "--scenario", "S1"
    arguments = "bench", *both, "--method", "installed", "--seeds", 1, "--hours", 0.25
    first = run_cli_json(*arguments)
    assert [(Path(row["network"]).parent.name, row["scenario"]) for row in first] == [("a", "S1"), ("b", "S1")]
    programs = [logic for logic in ET.parse(net).getroot() if logic.tag == "tlLogic"]
    shorter = "".join(ET.tostring(logic, "unicode") for logic in programs).replace('duration="45"', 'duration="20"')
    Path("b/shorter.xml").write_text(
        "<additional>" + shorter.replace('programID="0"', 'programID="1"') + "</additional>"
    )
    config.write_text(config.read_text().replace("<begin", '<additional-files value="shorter.xml"/><begin'))
    second = run_cli_json(*arguments)
    assert second[0] == first[0] and second[1]["delay_s"] < first[1]["delay_s"]


def test_a_cluster_gives_the_local_results_even_when_a_worker_is_killed(scenario, demand):
    trials = [Trial(seed, 0, 900, demand=demand if seed % 2 else None) for seed in range(8)]
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        connect_cluster(cluster.scheduler_address, scenario) as submit,
    ):
        jobs = [submit(trial) for trial in trials]
        jobs[0].result()
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        remote = [job.result(120).totals.tolist() for job in jobs]
    assert remote == [TrialRunner(scenario).run_trial(trial).totals.tolist() for trial in trials]
