import gzip
import json
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphtsc.adapters.readers.mapping import PRESETS, load_mapping
from graphtsc.adapters.readers.messages import MessageDecoder, encode_readings
from graphtsc.adapters.readers.recording import Recording
from graphtsc.networks.errors import InputError
from graphtsc.networks.readings import Reading, Rejection
from tests.support import SHARED_DATA

CLEAN = """time,detector,count,occupancy,speed
2027-01-14T07:00:00,a,3,12.5,31.5
2027-01-14T07:00:00,b,,,
2027-01-14T07:01:00,a,0,0,
2027-01-14T07:01:00,b,5,40,20
"""
HEADER, *ROWS = CLEAN.splitlines()
MAPPINGS = Path(__file__).parents[2] / "docs" / "mappings"


def read_recording(text, name="r.csv", mapping=None, zone=None, interval_s=None):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return Recording(Path(name), mapping, zone, interval_s)


def get_minute_time(minute):
    return datetime(2027, 1, 14, 7, minute, tzinfo=UTC)


EXPECTED = [
    Reading(get_minute_time(0), "a", 3, 60, 12.5, 31.5),
    Reading(get_minute_time(0), "b", None, 60),
    Reading(get_minute_time(1), "a", 0, 60, 0),
    Reading(get_minute_time(1), "b", 5, 60, 40, 20),
]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".5", ",5"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(HEADER, HEADER.upper()),
        "Loop counts, January\n\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
        "\n".join([HEADER, *ROWS[::-1]]),
        "\n".join([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
        *(
            CLEAN.replace("2027-01-14T", day)
            for day in ("14.01.2027 ", "14/01/2027 ", "1/14/27 ", "2027/01/14 ", "14 Jan 2027 ")
        ),
        CLEAN.replace("T07", "T08").replace(":00,", ":00+01:00,"),
        CLEAN.replace("T07", " 08").replace(":00,", ":00 UTC+1,"),
    ],
)
def test_csv_dialects_and_date_formats_give_the_same_readings(text):
    recording = read_recording(text)
    assert (list(recording), recording.rejections.counts) == (EXPECTED, {})


def test_gzip_json_and_json_lines_are_read():
    assert list(read_recording(gzip.compress(CLEAN.encode()), "r.csv.gz")) == EXPECTED
    assert list(read_recording(encode_readings(EXPECTED), "r.json")) == EXPECTED
    assert (
        list(read_recording("\n".join(map(json.dumps, json.loads(encode_readings(EXPECTED)))), "r.jsonl")) == EXPECTED
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("2027-01-14T", "04/01/2027 "), "line 2.*day or its month first"),
        (CLEAN.replace(",3,", ',"1,234",'), "line 2.*may be in thousands"),
        (CLEAN.replace("count", "volume"), "line 1: has no column 'count'"),
        (CLEAN.replace("speed", "Count"), "'count' is there twice"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("", "is empty"),
        (HEADER, "no usable readings"),
        ("\n".join([HEADER, *ROWS[:2]]), "--interval"),
    ],
)
def test_an_ambiguous_or_incomplete_file_is_refused_with_its_cause(text, message):
    with pytest.raises(InputError, match=f"r.csv.*{message}"):
        read_recording(text)


@pytest.mark.parametrize("count", ["1 204", "1\u00a0204", "1'204"])
def test_a_space_or_apostrophe_separates_thousands(count):
    assert next(iter(read_recording(CLEAN.replace(",3,", f",{count},")))).vehicles == 1204


def test_one_unambiguous_date_determines_the_date_order():
    times = [
        reading.time
        for reading in read_recording("time,detector,count,duration\n04/01/2027 07:00,a,1,60\n14/01/2027 07:00,a,1,60")
    ]
    assert times == [get_minute_time(0).replace(day=4), get_minute_time(0)]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("soon,a,1,,", "unreadable time"),
        ("07:02,a,1,,", "unreadable time"),
        ("2027-01-14T07:02:00,a,-1,,", "value out of range"),
        ("2027-01-14T07:02:00,a,inf,,", "value out of range"),
        ("2027-01-14T07:02:00,a,many,,", "unreadable number"),
        ("2027-01-14T07:02:00,,1,,", "missing field"),
        ('2027-01-14T07:02:00,"a,1,,', "wrong number of cells"),
        ("2027-01-14T07:02:00,a,1,12,5,30", "wrong number of cells"),
    ],
)
def test_a_bad_row_is_rejected_with_its_line_and_the_others_are_read(row, reason):
    recording = read_recording("\n".join([HEADER, row, *ROWS]))
    assert (list(recording), recording.rejections.counts) == (EXPECTED, {reason: 1})
    assert recording.rejections.first_detail.startswith("r.csv, line 2")


@pytest.mark.parametrize("step", [1, -1])
def test_the_repeated_autumn_hour_is_resolved_in_either_row_order(step):
    rows = [f"2026-10-25 {hour}:00,a,{count}" for count, hour in enumerate(["01", "02", "02", "03"])][::step]
    readings = list(read_recording("\n".join(["time,detector,count", *rows]), zone=ZoneInfo("Europe/Berlin")))
    assert [(r.time.astimezone(UTC).hour, r.vehicles, r.duration_s) for r in readings] == [
        ((23 + n) % 24, n, 3600) for n in range(4)
    ]


