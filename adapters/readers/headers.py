"""Whether a header or a record has the fields that a mapping needs."""

from collections.abc import Collection
from itertools import islice

from graphtsc.adapters.readers.mapper import HEADINGS
from graphtsc.adapters.readers.mapping import PRESETS, FieldMap, find_preset
from graphtsc.adapters.readers.units import split_unit
from graphtsc.networks.errors import InputError


def find_missing_fields(fields: Collection[str], mapping: FieldMap | None) -> list[str]:
    names = add_unitless_names(fields)
    return (mapping or find_preset(names) or PRESETS["graphtsc"]).find_missing_fields(names)


def add_unitless_names(fields: Collection[str]) -> set[str]:
    return {*fields, *(split_unit(field)[0] for field in fields if field[:1].isalpha())}


def build_missing_fields_error(location: str, fields: Collection[str], mapping: FieldMap | None) -> InputError:
    present = ", ".join(repr(field[:30]) for field in islice(fields, 12) if field != HEADINGS)
    needed = " or ".join(map(repr, find_missing_fields(fields, mapping)))
    return InputError(f"{location}: has no column {needed}, only {present}. Other names need a --mapping")
