"""Assembly of one frame for each tick from readings that may be late, repeated, out of order or wrongly stamped.

A reading gets its duration in `intervals`, votes in `stream_clock`, and waits in `tick_buffer` until its tick is due.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from graphtsc.networks.arrays import Floats
from graphtsc.networks.readings import MAX_DETECTORS, MAX_GAP_S, TICK_S, Reading, Rejections
from graphtsc.twin.estimation.intervals import IntervalTracker
from graphtsc.twin.estimation.stream_clock import StreamClock
from graphtsc.twin.estimation.tick_buffer import TickBuffer

__all__ = ["MAX_GAP_S", "Frame", "FrameAssembler"]


@dataclass(frozen=True, eq=False)
class Frame:
    """One tick, with a value for each detector seen so far. NaN is "no data"."""

    time_s: int
    """Since 1970."""
    counts: Floats
    occupancy_percent: Floats
    speed_kmh: Floats
    after_gap: bool = False


class FrameAssembler:
    def __init__(self, is_known: Callable[[str], bool], lateness_s: float, rejections: Rejections) -> None:
        self._is_known, self._lateness_s, self._rejections = is_known, lateness_s, rejections
        self.is_ordered = False
        """Set for a `Recording`, which is sorted and has no wrong clocks: its last reading then gives the time."""
        self.names: dict[str, int] = {}
        """Each detector's index in a frame."""
        self._intervals = IntervalTracker(rejections)
        self._clock = StreamClock(lateness_s)
        self._buffer = TickBuffer(rejections)
        self._future_readings: deque[tuple[int, Reading]] = deque()
        """Readings over `MAX_GAP_S` ahead of the clock, with their serial numbers. The clock may yet follow them."""
        self._contributors: set[str] = set()
        """The detectors that had data in a frame since the last gap."""

    @property
    def accepted(self) -> int:
        return self._buffer.accepted_count

    @property
    def interval_s(self) -> float:
        return self._intervals.median_interval_s

    def add_readings(self, readings: Iterable[Reading]) -> None:
        for reading in readings:
            name = reading.detector
            if name in self.names or (len(self.names) < MAX_DETECTORS and self._is_known(name)):
                self.names.setdefault(name, len(self.names))
                self._admit_readings(self._intervals.add_reading(reading))
            else:
                cause = "is not a detector, lane or edge of the network"
                self._rejections.reject_reading("unknown detector", reading, cause)

    def pop_frames(self, *, flush: bool = False) -> Iterator[Frame]:
        """The ticks that are complete or overdue. With `flush`, no tick waits for late readings."""
        buffer, first_tick = self._buffer, self._buffer.next_tick
        if flush:
            self._admit_readings(self._intervals.flush_readings())
        if not self.is_ordered:
            self._update_clock(flush)
        find_tick = self._find_elapsed_tick if self.is_ordered else self._find_due_tick
        while (tick := find_tick(flush)) is not None:
            if after_gap := buffer.is_after_gap(tick):
                buffer.reject_before(tick)
                self._contributors.clear()
            else:
                tick = buffer.next_tick or tick  # A short gap becomes empty frames.
            self._contributors.update(buffer.ticks.get(tick, ()))
            counts, occupancy_percent, speed_kmh = buffer.pop_tick(tick, self.names)
            yield Frame(tick * TICK_S, counts, occupancy_percent, speed_kmh, after_gap)
        if buffer.next_tick != first_tick and not self.is_ordered:
            buffer.reject_after(self._clock.time_s + MAX_GAP_S)  # These were admitted while the clock was wrong.

    def reject_remaining(self) -> None:
        """Counts the readings that are left after the last flush."""
        self._intervals.reject_pending()
        self._retry_future_readings(max_age=-1)
        self._buffer.reject_after(-math.inf)

    def _admit_readings(self, readings: Iterable[Reading]) -> None:
        for reading in readings:
            start_s = reading.time.timestamp()
            if self.is_ordered:
                self._clock.time_s = start_s
            else:
                self._clock.add_vote(reading.detector, start_s, reading.duration_s or TICK_S)
            if start_s > self._clock.time_s + MAX_GAP_S:
                self._future_readings.append((self._clock.serial, reading))
            else:
                self._buffer.add_reading(reading, start_s)

    def _update_clock(self, flush: bool) -> None:
        clock, buffer = self._clock, self._buffer
        if not clock.update_time(flush=flush):
            return
        # If the frames since the last gap came from a few wrong clocks, restart at the majority's time.
        limit_s = (buffer.next_tick or -math.inf) * TICK_S - MAX_GAP_S
        if clock.time_s < limit_s and sum(time_s < limit_s for time_s in clock.votes_s) >= 2 * len(self._contributors):
            buffer.reject_after(-math.inf)
            buffer.next_tick, buffer.expected_detectors = None, set()
        self._retry_future_readings(max_age=3 * clock.window_length)
        if flush and len(clock.votes_s) == 1 and not self._future_readings:
            clock.time_s = max(clock.time_s, clock.votes_s[0])  # No other reading will confirm the last one.

    def _retry_future_readings(self, max_age: int) -> None:
        """Admits those that the clock has reached, and rejects those that have waited over `max_age` readings."""
        for _ in range(len(self._future_readings)):
            serial, reading = self._future_readings.popleft()
            if reading.time.timestamp() <= self._clock.time_s + MAX_GAP_S:
                self._buffer.add_reading(reading, reading.time.timestamp())
            elif self._clock.serial - serial > max_age:
                self._rejections.reject_reading("time in the future", reading, "is ahead of the other detectors")
            else:
                self._future_readings.append((serial, reading))

    def _find_elapsed_tick(self, flush: bool) -> int | None:
        """Of an ordered stream: the first tick with readings, if no later reading can fall in it."""
        ticks, next_tick = self._buffer.ticks, self._buffer.next_tick
        tick = next_tick if next_tick in ticks else min(ticks, default=None)
        return tick if tick is not None and (flush or self._clock.time_s >= (tick + 1) * TICK_S) else None

    def _find_due_tick(self, flush: bool) -> int | None:
        """The first tick with readings, if it is complete or its missing readings are overdue."""
        buffer, now_s = self._buffer, self._clock.time_s
        tick = buffer.next_tick if buffer.next_tick in buffer.ticks else buffer.find_first_tick()
        if tick is None or now_s < tick * TICK_S:
            return None
        missing = buffer.find_missing_detectors() if buffer.next_tick else self.names
        if (tick == buffer.next_tick and not missing) or (flush and now_s > tick * TICK_S):
            return tick
        # A reading is sent when its interval ends.
        delay_s = max([TICK_S, *(self._intervals.intervals_s.get(name, 0) for name in missing)])
        if not buffer.next_tick:
            # The first frame waits for a full round of readings, without which a stray timestamp has a quorum, and
            # for the third round if some detectors need that to infer their interval.
            delay_s *= 3 if self._intervals.has_pending else 1
            delay_s += max(0, buffer.find_fullest_tick(now_s) - tick) * TICK_S
        return tick if now_s >= tick * TICK_S + delay_s + self._lateness_s else None
