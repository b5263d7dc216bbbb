"""The date and period of each row of turning counts, and the omission of rows that summarise others."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from itertools import pairwise

from graphtsc.adapters.readers.times import is_day_first, parse_time
from graphtsc.adapters.readers.turning.labels import normalize_text
from graphtsc.adapters.readers.turning.sheets import CountRow, Section
from graphtsc.networks.readings import MAX_INTERVAL_S, InvalidReadingError
from graphtsc.networks.timeline import DAY_S

HOUR_S, NOON_S = 3600, 12 * 3600
ASSUMED_STARTS_S = {"am": 8 * HOUR_S, "midday": NOON_S, "pm": 17 * HOUR_S}
"""For a peak hour whose time is not stated."""
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = re.compile(
    rf"(?<![\d:])(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d{{4}}|\d\d)|(?:19|20)\d\d[01]\d[0-3]\d"
    rf"|\d\d?(?:st|nd|rd|th)?[ -]{_MONTH},?[ -](?:\d{{4}}|\d\d)|{_MONTH} \d\d?(?:st|nd|rd|th)?,? \d{{4}})(?![\d:])",
    re.IGNORECASE,
)
CLOCK = re.compile(
    r"(?<![\d:])(?P<hour>[01]?\d|2[0-4])(?:[:h](?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?(?![\d:])"
    r"|h\b|(?= ?[ap]\.?m\b))"
    r"(?: ?(?P<half>[ap])\.?m\b)?",
    re.IGNORECASE,
)
_OFFSET = re.compile(r"(:\d\d:\d\d)(?:\.\d+)?(?:Z|[+-]\d\d:\d\d(?!:))")
_STATISTIC = re.compile(r"\b(?:percent\w*|pct|phf|factor|ratio|average|mean|max\w*|min|ty le)\b")
_TOTAL = re.compile(r"\b(?:\w*totals?|sum|summary|hourly|rolling|tong|cong)\b")
_PEAK = re.compile(r"\b(?:peak|pk|cao diem)\b")
_DAY_PARTS = {
    "am": "am|a m|morning|sang",
    "midday": "md|midday|mid day|noon|trua",
    "pm": "pm|p m|afternoon|evening|chieu",
}
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


@dataclass(frozen=True)
class TimedRow:
    row: CountRow
    day: date | None
    start_s: float
    duration_s: float | None
    rank: int
    """0 for a count, 1 under a title of peaks or totals, 2 for a peak hour's row, and 3 if its time is assumed."""
    is_end: bool = False
    """Whether `start_s` is still the end, because the duration is unknown."""
    is_shifted: bool = False
    """Whether a time without AM or PM was taken as PM."""
    has_day_part: bool = False
    """Whether its assumed time comes from its own label, such as "PM peak"."""


def find_date_order(texts: Iterable[str]) -> bool | None:
    """Whether the day is first, if a day above 12 or the name of a weekday shows it."""
    orders = set[bool | None]()
    for text in texts:
        if not (match := DATE.search(text)) or not match[2]:
            continue
        orders.add(order := is_day_first(match[0]))
        if order is None and (name := re.search(rf"\b({'|'.join(_WEEKDAYS)})(?:[a-z]*day)?\b", text.lower())):
            with suppress(InvalidReadingError):
                fits = [each for each in (True, False) if _WEEKDAYS[parse_time(match[0], each).weekday()] == name[1]]
                orders.update(fits if len(fits) == 1 else ())
    return True in orders if len(orders - {None}) == 1 else None


def find_date(texts: Iterable[str], day_first: bool | None) -> date | None:
    for previous, text in pairwise(["", *texts]):
        if (match := DATE.search(text)) and "print" not in text.lower() and not re.search(r"(?i)print\D*$", previous):
            return parse_time(match[0], day_first).date()
    return None


