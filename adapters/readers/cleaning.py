"""Inference of durations, and removal of duplicates and wrong clocks, so that every command uses the same readings.

Each function takes a recording's chunks in order of time.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, tzinfo
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from graphtsc.adapters.readers.row_store import ROW, Rows, RowStore, concatenate_rows, sort_rows
from graphtsc.networks.arrays import Floats
from graphtsc.networks.readings import MAX_GAP_S, MAX_INTERVAL_S, InvalidReadingError, Rejections

MAX_CONFLICT_SHARE = 0.1
"""A file with more conflicting rows is refused: it probably merges lanes, directions or vehicle classes."""
CLOCK_TOLERANCE_S = 300


def find_modal_gaps_s(chunks: Iterable[Rows], detector_count: int) -> Floats | None:
    """The mode of each detector's gaps between readings, or the most frequent gap if it has few. None without gaps."""
    last_s, counts = np.full(detector_count, np.nan), Counter[int]()
    for rows in chunks:
        gaps_s = np.round(rows["time"] - _shift_by_detector(rows, rows["time"], last_s))
        keys = rows["detector"] * float(MAX_INTERVAL_S + 1) + gaps_s
        keys, key_counts = np.unique(keys[(gaps_s >= 1) & (gaps_s <= MAX_INTERVAL_S)].astype(int), return_counts=True)
        counts.update(dict(zip(keys.tolist(), key_counts.tolist(), strict=True)))
    gaps = [(count, *divmod(key, MAX_INTERVAL_S + 1)) for key, count in counts.items()]
    if not (gaps := sorted(gaps, key=lambda gap: (gap[0], -gap[2]))):
        return None
    modes_s = np.full(detector_count, float(gaps[-1][2]))
    for count, detector, gap_s in gaps:
        if count > 2:
            modes_s[detector] = gap_s
    return modes_s


def _shift_by_detector(rows: Rows, values: Floats, last_values: Floats) -> Floats:
    """For each row, the value of its detector's previous row. `last_values` carries them to the next chunk."""
    order = np.argsort(rows["detector"], kind="stable")
    detectors, values = rows["detector"][order], values[order]
    is_first = np.diff(detectors, prepend=-1) > 0
    shifted, result, is_last = np.roll(values, 1), np.empty(len(rows)), np.roll(is_first, -1)
    shifted[is_first] = last_values[detectors[is_first]]
    last_values[detectors[is_last]], result[order] = values[is_last], shifted
    return result


def remove_duplicates(
    chunks: Iterable[Rows], names: Sequence[str], zone: tzinfo, rejections: Rejections
) -> Iterator[Rows]:
    """Keeps one of equal readings, the earlier of overlapping ones, and none of those whose counts conflict."""

    def describe_row(row: np.void) -> str:
        return f"{names[row['detector']]!r} at {_format_time(row['time'], zone)}"

    def remove_rows(rows: Rows, is_duplicate: Any) -> Rows:
        details = (f"{describe_row(row)} covers a time that this detector has reported" for row in rows[is_duplicate])
        rejections.add_rejections("duplicate", int(is_duplicate.sum()), details)
        return rows.compress(~is_duplicate) if is_duplicate.any() else rows

    last_rows, row_count = np.empty(0, ROW), 0
    for chunk in chunks:
        row_count += len(chunk)
        rows = sort_rows(concatenate_rows([last_rows, chunk]), "detector")
        is_first = (np.diff(rows["detector"], prepend=-1) > 0) | (np.diff(rows["time"], prepend=-np.inf) != 0)
        if not is_first.all():
            groups, starts = np.cumsum(is_first) - 1, np.flatnonzero(is_first)
            tied = np.flatnonzero(~is_first | ~np.roll(is_first, -1))
            keys = [np.nan_to_num(rows[name][tied], nan=-1) for name in ("speed", "occupancy", "duration")]
            rows[tied] = rows[tied[np.lexsort([*keys, -rows["count"][tied], groups[tied]])]]
            low, high = (function.reduceat(rows["count"], starts)[groups] for function in (np.fmin, np.fmax))
            conflicts = np.flatnonzero(low < high)
            details = (f"{describe_row(rows[i])} has conflicting counts, {low[i]:g} and {high[i]:g}" for i in conflicts)
            rejections.add_rejections("conflicting duplicate", len(conflicts), details)
            rows = remove_rows(np.delete(rows, conflicts), np.delete(~is_first, conflicts))
        rows = remove_rows(rows, _find_overlaps(rows))
        last_rows = rows.compress(np.diff(rows["detector"], append=len(names)) > 0)
        order = np.argsort(rows["time"], kind="stable")
        yield rows.take(order[rows["time"][order] >= chunk["time"][0]])
    if (conflict_count := rejections.counts["conflicting duplicate"]) > MAX_CONFLICT_SHARE * row_count:
        raise InvalidReadingError(
            "conflicting duplicate",
            f"{conflict_count:,} of its {row_count:,} readings conflict: "
            f"{rejections.details['conflicting duplicate'][0]}. Keep one row for each "
            "detector and time, or add the column that distinguishes them to detector in a mapping",
        )


