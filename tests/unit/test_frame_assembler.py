from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from graphtsc.networks.readings import Reading, Rejections
from graphtsc.twin.estimation.frames import FrameAssembler

START = datetime(2027, 1, 4, 23, 50, tzinfo=UTC)
NAMES = "abcdefgh"


def generate_readings(minute_count=20, step_s=60, has_duration=True, first_minute=0, names=NAMES):
    return [
        Reading(START + timedelta(seconds=s), name, (s // 60 + number) * step_s / 60, step_s if has_duration else None)
        for s in range(60 * first_minute, 60 * (first_minute + minute_count), step_s)
        for number, name in enumerate(names)
    ]


def assemble_frames(readings, names=NAMES, flush=True):
    """The counts of every frame by minute, the rejection counts by reason, and the frames."""
    assembler, frames = FrameAssembler(names.__contains__, 120, rejections := Rejections()), []
    for reading in readings:
        assembler.add_readings([reading])
        frames += assembler.pop_frames()
    if flush:
        frames += assembler.pop_frames(flush=True)
        assembler.reject_remaining()
        assert assembler.accepted + rejections.counts.total() == len(readings)
    counts = {}
    for frame in frames:
        by_name = dict(zip(assembler.names, frame.counts.round(6).tolist(), strict=False))
        counts[(frame.time_s - START.timestamp()) / 60] = [by_name.get(name) for name in names]
    return counts, rejections.counts, frames


def get_expected_counts(names, minute_count=20):
    return {minute: [minute + number for number in range(len(names))] for minute in range(minute_count)}


CLEAN = get_expected_counts(NAMES)


@given(step_s=st.sampled_from([10, 20, 60]), has_duration=st.booleans())
def test_any_interval_gives_the_same_frames_across_midnight(step_s, has_duration):
    assert assemble_frames(generate_readings(20, step_s, has_duration))[:2] == (CLEAN, {})


@pytest.mark.parametrize("hour_count", [2, 4])
def test_a_long_interval_is_distributed_over_its_ticks(hour_count):
    counts, rejected, _ = assemble_frames(generate_readings(60 * hour_count, 3600, has_duration=False))
    assert (len(counts), counts[0], counts[119][0], rejected) == (60 * hour_count, list(range(8)), 60, {})


@given(seed=st.integers(0, 10**6), has_duration=st.booleans())
def test_duplicates_and_reordering_do_not_change_the_frames(seed, has_duration):
    rng, readings = np.random.default_rng(seed), generate_readings(has_duration=has_duration)
    readings += [readings[index] for index in rng.integers(len(readings), size=9)]
    readings.sort(key=lambda reading: reading.time.timestamp() + rng.uniform(0, 100))
    counts, rejected, _ = assemble_frames(readings)
    assert (counts, rejected.total()) == (CLEAN, 9)


@given(
    index=st.integers(0, 24) | st.integers(0, 160),
    days=st.sampled_from([-9000, -1, -0.05, 0.05, 1, 3650]),
    has_duration=st.booleans(),
    names=st.sampled_from([NAMES, "abc", "ab", "a"]),
)
@example(index=0, days=0.05, has_duration=False, names=NAMES)
@example(index=11, days=-1, has_duration=False, names=NAMES)
@example(index=0, days=-1, has_duration=True, names=NAMES)
@example(index=0, days=-1, has_duration=True, names="a")
def test_one_wrong_timestamp_is_rejected_and_changes_no_frame(index, days, has_duration, names):
    readings = generate_readings(has_duration=has_duration, names=names)
    # With fewer than three detectors, a wrong last timestamp also withholds the last frames.
    index = min(index, len(readings) - (len(names) if len(names) < 3 else 0))
    readings.insert(index, Reading(START + timedelta(days=days), names[-1], 99, readings[0].duration_s))
    counts, rejected, _ = assemble_frames(readings, names)
    assert (counts, rejected.total()) == (get_expected_counts(names), 1)


@given(index=st.integers(0, 40), minutes=st.integers(-15, -2), has_duration=st.booleans())
def test_a_timestamp_shortly_before_the_stream_is_not_its_first_frame(index, minutes, has_duration):
    readings = generate_readings(has_duration=has_duration)
    readings.insert(index, readings[2]._replace(time=START + timedelta(minutes=minutes), vehicles=99))
    counts, rejected, _ = assemble_frames(readings)
    assert (counts, rejected.total()) == (CLEAN, 1)


@pytest.mark.parametrize("days", [-1, 0.05, 1])
@pytest.mark.parametrize("has_duration", [True, False])
def test_a_first_message_with_a_wrong_timestamp_is_rejected_without_a_flush(days, has_duration):
    readings = generate_readings(has_duration=has_duration)
    message = [reading._replace(time=START + timedelta(days=days)) for reading in readings[:8]]
    counts, rejected, _ = assemble_frames(message + readings, flush=False)
    assert (counts, rejected.total()) == (CLEAN, 8)


@pytest.mark.parametrize("offset_s", [20, 30])
@pytest.mark.parametrize("minute", [0, 8])
def test_a_timestamp_within_an_interval_does_not_shorten_the_inferred_interval(offset_s, minute):
    readings = generate_readings(has_duration=False)
    readings.insert(8 * minute + 8, Reading(START + timedelta(minutes=minute, seconds=offset_s), "c", 99))
    assert assemble_frames(readings)[0][12] == CLEAN[12]


@pytest.mark.parametrize("names", ["ab", "abc"])
@pytest.mark.parametrize("outage_minutes", [0, 300])
def test_the_last_working_detector_of_a_small_site_advances_the_stream(names, outage_minutes):
    later = generate_readings(40, first_minute=5 + outage_minutes, names="a")
    counts, rejected, _ = assemble_frames(generate_readings(5, names=names) + later, names, flush=False)
    minutes = range(5 + outage_minutes, 42 + outage_minutes)
    assert ([counts[minute][0] for minute in minutes], rejected) == (list(minutes), {})


def test_a_small_site_returns_to_its_time_after_a_burst_from_a_wrong_clock():
    before, after = generate_readings(10, names="ab"), generate_readings(10, first_minute=10, names="ab")
    counts, _, frames = assemble_frames(before + make_burst(timedelta(days=1)) + after, "ab")
    assert (counts[12], frames[-1].time_s) == ([12, 13], after[-1].time.timestamp())


def test_a_silent_detector_gives_nan_and_blocks_no_frame():
    counts, rejected, _ = assemble_frames(
        [r for r in generate_readings() if r.detector != "a" or not 5 <= r.vehicles < 12]
    )
    assert np.isnan(counts[8][0]) and counts[8][1:] == CLEAN[8][1:]
    assert (counts[15], rejected) == (CLEAN[15], {})


def test_a_short_gap_gives_empty_frames_and_a_long_gap_restarts_the_stream():
    counts, rejected, frames = assemble_frames(
        generate_readings(5) + generate_readings(5, first_minute=10) + generate_readings(5, first_minute=300)
    )
    assert (list(counts), rejected) == ([*range(15), *range(300, 305)], {})
    assert [index for index, frame in enumerate(frames) if frame.after_gap] == [0, 15]


def make_burst(offset, detector="a"):
    return [Reading(START + offset + timedelta(minutes=minute), detector, 99, 60) for minute in range(60)]


@pytest.mark.parametrize("days", [1, -1, 26_000])
@pytest.mark.parametrize("detectors", ["a", "ab"])
def test_a_burst_from_a_few_wrong_clocks_does_not_move_the_stream_clock(days, detectors):
    burst = [reading for name in detectors for reading in make_burst(timedelta(days=days), name)]
    counts, rejected, _ = assemble_frames(generate_readings(10) + burst + generate_readings(10, first_minute=10))
    assert (counts, rejected.total()) == (CLEAN, len(burst))


def test_a_wrong_clock_that_reports_first_is_outvoted():
    counts, _, frames = assemble_frames(make_burst(timedelta(days=1)) + generate_readings())
    assert {minute: counts[minute] for minute in range(1, 20)} == {minute: CLEAN[minute] for minute in range(1, 20)}
    assert sum(frame.after_gap for frame in frames) == 2


def test_the_stream_continues_when_most_detectors_stop_reporting():
    counts, rejected, _ = assemble_frames(
        generate_readings(5) + [r for r in generate_readings(40, first_minute=5) if r.detector in "abc"]
    )
    assert (list(counts), counts[44][:3], rejected) == (list(range(45)), [44, 45, 46], {})


def test_a_conflicting_duplicate_is_not_counted_as_a_duplicate():
    readings = generate_readings()
    readings.insert(3, readings[2]._replace(vehicles=99))
    assert assemble_frames(readings)[:2] == (CLEAN, {"conflicting duplicate": 1})


def test_unknown_detectors_are_counted():
    assert assemble_frames([*generate_readings(), Reading(START, "z", 1, 60)])[:2] == (CLEAN, {"unknown detector": 1})
