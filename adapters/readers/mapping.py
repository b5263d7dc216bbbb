"""The mapping from a source's fields to readings, for both files and MQTT messages."""

import re
import string
import tomllib
from collections.abc import Collection
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from graphtsc.adapters.files import open_input
from graphtsc.adapters.readers.units import UNITS, split_unit
from graphtsc.adapters.validation import format_validation_error
from graphtsc.networks.errors import InputError
from graphtsc.networks.readings import MAX_INTERVAL_S, InvalidReadingError


class EventCodes(BaseModel, extra="forbid", frozen=True):
    """A log with a row for each time that a detector turns on or off. The defaults are the Indiana codes."""

    code: str
    on: int = 82
    off: int = 81
    restored: int = 83
    faults: tuple[int, ...] = (84, 85, 86, 87, 88)


class FieldMap(BaseModel, extra="forbid", frozen=True):
    """`time` and `detector` are a field's name, or a template such as "{date} {hour}". Letter case is ignored."""

    time: str = "time"
    start: str = ""
    """A field that replaces `time` in the records that have it."""
    detector: str = "detector"
    count: str = "count"
    """A field, or several joined by "+"."""
    duration: str = "duration"
    end: str = ""
    occupancy: str = "occupancy"
    speed: str = "speed"
    columns: dict[Literal["count", "occupancy", "speed"], re.Pattern[str]] = {}
    """For wide tables: a pattern for the columns of each measure. Its named groups become fields."""
    extract: dict[str, re.Pattern[str]] = {}
    """For a field, a pattern whose named groups become further fields."""
    names: dict[str, str] = {}
    events: EventCodes | None = None
    time_unit: Literal["s", "min", "h"] | None = None
    """Times are numbers, counted from the midnight that starts `day`."""
    day: date = Field(default=date(2000, 1, 1), ge=date(1990, 1, 1), le=date(2190, 1, 1))
    time_is_end: bool = False
    time_is_utc: bool = False
    """Whether a time without an offset is UTC, whatever the site's time zone."""
    time_is_range: bool | None = None
    """Whether "06:45-07:00" is a start and an end, or a time and its UTC offset."""
    time_format: str = ""
    """A format of `strptime`, or "%s" for Unix time."""
    day_first: bool | None = None
    decimal: Literal[".", ","] | None = None
    interval_s: float | None = Field(default=None, ge=1, le=MAX_INTERVAL_S)
    interval_index: str = ""
    """A field that numbers the intervals after `time` from 0. A negative count is then "no data", as in SCATS."""
    count_unit: Literal["veh", "veh/h"] = "veh"
    duration_unit: Literal["s", "min", "h"] = "s"
    occupancy_unit: Literal["percent", "fraction"] = "percent"
    speed_unit: Literal["km/h", "m/s", "mph"] = "km/h"
    overflow: float | None = None
    """The count that stands for "no data"."""

    @model_validator(mode="after")
    def _validate_templates(self) -> Self:
        list_template_fields(self.time, self.detector, self.start)
        if self.time_format:
            with suppress(ValueError):
                datetime.strptime("", self.time_format)  # noqa: DTZ007  # A repeated directive raises PatternError.
        return self

    @property
    def count_fields(self) -> list[str]:
        return [normalize_key(name) for name in self.count.split("+")]

    def with_interval(self, interval_s: float | None) -> Self:
        return self.model_copy(update={"interval_s": interval_s or self.interval_s})

    def resolve_fields(self, fields: Collection[str]) -> Self:
        """This mapping for records with `fields`: with `start` applied, and with the units in the fields' names."""
        update: dict[str, object] = {}
        for measure, units in UNITS.items():
            name = normalize_key(getattr(self, measure))
            for field in () if name in fields or not name else fields:
                if not field.startswith(name) or (split := split_unit(field))[0] != name or "{" in field:
                    continue
                if split[1] not in units or measure in update:
                    raise InvalidReadingError(
                        "ambiguous unit",
                        f"{field[:60]!r} is not the only {measure} field, or its unit is none of {', '.join(units)}: "
                        f"set {measure} and its unit in a mapping",
                    )
                update |= {measure: field} | units[split[1]]
        if self.start:
            update |= {"time": self.start, "time_is_end": False} if normalize_key(self.start) in fields else {"end": ""}
        return self.model_copy(update=update) if update else self

    def find_missing_fields(self, fields: Collection[str]) -> list[str]:
        """The required fields that are neither in `fields` nor derived from a pattern."""
        patterns = [*self.columns.values(), *self.extract.values()]
        derived = {normalize_key(group) for pattern in patterns for group in pattern.groupindex}
        time = self.start if self.start and normalize_key(self.start) in fields else self.time
        required = list_template_fields(time, self.detector)
        required += [normalize_key(self.interval_index)] if self.interval_index else []
        if self.events:
            required.append(normalize_key(self.events.code))
        elif "count" not in self.columns:
            required.append(self.count_fields[0])
        required += map(normalize_key, self.extract)
        return [name for name in required if name not in fields and name not in derived]


