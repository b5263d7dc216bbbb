"""Searches that do not use the signal graph: a genetic algorithm, a particle swarm, and a plain ant colony."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.algorithms.soo.nonconvex.pso import PSO
from pymoo.core.problem import Problem
from pymoo.operators.crossover.ux import UniformCrossover
from pymoo.operators.mutation.gauss import GaussianMutation
from pymoo.optimize import minimize

from graphtsc.networks.arrays import Floats, Ints
from graphtsc.networks.batch import PlanBatch
from graphtsc.networks.splits import assemble_plans
from graphtsc.optimizer.colony import AntColony
from graphtsc.optimizer.graph import SignalGraph
from graphtsc.optimizer.settings import SearchSettings

GREEN_RANGE, CYCLE_RANGE = 1.2, 1.0
"""The widths, in logarithms, within which greens and cycles vary about the starting plan's."""


class _BudgetExhaustedError(Exception):
    pass


class EvaluationBudget:
    """Scores plans until `is_exhausted(evaluations)` is true, and records the best."""

    def __init__(
        self, score: Callable[[PlanBatch], Floats], is_exhausted: Callable[[int], bool], start: PlanBatch
    ) -> None:
        self._score, self._is_exhausted = score, is_exhausted
        self.best, self._cost = start, np.inf
        self.evaluations = 0

    def compute_costs(self, plans: PlanBatch, signals: Ints | None = None) -> Floats:
        if self._is_exhausted(self.evaluations):
            raise _BudgetExhaustedError
        costs = self._score(plans)
        self.evaluations += len(plans)
        if (totals := costs.sum(axis=1)).min() < self._cost:
            self.best, self._cost = plans.take_rows([int(totals.argmin())]), float(totals.min())
        return costs


def run_metaheuristic(
    method: str, graph: SignalGraph, ratios: Floats, budget: EvaluationBudget, population: int, seed: int
) -> PlanBatch:
    """Each method starts from `budget.best`, which is Webster's plan, and has one cycle for each group."""
    start, layout, rng = budget.best, graph.layout, np.random.default_rng(seed)

    class TimingProblem(Problem):  # type: ignore[misc]
        def _evaluate(self, x: Floats, out: dict[str, Floats], *_: object, **__: object) -> None:
            cycles, offsets, greens = np.split(x - 0.5, [graph.group_count, graph.group_count + graph.size], axis=1)
            periods_s = start.periods_s * np.exp(CYCLE_RANGE * cycles[:, graph.group])
            green_weights = start.durations_s * np.exp(GREEN_RANGE * greens)
            plans = assemble_plans(layout, green_weights, start.offsets_s / start.periods_s + offsets, periods_s)
            out["F"] = budget.compute_costs(plans).sum(axis=1)

    size = graph.group_count + graph.size + len(layout.base_durations_s)
    initial = np.clip(0.5 + np.linspace(0, 0.2, population)[:, None] * rng.normal(size=(population, size)), 0, 1)
    with suppress(_BudgetExhaustedError):
        if method == "aco":
            elite = min(5, population)
            plain = SearchSettings(ants=population, diffusion=0, graph_walk=False, patience=100_000, elite=elite)
            AntColony(graph, ratios, budget.compute_costs, plain, rng).run_iterations(100_000)
        else:
            operators = {"crossover": UniformCrossover(), "mutation": GaussianMutation(0.15)}
            genetic = GA(population, initial, **operators, eliminate_duplicates=False)
            swarm = PSO(population, initial, w=0.7, c1=1.5, c2=1.5, adaptive=False, pertube_best=False)
            problem, algorithm = TimingProblem(n_var=size, xl=0, xu=1), genetic if method == "ga" else swarm
            minimize(problem, algorithm, ("n_gen", 10**6), seed=seed, copy_algorithm=False)
    return budget.best
