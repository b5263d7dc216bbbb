"""Spreadsheet output in which text stays text: CSV cells, and xlsx workbooks."""

import io
import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from graphtsc.adapters.files import write_bytes

_FORMULA = re.compile(r"'*\s*[=+\-@]")
AUTHOR = "graphtsc-twin"
TIMING_SHEET_CATEGORY, EVALUATION_CATEGORY = "timing sheet", "evaluation"
MIN_COLUMN_WIDTH, MAX_COLUMN_WIDTH = 8, 40
MAX_PROPERTIES_BYTES = 65_536

type Cell = str | float | None
type Table = Sequence[Sequence[Cell]]


class HeaderRow(tuple[Cell, ...]):
    """A row that is written in bold."""


def escape_formula(text: str) -> str:
    """Text that already looks escaped gets a further apostrophe, so that `unescape_formula` is an exact inverse."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_formula(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def write_workbook(path: Path, tables: Mapping[str, Table], category: str) -> None:
    """Write each table as the worksheet of that name. `is_own_workbook` recognises the file by its `category`."""
    from xlsxwriter import Workbook

    with Workbook(buffer := io.BytesIO(), {"in_memory": True}) as workbook:
        workbook.set_properties({"author": AUTHOR, "category": category})
        plain = workbook.add_format({"align": "left"})
        bold = workbook.add_format({"align": "left", "bold": True, "bg_color": "#E8E8E8"})
        for name, rows in tables.items():
            worksheet, widths = workbook.add_worksheet(name), dict[int, int]()
            for row_index, row in enumerate(rows):
                for column, cell in enumerate(row):
                    _write_cell(worksheet, row_index, column, cell, bold if isinstance(row, HeaderRow) else plain)
                    widths[column] = max(widths.get(column, MIN_COLUMN_WIDTH), len(str(cell)) + 2)
            for column, width in widths.items():
                worksheet.set_column(column, column, min(width, MAX_COLUMN_WIDTH))
            worksheet.set_landscape()
    write_bytes(path, buffer.getvalue())


def _write_cell(worksheet: Any, row: int, column: int, cell: Cell, style: Any) -> None:
    if cell is None or cell == "":
        worksheet.write_blank(row, column, None, style)
    elif not isinstance(cell, str):
        worksheet.write_number(row, column, cell, style)
    elif cell.startswith("<r>") and cell.endswith("</r>"):  # `write_string` would copy it into the XML unescaped.
        worksheet.write_rich_string(row, column, cell[0], cell[1], cell[2:], style)
    else:
        worksheet.write_string(row, column, cell, style)


def is_own_workbook(path: Path, category: str) -> bool:
    """Whether `write_workbook` wrote `path` with `category`. A spreadsheet that saves it sets another last author."""
    errors = OSError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error
    with suppress(*errors), zipfile.ZipFile(path) as archive, archive.open("docProps/core.xml") as file:
        properties = file.read(MAX_PROPERTIES_BYTES)
        return all(text.encode() in properties for text in (f"lastModifiedBy>{AUTHOR}<", f"category>{category}<"))
    return False
