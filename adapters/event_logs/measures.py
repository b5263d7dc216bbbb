"""Arrivals on green, split failures and detector counts in 5-minute bins, computed by atspm."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from graphtsc.adapters.event_logs.detectors import PhaseDetector
from graphtsc.adapters.event_logs.layout import EVENT_COLUMNS, EventCode
from graphtsc.adapters.event_logs.store import Integers, Segment
from graphtsc.adapters.event_logs.times import BIN_MS, MINUTE_MS
from graphtsc.networks.arrays import Floats
from graphtsc.networks.errors import TwinError

BATCH_EVENTS = 300_000
OCCUPANCY_THRESHOLD, RED_TIME_S = 0.8, 5
"""A split fails if its presence detectors are this occupied in the green, and in the first seconds of the red."""
PHASE_CODES = EventCode.BEGIN_GREEN, EventCode.BEGIN_YELLOW, EventCode.BEGIN_RED
DETECTOR_CODES = EventCode.DETECTOR_OFF, EventCode.DETECTOR_ON
AGGREGATIONS = {
    "actuations": {},
    "arrival_on_green": {"latency_offset_seconds": 0},
    "split_failures": {
        "red_time": RED_TIME_S,
        "red_occupancy_threshold": OCCUPANCY_THRESHOLD,
        "green_occupancy_threshold": OCCUPANCY_THRESHOLD,
        "by_approach": True,
        "by_cycle": True,
    },
}
# Arrival totals come from `actuations`, because `arrival_on_green` omits each bin that has no arrival on green.
QUERIES = {
    "actuations": ("actuations", "Detector", "Total"),
    "green_arrivals": ("arrival_on_green", "Phase", "round(Percent_AOG * Total_Actuations)"),
    "cycles": ("split_failures", "Phase", "1"),
    "split_failures": ("split_failures", "Phase", "Split_Failure"),
}


@dataclass(frozen=True)
class BinnedMeasures:
    """One signal's counts, as an array over the requested bins. NaN is missing data."""

    actuations: dict[int, Floats]
    """By index in the signal's list of detectors. The others are by phase."""
    green_arrivals: dict[int, Floats]
    cycles: dict[int, Floats]
    split_failures: dict[int, Floats]


def require_atspm() -> None:
    if not find_spec("atspm"):
        raise TwinError("measure needs the atspm library: install graphtsc-twin with the extra [measure]")


def compute_measures(segments: Iterable[Segment], detectors: Sequence[PhaseDetector], bins: Integers) -> BinnedMeasures:
    """`bins` must be sorted."""
    phases = {detector.phase for detector in detectors}
    keys: list[Iterable[int]] = [range(len(detectors)), phases, phases, phases]
    measures = BinnedMeasures(*({key: np.full(len(bins), np.nan) for key in group} for group in keys))
    for batch in _batch_segments(segments):
        for segment in batch:
            covered = slice(*np.searchsorted(bins, [segment.bins.start, segment.bins.stop]))
            for values in measures.actuations.values():
                values[covered] = 0
            # A phase without events may be green or red throughout.
            for phase in phases & set(segment.parameters[np.isin(segment.codes, PHASE_CODES)].tolist()):
                for table in (measures.green_arrivals, measures.cycles, measures.split_failures):
                    table[phase][covered] = 0
        for name, rows in _run_atspm(batch, detectors).items():
            is_requested = np.isin(rows["bin"], bins)
            for key, values in getattr(measures, name).items():
                selected = is_requested & (rows["key"] == key)
                np.add.at(values, np.searchsorted(bins, rows["bin"][selected]), rows["value"][selected])
    return measures


