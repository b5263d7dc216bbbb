"""The simulated street's cabinets on MQTT, for a field agent in another process."""

import logging
import time
from collections import defaultdict

from graphtsc.adapters.control_stream import CabinetFrame, StateCommand, Track, decode_message, encode_message
from graphtsc.adapters.mqtt.client import MqttClient
from graphtsc.adapters.mqtt.topics import Topics
from graphtsc.twin.field.cabinet import WATCHDOG_S, Cabinet
from graphtsc.twin.field.simulator import FieldSimulator

logger = logging.getLogger("graphtsc")
REPLY_TIMEOUT_S, WARNING_INTERVAL_S = 0.5, 600


class CabinetLink:
    def __init__(self, simulator: FieldSimulator, client: MqttClient, topics: Topics) -> None:
        self._simulator, self._client, self._driver = simulator, client, simulator.simulation.signals
        system = self._driver.system
        self.cabinets = {name: Cabinet(simulator.network, name, system) for name in system.stage_control.changes}
        self._frame_topics = {name: topics.build_topic("detections", name) for name in self.cabinets}
        self._signals = {topics.build_topic("states", name): name for name in self.cabinets}
        self._reply_times_s: dict[str, int] = {}
        self._warned_until_s: dict[str, int] = {}

    def exchange_frames(self) -> None:
        """Call before each second. Only the signals that were answered recently are waited for."""
        now_s, lights = self._simulator.now_s, self._simulator.simulation.sumo.trafficlight
        self._publish_frames()
        awaited = {name for name, time_s in self._reply_times_s.items() if now_s - time_s <= WATCHDOG_S}
        deadline_s = time.monotonic() + REPLY_TIMEOUT_S
        awaited -= self._receive_states(0)
        while awaited and (timeout_s := deadline_s - time.monotonic()) > 0:
            awaited -= self._receive_states(timeout_s)
        for name, cabinet in self.cabinets.items():
            if state := cabinet.advance_time(now_s):
                lights.setRedYellowGreenState(name, state)

    def _publish_frames(self) -> None:
        simulator, tracker, tracks = self._simulator, self._driver.tracker, defaultdict[str, list[Track]](list)
        for row in zip(*tracker.read_tracks(self._driver.detectors.failed_lanes), strict=True):
            track = Track(*row)
            tracks[tracker.signal_by_lane[track.lane]].append(track)
        now = simulator.now
        for name, cabinet in self.cabinets.items():
            state = simulator.simulation.sumo.trafficlight.getRedYellowGreenState(name)
            cabinet.record_state(state, simulator.now_s - 1)
            payload = encode_message(CabinetFrame(now, state, tracks[name]))
            self._client.publish_message(self._frame_topics[name], payload, reliable=False)

    def _receive_states(self, timeout_s: float) -> set[str]:
        """Returns the signals that were answered for this second. The answer for another second is never displayed."""
        now_s, now, answered = self._simulator.now_s, self._simulator.now, set()
        for message in self._client.receive_messages(timeout_s):
            if message.retained or not (name := self._signals.get(message.topic)):
                continue
            try:
                command = decode_message(message.payload, StateCommand)
                self._reply_times_s[name] = now_s
                if command.time == now:
                    answered.add(name)
                    self.cabinets[name].receive_states(command.states, command.stage, now_s)
            except ValueError as error:
                if now_s >= self._warned_until_s.get(name, now_s):
                    self._warned_until_s[name] = now_s + WARNING_INTERVAL_S
                    logger.warning(f"{message.topic}: the states are ignored: {error}")
        return answered
