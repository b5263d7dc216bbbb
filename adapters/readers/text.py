"""UTF-8 text files as numbered lines, within a limit on their length."""

import io
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO

from graphtsc.networks.errors import InputError

MAX_LINE_LENGTH, BATCH_LENGTH = 4_000_000, 3_000_000
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")


def decode_file(file: IO[bytes]) -> IO[str]:
    """Invalid bytes are escaped, so that the functions below can report their position."""
    return io.TextIOWrapper(file, "utf-8-sig", errors="surrogateescape")


def read_chunks(path: Path, text: IO[str], max_length: int, line_number: int = 1) -> Iterator[tuple[int, str]]:
    """Each line with its number, in chunks of at most `max_length` characters."""
    column = 1
    for chunk in iter(partial(text.readline, max_length), ""):
        if not chunk.isascii() and (match := _ESCAPED_BYTE.search(chunk)):
            raise InputError(
                f"{path}, line {line_number}, character {column + match.start()}: "
                f"the byte 0x{ord(match[0]) & 0xFF:02X} is not UTF-8: save the file as UTF-8"
            )
        yield line_number, chunk
        line_number, column = (line_number + 1, 1) if chunk[-1] == "\n" else (line_number, column + len(chunk))


def read_lines(path: Path, text: IO[str], first_number: int = 1) -> Iterator[str]:
    for number, line in read_chunks(path, text, MAX_LINE_LENGTH, first_number):
        if len(line) == MAX_LINE_LENGTH:
            raise InputError(f"{path}, line {number}: is longer than {MAX_LINE_LENGTH:,} characters")
        yield line


def read_line_batches(path: Path, text: IO[str], first_number: int) -> Iterator[list[str]]:
    """The lines of `read_lines` without their terminators, about `BATCH_LENGTH` characters at a time."""
    while content := text.read(BATCH_LENGTH) + text.readline(MAX_LINE_LENGTH):
        lines = content.removesuffix("\n").split("\n")
        if len(lines[-1]) >= MAX_LINE_LENGTH - 1 or (not content.isascii() and _ESCAPED_BYTE.search(content)):
            list(read_lines(path, io.StringIO(content), first_number))  # Raises the error, with its position.
        yield lines
        first_number += len(lines)
