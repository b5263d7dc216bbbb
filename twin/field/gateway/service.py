"""The gateway's event loop: a task for each controller, so that none waits for another."""

import asyncio
import logging
import time
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from datetime import UTC
from pathlib import Path
from threading import Event

from pydantic import ValidationError

from graphtsc.adapters.control_stream import StateCommand, decode_message
from graphtsc.adapters.mqtt.client import Message, MqttClient
from graphtsc.adapters.mqtt.protocol import ClockMessage
from graphtsc.adapters.mqtt.topics import Topics
from graphtsc.adapters.ntcip.client import SnmpClient, SnmpManager
from graphtsc.adapters.ntcip.config import ControllerConfig
from graphtsc.networks.clock import SimulationClock
from graphtsc.networks.errors import InputError, TwinError
from graphtsc.networks.ring_model import RingModel, build_control_models
from graphtsc.twin.field.gateway.masks import MaskWriter
from graphtsc.twin.field.gateway.phases import find_stage_map_error
from graphtsc.twin.field.gateway.session import ControllerSession
from graphtsc.twin.field.gateway.state import StateFile, lock_directory
from graphtsc.twin.field.link import build_emulator_topics, decode_command, publish_field_messages
from graphtsc.twin.site import Site

logger = logging.getLogger("graphtsc")
RECEIVE_TIMEOUT_S, MAX_ANSWER_AGE_S, WATCHDOG_POLL_S, STARTUP_POLLS_PER_S = 0.2, 2, 1, 25


def check_controllers(site: Site, controllers: Mapping[str, ControllerConfig], path: Path) -> None:
    """Raises `InputError` unless the file at `path` agrees with the network."""
    owners, models = dict[str, str](), build_control_models(site.network)
    for name, config in controllers.items():
        subject = f"{path}: controllers.{name}"
        if not (signal := site.network.signals.get(name)):
            raise InputError(f"{subject}: is not a signal of {site.name}")
        model = models[name]
        has_stages = model.may_choose_stages if isinstance(model, RingModel) else signal.adjustable
        if config.adaptive and not (config.writable and has_stages):
            raise InputError(f"{subject}: adaptive needs writable = true, and a signal that the agent can control")
        needs_stages = config.stages or (config.writable and not signal.locked)
        if needs_stages and (error := find_stage_map_error(signal, config.stages)):
            raise InputError(f"{subject}: {error}")
        for number, detector in config.detectors.items():
            if not site.has_detector(detector):
                raise InputError(f"{subject}.detectors.{number}: {detector!r} is not a detector, lane or edge")
            if (owner := owners.setdefault(detector, key := f"{name}.detectors.{number}")) != key:
                raise InputError(f"{subject}.detectors.{number}: {detector!r} is also controllers.{owner}")


