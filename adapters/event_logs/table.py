"""Named columns of a CSV or Parquet file, as a stream of rows."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path

from graphtsc.adapters.files import open_input
from graphtsc.adapters.spreadsheets import unescape_formula
from graphtsc.networks.errors import InputError

SEPARATORS = ",;\t|"
MAX_TITLE_LINES, MAX_LINE_LENGTH, MAX_ID_LENGTH = 50, 100_000, 200
SIGNAL_NAMES = "DeviceId", "Device", "SignalId", "Signal", "LocationIdentifier", "Location", "Intersection"
_NUMBER = re.compile(r"[+-]?\d{1,9}([.,]0{1,2}|(\.\d+)?[eE]\+?\d+)?")  # "1.000" could be a thousand.
_FLOAT_ID = re.compile(r"\d+\.0")

type Rows = Iterator[tuple[int, tuple[str, ...]]]
type Columns = Sequence[Sequence[str]]
"""For each column, its accepted headings in order of preference."""


def read_rows(path: Path, required: Columns, optional: Columns = ()) -> Rows:
    """Each row's number, and its cells in the order of the arguments. An absent optional cell is empty."""
    return (_read_parquet_rows if _is_parquet(path) else _read_csv_rows)(path, required, optional)


def build_row_error(path: Path, number: int, cause: Exception) -> InputError:
    return InputError(f"{path}, {'row' if _is_parquet(path) else 'line'} {number}: {cause}")


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def _read_parquet_rows(path: Path, required: Columns, optional: Columns) -> Rows:
    from pyarrow import ArrowException, parquet  # type: ignore[import-untyped]

    with open_input(path) as file:
        try:
            source = parquet.ParquetFile(file, pre_buffer=False)
            indexes = _index_headings(source.schema_arrow.names)
            if missing := _list_missing_columns(indexes, required):
                raise InputError(f"{path}: has no column {', '.join(missing)}")
            selected, first_number = [_find_column(indexes, names) for names in (*required, *optional)], 1
            for batch in source.iter_batches(use_threads=False):
                columns = [
                    [""] * len(batch) if index is None else batch[index].cast("string").fill_null("").to_pylist()
                    for index in selected
                ]
                yield from enumerate(zip(*columns, strict=True), first_number)
                first_number += len(batch)
        except ArrowException as error:
            raise InputError(f"{path}: {error}") from None


def _read_csv_rows(path: Path, required: Columns, optional: Columns) -> Rows:
    with open_input(path) as file:
        lines = _read_lines(path, io.TextIOWrapper(file, "utf-8-sig"))
        first_lines = list(islice(lines, MAX_TITLE_LINES))
        header_number, separator, header = _find_header(path, first_lines, required)
        indexes = _index_headings(header)
        selected = [_find_column(indexes, names) for names in (*required, *optional)]
        select_cells = itemgetter(*(-1 if index is None else index for index in selected))
        reader = csv.reader(chain(first_lines[header_number:], lines), delimiter=separator, skipinitialspace=True)
        first_index, width = selected[0] or 0, len(header)
        try:
            for cells in reader:
                if len(cells) != width or not cells[first_index].strip():
                    if not "".join(cells).strip():
                        continue
                    if "".join(cells[width:]).strip():
                        raise csv.Error(f"has {len(cells)} cells, and the header {width}")
                    cells += [""] * width
                # Concatenated files repeat the header, perhaps with a byte order mark.
                if cells[first_index].removeprefix("\ufeff") != header[first_index]:
                    cells.append("")
                    yield header_number + reader.line_num, select_cells(cells)
        except csv.Error as error:
            raise build_row_error(path, header_number + reader.line_num, error) from None


def normalize_name(text: str) -> str:
    """Without letter case, spaces or punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).lower()))


@lru_cache(4096)
def parse_integer(text: str, column: str) -> int:
    if not _NUMBER.fullmatch(number := text.strip()) or not (value := float(number.replace(",", "."))).is_integer():
        raise ValueError(f"{column} {text[:60]!r} is not an integer")
    return int(value)


@lru_cache(4096)
def parse_signal_id(text: str) -> str:
    """A data frame may have saved 1136 as 1136.0."""
    if not 0 < len(name := text.strip()) <= MAX_ID_LENGTH:
        raise ValueError(f"DeviceId {text[:60]!r} must have 1 to {MAX_ID_LENGTH} characters")
    return name.removesuffix(".0") if _FLOAT_ID.fullmatch(name) else unescape_formula(name)


def _read_lines(path: Path, text: io.TextIOWrapper) -> Iterator[str]:
    try:
        for number, line in enumerate(iter(partial(text.readline, MAX_LINE_LENGTH), ""), 1):
            if len(line) == MAX_LINE_LENGTH:
                raise InputError(f"{path}, line {number}: is longer than {MAX_LINE_LENGTH:,} characters")
            yield line
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text: save it as CSV in UTF-8") from None


def _index_headings(header: Sequence[str]) -> dict[str, int]:
    return {normalize_name(heading): index for index, heading in reversed(list(enumerate(header)))}


def _find_column(indexes: Mapping[str, int], names: Sequence[str]) -> int | None:
    return next((indexes[name] for name in map(normalize_name, names) if name in indexes), None)


def _list_missing_columns(indexes: Mapping[str, int], required: Columns) -> list[str]:
    return [names[0] for names in required if _find_column(indexes, names) is None]


def _find_header(path: Path, lines: Sequence[str], required: Columns) -> tuple[int, str, list[str]]:
    """The first line that has the `required` columns: its number, its separator and its cells."""
    closest = [names[0] for names in required]
    for number, line in enumerate(lines, 1):
        for separator in SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if not (missing := _list_missing_columns(_index_headings(cells), required)):
                return number, separator, cells
            closest = min(closest, missing, key=len)
    if not "".join(lines).strip():
        raise InputError(f"{path}: is empty")
    expected = ", ".join(names[0] for names in required)
    raise InputError(f"{path}: has no column {', '.join(closest)}. It needs a header row with {expected}")
