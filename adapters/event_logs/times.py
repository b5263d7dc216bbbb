"""Controllers log local time. Here a time is in milliseconds from 1970-01-01 00:00 on that local clock."""

import re
from datetime import datetime, timedelta, tzinfo
from functools import lru_cache

from graphtsc.adapters.readers.times import is_day_first, parse_time
from graphtsc.networks.readings import InvalidReadingError

MINUTE_MS, DAY_MS = 60_000, 86_400_000
BIN_MS = 5 * MINUTE_MS
BINS_PER_DAY = DAY_MS // BIN_MS
EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001
_SECONDS = re.compile(r"(.*?\d:\d\d):([0-5]\d(?:[.,]\d+)?)(.*)")
_UNIX_TIME = re.compile(r"\d{9,10}\.\d+|\d{12,13}")


def to_local_ms(time: datetime, zone: tzinfo | None) -> int:
    """A time with a UTC offset is converted to `zone`. Without `zone`, its offset is ignored."""
    local = time.astimezone(zone) if zone and time.tzinfo else time
    return (local.replace(tzinfo=None) - EPOCH) // timedelta(milliseconds=1)


def to_datetime(local_ms: int) -> datetime:
    return EPOCH + timedelta(milliseconds=int(local_ms))


def parse_datetime(text: str, day_first: bool | None) -> datetime:
    """Raises `ValueError`, with a remedy that applies to event logs."""
    try:
        return parse_time(text.strip(), day_first)
    except InvalidReadingError as error:
        if error.rejection.reason == "ambiguous date":
            remedy = "could have its day or its month first: give --day-first or --month-first"
        else:
            remedy = "is not a date with a time, such as 2027-01-04 17:00:00.1"
        raise ValueError(f"{text[:60]!r} {remedy}") from None


class TimestampParser:
    """Parses each minute once. Without `day_first`, the first date that determines it applies to later ones."""

    def __init__(self, zone: tzinfo | None, day_first: bool | None) -> None:
        self._zone, self._day_first = zone, day_first
        self._get_minute_ms = lru_cache(1 << 16)(self._parse_minute)

    def parse_timestamp(self, text: str) -> int | None:
        """None in the hour that `zone` repeats when daylight saving time ends, where events would interleave."""
        if match := _SECONDS.fullmatch(text):
            minute_ms = self._get_minute_ms(match[1], match[3])
            return None if minute_ms is None else minute_ms + round(1000 * float(match[2].replace(",", ".")))
        if _UNIX_TIME.fullmatch(text.strip()):
            return self._localize_time(parse_datetime(text, None))
        raise ValueError(f"TimeStamp {text[:60]!r} needs a date and a time with seconds, such as 2027-01-04 17:00:00.1")

    def _parse_minute(self, prefix: str, suffix: str) -> int | None:
        if self._day_first is None:
            self._day_first = is_day_first(prefix)
        return self._localize_time(parse_datetime(f"{prefix}:00{suffix}", self._day_first))

    def _localize_time(self, time: datetime) -> int | None:
        local = to_datetime(local_ms := to_local_ms(time, self._zone)).replace(tzinfo=self._zone)
        return local_ms if local.utcoffset() == local.replace(fold=1).utcoffset() else None
