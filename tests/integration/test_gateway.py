"""The `gateway` command between a real broker and emulated controllers."""

import re
import stat
import subprocess
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

from graphtsc.adapters.control_stream import StateCommand, decode_message
from graphtsc.adapters.mqtt.client import BrokerAddress, MqttClient
from graphtsc.adapters.mqtt.protocol import Report
from graphtsc.adapters.mqtt.topics import Topics
from graphtsc.adapters.ntcip import objects as o
from graphtsc.adapters.ntcip.agent import serve_devices
from graphtsc.adapters.ntcip.config import load_controllers
from graphtsc.twin.field.emulation import street as emulated_street
from graphtsc.twin.field.emulation.controllers_file import write_controllers_file
from graphtsc.twin.field.emulation.link import open_emulator_link
from graphtsc.twin.field.emulation.model import ControllerModel
from graphtsc.twin.field.simulator import FieldSimulator
from graphtsc.twin.settings import Settings
from tests.audit import find_state_violations
from tests.integration.test_ring_planning import net_file, write_corridor  # noqa: F401
from tests.live import NO_RETRAINING_TOML, build_daemon_arguments, build_street_arguments, query_rows
from tests.ntcip import CREDENTIALS, build_command, shorten_cycle
from tests.support import find_signal_violations, load_test_scenario, run_cli, run_in_background, wait_until

TOPICS, CONTROLLERS = Topics("default"), Path("controllers.toml")


def run_gateway(grid_config, broker, *arguments):
    options = "--network", grid_config.with_name("town.net.xml"), "--broker", broker.url, "--controllers", CONTROLLERS
    return run_in_background("gateway", *options, *arguments, log="gateway.log")


def find_shortest_cycle_s(signal):
    """In the states that SUMO has written so far."""
    starts_s = re.findall(rf'time="([\d.]+)" id="{signal.id}"[^>]* phase="0"', Path("states.xml").read_text())
    return min((float(end) - float(start) for start, end in pairwise(starts_s)), default=signal.installed.cycle_s)


def test_detectors_reach_the_daemon_and_an_approved_plan_runs_as_a_pattern(grid_config, network, mosquitto):
    Path("graphtsc.toml").write_text(NO_RETRAINING_TOML + "proposal_minutes = 120")
    street_options = "--emulate", CONTROLLERS, "--speed", 300, "--scenario", "steady", "--hours", 8
    with (
        run_in_background(*build_daemon_arguments(grid_config, mosquitto, "approve")) as daemon,
        run_in_background(*build_street_arguments(grid_config, mosquitto, *street_options)) as street,
    ):
        config = load_controllers(wait_until(lambda: CONTROLLERS.exists() and CONTROLLERS))["B1"]
        address = f"127.0.0.1:{config.port}"
        with run_gateway(grid_config, mosquitto, "--lock-step"):
            [(plan_id,)] = wait_until(lambda: query_rows("SELECT id FROM plans WHERE status = 'proposed'"))
            assert "as pattern" not in Path("gateway.log").read_text()
            run_cli("plans", "approve", plan_id)
            wait_until(lambda: query_rows(f"SELECT 1 FROM plans WHERE id = {plan_id} AND controllers_confirmed = 4"))
            assert query_rows("SELECT * FROM alarms WHERE kind = 'controller'") == []
            wait_until(lambda: find_shortest_cycle_s(network.signals["B1"]) < 130)
            community = config.community.get_secret_value()
            flash = ["snmpset", "-v2c", "-c", community, address, o.format_oid(o.PATTERN_CONTROL), "i", "255"]

            def has_flash_alarm():
                subprocess.run(flash, check=True, capture_output=True)
                return "in flash" in str(query_rows("SELECT * FROM alarms"))

            wait_until(has_flash_alarm)
            street.terminate()
            assert street.wait() == 0
        daemon.terminate()
        assert daemon.wait() == 0
    assert f"controller B1 runs plan {plan_id} as pattern 15" in Path("gateway.log").read_text()
    assert find_signal_violations(grid_config.with_name("town.net.xml"), "states.xml") == []
    assert stat.S_IMODE(CONTROLLERS.stat().st_mode) == 0o600
    written = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file() and path != CONTROLLERS)
    for secret in (config.community, config.auth_password, config.privacy_password):
        assert secret.get_secret_value().encode() not in written


