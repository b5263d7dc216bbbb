"""A combined UTDF file as sections of records. Every cell is kept as text, so that it can be written back."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from graphtsc.adapters.files import open_input
from graphtsc.adapters.spreadsheets import escape_formula, unescape_formula
from graphtsc.networks.errors import InputError

type Row = tuple[str, list[str]]
"""A row's position in its file, and its cells."""

MAX_BYTES, MAX_COLUMNS = 50_000_000, 1000
MAX_MAGNITUDE = 1e9
SECTION_TITLES = {
    "Network": "Network Settings",
    "Nodes": "Node Data",
    "Links": "Link Data",
    "Lanes": "Lane Group Data",
    "Timeplans": "Timing Plan Settings",
    "Phases": "Phasing Data",
}
NO_NODE = -1
"""The node of the records that have no INTID, which are those of [Network]."""
_SECTION = re.compile(r"\[\s*(\w+)\s*\]")
_KEY_COLUMN = re.compile("(?:RECORD[ _-]?NAME|INT[ _-]?ID)", re.IGNORECASE)
_SEPARATOR = re.compile(_KEY_COLUMN.pattern + r'"? *([,;\t|])', re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_DECIMAL_COMMA = re.compile(r"-?\d+,(\d{1,2}|\d{4,})")
"""Three decimals could be a thousands separator."""


def normalize_name(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).upper()


@dataclass
class Record:
    name: str
    location: str
    cells: dict[str, str]
    """By normalized column name, without the empty cells."""


@dataclass
class NodeRecords:
    """The records of one INTID in one section. In [Nodes] there is one, whose name is empty."""

    records: dict[str, Record] = field(default_factory=dict)

    def get_text(self, name: str, column: str = "DATA") -> str:
        record = self.records.get(normalize_name(name))
        return record.cells.get(column, "") if record else ""

    def get_number(self, name: str, column: str = "DATA", default: float = 0, minimum: float = 0) -> float:
        if not (text := self.get_text(name, column).strip("*")):  # Synchro marks an overridden value with *.
            return default
        if not _NUMBER.fullmatch(text) or not minimum <= float(text) <= MAX_MAGNITUDE:
            raise self.build_error(name, column, f"is not a number from {minimum:g} to {MAX_MAGNITUDE:g}")
        return float(text)

    def get_integer(self, name: str, column: str = "DATA", default: int = 0, allowed: range = range(10**9)) -> int:
        value = self.get_number(name, column, default, -MAX_MAGNITUDE)
        if value != default and (value % 1 or int(value) not in allowed):
            raise self.build_error(name, column, f"is not an integer from {allowed[0]} to {allowed[-1]}")
        return int(value)

    def build_error(self, name: str, column: str, cause: str) -> InputError:
        record = self.records[normalize_name(name)]
        label = f"{record.name} {column}".strip()
        return InputError(f"{record.location}: {label}: {record.cells.get(column, '')[:40]!r} {cause}")

    def set_number(self, name: str, column: str, value: float) -> None:
        record = self.records.setdefault(normalize_name(name), Record(name, "", {}))
        record.cells[column] = f"{round(value, 3) + 0.0:.10g}"


@dataclass
class Section:
    columns: dict[str, str] = field(default_factory=dict)
    """Each heading as the file spells it, by its normalized name."""
    nodes: dict[int, NodeRecords] = field(default_factory=dict)

    def get_records(self, node: int) -> NodeRecords:
        return self.nodes.get(node) or NodeRecords()


@dataclass
class Document:
    sections: dict[str, Section] = field(default_factory=lambda: {name: Section() for name in SECTION_TITLES})

    def select_nodes(self, nodes: set[int]) -> Document:
        return Document(
            {
                name: Section(section.columns, {node: section.nodes[node] for node in nodes & section.nodes.keys()})
                for name, section in self.sections.items()
            }
        )


def read_document(path: Path) -> Document:
    with open_input(path) as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: is larger than {MAX_BYTES:,} bytes")
    try:
        return parse_document(content.decode("utf-8-sig"), str(path))
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line_number}: is not UTF-8 text: save the file as CSV in UTF-8") from None


