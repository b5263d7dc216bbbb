"""Reading SUMO's XML files a top-level element at a time, and writing them."""

import xml.etree.ElementTree as ET
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from sumolib.miscutils import parseTime

from graphtsc.adapters.files import open_input, write_bytes
from graphtsc.networks.errors import InputError

MAX_INCLUDE_DEPTH = 16
MAX_ELEMENT_DEPTH = 64
"""Counted through includes."""
MAX_REPEATED_BYTES, MIN_INCLUDE_BYTES = 10_000_000, 2_000
"""The limit on the total size of repeated includes, and the minimum size that each is counted as."""
FILE_INPUT_TAGS = ("variableSpeedSign", "calibrator")
ENTRY_TAGS = ("interval", "step", "flow", "vType", "vTypeDistribution", "tlLogic")


def read_elements(path: Path, files_read: set[Path] | None = None) -> Iterator[ET.Element]:
    """The children of a file's root. Each `<include>`, and each trigger's `file`, is replaced by its content.

    The resolved path of every file that is opened is added to `files_read`.
    """
    yield from (reader := _IncludeReader()).read_file(path, 0, 0)
    if files_read is not None:
        files_read |= reader.files_read


def has_includes(path: Path) -> bool:
    """Much faster than parsing the file."""
    with open_input(path) as file:
        return any(b"<include" in line for line in file)


def collect_includes(path: Path, files_read: set[Path]) -> None:
    """If `path` has includes, adds it and them to `files_read`."""
    if has_includes(path):
        deque(read_elements(path, files_read), maxlen=0)


@dataclass
class _IncludeReader:
    files_read: set[Path] = field(default_factory=set)
    repeated_bytes: int = 0

    def read_file(self, path: Path, include_depth: int, element_depth: int) -> Iterator[ET.Element]:
        """An included file whose root is itself one of the `ENTRY_TAGS` yields that root instead of its children."""
        if include_depth > MAX_INCLUDE_DEPTH:
            raise InputError(f"{path}: includes are nested more than {MAX_INCLUDE_DEPTH} deep")
        open_elements, directory = list[ET.Element](), path.parent
        with open_input(path) as file:
            is_repeated = (resolved_path := path.resolve()) in self.files_read
            self.files_read.add(resolved_path)
            try:
                for event, element in ET.iterparse(file, ("start", "end")):
                    if event == "start":
                        open_elements.append(element)
                        if element_depth + len(open_elements) > MAX_ELEMENT_DEPTH:
                            cause = f"element <{element.tag}> is nested more than {MAX_ELEMENT_DEPTH} deep"
                            raise InputError(f"{path}: {cause}")
                        continue
                    open_elements.pop()
                    root_is_entry = include_depth and (open_elements or [element])[0].tag in ENTRY_TAGS
                    if len(open_elements) == (0 if root_is_entry else 1):
                        for parent in open_elements:
                            del parent[0]
                        yield from self._expand_element(element, directory, include_depth + 1, element_depth)
            except ET.ParseError as error:
                raise InputError(f"{path}: not valid XML: {error}") from None
            if is_repeated:
                self.repeated_bytes += max(file.tell(), MIN_INCLUDE_BYTES)
        if self.repeated_bytes > MAX_REPEATED_BYTES:
            raise InputError(
                f"{path}: repeated includes expand to more than {MAX_REPEATED_BYTES:,} bytes, "
                f"counting at least {MIN_INCLUDE_BYTES:,} for each"
            )

    def _expand_element(
        self, element: ET.Element, directory: Path, include_depth: int, element_depth: int
    ) -> Iterator[ET.Element]:
        if element.tag == "include":
            yield from self.read_file(directory / element.get("href", ""), include_depth, element_depth)
            return
        if element.tag in FILE_INPUT_TAGS and (name := element.attrib.pop("file", "")):
            ET.SubElement(element, "include", href=name)
        if next(element.iter("include"), None) is not None:
            expanded = [self._expand_element(child, directory, include_depth, element_depth + 1) for child in element]
            element[:] = [part for parts in expanded for part in parts]
        yield element


def read_root(path: Path) -> ET.Element:
    """Without its children, for a file that is known to be valid."""
    with open_input(path) as file:
        element: ET.Element = next(ET.iterparse(file, ("start",)))[1]
    return element


def parse_seconds(text: str) -> float:
    """A SUMO time: seconds, or `[days:]hours:minutes:seconds`."""
    try:
        return float(parseTime(text))
    except ValueError, TypeError:
        raise ValueError(f"{text!r} is not a time") from None


def parse_flag(text: str) -> bool:
    """A SUMO boolean."""
    return text.lower() in ("true", "1", "yes", "on", "x", "t")


def create_element(tag: str, **attributes: object) -> ET.Element:
    return ET.Element(tag, {name: str(value) for name, value in attributes.items()})


def write_document(path: Path, tag: str, children: list[ET.Element]) -> None:
    root = ET.Element(tag)
    root.extend(children)
    ET.indent(root, "    ")
    write_bytes(path, ET.tostring(root, "utf-8", xml_declaration=True) + b"\n")
