"""An evaluation's document as text, CSV and xlsx."""

from collections.abc import Mapping
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from graphtsc.adapters.exporters.tables import format_csv, format_table, sanitize_text
from graphtsc.adapters.files import write_bytes
from graphtsc.adapters.spreadsheets import EVALUATION_CATEGORY, HeaderRow, write_workbook
from graphtsc.networks.errors import InputError

type Document = Mapping[str, Any]
type Row = dict[str, Any]

TABLE_NAMES = ("network", "modes", "signals", "approaches", "movements", "corridors", "crossings")
NETWORK_COLUMNS = ("delay_s", "delay_s_ci95", "seed_count", "duration_s", "vehicles", "teleports")
KEY_COLUMNS = (
    *("table", "source", "case", "signal", "intersection", "street", "approach", "turn", "movement"),
    *("corridor", "crossing", "mode"),
)
TEXT_COLUMNS = {
    "flow_vph": ("veh/h", ".0f"),
    "delay_s": ("delay s", ".1f"),
    "level_of_service": ("LOS", ""),
    "volume_to_capacity": ("v/c", ".2f"),
    "queue_95_m": ("queue 95% m", ".0f"),
    "storage_m": ("storage m", ".0f"),
    "stops": ("stops", ".2f"),
    "travel_time_s": ("travel s", ".0f"),
    "co2_kg_h": ("CO2 kg/h", ".1f"),
}
"""Each measure's heading and format."""


def check_export_suffix(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"{path}: an evaluation's name ends in .csv or .xlsx")


def export_evaluations(path: Path, cases: Mapping[str, Document]) -> None:
    """Write the documents of `cases`, by label: a worksheet for each table, or one CSV with the column `table`."""
    check_export_suffix(path)
    tables = {
        name: [
            {"source": document["source"], "case": label} | row
            for label, document in cases.items()
            for row in _get_rows(document, name)
        ]
        for name in TABLE_NAMES
    }
    if path.suffix.lower() == ".xlsx":
        sheets = {
            name.capitalize(): [HeaderRow(rows[0]), *([row[column] for column in rows[0]] for row in rows)]
            for name, rows in tables.items()
            if rows
        }
        write_workbook(path, sheets, EVALUATION_CATEGORY)
        return
    samples = (row for name in ("movements", *TABLE_NAMES) for row in tables[name][:1])
    empty = dict.fromkeys([*KEY_COLUMNS, *(column for row in samples for column in row)])
    rows = [empty | row | {"table": name} for name, table in tables.items() for row in table]
    write_bytes(path, format_csv(rows, list(empty)).encode())


def _get_rows(document: Document, name: str) -> list[Row]:
    if name == "network":
        return [{column: document[column] for column in NETWORK_COLUMNS}]
    return list(document[name].values() if name == "modes" else document[name])


def format_evaluation(document: Document) -> str:
    """A level-of-service table for each signal, then the corridors, the modes and the network."""
    parts = []
    movements = {edge: list(rows) for edge, rows in groupby(document["movements"], itemgetter("edge"))}
    for signal in document["signals"]:
        rows = []
        for approach in (each for each in document["approaches"] if each["signal"] == signal["signal"]):
            rows.append((f"{approach['approach']} {approach['street']}", approach))
            rows += [(f"  {each['movement']}", each) for each in movements[approach["edge"]]]
        crossings = (each for each in document["crossings"] if each["signal"] == signal["signal"])
        rows += [("all vehicles", signal), *((f"walk, {each['crossing']}", each) for each in crossings)]
        parts.append(f"{sanitize_text(signal['intersection'])}\n{_format_rows('movement', rows)}")
    if corridors := document["corridors"]:
        parts.append(_format_rows("corridor", [(each["corridor"], each) for each in corridors]))
    modes = document["modes"].items()
    rows = [(name + " (wait at a crossing)" * (each["basis"] == "crossings"), each) for name, each in modes]
    parts += [_format_rows("mode", rows)] if rows else []
    count, delay = document["seed_count"], _format_cell(document, "delay_s")
    lines = [f"Simulated delay a vehicle: {delay} s, from {count} SUMO run{'s' * (count != 1)}."]
    lines += ["Every figure is simulated." + " ± is the 95% confidence interval over seeds." * (count > 1)]
    if any(each["queue_to_storage"] > 1 for each in document["movements"]):
        lines += ["! marks a queue that exceeds its storage."]
    if teleports := document["teleports"]:
        lines += [f"Warning: SUMO teleported {teleports:g} stuck vehicles in each run, so delays are understated."]
    return "\n\n".join([*parts, "\n".join(lines)])


def _format_rows(heading: str, rows: list[tuple[str, Row]]) -> str:
    columns = {name: title for name, (title, _) in TEXT_COLUMNS.items() if any(name in row for _, row in rows)}
    cells = [{heading: key} | {title: _format_cell(row, name) for name, title in columns.items()} for key, row in rows]
    return format_table(cells, [heading, *columns.values()])


def _format_cell(row: Document, name: str) -> str:
    if row.get(name) is None:
        return "-"
    text = format(row[name], TEXT_COLUMNS[name][1])
    if name == "delay_s" and row["delay_s_ci95"] is not None:
        return f"{text} ± {row['delay_s_ci95']:.1f}"
    return text + " !" * (name == "queue_95_m" and row["queue_to_storage"] > 1)
