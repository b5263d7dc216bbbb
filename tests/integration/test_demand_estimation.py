from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from graphtsc.networks.greens import GreenTotal
from graphtsc.networks.loads import NetworkLoads
from graphtsc.networks.paths import RouteArrays
from graphtsc.networks.readings import locate_detector
from graphtsc.twin.estimation.change_detection import ChangeDetector
from graphtsc.twin.estimation.consistency import STATES, ConsistencyMonitor
from graphtsc.twin.estimation.cusum import CorrelatedCusum, Cusum
from graphtsc.twin.estimation.estimator import DemandEstimator
from graphtsc.twin.estimation.forecaster import DemandForecaster
from graphtsc.twin.estimation.frames import Frame
from graphtsc.twin.estimation.green_shares import GreenShares
from graphtsc.twin.estimation.parameters import ConsistencyParameters
from graphtsc.twin.estimation.route_flows import RouteFlowFitter, compute_geh
from graphtsc.twin.estimation.stations import CountStations

LOOP, ADJACENT_LOOP = "B1-C1_0", "B1-C1_1"


class Feed:
    """Poisson counts on every lane, which a test may modify."""

    def __init__(self, network, demand, prior=None):
        self.loads = NetworkLoads(network, replace(demand, flows_vph=3 * demand.flows_vph))
        self.names = [f"{network.links[lane.link].edge}_{lane.index}" for lane in self.loads.lanes]
        self.rates = np.array(
            [60 * sum(self.loads.flow_vps[m] * s for m, s in lane.shares.items()) for lane in self.loads.lanes]
        )
        self.rng = np.random.default_rng(0)
        self.estimator, self.change_detector, self.alarms = DemandEstimator(network, {}, prior, self.rng), None, []

    def run_minutes(self, minute_count, modify=lambda counts, occupancy: None):
        for _ in range(minute_count):
            counts = dict(zip(self.names, self.rng.poisson(self.rates) * 1.0, strict=True))
            occupancy = {name: 3 * count for name, count in counts.items()}
            modify(counts, occupancy)
            frame = Frame(
                0, np.array([*counts.values()]), np.array([*occupancy.values()]), np.full(len(counts), np.nan)
            )
            demand = self.estimator.estimate_demand(frame, self.names)
            self.change_detector = self.change_detector or ChangeDetector(self.estimator, 168)
            self.alarms += filter(
                None, [self.change_detector.detect_change(frame, demand.flows_vph[0], demand.total_vph, 200)]
            )
        return (
            DemandForecaster(self.loads.network, self.estimator)
            .forecast_ensemble(datetime(2027, 1, 4, tzinfo=UTC))
            .search
        )

    def compute_errors(self, forecast):
        return compute_geh(
            3600 * NetworkLoads(self.loads.network, forecast).link_flow_vps, 3600 * self.loads.link_flow_vps
        )

    def compute_link_flow_ratio(self, forecast):
        link = self.loads.lanes[self.names.index(LOOP)].link
        return NetworkLoads(self.loads.network, forecast).link_flow_vps[link] / self.loads.link_flow_vps[link]


def test_steady_counts_give_their_flows_with_no_alarm_and_no_fault(network, demand):
    feed = Feed(network, demand)
    assert np.mean(feed.compute_errors(feed.run_minutes(240)) < 5) > 0.95
    assert (feed.alarms, feed.estimator.faults) == ([], {})


@pytest.mark.parametrize(
    ("state", "count", "occupancy"),
    [("silent", np.nan, np.nan), ("stuck on", 0, 100), ("stuck off", 0, 0), ("chattering", 90, 20)],
)
def test_a_faulty_loop_is_reported_imputed_and_restored(network, demand, state, count, occupancy):
    feed = Feed(network, demand)
    feed.run_minutes(20)
    forecast = feed.run_minutes(
        15, lambda counts, occupancies: (counts.update({LOOP: count}), occupancies.update({LOOP: occupancy}))
    )
    assert feed.estimator.faults == {LOOP: state}
    assert feed.compute_link_flow_ratio(forecast) == pytest.approx(1, abs=0.25)
    feed.run_minutes(6)
    assert feed.estimator.faults == {}


def test_a_blocked_lane_reduces_capacity_and_not_demand(network, demand):
    feed = Feed(network, demand)
    feed.rates *= 2
    feed.run_minutes(20)
    forecast = feed.run_minutes(
        10, lambda c, o: (c.update({LOOP: c[LOOP] + c[ADJACENT_LOOP], ADJACENT_LOOP: 0}), o.update({ADJACENT_LOOP: 0}))
    )
    assert feed.estimator.faults == {ADJACENT_LOOP: "lane blocked"}
    assert forecast.blocked_lanes == (("B1-C1", 1),)
    assert feed.compute_link_flow_ratio(forecast) == pytest.approx(2, rel=0.25)


