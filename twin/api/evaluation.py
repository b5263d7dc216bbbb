"""A plan's simulated results by movement, approach, signal, corridor and mode."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphtsc.networks.errors import InputError
from graphtsc.networks.evaluation import Evaluation
from graphtsc.twin.api import ProgressCallback, _ignore_call, _open_log
from graphtsc.twin.outputs import OutputKind

if TYPE_CHECKING:
    from graphtsc.networks.plan import Plan
    from graphtsc.twin.site import Site

DEFAULT_SEED_COUNT, MAX_SEED_COUNT = 5, 1000


@dataclass(frozen=True, kw_only=True)
class EvaluationResult(Evaluation):
    summary: dict[str, Any]
    """The document of `evaluate --json`."""


def evaluate_plan(
    site: Site,
    plan: Plan | Path | str | None = None,
    readings: Path | None = None,
    *,
    since: datetime | str | None = None,
    until: datetime | str | None = None,
    close: Sequence[str] = (),
    demand_scale: float = 1,
    seeds: int = DEFAULT_SEED_COUNT,
    output_path: Path | None = None,
    log_run: bool = False,
    on_progress: ProgressCallback = _ignore_call,
) -> EvaluationResult:
    """Simulate `plan`, or else the installed plan, on `seeds` seeds that follow the `seed` setting.

    `plan` is a result's plan, or a SUMO file of programs or a schedule. The demand is selected as in `optimize_plan`.
    `output_path` is a .csv or .xlsx file for the tables. With `log_run`, they are stored in the log as a run.
    With lane or edge ids in `close`, or a `demand_scale`, the tables are for that change. The summary adds `what_if`.
    """
    from graphtsc.adapters.exporters.evaluation import check_export_suffix, export_evaluations
    from graphtsc.adapters.sumo.plan_file import read_plan_file
    from graphtsc.networks.trial import ProgramFile
    from graphtsc.twin.estimation.period_selection import select_workload
    from graphtsc.twin.studies.evaluation import EvaluationCase, move_to_weekday, run_cases
    from graphtsc.twin.studies.evaluation_report import store_evaluation, summarize_inputs
    from graphtsc.twin.studies.what_if import SiteChange, list_cases, summarize_cases

    started_s, plan_path = time.monotonic() - site.load_s, Path(plan) if isinstance(plan, str | Path) else None
    if not 1 <= seeds <= MAX_SEED_COUNT:
        raise InputError(f"seeds must be from 1 to {MAX_SEED_COUNT}, not {seeds}")
    if output_path:
        check_export_suffix(output_path)
        site.check_output(output_path, OutputKind.EVALUATION, readings, plan_path)
    programs = read_plan_file(Path(plan), site.scenario) if isinstance(plan, str | Path) else plan
    label = plan_path.name if plan_path else "plan" if plan else "installed"
    change = SiteChange(site, close, demand_scale)
    workload = select_workload(site, readings, since, until)
    if readings and isinstance(programs, ProgramFile) and programs.is_weekly:
        workload = move_to_weekday(site, workload, readings, (since, until))
    seed_list = [(site.settings.seed + index) % 2**31 for index in range(1, seeds + 1)]
    with (
        _open_log(site.settings) if log_run else nullcontext() as database,
        change.apply_to(workload) as (changed_site, changed_workload),
    ):
        case = EvaluationCase(label, site, changed_workload, programs)
        cases = list_cases(site, workload, changed_site, changed_workload, programs) if change else [case]
        runs = run_cases(cases, seed_list, on_progress)
        evaluations = {each.label: each.build_tables(runs[each.label]) for each in cases}
        evaluation = evaluations[cases[-1].label]
        tables, summary = evaluation.to_document(), summarize_inputs(case, seed_list)
        if change:
            summary["what_if"] = summarize_cases(runs)
        if output_path:
            export_evaluations(output_path, {name: each.to_document() for name, each in evaluations.items()})
            summary["out"] = str(output_path)
        summary["wall_s"] = round(time.monotonic() - started_s, 1)
        if database:
            summary["run"] = store_evaluation(database, case, summary | {"evaluation": {"after": tables}})
    return EvaluationResult(**vars(evaluation), summary=tables | summary)
