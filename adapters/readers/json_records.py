"""JSON values as records."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import ijson

from graphtsc.adapters.readers.mapping import normalize_key
from graphtsc.networks.errors import InputError
from graphtsc.networks.readings import InvalidReadingError, Rejection

MAX_DEPTH, MAX_OBJECT_BYTES = 8, 4_000_000
NESTING_ERROR = f"it is nested more than {MAX_DEPTH} deep"
SIZE_ERROR = f"an object is larger than {MAX_OBJECT_BYTES:,} bytes"
DECODER = json.JSONDecoder(parse_constant=lambda name: None if name == "NaN" else float(name))
"""Python and pandas write a missing value as NaN."""
_CONTAINERS = (dict, list)
_VALUE_START = re.compile(r"[^,\s]")
_DOCUMENT_START = re.compile(rb'\s*(\[\s*[{\[]|(\{\s*"data"\s*:\s*\[\s*)?\{\s*[\r\n]\s*")')


def unpack_items(content: object) -> list[Any]:
    """One object, a list of them, or a notification with such a list as its "data"."""
    if type(content) is dict and type(content.get("data")) is list:
        content = content["data"]
    return content if type(content) is list else [content]


def find_object_lists(content: object, prefix: str = "", depth: int = 1) -> dict[str, list[Any]]:
    """The lists of objects in an object and in its inner objects, by their dotted names."""
    lists: dict[str, list[Any]] = {}
    for name, value in content.items() if type(content) is dict else ():
        if type(value) is dict and depth < MAX_DEPTH:
            lists |= find_object_lists(value, f"{prefix}{name}.", depth + 1)
        elif type(value) is list and value and type(value[0]) is dict:
            lists[prefix + name] = value
    return lists


def flatten_object(item: object, depth: int = 1) -> dict[str, Any]:
    """A JSON object as a record. Inner fields are named "outer.inner"; NGSI's {"value": x} is x."""
    if type(item) is not dict:
        raise InvalidReadingError("not a reading", "a reading is a JSON object")
    record = {}
    for name, value in item.items():
        if type(value) in _CONTAINERS:
            if depth == 1:
                _check_depth(value, 2)
            if type(value) is dict:
                inner = flatten_object(value, depth + 1)
                record.update({f"{normalize_key(name)}.{field}": part for field, part in inner.items()})
                value = inner.get("value", inner.get("@value"))
        record[normalize_key(name)] = value
    return record


def _check_depth(container: Any, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InvalidReadingError("nested too deep", NESTING_ERROR)
    for value in container.values() if type(container) is dict else container:
        if type(value) in _CONTAINERS:
            _check_depth(value, depth + 1)


def is_document(head: bytes) -> bool:
    """Whether a file that is named as JSON Lines starts with a list or with an object that spans lines."""
    return bool(_DOCUMENT_START.match(head.removeprefix(codecs.BOM_UTF8)))


def decode_line(line: str) -> list[object]:
    """The values on one line of a JSON Lines file, or a `Rejection` if it is malformed."""
    values, position = [], 0
    try:
        while start := _VALUE_START.search(line, position):
            value, position = DECODER.raw_decode(line, start.start())
            values += unpack_items(value)
    except RecursionError:
        return [Rejection("nested too deep", NESTING_ERROR)]
    except ValueError as error:
        return [Rejection("not JSON", getattr(error, "msg", str(error)))]
    return values


def read_values(path: Path, chunks: Iterable[tuple[int, str]]) -> Iterator[object]:
    """The values of a file, in sequence or in top-level lists. `chunks` are its text with line numbers.

    They are assembled from the parser's events because `ijson.items` has no depth limit, and its memory is quadratic
    in the depth. `use_float` also keeps ijson 3.6 from crashing on an integer of over 4,300 digits.
    """
    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events, multiple_values=True, use_float=True)
    stack: list[Any] = []
    name, line_number, list_depth, pending_bytes = "", 0, 0, 0
    try:
        for line_number, chunk in chunks:  # noqa: B007
            parser.send(encoded := chunk.encode())
            pending_bytes += len(encoded)
            for event, value in events:
                if event == "map_key":
                    name = value
                    continue
                if event == "end_map" or (event == "end_array" and stack):
                    value = stack.pop()
                elif stack or event == "start_map":
                    if is_container := event == "start_map" or event == "start_array":
                        value = {} if event == "start_map" else []
                    if stack and type(stack[-1]) is dict:
                        stack[-1][name] = value
                    elif stack:
                        stack[-1].append(value)
                    if is_container:
                        stack.append(value)
                elif event.endswith("_array"):
                    list_depth += 1 if event == "start_array" else -1
                    if list_depth > MAX_DEPTH:
                        raise ValueError(NESTING_ERROR)
                    continue
                if not stack:
                    pending_bytes = 0
                    yield value
            events.clear()
            if pending_bytes > MAX_OBJECT_BYTES:
                # A large document releases the complete objects of its list. The last one may be incomplete.
                items = next((container for container in stack if type(container) is list), [])
                if len(items) < 2 or type(items[0]) is not dict:
                    raise ValueError(SIZE_ERROR)
                yield items[:-1]
                del items[:-1]
                pending_bytes = 0
            if len(stack) > MAX_DEPTH + 2:  # A notification adds two levels. `flatten_object` applies the exact limit.
                raise ValueError(NESTING_ERROR)
        parser.close()
    except (ijson.JSONError, UnicodeError) as error:
        cause = str(error).partition("\n")[0][:100]
        if "NaN" in str(error) or "Infinity" in str(error):
            cause += " JSON has no NaN or Infinity: write null"
        raise InputError(f"{path}, line {max(line_number, 1)}: not valid JSON: {cause}") from None
    except ValueError as error:
        raise InputError(f"{path}, line {line_number}: {error}") from None
