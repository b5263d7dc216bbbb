"""Conversion of a file's records and blocks to arrays of readings."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import batched, chain, groupby
from pathlib import Path
from typing import cast

import numpy as np

from graphtsc.adapters.readers.block_mapper import BlockMapper
from graphtsc.adapters.readers.mapper import Record, RecordMapper
from graphtsc.adapters.readers.mapping import normalize_key
from graphtsc.adapters.readers.row_store import ROW, Rows
from graphtsc.adapters.readers.tables import LocatedRecord, TableBlock
from graphtsc.networks.errors import InputError
from graphtsc.networks.readings import MAX_DETECTORS, InvalidReadingError, Reading, Rejection, Rejections

BATCH_LENGTH = 50_000
_FATAL_REASONS = {"ambiguous number", "ambiguous time", "ambiguous unit", "nested too deep"}


class DateOrderNeededError(Exception):
    pass


class RowLoader:
    def __init__(self, path: Path, mapper: RecordMapper) -> None:
        self._path, self._mapper = path, mapper
        self._block_mapper: BlockMapper | None = None
        self.indices: dict[str, int] = {}
        """Each detector's index, by its name."""
        self.rejections = Rejections()

    def load_rows(self, parts: Iterable[TableBlock | LocatedRecord]) -> Iterator[Rows]:
        """The events of a log stay in the file's order."""
        for kind, group in groupby(parts, type):
            if kind is TableBlock:
                yield from chain.from_iterable(map(self._map_block, cast(Iterable[TableBlock], group)))
            else:
                yield from pack_rows(self._map_records(cast(Iterable[LocatedRecord], group)))

    def _get_index(self, name: str) -> int | None:
        if name not in self.indices and len(self.indices) < MAX_DETECTORS:
            self.indices[name] = len(self.indices)
        return self.indices.get(name)

    def _map_block(self, block: TableBlock) -> Iterator[Rows]:
        mapping, left = self._mapper.mapping, None
        if not mapping.events and not mapping.extract:
            with suppress(InvalidReadingError):  # `map_record` reports an error in the header, with a position.
                if not self._block_mapper or self._block_mapper.headings != block.headings:
                    self._block_mapper = BlockMapper(self._mapper, block, self._get_index)
                rows, left = self._block_mapper.map_block(block)
                yield rows
        yield from pack_rows(self._map_records(block.read_records(left)))

    def _map_records(self, records: Iterable[LocatedRecord]) -> Iterator[tuple[float | None, ...]]:
        read = _parse_event if self._mapper.mapping.events else RecordMapper.map_record
        time, time_s, offset_s = None, 0.0, 0.0
        for position, record in records:
            for reading in [record] if isinstance(record, Rejection) else read(self._mapper, record):
                if not isinstance(reading, Rejection):
                    if (index := self._get_index(reading.detector)) is None:
                        raise InputError(f"{self._path}, {position}: has more than {MAX_DETECTORS:,} detectors")
                    if reading.time is not time:  # Consecutive rows mostly share one cached `datetime`.
                        time = reading.time
                        time_s, offset_s = time.timestamp(), (time.utcoffset() or timedelta()).total_seconds()
                    yield time_s, index, *reading[2:], offset_s
                elif reading.reason == "ambiguous date":
                    raise DateOrderNeededError(f"{self._path}, {position}: {reading.detail}")
                elif reading.reason in _FATAL_REASONS:
                    raise InputError(f"{self._path}, {position}: {reading.detail}")
                else:
                    detail = f"{self._path.name}, {position}: {reading.detail}"
                    self.rejections.add_rejection(Rejection(reading.reason, detail))


def pack_rows(rows: Iterable[tuple[float | None, ...]]) -> Iterator[Rows]:
    """`rows` have the fields of `ROW`, with None for "no data"."""
    return (np.array(list(batch), ROW) for batch in batched(rows, BATCH_LENGTH, strict=False))


def _parse_event(mapper: RecordMapper, record: Record) -> Iterator[Reading | Rejection]:
    """A detector event, with its code as the count. Other events are skipped."""
    codes = mapper.mapping.events
    assert codes
    code = str(record.get(normalize_key(codes.code), "")).strip()
    try:
        if not code.isdecimal():
            raise InvalidReadingError("unreadable number", f"the event code {code[:40]!r} is not a number")
        if len(code) < 10 and int(code) in (codes.on, codes.off, codes.restored, *codes.faults):
            detector, time, _ = mapper.parse_detector_and_time(record)
            yield Reading(time, detector, int(code))
    except InvalidReadingError as error:
        yield error.rejection
