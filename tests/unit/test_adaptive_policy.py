"""The adaptive policy's decisions at one junction, whose north through stage is green."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphtsc.networks.policy import ActiveInterval, Detections, Tracks
from graphtsc.networks.readings import Detector
from graphtsc.networks.signal import Adaptation
from graphtsc.networks.stage_changes import build_stage_changes
from graphtsc.networks.stage_sequencer import StageSequencer
from graphtsc.networks.timeline import Timeline
from graphtsc.optimizer.adaptive import search
from graphtsc.optimizer.adaptive.parameters import HORIZON_S
from graphtsc.optimizer.adaptive.policy import AdaptivePolicy
from tests.unit.junctions import CROSSING, EAST_LANE, FOUR_STAGES, LEFT_LANE, NORTH_LANE, THREE_STAGES, build_junction

NETWORK = build_junction(FOUR_STAGES[:9])
NORTH_STAGE, LEFT_STAGE, EAST_STAGE = 0, 3, 6


def make_queue(lane, count, vehicle_class="passenger"):
    return [(f"{lane}{index}", lane, 198 - 7.5 * index, 0, vehicle_class) for index in range(count)]


def make_stream(second):
    """A car passes the north stop line every 3 s."""
    return [(second // 3 + k, NORTH_LANE, 175 + second % 3 * 10 - 30 * k, 10, "passenger") for k in range(5)]


def run_policy(get_tracks, seconds, steering=None, network=NETWORK, detectors=None, get_readings=lambda _: []):
    """The stage of each second. At second 0, the first stage has had its minimum green."""
    model = network.signal_models["A"]
    changes = build_stage_changes(model, network.approaches["A"])
    policy = AdaptivePolicy(network, {"A": changes}, detectors or {})
    policy.set_timeline("A", Timeline(replace(model.signal.installed, adaptation=steering)))
    sequencer, state, stages = StageSequencer(model, changes, ActiveInterval(0, -20)), model.states[0], []
    for second in range(seconds):
        tracks = Tracks(*zip(*get_tracks(second), strict=True))
        detections = Detections(second, vehicle_tracks=tracks, loop_readings=get_readings(second))
        state = sequencer.advance_stage(
            second, policy.request_stages(detections, {"A": sequencer}, {"A": state}).get("A")
        )
        stages.append(sequencer.stage)
    return stages


@pytest.mark.parametrize(
    ("vehicle_class", "expected"), [("passenger", EAST_STAGE), ("bus", LEFT_STAGE), ("tram", LEFT_STAGE)]
)
def test_a_bus_or_tram_is_served_before_a_longer_queue_of_cars(vehicle_class, expected):
    tracks = make_queue(LEFT_LANE, 1, vehicle_class) + make_queue(EAST_LANE, 4)
    assert run_policy(lambda _: tracks, 3)[-1] == expected


def test_a_bus_at_a_stop_has_no_priority():
    tracks = [("bus", LEFT_LANE, 100, 0, "bus"), *make_queue(EAST_LANE, 4)]
    assert run_policy(lambda _: tracks, 3)[-1] == EAST_STAGE


def test_waiting_pedestrians_get_a_green_as_vehicles_do():
    network = build_junction(THREE_STAGES, crossings=(replace(CROSSING, lane=":A_c0_0"),))

    def count_crossing_seconds(person_count):
        persons = [(f"person{index}", ":A_c0_0", 0, 0, "pedestrian") for index in range(person_count)]
        return run_policy(lambda t: make_stream(t) + persons * (t >= 40), 100, network=network)[40:].count(5)

    assert count_crossing_seconds(0) == 0 < count_crossing_seconds(20)


@pytest.mark.parametrize(("position_m", "expected"), [(193, EAST_STAGE), (178, NORTH_STAGE)])
def test_a_green_is_held_only_for_a_vehicle_that_has_not_passed_since_it_was_detected(position_m, expected):
    tracks = [("car", NORTH_LANE, position_m, 10, "passenger"), *make_queue(EAST_LANE, 2)]
    assert run_policy(lambda _: tracks, 1) == [expected]


def test_a_loop_that_becomes_occupied_counts_a_vehicle_even_if_its_count_is_lost():
    detectors = {name: Detector(name[:-2], (int(name[-1]),), 195) for name in (NORTH_LANE, LEFT_LANE, EAST_LANE)}
    detectors["advance"] = Detector("east", (0,), 120)
    readings = {3: [{"detector": "advance", "count": 0, "occupancy": 40}]}
    stages = run_policy(lambda _: [], 12, detectors=detectors, get_readings=lambda t: readings.get(t, []))
    assert stages[-1] == EAST_STAGE


@pytest.mark.parametrize(("prices", "expected"), [((1, 1, 1, 1), EAST_STAGE), ((1, 2, 0.5, 1), LEFT_STAGE)])
def test_prices_weight_the_queues(prices, expected):
    tracks = make_queue(LEFT_LANE, 2) + make_queue(EAST_LANE, 3)
    assert run_policy(lambda _: tracks, 3, Adaptation(prices=prices))[-1] == expected


def test_a_lane_with_an_expected_flow_and_a_dead_detector_is_served_for_that_flow():
    def get_tracks(second):
        return [(second // 5, NORTH_LANE, 150 + second % 5 * 10, 10, "passenger")]

    steered = run_policy(get_tracks, 600, Adaptation(flows_vph=(720, 0, 600, 0)))[300:]
    assert steered.count(EAST_STAGE) > 2 * run_policy(get_tracks, 600)[300:].count(EAST_STAGE) > 0


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(1, 5), st.booleans(), st.lists(st.integers(0, 2**40 - 1), min_size=1, max_size=30))
def test_every_repaired_schedule_is_permitted_and_covers_the_horizon(count, may_skip, moves):
    rng, stages = np.random.default_rng(moves[0]), np.arange(count)
    changes = np.where(np.eye(count) if may_skip else 1, -1, rng.integers(0, 7, (count, count)))[..., None].copy()
    changes[stages, (stages + 1) % count] = rng.integers(0, 7, (count, 1))
    limits = np.column_stack([rng.integers(1, 12, count), np.full(count, 3), np.full(count, 40), (stages + 1) % count])
    junction = search.Junction(limits, changes, may_skip and count > 2, count - 1, 0, 0.0)
    schedule = np.full((search.MAX_GREENS, 2), -1)
    schedule[0] = 0
    for move in moves:
        search._mutate_schedule(schedule, count, move)
        assert search._repair_schedule(schedule, junction)
        order, durations_s = schedule[schedule[:, search.STAGE] >= 0].T
        changes_s = changes[order[:-1], order[1:], 0]
        assert order[0] == 0 and 3 <= durations_s[0] <= 40 and (changes_s >= 0).all()
        assert (durations_s[1:] >= limits[order[1:], search.MIN_S]).all()
        assert durations_s.sum() + changes_s.sum() >= HORIZON_S