def test_an_excess_in_the_kerb_lane_is_assigned_to_its_turn(network, demand):
    feed = Feed(network, demand)
    forecast = feed.run_minutes(30, lambda counts, _: counts.update({"C1-C2_0": 6, "C1-C2_1": 1}))
    assert 4 < 60 * NetworkLoads(network, forecast).flow_vps["C1-C2", "C2-D2"] < 6.5


def test_a_lane_that_loses_its_traffic_is_named_in_an_alarm(network, demand):
    feed = Feed(network, demand)
    feed.rates *= 3
    feed.run_minutes(40)
    feed.run_minutes(6, lambda counts, _: counts.update({LOOP: counts[LOOP] + counts[ADJACENT_LOOP], ADJACENT_LOOP: 0}))
    assert (feed.alarms[0].kind, feed.alarms[0].place) == ("lane", f"lane {ADJACENT_LOOP}")
    assert "blocked lane" in feed.alarms[0].detail


def test_a_lane_that_still_passes_vehicles_is_not_called_blocked(network, demand):
    feed = Feed(network, demand)
    feed.run_minutes(30, lambda counts, _: counts.update({LOOP: 6, ADJACENT_LOOP: 6}))
    feed.run_minutes(10, lambda counts, _: counts.update({LOOP: 11, ADJACENT_LOOP: 1}))
    assert feed.alarms[0].detail.endswith("a change in lane use") and feed.estimator.faults == {}


def test_an_idle_edge_is_not_a_fault(network, demand):
    feed, quiet = Feed(network, demand), {f"A1-B1_{lane}": 0 for lane in range(3)}
    feed.run_minutes(20)
    feed.run_minutes(10, lambda counts, occupancy: (counts.update(quiet), occupancy.update(quiet)))
    assert feed.estimator.faults == {}


@pytest.mark.parametrize(("factor", "direction"), [(1.3, "rose"), (0.7, "fell")])
def test_a_surge_and_the_end_of_a_peak_both_alarm(network, demand, factor, direction):
    feed = Feed(network, demand)
    feed.run_minutes(30)
    feed.rates *= factor
    feed.run_minutes(10)
    assert feed.alarms[0].kind == "flow" and direction in feed.alarms[0].detail


def test_a_prior_reduces_the_error_on_links_without_detectors(network, demand):
    def compute_errors(prior):
        feed = Feed(network, demand, prior)
        return feed.compute_errors(
            feed.run_minutes(30, lambda counts, _: counts.update({n: np.nan for n in counts if "-B1_" not in n}))
        )

    assert compute_errors(demand).mean() < 0.7 * compute_errors(None).mean()


def test_the_false_alarm_rate_of_cusum_matches_its_run_length():
    rng, cusum, alarms = np.random.default_rng(0), Cusum(400, 1000), 0
    for _ in range(3000):
        cusum.update_statistics(rng.normal(5, 2, 400), 2)
        alarms += (cusum.level >= 1).sum()
        cusum.reset_baseline(cusum.level >= 1)
    assert alarms == pytest.approx(2 * 400 * 3000 / 1000, rel=0.15)


def count_delay_alarms(cusum, tick_count, shift):
    """By channel, on AR(1) series with a time constant of 18 ticks and unit variance. `shift` starts at tick 120."""
    rng, correlation = np.random.default_rng(0), np.exp(-1 / 18)
    values, alarm_counts = rng.normal(size=200), np.zeros(200)
    for tick in range(tick_count):
        values = correlation * values + np.sqrt(1 - correlation**2) * rng.normal(size=200)
        cusum.update_statistics(values + shift * (tick >= 120), 1, 1)
        alarm_counts += cusum.level >= 1
        cusum.reset_baseline(cusum.level >= 1)
    return alarm_counts


def test_autocorrelated_values_alarm_within_the_run_length_and_a_shift_is_detected():
    run_length, tick_count = 20_000, 1500
    max_alarm_count = 2 * 200 * tick_count / run_length
    assert count_delay_alarms(Cusum(200, run_length), tick_count, 0).sum() > 10 * max_alarm_count
    assert count_delay_alarms(CorrelatedCusum(200, run_length, 15), tick_count, 0).sum() <= max_alarm_count
    assert np.mean(count_delay_alarms(CorrelatedCusum(200, run_length, 15), 130, 6) > 0) > 0.9


