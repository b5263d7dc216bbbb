"""`control --broker` against the simulated street's cabinets, on a real broker, with failures during a green."""

import xml.etree.ElementTree as ET
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from graphtsc.adapters.control_stream import StateCommand, encode_message
from graphtsc.adapters.mqtt.client import BrokerAddress, MqttClient
from graphtsc.adapters.mqtt.protocol import Command, Pattern, Report
from graphtsc.adapters.mqtt.topics import Topics
from graphtsc.networks.signal import Adaptation
from graphtsc.networks.timeline import Timeline
from graphtsc.twin.field import cabinet_link
from graphtsc.twin.field.simulator import FieldSimulator
from tests.audit import find_state_violations, has_skipped
from tests.plans import create_random_plan
from tests.support import run_cli, run_in_background, wait_until

START, TOPICS = datetime(2027, 1, 4, tzinfo=UTC), Topics("default")


class CabinetStreet:
    """The street in the test's process, with a second client in the role of the daemon."""

    def __init__(self, scenario, broker, stack):
        address = BrokerAddress("127.0.0.1", broker.port)
        self.network, self.simulator = scenario.network, FieldSimulator(scenario, 1, START)
        stack.enter_context(closing(self.simulator.simulation))
        self.client = stack.enter_context(MqttClient(address, [TOPICS.build_filter("states")]))
        self.daemon = stack.enter_context(MqttClient(address, [TOPICS.build_filter("controllers")]))
        self.link = cabinet_link.CabinetLink(self.simulator, self.client, TOPICS)
        self.states, self.reports = {name: [] for name in self.network.signals}, []

    def run_seconds(self, seconds):
        for _ in range(seconds):
            self.simulator.run_until(self.simulator.now_s + 1, self.link.exchange_frames)
            for name, states in self.states.items():
                states.append(self.simulator.simulation.sumo.trafficlight.getRedYellowGreenState(name))

    @property
    def is_controlled(self):
        return not self.simulator.simulation.signals.system.is_running("B1")

    def run_until_controlled_green(self):
        def is_green():
            self.run_seconds(1)
            return self.is_controlled and "G" in self.states["B1"][-1] and len(set(self.states["B1"][-3:])) == 1

        wait_until(is_green)

    def send_command(self, plan_id, timing, expiry_s):
        """Returns once the agent has acknowledged the command."""
        now, pattern = self.simulator.now, Pattern.from_timing(self.network.signals["B1"], timing)
        times = {"start": now - timedelta(seconds=1), "expires": now + timedelta(seconds=expiry_s)}
        command = Command(signal="B1", plan_id=plan_id, pattern=pattern, transition="shortway", **times)
        self.daemon.publish_message(TOPICS.build_topic("plans", "B1"), command.to_payload())
        self.wait_for_report(lambda report: report.running == command)

    def wait_for_report(self, condition):
        def has_report():
            self.reports += [Report.model_validate_json(each.payload) for each in self.daemon.receive_messages(0)]
            return self.reports and condition(self.reports[-1])

        wait_until(has_report, 20)

    def is_in_step(self, timing, seconds):
        intervals, now_s = self.network.signals["B1"].program.phases, self.simulator.now_s
        expected = [intervals[Timeline(timing).get_phase_at(t)[0]].state for t in range(now_s - seconds, now_s)]
        return self.states["B1"][-seconds:] == expected

    def find_violations(self):
        programs = {name: signal.program for name, signal in self.network.signals.items()}
        return [each for name in programs for each in find_state_violations(programs[name], self.states[name])]


@pytest.fixture
def street(scenario, mosquitto):
    with ExitStack() as stack:
        yield CabinetStreet(scenario, mosquitto, stack)


def start_agent(grid_config, broker, *arguments):
    return run_in_background("control", "--network", grid_config, "--broker", broker.url, *arguments)


def wait_for_agent(tmp_path):
    wait_until(lambda: "waits for the frames" in (tmp_path / "background.log").read_text())


def record_street_states(grid_config, broker):
    """The states of signal B1 in a run of `street --cabinets`, on a later day than that of `CabinetStreet`."""
    arguments = "--network", grid_config, "--hours", 0.05, "--start", "2027-01-05T00:00Z", "--states", "states.xml"
    run_cli("street", *arguments, "--broker", broker.url, "--cabinets", "--speed", 200)
    changes = [each.attrib for each in ET.parse("states.xml").iter("tlsState") if each.get("id") == "B1"]
    assert "online" in {each["programID"] for each in changes}
    spans = ((each["state"], float(after["time"]) - float(each["time"])) for each, after in pairwise(changes))
    return [state for state, duration_s in spans for _ in range(round(duration_s))]


