"""Workbooks, numbered intervals, wrapped JSON, and the columnar path against the reading of single records."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from xlsxwriter import Workbook

from graphtsc.adapters.readers.mapping import FieldMap
from graphtsc.adapters.readers.recording import Recording
from graphtsc.networks.errors import InputError
from graphtsc.networks.readings import Reading

START = datetime(2027, 1, 14, 7, tzinfo=UTC)
BERLIN = ZoneInfo("Europe/Berlin")
RECORD = {"time": "2027-01-14T07:00Z", "detector": "a", "count": 5, "duration": 60}


def read_text(text, name="r.csv", mapping=None, zone=None):
    Path(name).write_text(text)
    return Recording(Path(name), mapping, zone)


def read_workbook(sheets, mapping=None):
    with Workbook("r.xlsx", {"default_date_format": "dd/mm/yy hh:mm", "remove_timezone": True}) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for index, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                sheet.write_row(index, 0, row)
    return Recording(Path("r.xlsx"), mapping, None)


def test_every_worksheet_with_a_header_is_read_with_its_typed_cells():
    header = ["Time", "Detector", "Count", "Duration", "Speed"]
    sheets = {"Notes": [["text"]], "A": [["Title"], [], header, [START, 7, 1.234, 60, 31.5], [START, 8, "many", 60]]}
    recording = read_workbook(sheets | {"B": [header[::-1], [None, 60, 2, "b", START]]})
    assert list(recording) == [Reading(START, "7", 1.234, 60, None, 31.5), Reading(START, "b", 2, 60)]
    assert recording.rejections.counts == {"unreadable number": 1, "sheet without a header": 1}
    assert recording.rejections.first_detail.startswith("r.xlsx, sheet 'A', row 5: ")


def test_a_wide_worksheet_is_read_with_a_mapping():
    mapping = FieldMap(time="{day} {hour}", columns={"count": r"(?P<hour>\d\d:\d\d)"}, interval_s=3600, decimal=",")
    recording = read_workbook({"A": [["day", "detector", START.time()], [START.date(), "a", 2.5]]}, mapping)
    assert list(recording) == [Reading(START, "a", 2.5, 3600)]


def test_a_damaged_or_oversized_workbook_is_refused(monkeypatch):
    with pytest.raises(InputError, match=r"r\.xlsx: is not an xlsx workbook"):
        read_text("time,detector,count", "r.xlsx")
    with pytest.raises(InputError, match="1,000,000 rows and 6 columns, which is more than 5,000,000 cells"):
        read_workbook({"A": {0: list("abcdef"), 999_999: [1]}})
    monkeypatch.setattr("graphtsc.adapters.readers.workbooks.MAX_WORKBOOK_BYTES", 10_000)
    with pytest.raises(InputError, match="larger than 10,000 bytes when uncompressed"):
        read_workbook({"A": [["x" * 20_000]]})


def test_numbered_intervals_follow_the_time_and_a_negative_count_is_no_data():
    mapping = FieldMap(interval_index="index", interval_s=900, columns={"count": r"V(?P<index>\d\d)"})
    recording = read_text("time,detector,V28,V29\n2027-01-14 00:00:00,a,36,-1022", mapping=mapping)
    assert list(recording) == [Reading(START, "a", 36, 900), Reading(START + timedelta(minutes=15), "a", None, 900)]


def test_edge_data_counts_the_vehicles_that_enter_or_depart():
    edges = '<edge id="a" entered="7"/><edge id="b" entered="1" departed="4" occupancy="3" speed="9"/>'
    recording = read_text(f'<data><interval id="peak" begin="0" end="600">{edges}</interval></data>', "r.xml")
    assert [reading[1:] for reading in recording] == [("a", 7, 600, None, None), ("b", 5, 600, None, None)]


@pytest.mark.parametrize("note_length", [0, 100_000])
def test_a_json_document_is_read_as_its_only_list_of_objects(note_length):
    items = [RECORD | {"detector": f"d{index}", "note": "x" * note_length} for index in range(50)]
    document = {"fields": ["time"], "result": {"records": items}, "count": 50}
    assert read_text(json.dumps(document), "r.json").reading_count == 50
    with pytest.raises(InputError, match=r"2 lists of objects, 'result\.records', 'links'"):
        read_text(json.dumps(document | {"links": [{}]}), "r.json")
    assert read_text(json.dumps(RECORD | {"tags": [{}]}), "r.json").reading_count == 1


ROWS = st.tuples(
    st.integers(-40, 40).map(
        lambda step: f"{datetime(2026, 10, 25, 2, tzinfo=UTC) + step * timedelta(minutes=20):%F %R}"
    ),
    st.sampled_from("abc"),
    st.sampled_from(["5", "5", "5", "5", "", "255", "x"]),
    st.sampled_from(["1200", "3600", "", "0"]),
    st.sampled_from(["", "12.5", "213", "150"]),
)


@given(st.lists(ROWS, max_size=60), st.booleans(), st.sampled_from(["veh", "veh/h"]))
def test_a_table_in_small_chunks_equals_its_records_read_one_at_a_time(rows, time_is_end, count_unit):
    def summarize_file(text, name):
        recording = read_text(
            text, name, FieldMap(overflow=255, time_is_end=time_is_end, count_unit=count_unit), BERLIN
        )
        return [(reading.time.timestamp(), *reading[1:]) for reading in recording], recording.rejections.counts

    header = "time", "detector", "count", "duration", "occupancy"
    rows = [*((f"2026-10-24 07:0{minute}", "d", "1", "", "") for minute in range(2)), *rows]
    expected = summarize_file("\n".join(json.dumps(dict(zip(header, row, strict=True))) for row in rows), "r.jsonl")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"RUN_LENGTH": 7, "CHUNK_LENGTH": 4, "INDEX_STEP": 2}.items():
            patch.setattr(f"graphtsc.adapters.readers.row_store.{name}", value)
        patch.setattr("graphtsc.adapters.readers.tables.MAX_BLOCK_CELLS", 25)
        patch.setattr("graphtsc.adapters.readers.text.BATCH_LENGTH", 50)
        assert summarize_file("\n".join(map(",".join, [header, *rows])), "r.csv") == expected
