"""A live daemon, with the test acting as the street's clock, detectors and controllers."""

import json
import sqlite3
import subprocess
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import pytest

from graphtsc.adapters.mqtt.client import BrokerAddress, MqttClient
from graphtsc.networks.errors import TwinError
from tests.live import build_daemon_arguments, query_rows, wait_for_summary
from tests.servers import Mosquitto
from tests.support import have_exited, run_cli, run_cli_json, run_in_background, wait_until

START = datetime(2027, 1, 4, 1, 0, tzinfo=UTC)
BASE_TOPIC = "graphtsc/default"


class ScriptedStreet:
    def __init__(self, client):
        self.client, self.now = client, START

    def publish_message(self, topic, message):
        self.client.publish_message(f"{BASE_TOPIC}/{topic}", json.dumps(message, default=datetime.isoformat).encode())

    def send_report(self, signal, running):
        report = {"signal": signal, "time": self.now, "since": START, "running": running}
        self.publish_message(f"controllers/{signal}", report)

    def advance_clock(self, seconds):
        """Returns the commands that the daemon has published since the last call, by signal."""
        self.now += timedelta(seconds=seconds)
        commands = {}

        def is_ready():
            self.publish_message("clock", {"time": self.now})
            messages = [(message.topic, json.loads(message.payload)) for message in self.client.receive_messages(0.5)]
            commands.update({content["signal"]: content for topic, content in messages if "/plans/" in topic})
            return any(
                datetime.fromisoformat(content["time"]) == self.now for topic, content in messages if "/ready" in topic
            )

        wait_until(is_ready)
        return commands


@contextmanager
def open_street(broker):
    with MqttClient(
        BrokerAddress("127.0.0.1", broker.port), [f"{BASE_TOPIC}/plans/#", f"{BASE_TOPIC}/ready"]
    ) as client:
        yield ScriptedStreet(client)


@contextmanager
def start_daemon(grid_config, broker, mode, *arguments):
    Path("daemon.log").write_text("")
    with run_in_background(*build_daemon_arguments(grid_config, broker, mode, *arguments), log="daemon.log") as daemon:
        wait_until(lambda: "listening" in Path("daemon.log").read_text())
        yield daemon


def make_readings(recording, first_minute, end_minute):
    rows = [row.split(",") for row in recording.read_text().splitlines()[1 + 48 * first_minute : 1 + 48 * end_minute]]
    return [{"time": time, "detector": name, "count": int(count), "duration": 60} for time, name, count, *_ in rows]


@pytest.fixture(autouse=True)
def _use_one_worker(monkeypatch):
    monkeypatch.setenv("GRAPHTSC_WORKERS", "1")


@pytest.fixture
def running_commands(replay_result):
    """A log whose last run sent plan 1 to the street, and each controller's command for that plan."""
    with closing(sqlite3.connect(replay_result[0])) as source, closing(sqlite3.connect("graphtsc.db")) as log, log:
        source.backup(log)
        log.execute("UPDATE runs SET mode = 'auto'")
        log.execute("UPDATE plans SET status = 'rejected', applied_at = NULL WHERE id > 1")
    command = {"plan_id": 1, "transition": "shortway", "start": START, "expires": START + timedelta(minutes=10)}
    return {
        timing["signal"]: command
        | {
            "signal": timing["signal"],
            "pattern": {key: timing[key] for key in ("cycle_s", "splits_s", "offset_s", "phases_s")},
        }
        for timing in run_cli_json("plans", "show", 1)["signals"]
    }


