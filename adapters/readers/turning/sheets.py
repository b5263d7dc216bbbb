"""The rows of turning counts in a file, each with the titles above it."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from graphtsc.adapters.files import open_input
from graphtsc.adapters.readers.tables import MAX_TITLE_LINES, SEPARATORS
from graphtsc.adapters.readers.text import decode_file, read_lines
from graphtsc.adapters.readers.turning.columns import (
    Columns,
    HeaderError,
    Row,
    join_labels,
    parse_long_header,
    parse_wide_header,
)
from graphtsc.adapters.readers.turning.labels import NAME_LABEL, Label, parse_label
from graphtsc.adapters.readers.workbooks import is_workbook, read_worksheets
from graphtsc.networks.errors import InputError

MAX_CELLS, MAX_COLUMNS, MAX_CELL_LENGTH = 2_000_000, 2_000, 300
"""Turning counts are held in memory. Longer text in a cell is ignored."""
_NUMBER = re.compile(r"-?[\d.,\s']*\d\s?%?")
_TEXT_FORMULA = re.compile(r'^="(.*)"$')


@dataclass(frozen=True)
class CountRow:
    position: str
    intersection: tuple[str, ...]
    """The cells that name it, if the table has them."""
    keys: dict[str, str]
    """The text of its "date", "time" and "end" columns, and its other text as "label"."""
    counts: dict[Label, str]


@dataclass(eq=False)
class Section:
    """Consecutive rows of one table."""

    sheet: str
    titles: list[str]
    """The cells of the text rows between the previous section and this one."""
    columns: Columns
    previous: Section | None
    """The section above it."""
    rows: list[CountRow] = field(default_factory=list)


def read_sections(path: Path, decimal: str | None) -> dict[str, list[Section]]:
    """By worksheet. A CSV file is one worksheet without a name."""
    sections, cell_count = dict[str, list[Section]](), 0
    for name, rows in read_worksheets(path, decimal) if is_workbook(path) else [("", _read_csv_rows(path))]:
        parser = _SheetParser(name)
        for number, cells in enumerate(rows, 1):
            position = f"sheet {name!r}, row {number}" if name else f"line {number}"
            if not parser.sections and number > MAX_TITLE_LINES + 1:
                break
            if (cell_count := cell_count + len(cells) * bool(parser.sections)) > MAX_CELLS:
                raise InputError(f"{path}, {position}: turning counts are limited to {MAX_CELLS:,} cells")
            row = [_TEXT_FORMULA.sub(r"\1", cell.strip()[:MAX_CELL_LENGTH]) for cell in cells[:MAX_COLUMNS]]
            try:
                parser.parse_row(position, row)
                if parser.sections and any(cells[MAX_COLUMNS:]):
                    raise HeaderError(f"turning counts are limited to {MAX_COLUMNS:,} columns")
            except HeaderError as error:
                raise InputError(f"{path}, {position}: {error}") from None
        sections[name] = parser.sections
    return sections


def _read_csv_rows(path: Path) -> Iterator[list[str]]:
    """The separator is the one that yields the most labels of turns. A quoted heading may have line breaks."""
    with open_input(path) as file:
        lines = read_lines(path, decode_file(file))
        first_lines = list(islice(lines, MAX_TITLE_LINES + 1))

        def score_separator(separator: str) -> tuple[int, int]:
            cells = re.split(rf"{re.escape(separator)}|\n", "".join(first_lines), maxsplit=MAX_CELLS // 100)
            return sum(bool(parse_label(cell).turn) for cell in cells), len(cells)

        separator = max(SEPARATORS, key=score_separator)
        reader = csv.reader(chain(first_lines, lines), delimiter=separator, skipinitialspace=True)
        number = 1
        try:
            for cells in reader:
                if any("\n" in cell and cell.count(separator) > 2 for cell in cells):
                    raise csv.Error("a quotation mark is not closed")
                yield from [cells] + [[]] * (reader.line_num - number)  # A row for each line keeps the numbers right.
                number = reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{path}, line {number}: {error}") from None


class _SheetParser:
    def __init__(self, name: str) -> None:
        self._name, self.sections = name, list[Section]()
        self._tables: list[Columns] = []
        self._open_sections: list[Section] = []
        self._text_rows: list[Row] = []
        self._last_row: Row = []
        self._merged_cells: dict[int, str] = {}
        """The last text in the columns of intersections, dates and approaches, which a blank cell repeats."""

    def parse_row(self, position: str, row: Row) -> None:
        if not any(row):
            return
        last_row, self._last_row = self._last_row, row
        is_title = NAME_LABEL.fullmatch(next(filter(None, row)))
        has_counts = not is_title and any(self._has_counts(table, row) for table in self._tables)
        if not has_counts and (tables := parse_wide_header(row, self._text_rows[:-4:-1])):
            self._tables, self._merged_cells, self._open_sections = tables, {}, []
            return
        is_wide = bool(self._tables and self._tables[0].movements)
        if not is_wide and self._text_rows and (tables := parse_long_header(last_row, row)):
            self._tables, self._merged_cells, has_counts = tables, {}, True
            self._text_rows.pop()
        if not has_counts:
            self._text_rows.append(row)
            return
        if self._text_rows or not self._open_sections:
            self._open_sections = [self._create_section(table) for table in self._tables]
            self.sections += self._open_sections
            self._text_rows = []
        for section in self._open_sections:
            section.rows += self._read_counts(position, section.columns, row)

    def _has_counts(self, table: Columns, row: Row) -> bool:
        """A row with a time and no numbers is a period without data, not a title."""
        if table.movements:
            has_time = any(
                re.fullmatch(r"[\d:\-\s]+(?:[ap]m)?", cell, re.IGNORECASE)
                for cell in _get_cells(row, table.keys.get("time", ()))
            )
            return has_time or any(map(_NUMBER.fullmatch, _get_cells(row, table.movements)))
        has_numbers = any(map(_NUMBER.fullmatch, _get_cells(row, table.intersections)))
        return has_numbers or any(parse_label(cell).turn for cell in _get_cells(row, table.keys["movement"]))

    def _create_section(self, table: Columns) -> Section:
        """The titles of a table beside others are those above its own columns."""
        span = slice(table.first, None if table is self._tables[-1] else table.end)
        titles = [cell for row in self._text_rows for cell in row[span] if cell]
        earlier = (section for section in reversed(self.sections) if section.columns.first == table.first)
        return Section(self._name, titles, table, next(earlier, None))

    def _read_counts(self, position: str, table: Columns, row: Row) -> Iterator[CountRow]:
        def fill_cells(indices: Iterable[int]) -> list[str]:
            cells = zip(indices, _get_cells(row, indices), strict=True)
            return [cell or self._merged_cells.get(index, "") for index, cell in cells]

        names, dates, movements = (table.keys.get(kind, []) for kind in ("intersection", "date", "movement"))
        approaches = [i for i in movements if not parse_label(self._merged_cells.get(i, "")).turn]
        periods = [*table.keys.get("time", ()), *table.keys.get("end", ())] if movements else []
        keys = {kind: " ".join(_get_cells(row, table.keys.get(kind, ()))).strip() for kind in ("time", "end")}
        keys |= {
            kind: " ".join(fill_cells(table.keys.get(kind, ()))).strip()
            for kind in ("date", *keys)
            if kind == "date" or periods
        }
        keyed = {index for indices in table.keys.values() for index in indices}
        others = (i for i in range(table.first, min(table.movements or table.intersections)) if i not in keyed)
        keys["label"] = " ".join(_get_cells(row, others)).strip()
        intersection = tuple(filter(None, fill_cells(names)))
        label = join_labels([parse_label(cell) for cell in [*_get_cells(row, movements), *fill_cells(approaches)]])
        for index in (*names, *dates, *movements, *periods):
            if index < len(row) and row[index]:
                self._merged_cells[index] = row[index]
        if table.movements:
            labels = [join_labels([each, label]) for each in table.movements.values()]
            if labels[0].approach:
                counts = dict(zip(labels, _get_cells(row, table.movements), strict=True))
                yield CountRow(position, intersection, keys, counts)
        elif label.approach and label.turn:
            for name, count in zip(table.intersections.values(), _get_cells(row, table.intersections), strict=True):
                yield CountRow(position, (name,) if name else intersection, keys, {label: count})


def _get_cells(row: Row, indices: Iterable[int]) -> list[str]:
    return [row[index] if index < len(row) else "" for index in indices]
