"""Keeps a UTDF file in the `tlLogic` elements of its scenario, from where it reaches the log and the export."""

import base64
import xml.etree.ElementTree as ET
import zlib

from graphtsc.adapters.sumo.program_parser import read_parameters
from graphtsc.adapters.utdf.document import MAX_BYTES, Document, format_document, parse_document
from graphtsc.networks.errors import InputError
from graphtsc.networks.signal import Program

SOURCE_PARAMETER = "graphtsc.utdf"


def embed_source(logic: ET.Element, part: Document) -> None:
    value = base64.b64encode(zlib.compress(format_document(part).encode())).decode()
    ET.SubElement(logic, "param", key=SOURCE_PARAMETER, value=value)


def extract_source(program: Program) -> Document | None:
    """The part of the UTDF file that `program` holds, or None if it was not imported from one."""
    value = read_parameters(ET.fromstring(program.definition)).get(SOURCE_PARAMETER) if program.definition else None
    if not value:
        return None
    location, decompressor = f"signal {program.signal}: param {SOURCE_PARAMETER}", zlib.decompressobj()
    try:
        text = decompressor.decompress(base64.b64decode(value), MAX_BYTES).decode()
    except (ValueError, zlib.error) as error:
        raise InputError(f"{location}: is corrupt: {error}") from None
    if not decompressor.eof:
        raise InputError(f"{location}: is truncated, or expands to more than {MAX_BYTES:,} bytes")
    return parse_document(text, location)
