"""The street's link through emulated controllers. The broker carries only the lock step and the cabinets' frames."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Event

from graphtsc.adapters.mqtt.client import MqttClient
from graphtsc.adapters.mqtt.protocol import Command, Report
from graphtsc.adapters.mqtt.topics import Topics
from graphtsc.adapters.ntcip.agent import serve_devices
from graphtsc.networks.readings import Reading
from graphtsc.twin.field.cabinet_link import CabinetLink
from graphtsc.twin.field.emulation.controllers_file import (
    check_controllers_output,
    create_credentials,
    write_controllers_file,
)
from graphtsc.twin.field.emulation.street import EmulatedStreet
from graphtsc.twin.field.link import BrokerLink, FieldLink, build_emulator_topics
from graphtsc.twin.field.simulator import FieldSimulator
from graphtsc.twin.settings import Settings


class _FramePublisher(CabinetLink):
    """Cabinets whose signals take no states from the broker."""

    def exchange_frames(self) -> None:
        self._publish_frames()


class EmulatorLink(FieldLink):
    def __init__(
        self, simulator: FieldSimulator, street: EmulatedStreet, clock: BrokerLink | None, frames: CabinetLink | None
    ) -> None:
        super().__init__(simulator, simulator.controllers)
        self.street, self._clock, self._frames = street, clock, frames

    def advance_second(self) -> None:
        if self._frames:
            self.street.exchange_controls(self._frames.exchange_frames)
        self.street.advance_second()

    def wait_for_daemon(self) -> None:
        if self._clock:
            self._clock.wait_for_daemon()

    def _receive_commands(self, timeout_s: float) -> Iterable[Command]:
        return ()

    def _send_messages(self, readings: list[Reading], reports: list[Report]) -> None:
        """Only the gateway reports. The readings become the controllers' samples."""

    def publish_tick(self, readings: list[Reading]) -> None:
        self.street.store_readings(readings)
        self.wait_for_daemon()


@contextmanager
def open_emulator_link(
    simulator: FieldSimulator,
    settings: Settings,
    path: Path,
    lock_step_timeout_s: float | None,
    stop: Event,
    *,
    has_cabinets: bool,
) -> Iterator[EmulatorLink]:
    """Start the SNMP agents, and write the gateway's controllers file to `path`."""
    check_controllers_output(path)
    topics, credentials = Topics(settings.site), create_credentials()
    clock = frames = None
    with ExitStack() as stack:
        if has_cabinets:
            frames = _FramePublisher(simulator, stack.enter_context(MqttClient(settings.get_broker_address())), topics)
        if lock_step_timeout_s is not None:
            topics = build_emulator_topics(topics)
            client = stack.enter_context(MqttClient(settings.get_broker_address(), [topics.build_topic("ready")]))
            clock = BrokerLink(simulator, simulator.controllers, client, topics, lock_step_timeout_s, stop)
        street = EmulatedStreet(simulator, settings.transition, frames.cabinets if frames else ())
        ports = stack.enter_context(serve_devices(list(street.devices.values()), credentials))
        write_controllers_file(path, credentials, street.models, ports, street.detectors, street.adaptive_signals)
        yield EmulatorLink(simulator, street, clock, frames)
