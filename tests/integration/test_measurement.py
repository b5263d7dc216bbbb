import csv
import gzip
import random
import re
import sys
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pyarrow
import pytest
from pyarrow import parquet
from python_calamine import CalamineWorkbook
from sqlalchemy import select

from graphtsc.adapters.event_logs import measures, store
from graphtsc.adapters.event_logs.detectors import read_detector_table
from graphtsc.adapters.event_logs.times import TimestampParser, to_datetime
from graphtsc.adapters.sql import schema
from graphtsc.adapters.sql.database import Database
from graphtsc.networks.errors import InputError, TwinError
from graphtsc.twin.api.measurement import measure_change
from graphtsc.twin.outputs import OutputKind, _is_own_output
from graphtsc.twin.studies.measurement.report import export_measurement
from graphtsc.twin.studies.measurement.text import format_summary
from tests.event_logs import DETECTORS, HEADER, MONDAY, generate_events, write_logs
from tests.support import SHARED_DATA, run_cli_json

WEEK, PERIODS = timedelta(days=7), ("2027-01-04/2027-01-10", "2027-01-11/2027-01-17")


def get_values(rows):
    return {row.measure: (round(row.before, 4), round(row.after, 4), row.finding) for row in rows}


def generate_improvement(signal="7"):
    before = generate_events(MONDAY, green_arrivals=0, red_arrivals=10, failure_period=2, signal=signal)
    return before + generate_events(MONDAY + WEEK, green_arrivals=8, red_arrivals=2, signal=signal)


def test_exact_measures_and_diagram():
    """atspm itself omits the bins without an arrival on green, as all of the first period's are."""
    result = measure_change(*write_logs(generate_improvement()), *PERIODS)
    assert (result.verdict, result.source, result.block_count) == ("better", "measured", 6)
    assert get_values(result.overall) == {
        "arrivals_on_green": (0, 0.8, "better"),
        "split_failures": (pytest.approx(0.5, abs=0.01), 0, "better"),
        "volume_vph": (600, 600, "no detectable change"),
    }
    after = result.diagrams[1]
    assert (after.period, after.date, after.arrival_count) == ("after", "2027-01-11", 590)
    assert {*after.green_start_s, *after.yellow_start_s, *after.cycle_length_s} == {27, 57, 60}
    assert sum(27 <= time_s < 57 for time_s in after.arrival_cycle_s) == 0.8 * 590
    assert not Path("graphtsc.db").exists()


def test_travel_time_moves_arrivals_to_the_stop_bar_and_volume_change_warns():
    rows = generate_events(MONDAY, 60, 10, 0) + generate_events(MONDAY + WEEK, 60, 5, 0)
    table = "DeviceId,Phase,Parameter,Function,TravelTime\n7,2,1,Advance,20\n"
    result = measure_change(*write_logs(rows, table), *PERIODS)
    assert get_values(result.overall) == {"arrivals_on_green": (0.5, 1, "better"), "volume_vph": (600, 300, "lower")}
    assert any("from 600 to 300 veh/h" in warning for warning in result.warnings)


def test_outages_failed_detectors_and_unlike_days_are_left_out():
    def is_lost(time, signal, code, parameter):
        is_failed = signal == "7" and code > 80 and parameter == 1 and time.minute >= 40
        return is_failed or (signal == "8" and time.minute in range(10, 20))

    before = generate_events(MONDAY) + generate_events(MONDAY, signal="8")
    after = [(time + WEEK, *fields) for time, *fields in before if not is_lost(time, *fields)]
    saturday = generate_events(MONDAY + timedelta(days=5), green_arrivals=0)
    result = measure_change(*write_logs(before + saturday + after, DETECTORS + "8,2,1,Advance\n"), *PERIODS)
    assert result.verdict == "no detectable change" and {row.change for row in result.phases} == {0}
    assert get_values(result.overall)["volume_vph"][:2] == (1200, 1200)
    assert {(row.period, row.signal, row.hours, row.reason) for row in result.exclusions} >= {
        ("before", None, 1, "no like day and time in the other period, on 2027-01-09"),
        ("after", "7", 0.33, "detector 1 of phase 2 is silent or stuck on"),
        ("after", "8", 0.17, "a gap in the signal's log"),
    }


def test_unlike_hours_are_described_but_not_tested():
    rows = generate_events(MONDAY, 60, 0, 10) + generate_events(MONDAY + timedelta(hours=1), 60, 10, 0)
    result = measure_change(*write_logs(rows), "2027-01-04T07:00/08:00", "2027-01-04T08:00/09:00")
    assert not result.is_matched and result.verdict == "no detectable change"
    assert get_values(result.overall)["arrivals_on_green"] == (0, 1, "no detectable change")
    assert "not tested" in format_summary(result)


def test_order_duplicates_format_and_batch_size_do_not_matter_across_midnight(monkeypatch):
    start = MONDAY.replace(hour=23, minute=30)
    rows = generate_events(start, failure_period=3) + generate_events(start + WEEK, green_arrivals=9)
    events, detectors = write_logs(rows)
    expected = measure_change(events, detectors, *PERIODS)
    assert expected.overall[0].before_count == 600
    rows += rows[::5]
    random.Random(0).shuffle(rows)
    lines = [
        f'{parameter};"{time:%d.%m.%Y %H:%M:%S,%f}";{signal}.0 ;{code}.0' for time, signal, code, parameter in rows
    ]
    header = "EVENT PARAM;timestamp;Signal ID;Event Code"
    text = "\r\n".join(["\ufeffController log", "", header, *lines[:99], ";;;", header, *lines[99:]])
    Path("saved.csv.gz").write_bytes(gzip.compress(text.encode()))
    monkeypatch.setattr(store, "BUFFER_EVENTS", 500)
    monkeypatch.setattr(measures, "BATCH_EVENTS", 3000)
    assert measure_change("saved.csv.gz", detectors, *PERIODS) == expected
    parquet.write_table(pyarrow.table(list(zip(*rows, strict=True)), HEADER.strip().split(",")), "saved.parquet")
    assert measure_change("saved.parquet", detectors, *PERIODS) == expected


