"""A `.sumocfg`'s options. Each is passed to SUMO unless it is denied here. SUMO's metadata gives its type."""

import os
import re
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import sumo

from graphtsc.adapters.sumo import xmlfile
from graphtsc.adapters.sumo.tools import run_tool
from graphtsc.networks.errors import InputError

DENIED_SECTIONS = ("configuration", "output", "report", "traci_server", "random_number", "gui_only", "mesoscopic")
"""Signal timings are always checked in the microscopic model."""
DENIED_NAMES = re.compile(
    # Outputs and state files that SUMO lists in other sections.
    r".*\.output|device\.toc\.file|(person-)?device\.(ssm|fcd)\..*|load-state.*"
    # Set by the twin, which measures every trip, drives the signals, and decides when a run ends and on how many cores.
    r"|net-file|route-files|additional-files|begin|end|scale|device\.(emissions|tripinfo|vehroute)\..*"
    r"|keep-after-arrival|tls\.all-off|max-num-teleports|threads"
)


@dataclass(frozen=True)
class OptionMetadata:
    name: str
    section: str
    is_file: bool


@cache
def read_option_metadata(program_name: str) -> dict[str, OptionMetadata]:
    """The options of a SUMO program, by name and by every synonym."""
    metadata: dict[str, OptionMetadata] = {}
    with tempfile.TemporaryDirectory(prefix="graphtsc-") as directory:
        template = Path(directory, "template.xml")
        run_tool(program_name, "--save-template", template, input_file=template)
        for section in xmlfile.read_elements(template):
            for option in section:
                names = [option.tag, *option.get("synonymes", "").split(), *option.get("deprecated", "").split()]
                metadata |= dict.fromkeys(names, OptionMetadata(option.tag, section.tag, option.get("type") == "FILE"))
    return metadata


@dataclass(frozen=True)
class Configuration:
    path: Path
    values: dict[str, str]
    """By each option's primary name."""

    def resolve_files(self, name: str) -> list[Path]:
        """As SUMO does: a comma-separated list of percent-encoded paths, relative to the configuration."""
        parts = [unquote(part.strip(), errors="surrogateescape") for part in self.values.get(name, "").split(",")]
        if any("\0" in part for part in parts):
            raise InputError(f"{self.path}: option {name!r} has a NUL character in a path")
        return [self.path.parent / os.path.expanduser(part) for part in parts if part]  # noqa: PTH111

    def build_arguments(self, scratch_directory: Path) -> tuple[tuple[str, ...], tuple[Path, ...]]:
        """The options to pass on, and links in `scratch_directory` to the files that they name.

        Arguments name the links relative to `scratch_directory`, where SUMO runs, so they are valid on a cluster too.
        """
        arguments: list[str] = []
        links: list[Path] = []
        for name, value in self.values.items():
            option = read_option_metadata("sumo")[name]
            if option.section in DENIED_SECTIONS or DENIED_NAMES.fullmatch(name):
                continue
            parts = []
            for file in self.resolve_files(name) if option.is_file else []:
                if file.is_file():
                    links.append(scratch_directory / f"option{len(links)}.{file.name.replace(',', '_')}")
                    links[-1].unlink(missing_ok=True)
                    links[-1].symlink_to(file.resolve())
                    parts.append(links[-1].name)
                elif file.is_dir():
                    parts.append(f"{file.resolve()}/")
                else:
                    raise InputError(f"{self.path}: option {name!r} names {file}, which does not exist")
            arguments.append(f"--{name}={','.join(parts) or value}")
        return tuple(arguments), tuple(links)


def read_configuration(path: Path, files_read: set[Path]) -> Configuration:
    metadata, environment = read_option_metadata("sumo"), {"SUMO_HOME": sumo.SUMO_HOME, **os.environ}
    values = {}
    for section in xmlfile.read_elements(path, files_read):
        for option in section.iter():
            if not (value := option.get("value", option.get("v", (option.text or "").strip()))):
                continue
            if option.tag in metadata:
                values[metadata[option.tag].name] = re.sub(r"\$\{(.+?)\}", lambda m: environment.get(m[1], ""), value)
            elif section.tag not in DENIED_SECTIONS:
                raise InputError(f"{path}: SUMO has no option {option.tag!r}")
    return Configuration(path, values)


def select_arguments(arguments: tuple[str, ...], program_name: str) -> list[str]:
    """Those of SUMO's `--name=value` arguments that another of its programs accepts."""
    return [text for text in arguments if text[2:].partition("=")[0] in read_option_metadata(program_name)]
