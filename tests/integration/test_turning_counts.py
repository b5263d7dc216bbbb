"""Turning-movement counts in agencies' layouts, on a network whose edges are named "FROM-TO"."""

import csv
import math
from datetime import date, time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from xlsxwriter import Workbook

from graphtsc.adapters.readers.mapping import FieldMap
from graphtsc.adapters.readers.recording import Recording
from graphtsc.adapters.sumo.tools import run_tool
from graphtsc.networks.errors import InputError
from tests.support import load_test_scenario, run_cli

JUNCTIONS = {
    "A": {0: "Main Street", 90: "1st Avenue", 180: "Main Street", 270: "1st Avenue"},
    "B": {20: "Phố Bà Triệu", 110: "Đường Lê Duẩn", 200: "Phố Bà Triệu", 290: "Đường Lê Duẩn"},
    "C": {45: "Oak Road", 135: "Elm Road", 225: "Oak Road", 315: "Elm Road"},
    "4": {0: "Main Street", 90: "1st Street", 180: "Main Street", 270: "1st Street"},
}
"""Each leg's street, by its bearing from the junction."""
LABELS = [approach + turn for approach in ("NB", "SB", "EB", "WB") for turn in "LTR"]
APPROACHES = {"NB": "Northbound", "SB": "Southbound", "EB": "Eastbound", "WB": "Westbound"}
ORIGINS = {"NB": "South", "SB": "North", "EB": "West", "WB": "East"}
TURNS = {"L": "Left", "T": "Thru", "R": "Right"}
TIMES = ["07:00", "07:15", "16:00", "16:15"]


@pytest.fixture(scope="module")
def net_path(tmp_path_factory):
    directory, nodes, edges = tmp_path_factory.mktemp("streets"), [], []
    for index, (name, legs) in enumerate(JUNCTIONS.items()):
        nodes.append(f'<node id="{name}" x="{1000 * index}" y="0" type="traffic_light"/>')
        for bearing, street in legs.items():
            x, y = 1000 * index + 200 * math.sin(math.radians(bearing)), 200 * math.cos(math.radians(bearing))
            nodes.append(f'<node id="{name}{bearing}" x="{x}" y="{y}"/>')
            ends = name, f"{name}{bearing}"
            edges += [f'<edge id="{a}-{b}" from="{a}" to="{b}" name="{street}"/>' for a, b in (ends, ends[::-1])]
    # One signal for two junctions, where a one-way street crosses both carriageways of a divided road.
    nodes += [f'<node id="{name}" x="{x}" y="1000" type="traffic_light" tl="J"/>' for name, x in (("P", 0), ("Q", 40))]
    ends = {"W": (-200, 1000), "E": (240, 1000), "PN": (0, 1200), "PS": (0, 800), "QN": (40, 1200), "QS": (40, 800)}
    nodes += [f'<node id="{name}" x="{x}" y="{y}"/>' for name, (x, y) in ends.items()]
    for street, pairs in (("Mill Lane", "W-P P-Q Q-E"), ("Ring Road", "PN-P P-PS QS-Q Q-QN")):
        edges += ['<edge id="{}" from="{}" to="{}" name="{}"/>'.format(p, *p.split("-"), street) for p in pairs.split()]
    (directory / "n.xml").write_text(f"<nodes>{''.join(nodes)}</nodes>")
    (directory / "e.xml").write_text(f"<edges>{''.join(edges)}</edges>")
    arguments = "-n", "n.xml", "-e", "e.xml", "--no-turnarounds", "-o", "town.net.xml"
    run_tool("netconvert", *arguments, input_file=directory / "n.xml", directory=directory)
    return directory / "town.net.xml"


@pytest.fixture(scope="module")
def network(net_path):
    return load_test_scenario(net_path, net_path.parent).network


def get_counts(index):
    return [10 * (number + 1) + index for number in range(12)]


def get_expected(junction="A", times=TIMES, duration_s=900):
    legs, expected = list(JUNCTIONS[junction]), {}
    for index, clock in enumerate(times):
        for label, count in zip(LABELS, get_counts(index), strict=True):
            origin = {"SB": 0, "WB": 1, "NB": 2, "EB": 3}[label[:2]]
            target = legs[(origin + "LTR".index(label[2]) + 1) % 4]
            expected[clock, f"{junction}{legs[origin]}-{junction}>{junction}-{junction}{target}"] = count, duration_s
    return expected