def parse_document(text: str, source: str) -> Document:
    """A repeated section adds to the earlier one, and may override its records."""
    document, sections = Document(), list[tuple[str, list[Row]]]()
    for location, cells in _split_rows(text, source):
        if match := next(filter(None, map(_SECTION.fullmatch, cells)), None):
            sections.append((match[1].capitalize(), []))
        elif sections:
            sections[-1][1].append((location, cells))
        elif _is_header(cells):
            raise InputError(f"{location}: has no section name, such as [Lanes], above this header row")
    for name, rows in sections:
        _parse_section(document.sections.setdefault(name, Section()), rows)
    return document


def _is_header(cells: list[str]) -> bool:
    return any(map(_KEY_COLUMN.fullmatch, cells))


def _parse_section(section: Section, rows: list[Row]) -> None:
    """The rows above the header are the section's title."""
    columns, keys = list[str](), set[tuple[int, str]]()
    for location, cells in rows:
        if _is_header(cells):
            columns = list(map(normalize_name, cells))
            if repeated := [column for column, count in Counter(columns).items() if column and count > 1]:
                raise InputError(f"{location}: the column {repeated[0][:40]!r} is there twice")
            section.columns |= {column: heading for column, heading in zip(columns, cells, strict=True) if column}
        elif columns:
            node, record = _parse_record(location, columns, cells)
            records = section.nodes.setdefault(node, NodeRecords()).records
            if (node, name := normalize_name(record.name)) in keys and records[name].cells != record.cells:
                raise InputError(f"{location}: repeats the record of {records[name].location}, with other values")
            keys.add((node, name))
            records[name] = record
    if len(rows) > 1 and not columns:
        raise InputError(f"{rows[1][0]}: its section has no header row with RECORDNAME or INTID")


def _split_rows(text: str, source: str) -> Iterator[Row]:
    if not (match := _SEPARATOR.search(text)):
        raise InputError(f"{source}: is not a combined UTDF file: it has no header row such as RECORDNAME,INTID")
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=match[1], skipinitialspace=True, strict=False)
    try:
        for row in reader:
            if len(row) > MAX_COLUMNS:
                raise csv.Error(f"has more than {MAX_COLUMNS:,} columns")
            cells = [unescape_formula(cell.strip()) if cell else cell for cell in row]
            if match[1] != ",":
                cells = [cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell for cell in cells]
            if any(cells):
                if any("\n" in cell for cell in cells):
                    raise csv.Error("a quoted cell spans several lines: check the quotes above this line")
                yield f"{source}, line {reader.line_num}", cells
    except csv.Error as error:
        raise InputError(f"{source}, line {reader.line_num}: {error}") from None


def _parse_record(location: str, columns: list[str], cells: list[str]) -> tuple[int, Record]:
    values = {column: cell for column, cell in zip(columns, cells, strict=False) if cell}
    if "" in values or any(cells[len(columns) :]):
        raise InputError(f"{location}: has a cell under no column heading")
    name, node = values.pop("RECORDNAME", ""), values.pop("INTID", "")
    if "INTID" in columns and not re.fullmatch(r"\d{1,9}(\.0*)?", node):
        raise InputError(f"{location}: INTID {node[:40]!r} is not a node number")
    return int(float(node or NO_NODE)), Record(name, location, values)


def format_document(document: Document) -> str:
    writer = csv.writer(text := io.StringIO())
    for name, section in document.sections.items():
        if not section.nodes:
            continue
        writer.writerows([[f"[{name}]"], [SECTION_TITLES.get(name, name)], map(_escape_cell, section.columns.values())])
        for node in sorted(section.nodes):
            for record in section.nodes[node].records.values():
                cells = record.cells | {"RECORDNAME": record.name, "INTID": str(node)}
                writer.writerow(_escape_cell(cells.get(column, "")) for column in section.columns)
        writer.writerow([])
    return text.getvalue()


def _escape_cell(cell: str) -> str:
    return cell if not cell or _NUMBER.fullmatch(cell) else escape_formula(cell)
