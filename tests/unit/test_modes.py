import pytest

from graphtsc.networks.modes import OCCUPANCIES, DelayTotal, compute_mode_delays


def test_delay_per_person_weights_transit_by_its_occupancy():
    cars = {"passenger": DelayTotal(80, 800)}
    assert (OCCUPANCIES.bus, OCCUPANCIES.tram) == (20, 60)
    delays_s = compute_mode_delays(cars | {"bus": DelayTotal(1, 40), "tram": DelayTotal(1, 20)})
    assert delays_s == pytest.approx({"transit_delay_s": 30, "other_delay_s": 10, "person_delay_s": 17.5})
    assert compute_mode_delays(cars) == {}
