"""Writing of readings as CSV in the default format."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path

from graphtsc.adapters.files import open_output
from graphtsc.adapters.readers.messages import FIELDS
from graphtsc.adapters.spreadsheets import escape_formula
from graphtsc.networks.readings import Reading


def write_readings(path: Path, readings: Iterable[Reading]) -> None:
    with open_output(path) as file, io.TextIOWrapper(file, "utf-8", newline="") as text:
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(FIELDS)
        for reading in readings:
            numbers = ("" if value is None else f"{value:g}" for value in reading[2:])
            writer.writerow([reading.time.isoformat(), escape_formula(reading.detector), *numbers])
