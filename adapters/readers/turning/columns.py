"""The header of a table of turning counts: which columns hold movements, and which identify a row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from graphtsc.adapters.readers.turning.labels import Label, has_turn_word, is_compass_point, normalize_text, parse_label

type Row = Sequence[str]

_PERIOD = r"(?:time|period|interval|hour|\d+ min(?:ute)?s?)"
_KEY_HEADINGS = {
    "intersection": r"(?:intersection|int|signal|junction|location|site|node|tls) ?(?:id|name|no|number)?|id|name"
    r"|(?:ten )?nut(?: giao)?|(?:main|major|minor|cross|side|n s|e w|ns|ew) (?:street|st|road)|(?:street|road) ?[12ab]",
    "date": r"(?:count |survey |start )?date|day|ngay",
    "end": rf"(?:{_PERIOD} )*(?:end|ending|to|until)(?: time)?",
    "time": rf"(?:{_PERIOD} )*(?:{_PERIOD}|start|starting|begin|beginning|from|peak)(?: time)?"
    r"|date ?time|timestamp|thoi gian|gio",
    "movement": r"movement|turn|turning movement|approach|direction|dir",
    "count": r"count|volume|vol|vehicles|flow",
}
_RATE = re.compile(r"\b(?:vph|(?:veh|vehicles|pcu) (?:per )?(?:h|hr|hour))\b")
_TOTAL = re.compile(r"\b(?:totals?|sum|all|mean|average|tong)\b")


class HeaderError(ValueError):
    pass


@dataclass
class Columns:
    """One table, which spans the columns from `first` until `end`."""

    first: int
    end: int
    keys: dict[str, list[int]]
    """The columns of each kind in `_KEY_HEADINGS`."""
    movements: dict[int, Label] = field(default_factory=dict)
    """Empty if each row names its movement, and without approaches if each row names its approach."""
    intersections: dict[int, str] = field(default_factory=dict)
    """If each row names its movement: the columns of counts, each with its heading if that is an intersection."""
    streets: dict[str, list[str]] = field(default_factory=dict)
    """For each approach, the texts in the header that may name its street."""
    is_rate: bool = False
    unclear_headings: list[str] = field(default_factory=list)
    """Those that mention a turn but are not one movement, such as "Thru/Right"."""


def parse_wide_header(row: Row, above: Sequence[Row]) -> list[Columns]:
    """The tables, side by side, whose header ends in `row`. `above` has the preceding text rows, nearest first."""
    labels = {index: label for index, cell in enumerate(row) if (label := parse_label(cell)).turn}
    if len(labels) < 2:
        return []
    starts = {index: label for index, label in labels.items() if label.approach}
    if not starts:
        table = Columns(0, len(row), {}, labels)
        table.keys = _find_keys([row], table)
        labels, starts = _join_approach_row(labels, above)
        if not starts and "movement" in table.keys:
            return [table]
    tables = list[Columns]()
    for index, label in labels.items():
        if not label.approach:
            continue
        if not tables or label[:2] in (other[:2] for other in tables[-1].movements.values()):
            first = max(tables[-1].movements) + 1 if tables else 0
            tables[-1:] = [*(_end_table(table, first) for table in tables[-1:]), Columns(first, len(row), {})]
        tables[-1].movements[index] = label
    for number, table in enumerate(tables):
        table.keys = (tables[number - 1].keys if number else {}) | _find_keys([row, *above[:2]], table)
        table.keys.pop("movement", None)  # Here, a heading such as "Direction" describes its row of the header.
        table.is_rate = any(_RATE.search(normalize_text(row[index])) for index in table.movements)
        others = (row[index] for index in range(table.first, table.end) if index not in table.movements)
        table.unclear_headings = [cell for cell in others if has_turn_word(cell) and "%" not in cell]
        for index, label in starts.items():
            if table.first <= index < table.end:
                texts = [label.rest, *(cells[index] for cells in above[:3] if index < len(cells))]
                table.streets.setdefault(label.approach, []).extend(filter(None, texts))
    return tables


def _end_table(table: Columns, end: int) -> Columns:
    table.end = end
    return table


def _join_approach_row(turns: dict[int, Label], above: Sequence[Row]) -> tuple[dict[int, Label], dict[int, Label]]:
    """Each turn with its approach, and each approach by its own column. A merged cell has its text on the left."""
    for row in above[:3]:
        cells = {index: parse_label(cell) for index, cell in enumerate(row) if cell}
        if not (approaches := {index: label for index, label in cells.items() if label.approach}):
            continue
        if min(approaches) <= min(turns):
            owners = {index: cells[max(start for start in cells if start <= index)] for index in turns}
        else:  # An approach is centred over its turns, so a repeated turn starts the next one.
            groups = [dict[str, int]()]
            for index, label in turns.items():
                groups += [{}] * (label.turn in groups[-1])
                groups[-1][label.turn] = index
            spans = list(zip(groups, approaches, strict=False))
            if len(groups) != len(approaches) or any(min(group.values()) > start for group, start in spans):
                raise HeaderError("the approaches do not line up with the turns: write each above its first turn")
            owners = {index: approaches[start] for group, start in spans for index in group.values()}
        return {index: Label(owners[index].approach, label.turn) for index, label in turns.items()}, approaches
    if point := next((cell for row in above[:3] for cell in row if is_compass_point(cell)), None):
        raise HeaderError(
            f"{point!r} could be a leg or a direction of travel: write it as 'From North' or 'Northbound'"
        )
    return {}, {}


def parse_long_header(header: Row, row: Row) -> list[Columns]:
    """The table under `header`, if its first `row` names a movement."""
    labels = {
        index: label for index, cell in enumerate(row) if any((label := parse_label(cell))[:2]) and not label.rest
    }
    if not all(join_labels(list(labels.values()))[:2]):
        return []
    table = Columns(0, len(header), {})
    table.keys = _find_keys([header], table) | {"movement": list(labels)}
    used = {index for indices in table.keys.values() for index in indices}
    if "count" in table.keys or "intersection" in table.keys:
        table.intersections = dict.fromkeys(table.keys.get("count", ())[:1], "")
    else:
        headings = {index: cell for index, cell in enumerate(header) if cell and index not in used}
        table.intersections = {i: cell for i, cell in headings.items() if not _TOTAL.search(normalize_text(cell))}
    table.is_rate = any(_RATE.search(normalize_text(header[index])) for index in table.intersections)
    return [table] if table.intersections else []


def join_labels(labels: Sequence[Label]) -> Label:
    approach = next((label.approach for label in labels if label.approach), "")
    return Label(approach, next((label.turn for label in labels if label.turn), ""))


def _find_keys(rows: Sequence[Row], table: Columns) -> dict[str, list[int]]:
    """By each column's lowest heading. A row above counts only if it is a row of the header, not a title."""
    keys: dict[str, list[int]] = {}
    rows = [rows[0], *(row for row in rows[1:] if any(parse_label(cell).approach for cell in row))]
    for index in range(table.first, table.end):
        heading = next((row[index] for row in rows if index < len(row) and row[index]), "")
        text = normalize_text(re.sub(r"\(.{0,20}\)", "", heading))
        if kind := next((kind for kind, pattern in _KEY_HEADINGS.items() if re.fullmatch(pattern, text)), None):
            keys.setdefault(kind, []).append(index)
    return keys
