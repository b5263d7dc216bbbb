"""Files and messages that could be misread silently, or could stop the daemon."""

import csv
import json
import zlib
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from graphtsc.adapters.readers.mapping import PRESETS, FieldMap, load_mapping
from graphtsc.adapters.readers.messages import MessageDecoder, encode_readings
from graphtsc.adapters.readers.recording import Recording
from graphtsc.adapters.readers.writer import write_readings
from graphtsc.adapters.sql import archive, schema
from graphtsc.adapters.sql.database import Database
from graphtsc.networks.errors import InputError
from graphtsc.networks.readings import Reading, Rejection, Rejections
from graphtsc.twin.estimation.frames import FrameAssembler
from graphtsc.twin.estimation.workload import read_frames
from tests.support import run_cli, run_cli_json

START = datetime(2027, 1, 14, 7, tzinfo=UTC)
BERLIN = ZoneInfo("Europe/Berlin")
AUTUMN_TRANSITION = datetime(2026, 10, 25, 1, tzinfo=UTC)


def read_file(content, name="r.csv", mapping=None, zone=None):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Recording(Path(name), mapping, zone)


def read_rows(rows, header="time,detector,count,duration", zone=None, **mapping):
    return read_file("\n".join([header, *rows]), mapping=FieldMap(**mapping) if mapping else None, zone=zone)


def read_back(readings):
    write_readings(Path("r.csv"), readings)
    return Recording(Path("r.csv"), None, None)


def decode_message(message, mapping=None, zone=None):
    return MessageDecoder(mapping, zone).decode_message("topic", json.dumps(message).encode())


def make_readings(detectors="abcdefgh", minute_count=10, start=START):
    return [
        Reading(start + timedelta(minutes=minute), name, 5, 60) for minute in range(minute_count) for name in detectors
    ]


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("time,detector,count,duration (s),occupancy (%),speed (km/h)", "30,300,25,36"),
        ("Time (UTC),Detector,Count [veh/h],Duration [min],Occupancy (0-1),Speed (m/s)", "360,5,0.25,10"),
        ("time,detector,count_vph,duration_min,occupancy %,speed_mps", "360,5,25,10"),
    ],
)
def test_units_in_field_names_apply_to_files_and_messages(header, values):
    row, expected = f"2027-01-14 07:00,a,{values}", [Reading(START, "a", 30, 300, 25, 36)]
    assert list(read_rows([row], header)) == expected
    assert decode_message(dict(zip(header.split(","), row.split(","), strict=True))) == expected


def test_an_unknown_unit_is_refused_and_an_unrelated_column_is_ignored():
    with pytest.raises(InputError, match=r"line 2: 'speed \(knots\)'.*km/h"):
        read_rows(["2027-01-14 07:00,a,1,60,9"], "time,detector,count,duration,speed (knots)")
    recording = read_rows(["2027-01-14 07:00,a,1,60,50"], "time,detector,count,duration,speed_limit")
    assert list(recording) == [Reading(START, "a", 1, 60)]


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([" 06:59-07:00", " 07:00-07:01"], [(6, 59, 60), (7, 0, 60)]),
        (["T07:00-08:00", "T08:00-09:00"], [(7, 0, 3600), (8, 0, 3600)]),
        ([" 23:30-23:45", " 23:45-24:00"], [(23, 30, 900), (23, 45, 900)]),
        ([" 23:30 - 23:45", " 23:45 - 00:00"], [(23, 30, 900), (23, 45, 900)]),
        ([" 08:00:00-08:00:30+01:00"], [(7, 0, 30)]),
        ([" 06:45-07:00", " 07:00-07:00"], [(13, 45, 900), (14, 0, 900)]),
        ([" 06:45:00-07:00", " 07:00:00-07:00"], [(13, 45, 900), (14, 0, 900)]),
    ],
)
def test_a_time_range_is_distinguished_from_a_utc_offset(times, expected):
    recording = read_rows([f"2027-01-14{time},a,1" for time in times], "time,detector,count")
    assert [(*r.time.astimezone(UTC).timetuple()[3:5], r.duration_s) for r in recording] == expected


@pytest.mark.parametrize(
    ("time", "reason"),
    [
        ("2027-01-14T23:45:00-24:00", "unreadable time"),
        ("2027-01-14 23:45:00+99:00", "unreadable time"),
        ("2027-01-14T23:45:00+23:59", "unreadable time"),
        ("2027-01-14 06:45-07:00", "ambiguous time"),
        ("27-01-14 07:00", "ambiguous time"),
        ("270114 07:00", "ambiguous time"),
    ],
)
def test_a_message_with_an_impossible_or_ambiguous_time_is_rejected(time, reason):
    assert decode_message({"time": time, "detector": "a", "count": 1})[0].reason == reason


