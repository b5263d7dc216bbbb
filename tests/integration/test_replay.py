"""The main job, through the command line."""

import json
import signal
import sqlite3
import subprocess
import xml.etree.ElementTree as ET
from itertools import zip_longest
from pathlib import Path

import psutil
import pytest

from tests.servers import find_free_port
from tests.support import CLI_PATH, have_exited, run_cli, run_cli_json, run_in_background, wait_until


def test_a_replay_follows_the_street_and_improves_on_it(replay_result, recording):
    _, summary, printed = replay_result
    truth = json.loads(recording.with_name("truth.json").read_text())
    assert (summary["readings"], summary["rejected_readings"], summary["simulated_s"]) == (60 * 48, 0, 3600)
    assert summary["geh_under_5"] == 1
    assert summary["mirror_delay_veh_h"] == pytest.approx(truth["total_delay_veh_h"], rel=0.2)
    assert summary["steered_delay_veh_h"] < 0.8 * summary["mirror_delay_veh_h"]
    assert summary["retrainings"] == 1 and "applied" in printed


def test_the_log_agrees_with_the_summary(replay_result):
    db, summary, _ = replay_result
    plans, transitions, alarms = (
        run_cli_json(*command.split(), "--db", db) for command in ("plans list", "transitions", "alarms")
    )
    assert [len(rows) for rows in (plans, transitions, alarms)] == [
        summary[k] for k in ("plans_proposed", "transitions", "alarms")
    ]
    first = plans[0]
    assert (first["trigger"], first["status"], first["time"]) == ("warm-up", "applied", "2027-01-04T00:05:00+00:00")
    assert min(first["predicted_gain"], first["simulated_gain"], first["observed_gain"]) > 0.1
    assert len(run_cli_json("transitions", "--db", db, "--signal", "B1", "--until", "00:06")) == 1
    assert run_cli_json("plans", "list", "--db", db, "--since", "2027-01-05") == []
    with sqlite3.connect(db) as connection:
        assert connection.execute("SELECT count(*) FROM applied_plans").fetchone()[0] == summary["plans_applied"]
        # The checks' runs replace some of a retraining's six.
        assert connection.execute("SELECT sumo_runs FROM retrainings").fetchone()[0] in (4, 5)


def test_a_lookup_gives_the_timing_and_the_reason_at_a_time(replay_result):
    def get_state_at(time):
        return run_cli_json("plans", "show", "--at", time, "--signal", "B1", "--db", replay_result[0])

    rows = run_cli_json("transitions", "--signal", "B1", "--db", replay_result[0])
    completed = next(a for a, b in zip_longest(rows, rows[1:]) if not b or a["in_step_at"] < b["time"])
    before, during, after = map(get_state_at, ("00:03", "00:05:01", completed["in_step_at"]))
    assert (before["twin"]["plan_id"], before["twin"]["cycle_s"], before["proposed"]) == (None, 146, None)
    assert (during["twin"]["in_transition"], sum(during["twin"]["this_cycle_s"])) == (True, 146)
    assert (after["twin"]["in_transition"], after["twin"]["plan_id"], after["street"]) == (
        False,
        completed["plan_id"],
        None,
    )
    assert during["twin"]["plan"]["trigger"] == "warm-up"
    assert (
        "paired SUMO run"
        in run_cli("plans", "show", "--at", "00:20", "--signal", "B1", "--db", replay_result[0]).stdout
    )


def test_a_plan_is_shown_compared_and_exported(replay_result):
    db = ("--db", replay_result[0])
    shown = run_cli_json("plans", "show", 1, *db)["signals"][0]
    assert run_cli_json("plans", "diff", 1, *db)[0]["before"]["cycle_s"] == 146
    assert "146 -> " in run_cli("plans", "show", 1, *db).stdout
    for name in ("plan.add.xml", "sheet.html", "sheet.csv"):
        run_cli("plans", "export", 1, "--out", name, *db)
    assert [float(phase.get("duration")) for phase in ET.parse("plan.add.xml").find("tlLogic")] == shown["phases_s"]
    assert f"Cycle {shown['cycle_s']:g} s" in Path("sheet.html").read_text()
    assert len(Path("sheet.csv").read_text().splitlines()) == 1 + 16
    assert "has no plan 99" in run_cli("plans", "export", 99, "--out", "x.xml", *db, status=2).stderr


