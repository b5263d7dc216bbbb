"""Writing of event logs and detector tables, in the layout that atspm reads."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from graphtsc.adapters.event_logs.detectors import PhaseDetector
from graphtsc.adapters.event_logs.layout import DETECTOR_COLUMNS, EVENT_COLUMNS
from graphtsc.adapters.exporters.tables import format_csv
from graphtsc.adapters.files import open_output, write_bytes
from graphtsc.adapters.spreadsheets import escape_formula

type EventWriter = Callable[[datetime, str, int, int], None]
"""Takes the time, the signal, the event's code and its parameter."""


@contextmanager
def open_event_log(path: Path) -> Iterator[EventWriter]:
    """Times are written as a controller's are: local, to a tenth of a second, and without a UTC offset."""
    with open_output(path) as file, io.TextIOWrapper(file, "utf-8", newline="") as text:
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(EVENT_COLUMNS)

        def write_event(time: datetime, signal: str, code: int, parameter: int) -> None:
            timestamp = f"{time:%Y-%m-%d %H:%M:%S}.{time.microsecond // 100_000}"
            writer.writerow([timestamp, escape_formula(signal), int(code), parameter])

        yield write_event


def write_detector_table(path: Path, detectors: Iterable[tuple[str, PhaseDetector, str]]) -> None:
    """Each of `detectors` comes between the ids of its signal and its SUMO lane."""
    rows = [(signal, d.phase, d.channel, d.function, d.travel_time_s, lane) for signal, d, lane in detectors]
    records = [dict(zip(DETECTOR_COLUMNS, row, strict=True)) for row in rows]
    write_bytes(path, format_csv(records, DETECTOR_COLUMNS).encode())