@pytest.mark.parametrize("time", ["2027011407", "202701140700", "20270114070000", "1799910000", "1799910000000"])
def test_compact_dates_are_distinguished_from_unix_times(time):
    assert [reading.time for reading in read_rows([f"{time},a,1,60"])] == [START]


def test_a_two_digit_year_that_could_come_first_needs_a_format():
    with pytest.raises(InputError, match=r"line 2: '27-01-14 07:00'.*time_format"):
        read_rows(["27-01-14 07:00,a,1,60"])
    assert next(iter(read_rows(["27-01-14 07:00,a,1,60"], time_format="%y-%m-%d %H:%M"))).time == START
    assert next(iter(read_rows(["14-01-27 07:00,a,1,60"], day_first=True))).time == START


@given(
    transition=st.sampled_from([AUTUMN_TRANSITION, datetime(2027, 3, 28, 1, tzinfo=UTC)]),
    duration_s=st.sampled_from([70, 420, 900, 1800, 3600]),
    style=st.sampled_from(["start", "end", "end with the old offset", "both"]),
    direction=st.sampled_from([1, -1]),
)
def test_local_times_survive_a_daylight_saving_transition(transition, duration_s, style, direction):
    def format_local(time, shift_s=0):
        return (time + (time - timedelta(seconds=shift_s)).astimezone(BERLIN).utcoffset()).strftime("%F %T")

    step, step_count = timedelta(seconds=duration_s), 10_800 // duration_s
    starts = [transition + index * step for index in range(-step_count, step_count)]
    mapping = FieldMap(time_is_end=style.startswith("end"), end="end" * (style == "both"), interval_s=duration_s)
    messages = [
        {"time": format_local(start + step * mapping.time_is_end, "old" in style), "end": format_local(start + step)}
        | {"detector": "a", "count": index}
        for index, start in enumerate(starts)
    ][::direction]
    expected = [(start.timestamp(), index, duration_s) for index, start in enumerate(starts)]
    for readings in (
        read_file(json.dumps(messages), "r.json", mapping, BERLIN),
        decode_message(messages, mapping, BERLIN)[::direction],
    ):
        assert [(r.time.timestamp(), r.vehicles, r.duration_s) for r in readings] == expected


def test_a_duplicate_in_the_repeated_hour_stays_a_duplicate():
    rows = [f"2026-10-25 {time},a,1,60" for time in ("01:59", "02:00", "02:01", "02:01", "02:02")]
    recording = read_rows(rows, zone=BERLIN)
    assert (recording.end_s - recording.begin_s, recording.rejections.counts) == (240, {"duplicate": 1})


@pytest.mark.parametrize(
    "times",
    [
        {"dateObserved": "2027-01-14T07:00:00/2027-01-14T07:05:00"},
        {"dateObservedFrom": "2027-01-14T07:00:00", "dateObservedTo": {"value": "2027-01-14T07:05:00"}},
        {
            "dateObserved": "2027-01-14T07:05:02Z",
            "dateObservedFrom": "2027-01-14T07:00:00Z",
            "dateObservedTo": "2027-01-14T07:05:00Z",
        },
    ],
)
def test_fiware_times_are_utc_intervals(times):
    entity, expected = {"id": "a", "intensity": 9} | times, [Reading(START, "a", 9, 300)]
    assert decode_message(entity, PRESETS["fiware"], BERLIN) == expected
    assert list(read_file(json.dumps(entity), "r.json", zone=BERLIN)) == expected


@pytest.mark.parametrize("direction", [1, -1])
def test_events_with_one_timestamp_keep_their_order(direction):
    events = [("10", 82), ("10", 81), ("30", 82), ("36", 81), ("36", 82), ("42", 81)][::direction]
    rows = [f"2027-01-14 07:00:{second},9,{code},4" for second, code in events]
    assert list(read_rows(rows, "TimeStamp,DeviceId,EventId,Parameter")) == [Reading(START, "9:4", 3, 60, 20)]


@pytest.mark.parametrize("offset", [timedelta(days=-365), timedelta(minutes=-10), timedelta(days=1)])
def test_the_other_detectors_decide_the_period(offset):
    recording = read_back(make_readings("a", start=START + offset) + make_readings("bcdefgh"))
    assert (list(recording), recording.rejections.counts) == (make_readings("bcdefgh"), {"wrong clock": 10})
    assert (recording.begin_s, recording.end_s) == (START.timestamp(), START.timestamp() + 600)
    assert recording.rejections.first_detail.startswith("'a' may have a wrong clock")


