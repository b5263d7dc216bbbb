from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from threading import Event

import numpy as np
import pytest

from graphtsc.adapters.sumo.trials import TrialRunner
from graphtsc.adapters.sumo.twin_simulation import TwinSimulation
from graphtsc.adapters.workers import WorkerPool
from graphtsc.networks.demand import DemandEnsemble
from graphtsc.networks.objective import DELAY
from graphtsc.networks.plan import get_installed_plan
from graphtsc.networks.timeline import create_steady_timelines
from graphtsc.networks.trial import Trial
from graphtsc.surrogate.training_set import SurrogateParameters
from graphtsc.twin.estimation.twins import TwinPair
from graphtsc.twin.planning.plan_optimizer import PlanOptimizer
from graphtsc.twin.planning.replanning import PlanningRequest, run_replanning
from graphtsc.twin.planning.trial_executor import TrialExecutor, open_trial_executor
from graphtsc.twin.runtime.jobs import JobScheduler
from graphtsc.twin.settings import Settings
from graphtsc.twin.site import Site


@pytest.fixture(scope="module")
def workers(scenario):
    with ExitStack() as stack:
        yield [stack.enter_context(WorkerPool(1, partial(TwinSimulation, scenario))) for _ in range(2)]


@pytest.mark.parametrize("on_street", [False, True])
def test_a_twin_started_from_a_snapshot_matches_one_that_ran_throughout(scenario, network, demand, workers, on_street):
    def run_twins(*, separate):
        twins = TwinPair(network, workers, "shortway", 0, in_field=on_street, gui=separate)
        twins.start_simulations(0, 0, [])
        ticks = [twins.run_tick(demand) for _ in range(8)]
        twins.change_plan({**twins.plan, "B1": replace(twins.plan["B1"], offset_s=20)}, twins.now_s)
        ticks += [twins.run_tick(demand) for _ in range(2)]
        trial = Trial(1, twins.now_s, twins.now_s + 120, None, twins.timelines, demand, twins.take_snapshot())
        return ticks, TrialRunner(scenario).run_trial(trial).link_totals[:, DELAY].sum()

    (copied, copied_check_s), (both, check_s) = run_twins(separate=False), run_twins(separate=True)
    assert [tick.mirror.delay_s for tick in copied] == [tick.mirror.delay_s for tick in both]
    assert [tick.steered.delay_s for tick in copied[:8]] == [tick.installed.delay_s for tick in both[:8]]
    for side in ("steered", "installed"):
        actual, expected = getattr(copied[8], side), getattr(both[8], side)
        assert (actual.delay_s, actual.running_vehicles) == pytest.approx(
            (expected.delay_s, expected.running_vehicles), rel=0.08
        )
    assert copied_check_s == pytest.approx(check_s, rel=0.15)


def test_recording_trips_does_not_change_a_twins_traffic(scenario, network, demand):
    def simulate_delays_s(*, record_trips):
        twin, rng = TwinSimulation(scenario, record_trips=record_trips), np.random.default_rng(0)
        twin.start_simulation(1, 0, timelines := create_steady_timelines(get_installed_plan(network)), [])
        ticks = [twin.run_tick(timelines, demand.sample_departures(s, s + 60, rng)) for s in range(0, 300, 60)]
        assert (b"tripinfo" in twin.take_snapshot(timelines).state.partition(b"<snapshot")[2]) == record_trips
        twin.simulation.close()
        return [tick.delay_s for tick in ticks]

    assert simulate_delays_s(record_trips=False) == simulate_delays_s(record_trips=True) != [0] * 5


def test_operators_are_answered_while_a_repeatable_run_waits_for_a_job():
    answered = Event()

    def keep_waiting():
        answered.set()
        return True

    with JobScheduler(is_repeatable=True) as scheduler:
        job = scheduler.start_job(partial(answered.wait, 30), 60)
        assert not job.is_ready(0, keep_waiting) and job.is_ready(60, keep_waiting) and job.future.result()


@pytest.mark.parametrize(("vehicle_count", "latency_s"), [(100, 60), (5000, 120)])
def test_verification_starts_the_transition_after_the_planning_latency(
    scenario, network, demand, workers, vehicle_count, latency_s
):
    twins = TwinPair(network, workers, "shortway", 0, in_field=False)
    twins.start_simulations(0, 0, [])
    twins.run_tick(demand)
    request = PlanningRequest(
        twins.take_snapshot(),
        DemandEnsemble.from_known_demand(demand),
        SurrogateParameters.create_untrained(len(network.links)),
        (),
        vehicle_count,
    )
    site, trials = Site("town", scenario, Settings()), []
    with (
        WorkerPool(1, partial(PlanOptimizer, network, site.settings)) as optimizer,
        open_trial_executor(site) as executor,
    ):
        decision = run_replanning(
            site, optimizer, TrialExecutor(lambda trial: trials.append(trial) or executor.submit_trial(trial)), request
        )
    assert request.due_s == twins.now_s + latency_s and len(trials) <= request.max_runs
    twins.change_plan(decision.plan, request.due_s)
    assert trials[0].timelines == twins.timelines
