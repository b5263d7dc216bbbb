"""Runs the SUMO executables of the eclipse-sumo wheel."""

import os
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

import sumo

from graphtsc.networks.errors import InputError, TwinError

SYSTEM_LIBRARIES = "libgl1 libx11-6 libxext6 libxrender1 libatomic1 libexpat1"


def get_binary_path(name: str) -> str:
    return str(Path(sumo.SUMO_HOME, "bin", name))


def build_missing_library_error(message: str) -> TwinError:
    return TwinError(f"{message}. On Debian or Ubuntu: apt-get install {SYSTEM_LIBRARIES}")


def get_comma_free_path(path: Path, temp_directory: Path) -> Path:
    """SUMO splits its file options at commas, so such a path is replaced by a symlink in `temp_directory`."""
    if "," not in str(path := path.resolve()):
        return path
    (link := Path(tempfile.mkdtemp(dir=temp_directory), path.name.replace(",", "_"))).symlink_to(path)
    return link


def run_process(command: Iterable[object], directory: Path | None = None) -> subprocess.CompletedProcess[str]:
    """Run `command` with SUMO_HOME set, and capture its output."""
    arguments, environment = list(map(str, command)), {**os.environ, "SUMO_HOME": sumo.SUMO_HOME}
    return subprocess.run(arguments, env=environment, cwd=directory, capture_output=True, text=True, errors="replace")


def run_tool(name: str, *arguments: object, input_file: Path, directory: Path | None = None) -> None:
    """Run a SUMO executable. If it fails, raise one InputError that names `input_file`."""
    process = run_process([get_binary_path(name), "--xml-validation", "never", "--no-warnings", *arguments], directory)
    if "error while loading shared libraries" in process.stderr:
        raise build_missing_library_error(process.stderr.strip())
    if process.returncode:
        lines = [line.strip() for line in process.stderr.splitlines() if line.strip() and "Quitting" not in line]
        cause = " ".join(lines[:4]) or f"it crashed with status {process.returncode}"
        raise InputError(f"{input_file}: {name} cannot use it: {cause}")