def test_sumo_formats_are_recognised_by_their_fields():
    loops = (
        '<detector><interval begin="60.00" end="120.00" id="a" nVehContrib="4" occupancy="9" speed="10"/></detector>'
    )
    turns = '<data><interval begin="0" end="300"><edgeRelation from="a" to="b" count="24"/></interval></data>'
    flows = "Detector;Time;qPKW;qLKW;vPKW;vLKW\na;0;10;2;0;0\na;5;7;0;45;40\n"
    assert [r[1:] for r in read_recording(loops, "l.xml")] == [("a", 4, 60, 9, 36)]
    assert [r[1:4] for r in read_recording(turns, "t.xml")] == [("a>b", 24, 300)]
    assert [r[1:] for r in read_recording(flows)] == [("a", 12, 300, None, None), ("a", 7, 300, None, 45)]


def test_an_event_log_is_aggregated_into_minutes():
    events = [("00:10", 82), ("00:16", 81), ("00:20", 1), ("00:50", 82), ("00:57", 82), ("01:15", 81), ("02:05", 84)]
    log = "TimeStamp,DeviceId,EventId,Parameter\n" + "".join(
        f"2027-01-14 07:{t},9,{code},4\n" for t, code in events[::-1]
    )
    assert [r[1:5] for r in read_recording(log)] == [
        ("9:4", 3, 60, pytest.approx(16 / 0.6)),
        ("9:4", 0, 60, 25),
        ("9:4", None, 60, None),
    ]


def test_the_documented_mappings_read_wide_tables():
    by_detector = "Datum;Uhrzeit;Bezeichnung;Intervall;D1Z;D1B;D2Z;D2B\n14.01.2027;08:00;A 5;1;3;10;;\n"
    readings = list(
        read_recording(
            by_detector, mapping=load_mapping(str(MAPPINGS / "darmstadt.toml")), zone=ZoneInfo("Europe/Berlin")
        )
    )
    assert readings == [Reading(get_minute_time(0), "D1", 3, 60, 10), Reading(get_minute_time(0), "D2", None, 60)]
    by_hour = "data;codice_spira;07:00-08:00;08:00-09:00;edge_id\n04/01/2027;x 1;100;200;e\n"
    readings = list(read_recording(by_hour, mapping=load_mapping(str(MAPPINGS / "bologna.toml"))))
    assert [(r.time.day, r.time.hour, *r[1:4]) for r in readings] == [
        (4, 7, "e@x 1", 100, 3600),
        (4, 8, "e@x 1", 200, 3600),
    ]


def test_fiware_and_sensorthings_messages_are_decoded():
    interval = "2027-01-14T07:00:00Z/2027-01-14T07:05:00Z"
    entity = {
        "id": "a",
        "dateObserved": {"value": interval},
        "intensity": {"type": "Number", "value": 9},
        "occupancy": 0.25,
    }
    assert MessageDecoder(PRESETS["fiware"], None).decode_message("t", json.dumps({"data": [entity]}).encode()) == [
        Reading(get_minute_time(0), "a", 9, 300, 25)
    ]
    decoder = MessageDecoder(PRESETS["sensorthings"].model_copy(update={"names": {"17": "a"}}), None)
    observation = json.dumps({"phenomenonTime": interval, "result": 9}).encode()
    assert decoder.decode_message("v1.1/Datastreams(17)/Observations", observation) == [
        Reading(get_minute_time(0), "a", 9, 300)
    ]


def test_ntcip_fault_codes_are_no_data():
    assert next(iter(read_recording(CLEAN.replace("12.5", "213"))))[2:5] == (None, 60, None)


VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text() | st.just(get_minute_time(0).isoformat()),
    st.lists,
    max_leaves=3,
)


@given(
    st.binary()
    | st.dictionaries(st.sampled_from([*HEADER.split(","), "duration"]), VALUES, min_size=3).map(
        lambda d: json.dumps(d).encode()
    )
)
def test_any_message_gives_readings_or_rejections(payload):
    assert all(
        isinstance(item, Reading | Rejection) for item in MessageDecoder(None, None).decode_message("t", payload)
    )


@pytest.mark.parametrize(
    ("payload", "reason"),
    [(b"[" * 100_000, "not JSON"), (b" " * 5_000_000, "message too large"), (b"[1]", "not a reading")],
    ids=["deep", "long", "not an object"],
)
def test_a_message_beyond_the_limits_is_rejected(payload, reason):
    assert [item.reason for item in MessageDecoder(None, None).decode_message("t", payload)] == [reason]


@pytest.mark.shared
def test_the_total_counts_of_published_files_are_preserved():
    log = SHARED_DATA / "readings/hires/sample_raw_data_first30min.csv"
    assert sum(r.vehicles for r in Recording(log, None, None)) == sum(
        line.split(",")[2] == "82" for line in log.read_text().splitlines()
    )
    table = SHARED_DATA / "readings/darmstadt/A5_first21rows.csv"
    cells = [cell for line in table.read_text().splitlines()[1:] for cell in line.split(";")[4::2]]
    readings = Recording(table, load_mapping(str(MAPPINGS / "darmstadt.toml")), None)
    assert sum(r.vehicles or 0 for r in readings) == sum(int(cell) for cell in cells if cell)
