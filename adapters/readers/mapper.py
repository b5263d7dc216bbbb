"""Conversion of a record, which is a row or a message, to readings."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, time, timedelta, tzinfo
from functools import lru_cache
from typing import Any, NamedTuple

from graphtsc.adapters.readers.local_times import TimeLocalizer
from graphtsc.adapters.readers.mapping import FieldMap, list_template_fields, normalize_key, parse_template
from graphtsc.adapters.readers.times import YEARS, parse_interval
from graphtsc.networks.arrays import Floats
from graphtsc.networks.readings import MAX_INTERVAL_S, InvalidReadingError, Reading, Rejection

Record = Mapping[str, Any]
"""Values by their field's `normalize_key`. A wide table's record also has its columns' own names, under `HEADINGS`."""

HEADINGS = " headings"
MISSING_VALUES = frozenset({"", "-", "na", "n/a", "nan", "null", "none"})
SECONDS_PER_UNIT = {"s": 1, "min": 60, "h": 3600}
KMH_PER_UNIT = {"km/h": 1, "m/s": 3.6, "mph": 1.609344}
MAX_COUNT, MAX_SPEED_KMH, MAX_NAME_LENGTH = 100_000, 300, 250
FAULT_CODES = range(210, 218)
"""NTCIP 1202 reports these in place of an occupancy."""
FAULT = math.inf
"""The result of parsing an overflow or a fault code. The count and the occupancy are then "no data"."""
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_GROUP_SPACE = re.compile(r"(?<=\d)[\s'](?=\d{3}\b)")


class FieldLayout(NamedTuple):
    """The mapping for one set of fields, and the keys of the fields that it reads."""

    mapping: FieldMap
    count_fields: list[str]
    duration: str
    end: str
    occupancy: str
    speed: str

    @property
    def measure_fields(self) -> dict[str, str]:
        return {"count": self.count_fields[0], "occupancy": self.occupancy, "speed": self.speed}


