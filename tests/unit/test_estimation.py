from itertools import pairwise

import numpy as np
import pytest
from scipy.sparse import csr_array

from graphtsc.networks.paths import RouteArrays
from graphtsc.networks.readings import create_stop_line_detector
from graphtsc.networks.roads import Connection, Edge, Network
from graphtsc.twin.estimation.capacity import CapacityCalibrator
from graphtsc.twin.estimation.estimator import DemandEstimator
from graphtsc.twin.estimation.fit_monitor import FitMonitor
from graphtsc.twin.estimation.frames import Frame
from graphtsc.twin.estimation.health import STATES, DetectorHealthMonitor
from graphtsc.twin.estimation.parameters import DEFAULT_PARAMETERS
from graphtsc.twin.estimation.route_flows import RouteFlowFitter
from graphtsc.twin.estimation.stations import CountStations
from graphtsc.twin.estimation.tracking import CountTracker

ROAD = Network(
    {name: Edge(name, 100, 10, (0, 1), 2) for name in ("entry", "middle", "exit", "side")},
    {
        ("entry", "middle"): (Connection(0, "s", 2, 10),),
        ("middle", "exit"): (Connection(0, "s", 2, 10),),
        ("middle", "side"): (Connection(1, "l", 2, 10),),
    },
    {},
)
LANES = ("entry", 0), ("middle", 0), ("middle", 1)
ENTRY, THROUGH, LEFT = range(3)
STATIONS = CountStations(ROAD, [create_stop_line_detector(ROAD, edge, (lane,)) for edge, lane in LANES])
FREE_LOOPS = np.array([[10.0, 30, 35], [4, 20, 35], [6, 50, 20]])
"""Each loop's count, occupancy and speed."""


def fit_flows(incidence, start, counts):
    fitter, counts = (
        RouteFlowFitter(csr_array(np.array(incidence, float)), np.ones(len(counts), bool)),
        np.array(counts),
    )
    return fitter.fit_flows(np.array(start), counts, counts, DEFAULT_PARAMETERS.fit_iterations)


def test_the_fit_keeps_the_ratio_of_long_to_short_trips_where_counts_allow():
    through_flow, *local_flows = fit_flows([[1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 0, 1]], [5.0, 1, 1, 1], [12.0, 12, 12])
    assert through_flow + local_flows[0] == pytest.approx(12, rel=0.02)
    assert through_flow / local_flows[0] > 5


def test_a_count_that_violates_conservation_is_outvoted():
    assert fit_flows([[1], [1], [1]], [10.0], [24.0, 5, 24])[0] == pytest.approx(24, rel=0.1)


def compute_corrections(street, mirror, sent=None):
    """After twelve equal ticks. `sent` is the mirror's demand at each station, by default its counts."""
    paths = RouteArrays(ROAD, [("entry", "middle", "exit"), ("entry", "middle", "side")])
    tracker = CountTracker(STATIONS, STATIONS.order_stations(paths, np.ones(2))[1], DEFAULT_PARAMETERS.tracking)
    for _ in range(12):
        tracker.update_queues(mirror[:, 0] if sent is None else np.array(sent), mirror[:, 0])
        added = tracker.compute_corrections(street, mirror, street[:, 0])
    return added


def replace_loop(index, values):
    loops = FREE_LOOPS.copy()
    loops[index] = values
    return loops


def test_a_saturated_queue_grows_at_the_same_rate_whatever_the_capacity_of_the_mirror():
    def compute_growth(capacity):
        added = compute_corrections(FREE_LOOPS, replace_loop(LEFT, [capacity, 50, 20]), [10, 4, capacity + 4])
        return FREE_LOOPS[LEFT, 0] + added[LEFT] - capacity

    assert compute_growth(6) > 2
    assert compute_growth(4) == pytest.approx(compute_growth(6), abs=0.1)


