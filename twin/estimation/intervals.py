"""Inference of the duration of readings that state none, from the gaps between a detector's timestamps."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median, median_low

from graphtsc.networks.readings import MAX_INTERVAL_S, TICK_S, Reading, Rejections

MIN_INTERVAL_S = 5
"""A shorter gap is a second report of the same interval."""
HISTORY_LENGTH = 24
"""The timestamps kept for each detector, and the limit on its pending readings."""


class IntervalTracker:
    """A detector's interval is its shortest recurring gap, so no single wrong timestamp can set it.

    Readings are pending until a gap has occurred twice. A change needs a gap that has occurred three times, since a
    wrong timestamp in the middle of an interval creates two equal gaps.
    """

    def __init__(self, rejections: Rejections) -> None:
        self._rejections = rejections
        self.intervals_s: dict[str, float] = {}
        self._times_s: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=HISTORY_LENGTH))
        self._pending: dict[str, list[Reading]] = {}

    @property
    def median_interval_s(self) -> float:
        return float(median(self.intervals_s.values() or [TICK_S]))

    @property
    def has_pending(self) -> bool:
        return bool(self._pending)

    def add_reading(self, reading: Reading) -> list[Reading]:
        """Returns the detector's readings whose duration is now known, in order of arrival."""
        name = reading.detector
        interval_s = reading.duration_s or self._infer_interval_s(name, reading.time.timestamp())
        if interval_s and name not in self._pending:
            self.intervals_s[name] = interval_s
            return [reading if reading.duration_s else reading._replace(duration_s=interval_s)]
        pending = self._pending.setdefault(name, [])
        pending.append(reading)
        if interval_s:
            return self._release_readings(name, interval_s)
        if len(pending) == HISTORY_LENGTH:
            self._reject_reading(pending.pop(0))
        return []

    def flush_readings(self) -> Iterator[Reading]:
        """Releases each detector's pending readings with the other detectors' interval, or else its shortest gap."""
        default_s = self.median_interval_s if self.intervals_s else None
        for name in list(self._pending):
            if interval_s := default_s or _find_recurring_gap_s(self._times_s[name], 1):
                yield from self._release_readings(name, interval_s)

    def reject_pending(self) -> None:
        while self._pending:
            for reading in self._pending.popitem()[1]:
                self._reject_reading(reading)

    def _infer_interval_s(self, name: str, time_s: float) -> float | None:
        times_s, interval_s = self._times_s[name], self.intervals_s.get(name)
        is_regular = times_s and round(time_s - times_s[-1]) == interval_s
        times_s.append(time_s)
        return interval_s if is_regular else _find_recurring_gap_s(times_s, 3 if interval_s else 2) or interval_s

    def _release_readings(self, name: str, interval_s: float) -> list[Reading]:
        self.intervals_s[name] = interval_s
        return [r if r.duration_s else r._replace(duration_s=interval_s) for r in self._pending.pop(name)]

    def _reject_reading(self, reading: Reading) -> None:
        self._rejections.reject_reading("stray time", reading, "has no duration, and no interval can be inferred")


def _find_recurring_gap_s(times_s: Sequence[float], min_count: int) -> float | None:
    """The median of the shortest group of at least `min_count` gaps that are within 25% of each other."""
    all_gaps_s = (later - earlier for earlier, later in pairwise(sorted(times_s)))
    gaps_s = sorted(gap_s for gap_s in all_gaps_s if MIN_INTERVAL_S <= gap_s <= MAX_INTERVAL_S)
    for shortest_s in gaps_s:
        if len(similar_s := [gap_s for gap_s in gaps_s if shortest_s <= gap_s <= 1.25 * shortest_s]) >= min_count:
            return round(median_low(similar_s))
    return None