def make_table(times=TIMES, headings=LABELS):
    return [["Time", *headings], *([clock, *get_counts(index)] for index, clock in enumerate(times))]


def read_rows(rows, network, separator=",", **mapping):
    with Path("counts.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(rows)
    return Recording(Path("counts.csv"), FieldMap(**mapping) if mapping else None, None, network=network)


def index_readings(recording):
    assert not recording.rejections.counts
    return {(f"{r.time:%H:%M}", r.detector): (r.vehicles, r.duration_s) for r in recording}


TITLE = [["Turning movement count"], ["Intersection:", "Main St & First Ave"], ["Date: 14/01/2027"], []]
SUMMARIES = [["Total", *[999] * 12], ["", *[999] * 12], ["Peak hour 07:00-08:00", *[999] * 12], ["PHF", *[0.9] * 12]]
SUMMARIES += [["% trucks", *[3] * 12], ["07:00-08:00", *[999] * 12], ["Hourly totals"], ["07:00", *[999] * 12]]
BODY = make_table()[1:]
LONG = [(clock, *pair) for clock, *counts in BODY for pair in zip(LABELS, counts, strict=True)]
PM_ROWS = [["4:00", *get_counts(2)], ["4:15", *get_counts(3)]]
LAYOUTS = {
    "codes": TITLE + make_table(),
    "summaries": TITLE + make_table() + SUMMARIES,
    "words": TITLE + make_table(headings=[f"{APPROACHES[x[:2]]} {TURNS[x[2]]}".upper() for x in LABELS]),
    "line breaks": TITLE + make_table(headings=[f"{APPROACHES[x[:2]]}\n{TURNS[x[2]]}" for x in LABELS]),
    "origins": TITLE + make_table(headings=[f"From {ORIGINS[x[:2]]} - {TURNS[x[2]]}" for x in LABELS]),
    "12-hour": TITLE + make_table(["7:00 AM", "7:15 AM", "4:00 PM", "4:15 PM"]),
    "ranges": TITLE + make_table(["7:00-7:15", "7:15 - 7:30 am", "4:00-4:15 PM", "16:15-16:30"]),
    "no meridiem": TITLE + make_table(["7:00", "7:15", "4:00", "4:15"]),
    "ends": [*TITLE, ["Period ending", *LABELS], *make_table(["07:15", "07:30", "16:15", "16:30"])[1:]],
    "blocks": [*TITLE, ["AM Peak"], *make_table()[:3], *SUMMARIES[:3], [], ["PM Peak"], ["Time", *LABELS], *PM_ROWS],
    "two rows": [
        ["", "Main St", *[""] * 9, "1st Ave"],
        ["", *(cell for name in APPROACHES.values() for cell in (name, "", "", "", "")), "Int. Total"],
        ["Start Time", *["Left", "Thru", "Right", "Peds", "App. Total"] * 4, ""],
        *([row[0], *(cell for i in (1, 4, 7, 10) for cell in (*row[i : i + 3], 5, 999)), 999] for row in BODY),
    ],
    "centred": [*TITLE, ["Approach", *(x for name in APPROACHES for x in ("", name, ""))], ["Turn", *"LTR" * 4], *BODY],
    "intersection column": [["DATE", "TIME", "INTID", *LABELS]]
    + [["1/14/2027", f'="{row[0].replace(":", "")}"', "a", *row[1:]] for row in BODY],
    "a row for each approach": [*TITLE, ["Time", "Direction", *TURNS.values()]]
    + [
        cells
        for row in BODY
        for cells in (
            *([row[0] * (not i), name, *row[1 + 3 * i : 4 + 3 * i]] for i, name in enumerate(APPROACHES)),
            ["", "Total", 999, 999, 999],
        )
    ],
    "a row for each movement": [["Intersection", "Time", "Approach", "Turn", "Volume"]]
    + [["1st Ave at Main St", clock, APPROACHES[label[:2]], TURNS[label[2]], count] for clock, label, count in LONG],
    "a column for each intersection": [["Time", "Movement", "Main / 1st Avenue", "Total"], *([*r, 999] for r in LONG)],
}


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_readings(network, layout, separator):
    assert index_readings(read_rows(LAYOUTS[layout], network, separator)) == get_expected()


@pytest.mark.parametrize(
    "name", ["Phố Bà Triệu & Đường Lê Duẩn", "LE DUAN and BA TRIEU", "Nút giao Bà Triệu - Lê Duẩn", "Signal ID: B"]
)
def test_names_match_without_diacritics_or_prefixes_at_a_skewed_junction(network, name):
    assert index_readings(read_rows([[name], *make_table()], network)) == get_expected("B")


@pytest.mark.parametrize("direction", ["below", "beside"])
def test_a_sheet_may_hold_several_intersections(network, direction):
    first, second = ([[name, *[""] * 12], *make_table()] for name in ("Main St & 1st Ave", "Main St & 1st St"))
    rows = first + second if direction == "below" else [[*a, "", *b] for a, b in zip(first, second, strict=True)]
    assert index_readings(read_rows(rows, network)) == get_expected() | get_expected("4")


@pytest.mark.parametrize(
    ("title", "label", "expected_time", "warning_count"),
    [("", "Peak hour 16:30-17:30", "16:30", 0), ("Peak hour: 4:30 PM", "", "16:30", 0), ("", "PM Peak", "17:00", 1)],
)
def test_a_single_peak_hour_is_traffic(network, title, label, expected_time, warning_count):
    recording = read_rows([["A"], [title], *make_table([label]), ["PHF", *[0.9] * 12]], network)
    assert index_readings(recording) == get_expected(times=[expected_time], duration_s=3600)
    assert len(recording.warnings) == warning_count


def test_an_unclear_intersection_lists_its_candidates(network):
    with pytest.raises(InputError, match=r"'Main & 1st' could be 2 signals: .*Street \(4\), .*Avenue \(A\)"):
        read_rows([["Main & 1st"], *make_table()], network)
    recording = read_rows([["Main & 1st"], *make_table()], network, names={"Main & 1st": "4"})
    assert index_readings(recording) == get_expected("4")
    recording = read_rows([["A"], *make_table(), ["Oake Rd & Elm Rd"], *make_table()], network)
    assert index_readings(recording) == get_expected()
    assert "'Oake Rd & Elm Rd' is not" in recording.warnings[0] and "Oak Road" in recording.warnings[0]


def test_a_number_is_a_signal_id_only_where_it_is_labelled_as_one(network):
    recording = read_rows([["A"], *make_table(), ["Signal ID", 4], *make_table()], network)
    assert index_readings(recording) == get_expected() | get_expected("4")
    with pytest.raises(InputError, match="is not the id or the streets of a signal"):
        read_rows([["Page:", 4], *make_table()], network)


def test_a_diagonal_junction_needs_a_street_for_one_approach(network):
    with pytest.raises(InputError, match=r"NB at 'Oak & Elm' could be .*Oak Road heading 45°"):
        read_rows([["Oak & Elm"], *make_table()], network)
    assert index_readings(read_rows([["Oak & Elm"], ["", "Oak Rd"], *make_table()], network)) == get_expected("C")
    recording = read_rows([["Oak & Elm"], *make_table()], network, names={"Oak & Elm NB": "Oak Road"})
    assert index_readings(recording) == get_expected("C")


def test_turns_through_joined_one_way_junctions_are_summed_on_each_movement(network):
    counts = dict.fromkeys(LABELS, 0) | {"EBL": 1, "EBT": 2, "EBR": 4, "NBT": 8, "NBR": 16, "SBT": 32, "SBL": 64}
    recording = read_rows([["Mill Ln & Ring Rd"], ["Time", *counts], ["7:00-8:00", *counts.values()]], network)
    expected = {"W-P>P-Q": 3, "W-P>P-PS": 4, "P-Q>Q-QN": 1, "P-Q>Q-E": 66, "QS-Q>Q-QN": 8, "QS-Q>Q-E": 16}
    assert {r.detector: r.vehicles for r in recording} == expected | {"PN-P>P-PS": 32, "PN-P>P-Q": 64}
    assert not recording.warnings


def test_traffic_in_a_movement_that_the_network_lacks_is_reported(network):
    recording = read_rows([["J"], ["Time", "EBR", "WBT", "NBT", "NBL"], ["7:00-8:00", 1, 2, 3, 4]], network)
    assert {r.detector: r.vehicles for r in recording} == {"W-P>P-PS": 1, "QS-Q>Q-QN": 3}
    assert [warning.split(" is left out")[0].split()[-1] for warning in recording.warnings] == ["WB", "NBL"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["A"], ["Date: 04/01/2027"], *make_table()], "line 4: '04/01/2027' could have its day or its month first"),
        ([["A"], ["", "North", "", "South"], ["Time", *"LRLR"]], "line 3: 'North' could be a leg"),
        ([["A"], *make_table(["0.2917"])], "line 3: '0.2917' is not a time of day"),
        ([["A"], *make_table(["07:00"])], "line 3: has one interval"),
        ([["Pine St & Fir St"], *make_table()], "'Pine St & Fir St' is not the id or the streets of a signal"),
    ],
)
def test_an_ambiguous_sheet_is_refused_with_its_cause(network, rows, message):
    with pytest.raises(InputError, match=message):
        read_rows(rows, network)