def _find_overlaps(rows: Rows) -> Any:
    """A mask of the rows that mostly overlap their detector's last kept row. `rows` are by detector and time."""
    detectors, starts_s, durations_s = rows["detector"], rows["time"], rows["duration"]

    def is_overlapping(earlier: int | slice, later: int | slice) -> Any:
        shared_s = starts_s[earlier] + durations_s[earlier] - starts_s[later]
        is_long = (2 * shared_s > durations_s[earlier]) | (2 * shared_s > durations_s[later])
        return is_long & (detectors[earlier] == detectors[later])

    mask, index = np.zeros(len(rows), bool), 0
    for kept in np.flatnonzero(is_overlapping(slice(-1), slice(1, None))).tolist():
        if kept >= index:
            index = kept + 1
            while index < len(rows) and is_overlapping(kept, index):
                mask[index], index = True, index + 1
    return mask


def remove_wrong_clocks(store: RowStore, names: Sequence[str], zone: tzinfo, rejections: Rejections) -> RowStore:
    """Removes the readings that a minority of the detectors stamp before or after the period of the others."""
    changes, ends_s = Counter[float](), np.full(len(names), -np.inf)
    for rows in store.read_chunks():
        previous_ends_s = _shift_by_detector(rows, rows["time"] + rows["duration"], ends_s)
        is_resumed = rows["time"] > previous_ends_s + MAX_GAP_S
        changes.update(rows["time"][is_resumed].tolist())
        changes.subtract(previous_ends_s[is_resumed].tolist())
    changes.subtract(ends_s.tolist())
    del changes[-np.inf]
    times_s = sorted(changes)
    active_counts = list(accumulate(changes[time_s] for time_s in times_s))
    minority = max(1, max(active_counts) / 4)
    spans = [span for span, count in zip(pairwise(times_s), active_counts, strict=False) if count > minority]
    if not spans:
        return store
    begin_s, end_s = spans[0][0], spans[-1][1]
    low_s = begin_s if times_s[0] < begin_s - CLOCK_TOLERANCE_S else times_s[0]
    high_s = end_s if times_s[-1] > end_s + CLOCK_TOLERANCE_S else times_s[-1]
    if (low_s, high_s) == (times_s[0], times_s[-1]):
        return store

    def is_outside(rows: Rows) -> Any:
        return (rows["time"] + rows["duration"] <= low_s) | (rows["time"] >= high_s)

    suspects = {index for rows in store.read_chunks() for index in np.unique(rows["detector"][is_outside(rows)])}
    if 2 * len(suspects) >= np.isfinite(ends_s).sum():
        return store
    period = f"the other detectors' period, {_format_time(begin_s, zone)} to {_format_time(end_s, zone)}"

    def filter_rows(rows: Rows) -> Rows:
        details = (
            f"{names[row['detector']]!r} may have a wrong clock: {_format_time(row['time'], zone)} is outside {period}"
            for row in rows[is_outside(rows)]
        )
        rejections.add_rejections("wrong clock", int(is_outside(rows).sum()), details)
        return rows.compress(~is_outside(rows))

    return RowStore(map(filter_rows, store.read_chunks()))


def _format_time(time_s: float, zone: tzinfo) -> str:
    return datetime.fromtimestamp(time_s, zone).isoformat()