def test_a_rollback_reaches_a_controller_that_was_offline_across_a_restart(grid_config, mosquitto, running_commands):
    with open_street(mosquitto) as street:
        with start_daemon(grid_config, mosquitto, "auto"):
            for signal, command in running_commands.items():
                street.send_report(signal, command)
            assert {command["plan_id"] for command in street.advance_clock(1).values()} == {1}
            mosquitto.stop()
            wait_until(lambda: not run_cli_json("status")["broker_connected"])
            assert "pending" in run_cli("plans", "rollback", "--installed").stdout
            rollback = run_cli_json("plans", "list")[-1]
            assert (rollback["status"], rollback["applied_at"]) == ("pending", None)
            mosquitto.start()
            wait_until(lambda: run_cli_json("status")["broker_connected"] and street.client.connected)
            for signal, command in (street.advance_clock(1) | street.advance_clock(21)).items():
                if signal != "B1":
                    street.send_report(signal, command)
            street.advance_clock(120)
            assert "plan 1 is not the plan in force" in run_cli("plans", "rollback", 1, status=1).stderr
            assert "confirmed by 3 of 4 controllers; not by B1" in run_cli("plans", "show", rollback["id"]).stdout
        with start_daemon(grid_config, mosquitto, "auto"):
            street.advance_clock(1)
            street.send_report("B1", running_commands["B1"])
            command = (street.advance_clock(1) | street.advance_clock(61))["B1"]
            assert (command["plan_id"], command["pattern"]) == (rollback["id"], None)
            street.send_report("B1", command)
            street.advance_clock(1)
            wait_until(lambda: query_rows("SELECT 1 FROM plans WHERE status = 'applied' AND controllers_confirmed = 4"))


def test_a_rollback_is_refused_after_the_plans_have_expired(grid_config, mosquitto, running_commands):
    with open_street(mosquitto) as street, start_daemon(grid_config, mosquitto, "auto"):
        for signal in running_commands:
            street.send_report(signal, None)
        street.advance_clock(3600)
        assert "none to undo" in run_cli("plans", "rollback", status=1).stderr
        assert street.advance_clock(1) == {}


def test_a_restart_keeps_the_hold_drops_removed_topics_and_reports_lost_readings(grid_config, recording):
    stock_broker = Mosquitto()
    stock_broker.config = f"listener {stock_broker.port} 127.0.0.1\nallow_anonymous true\n"
    Path("graphtsc.toml").write_text(f'topics = ["{BASE_TOPIC}/readings", "{BASE_TOPIC}/removed"]')
    with stock_broker, open_street(stock_broker) as street:
        with start_daemon(grid_config, stock_broker, "shadow") as daemon:
            street.publish_message("readings", {"time": "2027-01-14 23:45:00-24:00", "detector": "A1-B1_0", "count": 1})
            street.advance_clock(1)
            run_cli("hold")
            assert wait_for_summary(daemon, stop=True)["rejected"] == {"unreadable time": 1}
        for reading in [{}] * (1000 - 2 * 48) + make_readings(recording, 0, 4):
            street.publish_message("readings", reading)
        street.client.wait_for_publish()
        Path("graphtsc.toml").write_text(f'topics = ["{BASE_TOPIC}/readings"]')
        with start_daemon(grid_config, stock_broker, "shadow") as daemon:
            street.advance_clock(1)
            street.publish_message("removed", make_readings(recording, 2, 4))
            for minute in range(4, 9):
                street.publish_message("readings", make_readings(recording, minute, minute + 1))
                street.advance_clock(1)
            summary = wait_for_summary(daemon, stop=True)
    assert run_cli_json("status")["held"]
    assert (summary["readings"], list(summary["rejected"])) == (7 * 48, ["missing field"])
    (alarm,) = run_cli_json("alarms", "--kind", "feed")
    assert "from 2027-01-04 00:02 to 2027-01-04 00:04" in alarm["detail"]


def test_a_detector_whose_clock_is_a_day_ahead_does_not_move_the_twin(grid_config, mosquitto, recording):
    times = [START + timedelta(days=1, minutes=minute) for minute in range(60)]
    with open_street(mosquitto) as street, start_daemon(grid_config, mosquitto, "shadow") as daemon:
        street.publish_message(
            "readings", [{"time": time, "detector": "A1-B1_0", "count": 3, "duration": 60} for time in times[:12]]
        )
        street.advance_clock(1)
        for minute in range(6):
            street.publish_message("readings", make_readings(recording, minute, minute + 1))
            street.advance_clock(1)
        street.publish_message(
            "readings", [{"time": time, "detector": "A1-B1_0", "count": 3, "duration": 60} for time in times]
        )
        street.publish_message("readings", make_readings(recording, 6, 8))
        street.advance_clock(1)
        wait_for_summary(daemon, stop=True)
    assert run_cli_json("status")["time"] == "2027-01-04T00:08:00+00:00"


