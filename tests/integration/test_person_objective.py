from dataclasses import replace

import numpy as np
import pytest

from graphtsc.adapters.sumo.simulation import Simulation
from graphtsc.networks.demand import Demand, VehicleType
from graphtsc.networks.modes import DelayTotal, Occupancies
from graphtsc.networks.objective import DELAY, ObjectiveWeights
from graphtsc.networks.trial import Trial, TrialResult, TripTotals
from graphtsc.surrogate.training_set import SurrogateParameters
from graphtsc.twin.api import load_network
from graphtsc.twin.planning.person_delay import compute_person_totals
from graphtsc.twin.planning.problem import TimingProblem
from graphtsc.twin.planning.trial_executor import open_trial_executor
from graphtsc.twin.planning.verification import AcceptanceCriteria, verify_plan
from graphtsc.twin.scenarios.crossings import add_crossings
from graphtsc.twin.scenarios.grids import build_grid_network
from graphtsc.twin.settings import Settings

MAIN_ROAD, SIDE_ROAD = ("A1-B1", "B1-C1"), ("B2-B1", "B1-B0")
CARS = Demand((MAIN_ROAD, SIDE_ROAD), ("DEFAULT_VEHTYPE",) * 2, np.array([[1400.0, 60]]), 3600, {})


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    add_crossings(net := build_grid_network(1, 1, tmp_path_factory.mktemp("crossings")), ())
    with load_network(net, Settings(workers=1)) as opened:
        yield opened


def search_timings(network, demand, **settings):
    problem = TimingProblem(network, demand, Settings(**settings))
    parameters = SurrogateParameters.create_untrained(len(network.links))
    surrogate = problem.build_surrogate(parameters, problem.webster_timings)
    timings = problem.find_best_plan(surrogate, np.random.default_rng(0), problem.webster_timings)
    return problem, timings, surrogate.predictor.predict_measures(timings)[0, :, DELAY]


def test_the_search_lowers_the_delay_of_weighted_buses(site):
    demand = replace(CARS, vehicle_types=("car", "bus"), types={"bus": VehicleType(14.5, 1, "bus")})
    link = site.network.link_by_movement[SIDE_ROAD]
    plain, weighted = (search_timings(site.network, demand, bus_occupancy=each)[2][link] for each in (1, 20))
    assert weighted < 0.7 * plain


def test_the_search_lowers_the_wait_of_weighted_pedestrians(site):
    _, plain, _ = search_timings(site.network, CARS, pedestrian_weight=0)
    problem, weighted, _ = search_timings(site.network, CARS, crossing_flow_pph=500)
    plain_s, weighted_s = (problem.persons.compute_pedestrian_delays(each).sum() for each in (plain, weighted))
    assert weighted_s < 0.8 * plain_s


def test_occupancies_do_not_change_the_plan_of_a_network_with_only_cars(network, demand):
    _, plain, _ = search_timings(network, demand, bus_occupancy=1, tram_occupancy=1, pedestrian_weight=0)
    _, weighted, _ = search_timings(network, demand)
    assert all(map(np.array_equal, plain.arrays, weighted.arrays, strict=True))


def test_modelled_pedestrian_delay_matches_a_run_from_a_snapshot(site):
    simulation = Simulation(site.scenario, 1, 0)
    simulation.add_vehicles(CARS.sample_departures(0, 100, np.random.default_rng(0)))
    simulation.run_until(100)
    snapshot = simulation.take_snapshot()
    simulation.close()
    with open_trial_executor(site) as executor:
        [result] = executor.run_trials([Trial(2, 100, 1120, None, snapshot.timelines, CARS, snapshot)])
    problem = TimingProblem(site.network, CARS, site.settings)
    expected_s = problem.persons.compute_pedestrian_delays(problem.layout.installed).sum() * result.duration_s
    added_s = compute_person_totals(result, site.settings.occupancies)[DELAY] - result.totals[DELAY]
    assert added_s == pytest.approx(expected_s, rel=0.1)


def verify_change(network, before, after, **occupancies):
    """`before` and `after` are each the mean delay of 2000 cars, of 100 buses and at a crossing."""

    def build_result(car_s, bus_s, wait_s):
        by_class = {"passenger": DelayTotal(2000, 2000 * car_s), "bus": DelayTotal(100, 100 * bus_s)}
        totals, links = np.array([2000.0 * car_s + 100 * bus_s, 1, 1]), np.ones((len(network.links), 3))
        result = TrialResult(totals, 2100, 0, 3600, 0, links, links[:, 0], trips=TripTotals(by_class=by_class))
        return replace(result, crossing_waits_s={("B1", 0): wait_s})

    criteria = AcceptanceCriteria(ObjectiveWeights(0.9, 0.05, 0.05, Occupancies(**occupancies)))
    return verify_plan(network, lambda _: (build_result(*before), build_result(*after)), criteria)


def test_the_check_counts_passengers(network):
    favours_buses, favours_cars = ((50, 50, 20), (55, 20, 20)), ((50, 50, 20), (40, 80, 20))
    assert [verify_change(network, *each).accepted for each in (favours_buses, favours_cars)] == [True, False]
    assert [verify_change(network, *each, bus=1).accepted for each in (favours_buses, favours_cars)] == [False, True]


def test_the_check_reports_counts_and_limits_the_wait_of_pedestrians(network):
    verdict = verify_change(network, (50, 50, 20), (40, 40, 50))
    assert verdict.accepted
    assert "pedestrians wait up to 30 s longer, at signal B1" in verdict.reason
    assert not verify_change(network, (50, 50, 20), (40, 40, 50), crossing_flow_pph=2000).accepted
    assert verify_change(network, (50, 50, 20), (40, 40, 90)).reason.startswith("too long a wait at a crossing")
