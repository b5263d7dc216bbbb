"""Exports a plan as a SUMO additional file, and a plan or schedule as a timing sheet for entry into controllers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from graphtsc.adapters.exporters.sheet_builder import SchedulePeriod, build_plan_sheet, build_schedule_sheet
from graphtsc.adapters.exporters.sheet_html import render_sheet
from graphtsc.adapters.exporters.sheet_model import ADAPTIVE_NOTE, NO_CROSSINGS, Sheet, SumoCheck
from graphtsc.adapters.exporters.sheet_tables import build_sheet_tables, format_sheet_csv
from graphtsc.adapters.exporters.utdf_marker import export_utdf
from graphtsc.adapters.files import write_bytes
from graphtsc.adapters.spreadsheets import TIMING_SHEET_CATEGORY, write_workbook
from graphtsc.adapters.sumo.programs import write_plan
from graphtsc.networks.errors import InputError
from graphtsc.networks.plan import Plan, check_plan
from graphtsc.networks.roads import Network

__all__ = ["ADAPTIVE_NOTE", "NO_CROSSINGS", "SHEET_SUFFIXES", "SumoCheck", "export_plan", "export_schedule_sheet"]

type ExportFormat = Literal["sumo", "sheet", "utdf"]
SHEET_SUFFIXES = (".html", ".htm", ".csv", ".xlsx")


def export_plan(
    path: Path,
    network: Network,
    plan: Plan,
    title: str,
    begin_s: float = 0,
    *,
    sumo_check: SumoCheck,
    before: Plan | None = None,
    file_format: ExportFormat | None = None,
) -> None:
    """Without `file_format`, one of `SHEET_SUFFIXES` selects a sheet, and any other suffix SUMO XML.

    A sheet compares `plan` with `before`, by default the installed plan.
    """
    check_plan(network, plan)
    if file_format == "utdf":
        export_utdf(path, network, plan)
    elif file_format == "sheet" or (not file_format and path.suffix.lower() in SHEET_SUFFIXES):
        write_sheet(path, build_plan_sheet(network, plan, title, sumo_check, before))
    else:
        write_plan(path, network, plan, begin_s)


def export_schedule_sheet(path: Path, network: Network, periods: Sequence[SchedulePeriod], title: str) -> None:
    """Write the time-of-day table and each pattern. The suffix of `path` selects the format."""
    for period in periods:
        check_plan(network, period.plan)
    write_sheet(path, build_schedule_sheet(network, periods, title))


def write_sheet(path: Path, sheet: Sheet) -> None:
    match path.suffix.lower():
        case ".html" | ".htm":
            write_bytes(path, render_sheet(sheet).encode())
        case ".csv":
            write_bytes(path, format_sheet_csv(sheet).encode())
        case ".xlsx":
            write_workbook(path, build_sheet_tables(sheet), TIMING_SHEET_CATEGORY)
        case _:
            raise InputError(f"{path}: a timing sheet's name ends in .html, .csv or .xlsx")