def test_a_station_that_passes_more_than_its_count_gets_less_demand_despite_queued_vehicles():
    assert compute_corrections(FREE_LOOPS, replace_loop(LEFT, [9, 50, 20]), [10, 4, 12])[LEFT] < 0


def test_a_queue_is_drained_when_the_street_is_emptier():
    assert compute_corrections(replace_loop(LEFT, [6, 20, 30]), FREE_LOOPS, [10, 4, 9])[LEFT] < -3


def test_a_lower_speed_on_the_street_adds_demand():
    slower = compute_corrections(replace_loop(ENTRY, [10, 30, 30]), FREE_LOOPS)
    assert slower[ENTRY] > compute_corrections(FREE_LOOPS, FREE_LOOPS)[ENTRY] + 1


@pytest.mark.parametrize("blocked", [THROUGH, ENTRY])
def test_spillover_beside_or_before_a_lane_adds_demand_to_that_lane(blocked):
    street = replace_loop(blocked, [FREE_LOOPS[blocked, 0], 90, 35])
    assert compute_corrections(street, FREE_LOOPS)[LEFT] > 3 > 1 > compute_corrections(FREE_LOOPS, FREE_LOOPS)[LEFT]


def test_capacity_rises_only_with_a_shortfall_and_within_its_limit():
    calibrator, spacings_m = CapacityCalibrator(DEFAULT_PARAMETERS.capacity), []
    for shortfall_share, tick_count in ((0.01, 60), (0.2, 60), (0, 1440)):
        for _ in range(tick_count):
            calibrator.add_tick(shortfall_share)
        spacings_m.append(calibrator.vehicle_type and calibrator.vehicle_type.spacing_m)
    assert spacings_m == [None, 3.75, None]


def list_left_lane_states(left_counts):
    monitor, states = DetectorHealthMonitor(DEFAULT_PARAMETERS.health), set()
    for count in left_counts:
        counts = np.array([10.0, 10, count])
        monitor.classify_frame(Frame(0, counts, 3 * counts, np.full(3, np.nan)), STATIONS)
        states.add(STATES[monitor.state[LEFT]])
    return sorted(states)


@pytest.mark.parametrize(
    "counts",
    [[0] * 120, [1, 1, 1] + [0] * 120, [16, 12, 0, 0, 1, 0] * 5 + [0] * 7],
    ids=["unused", "rarely used", "in platoons"],
)
def test_an_idle_turn_lane_is_not_stuck(counts):
    assert list_left_lane_states(counts) == ["healthy"]


@pytest.mark.parametrize("counts", [[5] * 30 + [0] * 7, [0] * 720], ids=["after steady use", "for twelve hours"])
def test_a_turn_lane_that_stays_idle_against_the_evidence_is_stuck(counts):
    assert list_left_lane_states(counts) == ["healthy", "stuck off"]


@pytest.mark.parametrize(
    ("low_indices", "faults"), [((), {}), ((5,), {"road5": "inconsistent"}), ((3, 7), {})], ids=["none", "one", "over"]
)
def test_a_count_that_violates_conservation_is_excluded_from_the_fit_and_its_score(low_indices, faults):
    """Twelve edges in series. Two violations exceed `max_share`, so both remain in the score."""
    names = [f"road{index}" for index in range(12)]
    edges = {
        name: Edge(name, 200, 10, (0,), 1, is_source=name == names[0], is_sink=name == names[-1]) for name in names
    }
    network = Network(edges, dict.fromkeys(pairwise(names), (Connection(0, "s", 2, 10),)), {})
    estimator = DemandEstimator(network, {}, None, np.random.default_rng(0))
    monitor, missing = FitMonitor(estimator), np.full(12, np.nan)
    frame = Frame(0, np.array([4.0 if index in low_indices else 24 for index in range(12)]), missing, missing)
    for _ in range(15):
        estimator.estimate_demand(frame, names)
        monitor.add_tick(frame, np.full(12, 24.0), missing)
    assert estimator.faults == faults
    assert (monitor.compute_recent_geh() > 5).sum() == len(low_indices) - len(faults)
