"""The untrained flow model, on generated networks with short links, merges and permissive turns."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphtsc.adapters.sumo.tools import run_tool
from graphtsc.adapters.sumo.trials import TrialRunner
from graphtsc.networks.demand import DEFAULT_TYPE, Demand
from graphtsc.networks.loads import NetworkLoads
from graphtsc.networks.objective import DELAY
from graphtsc.networks.trial import Trial
from graphtsc.surrogate.flow import Calibration
from graphtsc.twin.planning.problem import TimingProblem
from graphtsc.twin.settings import Settings
from tests.support import load_test_scenario

EASTBOUND, WESTBOUND = ("left0A0", "A0B0", "B0right0"), ("right0B0", "B0A0", "A0left0")
LEFT_AT_B, RIGHT_AT_B = ("left0A0", "A0B0", "B0top1"), ("left0A0", "A0B0", "B0bottom1")


def generate_signal_pair(directory, spacing_m):
    """Two signals, A0 and B0, on two-lane roads with permissive left turns."""
    shape = f"--grid --grid.x-number 2 --grid.y-number 1 --grid.length {spacing_m} --grid.attach-length 300 -L 2"
    net = directory / "pair.net.xml"
    run_tool("netgenerate", *shape.split(), "--tls.set", "A0,B0", "--no-turnarounds", "-o", net, input_file=net)
    return load_test_scenario(net, directory)


@pytest.fixture(scope="module")
def close_pair(tmp_path_factory):
    return generate_signal_pair(tmp_path_factory.mktemp("close"), 50)


@pytest.fixture(scope="module")
def distant_pair(tmp_path_factory):
    return generate_signal_pair(tmp_path_factory.mktemp("distant"), 400)


def build_demand(flows_vph):
    return Demand(
        tuple(flows_vph), (DEFAULT_TYPE,) * len(flows_vph), np.array([[*flows_vph.values()]], float), 3600, {}
    )


def compute_installed_measures(network, demand, movement):
    """Return the delay per vehicle and the saturation of the link of `movement`."""
    problem, link = TimingProblem(network, demand, Settings()), network.link_by_movement[movement]
    calibration = Calibration.create_neutral(len(network.links))
    measures, saturations = problem.model.compute_measures(problem.layout.installed, calibration)
    return measures[0, link, DELAY] / problem.loads.link_flow_vps[link], saturations[0, link]


def get_lane_shares(loads, movement):
    return [lane.shares[movement] for lane in loads.lanes if movement in lane.shares]


def test_drivers_choose_the_lane_for_a_turn_only_if_it_is_close(close_pair, distant_pair):
    def compute_shares(scenario, route):
        return get_lane_shares(NetworkLoads(scenario.network, build_demand({route: 400})), route[:2])

    assert compute_shares(close_pair, LEFT_AT_B)[1] > 0.6
    assert compute_shares(close_pair, RIGHT_AT_B)[0] > 0.6
    assert compute_shares(close_pair, EASTBOUND) == pytest.approx([0.5, 0.5])
    assert compute_shares(distant_pair, LEFT_AT_B) == pytest.approx([0.5, 0.5])


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.tuples(*[st.integers(0, 900)] * 3), st.sampled_from([(), (("left0A0", 0),), (("left0A0", 1),)]))
def test_lane_shares_sum_to_one_and_exclude_blocked_lanes(close_pair, flows_vph, blocked_lanes):
    demand = build_demand(dict(zip((EASTBOUND, LEFT_AT_B, RIGHT_AT_B), flows_vph, strict=True)))
    loads = NetworkLoads(close_pair.network, replace(demand, blocked_lanes=frozenset(blocked_lanes)))
    for movement in close_pair.network.link_by_movement:
        assert sum(get_lane_shares(loads, movement)) == pytest.approx(1)
    assert len(get_lane_shares(loads, EASTBOUND[:2])) == 2 - len(blocked_lanes)


def test_lanes_that_merge_share_one_saturation_flow(distant_pair):
    network, movement, demand = distant_pair.network, EASTBOUND[1:], build_demand({EASTBOUND: 500})
    connections = tuple(replace(connection, target_lane=0) for connection in network.movements[movement])
    merged = replace(network, movements={**network.movements, movement: connections})
    separate_saturation = compute_installed_measures(network, demand, movement)[1]
    assert compute_installed_measures(merged, demand, movement)[1] == pytest.approx(2 * separate_saturation, rel=0.01)


@pytest.mark.parametrize(("turning_vph", "opposing_vph"), [(250, 200), (150, 600)])
def test_permissive_turn_delay_is_within_30_percent_of_sumo(distant_pair, turning_vph, opposing_vph):
    network, demand = distant_pair.network, build_demand({LEFT_AT_B: turning_vph, WESTBOUND: opposing_vph})
    link = network.link_by_movement[LEFT_AT_B[1:]]
    results = [TrialRunner(distant_pair).run_trial(Trial(seed, 0, 3600, demand=demand)) for seed in (21, 22)]
    expected_s = np.mean([result.link_totals[link, DELAY] / result.link_vehicles[link] for result in results])
    assert compute_installed_measures(network, demand, LEFT_AT_B[1:])[0] == pytest.approx(expected_s, rel=0.3)
