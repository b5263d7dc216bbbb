"""The worksheets of an xlsx file, as rows of text."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from functools import reduce
from pathlib import Path

from graphtsc.adapters.files import open_input
from graphtsc.networks.errors import InputError

MAX_WORKBOOK_BYTES, MAX_SHEET_CELLS = 100_000_000, 5_000_000
"""The limits on a workbook's uncompressed size, and on the area from A1 to a worksheet's last row and column."""
_FILLED_CELL = re.compile(rb"""<(?:\w{1,20}:)?c\s[^<>]{0,200}?\br=["']([A-Za-z]{1,7})(\d{1,10})["'][^<>]*(?<!/)>""")


def is_workbook(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith((".xlsx", ".xlsm"))


def read_worksheets(path: Path, decimal: str | None = None) -> Iterator[tuple[str, list[list[str]]]]:
    """The name and rows of each visible worksheet that has content. Numbers get the `decimal` separator."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with open_input(path) as file:
        content = file.read(MAX_WORKBOOK_BYTES + 1)
    try:
        _check_size(path, content)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for sheet in workbook.sheets_metadata:
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible:
                rows = workbook.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(skip_empty_area=False)
                if rows:
                    yield sheet.name, [[_format_cell(cell, decimal or ".") for cell in row] for row in rows]
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path}: is not an xlsx workbook, or is damaged or encrypted: {error}") from None


def _check_size(path: Path, content: bytes) -> None:
    """calamine allocates a worksheet's whole area, so one distant cell in a small file could exhaust the memory."""
    advice = "save the readings as CSV, which has no limit"
    size_error = InputError(f"{path}: is larger than {MAX_WORKBOOK_BYTES:,} bytes when uncompressed: {advice}")
    if len(content) > MAX_WORKBOOK_BYTES:
        raise size_error
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise size_error
        for member in archive.infolist():
            columns, row_count = set[bytes](), 0
            for match in _FILLED_CELL.finditer(archive.read(member)):
                columns.add(match[1])
                row_count = max(row_count, int(match[2]))
            width = max((reduce(lambda n, letter: 26 * n + letter % 32, column, 0) for column in columns), default=0)
            if row_count * width > MAX_SHEET_CELLS:
                raise InputError(
                    f"{path}: {member.filename} spans {row_count:,} rows and {width:,} columns, which is more than "
                    f"{MAX_SHEET_CELLS:,} cells: delete distant cells, or {advice}"
                )


def _format_cell(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        # Three decimal places would be ambiguous with a thousands separator.
        text = str(int(cell)) if cell.is_integer() else re.sub(r"(\.\d{3})$", r"\g<1>0", repr(cell))
        return text.replace(".", decimal)
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}" + (f":{seconds:02}" if seconds else "")
    if isinstance(cell, time):
        return cell.isoformat("auto" if cell.second or cell.microsecond else "minutes")
    return cell.isoformat(" ") if isinstance(cell, datetime) else str(cell)
