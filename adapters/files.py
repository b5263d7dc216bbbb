"""Opening of input files, and atomic writing of output files."""

import gzip
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import IO, cast

from graphtsc.networks.errors import InputError


@contextmanager
def open_input(path: Path) -> Iterator[BufferedReader]:
    """Open a plain or `.gz` file. Read errors become an `InputError` that names it."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield cast(BufferedReader, file)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def check_writable(path: Path) -> None:
    """Call before a long computation, so that its result is not lost."""
    if path.is_dir():
        raise InputError(f"{path}: is a directory, not a file")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"{path}: its directory does not exist or is not writable")


def is_same_file(first: Path, second: Path) -> bool:
    """Through symbolic and hard links, and by name where a file does not exist yet."""
    try:
        return first.samefile(second)
    except OSError:
        return first.resolve() == second.resolve()


@contextmanager
def create_output_directory(path: Path) -> Iterator[None]:
    """Refuses a directory that has files. One that is created here is removed if the block raises."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path}: exists already and is not an empty directory")
    existed = path.exists()
    path.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        if not existed:
            shutil.rmtree(path)
        raise


@contextmanager
def open_output(path: Path) -> Iterator[IO[bytes]]:
    """A `.gz` file is compressed."""
    check_writable(path)
    is_special = path.exists() and not path.is_file()  # Such as /dev/stdout, which must not be replaced.
    target = path if is_special else path.resolve()
    temp_path = path if is_special else target.with_name(f".{path.name}.{os.getpid()}")
    try:
        with (
            temp_path.open("wb") as file,
            gzip.GzipFile("", "wb", 6, file, 0) if path.suffix == ".gz" else file as opened,
        ):
            yield cast(IO[bytes], opened)
        if not is_special:
            temp_path.replace(target)
    finally:
        if not is_special:
            temp_path.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with open_output(path) as file:
        file.write(content)
