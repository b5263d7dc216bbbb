from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphtsc.adapters.event_logs.times import BIN_MS, BINS_PER_DAY, to_datetime
from graphtsc.networks.errors import InputError
from graphtsc.twin.field.event_recorder import DetectorChannel
from graphtsc.twin.studies.measurement.findings import build_tables, decide_verdict
from graphtsc.twin.studies.measurement.matching import pair_bins, parse_period
from graphtsc.twin.studies.measurement.series import find_detector_failures
from graphtsc.twin.studies.measurement.statistics import estimate_change

BINS = st.sets(st.builds(lambda day, slot: day * BINS_PER_DAY + slot, st.integers(0, 20), st.integers(0, 3)))
OFFSET_BINS = 30 * BINS_PER_DAY


def get_weekday(index):
    return to_datetime(index * BIN_MS).weekday()


@given(BINS, BINS)
def test_pairs_are_like_and_disjoint_and_no_like_bins_remain(before, after):
    def are_like(first, second):
        days = get_weekday(first), get_weekday(second)
        return (first - second) % BINS_PER_DAY == 0 and (days[0] == days[1] or max(days) < 5)

    after = {index + OFFSET_BINS for index in after}
    first, second = pair_bins(before, after).bins.tolist()
    assert all(map(are_like, first, second, strict=True))
    assert len({*first, *second}) == 2 * len(first) and before >= set(first) and after >= set(second)
    assert not any(are_like(a, b) for a in before - set(first) for b in after - set(second))


def test_full_weeks_pair_the_same_weekdays_in_blocks_of_a_day():
    pairing = pair_bins(range(7 * BINS_PER_DAY), range(9 * BINS_PER_DAY, 16 * BINS_PER_DAY))
    assert (np.diff(pairing.bins, axis=0) % (7 * BINS_PER_DAY) == 0).all()
    assert pairing.has_day_blocks and np.bincount(pairing.blocks).tolist() == [BINS_PER_DAY] * 7


@pytest.mark.parametrize(
    ("text", "hours"),
    [("2027-01-04/2027-01-05", 48), ("2027-01-04T07:00/09:00", 2), ("2027-01-04 07:00Z/2027-01-05 07:00Z", 24)],
)
def test_period_length(text, hours):
    assert len(parse_period(text, "--before", None, None).bins) == 12 * hours


@pytest.mark.parametrize("text", ["2027-01-04", "1/4/2027/1/5/2027", "2027-01-05/2027-01-03", "2020-01-01/2027-01-01"])
def test_invalid_period_names_its_option(text):
    with pytest.raises(InputError, match="--before"):
        parse_period(text, "--before", None, None)


@pytest.mark.parametrize(("correlation", "limit"), [(0, 0.06), (0.9, 0.1)])
def test_false_positive_rate_with_autocorrelated_cycles(correlation, limit):
    """Eight blocks of 15 cycles. A test that took the cycles as independent would reject over half at 0.9."""
    rng, noise = np.random.default_rng(0), np.zeros((120, 400, 2))
    noise[0] = rng.normal(size=(400, 2))
    for cycle in range(1, 120):
        noise[cycle] = correlation * noise[cycle - 1] + np.sqrt(1 - correlation**2) * rng.normal(size=(400, 2))
    counts = rng.binomial(20, np.clip(0.5 + 0.12 * noise, 0, 1)).reshape(8, 15, 400, 2).sum(axis=1)
    sums = [np.array([counts[:, trial].T, np.full((2, 8), 300.0)]) for trial in range(400)]
    assert np.mean([estimate_change(values, is_share=True).p_value < 0.05 for values in sums]) < limit


def test_many_unchanged_phases_have_no_finding():
    rng = np.random.default_rng(0)
    shares = rng.normal(0.5, 0.1, (200, 2, 8))
    sums = {(str(i), 2, "arrivals_on_green"): 300 * np.array([s, np.ones((2, 8))]) for i, s in enumerate(shares)}
    _, _, phases = build_tables(sums)
    assert any(row.p_value < 0.05 for row in phases)
    assert {row.finding for row in phases} == {"no detectable change"}


def test_measures_that_disagree_give_no_verdict():
    values = np.array([[[100.0] * 6, [200] * 6], np.full((2, 6), 300)])
    (arrivals, failures), _, _ = build_tables(
        {("a", 2, name): values for name in ("arrivals_on_green", "split_failures")}
    )
    assert (arrivals.finding, failures.finding) == ("better", "worse")
    assert decide_verdict((arrivals, failures))[1].startswith("the measures disagree")
    assert decide_verdict((arrivals, failures))[0] == "no detectable change"
    assert decide_verdict((replace(arrivals, finding="no detectable change"), failures))[0] == "worse"


def test_a_quiet_detector_has_not_failed():
    actuations = np.array([[20, 0, 0, 0, 20, 0, 0, 0], [20, 20, 20, 20, 20, 1, 0, 2]], float)
    assert np.argwhere(find_detector_failures(actuations)).tolist() == [[0, 1], [0, 2], [0, 3]]


@given(st.lists(st.tuples(st.integers(0, 90), st.integers(2, 25)), max_size=8))
def test_detector_channel_is_on_while_any_vehicle_is_in_the_zone(passages):
    passages = [(entry, entry + duration) for entry, duration in passages]
    channel, changes = DetectorChannel(), []
    for start in range(0, 130, 10):
        seen = [(a / 10, b / 10 if b <= start + 10 else -1) for a, b in passages if a < start + 10 and b >= start]
        changes += channel.list_changes(seen, start / 10, start / 10 + 1)
    assert [code for _, code in changes] == [82, 81] * (len(changes) // 2)
    logged = {time for (on, _), (off, _) in zip(changes[::2], changes[1::2], strict=True) for time in range(on, off)}
    occupied = {time for entry, exit_ in passages for time in range(entry, exit_)}
    # A vehicle that enters as another leaves, at the end of a step, is logged a tenth of a second late.
    assert logged <= occupied and all(time % 10 == 0 for time in occupied - logged)
