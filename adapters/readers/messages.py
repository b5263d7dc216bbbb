"""Readings as JSON messages."""

import json
from collections.abc import Iterable
from datetime import tzinfo

from graphtsc.adapters.readers.json_records import DECODER, flatten_object, unpack_items
from graphtsc.adapters.readers.mapper import RecordMapper
from graphtsc.adapters.readers.mapping import FieldMap
from graphtsc.networks.errors import InputError
from graphtsc.networks.readings import InvalidReadingError, Reading, Rejection

MAX_MESSAGE_BYTES = 4_000_000
FIELDS = ("time", "detector", "count", "duration", "occupancy", "speed")


def encode_readings(readings: Iterable[Reading]) -> bytes:
    rows = [dict(zip(FIELDS, (reading.time.isoformat(), *reading[1:]), strict=True)) for reading in readings]
    return json.dumps(rows, separators=(",", ":")).encode()


class MessageDecoder:
    def __init__(self, mapping: FieldMap | None, zone: tzinfo | None) -> None:
        self._mapper = RecordMapper(mapping or FieldMap(), zone)
        if self._mapper.mapping.events:
            raise InputError("a mapping with events reads files only: publish counts for each interval instead")

    def decode_message(self, topic: str, payload: bytes) -> list[Reading | Rejection]:
        """One object or a list of them, or a notification with such a list as its "data"."""
        if len(payload) > MAX_MESSAGE_BYTES:
            return [Rejection("message too large", f"{topic}: {len(payload):,} bytes, limit {MAX_MESSAGE_BYTES:,}")]
        try:
            content = DECODER.decode(payload.decode("utf-8-sig"))
        except (ValueError, RecursionError) as error:
            return [Rejection("not JSON", f"{topic}: {error}")]
        readings: list[Reading | Rejection] = []
        for item in unpack_items(content):
            try:
                readings += self._mapper.map_record({"topic": topic} | flatten_object(item))
            except InvalidReadingError as error:
                readings.append(error.rejection)
        return [Rejection(r.reason, f"{topic}: {r.detail}") if isinstance(r, Rejection) else r for r in readings]