def test_the_signals_stay_safe_when_the_feed_the_broker_and_the_agent_die(
    street, grid_config, mosquitto, tmp_path, monkeypatch
):
    def drop_frames():
        street.client.publish_message = lambda *_, **__: None

    def restore_frames():
        del street.client.publish_message

    monkeypatch.setattr(cabinet_link, "REPLY_TIMEOUT_S", 0.1)
    with start_agent(grid_config, mosquitto) as agent:
        wait_for_agent(tmp_path)
        cli_states = record_street_states(grid_config, mosquitto)
        assert find_state_violations(street.network.signals["B1"].program, cli_states) == []
        for fail, repair in ((drop_frames, restore_frames), (mosquitto.stop, mosquitto.start), (agent.kill, None)):
            street.run_until_controlled_green()
            street.run_seconds(50)
            street.run_until_controlled_green()
            fail()
            street.run_seconds(15)
            assert not street.is_controlled
            if repair:
                repair()
    street.run_seconds(700)
    assert street.is_in_step(street.network.signals["B1"].installed, 146)
    assert any(has_skipped(street.network.signals[name].program, states) for name, states in street.states.items())
    assert street.find_violations() == []


def test_commands_govern_the_agent_until_they_expire(street, grid_config, mosquitto, tmp_path, monkeypatch):
    monkeypatch.setattr(cabinet_link, "REPLY_TIMEOUT_S", 20)  # A slow machine must not lose a second.
    fixed = create_random_plan(street.network, 1)["B1"]
    with start_agent(grid_config, mosquitto, "--signal", "B1", "--await-commands"):
        wait_for_agent(tmp_path)
        street.run_seconds(1)
        street.wait_for_report(lambda report: report.running is None)
        street.run_seconds(20)
        assert not street.is_controlled
        street.send_command(1, replace(fixed, adaptation=Adaptation(plan_weight=0.1)), 9999)
        street.run_seconds(100)
        street.wait_for_report(lambda report: report.policy == "adaptive")
        street.send_command(2, fixed, 500)
        street.run_seconds(490)
        assert street.is_controlled and street.is_in_step(fixed, 100)
        street.run_seconds(30)
        street.wait_for_report(lambda report: (report.running, report.policy) == (None, "fixed"))
    assert not street.is_controlled
    assert street.find_violations() == []
    assert {report.signal for report in street.reports} == {"B1"}
    reported_s = sum(each.total_s for report in street.reports for each in report.greens)
    assert reported_s == pytest.approx(sum("G" in state for state in street.states["B1"]), abs=62)
    (tmp_path / "background.log").unlink()
    with start_agent(grid_config, mosquitto, "--signal", "B1"):  # After a restart, it still awaits commands.
        wait_for_agent(tmp_path)
        street.run_seconds(1)
        street.wait_for_report(lambda report: report.since == street.simulator.now - timedelta(seconds=1))
        street.run_seconds(60)
        assert not street.is_controlled


def test_a_cabinet_displays_no_late_or_unsafe_states(street, caplog, monkeypatch):
    monkeypatch.setattr(cabinet_link, "REPLY_TIMEOUT_S", 0)
    signal = street.network.signals["B1"]
    first, second, *_ = (signal.program.phases[stage].state for stage in signal.adjustable)
    change = [signal.program.phases[1].state] * 3 + [signal.program.phases[2].state, second]
    street.run_seconds(10)
    for delay_s, states in (
        (-1, change),
        (5, change),
        (0, change[2:]),
        (0, change[:2]),
        (0, ["G" * len(first), second]),
    ):
        command = StateCommand(street.simulator.now + timedelta(seconds=delay_s), states, signal.adjustable[1])
        street.daemon.publish_message(TOPICS.build_topic("states", "B1"), encode_message(command))
        wait_until(street.client._inbox.qsize)
        street.run_seconds(1)
    assert set(street.states["B1"]) == {first} and not street.is_controlled
    assert "the states are ignored: conflict monitor: signal 'B1' at 13 s: yellow time" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["control"], "give --stdio or --broker"),
        (["control", "--stdio", "--signal", "B1"], "do not apply with --stdio"),
    ],
)
def test_inconsistent_options_are_named(grid_config, arguments, message):
    assert message in run_cli(*arguments, "--network", grid_config, status=2).stderr
