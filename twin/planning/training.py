"""Training rounds: sample plans, simulate them, fit the surrogate, and score it on runs that it has not seen."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np

from graphtsc.adapters.files import write_bytes
from graphtsc.adapters.sumo.rerouters import apply_rerouters
from graphtsc.adapters.workers import WorkerPool
from graphtsc.networks.demand import Demand
from graphtsc.networks.plan import Plan
from graphtsc.networks.rings import PhaseSequence
from graphtsc.networks.roads import Network
from graphtsc.optimizer.ring_patterns import has_free_rings
from graphtsc.surrogate.storage import read_model, read_training_set, serialize_model
from graphtsc.surrogate.training import compute_errors
from graphtsc.surrogate.training_set import SurrogateParameters, TrainingSet
from graphtsc.twin.estimation.workload import Workload
from graphtsc.twin.planning.parameters import TRAINING
from graphtsc.twin.planning.plan_optimizer import PlanOptimizer, RetrainingResult, SimulatedPlans, load_initial_model
from graphtsc.twin.planning.problem import TimingProblem, fit_surrogate
from graphtsc.twin.planning.replanning import PlanningDecision
from graphtsc.twin.planning.trial_executor import TrialExecutor, draw_seeds, open_trial_executor
from graphtsc.twin.site import Site


class TrainingResult(TypedDict):
    resumed_at: int
    network_error: NotRequired[float]
    link_error: NotRequired[float]
    """The errors on the last round's runs, before training on them. Absent if no round was needed."""
    sumo_runs: int
    total_runs: int
    model_version: int


@dataclass(frozen=True, eq=False)
class RetrainingRequest:
    now_s: int
    demand: Demand
    running_plan: Plan
    parameters: SurrogateParameters
    history: Sequence[SimulatedPlans]
    """The runs of earlier rounds and of checks."""
    vehicle_count: int
    new_pair_count: int = 0
    """The number of checks' pairs of runs in `history` that were made since the last round."""

    @property
    def run_count(self) -> int:
        return min(TRAINING.max_runs, max(TRAINING.min_runs, TRAINING.vehicle_budget // max(1, self.vehicle_count)))

    @property
    def due_s(self) -> int:
        is_large = self.run_count == TRAINING.min_runs
        return self.now_s + (TRAINING.large_network_latency_s if is_large else TRAINING.latency_s)


@dataclass(frozen=True, eq=False)
class RetrainingRound:
    result: RetrainingResult
    runs: SimulatedPlans
    wall_s: float


def collect_check_runs(network: Network, decision: PlanningDecision) -> list[SimulatedPlans]:
    """Each pair of runs of the decision's check, without the plans whose policies the surrogate does not model."""
    plans = decision.request.running_plan, decision.plan
    is_modelled = [
        not any(
            timing.adaptation or (timing.actuation and not network.signals[name].program.is_actuated)
            for name, timing in plan.items()
        )
        and not has_free_rings(network, plan)
        and _list_orders(network, plan) == _list_orders(network, plans[0])
        for plan in plans
    ]
    if not decision.verdict or not any(is_modelled):
        return []
    get_member, modelled_plans = decision.request.ensemble.get_check_member, list(compress(plans, is_modelled))
    return [
        SimulatedPlans(get_member(index), modelled_plans, list(compress(pair, is_modelled)))
        for index, pair in enumerate(decision.verdict.pairs)
    ]


def _list_orders(network: Network, plan: Plan) -> list[PhaseSequence]:
    programs = ((plan[name], signal.program.rings) for name, signal in network.signals.items())
    return [(timing.rings or rings.timing).sequence for timing, rings in programs if rings]


def run_retraining(
    optimizer: WorkerPool[PlanOptimizer], executor: TrialExecutor, seed: int, request: RetrainingRequest
) -> RetrainingRound:
    """One round of the daemon, on the current demand. A third of its runs is held out.

    Each new pair of a check replaces one of the other runs, up to half of them.
    """
    started_s, demand, run_count = time.perf_counter(), request.demand, request.run_count
    seeds = draw_seeds(np.random.default_rng([seed, 3, request.now_s]), run_count)
    arguments = demand, request.running_plan, request.parameters, run_count, seeds[0]
    plans, begin_s = optimizer.submit(PlanOptimizer.sample_plans, *arguments).result(), request.now_s % 86400
    end_s = begin_s + TRAINING.warm_up_s + TRAINING.measured_s
    workload = Workload(demand, begin_s, end_s, warm_up_s=TRAINING.warm_up_s)
    training_count = 2 * run_count // 3
    skipped_count = min(request.new_pair_count, training_count // 2)
    plans, seeds = plans[skipped_count:], seeds[skipped_count:]
    results = executor.run_trials(map(workload.create_trial, plans, seeds, strict=True))
    parts = slice(training_count - skipped_count), slice(training_count - skipped_count, None)
    training, held_out = (SimulatedPlans(demand, plans[part], results[part]) for part in parts)
    history = [*request.history, training]
    result = optimizer.submit(PlanOptimizer.retrain_surrogate, request.parameters, history, held_out, seeds[1]).result()
    return RetrainingRound(result, SimulatedPlans(demand, plans, results), time.perf_counter() - started_s)


def run_training(
    site: Site, workload: Workload, path: Path, runs: int, on_progress: Callable[[float, str], None]
) -> TrainingResult:
    """Rounds on one demand, until the model at `path` has `runs` runs. The file keeps them, so training can resume."""
    demand = apply_rerouters(site.scenario, workload.demand, workload.begin_s, workload.end_s)
    settings, problem = site.settings, TimingProblem(site.network, demand, site.settings)
    parameters = read_model(path, site.network) if path.exists() else load_initial_model(site)
    known = read_training_set(path, problem.model) if path.exists() else None
    run_count = len(known.plans) if known else 0
    result = TrainingResult(resumed_at=run_count, sumo_runs=0, total_runs=0, model_version=0)
    with open_trial_executor(site) as executor:
        while run_count < runs:
            on_progress(run_count / runs, f"{run_count} of {runs} runs")
            rng, size = np.random.default_rng([settings.seed, 9, run_count]), TRAINING.round_size
            centre = known.best_plan if known else problem.webster_timings
            best = problem.find_best_plan(problem.build_surrogate(parameters, centre), rng, centre)
            spread = TRAINING.spreads[run_count // size % len(TRAINING.spreads)]
            timings = problem.sample_plans([best], size, spread, rng).take_rows(range(min(size, runs - run_count)))
            [seed] = draw_seeds(rng, 1)
            results = executor.run_trials(workload.create_trial(plan, seed) for plan in problem.build_plans(timings))
            new_runs = TrainingSet.from_results(problem.model, timings, results)
            errors = compute_errors(parameters, new_runs)
            result |= {"network_error": round(errors.network, 4), "link_error": round(errors.links, 4)}
            known = TrainingSet.concatenate([known, new_runs]) if known else new_runs
            parameters, run_count = fit_surrogate(settings, parameters, [known], rng, gpu=True), len(known.plans)
            write_bytes(path, serialize_model(parameters, site.network, known))
    return result | {"sumo_runs": executor.run_count, "total_runs": run_count, "model_version": parameters.version}