def parse_row_period(
    row: CountRow, section: Section, day: date | None, day_first: bool | None, previous: TimedRow | None
) -> TimedRow | None:
    """None for a total or a statistic. `day` is the titles' date, and `previous` the intersection's row above."""
    keys, title = row.keys, " | ".join(section.titles)
    text = " ".join([keys["date"], keys["time"], keys["label"], keys["end"]])
    words, title_words = normalize_text(re.sub(r"\d+[ -]?min", "", text)), normalize_text(title)
    is_peak = bool(_PEAK.search(words))
    if "%" in text + "".join(row.counts.values()) or _STATISTIC.search(words) or (_TOTAL.search(words) and not is_peak):
        return None
    if any(_TOTAL.fullmatch(normalize_text(name)) for name in row.intersection):
        return None
    day = find_date([keys["date"], keys["time"], keys["label"], keys["end"]], day_first) or day
    if keys["date"][:1].isdecimal() and not DATE.search(keys["date"]):
        raise InvalidReadingError("unreadable time", f"{keys['date'][:60]!r} is not a date")
    starts, ends = _find_clocks(keys["time"], is_time=True), _find_clocks(keys["end"], is_time=True)
    if not (starts := starts or _find_clocks(keys["label"])) and not ends:
        starts = _find_clocks(keys["date"])
    if not starts and not ends:
        is_named, neighbours = is_peak or _find_day_parts(words), (other.keys["time"] for other in section.rows[:9])
        if keys["time"] and not is_named and (keys["time"][0].isdecimal() or any(map(CLOCK.search, neighbours))):
            raise InvalidReadingError("unreadable time", f"{keys['time'][:60]!r} is not a time of day")
        return _assume_period(row, section, day, words)
    start_s, end_s = _resolve_clocks([*starts, *ends][:2])
    is_shifted = _is_afternoon(
        [*starts, *ends], start_s, f"{words} {normalize_text(CLOCK.sub('', title))}", previous, day
    )
    rank = 2 if is_peak else int(bool(_PEAK.search(title_words) or _TOTAL.search(title_words)))
    duration_s = None if end_s is None else end_s - start_s
    return TimedRow(
        row, day, start_s + NOON_S * is_shifted, duration_s, rank, not starts and not duration_s, is_shifted
    )


def _find_clocks(text: str, *, is_time: bool = False) -> list[re.Match[str]]:
    """A column of times may also have "715", "0700-0715" or "7.15"."""
    text = DATE.sub("", text)
    if _OFFSET.search(text):
        raise InvalidReadingError("ambiguous time", f"{text.strip()[:60]!r} has a UTC offset: write local times")
    if is_time:
        text = re.sub(r"(?<![\d:.])(\d?\d)\.?([0-5]\d)(?![\d:.])", r"\1:\2", text)
        text = re.sub(r"^\s*(\d?\d)\s*$", lambda m: f"{m[1]}:00" if int(m[1]) <= 24 else m[0], text)
    return list(CLOCK.finditer(text))


def _resolve_clocks(clocks: Sequence[re.Match[str]]) -> tuple[int, int | None]:
    """In "11:45-12:00 PM" and "12:45-1:00", one time's half of the day follows from the other's."""
    times_s = []
    for clock in clocks:
        hour = int(clock["hour"]) % 12 + 12 * (clock["half"] in "pP") if clock["half"] else int(clock["hour"])
        times_s.append(HOUR_S * hour + 60 * int(clock["minute"] or 0) + int(clock["second"] or 0))
    if len(clocks) == 1:
        return times_s[0], None
    is_explicit = all(clock["half"] for clock in clocks) or any(int(clock["hour"]) > 12 for clock in clocks)
    duration_s = (times_s[1] - times_s[0]) % (DAY_S if is_explicit else NOON_S)
    duration_s += 60 * (duration_s % 300 == 240)  # "7:00-7:14" includes its last minute.
    start_s = (times_s[1] - duration_s) % DAY_S if clocks[1]["half"] and not clocks[0]["half"] else times_s[0]
    return start_s, start_s + duration_s


