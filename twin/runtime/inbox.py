"""Receiving live messages on a thread of their own, so that nothing the daemon does can delay them."""

import queue
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Self

from paho.mqtt.matcher import MQTTMatcher
from pydantic import ValidationError

from graphtsc.adapters.mqtt.client import Message, MqttClient
from graphtsc.adapters.mqtt.protocol import MAX_BYTES, ClockMessage, Report
from graphtsc.adapters.mqtt.topics import Topics
from graphtsc.adapters.readers.mapping import FieldMap
from graphtsc.adapters.readers.messages import MessageDecoder
from graphtsc.adapters.readers.times import YEARS
from graphtsc.adapters.sql import archive
from graphtsc.adapters.sql.database import Database, DatabaseError
from graphtsc.adapters.validation import format_validation_error
from graphtsc.networks.readings import Reading, Rejection
from graphtsc.twin.settings import Settings

type Item = Reading | Rejection | Report | ClockMessage
MAX_BACKLOG = 500_000
"""Beyond this many unprocessed items, messages wait at the broker."""


class Inbox:
    """Readings are stored before they are acknowledged. While they cannot be, the broker keeps them."""

    def __init__(self, client: MqttClient, filters: Sequence[str], database: Database, settings: Settings) -> None:
        self._client, self._database, self._site, self._topics = client, database, settings.site, Topics(settings.site)
        self._decoder = MessageDecoder(
            (settings.load_field_map() or FieldMap()).with_interval(settings.interval), settings.zone
        )
        self._matcher = MQTTMatcher()  # type: ignore[no-untyped-call]
        for topic_filter in filters:
            self._matcher[re.sub(r"^\$(share/[^/]+|queue)/", "", topic_filter)] = True
        self._batches: queue.SimpleQueue[list[Item] | Exception] = queue.SimpleQueue()
        self._is_closing = threading.Event()
        self._thread = threading.Thread(target=self._receive_messages, name="inbox", daemon=True)
        self._received_count = self._taken_count = 0

    def take_items(self, timeout_s: float) -> list[Item]:
        try:
            batch = self._batches.get(timeout=timeout_s)
        except queue.Empty:
            return []
        if isinstance(batch, Exception):
            raise batch
        self._taken_count += len(batch)
        return batch

    def _receive_messages(self) -> None:
        try:
            while not self._is_closing.is_set():
                if self._received_count - self._taken_count > MAX_BACKLOG:
                    self._is_closing.wait(0.05)
                elif messages := self._client.receive_messages(0.1):
                    self._store_messages(messages)
        except Exception as error:
            self._batches.put(error)

    def _store_messages(self, messages: list[Message]) -> None:
        items = [item for message in messages for item in self._parse_message(message)]
        readings = [item for item in items if isinstance(item, Reading)]
        while readings:
            with suppress(DatabaseError):
                archive.store_readings(self._database, self._site, readings)
                break
            if self._is_closing.wait(0.5):
                return
        self._client.acknowledge_messages(messages)
        self._received_count += len(items)
        self._batches.put(items)

    def _parse_message(self, message: Message) -> Iterator[Item]:
        topic = message.topic
        is_report = topic.startswith(self._topics.build_topic("controllers"))
        if not any(self._matcher.iter_match(topic)):  # type: ignore[no-untyped-call]
            yield Rejection("unsubscribed topic", f"{topic}: the broker queued it for a subscription of an earlier run")
        elif message.retained:
            yield Rejection("retained message", f"{topic}: the broker repeats it on each connection")
        elif not is_report and topic != self._topics.build_topic("clock"):
            yield from self._decoder.decode_message(topic, message.payload)
        elif len(message.payload) > MAX_BYTES:
            yield Rejection("message too large", f"{topic}: {len(message.payload):,} bytes, limit {MAX_BYTES:,}")
        else:
            yield self._parse_protocol_message(Report if is_report else ClockMessage, message)

    def _parse_protocol_message(self, kind: type[Report | ClockMessage], message: Message) -> Item:
        try:
            item = kind.model_validate_json(message.payload)
        except ValidationError as error:
            return Rejection("bad report", f"{message.topic}: {format_validation_error(error)}")
        times = [item.time]
        if isinstance(item, Report):
            times += [item.since, *((item.running.start, item.running.expires) if item.running else ())]
            if message.topic != self._topics.build_topic("controllers", item.signal):
                return Rejection("bad report", f"{message.topic}: it names another signal, {item.signal[:60]!r}")
        if any(time.year not in YEARS for time in times):
            return Rejection("bad report", f"{message.topic}: a time is not between {YEARS[0]} and {YEARS[-1]}")
        return item

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closing.set()
        self._thread.join()