def select_phase_events(segment: Segment, phase: int) -> tuple[Integers, Integers]:
    """The times and codes of a phase's changes. If the first ends a green, that green is added before the segment."""
    selected = np.isin(segment.codes, PHASE_CODES) & (segment.parameters == phase)
    times_ms, codes = segment.times_ms[selected], segment.codes[selected]
    if len(codes) and codes[0] == EventCode.BEGIN_YELLOW:
        # It precedes every detector state, so atspm does not evaluate the partial green for a split failure.
        return np.r_[segment.times_ms[0] - 10, times_ms], np.r_[EventCode.BEGIN_GREEN, codes]
    return times_ms, codes


def select_detector_events(segment: Segment, detector: PhaseDetector) -> tuple[Integers, Integers]:
    """The times and codes of a detector's changes, at the stop bar."""
    selected = np.isin(segment.codes, DETECTOR_CODES) & (segment.parameters == detector.channel)
    return segment.times_ms[selected] + round(1000 * detector.travel_time_s), segment.codes[selected]


def _batch_segments(segments: Iterable[Segment]) -> Iterator[list[Segment]]:
    batch, event_count = list[Segment](), 0
    for segment in segments:
        if batch and event_count + len(segment.codes) > BATCH_EVENTS:
            yield batch
            batch, event_count = [], 0
        batch.append(segment)
        event_count += len(segment.codes)
    if batch:
        yield batch


def _build_tables(batch: Sequence[Segment], detectors: Sequence[PhaseDetector]) -> dict[str, Any]:
    """Each segment is a device, so that no cycle spans an outage. Each detector's index is its channel."""
    import pyarrow  # type: ignore[import-untyped]

    parts = []
    for device, segment in enumerate(batch):
        series = [(phase, select_phase_events(segment, phase)) for phase in {d.phase for d in detectors}]
        series += [(index, select_detector_events(segment, detector)) for index, detector in enumerate(detectors)]
        parts += [np.broadcast_arrays(times_ms, device, codes, key) for key, (times_ms, codes) in series]
    times_ms, *others = np.concatenate(parts, axis=1)
    config = [
        {"DeviceId": device, "Phase": detector.phase, "Parameter": index, "Function": detector.function.value}
        for device in range(len(batch))
        for index, detector in enumerate(detectors)
    ]
    events = pyarrow.table([times_ms.astype("datetime64[ms]").astype("datetime64[us]"), *others], list(EVENT_COLUMNS))
    return {"raw_data": events, "detector_config": pyarrow.Table.from_pylist(config)}


@cache
def _render_atspm_queries() -> list[str]:
    """We run atspm's SQL ourselves, because the loader of atspm 2.6.1 calls a method that DuckDB 2 removed."""
    from atspm import SignalDataProcessor

    aggregations = [{"name": name, "params": params} for name, params in AGGREGATIONS.items()]
    options = {"bin_size": BIN_MS // MINUTE_MS, "verbose": 0, "to_sql": True}
    with SignalDataProcessor(aggregations=aggregations, **options) as processor:
        return list(processor.run().values())


def _run_atspm(batch: Sequence[Segment], detectors: Sequence[PhaseDetector]) -> dict[str, dict[str, Any]]:
    """For each of `QUERIES`, the columns `bin`, `key` and `value`, in the bins that the segments cover."""
    import duckdb

    starts, stops = np.array([(segment.bins.start, segment.bins.stop) for segment in batch]).T
    results = {}
    # By default DuckDB downloads missing extensions, and spills to the working directory.
    with duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": "", "threads": 1}) as database:
        for name, contents in _build_tables(batch, detectors).items():
            database.register(name, contents)
        for query in _render_atspm_queries():
            database.execute(query)
        for name, (table, key, value) in QUERIES.items():
            columns = f"DeviceId AS device, epoch_ms(TimeStamp) // {BIN_MS} AS bin, {key} AS key, {value} AS value"
            rows = database.execute(f"SELECT {columns} FROM {table}").fetchnumpy()
            is_covered = (rows["bin"] >= starts[rows["device"]]) & (rows["bin"] < stops[rows["device"]])
            results[name] = {column: values[is_covered] for column, values in rows.items()}
    return results
