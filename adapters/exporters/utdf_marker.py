"""Marks an exported UTDF file, so that a later export can tell it from a file that Synchro wrote."""

from pathlib import Path

from graphtsc.adapters.exporters.utdf import write_utdf
from graphtsc.adapters.files import open_input, write_bytes
from graphtsc.networks.plan import Plan
from graphtsc.networks.roads import Network

EMPTY_LINE_COUNT = 13
MARKER = b"\r\n" * (1 + EMPTY_LINE_COUNT)
"""Ends the file. UTDF has no comments, and a marker in a record could pass through Synchro into the user's files."""


def export_utdf(path: Path, network: Network, plan: Plan) -> None:
    write_utdf(path, network, plan)
    if path.is_file():  # Not a pipe or a terminal.
        write_bytes(path, _read_content(path).rstrip(b"\r\n") + MARKER)


def is_exported_utdf(path: Path) -> bool:
    content = _read_content(path)
    return content == content.rstrip(b"\r\n") + MARKER


def _read_content(path: Path) -> bytes:
    with open_input(path) as file:
        return file.read()
