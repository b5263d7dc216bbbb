"""CSV files and worksheets as blocks of rows, which can be read by column or one record at a time."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import batched, chain, islice, repeat
from pathlib import Path
from typing import IO

from graphtsc.adapters.readers.headers import build_missing_fields_error, find_missing_fields
from graphtsc.adapters.readers.mapper import HEADINGS, Record
from graphtsc.adapters.readers.mapping import FieldMap, normalize_key
from graphtsc.adapters.readers.text import read_line_batches, read_lines
from graphtsc.adapters.readers.workbooks import read_worksheets
from graphtsc.adapters.spreadsheets import unescape_formula
from graphtsc.networks.errors import InputError
from graphtsc.networks.readings import Rejection

SEPARATORS = ",;\t|"
MAX_TITLE_LINES, MAX_BLOCK_CELLS = 50, 1_000_000
_DATE = re.compile(r"\d{1,4}[-./ ]\w{1,3}[-./ ]\d{2,4}|\d{9,14}")

LocatedRecord = tuple[str, Record | Rejection]


class MissingHeaderError(InputError):
    """No row names the fields of a reading."""


@dataclass(frozen=True)
class TableBlock:
    """Consecutive rows under one header."""

    row_label: str
    """The part of a row's position that precedes its number."""
    first_number: int
    headings: tuple[str, ...]
    fields: list[str]
    cells: list[str]
    """Row by row, with one for each heading."""
    irregular_rows: dict[int, list[str]]
    """By index, the rows with another number of cells. They are blank in `cells`."""

    @property
    def row_count(self) -> int:
        return len(self.cells) // len(self.fields)

    def get_column(self, index: int) -> list[str]:
        return self.cells[index :: len(self.fields)]

    def read_records(self, row_indices: Iterable[int] | None = None) -> Iterator[LocatedRecord]:
        """Blank rows and repeated headers are omitted."""
        width = len(self.fields)
        for index in range(self.row_count) if row_indices is None else row_indices:
            cells = self.irregular_rows.get(index) or self.cells[index * width : (index + 1) * width]
            if not (text := "".join(cells).strip()) or tuple(cells) == self.headings:
                continue
            position = f"{self.row_label} {self.first_number + index}"
            if "".join(cells[width:]).strip() or len(cells) < min(width, 3):
                yield position, Rejection("wrong number of cells", f"it has {len(cells)} cells, and the header {width}")
            else:
                values = map(unescape_formula, cells) if "'" in text else cells
                yield position, dict(zip(self.fields, values, strict=False), **{HEADINGS: self.headings})


def read_csv_blocks(path: Path, text: IO[str], mapping: FieldMap | None) -> Iterator[TableBlock]:
    first_lines = [line.rstrip("\n") for line in islice(read_lines(path, text), MAX_TITLE_LINES)]
    if not "".join(first_lines).strip():
        raise InputError(f"{path}: is empty")
    if "\0" in first_lines[0]:
        raise InputError(f"{path}: is not UTF-8 text: save it as CSV in UTF-8")
    options = [(number, line, separator) for number, line in enumerate(first_lines, 1) for separator in SEPARATORS]
    rows = ((number, split_cells(line, separator)) for number, line, separator in options)
    option_index, headings, fields = _find_header(path, "line", rows, mapping)
    (number, _, separator), width = options[option_index], len(fields)
    for lines in chain([first_lines[number:]], read_line_batches(path, text, len(first_lines) + 1)):
        for batch in batched(lines, max(1, MAX_BLOCK_CELLS // width), strict=False):
            joined = separator.join(batch)
            if '"' not in joined and set(map(str.count, batch, repeat(separator))) == {width - 1}:
                cells, irregular_rows = joined.split(separator), dict[int, list[str]]()
            else:
                cells, irregular_rows = _flatten_rows(split_lines(batch, separator), width)
            yield TableBlock("line", number + 1, headings, fields, cells, irregular_rows)
            number += len(batch)


def read_workbook_blocks(path: Path, mapping: FieldMap | None) -> Iterator[TableBlock | LocatedRecord]:
    """The tables of every worksheet that has the header. Each other worksheet is one rejection."""
    skipped, has_table = dict[str, MissingHeaderError](), False
    for name, rows in read_worksheets(path, mapping.decimal if mapping else None):
        label = f"sheet {name!r}, row"
        try:
            index, headings, fields = _find_header(path, label, enumerate(rows[:MAX_TITLE_LINES], 1), mapping)
        except MissingHeaderError as error:
            skipped[name] = error
            continue
        has_table = True
        yield TableBlock(label, index + 2, headings, fields, *_flatten_rows(rows[index + 1 :], len(fields)))
    if not has_table:
        raise next(iter(skipped.values()), InputError(f"{path}: is empty"))
    for name in skipped:
        yield f"sheet {name!r}", Rejection("sheet without a header", "no row names the columns of readings")


def split_cells(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split(separator)
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) or [""]
    except csv.Error:
        return [line]


def split_lines(lines: Sequence[str], separator: str) -> list[list[str]]:
    """A row for each line: an unbalanced quote cannot consume the following rows."""
    with suppress(csv.Error):
        if len(rows := list(csv.reader(lines, delimiter=separator, skipinitialspace=True))) == len(lines):
            return rows
    return [split_cells(line, separator) for line in lines]


def _flatten_rows(rows: list[list[str]], width: int) -> tuple[list[str], dict[int, list[str]]]:
    irregular_rows, blank_row = dict[int, list[str]](), [""] * width
    for index in [index for index, row in enumerate(rows) if len(row) != width]:
        if len(rows[index]) > width and not any(rows[index][width:]):
            rows[index] = rows[index][:width]
        else:
            irregular_rows[index], rows[index] = rows[index], blank_row
    return list(chain.from_iterable(rows)), irregular_rows


def _find_header(
    path: Path, row_label: str, rows: Iterable[tuple[int, list[str]]], mapping: FieldMap | None
) -> tuple[int, tuple[str, ...], list[str]]:
    """The first of the numbered `rows` that has the needed columns: its index, its cells and their keys."""
    candidates = []
    for index, (number, cells) in enumerate(rows):
        fields = [normalize_key(cell) for cell in cells]
        if missing := find_missing_fields(set(fields), mapping):
            candidates.append((len(missing), -sum(map(bool, fields)), number, fields))
        elif repeated := [field for field, count in Counter(fields).items() if field and count > 1]:
            raise InputError(f"{path}, {row_label} {number}: the column {repeated[0][:60]!r} is there twice")
        else:
            return index, tuple(cells), fields
    number, fields = min(candidates)[2:]
    if any(map(_DATE.match, fields)) or not any(map(str.isalpha, "".join(fields))):
        raise MissingHeaderError(
            f"{path}: the header row is missing: {row_label} {number} holds data, not column names. "
            "Add a first line that names the columns, such as time, detector and count"
        )
    raise MissingHeaderError(str(build_missing_fields_error(f"{path}, {row_label} {number}", fields, mapping)))
