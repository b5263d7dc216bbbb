"""The planning and retraining jobs, and the surrogate that they share."""

from collections import deque
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial

from graphtsc.adapters.sql import schema
from graphtsc.adapters.workers import WorkerPool
from graphtsc.networks.errors import TwinError
from graphtsc.surrogate.storage import hash_network, serialize_model
from graphtsc.surrogate.training_set import SurrogateParameters
from graphtsc.twin.planning.parameters import REPLANNING, TRAINING
from graphtsc.twin.planning.plan_optimizer import PlanOptimizer, SimulatedPlans
from graphtsc.twin.planning.replanning import PlanningDecision, PlanningRequest, run_replanning
from graphtsc.twin.planning.training import RetrainingRequest, RetrainingRound, collect_check_runs, run_retraining
from graphtsc.twin.planning.trial_executor import TrialExecutor
from graphtsc.twin.runtime.frames import FrameProcessor
from graphtsc.twin.runtime.jobs import Job, JobScheduler
from graphtsc.twin.runtime.journal import Journal
from graphtsc.twin.site import Site
from graphtsc.twin.supervisor.effects import StartPlanning
from graphtsc.twin.supervisor.events import Event, JobFailed, PlanChecked, RetrainingFinished
from graphtsc.twin.supervisor.states import JobKind


class OptimizationJobs:
    _round: RetrainingRound

    def __init__(
        self,
        site: Site,
        optimizer: WorkerPool[PlanOptimizer],
        simulator: TrialExecutor,
        scheduler: JobScheduler,
        journal: Journal,
        parameters: SurrogateParameters,
    ) -> None:
        self._network, self._scheduler, self._journal, self.parameters = site.network, scheduler, journal, parameters
        self._run_planning = partial(run_replanning, site, optimizer, simulator)
        self._run_retraining = partial(run_retraining, optimizer, simulator, site.settings.seed)
        self._history: deque[SimulatedPlans] = deque(maxlen=TRAINING.history_rounds)
        self._check_runs: deque[SimulatedPlans] = deque(maxlen=TRAINING.history_pairs)
        self._new_pair_count = 0
        self._planning: Job[PlanningDecision] | None = None
        self._retraining: Job[RetrainingRound] | None = None

    def start_planning(self, source: FrameProcessor, effect: StartPlanning) -> None:
        twins = source.synchronizer.twins
        request = PlanningRequest(
            twins.take_snapshot(),
            source.forecaster.forecast_ensemble(self._journal.clock.to_datetime(twins.now_s), is_for_plan=True),
            self.parameters,
            effect.fixed_signals,
            twins.running_vehicles,
            effect.min_gain,
            effect.is_estimate_usable,
        )
        self._planning = self._scheduler.start_job(partial(self._run_planning, request), request.due_s)

    def start_retraining(self, source: FrameProcessor) -> None:
        twins = source.synchronizer.twins
        demand = source.forecaster.forecast_ensemble(self._journal.clock.to_datetime(twins.now_s)).get_check_member(0)
        history = [*self._check_runs, *self._history]
        request = RetrainingRequest(
            twins.now_s, demand, twins.plan, self.parameters, history, twins.running_vehicles, self._new_pair_count
        )
        self._new_pair_count = 0
        self._retraining = self._scheduler.start_job(partial(self._run_retraining, request), request.due_s)

    def collect_results(self, now: datetime, now_s: int, keep_waiting: Callable[[], bool]) -> Iterator[Event]:
        if (retraining := self._retraining) and retraining.is_ready(now_s, keep_waiting):
            self._retraining = None
            if error := retraining.future.exception():
                yield make_failure(now, JobKind.RETRAINING, error)
            else:
                self._round = retraining.future.result()
                result = self._round.result
                yield RetrainingFinished(
                    now, result.errors_before.links, result.errors_after.links, result.difference_se
                )
        if (planning := self._planning) and planning.is_ready(now_s, keep_waiting):
            self._planning = None
            if error := planning.future.exception():
                yield make_failure(now, JobKind.PLANNING, error)
            else:
                pairs = collect_check_runs(self._network, decision := planning.future.result())
                self._check_runs += pairs
                self._new_pair_count += len(pairs)
                yield self._make_check_event(now, now_s, decision)

    def store_retraining(self, time: datetime, *, is_promoted: bool) -> None:
        journal, result = self._journal, self._round.result
        before, after = result.errors_before, result.errors_after
        self._history.append(self._round.runs)
        if is_promoted:
            self.parameters = result.parameters
            journal.store_model(hash_network(self._network), serialize_model(result.parameters, self._network))
        journal.counts["retrainings"] += 1
        journal.add_row(
            schema.retrainings,
            time=time,
            model_version=self.parameters.version,
            sumo_runs=len(self._round.runs.plans),
            promoted=is_promoted,
            error_before=before.links,
            error_after=after.links,
            wall_s=self._round.wall_s,
        )
        outcome = f"model {self.parameters.version} {'promoted' if is_promoted else 'kept'}"
        errors = f"error on held-out runs {before.links:.1%}, new {after.links:.1%}"
        errors += f" by link; {before.network:.1%}, new {after.network:.1%} for the network"
        journal.log_event(time, "retraining", f"{outcome}: {errors}")

    def _make_check_event(self, now: datetime, now_s: int, decision: PlanningDecision) -> PlanChecked:
        request, verdict = decision.request, decision.verdict
        if not self._journal.has_corridors:
            self._journal.store_corridors(request.ensemble.search)
        measurements: dict[str, object] = {
            "model_version": request.parameters.version,
            "demand_vph": request.ensemble.search.total_vph,
            "predicted_gain": decision.predicted_gain,
            "solve_s": decision.solve_s,
            "response_s": decision.wall_s,
        }
        if verdict:
            measurements |= verdict.to_columns()
        return PlanChecked(
            now,
            decision.plan,
            request.running_plan,
            is_accepted=bool(verdict and verdict.accepted),
            reason=decision.reason,
            is_outdated=now_s - request.snapshot.time_s > REPLANNING.horizon_s,
            gain=verdict.gain if verdict else 0,
            measurements=measurements,
        )


def make_failure(time: datetime, kind: JobKind, error: BaseException) -> JobFailed:
    return JobFailed(
        time, kind, (str(error) if isinstance(error, TwinError) else f"{type(error).__name__}: {error}")[:500]
    )
