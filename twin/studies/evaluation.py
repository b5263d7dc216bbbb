"""Evaluates plans in SUMO."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import batched, groupby
from pathlib import Path

from graphtsc.networks.evaluation import Evaluation
from graphtsc.networks.plan import Plan
from graphtsc.networks.timeline import DAY_S
from graphtsc.networks.trial import ProgramFile, Trial, TrialResult
from graphtsc.twin.estimation.period_selection import TimeBound, _parse_bound
from graphtsc.twin.estimation.typical_days import FIRST_WEEKEND_DAY
from graphtsc.twin.estimation.workload import Workload
from graphtsc.twin.planning.trial_executor import open_trial_executor
from graphtsc.twin.site import Site
from graphtsc.twin.studies.evaluation_builder import build_evaluation


@dataclass(frozen=True, eq=False)
class EvaluationCase:
    label: str
    site: Site
    workload: Workload
    plan: Plan | ProgramFile | None = None
    """None is the installed plan."""

    def create_trial(self, seed: int) -> Trial:
        if isinstance(self.plan, ProgramFile):
            return replace(self.workload.create_trial(None, seed), programs=self.plan, record_details=True)
        return replace(self.workload.create_trial(self.plan, seed), record_details=True)

    def build_tables(self, runs: Sequence[TrialResult]) -> Evaluation:
        return build_evaluation(self.site.network, self.workload.demand, runs)


def move_to_weekday(site: Site, workload: Workload, readings: Path, bounds: Sequence[TimeBound]) -> Workload:
    """`workload` on the day of the week of its `readings`, so that a weekly schedule runs that day's plans."""
    if days := workload.notes.get("period", {}).get("days"):
        weekday = FIRST_WEEKEND_DAY * (days == "weekend")
    else:
        recording = site.open_recording(readings)
        dates = (each for bound in bounds if isinstance(each := _parse_bound(bound, recording), datetime))
        weekday = next(dates, datetime.fromtimestamp(recording.begin_s, recording.zone)).weekday()
    shift_s = DAY_S * (weekday - workload.begin_s // DAY_S)
    return replace(workload, begin_s=workload.begin_s + shift_s, end_s=workload.end_s + shift_s)


def evaluate_cases(
    cases: Sequence[EvaluationCase], seeds: Sequence[int], on_progress: Callable[[float, str], None] = lambda *_: None
) -> dict[str, Evaluation]:
    """Run every case on the same `seeds`. Returns the tables by label."""
    runs = run_cases(cases, seeds, on_progress)
    return {case.label: case.build_tables(runs[case.label]) for case in cases}


def run_cases(
    cases: Sequence[EvaluationCase], seeds: Sequence[int], on_progress: Callable[[float, str], None]
) -> dict[str, Sequence[TrialResult]]:
    """The runs by label. Consecutive cases of one site share workers."""
    results, run_count = list[TrialResult](), len(cases) * len(seeds)
    for _, group in groupby(cases, key=lambda case: id(case.site)):
        site_cases = list(group)
        trials = [case.create_trial(seed) for case in site_cases for seed in seeds]
        with open_trial_executor(site_cases[0].site, max_workers=len(trials)) as executor:
            for job in list(map(executor.submit_trial, trials)):
                results.append(job.result())
                on_progress(len(results) / run_count, f"{len(results)} of {run_count} SUMO runs")
    return {case.label: runs for case, runs in zip(cases, batched(results, len(seeds), strict=True), strict=True)}
