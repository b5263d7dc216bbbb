"""The daemon's choice of policies, with SUMO replaced by a table of delays."""

from concurrent.futures import Future
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from graphtsc.networks.demand import DemandEnsemble
from graphtsc.networks.plan import build_adaptive_plan, get_installed_plan
from graphtsc.networks.policy import get_planned_policy
from graphtsc.networks.signal import Adaptation
from graphtsc.networks.timeline import create_steady_timelines
from graphtsc.networks.trial import Snapshot, TrialResult
from graphtsc.surrogate.training_set import SurrogateParameters
from graphtsc.twin.planning.plan_optimizer import PlanOptimizer
from graphtsc.twin.planning.replanning import PlanningRequest, run_replanning
from graphtsc.twin.planning.trial_executor import TrialExecutor
from graphtsc.twin.settings import Settings

DELAYS_S = {"fixed": 100, "actuated": 90, "adaptive": 60}


def complete_future(value):
    (future := Future()).set_result(value)
    return future


@pytest.fixture
def replan(network, demand):
    """Returns the decision and the number of runs. `get_delay_s` takes a link and its signal's timing and policy."""

    def run_job(
        running, get_delay_s=lambda link, timing, policy: DELAYS_S[policy], *, adaptive=True, scale=1, **request_fields
    ):
        def run_trial(trial):
            timings = [trial.timelines[link.signal].timing for link in network.links]
            delays_s = [
                get_delay_s(link, timing, get_planned_policy(network.signals[link.signal], timing))
                for link, timing in zip(network.links, timings, strict=True)
            ]
            totals, vehicles = np.repeat(100.0 * np.array(delays_s)[:, None], 3, axis=1), np.full(len(timings), 100.0)
            return complete_future(TrialResult(totals.sum(axis=0), 5000, 0, 900, 0, totals, vehicles))

        settings = Settings(adaptive=adaptive, search={"iterations": 1, "sweeps": 4, "simplex_evaluations": 0})
        optimizer, executor = PlanOptimizer(network, settings), TrialExecutor(run_trial)
        pool = SimpleNamespace(submit=lambda method, *arguments: complete_future(method(optimizer, *arguments)))
        snapshot = Snapshot(0, b"", create_steady_timelines(running), {})
        parameters = SurrogateParameters.create_untrained(len(network.links))
        ensemble = DemandEnsemble.from_known_demand(replace(demand, flows_vph=scale * demand.flows_vph))
        request = PlanningRequest(snapshot, ensemble, parameters, (), 1500, **request_fields)
        site = SimpleNamespace(network=network, settings=settings)
        return run_replanning(site, pool, executor, request), executor.run_count

    return run_job


def get_policies(network, plan):
    return {name: get_planned_policy(signal, plan[name]) for name, signal in network.signals.items()}


def test_each_signal_gets_the_policy_that_is_best_for_it(network, replan):
    def get_delay_s(link, timing, policy):
        return 300 if (link.signal, policy) == ("B1", "adaptive") else DELAYS_S[policy]

    decision, _ = replan(get_installed_plan(network), get_delay_s)
    policies = get_policies(network, decision.plan)
    assert decision.verdict.accepted and (policies["B1"], policies["C2"]) == ("actuated", "adaptive")


def test_without_a_usable_estimate_the_candidate_is_adaptive_control_without_steering(network, replan):
    decision, run_count = replan(get_installed_plan(network), is_estimate_usable=False)
    assert decision.verdict.accepted and decision.plan == build_adaptive_plan(network) and run_count == 2


def test_a_plan_that_would_end_a_hold_needs_the_larger_gain(network, replan):
    verdicts = [replan(get_installed_plan(network), min_gain=gain)[0].verdict for gain in (0.3, 0.5)]
    assert [verdict.accepted for verdict in verdicts] == [True, False]


def test_a_harmed_approach_gets_a_higher_price(network, replan):
    harmed = network.links[0]
    index = network.movements[harmed.edge, harmed.exits[0]][0].link_index

    def get_delay_s(link, timing, policy):
        if policy != "adaptive":
            return 1000
        prices = timing.adaptation.prices
        return 1100 if link.edge == harmed.edge and not (prices and prices[index] > 1.4) else 500

    decision, _ = replan(get_installed_plan(network), get_delay_s)
    assert decision.verdict.accepted and decision.plan[harmed.signal].adaptation.prices[index] > 1.4


def test_steering_without_a_gain_is_not_checked_and_is_retuned_only_for_new_flows(network, replan):
    running = replan(get_installed_plan(network))[0].plan
    steady, steady_runs = replan(running, scale=1.05)
    changed, changed_runs = replan(running, scale=1.5)
    assert steady.verdict is None and changed.verdict is None and steady_runs == 3 < changed_runs


def test_without_the_setting_an_adaptive_signal_is_left_alone(network, replan):
    running = dict(get_installed_plan(network))
    running["B1"] = replace(running["B1"], adaptation=Adaptation())
    decision, _ = replan(running, adaptive=False)
    assert [name for name in running if decision.plan[name] == running[name]] == ["B1"]
