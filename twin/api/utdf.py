"""The import of Synchro's files."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from graphtsc.twin.scenarios.synchro import UtdfImport


def import_utdf(path: Path | str, output_directory: Path | str, seed: int = 0) -> UtdfImport:
    """Write the scenario of a combined UTDF file to a new or empty directory. `seed` draws routes and departures."""
    from graphtsc.adapters.files import create_output_directory
    from graphtsc.twin.scenarios.synchro import write_utdf_scenario

    with create_output_directory(Path(output_directory)):
        return write_utdf_scenario(Path(path), Path(output_directory), seed)