def test_a_row_or_column_that_is_not_understood_is_reported(network):
    rows = make_table([*TIMES, "soon", "AM peak"], ["NB Left/U-turn", *LABELS[1:]])
    recording = read_rows([["A"], *rows], network)
    assert (recording.reading_count, recording.rejections.counts) == (44, {"unreadable time": 1})
    assert recording.warnings == ["the column 'NB Left/U-turn' is not one movement, and is left out"]


CELLS = st.sampled_from(["", "A", "NBL", "SBT", "NB", "Left", "Thru", "Time", "Date", "Count", "Total", "Peak", "5"])
CELLS |= st.sampled_from(["7:00", "24:00-24:00", "99/99/2027", "Mon 13/13/2027", "-1", "1e999", "Intersection"])


@given(st.sampled_from(list(LAYOUTS)), st.lists(st.tuples(st.integers(0, 7), st.integers(0, 4), CELLS), max_size=6))
def test_a_corrupted_sheet_is_read_or_refused(network, layout, changes):
    rows = [list(row) for row in LAYOUTS[layout][:8]]
    for row_index, column, cell in changes:
        rows[row_index % len(rows)][column : column + 1] = [cell]
    try:
        assert read_rows(rows, network).reading_count > 0
    except InputError as error:
        assert "counts.csv" in str(error)


