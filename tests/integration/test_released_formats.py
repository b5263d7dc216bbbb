"""Logs and model files that release 9552b6d wrote must load without loss."""

import csv
import gzip
import json
import sqlite3
import xml.etree.ElementTree as ET
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load
from typer.testing import CliRunner

from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sumo.prior import read_prior
from graphtsc.networks.objective import DELAY
from graphtsc.surrogate.evaluator import Predictor
from graphtsc.surrogate.storage import hash_network, read_model, read_training_set, serialize_model
from graphtsc.twin.cli.app import app
from graphtsc.twin.planning.problem import TimingProblem
from graphtsc.twin.settings import Settings
from tests.support import SHARED_DATA, load_test_scenario

FIXTURES = Path(__file__).parents[1] / "fixtures" / "release-9552b6d"
ALL_LOGS = [
    pytest.param(FIXTURES / "log.db.gz", id="own"),
    pytest.param(SHARED_DATA / "released" / "9552b6d.db.gz", id="shared", marks=pytest.mark.shared),
]


def read_tables():
    with closing(sqlite3.connect("graphtsc.db")) as connection:
        connection.row_factory = sqlite3.Row
        names = [row[0] for row in connection.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")]
        return {name: [dict(row) for row in connection.execute(f"SELECT * FROM {name}")] for name in names}


def unpack_log(path=FIXTURES / "log.db.gz"):
    """Copy the log to the working directory, and return its rows before migration."""
    Path("graphtsc.db").write_bytes(gzip.decompress(path.read_bytes()))
    tables = read_tables()
    assert list(tables.pop("graphtsc_version")[0].values()) == ["0001"]
    return tables


def run_command(*arguments):
    """Runs in this process, since a subprocess for each command would add a minute in total."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def run_json_command(*arguments):
    assert run_command(*arguments).strip()
    return json.loads(run_command(*arguments, "--json"))


def select_columns(rows, names):
    return [{name: row[name] for name in names} for row in rows]


def test_the_fixture_has_rows_in_every_table():
    tables = unpack_log()
    assert len(tables) == 14 and all(tables.values())


@pytest.mark.parametrize("path", ALL_LOGS)
def test_migration_keeps_every_value(path):
    before = unpack_log(path)
    with Database("graphtsc.db", create=True):
        after = read_tables()
    for name, rows in before.items():
        assert select_columns(after[name], rows[0] if rows else ()) == rows, name


@pytest.mark.parametrize("path", ALL_LOGS)
def test_every_run_plan_transition_and_alarm_is_listed(path):
    tables = unpack_log(path)
    for command, columns in [
        (("plans", "list"), ("id", "run_id", "trigger", "status", "reason", "simulated_gain")),
        (("transitions",), ("id", "plan_id", "signal", "method", "to_cycle_s", "to_offset_s")),
        (("alarms",), ("id", "kind", "place", "detail", "statistic")),
    ]:
        assert select_columns(run_json_command(*command), columns) == select_columns(tables[command[0]], columns)
    for transition in tables["transitions"]:
        if transition["signal"] == tables["transitions"][0]["signal"]:
            options = "--at", f"{transition['in_step_at']}Z", "--signal", transition["signal"]
            shown = run_json_command("plans", "show", *options, "--run", transition["run_id"])
            assert shown["twin"]["plan_id"] == transition["plan_id"]
    for run in tables["runs"]:
        status = run_json_command("status", "--run", run["id"])
        assert (status["mode"], status["network"], status["running"]) == (run["mode"], run["network"], False)
        run_command("report", "--run", run["id"], "--out", page := Path(f"report-{run['id']}.html"))
        html = page.read_text()
        assert all(f'"plans/{plan["id"]}"' in html for plan in tables["plans"] if plan["run_id"] == run["id"])


@pytest.mark.parametrize("path", ALL_LOGS)
def test_every_plan_is_shown_compared_and_exported(path):
    tables = unpack_log(path)
    for plan_id in (plan["id"] for plan in tables["plans"]):
        timings = {r["signal"]: json.loads(r["timing"]) for r in tables["plan_timings"] if r["plan_id"] == plan_id}
        expected = {signal: timing["durations_s"] for signal, timing in timings.items()}
        shown = run_json_command("plans", "show", plan_id)["signals"]
        assert {signal["signal"]: signal["phases_s"] for signal in shown} == expected
        changed = {signal["signal"]: signal["phases_s"] for signal in run_json_command("plans", "diff", plan_id)}
        assert changed and changed.items() <= expected.items()
        for suffix in ("add.xml", "csv", "html"):
            run_command("plans", "export", plan_id, "--out", f"plan-{plan_id}.{suffix}")
        programs = {program.get("id"): program for program in ET.parse(f"plan-{plan_id}.add.xml").iter("tlLogic")}
        for signal, durations_s in changed.items():
            assert [float(phase.get("duration")) for phase in programs[signal].iter("phase")] == durations_s
            assert (programs[signal].get("type") == "actuated") == bool(timings[signal]["actuation"])
            assert all(signal in Path(f"plan-{plan_id}.{suffix}").read_text() for suffix in ("csv", "html"))


def test_every_stored_reading_is_exported():
    unpack_log()
    run_command("readings", "--out", "readings.csv")
    assert list(csv.reader(Path("readings.csv").read_text().splitlines()))[1:] == [
        ["2027-01-04T01:00:00+01:00", "A1-B1_0", "3", "60", "7.4", "45.5"],
        ["2027-01-04T01:00:00+01:00", "A1-B1_1", "", "60", "", ""],
        ["2027-01-04T01:01:00+01:00", "A1-B1_0", "0", "60", "0", ""],
        ["2027-01-04T01:01:00+01:00", "A1-B1_1", "5", "", "", ""],
    ]


def test_released_model_is_loaded_whole_and_applied(tmp_path):
    """The flow model has changed since the release, so the predictions differ from the release's."""
    scenario, path = load_test_scenario(FIXTURES / "town.sumocfg", tmp_path), FIXTURES / "model.safetensors"
    flow_model = TimingProblem(scenario.network, read_prior(scenario)[0], Settings()).model
    parameters, runs = read_model(path, scenario.network), read_training_set(path, flow_model)
    np.testing.assert_equal(load(serialize_model(parameters, scenario.network, runs)), load(path.read_bytes()))
    variants = parameters, replace(parameters, weights=None), parameters.create_untrained(len(scenario.network.links))
    predicted = [Predictor(flow_model, variant).predict_measures(runs.plans)[..., DELAY] for variant in variants]
    for expected in runs.measured, np.array(json.loads((FIXTURES / "predictions.json").read_text())):
        full_error, calibrated_error, untrained_error = np.abs(predicted - expected[..., DELAY]).sum(axis=(1, 2))
        assert full_error < calibrated_error < untrained_error


def test_logged_model_matches_the_network_hash(tmp_path):
    (stored,) = unpack_log()["models"]
    network = load_test_scenario(FIXTURES / "town.sumocfg", tmp_path).network
    assert stored["network"] == hash_network(network)
    (path := Path("stored.safetensors")).write_bytes(stored["content"])
    model = read_model(path, network)
    assert model.version == 1 and model.weights
