"""Reorders an OpenStreetMap file for netconvert."""

import xml.etree.ElementTree as ET
from pathlib import Path

from graphtsc.adapters.files import open_output
from graphtsc.adapters.sumo import xmlfile
from graphtsc.networks.errors import InputError

MAX_OBJECTS = 3_000_000


def write_sorted_osm(osm: Path, output_path: Path) -> None:
    """Write nodes, then ways, then relations. netconvert needs this order, and Overpass writes ways first."""
    if osm.suffix.lower() in (".pbf", ".bz2", ".o5m"):
        raise InputError(f"{osm}: only OSM XML is read. Convert it with: osmium cat FILE -o map.osm")
    by_tag: dict[str, list[str]] = {"node": [], "way": [], "relation": []}
    for count, element in enumerate(xmlfile.read_elements(osm)):
        if count > MAX_OBJECTS:
            raise InputError(f"{osm}: has over {MAX_OBJECTS:,} objects: export a smaller area, or only its roads")
        if element.tag == "remark" and "error" in (remark := " ".join((element.text or "").split())):
            raise InputError(f"{osm}: the export is incomplete: {remark}")
        if element.tag in by_tag:
            element.tail = "\n"
            by_tag[element.tag].append(ET.tostring(element, "unicode"))
    if not (by_tag["node"] and by_tag["way"]):
        raise InputError(f"{osm}: has no OpenStreetMap {'ways' if by_tag['node'] else 'nodes'}, and roads need both")
    with open_output(output_path) as file:
        file.write(b'<osm version="0.6">\n')
        file.writelines(text.encode() for texts in by_tag.values() for text in texts)
        file.write(b"</osm>\n")