def test_detectors_surveyed_on_different_days_are_all_used():
    days = [make_readings(name, start=START + timedelta(days=day)) for day, name in enumerate(["a", "bc", "d", "e"])]
    recording = read_back(reading for day in days for reading in day)
    assert (
        sum(frame.counts.tolist().count(5) for frame in read_frames(recording, FrameAssembler(bool, 120, Rejections())))
        == 50
    )


def test_conflicting_counts_are_named_and_neither_is_used():
    readings = make_readings()
    recording = read_back([*readings, readings[0]._replace(vehicles=20), readings[1]])
    assert (list(recording), recording.rejections.counts) == (
        readings[1:],
        {"conflicting duplicate": 2, "duplicate": 1},
    )
    with pytest.raises(InputError, match=r"r.csv: .*'a' at 2027-01-14T07:00.* conflicting counts, 5 and 20"):
        read_back(readings + [reading._replace(vehicles=20) for reading in readings])


@given(st.lists(st.tuples(st.integers(0, 90), st.sampled_from("abcde"), st.sampled_from([60, 300])), min_size=1))
def test_the_assembler_accepts_exactly_the_readings_that_check_counts(rows):
    recording = read_back(Reading(START + timedelta(minutes=5 * index), name, 5, s) for index, name, s in rows)
    assembler = FrameAssembler(bool, 120, rejections := Rejections())
    vehicle_count = sum(frame.counts[frame.counts > 0].sum() for frame in read_frames(recording, assembler))
    assert (assembler.accepted, rejections.counts) == (recording.reading_count, {})
    assert vehicle_count == pytest.approx(5 * recording.reading_count)
    assert recording.reading_count + recording.rejections.counts.total() == len(rows)


def test_hourly_rates_become_counts_with_given_or_inferred_durations():
    rows = ["2027-01-14 07:00,a,660", "2027-01-14 07:05,a,120"]
    for mapping in ({}, {"interval_s": 300}):
        assert [r.vehicles for r in read_rows(rows, "time,detector,count", count_unit="veh/h", **mapping)] == [55, 10]
    message = {"time": "2027-01-14 07:00", "detector": "a", "count": 660}
    assert "needs a duration" in decode_message(message, FieldMap(count_unit="veh/h"))[0].detail


def test_check_refuses_hourly_rates_taken_as_counts_and_warns_of_one_faulty_detector(grid_config):
    readings = make_readings(["A1-B1_0", "A1-B1_1", "A1-B1_2"])
    arguments = "check", "--network", grid_config.with_name("town.net.xml"), "--readings", "r.csv"
    write_readings(Path("r.csv"), [reading._replace(vehicles=150) for reading in readings])
    assert "9,000 veh/h, which cannot be one lane's count" in run_cli(*arguments, status=2).stderr
    write_readings(Path("r.csv"), [readings[0]._replace(vehicles=900), *readings[1:], readings[-1]])
    result = run_cli_json(*arguments)["readings"]
    assert (result["rows"], result["rejected"], len(result["warnings"])) == (30, {"duplicate": 1}, 1)


OBJECT = '{"time": "2027-01-14T07:00Z", "detector": "%s", "count": 5, "duration": 60}'
NESTED_XML = '<data><interval begin="0" end="60">%s<edgeRelation from="a" to="b" count="1"/>%s</interval></data>'
REFUSED_FILES = {
    "no-header.csv": ("Main St;59;2027-01-14 07:00\nMain St;60;2027-01-14 07:05", "header row is missing"),
    "latin.csv": (b"time,detector,count\n2027-01-14 07:00,M\xfchle,1", "line 2, character 19: the byte 0xFC"),
    "latin.json": (b'[\n{"detector": "\xe4"}]', "line 2, character 15: the byte 0xE4"),
    "truncated.json": (OBJECT % "a" + '\n{"time"', "line 2: not valid JSON"),
    "large-object.jsonl": (OBJECT % ("a" * 4_100_000), "longer than 4,000,000 characters"),
    "objects.jsonl": ('{"a":' * 500_000, "nested more than 8 deep"),
    "nan.json": ('{"count": NaN}', "line 1: not valid JSON.*write null"),
    "long-integer.json": ('{"count": ' + "9" * 5000 + "}", "line 1: not valid JSON"),
    "large-object.json": (OBJECT % ("a" * 4_100_000), "larger than 4,000,000 bytes"),
    "lists.json": ("[" * 100_000, "nested more than 8 deep"),
    "objects.json": ('{"a":' * 100_000, "nested more than 8 deep"),
    "nine-levels.json": (OBJECT[:-1] % "a" + ', "x": ' + "[" * 8 + "]" * 8 + "}", "nested more than 8 deep"),
    "nine-levels.xml": (NESTED_XML % ("<x>" * 6, "</x>" * 6), "nested more than 8 deep"),
    "wide.csv": (",".join(f"c{index}" for index in range(60_000)), "has no column 'time'"),
}


