"""Purdue coordination diagrams, with a bounded number of points."""

from collections.abc import Iterable, Sequence

import numpy as np

from graphtsc.adapters.event_logs.detectors import PhaseDetector
from graphtsc.adapters.event_logs.layout import DetectorFunction, EventCode
from graphtsc.adapters.event_logs.measures import select_detector_events, select_phase_events
from graphtsc.adapters.event_logs.store import Integers, Segment
from graphtsc.adapters.event_logs.times import BIN_MS, DAY_MS, to_datetime
from graphtsc.twin.studies.measurement.results import CoordinationDiagram, PeriodName

MAX_DIAGRAM_PHASES, MAX_ARRIVALS, MAX_CYCLES = 12, 1000, 300
CYCLE_CODES = EventCode.BEGIN_RED, EventCode.BEGIN_GREEN, EventCode.BEGIN_YELLOW, EventCode.BEGIN_RED


def build_diagram(
    segments: Iterable[Segment], detectors: Sequence[PhaseDetector], key: tuple[str, int, PeriodName], bins: Integers
) -> CoordinationDiagram:
    """Plot the complete cycles that start in `bins`, which are of one day. `key` is the signal, phase and period."""
    phase, midnight_ms = key[1], int(bins[0]) * BIN_MS // DAY_MS * DAY_MS
    cycle_parts, arrival_parts = [np.zeros((0, len(CYCLE_CODES)), np.int64)], [np.zeros(0, np.int64)]
    for segment in segments:
        times_ms, codes = select_phase_events(segment, phase)
        rows = np.arange(max(0, len(codes) - len(CYCLE_CODES) + 1))[:, None] + np.arange(len(CYCLE_CODES))
        rows = rows[(codes[rows] == CYCLE_CODES).all(axis=1) & np.isin(times_ms[rows[:, 0]] // BIN_MS, bins)]
        cycle_parts.append(times_ms[rows])
        for detector in detectors:
            if detector.phase == phase and detector.function is DetectorFunction.ADVANCE:
                times_ms, codes = select_detector_events(segment, detector)
                arrival_parts.append(times_ms[codes == EventCode.DETECTOR_ON])
    cycles_ms, arrivals_ms = np.concatenate(cycle_parts), np.sort(np.concatenate(arrival_parts))
    indexes = np.searchsorted(cycles_ms[:, 0], arrivals_ms, side="right") - 1
    is_in_cycle = arrivals_ms < np.r_[cycles_ms[:, -1], 0][indexes]  # Index -1 is before the first cycle.
    arrivals_ms, starts_ms = arrivals_ms[is_in_cycle], cycles_ms[indexes[is_in_cycle], 0]
    points = _sample_indexes(len(arrivals_ms), MAX_ARRIVALS)
    cycles_ms = cycles_ms[_sample_indexes(len(cycles_ms), MAX_CYCLES)]
    columns_ms = [arrivals_ms[points] - midnight_ms, (arrivals_ms - starts_ms)[points], cycles_ms[:, 0] - midnight_ms]
    columns_ms += list((cycles_ms[:, 1:] - cycles_ms[:, :1]).T)
    columns_s = [tuple(np.round(column / 1000, 1).tolist()) for column in columns_ms]
    return CoordinationDiagram(*key, f"{to_datetime(midnight_ms):%Y-%m-%d}", len(arrivals_ms), *columns_s)


def _sample_indexes(count: int, limit: int) -> Integers:
    """A repeatable random sample, because every n-th arrival could alias with the cycle."""
    return np.sort(np.random.default_rng(0).permutation(count)[:limit])
