"""An optimised plan as a table, or as a file."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphtsc.twin.outputs import OutputKind

if TYPE_CHECKING:
    from graphtsc.adapters.exporters.timing_sheet import ExportFormat
    from graphtsc.twin.planning.optimize import OptimizationResult
    from graphtsc.twin.site import Site


def list_timings(site: Site, result: OptimizationResult) -> list[dict[str, Any]]:
    """A row for each phase, with the columns of the CSV timing sheet."""
    from graphtsc.adapters.exporters.sheet_builder import build_plan_sheet
    from graphtsc.adapters.exporters.sheet_tables import list_sheet_rows
    from graphtsc.twin.studies.optimization_report import get_sumo_check

    return list_sheet_rows(build_plan_sheet(site.network, result.plan, site.name, get_sumo_check(result)))


def export_result(
    site: Site, result: OptimizationResult, path: Path | str, file_format: ExportFormat | None = None
) -> None:
    """Write the plan as `plans export` does, without the log."""
    from graphtsc.adapters.exporters.timing_sheet import export_plan
    from graphtsc.twin.studies.optimization_report import get_sumo_check

    site.check_output(path := Path(path), OutputKind.PLAN)
    check, begin_s = get_sumo_check(result), site.scenario.begin_s
    export_plan(path, site.network, result.plan, site.name, begin_s, sumo_check=check, file_format=file_format)
