from itertools import pairwise
from types import SimpleNamespace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from graphtsc.twin.estimation.segmentation import BIN_COUNT, BIN_S, SEGMENTATION, Period, find_periods
from graphtsc.twin.planning.scheduling import PlannedPeriod, Segment, merge_periods
from graphtsc.twin.studies.schedule_report import list_entries

HOURS = np.arange(BIN_COUNT) * BIN_S / 3600


def build_flows(*steps, seed=0):
    """Poisson flows on ten detectors in each of two directions. A step is its first hour and the two mean flows."""
    means = np.array([flows for _, *flows in steps], float)[np.searchsorted([s[0] for s in steps], HOURS, "right") - 1]
    means = np.repeat(means, 10, axis=1)
    return np.random.default_rng(seed).poisson(np.nan_to_num(means) / 12) * 12 + 0 * means


def find_hours(flows_vph):
    return [(period.start_s / 3600, period.end_s / 3600) for period in find_periods(flows_vph, 1)]


def test_a_change_of_direction_at_the_same_level_is_a_breakpoint():
    assert find_hours(build_flows((6.5, 800, 200), (12.25, 200, 800), (21, 50, 50))) == [
        (6.5, 12.25),
        (12.25, 21),
        (21, 30.5),
    ]


def test_noise_gives_no_breakpoint():
    for seed, flow_vph in enumerate((5, 50, 1500)):
        assert find_hours(build_flows((0, flow_vph, flow_vph), seed=seed)) == [(0, 24)]


def test_times_without_counts_are_in_no_period_and_a_missing_detector_is_no_change():
    flows_vph = build_flows((7, 600, 300), (9, np.nan, np.nan), (23, 600, 300), (23.99, 0, 0))
    flows_vph[:84], flows_vph[90:92], flows_vph[96:108, 0] = np.nan, np.nan, np.nan
    assert find_hours(flows_vph) == [(7, 9), (23, 24)]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.dictionaries(st.integers(0, 287), st.tuples(st.integers(0, 2000), st.integers(1, 2000)), min_size=1))
def test_periods_cover_the_day_within_their_limits(steps):
    periods = find_periods(build_flows(*((index / 12, *flows) for index, flows in sorted(steps.items()))), 1)
    assert all(before.end_s == after.start_s for before, after in pairwise(periods))
    assert sum(period.duration_s for period in periods) == 86400
    assert len(periods) <= SEGMENTATION.max_periods
    assert min(period.duration_s for period in periods) >= SEGMENTATION.min_period_s


def test_only_adjacent_periods_are_merged_and_entries_cover_the_day():
    def plan_period(start_h, end_h, plan):
        return PlannedPeriod((Segment(Period(3600 * start_h, 3600 * end_h), None),), SimpleNamespace(plan=plan))

    def join(before, after):
        is_same = before.result.plan == after.result.plan
        return [PlannedPeriod(before.segments + after.segments, before.result)] if is_same else [before, after]

    periods = [plan_period(*row) for row in ((1, 6, "a"), (6, 9, "b"), (9, 10, "b"), (15, 20, "b"), (20, 25, "a"))]
    schedule = SimpleNamespace(day=SimpleNamespace(days="weekend"), periods=merge_periods(periods, join))
    assert [(entry.start, entry.plan) for entry in list_entries(schedule, "installed")] == [
        ("00:00", "a"),
        ("06:00", "b"),
        ("10:00", "installed"),
        ("15:00", "b"),
        ("20:00", "a"),
    ]
