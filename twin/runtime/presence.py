"""A daemon answers a newcomer's query on the broker, which keeps out a second one that has another database."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from graphtsc.adapters.mqtt.client import MqttClient
from graphtsc.adapters.mqtt.topics import Topics
from graphtsc.networks.errors import TwinError

QUERY, REPLY = b"anyone?", b"here"
REPLY_TIMEOUT_S, POLL_INTERVAL_S = 1, 0.2


@contextmanager
def claim_site(client: MqttClient, topics: Topics) -> Iterator[None]:
    client.publish_message(topics.build_topic("daemon"), QUERY, reliable=False)
    deadline_s, is_released = time.monotonic() + REPLY_TIMEOUT_S, threading.Event()
    while (remaining_s := deadline_s - time.monotonic()) > 0:
        if any(message.payload == REPLY and not message.retained for message in client.receive_messages(remaining_s)):
            raise TwinError(f"another daemon is running the site {topics.site!r} on this broker")

    def answer_queries() -> None:
        while not is_released.is_set():
            if any(message.payload == QUERY for message in client.receive_messages(POLL_INTERVAL_S)):
                client.publish_message(topics.build_topic("daemon"), REPLY, reliable=False)

    threading.Thread(target=answer_queries, name="presence", daemon=True).start()
    try:
        yield
    finally:
        is_released.set()
