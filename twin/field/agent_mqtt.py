"""The field agent on MQTT: it answers the cabinets' frames each second, and is their controller for the daemon."""

import logging
import time
from collections import Counter
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from threading import Event

from graphtsc.adapters.control_stream import CabinetFrame, StateCommand, decode_message, encode_message, merge_frames
from graphtsc.adapters.mqtt.client import Message, MqttClient
from graphtsc.adapters.mqtt.topics import Topics
from graphtsc.networks.clock import SimulationClock
from graphtsc.networks.errors import InputError
from graphtsc.networks.greens import Greens
from graphtsc.networks.plan import Plan
from graphtsc.networks.policy import PolicyKind
from graphtsc.networks.readings import TICK_S
from graphtsc.twin.field.agent import FieldAgent
from graphtsc.twin.field.controller import SignalController
from graphtsc.twin.field.controller_bank import ControllerBank
from graphtsc.twin.field.frame_collector import FrameCollector
from graphtsc.twin.field.link import BrokerLink
from graphtsc.twin.site import Site

logger = logging.getLogger("graphtsc")
POLL_INTERVAL_S, FRAME_TIMEOUT_S, YEARS = 0.02, 3, range(1971, 9000)


class AgentControllers(ControllerBank):
    """The agent with a controller for each signal. Its clock is that of the frames."""

    def __init__(self, site: Site, agent: FieldAgent, plan: Plan, start: datetime) -> None:
        """Each signal of `plan` runs that timing until its first command."""
        clock = SimulationClock.from_timestamp(start.timestamp(), site.settings.zone or start.tzinfo or UTC)
        self._agent, self._now_s = agent, clock.to_seconds(start)
        controllers = {
            name: SignalController(site.network.signals[name], clock, self._now_s, timing, has_detection=True)
            for name, timing in plan.items()
        }
        super().__init__(site.network, clock, controllers, site.settings.transition)
        self._frame_times_s: dict[str, int] = {}
        """The time of the last frame of each signal whose cabinet has not timed out."""

    @property
    def now_s(self) -> int:
        return self._now_s

    @property
    def connected_signals(self) -> Collection[str]:
        return self._frame_times_s.keys()

    def set_time(self, now: datetime) -> None:
        """After a jump, no signal's recent states are known."""
        previous_s, self._now_s = self._now_s, self.clock.to_seconds(now)
        for name, time_s in list(self._frame_times_s.items()):
            if self._now_s != previous_s + 1 or self._now_s - time_s > FRAME_TIMEOUT_S:
                self._agent.release_signal(name, is_history_lost=True)
                del self._frame_times_s[name]
        self.resync_offsets(self._now_s)

    def answer_frames(self, frames: Mapping[str, CabinetFrame]) -> dict[str, StateCommand]:
        agent, now = self._agent, self.now
        self._frame_times_s |= dict.fromkeys(frames, self._now_s)
        agent.timelines = self.timelines
        agent.advance_second(merge_frames(self._now_s, frames), {name: each.state for name, each in frames.items()})
        return {
            name: StateCommand(now, *agent.system.list_committed_states(name, agent.now_s))
            if agent.system.is_running(name)
            else StateCommand(now)
            for name in self._frame_times_s
        }

    def get_policy_kind(self, name: str) -> PolicyKind:
        return self._agent.system.get_policy_kind(name)

    def _pop_greens(self, name: str) -> Greens:
        return self._agent.green_logs[name].pop_greens(self._agent.now_s + 1)


def serve_broker(site: Site, plan: Plan, signals: Collection[str], stop: Event) -> None:
    """Control `signals`, or else every signal that can be controlled, until `stop` is set."""
    agent = FieldAgent(site.network, site.scenario.detectors, {}, retry_s=0, create_policy=site.scenario.create_policy)
    for name in signals:
        if name not in agent.green_logs:
            signal = site.network.signals.get(name)
            reason = (signal.locked or "it has no road lane") if signal else f"it is not a signal of {site.name}"
            raise InputError(f"--signal {name!r} cannot be controlled: {reason}")
    if not (names := list(signals or agent.green_logs)):
        raise InputError(f"{site.name}: every signal is locked")
    address, topics = site.settings.get_broker_address(), Topics(site.settings.site)
    collector = FrameCollector()
    frame_topics = {topics.build_topic("detections", name): name for name in names}
    # The broker retains which signals a daemon has commanded, so that a restart of the agent undoes no rollback.
    commanded_topics = {topics.build_topic("commanded", name): name for name in names}
    unmarked_topics, initial_plan = dict(commanded_topics), {name: plan[name] for name in names}
    state_topics = {name: topics.build_topic("states", name) for name in names}
    with (
        MqttClient(address, [topics.build_topic("plans", name) for name in names]) as command_client,
        MqttClient(address, [*commanded_topics, *frame_topics]) as client,
    ):
        logger.info(f"the field agent waits for the frames of {len(names)} signals at {address}")
        bank: AgentControllers | None = None
        invalid_counts = Counter[str]()
        while not stop.is_set():
            for message in client.receive_messages(POLL_INTERVAL_S, max_count=100 * len(names)):
                if name := commanded_topics.get(message.topic, ""):
                    initial_plan[name] = site.network.signals[name].installed if message.payload else plan[name]
                elif frame := _read_frame(message, invalid_counts):
                    collector.add_frame(frame_topics[message.topic], frame)
            if frames := collector.pop_frames(time.monotonic()):
                now = next(iter(frames.values())).time
                if not bank:
                    bank = AgentControllers(site, agent, initial_plan, now)
                    link, report_minute = BrokerLink(bank, (), command_client, topics, None, stop), -1
                bank.set_time(now)
                link.process_commands()
                for name, command in bank.answer_frames(frames).items():
                    client.publish_message(state_topics[name], encode_message(command), reliable=False)
                for topic in [t for t, name in unmarked_topics.items() if bank.controllers[name].applied_plan_ids]:
                    client.publish_message(topic, b"true", retain=True)
                    del unmarked_topics[topic]
                if bank.now_s // TICK_S != report_minute:
                    report_minute = bank.now_s // TICK_S
                    link.publish_reports(bank.connected_signals)
            elif bank:
                link.process_commands()


def _read_frame(message: Message, invalid_counts: Counter[str]) -> CabinetFrame | None:
    """None for a retained or invalid message. Of each topic's invalid ones, one in 600 is logged."""
    try:
        frame = decode_message(message.payload, CabinetFrame)
        if frame.time.year not in YEARS or frame.time.microsecond:
            raise ValueError(f"time must be a whole second in the years {YEARS[0]} to {YEARS[-1]}")
    except ValueError as error:
        if not invalid_counts[message.topic] % 600:
            logger.warning(f"{message.topic}: the frame is ignored: {error}")
        invalid_counts[message.topic] += 1
        return None
    return None if message.retained else frame
