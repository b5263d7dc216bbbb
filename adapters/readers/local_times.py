"""Naive local times as instants, across the transitions of daylight saving time."""

from dataclasses import dataclass
from datetime import datetime, timedelta, timezone, tzinfo

from graphtsc.networks.readings import MAX_DETECTORS, MAX_INTERVAL_S, InvalidReadingError

MAX_REORDERING_S = 600
"""Within the repeated hour, a larger backward step is the transition, not a delayed reading."""
MAX_JITTER_S = 60
TRANSITION_MARGIN = timedelta(seconds=2 * MAX_INTERVAL_S + 3600)
"""It holds the two readings that give a source's step and direction before the repeated hour."""


@dataclass(slots=True)
class _Sequence:
    previous_s: float
    step_s: float = 0
    last_unambiguous: datetime | None = None


class TimeLocalizer:
    """Resolves the repeated hour from the order of each source's timestamps, ascending or descending."""

    def __init__(self, zone: tzinfo, *, is_end: bool) -> None:
        self._zone, self._is_end = zone, is_end
        self._has_fixed_offset = zone.utcoffset(None) is not None
        self._sequences: dict[str, _Sequence] = {}

    def localize_time(self, naive: datetime, source: str | None) -> datetime:
        """Without a `source`, a time near a transition is refused, since its source's order must be tracked there."""
        time = naive.replace(tzinfo=self._zone)
        if self._has_fixed_offset:
            return time
        if source is None:
            if self._get_offset(naive - TRANSITION_MARGIN, 0) != self._get_offset(naive + TRANSITION_MARGIN, 0):
                raise InvalidReadingError("ambiguous time", f"{naive} is near a transition of {self._zone}")
            return time
        sequence = self._sequences.get(source)
        before, after = self._get_offset(naive, 0), self._get_offset(naive, 1)
        if self._is_end and not naive.minute:
            # An interval that ends at the transition may be stamped with the UTC offset that it had.
            instant_before = naive - timedelta(microseconds=1)
            old, new = self._get_offset(instant_before, 0), self._get_offset(instant_before, 1)
            if before < after and old == new:
                after = before
            elif sequence and old > new:
                before = old
        if before < after:
            raise InvalidReadingError("unreadable time", f"clocks in {self._zone} skip {naive}")
        if before > after:
            time = _select_pass(naive, before, after, sequence)
        time_s = time.timestamp()
        if not sequence:
            if len(self._sequences) > MAX_DETECTORS:
                self._sequences.clear()
            sequence = self._sequences[source] = _Sequence(time_s)
        sequence.step_s, sequence.previous_s = time_s - sequence.previous_s or sequence.step_s, time_s
        if before == after:
            sequence.last_unambiguous = naive
        return time

    def measure_duration_s(self, start: datetime, end: datetime) -> float:
        """A naive `end` is the first instant after `start` at which a clock could have shown it."""
        start_s = start.timestamp()
        if end.tzinfo:
            return end.timestamp() - start_s
        is_local = start.utcoffset() == start.astimezone(self._zone).utcoffset()
        zones = [start.tzinfo, self._zone] if is_local else [start.tzinfo]
        durations_s = [end.replace(tzinfo=zone, fold=fold).timestamp() - start_s for zone in zones for fold in (0, 1)]
        return min((duration_s for duration_s in durations_s if duration_s > 0), default=durations_s[0])

    def _get_offset(self, naive: datetime, fold: int) -> timedelta:
        return self._zone.utcoffset(naive.replace(fold=1) if fold else naive) or timedelta()


def _select_pass(naive: datetime, before: timedelta, after: timedelta, sequence: _Sequence | None) -> datetime:
    """The result has a fixed offset, since Python ignores `fold` when it compares two times of one zone."""
    first, second = naive.replace(tzinfo=timezone(before)), naive.replace(tzinfo=timezone(after))
    if not sequence:
        return first
    direction = -1 if sequence.last_unambiguous and sequence.last_unambiguous > naive else 1
    first, second = (first, second)[::direction]
    advance_s = direction * (first.timestamp() - sequence.previous_s)
    if sequence.step_s:
        is_next_step = abs(second.timestamp() - sequence.previous_s - sequence.step_s) <= MAX_JITTER_S
    else:  # Hourly readings that begin in the repeated hour.
        is_next_step = not (advance_s or naive.minute or naive.second)
    return second if is_next_step or advance_s < -MAX_REORDERING_S else first