def test_the_same_seed_gives_the_same_plans_on_any_broker_database_and_workers(
    replay_result, grid_config, recording, mosquitto, postgres_server, monkeypatch
):
    header, *rows = recording.read_text().splitlines()
    Path("dirty.csv").write_text("\n".join([header, "yesterday,A1-B1_0,1,60,,", *rows[::-1], *rows[500:503]]))
    monkeypatch.setenv("GRAPHTSC_DB", postgres_server.create_database())
    monkeypatch.setenv("GRAPHTSC_WORKERS", "1")
    summary = run_cli_json(
        "start", "--replay", "dirty.csv", "--network", grid_config.with_name("town.net.xml"), "--broker", mosquitto.url
    )
    assert summary["rejected"] == {"unreadable time": 1, "duplicate": 3}
    assert summary["steered_delay_veh_h"] == replay_result[1]["steered_delay_veh_h"]
    for plan in range(1, summary["plans_proposed"] + 1):
        assert (
            run_cli_json("plans", "show", plan)["signals"]
            == run_cli_json("plans", "show", plan, "--db", replay_result[0])["signals"]
        )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_demo_with_its_log_complete_and_no_process_left(number):
    with run_in_background("start", "--replay", "s5.csv", "--speed", 120, "--json") as daemon:
        wait_until(lambda: "bundled demo" in Path("background.log").read_text() and Path("graphtsc.db-wal").exists())
        wait_until(lambda: len(psutil.Process(daemon.pid).children()) > 3)
        wait_until(lambda: Path("graphtsc.db").exists() and _count_logged_minutes() > 1)
        children = psutil.Process(daemon.pid).children(recursive=True)
        daemon.send_signal(number)
        summary = json.loads(daemon.stdout.read())
        assert daemon.wait() == 0
    assert summary["simulated_s"] == 60 * _count_logged_minutes() and run_cli_json("status")["ended_at"]
    wait_until(lambda: have_exited(children), 10)


def _count_logged_minutes():
    with sqlite3.connect("graphtsc.db") as connection:
        return connection.execute("SELECT count(*) FROM measures").fetchone()[0]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--replay missing.csv", 2, "missing.csv: no such file"),
        ("--replay {csv}", 2, "give a network"),
        ("--replay {csv} --network missing.net.xml", 2, "missing.net.xml: No such file"),
        ("--replay {csv} --network {csv}", 2, "not valid XML"),
        ("--replay other.csv --network {net}", 2, "none of its 1 detectors"),
        ("--replay {csv} --network {net} --mode auto", 2, "never commands a controller"),
        ("--replay {csv} --network {net} --timezone Mars/Olympus", 2, "flags: timezone"),
        ("--replay {csv} --network {net} --broker mqtt://me:hush@127.0.0.1:{port}", 1, "cannot reach the broker"),
        ("--network {net} --broker mqtt://me:hush@127.0.0.1:{port}", 1, "cannot reach the broker"),
        ("--replay {csv} --network {net} --db postgresql://me:hush@127.0.0.1:{port}/x", 1, "cannot use the database"),
    ],
)
def test_each_failure_to_start_gets_one_message(grid_config, recording, arguments, status, message):
    Path("other.csv").write_text("time,detector,count,duration\n2027-01-04T07:00,elsewhere,1,60\n")
    provided = arguments.format(csv=recording, net=grid_config.with_name("town.net.xml"), port=find_free_port())
    process = run_cli("start", *provided.split(), status=status)
    assert message in process.stderr and "hush" not in process.stderr
    assert (len(process.stderr.splitlines()), process.stdout) == (1, "")


def test_the_mirror_follows_a_log_of_the_streets_plans(replay_result, grid_config, recording):
    run_cli("plans", "export", 1, "--out", "good.xml", "--db", replay_result[0])
    Path("short.csv").write_text("\n".join(recording.read_text().splitlines()[: 1 + 48 * 7]))
    Path("plans.csv").write_text("Time;Plan\n2027-01-04 00:02;good.xml\n2027-01-03 22:00;Installed\n")
    arguments = "start", "--replay", "short.csv", "--network", grid_config.with_name("town.net.xml")
    plain, logged = run_cli_json(*arguments), run_cli_json(*arguments, "--street-plans", "plans.csv")
    assert logged["steered_delay_veh_h"] == logged["mirror_delay_veh_h"] < 0.9 * plain["mirror_delay_veh_h"]
    Path("plans.csv").write_text("time,plan\n2027-01-04 00:02,lost.xml\n")
    assert "plans.csv, line 2: lost.xml: No such" in run_cli(*arguments, "--street-plans", "plans.csv", status=2).stderr


def test_the_twin_runs_in_sumo_gui_across_a_reset(grid_config, recording):
    rows = recording.read_text().splitlines()
    Path("short.csv").write_text("\n".join([*rows[: 1 + 48 * 2], *rows[1 + 48 * 30 : 1 + 48 * 32]]))
    command = [
        "xvfb-run",
        "-a",
        CLI_PATH,
        "start",
        "--replay",
        "short.csv",
        "--network",
        grid_config,
        "--gui",
        "--json",
    ]
    process = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert json.loads(process.stdout)["simulated_s"] == 240, process.stderr


def test_counts_above_capacity_block_plans_and_reset_the_gridlocked_twin(grid_config, recording):
    rows = [row.split(",")[:2] for row in recording.read_text().splitlines()[1 : 1 + 48 * 14]]
    Path("heavy.csv").write_text("time,detector,count\n" + "".join(f"{time},{name},20\n" for time, name in rows))
    process = run_cli("start", "--replay", "heavy.csv", "--network", grid_config.with_name("town.net.xml"))
    assert "the twin fits poorly" in process.stderr and run_cli_json("plans", "list") == []
    assert len(run_cli_json("alarms", "--kind", "twin")) == 1
