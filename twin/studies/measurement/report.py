"""A measurement's output files, and its run in the log."""

from collections.abc import Sequence
from dataclasses import asdict, astuple, fields
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from graphtsc.adapters.exporters.network_map import build_network_map
from graphtsc.adapters.exporters.tables import format_csv
from graphtsc.adapters.files import write_bytes
from graphtsc.adapters.spreadsheets import HeaderRow, Table, write_workbook
from graphtsc.adapters.sql import schema
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sql.log import LogWriter
from graphtsc.networks.roads import Network
from graphtsc.twin.outputs import WORKBOOK_CATEGORIES, OutputKind
from graphtsc.twin.settings import Settings
from graphtsc.twin.studies.measurement import text
from graphtsc.twin.studies.measurement.page import render_page
from graphtsc.twin.studies.measurement.results import ComparisonRow, ExclusionRow, Measurement

OUTPUT_SUFFIXES = ".csv", ".xlsx", ".html"


def export_measurement(path: Path, result: Measurement) -> None:
    """The suffix of `path` is one of `OUTPUT_SUFFIXES`."""
    if path.suffix.lower() == ".html":
        write_bytes(path, render_page(result).encode())
    elif path.suffix.lower() == ".xlsx":
        lines = [text.describe_verdict(result), *text.describe_design(result), *result.warnings]
        tables: dict[str, Table] = {"Summary": [[line] for line in lines]}
        for name, rows in (("Overall", result.overall), ("Signals", result.signals), ("Phases", result.phases)):
            tables[name] = _build_table(ComparisonRow, rows)
        tables["Left out"] = _build_table(ExclusionRow, result.exclusions)
        write_workbook(path, tables, WORKBOOK_CATEGORIES[OutputKind.MEASUREMENT])
    else:
        records = [asdict(row) | {"source": result.source} for row in result.overall + result.signals + result.phases]
        write_bytes(path, format_csv(records, list(records[0])).encode())


def _build_table(row_type: Any, rows: Sequence[Any]) -> Table:
    return [HeaderRow(field.name for field in fields(row_type)), *map(astuple, rows)]


def store_measurement(database: Database, settings: Settings, source: str, result: Measurement) -> int | None:
    """Log a finished run that has no network. Returns its id."""
    log, now = LogWriter(database), datetime.now(UTC)
    run = log.add_row(
        schema.runs,
        site=settings.site,
        mode="measure",
        network="event logs",
        source=source,
        timezone=str(settings.zone or UTC),
        version=version("graphtsc-twin"),
        seed=settings.seed,
        **dict.fromkeys(("started_at", "seen_at", "ended_at"), now),
        settings=settings.dump_public(),
        map=build_network_map(Network({}, {}, {})),
        summary={"measurement": asdict(result)},
    )
    log.flush()
    return run.id