@pytest.mark.parametrize("name", REFUSED_FILES)
def test_a_refused_file_is_named_with_the_position_and_cause(name):
    content, cause = REFUSED_FILES[name]
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_file(content, name)


def test_eight_levels_of_nesting_are_read():
    assert read_file(OBJECT[:-1] % "a" + ', "x": ' + "[" * 7 + "]" * 7 + "}", "r.json").reading_count == 1
    assert read_file(NESTED_XML % ("<x>" * 5, "</x>" * 5), "r.xml").reading_count == 1


def test_the_detector_limit_applies_to_files(monkeypatch):
    monkeypatch.setattr("graphtsc.adapters.readers.row_loader.MAX_DETECTORS", 7)
    assert len(read_back(make_readings("abcdefg")).detectors) == 7
    with pytest.raises(InputError, match="line 9: has more than 7 detectors"):
        read_back(make_readings())


def test_a_table_of_60000_columns_is_read():
    header = "time,duration," + ",".join(f"{'count' if index % 6 == 0 else 'x'}{index}" for index in range(60_000))
    recording = read_rows(["2027-01-14 07:00,60" + ",1" * 60_000], header, columns={"count": r"count(?P<detector>\d+)"})
    assert recording.reading_count == 10_000


@pytest.mark.parametrize(
    "text",
    ["x = " + "[" * 5000, "x = " + "{a=" * 5000, "preset" + ".a" * 5000 + " = 1", f"extract.a = '{'(' * 5000}'"],
    ids=["lists", "tables", "keys", "pattern"],
)
def test_a_deeply_nested_mapping_is_refused(text):
    Path("m.toml").write_text(text)
    with pytest.raises(InputError, match=r"m\.toml: .*nested too deep"):
        load_mapping("m.toml")


@pytest.mark.parametrize("template", ["%s%s", "%s\n%s\n", "[%s,\n%s]", "[%s]\n%s", '\ufeff{"data": [%s, %s]}'])
@pytest.mark.parametrize("name", ["r.json", "r.jsonl"])
@pytest.mark.parametrize("indent", [None, 0, 2])
def test_json_objects_are_read_in_any_arrangement(template, name, indent):
    objects = tuple(json.dumps(json.loads(OBJECT % detector), indent=indent) for detector in "ab")
    assert list(read_file(template % objects, name)) == make_readings("ab", 1)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("index", range(4))
@pytest.mark.parametrize(
    "line",
    ['{"time": "2027', '{"time":', '{"count": 5,', '5, "duration": 60}', "2027-01-14 up", '{"a": %s}' % ("9" * 5000)],
    ids=range(6),
)
def test_a_malformed_json_line_is_rejected_with_its_number_and_the_others_are_read(line, index, line_end):
    lines = [OBJECT % name for name in "abc"]
    lines.insert(index, line)
    recording = read_file(line_end.join(lines), "r.jsonl")
    assert (list(recording), recording.rejections.counts) == (make_readings("abc", 1), {"not JSON": 1})
    assert recording.rejections.first_detail.startswith(f"r.jsonl, line {index + 1}: ")


def test_nan_is_a_missing_value_in_json_lines_and_messages():
    message = json.loads(OBJECT % "a") | {"speed": float("nan")}
    messages = [message, message | {"detector": "b", "count": float("nan")}]
    expected = [Reading(START, "a", 5, 60), Reading(START, "b", None, 60)]
    assert list(read_file("\n".join(map(json.dumps, messages)), "r.ndjson")) == expected
    assert decode_message(messages) == expected


@pytest.mark.parametrize("name", ["r.json", "r.jsonl"])
def test_a_list_may_exceed_the_size_limit_of_an_object(name):
    objects = (OBJECT[:-1] % index + f', "note": "{"x" * 100_000}"}}' for index in range(50))
    assert read_file(f"[{','.join(objects)}]", name).reading_count == 50


def test_written_names_are_not_formulas_and_read_back_unchanged():
    names = sorted(['=HYPERLINK("x","y")', "+1", "-12#0_1", "@a", "'=a", "''-a", "'s-Gravenweg", "a=b"])
    assert list(read_back(make_readings(names, 1))) == make_readings(names, 1)
    assert not [row for row in csv.reader(Path("r.csv").read_text().splitlines()) if row[1][0] in "=+-@"]


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    with Database(str(tmp_path_factory.mktemp("archive") / "log.db"), create=True) as database:
        yield database


