from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from graphtsc.adapters.sumo.twin_simulation import TickResult, TwinSimulation
from graphtsc.networks.paths import RouteArrays
from graphtsc.networks.plan import get_installed_plan
from graphtsc.networks.routing import sample_routes
from graphtsc.networks.timeline import create_steady_timelines
from graphtsc.twin.estimation.estimator import DemandEstimator
from graphtsc.twin.estimation.frames import Frame
from graphtsc.twin.estimation.gridlock import GridlockDetector
from graphtsc.twin.scenarios.congestion import CongestionFeedback

ALONG, ACROSS = ("A1-B1", "B1-C1", "C1-D1"), ("B0-B1", "B1-B2")


def simulate_congestion(network, queues, observed):
    feedback = CongestionFeedback(network, RouteArrays(network, [ALONG, ACROSS]))
    for _ in range(20):
        feedback.update_delays(TickResult(0, 0, 0, np.zeros(0), queues, Counter()), observed, np.array([8.0, 8.0]))
    return feedback.route_factors.round(1).tolist(), feedback.departure_factors.round(1).tolist()


def test_demand_avoids_only_congestion_that_no_loop_observes(network):
    spilling, unchanged = {"A1-B1": 90, "B1-C1": 90}, ([1, 1], [1, 1])
    assert simulate_congestion(network, spilling, []) == ([0.4, 1], [0, 1])
    assert simulate_congestion(network, spilling, ["B1-C1"]) == unchanged
    assert simulate_congestion(network, {"A1-B1": 90}, ["B1-C1"])[0] == [0.4, 1]
    assert simulate_congestion(network, {"A1-B1": 8, "B1-C1": 8}, []) == unchanged


def test_counts_above_capacity_raise_it_and_do_not_accumulate_vehicles(scenario, network):
    rng, names, mirror, tick = np.random.default_rng(0), ["B1-C1"], TwinSimulation(scenario), None
    estimator = DemandEstimator(network, {}, None, rng)
    timelines = create_steady_timelines(get_installed_plan(network))
    vehicle_counts = []
    for second in range(0, 3600, 60):
        demand = estimator.estimate_demand(Frame(second, np.array([60.0]), *np.full((2, 1), np.nan)), names, tick)
        if not tick:
            mirror.start_simulation(0, 0, timelines, estimator.stations.detectors)
        tick = mirror.run_tick(timelines, demand.sample_departures(second, second + 60, rng))
        vehicle_counts.append(tick.running_vehicles + tick.total_backlog)
    mirror.simulation.close()
    assert max(vehicle_counts[30:]) < 450 and tick.loops[0, 0] > 5
    assert demand.types[demand.vehicle_types[0]].spacing_m < 5


def test_no_synthetic_route_starts_on_a_short_source_edge(network):
    stubs = {name: replace(edge, length_m=1) if edge.is_source else edge for name, edge in network.edges.items()}
    unsignalled = {
        turn: tuple(replace(w, signal=None) for w in connections) for turn, connections in network.movements.items()
    }
    routes = sample_routes(replace(network, edges=stubs, movements=unsignalled), 500, np.random.default_rng(0))
    assert min(stubs[route[0]].length_m for route in routes) > 100


def test_synthetic_routes_prefer_main_roads(network):
    def get_share(edges):
        routes = sample_routes(replace(network, edges=edges), 3000, np.random.default_rng(0))
        return sum(weight for route, weight in routes.items() if "A1-B1" in route) / sum(routes.values())

    side_street = {**network.edges, "A1-B1": replace(network.edges["A1-B1"], rank=3)}
    assert get_share(side_street) < 0.1 * get_share(network.edges)


@pytest.mark.parametrize(
    ("passed", "teleports", "backlog", "alarms"),
    [(85, 2, 0, 3), (50, 0, 200, 3), (100, 2, 200, 0), (85, 0, 200, 0), (50, 0, 20, 0)],
)
def test_gridlock_needs_low_counts_and_teleports_or_a_backlog(passed, teleports, backlog, alarms):
    gridlock = GridlockDetector()
    tick = TickResult(0, 1200, teleports, np.array([[passed], [5.0]]), {}, Counter(edge=backlog))
    assert sum(gridlock.detect_gridlock(np.array([100, np.nan]), tick) for _ in range(30)) == alarms