class RecordMapper:
    def __init__(self, mapping: FieldMap, zone: tzinfo | None, *, infers_durations: bool = False) -> None:
        """With `infers_durations`, the caller applies `time_is_end` and `count_unit` to readings without a duration."""
        self.mapping, self._zone, self._infers_durations = mapping, zone or UTC, infers_durations
        self._localizer = TimeLocalizer(self._zone, is_end=mapping.time_is_end)
        self._get_interval = lru_cache(4096)(self._parse_interval)
        self.get_layout = lru_cache(16)(self._build_layout)
        self.match_columns = lru_cache(16)(self._match_columns)

    def map_record(self, record: Record) -> Iterator[Reading | Rejection]:
        try:
            layout = self.get_layout(tuple(record))
        except InvalidReadingError as error:
            yield error.rejection
            return
        for unpivoted in self.unpivot_record(record, layout):
            try:
                yield self._build_reading(unpivoted, layout)
            except InvalidReadingError as error:
                yield error.rejection

    def _build_layout(self, fields: tuple[str, ...]) -> FieldLayout:
        mapping = self.mapping.resolve_fields(dict.fromkeys(fields))
        keys = map(normalize_key, (mapping.duration, mapping.end, mapping.occupancy, mapping.speed))
        return FieldLayout(mapping, mapping.count_fields, *keys)

    def unpivot_record(self, record: Record, layout: FieldLayout | None = None) -> list[Record]:
        """The record with its extracted fields or, of a wide table, a record for each reading in the row."""
        for field, pattern in self.mapping.extract.items():
            if match := pattern.search(str(record.get(normalize_key(field), ""))):
                record = {**record, **{normalize_key(group): text for group, text in match.groupdict().items()}}
        if not self.mapping.columns:
            return [record]
        mapping, counted, *others = layout = layout or self.get_layout(tuple(record))
        names, used = (
            layout.measure_fields,
            list_template_fields(mapping.time, mapping.detector, mapping.interval_index),
        )
        shared = {name: record[name] for name in (*used, *counted, *others) if name in record}
        return [
            {**shared, **dict(groups), **{names[measure]: record.get(column) for measure, column in columns.items()}}
            for groups, columns in self.match_columns(tuple(record.get(HEADINGS, record))).items()
        ]

    def _match_columns(self, headings: tuple[str, ...]) -> dict[tuple[tuple[str, str], ...], dict[str, str]]:
        matched: dict[tuple[tuple[str, str], ...], dict[str, str]] = defaultdict(dict)
        mapping = self.mapping
        used = list_template_fields(mapping.time, mapping.detector, mapping.duration)
        for heading in (heading for heading in headings if normalize_key(heading) not in used):
            for measure, pattern in mapping.columns.items():
                if match := re.fullmatch(pattern.pattern, heading.strip(), re.IGNORECASE):
                    groups = tuple(sorted((normalize_key(group), text) for group, text in match.groupdict("").items()))
                    matched[groups][measure] = normalize_key(heading)
        return {groups: columns for groups, columns in matched.items() if "count" in columns}

    def parse_detector_and_time(self, record: Record) -> tuple[str, datetime, datetime | None]:
        """The detector, the time, and the end if the time is an interval."""
        layout = self.get_layout(tuple(record))
        detector = self.parse_detector(record, layout)
        # One detector's events are too sparse to show a transition: use the whole log's.
        return detector, *self._parse_time(record, layout, "" if layout.mapping.events else detector)

    def parse_detector(self, record: Record, layout: FieldLayout) -> str:
        detector = fill_template(layout.mapping.detector, record)
        if len(detector) > MAX_NAME_LENGTH or not detector.isprintable():
            raise InvalidReadingError("unreadable detector", f"{detector[:40]!r} is too long or has control characters")
        return layout.mapping.names.get(detector, detector)

    def _parse_time(self, record: Record, layout: FieldLayout, source: str | None) -> tuple[datetime, datetime | None]:
        mapping = layout.mapping
        start, end = self._get_interval(fill_template(mapping.time, record)[:MAX_NAME_LENGTH])
        if mapping.interval_index:
            index = self._parse_number(fill_template(mapping.interval_index, record), "interval index", 86_400)
            interval_s = self._find_duration_s(record, layout, start, None) if not layout.end else None
            if index is None or not interval_s or interval_s > MAX_INTERVAL_S:
                detail = "interval_index needs a number, and a duration or interval_s in the mapping"
                raise InvalidReadingError("missing field", detail)
            start, end = start + timedelta(seconds=index * interval_s), None
        if start.tzinfo is None and (mapping.time_is_utc or self._zone is UTC):
            start = _assume_utc(start)
        elif start.tzinfo is None:
            start = self._localizer.localize_time(start, source)
        return start, end

    def _parse_interval(self, text: str) -> tuple[datetime, datetime | None]:
        mapping = self.mapping
        if unit := mapping.time_unit:
            seconds = SECONDS_PER_UNIT[unit] * (self._parse_number(text, "time", 1e8 / SECONDS_PER_UNIT[unit]) or 0)
            midnight = datetime.combine(mapping.day, time(), self._zone)
            return (midnight.astimezone(UTC) + timedelta(seconds=seconds)).astimezone(self._zone), None
        return parse_interval(text, mapping.day_first, mapping.time_format, mapping.time_is_range)

    def _find_duration_s(
        self, record: Record, layout: FieldLayout, start: datetime, end: datetime | None
    ) -> float | None:
        if layout.end and record.get(layout.end):
            end = self._get_interval(str(record[layout.end]).strip()[:MAX_NAME_LENGTH])[0]
        elif (duration := self._parse_number(record.get(layout.duration), "duration", math.inf)) is not None:
            return duration * SECONDS_PER_UNIT[layout.mapping.duration_unit]
        if end and not end.tzinfo and layout.mapping.time_is_utc:
            end = _assume_utc(end)
        return self._localizer.measure_duration_s(start, end) if end else layout.mapping.interval_s

    def _build_reading(self, record: Record, layout: FieldLayout) -> Reading:
        detector = self.parse_detector(record, layout)
        start, duration_s = self.parse_period(record, layout, detector)
        count = self.parse_count(record, layout)
        occupancy = None if count == FAULT else self.parse_occupancy(record, layout)
        if count is None or FAULT in (count, occupancy):
            count = occupancy = None
        elif layout.mapping.count_unit == "veh/h" and duration_s:
            count = convert_rate(count, duration_s)
        return Reading(start, detector, count, duration_s, occupancy, self.parse_speed(record, layout))

    def parse_period(self, record: Record, layout: FieldLayout, source: str | None) -> tuple[datetime, float | None]:
        """The start and the duration. `source` is as in `TimeLocalizer.localize_time`."""
        mapping, (start, end) = layout.mapping, self._parse_time(record, layout, source)
        duration_s = self._find_duration_s(record, layout, start, end)
        is_rate = mapping.count_unit == "veh/h"
        if duration_s is None:
            is_converted_later = self._infers_durations and mapping.count_unit == self.mapping.count_unit
            if (is_rate or mapping.time_is_end) and not is_converted_later:
                subject = "an hourly rate" if is_rate else "a time that ends its interval"
                raise InvalidReadingError("missing field", f"{subject} needs a duration, or interval_s in the mapping")
        elif not 1 <= duration_s <= MAX_INTERVAL_S:
            detail = f"a duration of {duration_s:g} s is not 1 to {MAX_INTERVAL_S} s"
            raise InvalidReadingError("value out of range", detail)
        elif mapping.time_is_end and not end:
            start = (start.astimezone(UTC) - timedelta(seconds=duration_s)).astimezone(start.tzinfo)
        if start.year not in YEARS:
            raise InvalidReadingError("unreadable time", f"{start} is not between {YEARS[0]} and {YEARS[-1]}")
        return start, duration_s

    def parse_count(self, record: Record, layout: FieldLayout) -> float | None:
        first, *others = layout.count_fields
        if first not in record:
            raise InvalidReadingError("missing field", f"it has no {first!r}")
        count = self._parse_number(record[first], "count", MAX_COUNT, -math.inf if self.mapping.interval_index else 0)
        if count is None or count < 0:
            return None
        for name in others:
            count += self._parse_number(record.get(name), "count", MAX_COUNT) or 0
        return FAULT if count == layout.mapping.overflow else count

    def parse_occupancy(self, record: Record, layout: FieldLayout) -> float | None:
        if not (occupancy := self._parse_number(record.get(layout.occupancy), "occupancy", FAULT_CODES[-1])):
            return occupancy
        occupancy *= 100 if layout.mapping.occupancy_unit == "fraction" else 1
        if occupancy > 200 and occupancy in FAULT_CODES:
            return FAULT
        if occupancy > 105:  # SUMO's loops give a little over 100 when vehicles overlap.
            raise InvalidReadingError("value out of range", f"an occupancy of {occupancy:g}% is above 100%")
        return min(occupancy, 100)

    def parse_speed(self, record: Record, layout: FieldLayout) -> float | None:
        """Feeds write 0 or -1 where no speed was measured."""
        speed = self._parse_number(record.get(layout.speed), "speed", MAX_SPEED_KMH, -1) or -1
        return speed * KMH_PER_UNIT[layout.mapping.speed_unit] if speed > 0 else None

    def _parse_number(self, value: object, name: str, upper: float, lower: float = 0) -> float | None:
        if value is None:
            return None
        if type(value) is int or type(value) is float:
            number = value
        elif type(value) is str and value.isdecimal():
            number = float(value)
        else:
            text = str(value).strip()
            if text.lower() in MISSING_VALUES:
                return None
            if decimal := self.mapping.decimal:
                text = text.replace("," if decimal == "." else ".", "")
            elif name == "count" and len(text) > 4 and _GROUPED.fullmatch(text):
                detail = f"the count {text!r} may be in thousands: set decimal in a mapping"
                raise InvalidReadingError("ambiguous number", detail)
            try:
                number = float(_GROUP_SPACE.sub("", text).replace(",", ".").removesuffix("%"))
            except ValueError:
                raise InvalidReadingError("unreadable number", f"the {name} {text[:40]!r} is not a number") from None
        if not max(lower, -1e9) <= number <= min(upper, 1e9):
            raise InvalidReadingError("value out of range", f"the {name} {str(number)[:40]} is outside its range")
        return float(number)


def convert_rate[T: (float, Floats)](flow_vph: T, duration_s: T) -> T:
    return flow_vph * duration_s / 3600


@lru_cache(4096)
def _assume_utc(naive: datetime) -> datetime:
    return naive.replace(tzinfo=UTC)


def fill_template(template: str, record: Record) -> str:
    filled = ""
    for text, name in parse_template(template):
        value = record.get(name) if name else ""
        if name and (value is None or not (value := str(value).strip())):
            raise InvalidReadingError("missing field", f"it has no {name!r}")
        filled += f"{text}{value}"
    return filled
