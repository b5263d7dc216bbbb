"""Records as JSON, CSV and aligned text."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from graphtsc.adapters.spreadsheets import escape_formula
from graphtsc.networks.signal import Adaptation

if TYPE_CHECKING:  # Commands that use no log would otherwise import SQLAlchemy.
    from graphtsc.adapters.sql.history import Record

MAX_LISTED_APPROACHES = 5
Rows = Sequence[Mapping[str, Any]]


def format_json(value: object) -> str:
    return json.dumps(value, default=lambda item: item.isoformat() if isinstance(item, datetime) else item.tolist())


def format_csv(rows: Rows, columns: Sequence[str]) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n", quoting=csv.QUOTE_MINIMAL)
    writer.writerows([columns, *([_escape_csv_cell(row[column]) for column in columns] for row in rows)])
    return text.getvalue()


def _escape_csv_cell(value: object) -> object:
    if isinstance(value, str | list):
        return escape_formula(format_value(value))
    return value.isoformat() if isinstance(value, datetime) else value


def sanitize_text(text: str) -> str:
    """Replace non-printable characters with spaces, so that user text cannot send escape codes to a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def format_value(value: object, column: str = "") -> str:
    if value is None:
        return "-"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.1%}" if "gain" in column or "geh" in column else f"{round(value, 1):g}"
    return " ".join(map(format_value, value)) if isinstance(value, list | tuple) else sanitize_text(str(value))


def format_table(rows: Rows, columns: Sequence[str]) -> str:
    header = [column.replace("_", " ") for column in columns]
    cells = [header, *([format_value(row.get(column), column) for column in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in cells)


def format_sequence(sequence: Sequence[Sequence[Sequence[object]]]) -> str:
    """Phases by barrier group and ring, as "1 2 | 3 4 / 5 6 | 7 8": "|" is a barrier, and "/" separates the rings."""
    rings = zip_longest(*sequence, fillvalue=())
    return " / ".join(" | ".join(" ".join(map(str, phases)) or "-" for phases in ring) for ring in rings)


def format_worst_approaches(approaches: Sequence[Record]) -> str:
    worse = [approach for approach in approaches if approach["after_s"] > approach["before_s"]][:MAX_LISTED_APPROACHES]
    table = format_table(worse, ["signal", "edge", "flow_vph", "before_s", "after_s"])
    return f"Approaches with the largest delay increase:\n{table}" if worse else "No approach's delay increases."


def describe_steering(adaptation: Adaptation) -> str:
    if adaptation == Adaptation():
        return "no steering"
    parts = [f"plan weight {adaptation.plan_weight:g}", f"change cost {adaptation.change_cost_s:g} s"]
    parts += [f"{sum(adaptation.flows_vph):,.0f} veh/h"] if adaptation.flows_vph else []
    for name, values in (("prices", adaptation.prices), ("saturation factors", adaptation.saturation_factors)):
        parts += [f"{name} {min(values):g} to {max(values):g}"] if set(values) - {1} else []
    return ", ".join(parts)