class Gateway:
    def __init__(
        self, site: Site, controllers: Mapping[str, ControllerConfig], directory: Path, *, is_lock_step: bool = False
    ) -> None:
        """In lock step, the time is that of `street`, and each of its minutes is one poll."""
        self._site, self._controllers, self._directory = site, controllers, directory
        self._is_lock_step, self._street_s = is_lock_step, 0
        self._clock = SimulationClock(site.settings.zone or UTC, 0)
        self._topics = Topics(site.settings.site)
        self._street_topics = build_emulator_topics(self._topics)
        self._sessions: dict[str, ControllerSession] = {}
        self._controls: dict[str, MaskWriter] = {}
        self._wakeups = {name: asyncio.Event() for name in controllers}
        self._answers = {name: asyncio.Event() for name, config in controllers.items() if config.adaptive}
        self._state_topics = {self._topics.build_topic("states", name): name for name in self._answers}

    def serve_broker(self, stop: Event) -> None:
        filters = [self._topics.build_filter("plans"), *self._state_topics]
        if self._is_lock_step:
            filters += [self._topics.build_topic("ready"), self._street_topics.build_topic("clock")]
        address = self._site.settings.get_broker_address()
        with lock_directory(self._directory), MqttClient(address, filters) as self._client:
            writable_count = sum(config.writable for config in self._controllers.values())
            logger.info(f"the gateway serves {len(self._controllers)} controllers, {writable_count} of them writable")
            try:
                asyncio.run(self._run_tasks(stop))
            except* (TwinError, OSError) as errors:  # Such as a state file that cannot be written.
                raise TwinError(f"the gateway stopped: {errors.exceptions[0]}") from None
            self._client.wait_for_publish()

    async def _run_tasks(self, stop: Event) -> None:
        """Selected patterns stay after a stop, so that a restart causes no transition."""
        with closing(SnmpManager()) as self._manager:
            async with asyncio.TaskGroup() as self._group:
                self._tasks: list[asyncio.Task[None]] = []
                if not self._is_lock_step:
                    self._start_sessions()
                while not stop.is_set():
                    for message in await asyncio.to_thread(self._client.receive_messages, RECEIVE_TIMEOUT_S):
                        await self._handle_message(message)
                for task in self._tasks:
                    task.cancel()
            await asyncio.gather(*(control.release_control(time.monotonic()) for control in self._controls.values()))

    def _get_time(self) -> int:
        return self._street_s if self._is_lock_step else int(time.time())

    def _start_sessions(self) -> None:
        models = build_control_models(self._site.network)
        for index, (name, config) in enumerate(self._controllers.items()):
            signal, client = self._site.network.signals[name], SnmpClient(self._manager, config)
            file = StateFile(self._directory, self._topics.site, name)
            self._sessions[name] = ControllerSession(signal, client, self._clock, file, self._get_time)
            if not self._is_lock_step:
                self._tasks.append(self._group.create_task(self._run_polls(name, index / STARTUP_POLLS_PER_S)))
            if config.adaptive:
                self._controls[name] = MaskWriter(models[name], client)
                self._tasks.append(self._group.create_task(self._run_phase_control(name)))

    async def _run_polls(self, name: str, delay_s: float) -> None:
        while True:
            await _wait_for_event(self._wakeups[name], delay_s)
            started_s = time.monotonic()
            await self._poll_controller(name)
            delay_s = started_s + self._sessions[name].poll_interval_s - time.monotonic()

    async def _run_phase_control(self, name: str) -> None:
        while True:
            await _wait_for_event(self._answers[name], WATCHDOG_POLL_S)
            await self._controls[name].write_masks(self._sessions[name].status, time.monotonic())

    async def _poll_controller(self, name: str) -> None:
        self._wakeups[name].clear()
        readings, report = await self._sessions[name].poll_controller()
        publish_field_messages(self._client, self._topics, readings, [report] if report else [])

    async def _poll_controllers(self, names: Iterable[str]) -> None:
        await asyncio.gather(*map(self._poll_controller, names))

    async def _handle_message(self, message: Message) -> None:
        if message.retained:
            return
        if name := self._state_topics.get(message.topic):
            self._handle_states(name, message.payload)
        elif command := decode_command(message, self._topics, self._sessions):
            if command.signal not in self._controls:  # The field agent takes an adaptive controller's commands.
                self._sessions[command.signal].receive_command(command)
                self._wakeups[command.signal].set()
        elif self._is_lock_step:
            with suppress(ValidationError):
                await self._relay_clock(message.topic, ClockMessage.model_validate_json(message.payload))

    def _handle_states(self, name: str, payload: bytes) -> None:
        if not (control := self._controls.get(name)):
            return
        try:
            command = decode_message(payload, StateCommand)
            if not self._is_lock_step and abs(command.time.timestamp() - time.time()) > MAX_ANSWER_AGE_S:
                raise ValueError(f"its time is more than {MAX_ANSWER_AGE_S} s from the gateway's")
        except ValueError as error:
            control.log_warning(f"an answer is ignored: {error}", time.monotonic())
            return
        control.receive_states(command, time.monotonic())
        self._answers[name].set()

    async def _relay_clock(self, topic: str, message: ClockMessage) -> None:
        """The daemon gets the street's time after its readings, and the street continues after the commands."""
        if topic == self._street_topics.build_topic("clock"):
            if (now_s := self._clock.to_seconds(message.time)) != self._street_s:
                self._street_s = now_s
                if not self._sessions:
                    self._start_sessions()
                await self._poll_controllers(self._sessions)
            self._client.publish_message(self._topics.build_topic("clock"), message.to_payload())
        elif topic == self._topics.build_topic("ready"):
            await self._poll_controllers([name for name, event in self._wakeups.items() if event.is_set()])
            self._client.publish_message(self._street_topics.build_topic("ready"), message.to_payload())


async def _wait_for_event(event: asyncio.Event, timeout_s: float) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), max(timeout_s, 0.001))
    event.clear()
