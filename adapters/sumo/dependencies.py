"""The files that a scenario depends on, found without loading it."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from graphtsc.adapters.sumo import xmlfile
from graphtsc.adapters.sumo.configuration import read_configuration
from graphtsc.networks.errors import InputError


def list_dependencies(paths: Iterable[Path]) -> set[Path]:
    """`paths`, the scenario files that a `.sumocfg` among them names, and all that those include.

    A file that cannot be read adds only itself: the command that needs its content reports the error.
    """
    files = set(paths)
    for path in [path for path in files if path.name.lower().endswith(".sumocfg") and path.is_file()]:
        with suppress(InputError):
            configuration = read_configuration(path, files)
            for option in ("net-file", "route-files", "additional-files"):
                files.update(configuration.resolve_files(option))
    for path in [path for path in files if path.is_file()]:
        with suppress(InputError):
            xmlfile.collect_includes(path, files)
    return files
