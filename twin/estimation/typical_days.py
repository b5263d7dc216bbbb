"""A recording of any length, folded into one typical weekday and one typical weekend day."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from itertools import chain, groupby, pairwise
from typing import Literal

import numpy as np

from graphtsc.adapters.readers.recording import Recording
from graphtsc.adapters.readers.row_store import Rows
from graphtsc.networks.arrays import Floats, Ints
from graphtsc.networks.readings import TICK_S, locate_detector
from graphtsc.twin.estimation.frames import Frame
from graphtsc.twin.estimation.health import MAX_COUNT_PER_LANE
from graphtsc.twin.estimation.segmentation import BIN_COUNT, BIN_S, Period
from graphtsc.twin.estimation.stations import divide_or_nan
from graphtsc.twin.site import Site

type DayType = Literal["weekdays", "weekend", "every day"]
FIRST_WEEKEND_DAY = 5
"""Saturday, as `date.weekday` numbers it."""
MAX_IDLE_S = 12 * 3600
"""A detector that reports for this long in a day, and counts nothing, is left out of that day."""


@dataclass(frozen=True, eq=False)
class TypicalDay:
    """Means over the days of one type. Arrays are bins by detectors, with NaN for no data."""

    days: DayType
    day_count: int
    """The number of days behind a typical value."""
    reading_count: int
    detectors: list[str]
    flows_vph: Floats
    occupancy_percent: Floats
    speed_kmh: Floats

    @property
    def totals_vph(self) -> Floats:
        """The sum over the detectors in each bin, or NaN if none has data."""
        return np.where(np.isfinite(self.flows_vph).any(axis=1), np.nansum(self.flows_vph, axis=1), np.nan)

    def compute_mean_vph(self, period: Period) -> float:
        totals_vph = self.totals_vph[period.bins]
        return float(np.nansum(totals_vph) / max(1, np.isfinite(totals_vph).sum()))

    def generate_frames(self, period: Period, first_time_s: int) -> Iterator[Frame]:
        """A frame for each tick of `period`, stamped from `first_time_s`."""
        for elapsed_s in range(0, period.duration_s, TICK_S):
            row = (period.start_s + elapsed_s) // BIN_S % BIN_COUNT
            values = self.flows_vph[row] * TICK_S / 3600, self.occupancy_percent[row], self.speed_kmh[row]
            yield Frame(first_time_s + elapsed_s, *values, after_gap=not elapsed_s)


def fold_days(site: Site, recording: Recording) -> list[TypicalDay]:
    """The weekday and then the weekend day, by local time. One without readings is omitted."""
    located = {name: locate_detector(site.network, site.scenario.detectors, name) for name in recording.detectors}
    limits_vph = {name: 60 * MAX_COUNT_PER_LANE * len(found.lanes) for name, found in located.items() if found}
    columns = {name: index for index, name in enumerate(limits_vph)}
    indices = np.array([columns.get(name, -1) for name in recording.names])
    limits = np.array([limits_vph.get(name, np.nan) for name in recording.names])
    accumulators: dict[DayType, _DayAccumulator] = {}

    def split_days(rows: Rows) -> Iterator[tuple[int, Rows, Ints]]:
        """The usable rows of each date, with its ordinal and their local times of day. `detector` becomes a column."""
        unknown = rows.compress(indices[rows["detector"]] < 0)
        details = (
            f"{recording.names[row['detector']]!r} at {datetime.fromtimestamp(row['time'], recording.zone).isoformat()}"
            " is not a detector, lane or edge of the network"
            for row in unknown
        )
        recording.rejections.add_rejections("unknown detector", len(unknown), details)
        rows = rows.compress(rows["count"] <= limits[rows["detector"]] * np.maximum(TICK_S, rows["duration"]) / 3600)
        rows["detector"] = indices[rows["detector"]]
        times_s, inverse = np.unique(rows["time"], return_inverse=True)
        times = [datetime.fromtimestamp(time_s, recording.zone) for time_s in times_s.tolist()]
        ordinals = np.array([time.toordinal() for time in times], np.int64)[inverse]
        starts_s = np.array([3600 * time.hour + 60 * time.minute + time.second for time in times], np.int64)[inverse]
        for start, end in pairwise([*np.flatnonzero(np.diff(ordinals, prepend=0)), len(rows)]):
            yield int(ordinals[start]), rows[start:end], starts_s[start:end]

    for ordinal, parts in groupby(chain.from_iterable(map(split_days, recording.read_chunks())), lambda part: part[0]):
        days: DayType = "weekdays" if date.fromordinal(ordinal).weekday() < FIRST_WEEKEND_DAY else "weekend"
        accumulators.setdefault(days, _DayAccumulator(columns)).add_day(part[1:] for part in parts)
    return [accumulators[days].build_day(days) for days in sorted(accumulators)]


class _DayAccumulator:
    def __init__(self, columns: dict[str, int]) -> None:
        self._columns, self._reading_count = columns, 0
        self._totals = np.zeros((2, 3, BIN_COUNT, len(columns)))
        """The seconds of data, and the values weighted by them, for flow, occupancy and speed."""

    def add_day(self, parts: Iterable[tuple[Rows, Ints]]) -> None:
        """Each part has rows and their local times of day."""
        seconds, weighted = totals = np.zeros_like(self._totals)
        for rows, starts_s in parts:
            self._reading_count += len(rows)
            values = np.array([3600 * rows["count"] / rows["duration"], rows["occupancy"], rows["speed"]])
            bins, ends_s = starts_s // BIN_S, starts_s + rows["duration"]
            while (overlaps_s := np.minimum(ends_s, (bins + 1) * BIN_S) - np.maximum(starts_s, bins * BIN_S)).max() > 0:
                cells = bins % BIN_COUNT * len(self._columns) + rows["detector"]
                for measure, value in enumerate(values):
                    used = np.flatnonzero((overlaps_s > 0) & ~np.isnan(value))
                    np.add.at(seconds[measure].ravel(), cells[used], overlaps_s[used])
                    np.add.at(weighted[measure].ravel(), cells[used], overlaps_s[used] * value[used])
                bins += 1
        self._totals += totals * (weighted[0].any(axis=0) | (seconds[0].sum(axis=0) < MAX_IDLE_S))

    def build_day(self, days: DayType) -> TypicalDay:
        seconds, weighted = self._totals
        observed_s = seconds[0][seconds[0] > 0]
        day_count = max(1, round(np.median(observed_s) / BIN_S)) if observed_s.size else 1
        return TypicalDay(days, day_count, self._reading_count, list(self._columns), *divide_or_nan(weighted, seconds))
