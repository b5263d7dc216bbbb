"""The methods that the study compares, each prepared for one network and scenario."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product, repeat
from typing import Any

import numpy as np

from graphtsc.adapters.sumo.scripts import run_timing_scripts
from graphtsc.networks.arrays import Floats
from graphtsc.networks.batch import PlanBatch
from graphtsc.networks.objective import DELAY
from graphtsc.networks.plan import Plan, get_installed_plan
from graphtsc.networks.policy import Policy
from graphtsc.networks.roads import Network
from graphtsc.networks.signal import Actuation, Adaptation
from graphtsc.networks.timeline import create_steady_timelines
from graphtsc.networks.trial import Trial, TrialResult
from graphtsc.optimizer.actuation import ONLINE_COORDINATED, apply_actuation
from graphtsc.optimizer.baselines.pressure import MaxPressure, StageObserver
from graphtsc.optimizer.baselines.scats import Scats
from graphtsc.twin.estimation.workload import Workload
from graphtsc.twin.planning.optimize import run_optimization
from graphtsc.twin.planning.plan_optimizer import load_initial_model
from graphtsc.twin.planning.problem import TimingProblem
from graphtsc.twin.planning.trial_executor import TrialExecutor
from graphtsc.twin.scenarios.writer import build_webster_plan
from graphtsc.twin.site import Site

METAHEURISTICS = ("aco", "ga", "pso")
TUNING_SEED, TUNING_S = 900_000, 900
"""Tuning and training use short runs, on seeds that no measurement uses."""
SURROGATE_POPULATION, SUMO_POPULATION, EVALUATIONS = 100, 6, 10_000


@dataclass(frozen=True)
class PreparedMethod:
    plan: Plan | None = None
    policy: Callable[[], Policy] | None = None
    notes: dict[str, Any] = field(default_factory=dict)

    def apply_to_trial(self, network: Network, trial: Trial) -> Trial:
        if not self.policy:
            return replace(trial, plan=self.plan)
        return replace(trial, policy=self.policy(), timelines=create_steady_timelines(get_installed_plan(network)))


@dataclass(frozen=True)
class MethodBudget:
    episodes: int
    sumo_seconds: float
    runs: int


class MethodFactory:
    """These methods are given the scenario's demand in advance, unlike the daemon."""

    def __init__(self, site: Site, workload: Workload, executor: TrialExecutor, budget: MethodBudget) -> None:
        self._site, self._workload, self._executor, self._budget = site, workload, executor, budget
        self._network, self._problem = site.network, TimingProblem(site.network, workload.demand, site.settings)

    def prepare_method(self, name: str) -> PreparedMethod:
        method, _, evaluator = name.partition("+")
        if method in METAHEURISTICS:
            return self._run_metaheuristic(method, in_sumo=evaluator == "sumo")
        if method in ("dqn", "colight"):
            return self._train_learner(shared=method == "colight")
        prepared: PreparedMethod = getattr(self, f"_prepare_{method.replace('-', '_')}")()
        return prepared

    def _run_tuning_trials(self, methods: Iterable[PreparedMethod], seeds: Iterable[int]) -> list[TrialResult]:
        begin_s, demand = self._workload.begin_s, self._workload.demand
        trials = (Trial(TUNING_SEED + seed, begin_s, begin_s + TUNING_S, demand=demand) for seed in seeds)
        pairs = zip(methods, trials, strict=False)
        return self._executor.run_trials(method.apply_to_trial(self._network, trial) for method, trial in pairs)

    def _prepare_installed(self) -> PreparedMethod:
        return PreparedMethod()

    def _prepare_webster(self) -> PreparedMethod:
        return PreparedMethod(build_webster_plan(self._network, self._workload.demand))

    def _prepare_sumo_scripts(self) -> PreparedMethod:
        return PreparedMethod(run_timing_scripts(self._site.scenario, self._site.settings.rules))

    def _prepare_sumo_actuated(self) -> PreparedMethod:
        """SUMO's own gap settings, and greens of up to 50 s."""
        plan = dict(get_installed_plan(self._network))
        for name, signal in self._network.signals.items():
            if signal.adjustable and not signal.program.is_actuated:
                limits_s = zip(signal.longest_s, plan[name].durations_s, strict=True)
                max_s = tuple(min(longest_s, max(50, installed_s)) for longest_s, installed_s in limits_s)
                plan[name] = replace(plan[name], actuation=Actuation(signal.shortest_s, max_s))
        return PreparedMethod(plan)

    def _prepare_adaptive(self) -> PreparedMethod:
        """The adaptive policy with no steering, as a field agent runs it without a daemon."""
        plan = dict(get_installed_plan(self._network))
        for name, signal in self._network.signals.items():
            if signal.adjustable and self._network.signal_models[name].lanes:
                plan[name] = replace(plan[name], adaptation=Adaptation())
        return PreparedMethod(plan)

    def _prepare_scats(self) -> PreparedMethod:
        demand, network = self._workload.demand, self._network
        periods = [rows.mean(axis=0) for rows in np.array_split(demand.flows_vph, min(3, len(demand.flows_vph)))]
        demands = [replace(demand, flows_vph=level * flows[None]) for flows in periods for level in (1, 0.7, 1.25)]
        library = [apply_actuation(network, build_webster_plan(network, each), ONLINE_COORDINATED) for each in demands]
        return PreparedMethod(policy=partial(Scats, self._problem.loads, library))

    def _prepare_maxpressure(self) -> PreparedMethod:
        grid = product((2, 5, 30), (30, 60), (20, 50), (False, True))
        methods = [PreparedMethod(None, partial(MaxPressure, self._network, *p), {"tuned": p}) for p in grid]
        return methods[int(np.argmin([result.delay_s for result in self._run_tuning_trials(methods, repeat(0))]))]

    def _train_learner(self, *, shared: bool) -> PreparedMethod:
        from graphtsc.optimizer.baselines.learners import DETECTION_RANGE_M, Episode, QLearner

        stages, pairs, curve = StageObserver(self._network, DETECTION_RANGE_M), self._problem.graph.pairs, []
        unlocked = np.array([self._network.signal_index[signal.id] for signal in stages.signals])
        neighbours = np.searchsorted(unlocked, pairs[np.isin(pairs, unlocked).all(axis=1)]) if shared else None
        learner = QLearner(stages, neighbours, 0)
        for first in range(0, self._budget.episodes, 2):
            exploration, seeds = max(0.03, 0.8 * (1 - 1.6 * first / self._budget.episodes)), (first, first + 1)
            agents = [PreparedMethod(policy=partial(learner.create_agent, exploration, seed)) for seed in seeds]
            for result in self._run_tuning_trials(agents, seeds):
                assert isinstance(result.record, Episode)
                learner.train_on_episode(result.record, 200)
                curve.append(round(result.delay_s, 1))
        return PreparedMethod(policy=learner.create_agent, notes={"training_curve": curve})

    def _run_metaheuristic(self, method: str, *, in_sumo: bool) -> PreparedMethod:
        from graphtsc.optimizer.baselines.metaheuristics import EvaluationBudget, run_metaheuristic

        problem, started_s = self._problem, time.perf_counter()
        webster, deadline_s = problem.webster_timings, started_s + self._budget.sumo_seconds

        def simulate_costs(plans: PlanBatch) -> Floats:
            results = self._run_tuning_trials(map(PreparedMethod, problem.build_plans(plans)), repeat(0))
            link_signal, size = problem.loads.link_signal, problem.graph.size
            return np.array([np.bincount(link_signal, result.link_totals[:, DELAY], size) for result in results])

        if in_sumo:
            budget = EvaluationBudget(simulate_costs, lambda _: time.perf_counter() > deadline_s, webster)
        else:
            surrogate = problem.build_surrogate(load_initial_model(self._site), webster)
            budget = EvaluationBudget(surrogate.compute_costs, lambda count: count >= EVALUATIONS, webster)
        population = SUMO_POPULATION if in_sumo else SURROGATE_POPULATION
        [plan] = problem.build_plans(run_metaheuristic(method, problem.graph, problem.ratios, budget, population, 0))
        notes = {"optimisation_s": time.perf_counter() - started_s, "evaluations": budget.evaluations}
        return PreparedMethod(plan, notes=notes)

    def _prepare_search(self) -> PreparedMethod:
        """GRAPH-TSC's search alone, on the untrained surrogate."""
        return self._run_optimizer(0)

    def _prepare_optimize(self) -> PreparedMethod:
        return self._run_optimizer(self._budget.runs)

    def _run_optimizer(self, runs: int) -> PreparedMethod:
        result = run_optimization(self._site, self._workload, runs)
        notes = {name: result.summary.get(name) for name in ("evaluations", "surrogate_error")}
        return PreparedMethod(result.plan, notes=notes | {"optimisation_s": result.summary.get("solve_s")})
