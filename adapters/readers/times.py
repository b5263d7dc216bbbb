"""Parsing of timestamps and time ranges in the formats that exports and controllers use."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import partial

from dateutil import parser

from graphtsc.networks.errors import InputError
from graphtsc.networks.readings import MAX_INTERVAL_S, InvalidReadingError

_NUMERIC_DATE = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2(\d{4}|\d{2})(?!\d)")
_AMBIGUOUS_YEAR = re.compile(r"(\d\d-\d\d-\d\d|\d{6})([ T]|$)")
_COMPACT = re.compile(r"((?:199|2[01]\d)\d)(\d\d)(\d\d)(\d\d)(\d\d)?(\d\d)?")
_EPOCH = re.compile(r"\d{9,10}(\.\d+)?|\d{12,13}")
_UTC_OFFSET = re.compile(r"(?:UTC|GMT)(?=[+-]\d)")
_ISO_INTERVAL = re.compile(r"(\d{4}-\d\d-\d\dT[^/]+)/(.+)")
TIME_RANGE = re.compile(
    r"(?P<date>.{6,30}?[ T])(?P<start>\d?\d:\d\d(?P<seconds>:\d\d)?)(?P<dash>-| - | ?\N{EN DASH} ?| to )"
    r"(?P<end>\d?\d:\d\d(?(seconds):\d\d))(?P<zone>[ +Z-].{0,12})?"
)
_WESTERN_OFFSET = re.compile(r"(0\d|1[0-2]):[03]0")
YEARS = range(1990, 2200)


def is_day_first(text: str) -> bool | None:
    """None if `text` does not determine the order of day and month."""
    match = _NUMERIC_DATE.search(text)
    if not match or (int(match[1]) > 12) == (int(match[3]) > 12):
        return None
    return int(match[1]) > 12


def parse_time(text: str, day_first: bool | None, time_format: str = "") -> datetime:
    """The result has a time zone only if `text` has one."""
    try:
        time = _parse_formatted(text, time_format) if time_format else _parse_datetime(text, day_first)
        offset_s = (time.utcoffset() or timedelta()).total_seconds()
    except InvalidReadingError:
        raise
    except ValueError, ArithmeticError, OSError:
        hint = ": set time_format or time_unit in a mapping" if text.replace(".", "").isdecimal() else ""
        raise InvalidReadingError("unreadable time", f"{text[:60]!r} is not a date with a time{hint}") from None
    if time.year not in YEARS:
        raise InvalidReadingError("unreadable time", f"{text[:60]!r} is not between {YEARS[0]} and {YEARS[-1]}")
    if offset_s % 900 or not -12 * 3600 <= offset_s <= 14 * 3600:
        raise InvalidReadingError("unreadable time", f"{text[:60]!r} has a UTC offset that no time zone uses")
    return time


def parse_interval(
    text: str, day_first: bool | None, time_format: str, is_range: bool | None
) -> tuple[datetime, datetime | None]:
    """The start, and the end if `text` is an ISO 8601 interval or a range such as "2027-01-14 07:00-07:15".

    `is_range` says whether "06:45-07:00" is a range or a time with a UTC offset. None decides from `text` alone.
    """
    if match := _ISO_INTERVAL.fullmatch(text):
        return parse_time(match[1], None), parse_time(match[2], None)
    if is_range is False or time_format or not (match := TIME_RANGE.fullmatch(text)):
        return parse_time(text, day_first, time_format), None
    may_be_offset = not is_range and match["dash"] == "-" and not match["zone"]
    may_be_offset = may_be_offset and bool(_WESTERN_OFFSET.fullmatch(match["end"]))
    date, zone = match["date"], match["zone"] or ""
    start, end = (parse_time(f"{date}{match[part]}{zone}", day_first) for part in ("start", "end"))
    end += timedelta(days=end < start)
    if not may_be_offset:
        return start, end
    if date.endswith(" ") and 0 < (end - start).total_seconds() <= MAX_INTERVAL_S:
        detail = f"{text!r} may end in a UTC offset or in an end time: set time_is_range in a mapping"
        raise InvalidReadingError("ambiguous time", detail)
    return parse_time(text, day_first), None


def parse_time_argument(text: str, zone: tzinfo | None) -> datetime:
    """A time from the command line."""
    try:
        time = parse_time(text, None)
    except InvalidReadingError as error:
        raise InputError(str(error)) from None
    return time.astimezone(zone or time.tzinfo) if time.tzinfo else time.replace(tzinfo=zone or UTC)


def _parse_formatted(text: str, time_format: str) -> datetime:
    if time_format == "%s":
        return datetime.fromtimestamp(float(text), UTC)
    return datetime.strptime(text, time_format)  # noqa: DTZ007


def _parse_datetime(text: str, day_first: bool | None) -> datetime:
    if (compact := _COMPACT.fullmatch(text)) and int(compact[4]) <= 24:
        with suppress(ValueError):  # Digits that are not a calendar date may be a Unix time.
            return _parse_datetime("{}-{}-{}T{}:{}:{}".format(*compact.groups("00")), None)
    if _EPOCH.fullmatch(text):
        return datetime.fromtimestamp(float(text) / (1000 if float(text) > 1e11 else 1), UTC)
    if len(text) > 60 or (text.isdecimal() and len(text) != 8):
        raise ValueError(text)
    if "24:00" in text and (midnight := re.sub(r"(?<=[ T])24:00", "00:00", text)) != text:
        return _parse_datetime(midnight, day_first) + timedelta(days=1)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if (short := _AMBIGUOUS_YEAR.match(text)) and (day_first is None or short[1].isdecimal()):
        detail = f"{text!r} could have its year first or last: set time_format in a mapping, such as '%y-%m-%d %H:%M'"
        raise InvalidReadingError("ambiguous time", detail)
    match = None if re.match(r"\d{4}", text) else _NUMERIC_DATE.search(text)
    if match and day_first is None:
        day_first = match[2] == "." or match[1] == match[3] or is_day_first(text)
        if day_first is None:
            detail = f"{text!r} could have its day or its month first: set day_first in a mapping"
            raise InvalidReadingError("ambiguous date", detail)
    # dateutil reads "UTC+1" with POSIX's reversed sign. It also fills in missing parts, which two defaults reveal.
    parse = partial(
        parser.parse, _UTC_OFFSET.sub("", text), dayfirst=bool(match and day_first), tzinfos=_resolve_offset
    )
    if (time := parse(default=datetime(2000, 1, 1))) != parse(default=datetime(2004, 3, 3)):  # noqa: DTZ001
        raise ValueError(text)
    return time


def _resolve_offset(name: str | None, offset_s: int | None) -> int | None:
    if name and offset_s is None:
        raise ValueError(f"{name} may stand for several zones")
    return offset_s