def test_command_logs_its_document_and_outputs_keep_text_as_text():
    name = "=<b>1"
    events, detectors = write_logs(generate_improvement(name), DETECTORS.replace("7,", f"{name},"))
    arguments = "--events", events, "--detectors", detectors, "--before", PERIODS[0], "--after", PERIODS[1]
    document = run_cli_json("measure", *arguments, "--out", "study.html")
    with Database("graphtsc.db") as database, database.begin() as connection:
        run = connection.execute(select(schema.runs)).one()
    assert (run.mode, run.summary) == ("measure", {"measurement": document}) and run.ended_at
    page = Path("study.html").read_text()
    assert page.count("<svg") == 2 and "=&lt;b&gt;1" in page and not re.search("<b>|<script|http", page)
    result = measure_change(events, detectors, *PERIODS, output_path=Path("study.xlsx"))
    sheet = CalamineWorkbook.from_path("study.xlsx").get_sheet_by_name("Phases", load_merged_cells=False)
    assert sheet.to_python()[1][:2] == [name, 2]
    export_measurement(Path("study.csv"), result)
    last_row = list(csv.DictReader(Path("study.csv").read_text().splitlines()))[-1]
    assert last_row.keys() == {*asdict(result.phases[0]), "source"} and last_row["signal"] == f"'{name}"
    for suffix in ("csv", "xlsx", "html"):
        assert _is_own_output(Path(f"study.{suffix}"), OutputKind.MEASUREMENT)
    assert not _is_own_output(events, OutputKind.EVENT_LOG) and not _is_own_output(detectors, OutputKind.DETECTOR_TABLE)
    with pytest.raises(InputError, match="would overwrite one of the input files"):
        measure_change(events, detectors, *PERIODS, output_path=events)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("TimeStamp,DeviceId,Parameter\n", "has no column EventId"),
        (f"{HEADER}2027-01-04 07:00:00,7,x,2\n", "line 2: EventId 'x' is not an integer"),
        (f"{HEADER}\n2027-01-04 07:00,7,1,2\n", "line 3: TimeStamp .* with seconds"),
        (f"{HEADER}1/4/2027 07:00:00,7,1,2\n", "line 2: .* --day-first or --month-first"),
        (f"{HEADER}2027-01-04 07:00:00,5,7,1,2\n", "line 2: has 5 cells"),
        (f"{HEADER}2026-01-04 07:00:00,9,1,2\n", "--before: .* runs from 2026-01-04T07:00 .* signals 9"),
    ],
)
def test_invalid_event_log(text, message):
    events, detectors = write_logs([])
    events.write_text(text)
    with pytest.raises(InputError, match=message):
        measure_change(events, detectors, *PERIODS)


@pytest.mark.parametrize(
    ("row", "message"),
    [("7,0,1,Advance,", "line 2: Phase 0"), ("7,2,1,Advance,nan", "TravelTime"), ("7,2,1,Ped,", "has no detector")],
)
def test_invalid_detector_table(row, message):
    with pytest.raises(InputError, match=message):
        read_detector_table(write_logs([], f"DeviceId,Phase,Parameter,Function,TravelTime\n{row}\n")[1])


def test_overlapping_periods_and_missing_library(monkeypatch):
    with pytest.raises(InputError, match="overlap"):
        measure_change("a", "b", "2027-01-04/2027-01-11", PERIODS[1])
    monkeypatch.setitem(sys.modules, "atspm", None)
    with pytest.raises(TwinError, match=r"extra \[measure\]"):
        measure_change("a", "b", *PERIODS)


def test_times_become_local_and_the_repeated_hour_is_skipped():
    parse_timestamp = TimestampParser(ZoneInfo("America/Denver"), False).parse_timestamp
    for text in ("2027-01-04T14:00:00.0Z", "1/4/2027 7:00:00 AM", "1799071200000"):
        assert to_datetime(parse_timestamp(text)) == MONDAY
    assert parse_timestamp("2027-11-07 01:30:00") is None


@pytest.mark.shared
def test_real_controller_log():
    directory = SHARED_DATA / "readings" / "hires"
    events, periods = directory / "sample_raw_data_first30min.csv", ("12:00/12:15", "12:15/12:30")
    result = measure_change(events, directory / "sample_config.csv", *(f"2024-04-15T{text}" for text in periods))
    with events.open() as file:  # An independent count for phase 6, whose advance channels are 16 and 17.
        is_green, arrivals = False, []
        for time, _, code, parameter in list(csv.reader(file))[1:]:
            is_green = code == "1" if parameter == "6" and code in ("1", "8", "10") else is_green
            arrivals += [is_green] if code == "82" and parameter in ("16", "17") and time < "2024-04-15 12:15" else []
    row = next(row for row in result.phases if (row.phase, row.measure) == (6, "arrivals_on_green"))
    assert (row.before_count, row.before) == (len(arrivals), pytest.approx(sum(arrivals) / len(arrivals)))
