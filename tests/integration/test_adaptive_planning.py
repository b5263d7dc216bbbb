"""GRAPH-TSC's steering of adaptive control, from the demand to the exported plan and the log."""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from graphtsc.adapters.sumo.programs import read_plan, write_plan
from graphtsc.adapters.sumo.trials import TrialRunner
from graphtsc.networks.errors import TwinError
from graphtsc.networks.loads import NetworkLoads
from graphtsc.networks.plan import get_installed_plan
from graphtsc.networks.signal import Adaptation
from graphtsc.networks.trial import Trial
from graphtsc.optimizer.baselines.pressure import MaxPressure
from graphtsc.optimizer.steering import PRICE_RANGE, STEERING_STYLES, build_adaptations, find_style
from graphtsc.twin.studies.methods import PreparedMethod
from graphtsc.twin.studies.study import select_cases
from tests.support import load_test_scenario, run_cli, run_cli_json


@pytest.fixture(scope="module")
def loads(network, demand):
    return NetworkLoads(network, demand)


def get_link_indices(network, link):
    return [connection.link_index for target in link.exits for connection in network.movements[link.edge, target]]


def test_steering_has_each_links_flow_and_calibration(network, loads):
    factors = np.linspace(0.7, 1.2, len(network.links))
    adaptations = build_adaptations(loads, factors, np.zeros(len(factors)))
    for link, factor, flow_vps in zip(network.links, factors, loads.link_flow_vps, strict=True):
        steering, indices = adaptations[link.signal], get_link_indices(network, link)
        assert sum(steering.flows_vph[index] for index in indices) == pytest.approx(3600 * flow_vps, abs=2)
        assert [steering.saturation_factors[index] for index in indices] == pytest.approx([factor] * len(indices), 0.01)
        assert set(steering.prices) == {1}


def test_a_saturated_link_raises_its_own_price_and_lowers_that_of_its_feeder(network, loads):
    stream = max((stream for stream in loads.streams if stream.source), key=lambda stream: stream.flow_vps)
    ones, saturations = np.ones(len(network.links)), np.zeros(len(network.links))
    saturations[network.link_by_movement[stream.target]] = 1.5

    def get_price(movement, edge_weights=None):
        connection = network.movements[movement][0]
        adaptations = build_adaptations(loads, ones, saturations, edge_weights)
        return adaptations[connection.signal].prices[connection.link_index]

    assert PRICE_RANGE[0] <= get_price(stream.source) < 1 < get_price(stream.target) <= PRICE_RANGE[1]
    assert 1 < get_price(stream.source, {stream.source[0]: 9}) <= PRICE_RANGE[1]


def test_each_style_is_recognised_from_its_steering():
    adaptation = Adaptation((100,), (1,), (1.5,))
    steered = [style.apply_to_adaptation(adaptation) for style in STEERING_STYLES]
    assert [find_style(each).apply_to_adaptation(adaptation) for each in steered] == steered


def test_an_export_keeps_its_steering_and_is_a_fixed_program_for_sumo(grid_config, network, loads, tmp_path):
    ones, plan, path = np.ones(len(network.links)), dict(get_installed_plan(network)), tmp_path / "plan.xml"
    steered, unsteered, *_ = plan
    steering = replace(build_adaptations(loads, ones, ones)[steered], plan_weight=0.25, change_cost_s=8)
    plan[steered] = replace(plan[steered], offset_s=9, adaptation=steering)
    plan[unsteered] = replace(plan[unsteered], adaptation=Adaptation())
    write_plan(path, network, plan, 0)
    assert read_plan(path, network) == plan
    reloaded = load_test_scenario(grid_config, tmp_path, [path]).network
    assert get_installed_plan(reloaded) == {name: replace(timing, adaptation=None) for name, timing in plan.items()}
    write_plan(fixed_path := tmp_path / "fixed.xml", reloaded, get_installed_plan(reloaded), 0)
    assert read_plan(fixed_path, reloaded) == get_installed_plan(reloaded)
    text = path.read_text()
    for value, message in (("much", "plan_weight is not numeric"), ("nan", "plan_weight must be from 0 to 1")):
        path.write_text(text.replace('value="0.25"', f'value="{value}"'))
        with pytest.raises(TwinError, match=message):
            read_plan(path, network)


def test_bench_adds_the_adaptive_methods_to_the_chosen_ones():
    assert select_cases("rivals", [], [], ["webster"], adaptive=True)[2] == [
        "webster",
        "adaptive",
        "graph-tsc:adaptive",
    ]


def test_maxpressure_skips_the_stages_without_traffic_only_if_it_may(scenario, network, demand):
    straight = [
        len({edge[0] for edge in route}) == 1 or len({edge[1] for edge in route}) == 1 for route in demand.routes
    ]
    demand, results = replace(demand, flows_vph=demand.flows_vph * straight), []
    for may_skip in (False, True):
        policy = PreparedMethod(policy=partial(MaxPressure, network, 2, 60, 50, may_skip))
        results.append(TrialRunner(scenario).run_trial(policy.apply_to_trial(network, Trial(1, 0, 900, demand=demand))))
    assert results[1].delay_s < 0.8 * results[0].delay_s
    assert sum(total.trip_count for total in results[1].trips.by_class.values()) == results[1].vehicles
    assert results[1].trips.by_class["passenger"].delay_s == pytest.approx(results[1].totals[0], rel=0.02)


def test_optimize_chooses_adaptive_control_with_the_smallest_budget(grid_config, network):
    Path("graphtsc.toml").write_text('workers = 1\nsurrogate = "flow"\nlock = ["B1"]')
    shutil.copytree(grid_config.parent, "town")
    Path("town/town.sumocfg").write_text(grid_config.read_text().replace('"3600"', '"600"'))
    arguments = "--network", "town/town.sumocfg", "--adaptive", "--runs", 4, "--out", "plan.xml"
    output = run_cli("optimize", *arguments).stdout
    assert "1 fixed, 3 adaptive" in output and "need the field agent" in output
    plan = read_plan(Path("plan.xml"), network)
    assert [name for name, timing in plan.items() if not timing.adaptation] == ["B1"]
    assert run_cli_json("plans", "show", 1)["simulated_gain"] > 0.2


def test_a_replay_applies_adaptive_control_first_and_logs_its_greens(grid_config, recording):
    header, *lines = recording.read_text().splitlines()
    Path("short.csv").write_text("\n".join([header, *lines[: len(lines) // 4]]))
    Path("graphtsc.toml").write_text("workers = 1")
    arguments = "--replay", "short.csv", "--network", grid_config.with_name("town.net.xml"), "--adaptive"
    summary = run_cli_json("start", *arguments)
    assert summary["steered_delay_veh_h"] < 0.8 * summary["installed_delay_veh_h"]
    assert not summary["faulty_detectors"]
    plan = run_cli_json("plans", "show", 1)
    assert (plan["status"], plan["predicted_gain"]) == ("applied", None) and "T00:05:00" in plan["applied_at"]
    assert {signal["policy"] for signal in plan["signals"]} == {"adaptive"}
    assert {(row["signal"], row["place"]) for row in plan["greens"]} == {(s["signal"], "twin") for s in plan["signals"]}
    greens = run_cli_json("greens", "--signal", "B1", "--since", "00:07:30", "--until", "00:12")
    assert {row["policy"] for row in greens} == {"adaptive"} and 150 < sum(row["total_s"] for row in greens) < 300
    assert "need the field agent" in run_cli("plans", "export", 1, "--out", "sheet.html").stdout
    assert "the base plan of adaptive control" in Path("sheet.html").read_text()
