"""Event logs in any order, partitioned on disk by signal and day so that memory does not grow with their length."""

from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from graphtsc.adapters.event_logs.layout import MAX_STANDARD_CODE, EventCode
from graphtsc.adapters.event_logs.table import SIGNAL_NAMES, build_row_error, parse_integer, parse_signal_id, read_rows
from graphtsc.adapters.event_logs.times import BIN_MS, BINS_PER_DAY, DAY_MS, MINUTE_MS, TimestampParser
from graphtsc.networks.errors import InputError

COLUMNS = (
    ("TimeStamp", "Time", "DateTime"),
    SIGNAL_NAMES,
    ("EventId", "EventCode", "Event"),
    ("Parameter", "EventParameter", "EventParam", "Param"),
)
BUFFER_EVENTS, MAX_DAY_EVENTS, MAX_UNKNOWN_SIGNALS, MAX_PARAMETER = 1_000_000, 5_000_000, 1000, 32767
MARGIN_MS = 15 * MINUTE_MS
"""Events this far outside a period or a day give the states at its ends."""
MAX_SILENCE_MS = 2 * MINUTE_MS
"""A longer time without any event from a controller is an outage. This is atspm's daytime threshold."""
MAX_UNCOVERED_MS = 30_000
"""A log that starts or stops this near the end of a bin still covers it."""

type Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Segment:
    """One controller's events between outages, in order of time."""

    times_ms: Integers
    codes: Integers
    parameters: Integers
    bins: range
    """The bins that it covers, all in one day. Bin `i` starts at `i * BIN_MS`."""


class EventStore:
    def __init__(self, directory: Path, signals: Collection[str], periods_ms: Sequence[tuple[int, int]]) -> None:
        """Keeps the events of `signals` that are in or near `periods_ms`, in files in `directory`."""
        self._directory, self._indexes = directory, {name: index for index, name in enumerate(signals)}
        self._periods_ms = periods_ms
        self._buffers: defaultdict[tuple[str, int], array[int]] = defaultdict(partial(array, "q"))
        self._days: defaultdict[str, set[int]] = defaultdict(set)
        self.bins: set[int] = set()
        """The bins in which any of the signals has an event, other than at their very start or end."""
        self.simulated_signals: set[str] = set()
        self.unknown_signals: set[str] = set()
        self.span_ms: tuple[int, int] | None = None
        """The first and last time in the logs."""

    def load_log(self, path: Path, zone: tzinfo | None, day_first: bool | None) -> None:
        parse_timestamp, times_ms = TimestampParser(zone, day_first).parse_timestamp, array("q")
        buffers, indexes = self._buffers, self._indexes
        for number, (time, device, code_text, parameter_text) in read_rows(path, COLUMNS):
            try:
                time_ms, signal = parse_timestamp(time), parse_signal_id(device)
                code, parameter = parse_integer(code_text, "EventId"), parse_integer(parameter_text, "Parameter")
            except ValueError as error:
                raise build_row_error(path, number, error) from None
            if time_ms is None:
                continue
            times_ms.append(time_ms)
            if signal not in indexes:
                if len(self.unknown_signals) < MAX_UNKNOWN_SIGNALS:
                    self.unknown_signals.add(signal)
            elif 0 <= code <= MAX_STANDARD_CODE and 0 <= parameter <= MAX_PARAMETER:
                day, day_ms = divmod(time_ms, DAY_MS)
                buffers[signal, day].append(day_ms << 32 | code << 16 | parameter)  # These integers sort by time.
            elif code == EventCode.SIMULATED:
                self.simulated_signals.add(signal)
            if len(times_ms) == BUFFER_EVENTS:
                self._flush_buffers(path, times_ms)
        self._flush_buffers(path, times_ms)

    def read_segments(self, signal: str, days: set[int] | None = None) -> Iterator[Segment]:
        """Those of `days`, counted from 1970, or else all. Duplicate events are dropped."""
        for day in sorted(self._days[signal] & days if days else self._days[signal]):
            parts = [self._read_day(signal, day + offset) + (offset * DAY_MS << 32) for offset in (-1, 0, 1)]
            packed = np.concatenate(parts)
            packed = np.unique(packed[(packed >> 32 >= -MARGIN_MS) & (packed >> 32 < DAY_MS + MARGIN_MS)])
            for part in np.split(packed, np.flatnonzero(np.diff(packed >> 32) > MAX_SILENCE_MS) + 1):
                times_ms = (part >> 32) + day * DAY_MS
                first = max(-((MAX_UNCOVERED_MS - times_ms[0]) // BIN_MS), day * BINS_PER_DAY)
                end = min((times_ms[-1] + MAX_UNCOVERED_MS) // BIN_MS, (day + 1) * BINS_PER_DAY)
                if first < end:
                    yield Segment(times_ms, part >> 16 & 0xFFFF, part & 0xFFFF, range(first, end))

    def _get_path(self, signal: str, day: int) -> Path:
        return self._directory / f"{self._indexes[signal]}.{day}"

    def _read_day(self, signal: str, day: int) -> Integers:
        return (
            np.fromfile(self._get_path(signal, day), np.int64) if day in self._days[signal] else np.zeros(0, np.int64)
        )

    def _flush_buffers(self, source: Path, times_ms: array[int]) -> None:
        """Empties `times_ms`, which holds the times of the rows since the last call."""
        if times_ms:
            extremes_ms = min(times_ms), max(times_ms), *(self.span_ms or ())
            self.span_ms = min(extremes_ms), max(extremes_ms)
            del times_ms[:]
        for (signal, day), buffer in self._buffers.items():
            packed = np.frombuffer(buffer, np.int64)
            event_ms = (packed >> 32) + day * DAY_MS
            is_kept = np.any([(event_ms >= a - MARGIN_MS) & (event_ms < b + MARGIN_MS) for a, b in self._periods_ms], 0)
            if not is_kept.any():
                continue
            self._days[signal].add(day)
            is_inside = (event_ms + MAX_UNCOVERED_MS) % BIN_MS > 2 * MAX_UNCOVERED_MS
            self.bins.update(np.unique(event_ms[is_kept & is_inside] // BIN_MS).tolist())
            with self._get_path(signal, day).open("ab") as file:
                file.write(packed[is_kept].tobytes())
                if file.tell() > MAX_DAY_EVENTS * packed.itemsize:
                    raise InputError(f"{source}: signal {signal!r} has more than {MAX_DAY_EVENTS:,} events in one day")
        self._buffers.clear()
