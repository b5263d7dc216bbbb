import numpy as np
import pytest

from graphtsc.twin.estimation.shrinkage import shrink_counts

TICK_COUNT = 3


def sample_members(true_counts, rng):
    observed = rng.poisson(true_counts * TICK_COUNT)
    return rng.gamma(observed + 0.5, 1 / TICK_COUNT, (18, len(true_counts)))


def compute_error(members, true_counts):
    return np.sqrt(np.mean((members.mean(axis=0) - true_counts) ** 2))


@pytest.mark.parametrize(("mismatch_sigma", "max_error_ratio"), [(0, 0.5), (0.3, 0.9), (1, 1.1)])
def test_shrinkage_lowers_the_error_as_far_as_the_expected_counts_are_right(mismatch_sigma, max_error_ratio):
    rng = np.random.default_rng(0)
    true_counts = rng.uniform(1, 6, 200)
    members = sample_members(true_counts, rng)
    shrunk = shrink_counts(members, true_counts * rng.lognormal(0, mismatch_sigma, 200), TICK_COUNT)
    assert compute_error(shrunk, true_counts) < max_error_ratio * compute_error(members, true_counts)


def test_a_surge_at_one_station_and_a_station_without_counts_are_kept():
    true_counts = np.r_[15, np.full(99, 3.0)]
    members = sample_members(true_counts, np.random.default_rng(0))
    members[:, 1] = np.nan
    shrunk = shrink_counts(members, np.ones(100), TICK_COUNT)
    assert shrunk[:, 0].mean() > 0.9 * members[:, 0].mean() and np.isnan(shrunk[:, 1]).all()
