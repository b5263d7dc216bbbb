"""An MQTT client that resubscribes after a reconnect, and delivers messages through a queue."""

import queue
import socket
import ssl
import threading
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import unquote, urlsplit

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion

from graphtsc.networks.errors import InputError, TwinError

PORTS = {"mqtt": 1883, "tcp": 1883, "mqtts": 8883, "ssl": 8883}
CONNECT_TIMEOUT_S = 10


@dataclass(frozen=True)
class BrokerAddress:
    host: str
    port: int
    tls: bool = False
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    ca_file: Path | None = None
    """If None, the system's certificate authorities are trusted."""

    @classmethod
    def from_url(cls, url: str, username: str | None, password: str | None, ca_file: Path | None) -> BrokerAddress:
        try:
            parts = urlsplit(url if "://" in url else f"mqtt://{url}")
            port = parts.port or PORTS[parts.scheme]
            has_suffix = parts.path.strip("/") or parts.query or parts.fragment
            if not parts.hostname or parts.scheme not in PORTS or has_suffix:
                raise ValueError
        except ValueError, KeyError:  # The URL is not shown, since it may hold a password.
            raise InputError("broker: must look like mqtt://host:1883 or mqtts://user:password@host:8883") from None
        tls = PORTS[parts.scheme] == PORTS["mqtts"]
        if ca_file and not tls:
            raise InputError("broker_ca is set, but the broker's URL does not start with mqtts://")
        username, password = unquote(parts.username or "") or username, unquote(parts.password or "") or password
        return cls(parts.hostname, port, tls, username, password, ca_file)

    def __str__(self) -> str:
        return f"{'mqtts' if self.tls else 'mqtt'}://{self.host}:{self.port}"


def _make_tls_context(ca_file: Path | None) -> ssl.SSLContext:
    """The chain and the host name are always verified.

    Strict mode also requires extensions that a private authority created as in mosquitto-tls(7) lacks.
    """
    context = ssl.create_default_context(cafile=ca_file)
    if ca_file:
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


class Message(NamedTuple):
    topic: str
    payload: bytes
    retained: bool
    receipt: tuple[int, int, int]
    """The connection count, packet id and QoS that an acknowledgement needs."""


class MqttClient:
    def __init__(
        self,
        address: BrokerAddress,
        topics: Sequence[str] = (),
        session: str = "",
        obsolete_topics: Collection[str] = (),
    ) -> None:
        """With a `session` name, the broker queues messages until they are acknowledged, across disconnects.

        It also keeps the session's subscriptions, so those in `obsolete_topics` are cancelled.
        """
        self._obsolete_topics = sorted({*obsolete_topics} - {*topics})
        self._address, self._topics, self._durable = address, topics, bool(session)
        self._inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._handshake_done, self._connect_error, self._connection_count = threading.Event(), "", 0
        self._last_publish: paho.MQTTMessageInfo | None = None
        self._paho = paho.Client(CallbackAPIVersion.VERSION2, session, not session, manual_ack=self._durable)
        self._paho.on_connect, self._paho.on_subscribe = self._on_connect, self._on_subscribe
        self._paho.on_message = self._on_message
        self._paho.reconnect_delay_set(1, 5)
        self._paho.max_inflight_messages_set(200)
        self._paho.username_pw_set(address.username, address.password)
        try:
            if address.tls:
                self._paho.tls_set_context(_make_tls_context(address.ca_file))
        except OSError as error:
            raise InputError(f"{address.ca_file}: not a usable certificate: {error.strerror or error}") from None
        try:
            self._paho.connect(address.host, address.port, keepalive=30)
        except ssl.SSLCertVerificationError as error:
            raise TwinError(
                f"the certificate of the broker at {address} is not trusted: {error.verify_message}. Set broker_ca to "
                "the certificate of the authority that signed it, and use a host name that the certificate lists"
            ) from None
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise TwinError(f"cannot reach the broker at {address}: {cause}") from None
        self._paho.loop_start()
        if not self._handshake_done.wait(CONNECT_TIMEOUT_S) or self._connect_error:
            self.close()
            raise TwinError(f"cannot use the broker at {address}: {self._connect_error or 'handshake timed out'}")

    @property
    def connected(self) -> bool:
        return self._paho.is_connected()

    def publish_message(self, topic: str, payload: bytes, *, reliable: bool = True, retain: bool = False) -> None:
        """`reliable` selects QoS 1. Such a message, if published while disconnected, is sent after the reconnect."""
        self._last_publish = self._paho.publish(topic, payload, int(reliable), retain)

    def wait_for_publish(self) -> None:
        """Wait up to `CONNECT_TIMEOUT_S` for the broker to acknowledge the last published message."""
        with suppress(RuntimeError, ValueError):
            if self._last_publish:
                self._last_publish.wait_for_publish(CONNECT_TIMEOUT_S)

    def receive_messages(self, timeout_s: float, max_count: int = 2000) -> list[Message]:
        """Return up to `max_count` received messages, waiting at most `timeout_s` for the first."""
        messages = []
        with suppress(queue.Empty):
            messages.append(self._inbox.get(timeout=timeout_s))
            while len(messages) < max_count:
                messages.append(self._inbox.get_nowait())
        return messages

    def acknowledge_messages(self, messages: Sequence[Message]) -> None:
        for connection, packet_id, qos in (message.receipt for message in messages):
            if connection == self._connection_count:  # Packet ids are valid only within one connection.
                self._paho.ack(packet_id, qos)

    def close(self) -> None:
        self._paho.disconnect()
        self._paho.loop_stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _on_connect(self, client: paho.Client, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        self._connection_count += 1
        self._connect_error = str(reason) if reason.is_failure else ""
        if isinstance(connection := client.socket(), socket.socket):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._obsolete_topics and not self._connect_error:
            client.unsubscribe(self._obsolete_topics)
        if self._topics and not self._connect_error:
            client.subscribe([(topic, 1) for topic in self._topics])
        else:
            self._handshake_done.set()

    def _on_subscribe(self, _client: Any, _data: Any, _packet_id: int, reasons: Any, _properties: Any) -> None:
        if any(reason.is_failure for reason in reasons):
            self._connect_error = f"it rejected the subscription to {', '.join(self._topics)}"
        self._handshake_done.set()

    def _on_message(self, _client: Any, _data: Any, message: paho.MQTTMessage) -> None:
        receipt = self._connection_count, message.mid, message.qos
        self._inbox.put(Message(message.topic, bytes(message.payload), message.retain, receipt))
