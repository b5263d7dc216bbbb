import fcntl
import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from graphtsc.adapters.gc_tuning import raise_gc_threshold
from graphtsc.twin.scenarios.grids import build_grid_network
from graphtsc.twin.scenarios.writer import write_scenario
from tests import servers
from tests.support import SHARED_DATA, load_test_scenario, run_cli

raise_gc_threshold()
settings.register_profile(
    "seeded", derandomize=True, max_examples=40, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("shared") and not SHARED_DATA.exists():
        pytest.skip("the outside data in ../shared is not here")


@pytest.fixture(autouse=True)
def _isolate_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("GRAPHTSC_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def build_once(tmp_path_factory):
    """A function that fills a named directory once for all pytest-xdist workers, and returns its path."""
    base = tmp_path_factory.getbasetemp()
    root = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "fixtures"
    root.mkdir(exist_ok=True)

    def build_directory(name, write_files):
        directory, marker = root / name, root / f"{name}.complete"
        with (root / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not marker.exists():
                shutil.rmtree(directory, ignore_errors=True)
                directory.mkdir()
                write_files(directory)
                marker.touch()
        return directory

    return build_directory


@pytest.fixture(scope="session")
def grid_config(build_once) -> Path:
    """A 2×2 grid with an hour of steady demand, and an installed plan with a 146 s cycle, which is far too long."""

    def write_grid(directory):
        net = build_grid_network(2, 2, directory)
        untuned = net.read_text().replace('duration="25"', 'duration="45"').replace('duration="10"', 'duration="20"')
        write_scenario(net, directory, "steady", 1, 1800, 0)
        net.write_text(untuned)

    return build_once("town", write_grid) / "town.sumocfg"


@pytest.fixture(scope="session")
def scenario(grid_config, tmp_path_factory):
    return load_test_scenario(grid_config, tmp_path_factory.mktemp("scratch"))


@pytest.fixture(scope="session")
def network(scenario):
    return scenario.network


@pytest.fixture(scope="session")
def demand(scenario):
    from graphtsc.adapters.sumo.prior import read_prior

    return read_prior(scenario)[0]


@pytest.fixture(scope="session")
def recording(grid_config, build_once) -> Path:
    """The grid's simulated readings for an hour from midnight. truth.json, beside it, is the street's summary."""

    def record_street(directory):
        options = "--record", "town.csv", "--start", "2027-01-04T00:00Z", "--json"
        process = run_cli("street", "--network", grid_config, *options, cwd=directory)
        (directory / "truth.json").write_text(process.stdout)

    return build_once("recording", record_street) / "town.csv"


@pytest.fixture(scope="session")
def replay_result(grid_config, recording, build_once, tmp_path_factory):
    """A finished replay of the recording on the bare net: a copy of its database, its summary and its stderr."""

    def run_replay(directory):
        net = grid_config.with_name("town.net.xml")
        process = run_cli("start", "--replay", recording, "--network", net, "--json", cwd=directory)
        (directory / "summary.json").write_text(process.stdout)
        (directory / "stderr.txt").write_text(process.stderr)

    copy = shutil.copytree(build_once("replay", run_replay), tmp_path_factory.mktemp("replay"), dirs_exist_ok=True)
    return copy / "graphtsc.db", json.loads((copy / "summary.json").read_text()), (copy / "stderr.txt").read_text()


@pytest.fixture
def mosquitto():
    with servers.Mosquitto() as broker:
        yield broker


@pytest.fixture(scope="session")
def postgres_server():
    with servers.Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    return (
        str(tmp_path / "log.db")
        if request.param == "sqlite"
        else request.getfixturevalue("postgres_server").create_database()
    )
