"""A timing sheet states whether its plan was verified in SUMO, and whether it includes pedestrian timings."""

import csv
from pathlib import Path

from graphtsc.twin.scenarios.grids import make_grid
from tests.support import run_cli, run_cli_json


def read_rows(name):
    return list(csv.DictReader(Path(name).read_text().splitlines()))


def test_a_sheet_reports_whether_sumo_checked_the_plan_and_that_there_are_no_crossings():
    network = make_grid(1, Path("one"), hours=0.1)
    run_cli("optimize", "--network", network, "--out", "unchecked.csv", "--runs", 0)
    run_cli("plans", "export", 1, "--out", "unchecked.html")
    run_cli("optimize", "--network", network, "--out", "checked.html", "--runs", 2)
    run_cli("plans", "export", 2, "--out", "checked.csv")
    assert {row["sumo_check"] for row in read_rows("unchecked.csv")} == {"Not checked in SUMO"}
    assert "Not checked in SUMO" in Path("unchecked.html").read_text()
    for text in (read_rows("checked.csv")[0]["sumo_check"], Path("checked.html").read_text()):
        assert "Checked in SUMO" in text and "1 paired SUMO run" in text
    assert "no pedestrian crossings" in read_rows("checked.csv")[0]["pedestrians"]
    assert "no pedestrian crossings" in Path("checked.html").read_text()


def test_check_reports_that_there_are_no_crossings_and_names_filtered_loops(grid_config):
    loop = '<inductionLoop id="bus loop" lane="A1-B1_0" pos="5" file="NUL" vTypes="bus"/>'
    Path("loops.xml").write_text(f"<additional>{loop}</additional>")
    arguments = "check", "--network", grid_config.with_name("town.net.xml"), "--additional", "loops.xml"
    result, text = run_cli_json(*arguments), run_cli(*arguments).stdout
    assert [signal["crossings"] for signal in result["signals"]] == [0] * 4
    crossing_note, loop_note = result["notes"]
    assert "4 of 4 signals have no pedestrian crossings" in crossing_note and crossing_note in text
    assert "bus loop" in loop_note and loop_note in text and result["defined_detectors"] == 0


def test_optimize_reports_that_its_file_has_no_timings_when_every_signal_is_locked():
    process = run_cli(
        "optimize", "--network", make_grid(1, Path("one"), hours=0.1), "--lock", "B1", "--out", "sheet.csv"
    )
    (row,) = read_rows("sheet.csv")
    assert (row["signal"], row["locked"], row["split_s"]) == ("B1", "locked in the settings", "")
    assert "Every signal is locked, so sheet.csv holds no timings" in process.stdout