def normalize_key(name: str) -> str:
    return name.strip().lower()


@lru_cache(256)
def parse_template(template: str) -> list[tuple[str, str]]:
    """Each piece of literal text, with the field that follows it."""
    if "{" not in template:
        return [("", normalize_key(template))]
    return [(text, normalize_key(name or "")) for text, name, _, _ in string.Formatter().parse(template)]


def list_template_fields(*templates: str) -> list[str]:
    return [name for template in templates for _, name in parse_template(template) if name]


PRESETS = {
    "graphtsc": FieldMap(),
    "sumo-loops": FieldMap(
        time="begin", end="end", detector="id", count="nVehContrib", time_unit="s", speed_unit="m/s"
    ),
    "sumo-flows": FieldMap(count="qPKW+qLKW", speed="vPKW", time_unit="min"),
    "sumo-turns": FieldMap(time="begin", end="end", detector="{from}>{to}", time_unit="s"),
    # An edge's occupancy and speed are means over its length, which a loop at the stop line would not measure.
    "sumo-edges": FieldMap(
        time="begin", end="end", detector="id", count="entered+departed", occupancy="", speed="", time_unit="s"
    ),
    "hires": FieldMap(time="TimeStamp", detector="{DeviceId}:{Parameter}", events=EventCodes(code="EventId")),
    "fiware": FieldMap(
        time="dateObserved",
        start="dateObservedFrom",
        end="dateObservedTo",
        time_is_utc=True,
        detector="id",
        count="intensity",
        speed="averageVehicleSpeed",
        occupancy_unit="fraction",
    ),
    "sensorthings": FieldMap(
        time="phenomenonTime",
        detector="stream",
        count="result",
        extract={"topic": re.compile(r"Datastreams\('?(?P<stream>[^)']+)")},
    ),
}


def find_preset(fields: Collection[str]) -> FieldMap | None:
    return next((preset for preset in PRESETS.values() if not preset.find_missing_fields(fields)), None)


def load_mapping(name: str) -> FieldMap:
    """A preset, or a TOML file, which may start from a `preset`."""
    if name in PRESETS:
        return PRESETS[name]
    if not Path(name).exists():
        raise InputError(f"{name}: is neither a mapping file nor a preset ({', '.join(PRESETS)})")
    try:
        with open_input(Path(name)) as file:
            values = tomllib.loads(file.read().decode("utf-8-sig"))
        preset = str(values.pop("preset", "graphtsc"))
        if preset not in PRESETS:
            raise InputError(f"{name}: preset: {preset!r} is not one of {', '.join(PRESETS)}")
        return FieldMap.model_validate(dict(PRESETS[preset]) | values)
    except ValidationError as error:
        raise InputError(f"{name}: {format_validation_error(error)}") from None
    except RecursionError:
        raise InputError(f"{name}: its tables, lists or patterns are nested too deep") from None
    except (re.PatternError, OverflowError) as error:
        raise InputError(f"{name}: a pattern or time_format is not valid: {error}") from None
    except ValueError as error:
        raise InputError(f"{name}: not valid TOML: {error}") from None
