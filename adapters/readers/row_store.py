"""Readings as structured arrays in a temporary file, sorted by an external merge sort."""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MEASURES = ("count", "duration", "occupancy", "speed")
ROW = np.dtype([("time", "f8"), ("detector", "i4"), *((name, "f8") for name in MEASURES), ("offset", "i4")])
"""`time` is Unix time, `detector` an index into a list of names, and `offset` the UTC offset. NaN is "no data"."""
RUN_LENGTH, CHUNK_LENGTH, INDEX_STEP = 500_000, 250_000, 250

type Rows = NDArray[np.void]


class _Run(NamedTuple):
    """Rows that are contiguous in the file and sorted by time."""

    first_row: int
    row_count: int
    index_s: NDArray[np.float64]
    """The time of every `INDEX_STEP`th row."""
    last_s: float


class RowStore:
    def __init__(self, batches: Iterable[Rows]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._runs: list[_Run] = []
        self.row_count, self.lacks_durations = 0, False
        pending, pending_count = list[Rows](), 0
        for batch in batches:
            pending.append(batch)
            if (pending_count := pending_count + len(batch)) >= RUN_LENGTH:
                self._write_run(concatenate_rows(pending))
                pending, pending_count = [], 0
        if pending_count:
            self._write_run(concatenate_rows(pending))
        self._file.flush()

    def read_chunks(self, start_s: float = -np.inf, end_s: float = np.inf) -> Iterator[Rows]:
        """The rows from `start_s` until `end_s`, by time. Rows of one time are in one chunk, in their given order."""
        index_s = np.sort(np.concatenate([[], *(run.index_s for run in self._runs)]))
        bounds_s = np.unique(index_s[:: CHUNK_LENGTH // INDEX_STEP])
        for low_s, high_s in pairwise([start_s, *bounds_s[(start_s < bounds_s) & (bounds_s < end_s)], end_s]):
            runs = (run for run in self._runs if run.index_s[0] < high_s and run.last_s >= low_s)
            if len(rows := concatenate_rows([self._read_run(run, low_s, high_s) for run in runs])):
                yield sort_rows(rows, "time")

    def _write_run(self, rows: Rows) -> None:
        rows = sort_rows(rows, "time")
        self._file.write(rows.view(np.uint8).data)
        self._runs.append(_Run(self.row_count, len(rows), rows["time"][::INDEX_STEP].copy(), float(rows["time"][-1])))
        self.row_count += len(rows)
        self.lacks_durations |= bool(np.isnan(rows["duration"]).any())

    def _read_run(self, run: _Run, low_s: float, high_s: float) -> Rows:
        first, end = (INDEX_STEP * np.searchsorted(run.index_s, [low_s, high_s])).tolist()
        first, end = max(0, first - INDEX_STEP), min(end, run.row_count)
        content = os.pread(self._file.fileno(), (end - first) * ROW.itemsize, (run.first_row + first) * ROW.itemsize)
        rows = np.frombuffer(content, ROW)
        return rows[slice(*np.searchsorted(rows["time"], [low_s, high_s]))]


def concatenate_rows(parts: Iterable[Rows]) -> Rows:
    """Joins bytes, since NumPy concatenates structured arrays one field at a time, which is several times slower."""
    return np.frombuffer(bytearray().join(part.view(np.uint8).data for part in parts), ROW)


def sort_rows(rows: Rows, field: str) -> Rows:
    """A stable sort. It returns `rows` itself if they are in order."""
    keys = np.ascontiguousarray(rows[field])
    return rows if (keys[:-1] <= keys[1:]).all() else rows.take(np.argsort(keys, kind="stable"))
