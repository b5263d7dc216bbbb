"""CSV, xlsx, JSON and XML files as streams of records, each with its position in the file."""

from collections.abc import Iterator
from pathlib import Path

from graphtsc.adapters.files import open_input
from graphtsc.adapters.readers import json_records
from graphtsc.adapters.readers.headers import find_missing_fields
from graphtsc.adapters.readers.mapper import Record
from graphtsc.adapters.readers.mapping import FieldMap, normalize_key
from graphtsc.adapters.readers.tables import LocatedRecord, TableBlock, read_csv_blocks, read_workbook_blocks
from graphtsc.adapters.readers.text import decode_file, read_chunks, read_lines
from graphtsc.adapters.readers.workbooks import is_workbook
from graphtsc.adapters.sumo import xmlfile
from graphtsc.networks.errors import InputError
from graphtsc.networks.readings import InvalidReadingError, Rejection

JSON_CHUNK_LENGTH = 1 << 14


def read_records(path: Path, mapping: FieldMap | None) -> Iterator[LocatedRecord]:
    for part in read_parts(path, mapping):
        yield from part.read_records() if isinstance(part, TableBlock) else [part]


def read_parts(path: Path, mapping: FieldMap | None) -> Iterator[TableBlock | LocatedRecord]:
    """As `read_records`, but the rows of a table stay in blocks."""
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    if kind == ".xml":
        yield from _read_xml_records(path)
        return
    if is_workbook(path):
        yield from read_workbook_blocks(path, mapping)
        return
    with open_input(path) as file:
        is_json_lines = kind in (".jsonl", ".ndjson") and not json_records.is_document(file.peek(1024))
        text = decode_file(file)
        if kind in (".json", ".jsonl", ".ndjson") and not is_json_lines:
            values = json_records.read_values(path, read_chunks(path, text, JSON_CHUNK_LENGTH))
            records = (record for value in values for record in _unpack_document(path, value, mapping))
            for number, record in enumerate(records, 1):
                yield f"object {number}", record
        elif is_json_lines:
            for number, line in enumerate(read_lines(path, text), 1):
                for item in json_records.decode_line(line):
                    yield f"line {number}", item if type(item) is Rejection else _flatten_item(item)
        else:
            yield from read_csv_blocks(path, text, mapping)


def _unpack_document(path: Path, value: object, mapping: FieldMap | None) -> Iterator[Record | Rejection]:
    """An object that is not a record itself stands for its only list of objects."""
    for item in json_records.unpack_items(value):
        record, lists = _flatten_item(item), json_records.find_object_lists(item) if item is value else {}
        if not lists or not (isinstance(record, Rejection) or find_missing_fields(record, mapping)):
            yield record
        elif len(lists) == 1:
            yield from map(_flatten_item, lists.popitem()[1])
        else:
            names = ", ".join(repr(name[:40]) for name in list(lists)[:5])
            raise InputError(f"{path}: has {len(lists)} lists of objects, {names}: keep only that of the readings")


def _flatten_item(item: object) -> Record | Rejection:
    try:
        return json_records.flatten_object(item)
    except InvalidReadingError as error:
        return error.rejection


def _read_xml_records(path: Path) -> Iterator[LocatedRecord]:
    """Each innermost element, with the attributes of its ancestors."""
    for number, top in enumerate(xmlfile.read_elements(path), 1):
        stack = [(top, dict[str, str](), 2)]
        while stack:
            element, outer, depth = stack.pop()
            if depth > json_records.MAX_DEPTH:
                raise InputError(f"{path}, element {number}: {json_records.NESTING_ERROR}")
            record = outer | {normalize_key(name): value for name, value in element.attrib.items()}
            stack += [(child, record, depth + 1) for child in reversed(element)]
            if top.tag == "interval" and not len(element) and (element is not top or len(record) > 3):
                yield f"interval {number}", record
