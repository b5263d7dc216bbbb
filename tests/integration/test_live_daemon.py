import json
import xml.etree.ElementTree as ET
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import psutil
import pytest
from paho.mqtt.publish import single

from graphtsc.adapters.mqtt.client import BrokerAddress, MqttClient
from tests.faults import run_fault_suite
from tests.live import NO_RETRAINING_TOML, build_daemon_arguments, build_street_arguments, query_rows, wait_for_summary
from tests.support import find_signal_violations, run_cli, run_cli_json, run_in_background, wait_until

APPLIED_PLANS_QUERY = (
    "SELECT DISTINCT plan_id FROM transitions WHERE place = 'street' AND plan_id IS NOT NULL ORDER BY 1"
)


@pytest.mark.parametrize("actuate", [[], ["--actuate"]], ids=["fixed", "actuated"])
def test_auto_improves_the_street_safely_across_midnight(grid_config, mosquitto, recording, actuate):
    with (
        run_in_background(*build_daemon_arguments(grid_config, mosquitto, "auto", *actuate)) as daemon,
        run_in_background(*build_street_arguments(grid_config, mosquitto, "--start", "2027-01-04T23:31Z")) as street,
    ):
        truth, summary = wait_for_summary(street), wait_for_summary(daemon, stop=True)
    assert truth["delay_s"] < 0.8 * json.loads(recording.with_name("truth.json").read_text())["delay_s"]
    assert (
        summary["mirror_delay_veh_h"]
        == summary["steered_delay_veh_h"]
        == pytest.approx(truth["total_delay_veh_h"], rel=0.25)
    )
    assert find_signal_violations(grid_config.with_name("town.net.xml"), "states.xml") == []
    assert (
        {plan for plans in truth["plans_taken"].values() for plan in plans}
        == {plan for (plan,) in query_rows(APPLIED_PLANS_QUERY)}
        != set()
    )
    assert run_cli_json("plans", "show", "--at", "23:39", "--signal", "B1")["street"]["plan_id"] == 1


