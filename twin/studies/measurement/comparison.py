"""The study itself: from stored events to a `Measurement`, one signal at a time."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from graphtsc.adapters.event_logs.detectors import DetectorTable, PhaseDetector
from graphtsc.adapters.event_logs.measures import BinnedMeasures, compute_measures
from graphtsc.adapters.event_logs.store import EventStore, Integers
from graphtsc.adapters.event_logs.times import BIN_MS, BINS_PER_DAY, to_datetime
from graphtsc.networks.arrays import Floats
from graphtsc.networks.errors import InputError
from graphtsc.twin.studies.measurement import findings
from graphtsc.twin.studies.measurement.diagrams import MAX_DIAGRAM_PHASES, build_diagram
from graphtsc.twin.studies.measurement.matching import MIN_DAY_BLOCKS, Period, pair_bins
from graphtsc.twin.studies.measurement.results import (
    NO_CHANGE,
    CoordinationDiagram,
    ExclusionRow,
    Measurement,
    MeasureName,
    PeriodName,
    PeriodRow,
)
from graphtsc.twin.studies.measurement.series import (
    BIN_H,
    build_series,
    find_detector_failures,
    sum_paired_blocks,
    sum_periods,
)

PERIOD_NAMES: tuple[PeriodName, PeriodName] = "before", "after"
MAX_LISTED_NAMES = 10


class Comparison:
    def __init__(self, store: EventStore, table: DetectorTable, periods: Sequence[Period]) -> None:
        """`periods` are before and after, and do not overlap."""
        self._store, self._table, self._periods = store, table, periods
        self._logged = [sorted(index for index in store.bins if index in period.bins) for period in periods]
        for name, logged in zip(PERIOD_NAMES, self._logged, strict=True):
            if not logged:
                raise InputError(f"--{name}: {self._describe_missing_events()}")
        self._pairing = pair_bins(*self._logged)
        self._is_matched = bool(self._pairing.block_count)
        self._compared: list[Integers] = [*map(np.array, self._pairing.bins if self._is_matched else self._logged)]
        self._bins = np.sort(np.concatenate(self._compared))
        self._indexes = [np.searchsorted(self._bins, bins) for bins in self._compared]
        self._exclusions = list(self._list_input_exclusions())

    def compare_periods(self, on_progress: Callable[[float, str], None]) -> Measurement:
        sums: dict[tuple[str, int, MeasureName], Floats] = {}
        for count, (signal, detectors) in enumerate(sorted(self._table.signals.items())):
            on_progress(count / len(self._table.signals), f"measuring signal {signal}")
            measures = compute_measures(self._store.read_segments(signal), detectors, self._bins)
            self._exclude_missing_data(signal, detectors, measures)
            sums |= {(signal, *key): self._sum_blocks(v) for key, v in build_series(measures, detectors).items()}
        overall, signals, phases = findings.build_tables(sums)
        if not overall:
            reasons = _join_names(sorted({row.reason for row in self._exclusions if row.signal}), "; ")
            raise InputError(f"no detector has data in both periods: {reasons}")
        verdict, reason = findings.decide_verdict(overall)
        if not self._is_matched:
            verdict, reason = NO_CHANGE, "the periods have no like days and hours, so no change was tested"
        return Measurement(
            verdict,
            reason,
            "simulated" if self._store.simulated_signals else "measured",
            self._is_matched,
            self._pairing.block_count,
            "day" if self._pairing.has_day_blocks else "part of a day",
            (*self._list_design_warnings(), *findings.list_volume_warnings(overall, signals)),
            tuple(self._list_periods()),
            overall,
            signals,
            phases,
            tuple(self._exclusions),
            tuple(self._build_diagrams(phases)),
        )

    def _sum_blocks(self, values: Floats) -> Floats:
        if self._is_matched:
            return sum_paired_blocks(values, np.array(self._indexes), self._pairing.blocks)
        return sum_periods(values, self._indexes)

    def _describe_missing_events(self) -> str:
        if not self._store.span_ms:
            return "the log has no events"
        first, last = (f"{to_datetime(time_ms):%Y-%m-%dT%H:%M}" for time_ms in self._store.span_ms)
        text = f"no signal of the detector table has events in this period. The log runs from {first} to {last}"
        unknown = _join_names(sorted(self._store.unknown_signals))
        return f"{text}, and also has the signals {unknown}" if unknown else text

    def _list_input_exclusions(self) -> Iterator[ExclusionRow]:
        for name, period, logged, compared in zip(
            PERIOD_NAMES, self._periods, self._logged, self._compared, strict=True
        ):
            if count := len(period.bins) - len(logged):
                yield ExclusionRow(name, None, _to_hours(count), "no signal has events")
            if unpaired := sorted(set(logged) - set(compared.tolist())):
                dates = _join_names(list(dict.fromkeys(f"{to_datetime(i * BIN_MS):%Y-%m-%d}" for i in unpaired)))
                reason = f"no like day and time in the other period, on {dates}"
                yield ExclusionRow(name, None, _to_hours(len(unpaired)), reason)
        if names := sorted(self._store.unknown_signals):
            yield ExclusionRow(None, None, None, f"signals that have no detector in the table: {_join_names(names)}")
        if labels := [f"{label!r} ({count})" for label, count in self._table.unused_functions.items()]:
            yield ExclusionRow(None, None, None, f"detectors whose function no measure uses: {_join_names(labels)}")

    def _exclude_missing_data(self, signal: str, detectors: Sequence[PhaseDetector], measures: BinnedMeasures) -> None:
        """List the signal's outages and failed detectors, and set the latter's actuations to NaN."""
        is_offline = np.isnan(measures.actuations[0])
        for name, indexes in zip(PERIOD_NAMES, self._indexes, strict=True):
            if count := int(is_offline[indexes].sum()):
                self._exclusions.append(ExclusionRow(name, signal, _to_hours(count), "a gap in the signal's log"))
        if is_offline.all():
            return
        for phase, cycles in sorted(measures.cycles.items()):
            if count := int((np.isnan(cycles) & ~is_offline).sum()):
                self._exclusions.append(ExclusionRow(None, signal, _to_hours(count), f"phase {phase} has no events"))
        if channels := sorted({d.channel for i, d in enumerate(detectors) if not np.nansum(measures.actuations[i])}):
            reason = f"detectors without an actuation in either period: {_join_names([*map(str, channels)])}"
            self._exclusions.append(ExclusionRow(None, signal, None, reason))
        for index, detector in enumerate(detectors if self._is_matched else ()):
            failures = find_detector_failures(measures.actuations[index][np.array(self._indexes)])
            for name, indexes, is_failed in zip(PERIOD_NAMES, self._indexes, failures, strict=True):
                measures.actuations[index][indexes[is_failed]] = np.nan
                if count := int(is_failed.sum()):
                    reason = f"detector {detector.channel} of phase {detector.phase} is silent or stuck on"
                    self._exclusions.append(ExclusionRow(name, signal, _to_hours(count), reason))

    def _list_design_warnings(self) -> Iterator[str]:
        if not self._is_matched:
            yield "The figures are of unlike days or hours, so they do not show the effect of a change."
        elif not self._pairing.has_day_blocks:
            yield (
                f"With fewer than {MIN_DAY_BLOCKS} days in each period, the intervals do not cover the variation "
                "from one day to another."
            )

    def _list_periods(self) -> Iterator[PeriodRow]:
        for side, (name, period) in enumerate(zip(PERIOD_NAMES, self._periods, strict=True)):
            start, end = (to_datetime(time_ms).isoformat() for time_ms in (period.start_ms, period.end_ms))
            yield PeriodRow(name, start, end, _to_hours(len(self._logged[side])), _to_hours(len(self._compared[side])))

    def _build_diagrams(self, phases: findings.Rows) -> Iterator[CoordinationDiagram]:
        """For the busiest phases, on the pair of days that has the most bins."""
        days = [bins // BINS_PER_DAY for bins in self._compared]
        if self._is_matched:
            days = [np.unique(np.array(days), axis=1, return_inverse=True)[1].ravel()] * 2
        day_bins = [np.sort(bins[d == np.bincount(d).argmax()]) for bins, d in zip(self._compared, days, strict=True)]
        rows = sorted((row for row in phases if row.measure == "arrivals_on_green"), key=lambda row: -row.after_count)
        for row in rows[:MAX_DIAGRAM_PHASES]:
            assert row.signal is not None and row.phase is not None
            for name, bins in zip(PERIOD_NAMES, day_bins, strict=True):
                segments = self._store.read_segments(row.signal, {int(bins[0]) // BINS_PER_DAY})
                yield build_diagram(segments, self._table.signals[row.signal], (row.signal, row.phase, name), bins)


def _to_hours(bin_count: int) -> float:
    return round(bin_count * BIN_H, 2)


def _join_names(names: Sequence[str], separator: str = ", ") -> str:
    omitted_count = len(names) - MAX_LISTED_NAMES
    return separator.join(names[:MAX_LISTED_NAMES]) + (f" and {omitted_count} more" if omitted_count > 0 else "")
