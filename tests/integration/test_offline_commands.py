import shutil
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest

from graphtsc.twin.estimation.workload import load_workload
from graphtsc.twin.settings import Settings
from graphtsc.twin.site import open_site
from tests.support import run_cli, run_cli_json


@pytest.fixture
def half_hour_config(grid_config):
    config = shutil.copytree(grid_config.parent, Path("town")) / grid_config.name
    config.write_text(config.read_text().replace('"3600"', '"1800"'))
    return config


def test_optimize_beats_the_installed_plan_within_its_budget_and_is_reproducible(half_hour_config):
    arguments = "optimize", "--network", half_hour_config, "--runs", 10
    first, second = (run_cli_json(*arguments, "--out", name) for name in ("a.xml", "b.xml"))
    assert first["delay_s"] < 0.7 * first["installed_delay_s"]
    assert (first["signals"], first["checked"]) == (4, True) and 4 < first["sumo_runs"] <= 10
    assert Path("a.xml").read_text() == Path("b.xml").read_text() and second["plan"] == 2


def test_the_default_budget_is_left_unused_if_the_first_run_confirms_the_surrogate(grid_config):
    result = run_cli_json("optimize", "--network", grid_config, "--out", "a.xml")
    assert result["sumo_runs"] == 3 and result["delay_s"] < 0.7 * result["installed_delay_s"]


def test_a_plan_that_sumo_does_not_confirm_is_not_returned(half_hour_config):
    run_cli("optimize", "--network", half_hour_config, "--out", "good.xml", "--runs", 0)
    options = "--additional", "good.xml", "--runs", 2, "--min-cycle", 150
    process = run_cli("optimize", "--network", half_hour_config, "--out", "same.xml", *options)
    assert "The installed plan is kept" in process.stdout
    good, same = ([phase.attrib for phase in ET.parse(name).iter("phase")] for name in ("good.xml", "same.xml"))
    assert good == same


def test_actuate_adds_actuation_and_leaves_a_locked_signal_out(half_hour_config):
    options = "--runs", 14, "--actuate", "--lock", "B1", "--surrogate", "flow"
    result = run_cli_json("optimize", "--network", half_hour_config, "--out", "a.xml", *options)
    logics = {logic.get("id"): logic.get("type") for logic in ET.parse("a.xml").iter("tlLogic")}
    assert "B1" not in logics and "actuated" in logics.values()
    assert result["locked"] == {"B1": "locked in the settings"}


def test_optimize_estimates_the_demand_from_readings(grid_config, recording):
    net = grid_config.with_name("town.net.xml")
    assert "has no demand" in run_cli("optimize", "--network", net, "--out", "a.xml", status=2).stderr
    result = run_cli_json("optimize", "--network", net, "--readings", recording, "--out", "a.xml", "--runs", 2)
    assert result["readings"] == 60 * 48 and result["simulated_gain"] > 0.3


def test_a_week_of_hourly_counts_is_compressed_to_three_hours_with_the_same_mean(grid_config):
    hours = [(f"2027-01-{4 + h // 24:02}T{h % 24:02}:00:00Z", 200 if h < 84 else 400) for h in range(168)]
    Path("week.csv").write_text("time,detector,count\n" + "".join(f"{time},A1-B1,{count}\n" for time, count in hours))
    with open_site(Settings(network=str(grid_config.with_name("town.net.xml")))) as site:
        result = load_workload(site, Path("week.csv"))
    flows_vph = result.demand.flows_vph @ ["A1-B1" in route for route in result.demand.routes]
    assert result.end_s - result.begin_s == 3 * 3600
    assert [flows_vph[0], flows_vph.mean(), flows_vph[-1]] == pytest.approx([200, 300, 400], rel=0.06)


def test_an_input_is_never_overwritten(grid_config):
    process = run_cli("optimize", "--network", grid_config, "--out", grid_config.with_name("town.net.xml"), status=2)
    assert "one of the input files" in process.stderr


def test_training_resumes_from_its_file_and_optimize_uses_the_model(grid_config):
    assert run_cli_json("train", "--network", grid_config, "--runs", 8, "--surrogate", "flow")["sumo_runs"] == 8
    resumed = run_cli_json("train", "--network", grid_config, "--runs", 12)
    assert (resumed["resumed_at"], resumed["sumo_runs"], resumed["model_version"]) == (8, 4, 2)
    options = "--out", "a.xml", "--runs", 2, "--model", "model.safetensors"
    assert run_cli_json("optimize", "--network", grid_config, *options)["surrogate_error"] < 0.06


def test_check_reports_signal_statuses_and_parsed_readings(grid_config, recording):
    Path("graphtsc.toml").write_text(f'network = "{grid_config}"\nlock = ["C2"]')
    result = run_cli_json("check", "--readings", recording)
    assert [signal["status"] for signal in result["signals"]] == ["optimised"] * 3 + ["locked"]
    assert result["readings"]["rows"] == 60 * 48
    assert all(detector["known"] for detector in result["readings"]["detectors"])
    assert "3 optimised, 1 locked" in run_cli("check").stdout