def test_shadow_follows_wall_clock_readings_sends_nothing_and_survives_bad_messages(grid_config, mosquitto, recording):
    start = datetime.now(UTC) - timedelta(minutes=12)
    rows = [row.split(",") for row in recording.read_text().splitlines()[1 : 1 + 48 * 12]]
    single("graphtsc/default/readings/old", "{}", 1, True, "127.0.0.1", mosquitto.port)
    arguments = "start", "--network", grid_config, "--broker", mosquitto.url, "--json"
    with (
        MqttClient(BrokerAddress("127.0.0.1", mosquitto.port), ["graphtsc/default/plans/#"]) as client,
        run_in_background(*arguments) as daemon,
    ):
        wait_until(lambda: "listening" in Path("background.log").read_text())
        assert "another daemon" in run_cli(*arguments, status=1).stderr
        assert "on this broker" in run_cli(*arguments, "--db", "other.db", status=1).stderr
        for payload in (b"\xff", b"[" * 9999, b" " * 5_000_000, b'{"time": "now", "detector": "x", "count": 1}'):
            client.publish_message("graphtsc/default/readings", payload)
        for number, (_, detector, count, *_) in enumerate(rows):
            time = start.replace(second=0, microsecond=0) + timedelta(minutes=number // 48)
            client.publish_message(
                "graphtsc/default/readings/x",
                json.dumps({"time": time.isoformat(), "detector": detector, "count": int(count)}).encode(),
            )
        wait_until(lambda: query_rows("SELECT 1 FROM transitions WHERE place = 'twin'"))
        summary = wait_for_summary(daemon, stop=True)
        assert client.receive_messages(0) == []
    assert summary["readings"] == len(rows)
    assert summary["rejected"] == {"retained message": 1, "not JSON": 2, "message too large": 1, "unreadable time": 1}
    run_cli("readings", "--out", "past.csv")
    assert len(Path("past.csv").read_text().splitlines()) == 1 + len(rows)


def test_an_operator_declines_approves_rolls_back_and_resumes(grid_config, mosquitto):
    def find_proposal():
        return wait_until(lambda: query_rows("SELECT id FROM plans WHERE status = 'proposed'"))[0][0]

    Path("graphtsc.toml").write_text(NO_RETRAINING_TOML + "proposal_minutes = 120")
    with (
        run_in_background(*build_daemon_arguments(grid_config, mosquitto, "approve")),
        run_in_background(
            *build_street_arguments(grid_config, mosquitto, "--speed", 300, "--scenario", "steady", "--hours", 8)
        ) as street,
    ):
        run_cli("plans", "reject", first := find_proposal(), "--who", "night shift")
        assert "not waiting for approval" in run_cli("plans", "approve", first, status=1).stderr
        assert ", not carried out: plan" in run_cli("plans", "show", first).stdout
        run_cli("resume")
        second = find_proposal()
        assert query_rows(APPLIED_PLANS_QUERY) == []
        run_cli("plans", "approve", second, "--who", "day shift", "--why", "looks right")
        wait_until(lambda: query_rows(APPLIED_PLANS_QUERY) == [(second,)])
        assert "held until" in run_cli("plans", "rollback", "--why", "complaints").stdout
        wait_until(lambda: len(query_rows(APPLIED_PLANS_QUERY)) == 2)
        assert run_cli_json("status")["held"]
        assert "already a rollback" in run_cli("plans", "rollback", "--who", "late shift", status=1).stderr
        taken = wait_for_summary(street, stop=True)["plans_taken"]
    plans = {plan["id"]: plan for plan in run_cli_json("plans", "list")}
    assert [(plans[n]["status"], plans[n]["decided_by"]) for n in (first, second)] == [
        ("declined", "night shift"),
        ("rolled back", "day shift"),
    ]
    [rollback] = (plan["id"] for plan in plans.values() if plan["trigger"] == "rollback")
    assert taken["B1"] == [second, rollback] and run_cli_json("plans", "diff", rollback) == []
    assert find_signal_violations(grid_config.with_name("town.net.xml"), "states.xml") == []


def test_silent_and_refusing_controllers_and_faulty_loops_are_reported_and_excluded(grid_config, mosquitto):
    Path("graphtsc.toml").write_text(NO_RETRAINING_TOML)
    with (
        run_in_background(*build_daemon_arguments(grid_config, mosquitto, "auto")) as daemon,
        run_in_background(
            *build_street_arguments(
                grid_config, mosquitto, "--mute", "B1", "--lock", "C2", "--faulty", 0.09, "--disorder", 0.05
            )
        ) as street,
    ):
        truth = wait_for_summary(street)
        wait_for_summary(daemon, stop=True)
    assert sorted(truth["plans_taken"]) == ["B2", "C1"]
    assert query_rows("SELECT DISTINCT signal FROM transitions ORDER BY 1") == [("B2",), ("C1",)]
    assert {alarm["signal"] for alarm in run_cli_json("alarms", "--kind", "controller")} == {"B1", "C2"}
    named = run_cli_json("status")["faulty_detectors"]
    assert named.items() <= truth["faulty_detectors"].items() and len(named) >= 3


def test_plans_expire_when_the_daemon_dies(grid_config, mosquitto):
    with run_in_background(*build_daemon_arguments(grid_config, mosquitto, "auto")) as daemon:
        wait_until(lambda: "listening" in Path("background.log").read_text())
        with run_in_background(
            *build_street_arguments(grid_config, mosquitto, "--patience", 20, "--speed", 600)
        ) as street:
            wait_until(lambda: query_rows(APPLIED_PLANS_QUERY))
            daemon.kill()
            wait_for_summary(street)
    starts = [
        float(s.get("time"))
        for s in ET.parse("states.xml").iter("tlsState")
        if (s.get("id"), s.get("phase")) == ("B1", "0")
    ]
    assert min(b - a for a, b in pairwise(starts)) < 100 and starts[-1] % 146 == starts[-2] % 146 == 0
    assert find_signal_violations(grid_config.with_name("town.net.xml"), "states.xml") == []


def test_the_daemon_recovers_from_kills_and_restarts(grid_config, mosquitto, postgres_server):
    before = psutil.Process().children(recursive=True)
    report = run_fault_suite(grid_config, mosquitto, postgres_server, kills=2)
    assert report["problems"] == [] and report["plans_applied"] >= 1
    assert set(psutil.Process().children(recursive=True)) - set(before) == {psutil.Process(mosquitto.process.pid)}
