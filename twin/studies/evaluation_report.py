"""The description of an evaluation's inputs, and its run in the log."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from graphtsc.networks.trial import ProgramFile
from graphtsc.twin.studies.evaluation import EvaluationCase

if TYPE_CHECKING:  # An evaluation that is not logged would otherwise import SQLAlchemy.
    from graphtsc.adapters.sql.database import Database


def summarize_inputs(case: EvaluationCase, seeds: Sequence[int]) -> dict[str, Any]:
    signals = case.site.network.signals
    return {
        "network": case.site.name,
        "evaluated_plan": case.label,
        "seeds": list(seeds),
        "begin_s": case.workload.begin_s,
        "end_s": case.workload.end_s,
        **case.workload.notes,
        "plan_warnings": list(case.plan.warnings) if isinstance(case.plan, ProgramFile) else [],
        "unlisted_signals": {
            name: each.program.unsupported for name, each in signals.items() if each.program.unsupported
        },
    }


def store_evaluation(database: Database, case: EvaluationCase, summary: Mapping[str, Any]) -> int | None:
    """Log a run that has no plans. Returns its id."""
    from graphtsc.twin.runtime.journal import Journal

    journal = Journal(database, case.site, "evaluate", case.label)
    journal.end_run(summary)
    return journal.run.id
