"""The demo's gain, in the twin and on its true routes, its surrogate's errors, and its time beside plain SUMO's.

Arguments: seeds, or "noise" for the error that a perfect surrogate would have.
"""

import sys
from dataclasses import replace
from functools import partial

from sqlalchemy import select

from benchmarks.common import RESULTS, measure_command, run_cached, run_judge, select_keys
from graphtsc.adapters.sql import schema
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.documents import load_document
from graphtsc.adapters.sumo.prior import read_prior
from graphtsc.adapters.sumo.simulation import Simulation
from graphtsc.adapters.sumo.trials import TrialRunner
from graphtsc.networks.objective import DELAY
from graphtsc.networks.plan import get_installed_plan
from graphtsc.networks.timeline import Timeline, create_steady_timelines
from graphtsc.surrogate.training_set import TrainingSet
from graphtsc.twin.estimation.workload import Workload
from graphtsc.twin.planning.parameters import TRAINING
from graphtsc.twin.planning.problem import TimingProblem
from graphtsc.twin.settings import Settings
from tests import support

NOISE_SEEDS = range(1000, 1006)


def simulate_true_delay_veh_h(scenario, transitions):
    simulation = Simulation(scenario, 0, 0, use_route_files=True)
    timelines = create_steady_timelines(get_installed_plan(scenario.network))
    for time, signal, timeline in transitions:
        simulation.set_timelines(timelines)
        simulation.run_until(int(time.timestamp()) % 86400)
        timelines = {**timelines, signal: load_document(Timeline, timeline)}
    simulation.set_timelines(timelines)
    simulation.run_until(scenario.end_s)
    delay_s = simulation.get_total_delay_s()
    simulation.close()
    return delay_s / 3600


def write_demo_scenario():
    if not (config := RESULTS / "demo" / "demo.sumocfg").exists():
        support.run_cli("network", "demo", "--out", config.parent)
    return config


def measure_noise(directory):
    """The deviation of a retraining's runs from their mean over seeds, for one plan and the demand of one slice."""
    scenario = support.load_test_scenario(write_demo_scenario(), directory)
    demand = read_prior(scenario)[0]
    demand = replace(demand, flows_vph=demand.flows_vph[[len(demand.flows_vph) // 2]])
    problem = TimingProblem(scenario.network, demand, Settings())
    workload = Workload(demand, 0, TRAINING.warm_up_s + TRAINING.measured_s, warm_up_s=TRAINING.warm_up_s)
    timings = problem.webster_timings.take_rows([0] * len(NOISE_SEEDS))
    trials = map(workload.create_trial, problem.build_plans(timings), NOISE_SEEDS, strict=True)
    results = list(map(TrialRunner(scenario).run_trial, trials))
    delays = TrainingSet.from_results(problem.model, timings, results, sampled=True).measured[..., DELAY]
    # The factor corrects for the mean being that of the same runs.
    residuals = (delays - delays.mean(axis=0)) / delays.sum() * (len(delays) / (len(delays) - 1)) ** 0.5
    return {"link_error": abs(residuals).sum().round(3), "network_error": abs(residuals.sum(axis=1)).sum().round(3)}


def measure_demo(directory, seed):
    plain = run_judge("score", config := write_demo_scenario(), "--seeds", 0)
    summary, wall_s, memory_mb = measure_command("start", "--replay", "s5.csv", "--seed", seed, cwd=directory)
    with Database(str(directory / "graphtsc.db")) as database, database.begin() as connection:
        columns = schema.transitions.c
        transitions = connection.execute(
            select(columns.time, columns.signal, columns.timeline).order_by(columns.id)
        ).all()
        columns = schema.retrainings.c
        errors = connection.execute(select(columns.error_before, columns.error_after).order_by(columns.id)).all()
    true_veh_h = simulate_true_delay_veh_h(support.load_test_scenario(config, directory), transitions)
    return select_keys(
        summary, "alarms plans_proposed plans_applied retrainings mirror_delay_veh_h steered_delay_veh_h"
    ) | {
        "twin_gain": round(1 - summary["steered_delay_veh_h"] / summary["mirror_delay_veh_h"], 3),
        "true_gain": round(1 - true_veh_h / plain["total_delay_veh_h"], 3),
        "true_installed_veh_h": plain["total_delay_veh_h"],
        "link_errors": list(map(list, errors)),
        "wall_s": wall_s,
        "plain_sumo_s": plain["sumo_wall_s"],
        "memory_mb": memory_mb,
    }


if __name__ == "__main__":
    for seed in sys.argv[1:] or ["0"]:
        run_cached(f"demo-{seed}", measure_noise if seed == "noise" else partial(measure_demo, seed=seed))
