"""Pairs each 5-minute bin before the change with one of a like day and the same time after it."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo

import numpy as np

from graphtsc.adapters.event_logs.store import Integers
from graphtsc.adapters.event_logs.times import BIN_MS, BINS_PER_DAY, parse_datetime, to_datetime, to_local_ms
from graphtsc.networks.errors import InputError

MIN_BLOCK_BINS, MAX_BLOCKS_WITHIN_DAYS, MIN_DAY_BLOCKS = 2, 8, 4
MAX_PERIOD_DAYS = 366
SATURDAY = 5

type PeriodArgument = str | tuple[datetime, datetime]


@dataclass(frozen=True)
class Period:
    start_ms: int
    end_ms: int

    @property
    def bins(self) -> range:
        """Those that lie wholly inside."""
        return range(-(-self.start_ms // BIN_MS), self.end_ms // BIN_MS)


@dataclass(frozen=True)
class Pairing:
    bins: Integers
    """The shape is (2, pairs): before and after, in order of the latter."""
    blocks: Integers
    """Each pair's block, numbered from 0. Blocks are treated as independent samples."""
    has_day_blocks: bool

    @property
    def block_count(self) -> int:
        return int(self.blocks.max(initial=-1)) + 1


def parse_period(argument: PeriodArgument, option: str, zone: tzinfo | None, day_first: bool | None) -> Period:
    """In "START/END", an END without a time includes that day, and an END without a date is on START's day."""
    try:
        start, end = _parse_bounds(argument, day_first) if isinstance(argument, str) else argument
    except ValueError as error:
        raise InputError(f"{option}: {error}") from None
    period = Period(to_local_ms(start, zone), to_local_ms(end, zone))
    if not 0 < len(period.bins) <= MAX_PERIOD_DAYS * BINS_PER_DAY:
        raise InputError(
            f"{option}: {start} to {end} must contain a whole 5-minute bin, such as 17:00 to 17:05, "
            f"and at most {MAX_PERIOD_DAYS} days"
        )
    return period


def _parse_bounds(text: str, day_first: bool | None) -> tuple[datetime, datetime]:
    parts = [part.strip() for part in text.split("/")]
    if len(parts) != 2:
        raise ValueError(f"{text[:80]!r} is not START/END, as in 2027-01-04/2027-01-08 or 2027-01-04T07:00/09:00")
    start = parse_datetime(parts[0], day_first)
    if ":" in parts[1][:3]:
        end = parse_datetime(f"{start:%Y-%m-%d} {parts[1]}", None)
        return start, end if end.tzinfo else end.replace(tzinfo=start.tzinfo)
    return start, parse_datetime(parts[1], day_first) + timedelta(days=len(parts[1]) <= len("2027-01-08"))


def pair_bins(before: Collection[int], after: Collection[int]) -> Pairing:
    """Like days are the same day of the week or, of the bins that remain, any two days from Monday to Friday."""
    pairs: list[tuple[int, int]] = []
    classifiers: list[Callable[[int], int]] = [lambda weekday: weekday, lambda weekday: weekday * (weekday >= SATURDAY)]
    for classify_weekday in classifiers:
        groups: defaultdict[tuple[int, int], tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        paired = {index for pair in pairs for index in pair}
        for side, bins in enumerate((before, after)):
            for index in sorted(set(bins) - paired):
                groups[classify_weekday(to_datetime(index * BIN_MS).weekday()), index % BINS_PER_DAY][side].append(
                    index
                )
        for earlier, later in groups.values():  # The days nearest to the change differ least in season.
            pairs += zip(earlier[-len(later) :], later, strict=False)
    paired_bins = np.array(sorted(pairs, key=lambda pair: pair[1]), np.int64).reshape(-1, 2).T
    days, day_indexes = np.unique(paired_bins[1] // BINS_PER_DAY, return_inverse=True)
    if len(days) >= MIN_DAY_BLOCKS:
        return Pairing(paired_bins, day_indexes, True)
    block_count = max(1, min(MAX_BLOCKS_WITHIN_DAYS, len(pairs) // MIN_BLOCK_BINS))
    return Pairing(paired_bins, np.arange(len(pairs)) * block_count // max(1, len(pairs)), False)
