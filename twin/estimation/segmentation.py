"""Division of a day's counts into periods of similar traffic, by optimal partitioning."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass

from graphtsc.networks.arrays import Bools, Floats
from graphtsc.networks.timeline import DAY_S

BIN_S = 300
"""The resolution of a typical day."""
BIN_COUNT = DAY_S // BIN_S


@dataclass(frozen=True)
class SegmentationParameters:
    step_s: PositiveInt = 900
    """Breakpoints are multiples of this. A span of counts that is shorter is ignored, unless there is no other."""
    min_period_s: PositiveInt = 1800
    max_gap_s: PositiveInt = 1800
    """A gap in the counts of at most this length does not end a period."""
    min_mismatch_h: PositiveFloat = 0.05
    """A breakpoint must remove this much squared relative error, times its duration: that of 16% over two hours."""
    max_periods: PositiveInt = 6


SEGMENTATION = SegmentationParameters()


class Period(NamedTuple):
    """Seconds from local midnight. `end_s` is above a day if the period includes midnight."""

    start_s: int
    end_s: int

    @property
    def duration_s(self) -> int:
        return self.end_s - self.start_s

    @property
    def bins(self) -> list[int]:
        return [index % BIN_COUNT for index in range(self.start_s // BIN_S, math.ceil(self.end_s / BIN_S))]

    def __str__(self) -> str:
        return f"{format_clock_time(self.start_s)} to {format_clock_time(self.end_s, is_end=True)}"


def format_clock_time(time_s: int, *, is_end: bool = False) -> str:
    minutes = time_s // 60 % 1440 or 1440 * is_end
    return f"{minutes // 60:02}:{minutes % 60:02}"


def find_periods(flows_vph: Floats, day_count: int, parameters: SegmentationParameters = SEGMENTATION) -> list[Period]:
    """The periods with the least total of mismatch and breakpoint penalties, sorted. Times without counts are in none.

    `flows_vph` is bins by detectors, a mean over `day_count` days, with NaN for no data. Mismatch is each detector's
    squared difference from its mean in the period, over its mean in the day, so both level and direction count.
    """
    has_data = np.isfinite(flows_vph)
    means_vph = np.nansum(flows_vph, axis=0) / np.maximum(1, has_data.sum(axis=0))
    is_used = means_vph > 0
    scaled = flows_vph[:, is_used] / np.sqrt(means_vph[is_used])
    # With Poisson counts and no change, the mismatch that a breakpoint removes is chi-squared over `day_count`.
    noise = is_used.sum() + 4 * math.sqrt(2 * is_used.sum()) + 2 * math.log(BIN_COUNT)
    penalty = parameters.min_mismatch_h * means_vph.sum() + noise / day_count
    spans = list(_find_spans(has_data.sum(axis=1) >= max(1, has_data.sum(axis=1).max() / 2), parameters))
    spans = [span for span in spans if span.duration_s >= parameters.step_s] or spans[:1]
    problems = [_SpanProblem(scaled, span, parameters) for span in spans]
    while True:
        periods = sorted(period for problem in problems for period in problem.find_partition(penalty))
        if len(periods) <= max(parameters.max_periods, len(spans)):
            return periods
        penalty *= 1.25


def _find_spans(is_covered: Bools, parameters: SegmentationParameters) -> Iterator[Period]:
    """The runs of covered bins, around the clock."""
    times_s = (BIN_S * np.flatnonzero(is_covered)).tolist()
    pairs = list(pairwise([*times_s, *(first_s + DAY_S for first_s in times_s[:1])]))
    gaps = [(last_s + BIN_S, next_s) for last_s, next_s in pairs if next_s - last_s - BIN_S > parameters.max_gap_s]
    if times_s and not gaps:
        yield Period(0, DAY_S)
    for (_, start_s), (end_s, _) in zip(gaps, [*gaps[1:], *gaps[:1]], strict=True):
        yield Period(start_s % DAY_S, start_s % DAY_S + (end_s - start_s) % DAY_S)


class _SpanProblem:
    """The mismatch of every period that a span allows. A whole day is a circle, and is unrolled twice."""

    def __init__(self, scaled: Floats, span: Period, parameters: SegmentationParameters) -> None:
        self._span, self._is_circular = span, span.duration_s == DAY_S
        unrolled = Period(0, 2 * DAY_S) if self._is_circular else span
        inner_s = [time_s for time_s in range(*unrolled, BIN_S) if time_s % parameters.step_s == 0]
        self._times_s = times_s = np.unique([*unrolled, *inner_s])
        values, rows = scaled[unrolled.bins], (times_s - unrolled.start_s) // BIN_S
        counts, sums, squares = (
            np.pad(np.nancumsum(term, axis=0), ((1, 0), (0, 0)))[rows]
            for term in (np.isfinite(values), values, values**2)
        )
        self._costs = np.full((len(times_s), len(times_s)), np.inf)
        for first, start_s in enumerate(times_s):
            lengths_s = times_s - start_s
            ends = (lengths_s >= min(parameters.min_period_s, span.duration_s)) & (lengths_s <= DAY_S)
            explained = (sums[ends] - sums[first]) ** 2 / np.maximum(1, counts[ends] - counts[first])
            self._costs[first, ends] = (squares[ends] - squares[first] - explained).sum(axis=1) * BIN_S / 3600

    def find_partition(self, penalty: float) -> list[Period]:
        length = len(self._times_s) // 2 if self._is_circular else len(self._times_s) - 1
        starts = range(length if self._is_circular else 1)
        cost, indices = min(self._solve_range(first, first + length, penalty) for first in starts)
        if len(indices) == 2 or (self._is_circular and self._costs[0, length] <= cost):  # One period has no breakpoint.
            return [self._span]
        bounds_s = pairwise(self._times_s[indices].tolist())
        return [Period(start_s % DAY_S, start_s % DAY_S + end_s - start_s) for start_s, end_s in bounds_s]

    def _solve_range(self, first: int, last: int, penalty: float) -> tuple[float, list[int]]:
        """The least cost from one index of `_times_s` to another, and its breakpoints, by dynamic programming."""
        totals, previous = np.zeros(last + 1), [first] * (last + 1)
        for end in range(first + 1, last + 1):
            options = totals[first:end] + self._costs[first:end, end] + penalty
            previous[end], totals[end] = first + int(options.argmin()), options.min()
        indices = [last]
        while indices[-1] != first:
            indices.append(previous[indices[-1]])
        return float(totals[last]), indices[::-1]
