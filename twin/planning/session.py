"""The SUMO runs of one `optimize`: the candidates, their costs, the surrogate, and the remaining budget."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from graphtsc.networks.arrays import Floats
from graphtsc.networks.batch import PlanBatch
from graphtsc.networks.plan import Plan
from graphtsc.networks.trial import TrialResult
from graphtsc.optimizer.actuation import ActuationStyle
from graphtsc.surrogate.training_set import SurrogateParameters, TrainingSet
from graphtsc.twin.estimation.workload import Workload
from graphtsc.twin.planning.person_delay import compute_reference_costs
from graphtsc.twin.planning.problem import TimingProblem, fit_surrogate
from graphtsc.twin.planning.selection import Styles, compute_run_cost, compute_signal_costs
from graphtsc.twin.planning.trial_executor import TrialExecutor, draw_seeds


@dataclass(frozen=True, eq=False)
class Candidate:
    timings: PlanBatch
    styles: Styles
    plan: Plan
    results: list[TrialResult]


class RefinementSession:
    def __init__(
        self,
        problem: TimingProblem,
        workload: Workload,
        executor: TrialExecutor,
        rng: np.random.Generator,
        parameters: SurrogateParameters,
        on_progress: Callable[[float, str], None],
    ) -> None:
        self.problem, self.executor, self.rng, self.parameters = problem, executor, rng, parameters
        self.solve_s, self.evaluations = 0.0, 0
        self._workload, self._on_progress = workload, on_progress
        self.candidates: list[Candidate] = []
        self.fixed_styles: Styles = (ActuationStyle(),) * problem.graph.size
        """The styles under which timings are tuned. Only those of ring-barrier controllers change."""
        self.budget, self.deadline_s, self._run_time_s = 0, np.inf, 0.0
        self.unit_costs: Floats = np.zeros(3)

    @property
    def remaining_runs(self) -> int:
        """The lesser of what the budget and the deadline allow."""
        by_deadline = (self.deadline_s - time.monotonic()) / max(self._run_time_s, 1e-9)
        return int(max(0, min(self.budget - self.executor.run_count, by_deadline)))

    @property
    def modelled_candidates(self) -> list[Candidate]:
        """Those without added actuation or adaptive control, which the surrogate does not model."""
        return [candidate for candidate in self.candidates if candidate.styles == self.fixed_styles]

    def is_modelled(self, candidate: Candidate) -> bool:
        """Whether the surrogate's prediction applies to `candidate`: it adds no policy, and no controller runs free."""
        return all(style == ActuationStyle() for style in candidate.styles)

    def find_best_plan(self, reference: PlanBatch, start: PlanBatch) -> PlanBatch:
        started_s, problem = time.perf_counter(), self.problem
        result = problem.search_plans(problem.build_surrogate(self.parameters, reference), self.rng, [start])
        self.solve_s, self.evaluations = time.perf_counter() - started_s, result.evaluations
        return result.plans.take_rows([0])

    def train_model(self, *, gat: bool = True) -> None:
        training_sets, gat = [self.build_training_set()], gat or self.parameters.gat_only
        self.parameters = fit_surrogate(self.problem.settings, self.parameters, training_sets, self.rng, gat=gat)

    def get_candidate(self, timings: PlanBatch, styles: Styles | None = None) -> Candidate:
        """The known candidate with this plan, or else a new one."""
        styles = styles or self.fixed_styles
        plan = self.problem.build_styled_plan(timings, styles, self.parameters.calibration)
        return next((known for known in self.candidates if known.plan == plan), Candidate(timings, styles, plan, []))

    def run_timings(self, timings: PlanBatch) -> None:
        self.run_candidates([self.get_candidate(timings.take_rows([row])) for row in range(len(timings))])

    def run_candidates(self, candidates: Sequence[Candidate]) -> None:
        """All run on one seed, except that each repetition of a plan gets another."""
        [seed], plans, started_s = draw_seeds(self.rng, 1), [c.plan for c in candidates], time.monotonic()
        seeds = [seed - plans[:index].count(plan) for index, plan in enumerate(plans)]
        results = self.executor.run_trials(map(self._workload.create_trial, plans, seeds, strict=True))
        run_time_s = (time.monotonic() - started_s) / max(2, len(plans))
        self._run_time_s = (self._run_time_s + run_time_s) / 2 if self._run_time_s else run_time_s
        for candidate, result in zip(candidates, results, strict=True):
            candidate.results.append(result)
            if candidate not in self.candidates:
                self.candidates.append(candidate)
            if not self.unit_costs.any() or self.compute_cost(candidate) < 0.8:
                self.unit_costs = compute_reference_costs(result, self.problem.weights)
        run_count, best_s = self.executor.run_count, self.rank_candidates()[0].results[0].delay_s
        text = f"{run_count} SUMO runs; the best plan so far has {best_s:.1f} s of delay"
        self._on_progress(run_count / (run_count + self.remaining_runs), text)

    def compute_cost(self, candidate: Candidate) -> float:
        return compute_run_cost(candidate.results, self.unit_costs, self.problem.weights.occupancies)

    def compute_signal_costs(self, candidates: Sequence[Candidate]) -> Floats:
        """Candidates by signals."""
        runs = [candidate.results for candidate in candidates]
        return compute_signal_costs(self.problem.network, runs, self.unit_costs, self.problem.persons.link_factors)

    def rank_candidates(self) -> list[Candidate]:
        return sorted(self.candidates, key=self.compute_cost)

    def build_training_set(self) -> TrainingSet:
        fixed = self.modelled_candidates
        timings = PlanBatch.concatenate([c.timings for c in fixed for _ in c.results])
        return TrainingSet.from_results(self.problem.model, timings, [result for c in fixed for result in c.results])
