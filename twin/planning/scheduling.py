"""Time-of-day planning: a checked plan for each period of a typical day, and only the breakpoints that pay."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import PositiveInt
from pydantic.dataclasses import dataclass as validated_dataclass

from graphtsc.adapters.readers.recording import Recording
from graphtsc.networks.errors import InputError
from graphtsc.networks.objective import DELAY
from graphtsc.networks.plan import Plan, get_installed_plan
from graphtsc.networks.timeline import DAY_S, change_plan, create_steady_timelines
from graphtsc.networks.trial import Trial
from graphtsc.twin.estimation.flow_limits import check_flow_limits
from graphtsc.twin.estimation.segmentation import Period, find_periods
from graphtsc.twin.estimation.typical_days import TypicalDay, fold_days
from graphtsc.twin.estimation.workload import Workload, estimate_typical_workload
from graphtsc.twin.planning.optimize import OptimizationResult, run_optimization
from graphtsc.twin.planning.problem import get_weights
from graphtsc.twin.planning.trial_executor import TrialExecutor, draw_seeds, open_trial_executor
from graphtsc.twin.planning.verification import AcceptanceCriteria, PlanVerifier
from graphtsc.twin.site import Site


@validated_dataclass(frozen=True)
class SchedulingParameters:
    max_run_s: PositiveInt = 3600
    """A longer period is compressed in time."""
    total_runs: PositiveInt = 64
    run_range: tuple[PositiveInt, PositiveInt] = (8, 24)
    """By default the periods share `total_runs`, and each gets a number within this range."""
    warm_up_s: PositiveInt = 300
    comparison_s: PositiveInt = 1500
    transition_s: PositiveInt = 900
    """The measured lengths of the runs that compare two plans, and of those that measure a transition."""
    extension_pairs: PositiveInt = 3
    """The most pairs of runs that check a plan on a period for which it was not made."""


SCHEDULING = SchedulingParameters()


@dataclass(frozen=True, eq=False)
class Segment:
    period: Period
    workload: Workload


@dataclass(frozen=True, eq=False)
class PlannedPeriod:
    segments: tuple[Segment, ...]
    """Consecutive. `result` is for the first, and its plan passed a check on each of the others."""
    result: OptimizationResult
    gain_veh_h: float | None = None
    """The delay that the plan saves in this period, against the plan before it. None if that is not measured."""
    transition_cost_veh_h: float | None = None

    @property
    def period(self) -> Period:
        start_s = self.segments[0].period.start_s
        duration_s = sum(segment.period.duration_s for segment in self.segments)
        return Period(0, DAY_S) if duration_s == DAY_S else Period(start_s, start_s + duration_s)


@dataclass(frozen=True, eq=False)
class DaySchedule:
    day: TypicalDay
    periods: list[PlannedPeriod]
    """Sorted by start. At other times, which have no counts, the installed plan runs."""


@dataclass(frozen=True)
class ScheduleResult:
    days: list[DaySchedule]
    summary: dict[str, Any]
    """Under the keys of `schedule --json`."""


def run_scheduling(
    site: Site, recording: Recording, runs: int | None, on_progress: Callable[[float, str], None]
) -> ScheduleResult:
    """`runs` is each period's budget. With 0, no plan is checked and every breakpoint is kept."""
    check_flow_limits(recording, site)
    days = [(day, find_periods(day.flows_vph, day.day_count)) for day in fold_days(site, recording)]
    days = [(day, list(filter(day.compute_mean_vph, periods))) for day, periods in days]
    if not (period_count := sum(len(periods) for _, periods in days)):
        raise InputError(f"{recording.path}: its readings show no traffic")
    if runs is None:
        runs = int(np.clip(SCHEDULING.total_runs // period_count, *SCHEDULING.run_range))
    schedules, done_count, run_count = list[DaySchedule](), 0, 0
    for day, periods in (each for each in days if each[1]):
        planned = []
        for period in periods:
            on_progress(done_count / period_count, f"planning {day.days} {period}")
            workload = estimate_typical_workload(site, recording, day, period, SCHEDULING.max_run_s)
            planned.append(PlannedPeriod((Segment(period, workload),), run_optimization(site, workload, runs)))
            done_count, run_count = done_count + 1, run_count + planned[-1].result.summary["sumo_runs"]
        on_progress(done_count / period_count, f"testing the breakpoints of the {day.days}")
        with open_trial_executor(site, lazy=True) as executor:
            judge = BreakpointJudge(site, executor if runs else None)
            schedules.append(DaySchedule(day, merge_periods(planned, judge.join_periods)))
            run_count += executor.run_count
    if len(schedules) == 1:
        schedules = [replace(schedules[0], day=replace(schedules[0].day, days="every day"))]
    return ScheduleResult(schedules, {"sumo_runs": run_count, "candidate_periods": period_count})


def merge_periods(
    periods: Sequence[PlannedPeriod], join: Callable[[PlannedPeriod, PlannedPeriod], list[PlannedPeriod]]
) -> list[PlannedPeriod]:
    """Pass each two adjacent periods, around the clock, to `join`, which returns them as one or as two."""

    def is_adjacent(before: PlannedPeriod, after: PlannedPeriod) -> bool:
        return before.period.end_s % DAY_S == after.period.start_s

    merged = list(periods[:1])
    for period in periods[1:]:
        merged[-1:] = join(merged[-1], period) if is_adjacent(merged[-1], period) else [merged[-1], period]
    if len(merged) > 1 and is_adjacent(merged[-1], merged[0]):
        merged = [*merged[1:-1], *join(merged[-1], merged[0])]
    return sorted(merged, key=lambda each: each.period)


class BreakpointJudge:
    """Decides in SUMO whether a change of plan saves more delay than its transition costs."""

    def __init__(self, site: Site, executor: TrialExecutor | None) -> None:
        self._site, self._executor = site, executor
        self._rng = np.random.default_rng([site.settings.seed, 17])

    def join_periods(self, before: PlannedPeriod, after: PlannedPeriod) -> list[PlannedPeriod]:
        """One period with the plan of `before`, if the change does not pay and that plan passes the check."""
        old, new = before.result.plan, after.result.plan
        joined = [replace(before, segments=before.segments + after.segments)]
        if old == new:
            return joined
        if not (executor := self._executor):
            return [before, after]
        gain_veh_h = sum(self._measure_gain(executor, segment, old, new) for segment in after.segments)
        cost_veh_h = self._measure_transition(executor, after.segments[0].workload, old, new)
        if gain_veh_h <= cost_veh_h and all(self._is_confirmed(executor, s.workload, old) for s in after.segments):
            return joined
        return [before, replace(after, gain_veh_h=round(gain_veh_h, 2), transition_cost_veh_h=round(cost_veh_h, 2))]

    def _create_trial(self, workload: Workload, measured_s: int) -> Trial:
        """The whole period's demand, compressed."""
        end_s = workload.begin_s + SCHEDULING.warm_up_s + measured_s
        demand = workload.ensemble.get_check_member(0) if workload.ensemble else workload.demand
        [seed] = draw_seeds(self._rng, 1)
        return Trial(seed, workload.begin_s, end_s, demand=demand, warm_up_s=SCHEDULING.warm_up_s)

    def _measure_gain(self, executor: TrialExecutor, segment: Segment, old: Plan, new: Plan) -> float:
        trial = self._create_trial(segment.workload, SCHEDULING.comparison_s)
        gain_veh_h = _compare_delays_veh_h(executor, replace(trial, plan=old), replace(trial, plan=new))
        return gain_veh_h * segment.period.duration_s / SCHEDULING.comparison_s

    def _measure_transition(self, executor: TrialExecutor, workload: Workload, old: Plan, new: Plan) -> float:
        """By dwell, as in the SUMO file. It is the slowest of a controller's methods to recover from."""
        trial = self._create_trial(replace(workload, ensemble=None), SCHEDULING.transition_s)
        switch_s = trial.begin_s + trial.warm_up_s
        changing = change_plan(self._site.network, create_steady_timelines(old), new, switch_s, "dwell")
        trials = replace(trial, timelines=changing), replace(trial, timelines=create_steady_timelines(new))
        return max(0.0, _compare_delays_veh_h(executor, *trials))

    def _is_confirmed(self, executor: TrialExecutor, workload: Workload, plan: Plan) -> bool:
        network, pair_count = self._site.network, SCHEDULING.extension_pairs
        if plan == get_installed_plan(network):
            return True
        seeds = draw_seeds(self._rng, pair_count)
        verifier = PlanVerifier(network, executor, workload.create_trial, seeds, workload.ensemble)
        criteria = AcceptanceCriteria(get_weights(self._site.settings), max_pairs=pair_count)
        return verifier.verify_candidate(plan, criteria, 2 * pair_count).accepted


def _compare_delays_veh_h(executor: TrialExecutor, first: Trial, second: Trial) -> float:
    """The delay of `first` less that of `second`."""
    results = executor.run_trials([first, second])
    return float(results[0].totals[DELAY] - results[1].totals[DELAY]) / 3600