ANY_VALUE = st.recursive(
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers()
    | st.text(st.characters(exclude_categories=()))
    | st.sampled_from(["\ud800", "a\udc00", "a\0", 10**400, "9" * 5000, "1e999", "\u0663", "\u00b2"]),
    lambda values: st.lists(values) | st.dictionaries(st.sampled_from(["value", "\udc00"]), values),
    max_leaves=3,
)
ANY_TIME = st.builds(
    "{}{}{}".format,
    st.sampled_from(["2027-01-14", "14.1.2027", "0001-01-01", "1990-01-01", "2199-12-31", "9999-12-31", "2026-10-25"]),
    st.sampled_from([" 23:45", "T23:45:00", " 24:00", " 02:30", "T00:00", " 1e999h"]),
    st.sampled_from(["", "Z", "-24:00", "+24:00", "+14:00", "-23:59", "+99:99", " UTC+25", "/9999-12-31", "\0"]),
)
VALID_MESSAGE = {"time": "2027-01-14T07:00Z", "detector": "a", "count": 1, "duration": 60}
ANY_MESSAGE = st.builds(
    lambda time, fields: VALID_MESSAGE | {"time": time} | fields,
    ANY_TIME,
    st.dictionaries(
        st.sampled_from([*VALID_MESSAGE, "occupancy", "speed", "end", "speed (\ud800)"]), ANY_VALUE, max_size=2
    ),
)


@settings(max_examples=150)
@given(
    messages=st.lists(ANY_MESSAGE, max_size=4),
    mapping=st.sampled_from([None, FieldMap(time_is_end=True, end="end", count_unit="veh/h")]),
    zone=st.sampled_from([None, BERLIN]),
)
@example(messages=[VALID_MESSAGE | {"time": "2027-01-14 23:45-24:00"}], mapping=None, zone=None)
@example(messages=[VALID_MESSAGE | {"time": "2027-01-14 23:45:00-24:00"}], mapping=None, zone=None)
def test_no_message_stops_the_decoder_the_archive_or_the_assembler(database, messages, mapping, zone):
    items = decode_message([VALID_MESSAGE, *messages], mapping, zone)
    readings = [item for item in items if isinstance(item, Reading)]
    assert len(items) == 1 + len(messages)
    archive.prune_readings(database, "fuzz", -1)
    archive.store_readings(database, "fuzz", readings)
    (batch,) = archive.read_batches(database, "fuzz", None, None)
    assert encode_readings(batch) == encode_readings(readings)
    assert archive.get_latest_time(database, "fuzz").timestamp() in [reading.time.timestamp() for reading in readings]
    assembler = FrameAssembler(bool, 120, rejections := Rejections())
    assembler.add_readings(batch)
    assert all(frame.time_s > 0 for frame in [*assembler.pop_frames(), *assembler.pop_frames(flush=True)])
    assembler.reject_remaining()
    details = [item.detail for item in items if isinstance(item, Rejection)]
    assert all(detail.isprintable() for detail in [*details, rejections.first_detail])  # The log can store it.


@pytest.mark.parametrize("detectors", ["a", "ab", "abcdefgh"])
def test_a_stored_reading_from_2099_does_not_move_the_latest_time(database, detectors):
    burst = make_readings("a", 60 if len(detectors) > 1 else 1, START.replace(year=2099))
    for reading in make_readings(detectors) + burst:
        archive.store_readings(database, detectors, [reading])
    assert START + timedelta(minutes=8) <= archive.get_latest_time(database, detectors) <= START + timedelta(minutes=9)


def test_invalid_stored_batches_are_skipped(database):
    archive.store_readings(database, "old", make_readings("a", 1))
    rows = json.loads(encode_readings(make_readings("bcd", 1)))
    rows[0]["time"], rows[1]["time"] = "2027-01-14T23:45:00-24:00", "2027-01-14T23:30:00-23:45"
    with database.begin() as connection:
        values = {"site": "old", "count": 3} | dict.fromkeys(["received_at", "first_time", "last_time"], START)
        for content in (zlib.compress(json.dumps(rows).encode()), b"damaged"):
            connection.execute(schema.readings.insert(), values | {"content": content})
    assert archive.get_latest_time(database, "old") == START
    run_cli("readings", "--out", "r.csv", "--site", "old", "--db", database.file)
    assert list(Recording(Path("r.csv"), None, None)) == make_readings("ad", 1)
