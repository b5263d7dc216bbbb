import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphtsc.networks.lane_groups import (
    START_WAVE_HEADWAY_S,
    StopLineTraffic,
    compute_mean_wait_s,
    compute_storage_m,
    count_effective_lanes,
    get_level_of_service,
)
from graphtsc.networks.roads import Connection, Edge, Link, Network

CYCLE_S, CYCLE_COUNT, HEADWAY_S, SPACING_M = 90, 40, 2, 7.5
SPEED_MPS = SPACING_M / (HEADWAY_S - START_WAVE_HEADWAY_S)
"""The speed at which a triangular fundamental diagram has this saturation headway."""


def build_uniform_traffic(flow_vph, green_s):
    """One lane with uniform arrivals. Each cycle starts with its red."""
    end_s, crossings_s, free_s = CYCLE_S * CYCLE_COUNT, [], 0
    arrivals_s = np.arange(0, end_s, 3600 / flow_vph)
    for arrival_s in arrivals_s:
        time_s = max(arrival_s, free_s)
        time_s += max(0, CYCLE_S - green_s + 1 - time_s % CYCLE_S)
        crossings_s.append(time_s if time_s < end_s else np.inf)
        free_s = time_s + HEADWAY_S
    traffic = StopLineTraffic(arrivals_s, np.array(crossings_s), crossings_s > arrivals_s, SPACING_M, SPEED_MPS, 1)
    return traffic, np.array([np.arange(end_s) % CYCLE_S >= CYCLE_S - green_s, np.zeros(end_s)])


@pytest.mark.parametrize(
    ("delay_s", "ratio", "expected"),
    [
        (0, 0, "A"),
        (10, 1, "A"),
        (10.1, 0, "B"),
        (35, 0, "C"),
        (55, 0, "D"),
        (80, 0, "E"),
        (80.1, 0, "F"),
        (9, 1.01, "F"),
    ],
)
def test_level_of_service_follows_the_hcm(delay_s, ratio, expected):
    assert get_level_of_service(delay_s, ratio) == expected


@given(ratio=st.floats(0.5, 2), green_s=st.sampled_from([30, 40, 50]))
def test_volume_to_capacity_is_that_of_a_deterministic_queue(ratio, green_s):
    traffic, green = build_uniform_traffic(ratio * 3600 / HEADWAY_S * green_s / CYCLE_S, green_s)
    assert traffic.compute_volume_to_capacity(green) == pytest.approx(ratio, rel=0.12)


def test_slow_traffic_during_a_green_does_not_lower_the_capacity():
    arrivals_s = np.arange(0.0, 3600, 20)
    traffic = StopLineTraffic(arrivals_s, arrivals_s + 10, np.ones(180, bool), SPACING_M, SPEED_MPS, 1)
    protected = np.array([np.ones(3600), np.zeros(3600)])
    assert traffic.compute_volume_to_capacity(protected) == pytest.approx(180 / 1900)
    assert traffic.compute_volume_to_capacity(protected[::-1]) == pytest.approx(0.5, abs=0.03)


def test_one_blockage_does_not_put_free_traffic_above_capacity():
    arrivals_s = np.arange(0.0, 3600, 4)
    crossings_s = np.where(arrivals_s < 3540, arrivals_s, np.inf)
    traffic = StopLineTraffic(arrivals_s, crossings_s, crossings_s > arrivals_s, SPACING_M, SPEED_MPS, 1)
    assert traffic.compute_volume_to_capacity(np.array([np.zeros(3600), np.ones(3600)])) < 0.9


@given(ratio=st.floats(0.3, 0.9), green_s=st.sampled_from([30, 40, 50]))
def test_the_back_of_queue_includes_vehicles_that_join_during_the_green(ratio, green_s):
    flow_vps = ratio / HEADWAY_S * green_s / CYCLE_S
    traffic, _ = build_uniform_traffic(3600 * flow_vps, green_s)
    expected_m = SPACING_M * flow_vps * (CYCLE_S - green_s) / (1 - flow_vps * HEADWAY_S)
    queue_m = traffic.compute_queue_95_m(np.arange(1.0, CYCLE_COUNT) * CYCLE_S)
    assert queue_m == pytest.approx(expected_m, rel=0.1, abs=1.5 * SPACING_M)


@given(walk_s=st.integers(0, CYCLE_S))
def test_the_mean_wait_is_the_hcm_pedestrian_delay(walk_s):
    is_green = np.arange(CYCLE_S * CYCLE_COUNT) % CYCLE_S < walk_s
    expected_s = (CYCLE_S - walk_s) ** 2 / (2 * CYCLE_S) if walk_s else CYCLE_S * CYCLE_COUNT / 2
    assert compute_mean_wait_s(is_green) == pytest.approx(expected_s)


@pytest.fixture
def bay_network():
    """A signal, 200 m of two lanes, then 40 m with a left-turn bay, then a signal."""
    sizes = {"far": (500, 2), "road": (200, 2), "bay": (40, 3), "left": (9, 1), "ahead": (9, 2), "right": (9, 1)}
    edges = {name: Edge(name, length_m, 10, tuple(range(count)), count) for name, (length_m, count) in sizes.items()}
    turns = {
        ("far", "road"): ("s", (0, 1), "A"),
        ("road", "bay"): ("s", (0, 1), None),
        ("bay", "left"): ("l", (2,), "B"),
        ("bay", "ahead"): ("s", (0, 1), "B"),
        ("bay", "right"): ("r", (0,), "B"),
    }
    movements = {
        key: tuple(Connection(lane, direction, 1, 10, signal=signal) for lane in lanes)
        for key, (direction, lanes, signal) in turns.items()
    }
    return Network(edges, movements, {})


def test_storage_ends_with_the_turn_bay_or_at_the_previous_signal(bay_network):
    assert compute_storage_m(bay_network, Link("B", "bay", (2,), ("left",))) == 40
    assert compute_storage_m(bay_network, Link("B", "bay", (0, 1), ("ahead", "right"))) == 250


@pytest.mark.parametrize(("ahead", "right", "expected"), [(100, 0, 2), (60, 40, 2), (20, 80, 1.25), (0, 50, 1)])
def test_turning_traffic_loads_lanes_unevenly(bay_network, ahead, right, expected):
    link = Link("B", "bay", (0, 1), ("ahead", "right"))
    assert count_effective_lanes(bay_network, link, {"ahead": ahead, "right": right}) == expected