def test_a_killed_gateway_resumes_or_else_each_controller_returns_to_its_schedule(grid_config, network, mosquitto):
    models = {name: ControllerModel(signal) for name, signal in network.signals.items()}
    devices, reports = [model.create_controller(180) for model in models.values()], {}

    def wait_for_patterns(pattern):
        def have_reported():
            for message in client.receive_messages(0.1):
                reports[message.topic] = Report.model_validate_json(message.payload)
            return [report.pattern_number for report in reports.values()] == [pattern] * 4

        reports.clear()
        wait_until(have_reported)
        return [report.running and report.running.plan_id for report in reports.values()]

    with (
        serve_devices(devices, CREDENTIALS) as ports,
        MqttClient(BrokerAddress("127.0.0.1", mosquitto.port), [TOPICS.build_filter("controllers")]) as client,
    ):
        write_controllers_file(CONTROLLERS, CREDENTIALS, models, ports, dict.fromkeys(models, ()))
        with run_gateway(grid_config, mosquitto):
            assert wait_for_patterns(1) == [None] * 4
            for name, signal in network.signals.items():
                now = datetime.now(UTC).replace(microsecond=0)
                command = build_command(signal, 1, shorten_cycle(signal, 10), now, now + timedelta(minutes=10))
                client.publish_message(TOPICS.build_topic("plans", name), command.to_payload())
            assert wait_for_patterns(15) == [1] * 4
        with run_gateway(grid_config, mosquitto):
            assert wait_for_patterns(15) == [1] * 4
        for seconds, expected_pattern in ((179, 15), (1, 1)):
            for device in devices:
                device.advance_time(seconds)
                assert (device.values[o.PATTERN_STATUS], device.commit_count) == (expected_pattern, 1)


def test_the_field_agent_controls_rings_and_stages_through_masks(net_file, mosquitto, monkeypatch):  # noqa: F811
    """A0 and B0 are ring-barrier signals. The simulator's conflict monitors raise an error for an unsafe state."""
    scenario = load_test_scenario(config := write_corridor(net_file), Path.cwd())
    simulator = FieldSimulator(scenario, 1, datetime(2027, 1, 4, tzinfo=UTC))
    states, settings = {name: [] for name in scenario.network.signals}, Settings(broker=mosquitto.url)
    options = "--network", config, "--broker", mosquitto.url

    def run_seconds(seconds):
        for _ in range(seconds):
            simulator.run_until(simulator.now_s + 1, link.advance_second)
            for name in states:
                states[name].append(simulator.simulation.sumo.trafficlight.getRedYellowGreenState(name))
        return link.street.controlled_signals

    with (
        closing(simulator.simulation),
        MqttClient(settings.get_broker_address(), [TOPICS.build_filter("states")]) as observer,
        open_emulator_link(simulator, settings, CONTROLLERS, 0, threading.Event(), has_cabinets=True) as link,
        run_in_background("control", *options),
    ):
        with run_in_background("gateway", *options, "--controllers", CONTROLLERS, "--lock-step"):
            wait_until(lambda: all(word in Path("background.log").read_text() for word in ("serves", "waits")))
            link.publish_tick([])
            wait_until(lambda: run_seconds(1) == states.keys())
            monkeypatch.setattr(emulated_street, "REPLY_TIMEOUT_S", 2)
            run_seconds(20)
            seconds = range(simulator.now_s, simulator.now_s + 120)
            run_seconds(len(seconds))
        monkeypatch.setattr(emulated_street, "REPLY_TIMEOUT_S", 0)
        assert run_seconds(6) == set()
        run_seconds(150)
        commanded = {}
        for message in observer.receive_messages(0, 10**6):
            answer = decode_message(message.payload, StateCommand)
            commanded[message.topic[-2:], simulator.clock.to_seconds(answer.time)] = answer.states[:1]
    for name, displayed in states.items():
        assert sum(commanded.get((name, second)) == [displayed[second]] for second in seconds) > 90
        assert len({displayed[second] for second in seconds}) > 2 and len({*displayed[-150:]}) > 2
    assert find_state_violations(scenario.network.signals["C0"].program, states["C0"]) == []
