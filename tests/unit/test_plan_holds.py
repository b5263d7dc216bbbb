"""When the supervisor starts a search, and what gain it then requires."""

from dataclasses import replace

import pytest

from graphtsc.networks.signal import Adaptation
from graphtsc.twin.supervisor import effects, events
from graphtsc.twin.supervisor.states import PlanStatus, TriggerCause
from tests.unit.supervisor_harness import Harness


def wait_for_search(harness):
    """Returns the minutes until it starts, and its effect."""
    start = harness.now
    for _ in range(30):
        if harness.job:
            searches = [effect for effect in harness.effects if isinstance(effect, effects.StartPlanning)]
            return (harness.now - start).total_seconds() / 60, searches[-1]
        harness.advance_minutes(1)
    return None, None


def apply_settled_plan(harness):
    harness.advance_minutes(10)
    harness.finish_planning(is_accepted=False)
    wait_for_search(harness)
    harness.finish_planning()


def test_a_plan_from_a_filling_twin_needs_a_large_gain_and_its_review_does_not():
    minutes, search = wait_for_search(harness := Harness())
    assert minutes == 4 and search.is_provisional and search.min_gain == 0.1
    harness.finish_planning()
    minutes, search = wait_for_search(harness)
    assert minutes == 4 and search.min_gain == 0


def test_only_a_large_gain_ends_a_hold_and_a_smaller_one_is_tried_after_it():
    apply_settled_plan(harness := Harness())
    minutes, search = wait_for_search(harness)
    assert (minutes, search.min_gain) == (4, 0.1)
    harness.finish_planning(is_accepted=False)
    minutes, search = wait_for_search(harness)
    assert (minutes, search.min_gain) == (11, 0)


def test_an_early_gain_of_1_keeps_the_whole_hold():
    harness = Harness(early_gain=1)
    assert wait_for_search(harness)[0] == 8
    harness.finish_planning()
    assert wait_for_search(harness)[0] == 15


def test_a_changed_forecast_starts_a_search():
    harness = Harness(early_gain=1)
    wait_for_search(harness)
    harness.finish_planning(is_accepted=False)
    assert wait_for_search(harness) == (None, None)
    harness.send_frame(has_forecast_changed=True)
    wait_for_search(harness)
    harness.finish_planning()
    assert harness.plans[2].trigger.cause is TriggerCause.FORECAST


@pytest.mark.parametrize("is_adaptive", [False, True])
def test_a_poor_fit_blocks_every_plan_but_an_adaptive_one(is_adaptive):
    harness = Harness(is_adaptive=is_adaptive)
    harness.frame_values = {"geh_share": 0.5}
    minutes, search = wait_for_search(harness)
    assert minutes == (4 if is_adaptive else None)
    if search:
        harness.finish_planning()
        assert not search.is_estimate_usable and harness.plans[1].status is PlanStatus.APPLIED


def test_a_plan_with_adaptive_signals_is_held_in_full():
    harness = Harness(is_adaptive=True)
    harness.advance_minutes(10)
    (base_plan, _), harness.job = harness.job, None
    harness.dispatch_event(events.PlanChecked(harness.now, base_plan, base_plan, False, "no better"))
    wait_for_search(harness)
    (base_plan, _), harness.job = harness.job, None
    plan = {name: replace(timing, adaptation=Adaptation()) for name, timing in base_plan.items()}
    harness.dispatch_event(events.PlanChecked(harness.now, plan, base_plan, True, "checked", gain=0.2))
    assert wait_for_search(harness)[0] == 15
