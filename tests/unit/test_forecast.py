from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from graphtsc.twin.estimation.forecast import forecast_counts
from graphtsc.twin.estimation.parameters import ForecastParameters
from graphtsc.twin.estimation.profile import DailyProfile

PARAMETERS = ForecastParameters()
MONDAY, ROADS = datetime(2027, 1, 4, tzinfo=UTC), ["north", "south"]


def forecast_rates(rates, seed=0):
    counts = np.random.default_rng(seed).poisson(rates) * 1.0
    return forecast_counts(counts, np.ones((len(counts) + 1, counts.shape[1])), PARAMETERS)


def test_steady_counts_are_averaged_and_their_error_is_calibrated():
    forecast = forecast_rates(np.full((60, 100), 6))
    errors = forecast.means - 6
    assert errors.std() < 0.4 and np.mean(errors**2 / forecast.variances) == pytest.approx(0.8, abs=0.4)


def test_a_trend_is_extrapolated_beyond_the_last_counts():
    assert 12.3 < forecast_rates(np.linspace(np.full(40, 4), 12, 40)).means.mean() < 15


def test_a_road_without_counts_keeps_some_flow_and_fewer_ticks_give_a_wider_range():
    short, long = (forecast_rates(np.tile([0, 8, 8, 8], (tick_count, 1))) for tick_count in (3, 60))
    assert short.means[0] > long.means[0] > 0 and short.common_sigma > 2 * long.common_sigma


def test_a_forecast_differs_after_a_shift_between_roads_but_not_after_noise():
    steady = np.full((40, 40), 6.0)
    shifted = np.vstack([steady, np.tile([9, 3], (8, 20))])
    earlier = forecast_rates(steady)
    assert not forecast_rates(np.full((60, 40), 6.0)).differs_from(earlier, PARAMETERS)
    assert forecast_rates(shifted).differs_from(earlier, PARAMETERS)


@pytest.fixture(scope="module")
def profile():
    """One weekday, on which the flow to the north triples at 07:00."""
    profile, rng = DailyProfile(PARAMETERS), np.random.default_rng(0)
    for minute in range(300, 540):
        counts = rng.poisson([18 if minute >= 420 else 6, 6]).tolist()
        profile.add_counts(MONDAY + timedelta(minutes=minute), dict(zip(ROADS, counts, strict=True)))
    return DailyProfile(PARAMETERS, profile.serialize_counts())


@pytest.mark.parametrize(("day", "expected"), [(1, [16, 6]), (5, [6, 6])])
def test_a_restored_profile_anticipates_a_peak_on_the_same_kind_of_day(profile, day, expected):
    usual = profile.compute_factors(ROADS, MONDAY + timedelta(days=day, hours=6, minutes=58), 40)
    assert forecast_counts(np.full((40, 2), 6.0), usual, PARAMETERS).means == pytest.approx(expected, rel=0.3)
