"""A controller's high-resolution log, in which detectors turn on and off, aggregated into readings."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from graphtsc.adapters.readers.mapping import EventCodes

Row = tuple[float, int, float | None, float, float | None, None]


@dataclass
class _LoopState:
    on_since_s: float | None = None
    faulty: bool = False
    invalid: bool = False
    count: int = 0
    occupied_s: float = 0


def aggregate_events(
    log: Iterable[tuple[float, int, int]], detector_count: int, codes: EventCodes, interval_s: float
) -> Iterator[Row]:
    """`log` is sorted by time. An interval in which the controller logged no detector at all is "no data"."""
    loops = [_LoopState() for _ in range(detector_count)]
    start_s = None

    def close_interval(start_s: float) -> Iterator[Row]:
        for index, loop in enumerate(loops):
            if loop.on_since_s is not None:
                loop.occupied_s += start_s + interval_s - max(start_s, loop.on_since_s)
            measures = (None, None) if loop.invalid else (loop.count, 100 * loop.occupied_s / interval_s)
            yield start_s, index, measures[0], interval_s, measures[1], None
            loop.count, loop.occupied_s, loop.invalid = 0, 0, loop.faulty

    for time_s, index, code in log:
        if start_s is not None and time_s >= start_s + interval_s:
            yield from close_interval(start_s)
        start_s, loop = time_s - time_s % interval_s, loops[index]
        if code == codes.on:  # Each "on" is a vehicle, even where the "off" before it was lost.
            loop.count += 1
            loop.on_since_s = time_s if loop.on_since_s is None else loop.on_since_s
        elif code == codes.off and loop.on_since_s is not None:
            loop.occupied_s += time_s - max(start_s, loop.on_since_s)
            loop.on_since_s = None
        elif code in codes.faults or code == codes.restored:
            loop.faulty, loop.invalid = code != codes.restored, True
    if start_s is not None:
        yield from close_interval(start_s)
