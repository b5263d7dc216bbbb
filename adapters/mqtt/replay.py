"""Publishes a recording through a broker and receives it again, in order and without loss."""

import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import batched, groupby, islice

from graphtsc.adapters.mqtt.client import BrokerAddress, Message, MqttClient
from graphtsc.adapters.mqtt.topics import Topics
from graphtsc.adapters.readers.messages import encode_readings
from graphtsc.networks.errors import TwinError
from graphtsc.networks.readings import Reading

READINGS_PER_MESSAGE = 500
MAX_IN_FLIGHT = 8
"""The flow control window. A broker drops messages when a slow subscriber's queue is full."""
RESEND_S, DELIVERY_TIMEOUT_S = 5, 60
END_MARKER = b"end"


@contextmanager
def replay_through_broker(
    address: BrokerAddress, site: str, readings: Iterable[Reading]
) -> Iterator[Iterator[Message]]:
    """Each replay has a unique topic, so a live daemon on the same broker never receives its readings."""
    topics, token = Topics(site), secrets.token_hex(8)
    payloads = enumerate(_encode_payloads(readings))
    with MqttClient(address, [topics.build_filter("replays", token)]) as subscriber, MqttClient(address) as publisher:
        yield _exchange_messages(address, topics.build_topic("replays", token), payloads, publisher, subscriber)


def _exchange_messages(
    address: BrokerAddress,
    base_topic: str,
    payloads: Iterator[tuple[int, bytes]],
    publisher: MqttClient,
    subscriber: MqttClient,
) -> Iterator[Message]:
    sent: dict[str, bytes] = {}
    received: dict[str, Message] = {}
    while True:
        for sequence_number, payload in islice(payloads, MAX_IN_FLIGHT - len(sent)):
            sent[topic := f"{base_topic}/{sequence_number}"] = payload
            publisher.publish_message(topic, payload)
        next_topic, start_s = next(iter(sent)), time.monotonic()
        while next_topic not in received:
            messages = subscriber.receive_messages(RESEND_S)
            received |= {m.topic: m for m in messages if m.payload == sent.get(m.topic)}
            if next_topic not in received and time.monotonic() - start_s > DELIVERY_TIMEOUT_S:
                raise TwinError(f"the broker at {address} does not deliver the replay's messages on {next_topic}")
            if not messages:
                publisher.publish_message(next_topic, sent[next_topic])
        if sent.pop(next_topic) == END_MARKER:
            return
        yield received.pop(next_topic)


def _encode_payloads(readings: Iterable[Reading]) -> Iterator[bytes]:
    for _, group in groupby(readings, key=lambda reading: reading.time):
        yield from map(encode_readings, batched(group, READINGS_PER_MESSAGE, strict=False))
    yield END_MARKER
