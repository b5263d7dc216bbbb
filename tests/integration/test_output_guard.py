"""No command overwrites a log, an input, or any file but its own earlier output of the same kind."""

import os
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from graphtsc.adapters.readers.writer import write_readings
from graphtsc.networks.errors import InputError
from graphtsc.networks.readings import Reading
from graphtsc.twin.outputs import OutputKind, check_output
from graphtsc.twin.scenarios.grids import make_grid
from graphtsc.twin.settings import Settings
from tests.support import run_cli

NETWORK = ("--network", "one/one.sumocfg")
OPTIMIZE = ("optimize", *NETWORK, "--lock", "B1", "--out")
STREET = ("street", *NETWORK, "--hours", 0.02)


@pytest.fixture(scope="module")
def project_template(tmp_path_factory):
    """A log with one plan, and a scenario whose additional file includes that plan's export."""
    directory = tmp_path_factory.mktemp("project")
    configuration = make_grid(1, directory / "one", hours=0.1)
    run_cli(*OPTIMIZE, "included.xml", cwd=directory)
    (directory / "top.xml").write_text('<additional><include href="included.xml"/></additional>')
    option = '<additional-files value="../top.xml"/></configuration>'
    configuration.write_text(configuration.read_text().replace("</configuration>", option))
    return directory


@pytest.fixture
def project(project_template, tmp_path):
    shutil.copytree(project_template, tmp_path, dirs_exist_ok=True)


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "target"),
    [
        (("readings", "--out"), "graphtsc.db"),
        (("plans", "export", 1, "--out"), "one/one.net.xml"),
        (("plans", "export", 1, "--out"), "included.xml"),
        ((*STREET, "--record"), "one/one.rou.xml.gz"),
        ((*STREET, "--record", "loops.csv", "--states"), "graphtsc.db"),
        (("report", "--out"), "graphtsc.db"),
        (OPTIMIZE, "included.xml"),
        (("train", *NETWORK, "--out"), "graphtsc.db"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_a_command_does_not_write_through_a_link_to_a_log_or_an_input(project, command, target):
    Path("link.html").symlink_to(target)
    before = read_files()
    assert "link.html: would overwrite" in run_cli(*command, "link.html", status=2).stderr
    assert read_files() == before


def test_bench_checks_its_files_before_it_runs(project):
    Path("study").mkdir()
    os.link("graphtsc.db", "study/results.json")
    assert "would overwrite the log" in run_cli("bench", *NETWORK, "--method", "webster", status=2).stderr


def test_two_outputs_of_one_command_must_differ(project):
    assert "would overwrite" in run_cli(*STREET, "--record", "out.csv", "--states", "out.csv", status=2).stderr


@pytest.mark.parametrize(
    "name", ["new.db", "new.db-wal", "new.db-shm", "graphtsc.db-wal", "graphtsc.toml", "graphtsc.token", "map.toml"]
)
def test_a_reserved_name_is_refused_before_its_file_exists(project, name):
    with pytest.raises(InputError, match=f"{name}: would overwrite"):
        check_output(Path(name), OutputKind.PLAN, Settings(db="sqlite:///new.db", mapping="map.toml"))


@pytest.mark.parametrize("kind", list(OutputKind))
def test_an_unrelated_file_is_refused_by_its_content(project, kind):
    Path("own.xml").write_text('<additional><tlLogic id="B1" programID="morning"/></additional>')
    Path("counts.csv").write_text("time,detector,count\n")
    for path in map(Path, ("graphtsc.db", "own.xml", "top.xml", "counts.csv", *Path("one").iterdir())):
        with pytest.raises(InputError, match=f"would overwrite a file that is not {kind}"):
            check_output(path, kind, Settings(db="other.db"))


def test_a_hard_link_to_an_input_is_refused():
    write_readings(Path("in.csv"), [Reading(datetime(2027, 1, 4, tzinfo=UTC), "loop", 1)])
    os.link("in.csv", "out.csv")
    check_output(Path("out.csv"), OutputKind.READINGS, Settings())
    with pytest.raises(InputError, match="one of the input files"):
        check_output(Path("out.csv"), OutputKind.READINGS, Settings(), [Path("in.csv")])


def test_earlier_output_of_the_same_kind_may_be_overwritten(project):
    run_cli(*STREET, "--record", "loops.csv.gz", "--states", "states.xml")
    run_cli("report", "--out", "report.html")
    kinds = {"loops.csv.gz": OutputKind.READINGS, "states.xml": OutputKind.STATES, "report.html": OutputKind.REPORT}
    for name in ("plan.xml", "sheet.csv", "sheet.html"):
        run_cli("plans", "export", 1, "--out", name)
        kinds[name] = OutputKind.PLAN
    for name, kind in kinds.items():
        check_output(Path(name), kind, Settings())
        for other_kind in set(OutputKind) - {kind}:
            with pytest.raises(InputError):
                check_output(Path(name), other_kind, Settings())