@pytest.mark.parametrize(("upstream_count", "state"), [(10, "over capacity"), (70, "consistent")])
def test_a_count_over_capacity_is_excluded_only_if_it_also_violates_conservation(network, upstream_count, state):
    """One route passes A1-B1 and then B1-C1, whose count of 70 per minute exceeds its signal's capacity."""
    stations = CountStations(network, [locate_detector(network, {}, name) for name in ("A1-B1>B1-C1", "B1-C1>C1-D1")])
    incidence = stations.build_route_incidence(RouteArrays(network, [("A1-B1", "B1-C1", "C1-D1")]))
    fitter, parameters = RouteFlowFitter(incidence, stations.is_complete), ConsistencyParameters(max_share=1)
    monitor = ConsistencyMonitor(stations, fitter, np.ones(1), parameters)
    green_lanes = GreenShares(network, [(link, 1) for link in network.links], 12).green_lanes

    def classify_counts(*counts):
        monitor.classify_stations(np.array(counts, float), np.array(counts, float), 12, green_lanes)
        return [STATES[index] for index in monitor.detector_states]

    assert classify_counts(upstream_count, 70) == ["consistent", state]
    assert classify_counts(10, 10) == ["consistent", "consistent"]


def test_no_synthetic_trip_ends_at_a_counted_stop_line(network, demand):
    feed, approaches = Feed(network, demand), {link.edge for link in network.links}
    feed.run_minutes(3)
    ends_at_stop_line = np.array([route[-1] in approaches for route in feed.estimator.candidates.routes])
    assert ends_at_stop_line.any() and not feed.estimator.route_pattern[ends_at_stop_line].any()


def test_an_uncounted_link_gets_no_more_flow_than_its_capacity(network, demand):
    estimator = DemandEstimator(network, {}, None, np.random.default_rng(0))
    frame = Frame(0, np.array([20.0]), np.full(1, np.nan), np.full(1, np.nan))
    estimator.estimate_demand(frame, ["A1-B1"])
    unbounded = np.full(len(estimator.stations.stations), np.nan)
    start = 1e3 * estimator.prior / estimator.prior.sum()
    green_lanes = GreenShares(network, [(link, 1) for link in network.links], 12).green_lanes
    capacities_vps = estimator.parameters.consistency.saturation_flow * green_lanes / 60
    is_uncounted = np.array([link.edge != "A1-B1" for link in network.links])

    def compute_max_saturation(flows):
        flows_vps = NetworkLoads(network, estimator.build_demand(flows[None], 60)).link_flow_vps
        return (flows_vps / capacities_vps)[is_uncounted].max()

    assert compute_max_saturation(start) > 3
    assert compute_max_saturation(estimator.fit_to_bounds(start, (unbounded, unbounded))) < 1.2


def test_green_lanes_rise_with_the_displayed_greens_and_never_fall_below_the_installed(network):
    signal = network.signals[network.links[0].signal]
    links = [link for link in network.links if link.signal == signal.id]
    shares, stage = GreenShares(network, [(link, 1) for link in links], 1), signal.adjustable[0]
    installed, greens = shares.green_lanes, signal.program.phases[stage].greens
    shares.add_tick({signal.id: {stage: GreenTotal(1, 60)}})
    has_green = [network.movements[link.edge, link.exits[0]][0].link_index in greens for link in links]
    assert shares.green_lanes == pytest.approx(np.where(has_green, [len(link.lanes) for link in links], installed))


def test_a_detector_is_located_by_lane_edge_or_turn(network):
    assert locate_detector(network, {}, "A1-B1_2").lanes == (2,)
    assert locate_detector(network, {}, "A1-B1@north loop").lanes == (0, 1, 2)
    assert locate_detector(network, {}, "A1-B1>B1-B2").target == "B1-B2"
    assert locate_detector(network, {}, "A1-B1_3") is None


def test_conservation_is_tested_later_where_trips_take_longer_to_fill_the_network(network, demand, monkeypatch):
    def find_first_check(speed_factor):
        edges = {name: replace(edge, speed_mps=speed_factor * edge.speed_mps) for name, edge in network.edges.items()}
        feed, checks = Feed(replace(network, edges=edges), demand), []
        monkeypatch.setattr(
            ConsistencyMonitor, "classify_stations", lambda *_: checks.append(feed.estimator.tick_count)
        )
        feed.run_minutes(40)
        return checks[0]

    assert find_first_check(1) <= 9 and find_first_check(1 / 6) >= 18
