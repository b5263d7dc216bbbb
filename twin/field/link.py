"""The field's side of the protocol: commands in, readings and reports out, over any transport."""

import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Container, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import batched
from threading import Event

from pydantic import ValidationError

from graphtsc.adapters.mqtt.client import Message, MqttClient
from graphtsc.adapters.mqtt.protocol import ClockMessage, Command, Report
from graphtsc.adapters.mqtt.topics import Topics
from graphtsc.adapters.readers.messages import encode_readings
from graphtsc.networks.policy import PolicyKind
from graphtsc.networks.readings import Reading
from graphtsc.twin.field.controller_bank import ControllerBank

CLOCK_RESEND_S, POLL_INTERVAL_S, READINGS_PER_MESSAGE = 1, 0.2, 500


class FieldLink(ABC):
    def __init__(self, bank: ControllerBank, muted_signals: Collection[str] = ()) -> None:
        self._bank = bank
        self._controllers = {name: c for name, c in bank.controllers.items() if name not in muted_signals}
        self._policies: dict[str, PolicyKind | None] = {}
        """As last reported."""

    def process_commands(self, timeout_s: float = 0) -> None:
        """Deliver the received commands. A controller that was addressed, or changed its command or policy, reports."""
        now_s, addressed = self._bank.now_s, set()
        for command in self._receive_commands(timeout_s):
            if controller := self._controllers.get(command.signal):
                controller.receive_command(command, now_s)
                addressed.add(command.signal)
        addressed.update(n for n, policy in self._policies.items() if policy != self._bank.get_policy_kind(n))
        self.publish_reports([n for n, c in self._controllers.items() if c.advance_time(now_s) or n in addressed])

    def publish_reports(self, signals: Iterable[str], readings: list[Reading] | None = None) -> None:
        reports = list(map(self._bank.build_report, signals))
        self._policies |= {report.signal: report.policy for report in reports}
        self._send_messages(readings or [], reports)

    def publish_tick(self, readings: list[Reading]) -> None:
        self.publish_reports(self._controllers, readings)
        self.wait_for_daemon()

    @abstractmethod
    def wait_for_daemon(self) -> None:
        """In lock step, return once the daemon has processed everything up to the field's time."""

    @abstractmethod
    def _receive_commands(self, timeout_s: float) -> Iterable[Command]: ...

    @abstractmethod
    def _send_messages(self, readings: list[Reading], reports: list[Report]) -> None: ...


class BrokerLink(FieldLink):
    def __init__(
        self,
        bank: ControllerBank,
        muted_signals: Collection[str],
        client: MqttClient,
        topics: Topics,
        lock_step_timeout_s: float | None,
        stop: Event,
    ) -> None:
        """A `lock_step_timeout_s` of None runs without lock step."""
        super().__init__(bank, muted_signals)
        self._client, self._topics, self._timeout_s, self._stop = client, topics, lock_step_timeout_s, stop
        self._acknowledged_time: datetime | None = None
        self._is_daemon_responsive = True

    def wait_for_daemon(self) -> None:
        """After one timeout, the daemon is not waited for until it answers again."""
        if self._timeout_s is None:
            return
        message, resend_s = ClockMessage(time=self._bank.now), 0.0
        deadline_s = time.monotonic() + (self._timeout_s if self._is_daemon_responsive else 0)
        while self._acknowledged_time != message.time and not self._stop.is_set():
            if time.monotonic() >= resend_s and self._client.connected:
                self._client.publish_message(self._topics.build_topic("clock"), message.to_payload())
                resend_s = time.monotonic() + CLOCK_RESEND_S
            if time.monotonic() >= deadline_s:
                self._is_daemon_responsive = False
                return
            self.process_commands(POLL_INTERVAL_S)

    def _receive_commands(self, timeout_s: float) -> Iterator[Command]:
        for message in self._client.receive_messages(timeout_s):
            if message.topic == self._topics.build_topic("ready"):
                with suppress(ValidationError):
                    self._acknowledged_time = ClockMessage.model_validate_json(message.payload).time
                    self._is_daemon_responsive = True
            elif command := decode_command(message, self._topics, self._controllers):
                yield command

    def _send_messages(self, readings: list[Reading], reports: list[Report]) -> None:
        publish_field_messages(self._client, self._topics, readings, reports)


def build_emulator_topics(topics: Topics) -> Topics:
    """The topics of the lock step between emulated controllers and a gateway, which relays it to the daemon."""
    return Topics(f"{topics.site}/emulator")


def decode_command(message: Message, topics: Topics, signals: Container[str]) -> Command | None:
    """None unless it is a valid command for one of `signals`, on that signal's topic."""
    try:
        command = Command.model_validate_json(message.payload)
    except ValidationError:
        return None
    is_addressed = command.signal in signals and message.topic == topics.build_topic("plans", command.signal)
    return command if is_addressed else None


def publish_field_messages(client: MqttClient, topics: Topics, readings: list[Reading], reports: list[Report]) -> None:
    for batch in batched(readings, READINGS_PER_MESSAGE, strict=False):
        client.publish_message(topics.build_topic("readings"), encode_readings(batch))
    for report in reports:
        client.publish_message(topics.build_topic("controllers", report.signal), report.to_payload())
