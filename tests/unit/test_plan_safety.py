from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphtsc.networks.plan import UnsafePlanError, check_plan, get_installed_plan, lock_signals
from graphtsc.networks.signal import Actuation, Timing
from tests.plans import create_random_plan
from tests.unit.junctions import FOUR_STAGES, build_junction

NETWORK = build_junction(FOUR_STAGES)
VALID_DURATIONS_S = (20, 3, 1, 10, 3, 1, 20, 3, 1, 10, 3, 1)


def replace_duration(index, seconds):
    return (*VALID_DURATIONS_S[:index], seconds, *VALID_DURATIONS_S[index + 1 :])


@pytest.mark.parametrize(
    ("timing", "message"),
    [
        (Timing(replace_duration(1, 2)), "phase 1 needs 3 s"),
        (Timing(replace_duration(1, 4)), "phase 1 may last 3 s"),
        (Timing(replace_duration(2, 0)), "phase 2 needs 1 s"),
        (Timing(replace_duration(3, 6)), "phase 3 needs 7 s"),
        (Timing(replace_duration(0, 140)), "cycle of 196 s"),
        (Timing((7, 3, 1) * 4), "cycle of 44 s"),
        (Timing(VALID_DURATIONS_S, 76), "offset"),
        (Timing(replace_duration(0, 20.5)), "whole seconds"),
        (Timing(replace_duration(0, float("nan"))), "phase 0"),
        (Timing(VALID_DURATIONS_S[:-1]), "each of its 12 phases"),
        (Timing(VALID_DURATIONS_S, 0, Actuation(replace_duration(0, 4), VALID_DURATIONS_S)), "phase 0 needs 7 s"),
        (Timing(VALID_DURATIONS_S, 0, Actuation(VALID_DURATIONS_S, replace_duration(1, 9))), "phase 1 may last 3 s"),
    ],
)
def test_an_unsafe_timing_is_rejected_with_its_violation(timing, message):
    check_plan(NETWORK, {**get_installed_plan(NETWORK), "A": Timing(VALID_DURATIONS_S)})
    with pytest.raises(UnsafePlanError, match=message):
        check_plan(NETWORK, {**get_installed_plan(NETWORK), "A": timing})


def test_a_plan_must_cover_exactly_the_networks_signals():
    with pytest.raises(UnsafePlanError, match="unknown"):
        check_plan(NETWORK, {**get_installed_plan(NETWORK), "unknown": Timing(VALID_DURATIONS_S)})


def test_a_locked_signal_accepts_only_its_running_timing():
    running = {**get_installed_plan(NETWORK), "A": Timing(VALID_DURATIONS_S, 5)}
    locked = lock_signals(NETWORK, running, ["A"])
    assert create_random_plan(locked, 0)["A"] == running["A"]
    with pytest.raises(UnsafePlanError, match="may not change"):
        check_plan(locked, {**running, "A": replace(running["A"], offset_s=6)})


@given(seed=st.integers(0, 10**6))
def test_any_green_weights_give_a_safe_plan(seed):
    plan = create_random_plan(NETWORK, seed)
    check_plan(NETWORK, plan)
    assert all(60 <= timing.cycle_s <= 180 for timing in plan.values())
