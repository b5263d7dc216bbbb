"""Conversion of a block of table rows to readings, by column.

Each parser of `RecordMapper` runs once for each distinct value of the fields that it reads, and the results are
broadcast to the cells. Rows with an error, and rows whose time depends on earlier rows, are left to `map_record`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from graphtsc.adapters.readers.mapper import FAULT, HEADINGS, FieldLayout, Record, RecordMapper, convert_rate
from graphtsc.adapters.readers.mapping import list_template_fields, normalize_key
from graphtsc.adapters.readers.row_store import ROW, Rows
from graphtsc.adapters.readers.tables import TableBlock
from graphtsc.adapters.spreadsheets import unescape_formula
from graphtsc.networks.arrays import Floats, Ints
from graphtsc.networks.readings import InvalidReadingError

CACHE_SIZE = 1 << 17
"""Results kept for each parser. It exceeds the number of 5-minute periods in a year."""

type _Parser = Callable[[Record, FieldLayout], tuple[float | None, ...]]


class _Column(NamedTuple):
    """A dictionary-encoded field. `codes` broadcasts to the block's rows by the readings in a row."""

    values: list[str]
    codes: Ints


class BlockMapper:
    """For the blocks under one header. `get_index` numbers a detector, or returns None if there are too many."""

    def __init__(self, mapper: RecordMapper, block: TableBlock, get_index: Callable[[str], int | None]) -> None:
        self._mapper, self.headings = mapper, block.headings
        self._layout = layout = mapper.get_layout((*dict.fromkeys(block.fields), HEADINGS))
        mapping, self._indices = layout.mapping, {field: index for index, field in enumerate(block.fields) if field}
        groups = mapper.match_columns(block.headings) if mapping.columns else {(): {}}
        self._group_count = len(groups)
        self._constants = [dict(group) for group in groups]
        self._measures = [{layout.measure_fields[m]: field for m, field in each.items()} for each in groups.values()]
        period_fields = [*list_template_fields(mapping.time), layout.end, layout.duration]

        def parse_detector(record: Record, layout: FieldLayout) -> tuple[float | None]:
            if (index := get_index(mapper.parse_detector(record, layout))) is None:
                raise InvalidReadingError("too many detectors", "")
            return (index,)

        self._parsers = [
            self._cache_parser(self._parse_period, [*period_fields, normalize_key(mapping.interval_index)], 3),
            self._cache_parser(lambda *args: (mapper.parse_count(*args),), layout.count_fields),
            self._cache_parser(lambda *args: (mapper.parse_occupancy(*args),), [layout.occupancy]),
            self._cache_parser(lambda *args: (mapper.parse_speed(*args),), [layout.speed]),
            self._cache_parser(parse_detector, list_template_fields(mapping.detector)),
        ]

    def map_block(self, block: TableBlock) -> tuple[Rows, list[int]]:
        """The readings, and the indices of the rows that are left."""
        shape, results = (block.row_count, self._group_count), list[Floats]()
        if not all(shape) or not self._is_uniform():
            return np.empty(0, ROW), list(range(block.row_count))
        is_left = np.zeros(block.row_count, bool)
        is_left[list(block.irregular_rows)] = True
        for fields, parse in self._parsers:
            keys, codes = _combine_columns([self._encode_field(block, field) for field in fields])
            errors, *outputs = np.array(list(map(parse, keys)), float).T
            if errors.any():
                is_left |= (errors > 0)[codes].any(axis=1)
            results += [output[codes] for output in outputs]
        time_s, duration_s, offset_s, counts, occupancy, speed, detectors = results
        is_missing = np.isnan(counts) | (counts == FAULT) | (occupancy == FAULT)
        counts, occupancy = (np.where(is_missing, np.nan, values) for values in (counts, occupancy))
        if self._layout.mapping.count_unit == "veh/h":
            counts = np.where(np.isnan(duration_s), counts, convert_rate(counts, duration_s))
        rows = np.empty(shape, ROW)
        for name, values in zip(
            rows.dtype.names or (), (time_s, detectors, counts, duration_s, occupancy, speed, offset_s), strict=True
        ):
            rows[name] = values
        return (rows.compress(~is_left, axis=0) if is_left.any() else rows).ravel(), np.flatnonzero(is_left).tolist()

    def _is_uniform(self) -> bool:
        """Whether no field of a wide table is a plain column for some readings and a matched one for others."""
        return not any(
            field in self._indices and any(field not in other for other in self._measures)
            for field in set().union(*self._measures)
        )

    def _parse_period(self, record: Record, layout: FieldLayout) -> tuple[float | None, ...]:
        start, duration_s = self._mapper.parse_period(record, layout, None)
        return start.timestamp(), duration_s, offset.total_seconds() if (offset := start.utcoffset()) else 0

    def _cache_parser(
        self, parse: _Parser, fields: Iterable[str], output_count: int = 1
    ) -> tuple[list[str], Callable[[tuple[str, ...]], tuple[float | None, ...]]]:
        """The fields that the table has, and a function of their values. Its first output flags an error."""
        available = set(self._indices).union(*self._constants, *self._measures)
        present = [field for field in fields if field in available]

        @lru_cache(CACHE_SIZE)
        def parse_values(values: tuple[str, ...]) -> tuple[float | None, ...]:
            try:
                outputs = parse(dict(zip(present, map(unescape_formula, values), strict=True)), self._layout)
            except InvalidReadingError:
                return 1, *[0] * output_count
            return 0, *(np.nan if output is None else output for output in outputs)

        return present, parse_values

    def _encode_field(self, block: TableBlock, field: str) -> _Column:
        if any(field in measures for measures in self._measures):
            cells = list[str]()
            for measures in self._measures:
                cells += (
                    block.get_column(self._indices[measures[field]]) if field in measures else [""] * block.row_count
                )
            values, codes = _encode_values(cells)
            return _Column(values, codes.reshape(self._group_count, -1).T)
        if any(field in constants for constants in self._constants):
            values, codes = _encode_values([constants.get(field, "") for constants in self._constants])
            return _Column(values, codes[None, :])
        values, codes = _encode_values(block.get_column(self._indices[field]))
        return _Column(values, codes[:, None])


def _encode_values(values: Sequence[str]) -> _Column:
    codes: dict[str, int] = defaultdict(count().__next__)
    encoded = np.fromiter(map(codes.__getitem__, values), np.int64, len(values))
    return _Column(list(codes), encoded)


def _combine_columns(columns: Sequence[_Column]) -> tuple[Iterable[tuple[str, ...]], Ints]:
    """The distinct combinations of the columns' values, and each cell's index into them."""
    if not columns:
        return [()], np.zeros((1, 1), np.int64)
    codes, parts = columns[0].codes, list[Any]([columns[0].values])
    for column in columns[1:]:
        distinct, codes = np.unique(codes * len(column.values) + column.codes, return_inverse=True)
        earlier, own = np.divmod(distinct, len(column.values))
        parts = [*(np.array(part, object)[earlier] for part in parts), np.array(column.values, object)[own]]
    return zip(*parts, strict=True), codes