def test_a_run_whose_end_cannot_be_logged_fails(grid_config, mosquitto):
    with (
        start_daemon(grid_config, mosquitto, "shadow", "--db", "sqlite:///graphtsc.db?timeout=0.5") as daemon,
        closing(sqlite3.connect("graphtsc.db", timeout=30)) as other,
    ):
        other.execute("BEGIN IMMEDIATE")
        daemon.terminate()
        assert daemon.wait(60) == 1
    assert "the end of run 1" in Path("daemon.log").read_text()


def test_frozen_workers_raise_an_alarm_and_do_not_outlive_the_daemon(grid_config, mosquitto, recording):
    def freeze_workers():
        workers = psutil.Process(daemon.pid).children()
        for worker in list(workers):
            with suppress(psutil.NoSuchProcess):
                worker.suspend() if "spawn_main" in " ".join(worker.cmdline()) else workers.remove(worker)
        return workers

    with open_street(mosquitto) as street, start_daemon(grid_config, mosquitto, "shadow") as daemon:
        for minute in range(8):
            if minute == 4:
                freeze_workers()
            street.publish_message("readings", make_readings(recording, minute, minute + 1))
            street.advance_clock(1)
        workers = freeze_workers()
        assert wait_for_summary(daemon, stop=True)["simulated_s"] >= 6 * 60
    alarms = run_cli_json("alarms", "--kind", "worker")  # A search that was running raises its own.
    assert have_exited(workers) and sum("the twins are reset" in alarm["detail"] for alarm in alarms) == 1


def test_a_failed_retraining_raises_an_alarm_and_the_replay_continues(grid_config, recording, monkeypatch):
    Path("broken/torch_geometric").mkdir(parents=True)
    Path("broken/torch_geometric/__init__.py").write_text("raise RuntimeError('this library is broken')")
    Path("short.csv").write_text("\n".join(recording.read_text().splitlines()[: 1 + 48 * 17]))
    monkeypatch.setenv("PYTHONPATH", str(Path("broken").resolve()))
    monkeypatch.setenv("GRAPHTSC_RETRAIN_MINUTES", "10")
    summary = run_cli_json("start", "--replay", "short.csv", "--network", grid_config.with_name("town.net.xml"))
    (alarm,) = run_cli_json("alarms", "--kind", "worker")
    assert "a retraining failed" in alarm["detail"] and "this library is broken" in alarm["detail"]
    assert (summary["simulated_s"], summary["retrainings"]) == (17 * 60, 0) and summary["plans_applied"] >= 1


def test_an_authority_without_a_key_usage_extension_is_accepted():
    broker = Mosquitto()
    for command in (
        "req -new -x509 -nodes -extensions v3_ca -keyout ca.key -out ca.crt -subj /CN=authority",
        "req -new -nodes -keyout server.key -out server.csr -subj /CN=localhost",
        "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt",
    ):
        subprocess.run(["openssl", *command.split()], cwd=broker.directory, check=True, capture_output=True)
    broker.config += "certfile server.crt\nkeyfile server.key\n"
    with broker:
        with MqttClient(BrokerAddress("localhost", broker.port, True, ca_file=broker.directory / "ca.crt")) as client:
            assert client.connected
        for host, ca_file in (("localhost", None), ("127.0.0.1", broker.directory / "ca.crt")):
            with pytest.raises(TwinError, match="Set broker_ca"):
                MqttClient(BrokerAddress(host, broker.port, True, ca_file=ca_file))
