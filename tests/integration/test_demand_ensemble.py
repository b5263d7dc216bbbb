"""The ensemble of demands from counts on a 2×2 grid, and the plans that are proposed for it."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from graphtsc.networks.loads import NetworkLoads
from graphtsc.networks.plan import get_installed_plan
from graphtsc.surrogate.flow import Calibration
from graphtsc.surrogate.training_set import SurrogateParameters
from graphtsc.twin.estimation.estimator import DemandEstimator
from graphtsc.twin.estimation.forecaster import DemandForecaster
from graphtsc.twin.estimation.frames import Frame
from graphtsc.twin.planning.consensus import MemberConsensus
from graphtsc.twin.planning.plan_optimizer import PlanOptimizer
from graphtsc.twin.planning.problem import TimingProblem
from graphtsc.twin.settings import Settings

SETTINGS = Settings(search={"iterations": 4, "sweeps": 96, "simplex_evaluations": 0})


def forecast_ensemble(network, demand, uncounted=()):
    """From 20 minutes of Poisson counts on every lane, except at the signals in `uncounted`."""
    loads, rng = NetworkLoads(network, demand), np.random.default_rng(0)
    lanes = [lane for lane in loads.lanes if network.links[lane.link].signal not in uncounted]
    names = [f"{network.links[lane.link].edge}_{lane.index}" for lane in lanes]
    rates = [60 * sum(loads.flow_vps[m] * share for m, share in lane.shares.items()) for lane in lanes]
    estimator = DemandEstimator(network, {}, None, rng)
    for _ in range(20):
        estimator.estimate_demand(Frame(0, 1.0 * rng.poisson(rates), *np.full((2, len(names)), np.nan)), names)
    return DemandForecaster(network, estimator).forecast_ensemble(datetime(2027, 1, 4, tzinfo=UTC))


def propose_plan(network, demand, running):
    parameters = SurrogateParameters.create_untrained(len(network.links))
    return PlanOptimizer(network, SETTINGS).propose_plan(demand, running, parameters, 0)


def test_members_agree_on_counted_links_and_differ_on_uncounted_ones(network, demand):
    ensemble = forecast_ensemble(network, replace(demand, flows_vph=2 * demand.flows_vph), ["C2"])
    flows = np.array([NetworkLoads(network, member).link_flow_vps for member in ensemble.check])
    spreads = flows.std(axis=0) / flows.mean(axis=0)
    is_uncounted = np.array([link.signal == "C2" for link in network.links])
    assert np.median(spreads[is_uncounted]) > 1.3 * np.median(spreads[~is_uncounted])
    assert flows[:, is_uncounted].min() > 0


def test_an_uncounted_signal_does_not_get_a_long_cycle(network, demand):
    problem = TimingProblem(network, demand, SETTINGS)
    running = problem.layout.unpack_plan(problem.webster_timings)
    assert running["C2"].cycle_s == 60
    assert propose_plan(network, forecast_ensemble(network, demand, ["C2"]).search, running).plan["C2"].cycle_s <= 90


def test_a_night_with_empty_side_roads_does_not_get_long_cycles(network, demand):
    routes = ("A1-B1", "B1-C1", "C1-D1"), ("A2-B2", "B2-C2", "C2-D2")
    night = replace(demand, routes=routes, vehicle_types=demand.vehicle_types[:2], flows_vph=np.full((1, 2), 243.0))
    estimated, known = (
        propose_plan(network, each, get_installed_plan(network)).plan
        for each in (forecast_ensemble(network, night).search, night)
    )
    assert max(timing.cycle_s for timing in estimated.values()) <= 90 < max(each.cycle_s for each in known.values())


@pytest.mark.parametrize(("first_vph", "is_disputed"), [([60, 800], False), ([900, 50], True)])
def test_a_change_is_disputed_if_a_member_loses_from_it(network, demand, first_vph, is_disputed):
    """The change moves green from the eastbound road to the northbound one, which the second member uses."""
    routes = ("A1-B1", "B1-C1", "C1-D1"), ("B0-B1", "B1-B2", "B2-B3")

    def build_problem(*flows_vph):
        members = {"flows_vph": np.array(flows_vph, float), "member_count": len(flows_vph)}
        return TimingProblem(
            network, replace(demand, routes=routes, vehicle_types=demand.vehicle_types[:2], **members), SETTINGS
        )

    eastbound, northbound = (build_problem(flows_vph).webster_timings for flows_vph in ([900, 50], [50, 900]))
    consensus = MemberConsensus(build_problem(first_vph, [50, 900]), Calibration.create_neutral(len(network.links)))
    assert consensus.find_disputed_signals(eastbound, northbound)[network.signal_index["B1"]] == is_disputed