def test_check_shows_the_matches_of_a_workbook_with_merged_and_typed_cells(net_path, network):
    with Workbook("counts.xlsx") as workbook:
        workbook.add_worksheet("Notes").write("A1", "Simulated counts")
        date_format, time_format = (workbook.add_format({"num_format": code}) for code in ("dd/mm/yyyy", "h:mm"))
        for day, name in enumerate(["Main St & 1st Ave", "Ba Trieu & Le Duan"], 4):
            sheet = workbook.add_worksheet(name)
            sheet.write_datetime("B2", date(2027, 1, day), date_format)
            for index, origin in enumerate(ORIGINS.values()):
                sheet.merge_range(3, 1 + 3 * index, 3, 3 + 3 * index, f"From {origin}")
            sheet.write_row(4, 0, ["Start", *[*TURNS.values()] * 4])
            for index, clock in enumerate(TIMES):
                sheet.write_datetime(5 + index, 0, time.fromisoformat(clock), time_format)
                sheet.write_row(5 + index, 1, get_counts(index))
    recording = Recording(Path("counts.xlsx"), None, None, network=network)
    assert index_readings(recording) == get_expected() | get_expected("B")
    assert {reading.time.date() for reading in recording} == {date(2027, 1, 4)}
    lines = run_cli("check", "--network", net_path, "--readings", "counts.xlsx").stdout.splitlines()
    assert ["NBL", "Main", "Street", "1st", "Avenue", "4", "46"] in [line.split()[:7] for line in lines]
    assert any("counted on 2 days" in line for line in lines)