def _is_afternoon(
    clocks: Sequence[re.Match[str]], start_s: int, context: str, previous: TimedRow | None, day: date | None
) -> bool:
    """Whether a time such as "4:15" is on a 12-hour clock: it starts a PM block, or steps back from the row above."""
    if any(clock["half"] for clock in clocks) or clocks[0]["hour"].startswith("0") or start_s >= NOON_S:
        return False
    if _find_day_parts(context) == ["pm"] and (not previous or previous.is_shifted):
        return start_s < 7 * HOUR_S or bool(previous)
    if not previous or previous.day != day or (previous.start_s >= 13 * HOUR_S and not previous.is_shifted):
        return False
    return start_s + HOUR_S < previous.start_s <= start_s + NOON_S and (start_s < 7 * HOUR_S or previous.is_shifted)


def _find_day_parts(words: str) -> list[str]:
    return [part for part, pattern in _DAY_PARTS.items() if re.search(rf"\b(?:{pattern})\b", words)]


def _assume_period(row: CountRow, section: Section, day: date | None, words: str) -> TimedRow:
    """A row without a time has the one in its titles, or else is a peak hour."""
    parts = own_parts = _find_day_parts(words)
    for title in reversed(section.titles):
        if (clocks := _find_clocks(title)) and len(clocks) <= 2 and "print" not in title.lower() and not parts:
            start_s, end_s = _resolve_clocks(clocks)
            start_s += NOON_S * _is_afternoon(clocks, start_s, normalize_text(title), None, day)
            if end_s or _PEAK.search(normalize_text(title)):
                return TimedRow(row, day, start_s, (end_s - start_s) % NOON_S if end_s else HOUR_S, 2)
    parts = (
        parts
        or _find_day_parts(normalize_text(" ".join(section.titles)))
        or _find_day_parts(normalize_text(section.sheet))
    )
    return TimedRow(row, day, ASSUMED_STARTS_S[parts[0] if parts else "am"], None, 3, has_day_part=bool(own_parts))


def find_modal_gap_s(rows: Iterable[TimedRow]) -> float | None:
    starts = sorted({(row.day or date.min, row.start_s) for row in rows if row.rank < 2})
    gaps_s = sorted(b[1] - a[1] for a, b in pairwise(starts) if a[0] == b[0] and b[1] - a[1] <= MAX_INTERVAL_S)
    return next((gap_s for gap_s, _ in Counter(gaps_s).most_common(1)), None)


def fill_durations(rows: Iterable[TimedRow], gap_s: float | None, interval_s: float | None) -> Iterator[TimedRow]:
    """A row without a duration gets `interval_s`, or else the `gap_s` between rows, or an hour if it is a peak."""
    gap_s = interval_s or gap_s
    for row in rows:
        duration_s = row.duration_s
        if duration_s is None:
            duration_s = (gap_s or (HOUR_S if row.rank else None)) if row.rank < 2 else HOUR_S
            duration_s = interval_s if row.rank == 3 and interval_s else duration_s
        yield replace(row, start_s=row.start_s - (duration_s or 0) * row.is_end, duration_s=duration_s)


def remove_summaries(rows: Sequence[TimedRow]) -> list[TimedRow]:
    """Of one intersection's rows, those that overlap no shorter row, and no equally long one of a lower rank.

    A row without a time beside timed rows is their total, unless it is labelled as the other half of the day.
    """
    kept, starts_s, ends_s = list[TimedRow](), list[float](), list[float]()
    halves = {row.start_s < NOON_S for row in rows if row.rank < 3}
    timed = [
        row for row in rows if row.rank < 3 or not halves or (row.has_day_part and (row.start_s < NOON_S) not in halves)
    ]
    for level in sorted({(row.duration_s or 0, row.rank) for row in timed}):
        for row in (row for row in timed if (row.duration_s or 0, row.rank) == level):
            start_s = _get_start_s(row)
            if bisect_left(starts_s, start_s + level[0]) <= bisect_left(ends_s, start_s + 1):
                kept.append(row)
        starts_s = sorted(map(_get_start_s, kept))
        ends_s = sorted(_get_start_s(row) + (row.duration_s or 0) for row in kept)
    return kept


def _get_start_s(row: TimedRow) -> float:
    return (row.day or date.min).toordinal() * DAY_S + row.start_s
