from dataclasses import replace
from datetime import timedelta

import pytest

from graphtsc.networks.signal import Adaptation
from graphtsc.twin.supervisor import effects, events
from graphtsc.twin.supervisor.states import JobKind, Mode, PlanStatus
from tests.unit.supervisor_harness import INSTALLED, Harness


@pytest.fixture
def harness():
    harness = Harness()
    harness.apply_new_plan()
    return harness


def test_a_plan_is_confirmed_and_renewed(harness):
    harness.advance_minutes(12)
    assert harness.get_timings() == harness.plans[1].plan != INSTALLED
    assert harness.plans[1].confirmations == {"A": True, "B": True, "C": True}


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("offline_minutes", [2, 5])
@pytest.mark.parametrize("action", ["revert", "rollback"])
def test_a_controller_that_missed_a_rollback_gets_it_on_its_return(harness, action, offline_minutes, restarts):
    harness.apply_new_plan()
    harness.controllers["B"].is_online = False
    assert harness.give_command(action).is_accepted
    harness.advance_minutes(offline_minutes)
    assert harness.plans[3].confirmations == {"A": True, "B": False, "C": True}
    if restarts:
        harness.restart_daemon()
    harness.controllers["B"].is_online = True
    harness.advance_minutes(2)
    assert harness.get_timings() == (INSTALLED if action == "revert" else harness.plans[1].plan)
    assert all(harness.plans[3].confirmations.values())


def test_a_controller_that_refuses_a_rollback_is_sent_the_installed_plan(harness):
    harness.apply_new_plan()
    harness.controllers["B"].is_refusing = True
    harness.give_command("rollback")
    harness.advance_minutes(1)
    harness.controllers["B"].is_refusing = False
    harness.advance_minutes(1)
    assert harness.get_timings() == harness.plans[1].plan | {"B": INSTALLED["B"]}


def test_a_controller_that_refuses_a_plan_keeps_the_previous_one(harness):
    harness.controllers["B"].is_refusing = True
    harness.apply_new_plan()
    harness.advance_minutes(12)
    assert harness.get_timings() == harness.plans[2].plan | {"B": harness.plans[1].plan["B"]}
    assert [alarm.signal for alarm in harness.alarms] == ["B"]


def test_two_operators_who_roll_back_one_plan_undo_one_plan(harness):
    harness.apply_new_plan()
    assert harness.give_command("rollback", expected_plan_id=2).is_accepted
    assert "plan 2 is not the plan in force" in harness.give_command("rollback", expected_plan_id=2).result
    assert "already a rollback" in harness.give_command("rollback").result
    assert harness.get_timings() == harness.plans[1].plan


@pytest.mark.parametrize("has_fresh_reports", [False, True])
def test_a_rollback_does_not_send_a_plan_that_has_expired(harness, has_fresh_reports):
    harness.apply_new_plan()
    harness.now += timedelta(hours=1)
    if has_fresh_reports:
        harness.restart_daemon()
        harness.advance_minutes(1)
    assert not harness.give_command("rollback").is_accepted
    harness.advance_minutes(1)
    assert harness.get_timings() == INSTALLED


def test_without_the_broker_an_approval_is_refused_and_a_rollback_is_pending():
    harness = Harness(Mode.APPROVE)
    harness.apply_new_plan()
    harness.set_broker(False)
    assert "broker is unreachable" in harness.give_command("approve", 1).result
    assert (harness.plans[1].status, harness.plans[1].decided_by) == (PlanStatus.PROPOSED, None)
    harness.set_broker(True)
    assert harness.give_command("approve", 1).is_accepted
    harness.advance_minutes(1)
    harness.set_broker(False)
    assert "pending" in harness.give_command("revert").result
    harness.advance_minutes(3)
    assert harness.plans[2].status is PlanStatus.PENDING
    harness.set_broker(True)
    harness.advance_minutes(1)
    assert (harness.plans[2].status, harness.get_timings()) == (PlanStatus.APPLIED, INSTALLED)


@pytest.mark.parametrize("outage", ["feed", "database"])
def test_the_installed_plans_return_during_a_long_outage(harness, outage):
    harness.is_feed_up = outage != "feed"
    harness.set_database(outage != "database")
    harness.advance_minutes(28)
    assert harness.get_timings() == INSTALLED


def test_an_unsafe_plan_is_rejected_even_if_the_check_accepted_it():
    harness = Harness()
    harness.advance_minutes(9)
    plan = INSTALLED | {"A": type(INSTALLED["A"])((42, 2, 40, 4))}
    harness.dispatch_event(events.PlanChecked(harness.now, plan, INSTALLED, True, "checked"))
    assert (harness.plans[1].status, harness.published) == (PlanStatus.REJECTED, [])


def test_failed_jobs_raise_an_alarm_and_run_again():
    def count_effects(kind):
        return sum(isinstance(effect, kind) for effect in harness.effects)

    harness = Harness(Mode.SHADOW)
    harness.advance_minutes(31)
    assert (count_effects(effects.StartPlanning), count_effects(effects.StartRetraining)) == (1, 1)
    for kind in (JobKind.PLANNING, JobKind.RETRAINING):
        harness.dispatch_event(events.JobFailed(harness.now, kind, "out of memory"))
    harness.advance_minutes(30)
    assert (count_effects(effects.StartPlanning), count_effects(effects.StartRetraining)) == (2, 2)
    assert [alarm.kind for alarm in harness.alarms] == ["worker", "worker"]


@pytest.mark.parametrize(
    ("error_after", "is_promoted"), [(0.05, True), (0.09, False), (0.2, False), (float("nan"), False)]
)
def test_only_a_model_that_is_significantly_better_is_promoted(harness, error_after, is_promoted):
    harness.dispatch_event(events.RetrainingFinished(harness.now, 0.1, error_after, difference_se=0.01))
    assert harness.effects[-1] == effects.StoreRetraining(is_promoted)


@pytest.mark.parametrize(("detector_count", "alarm_count"), [(47, 0), (30, 1), (0, 1)])
def test_missing_readings_raise_one_alarm_with_their_period(harness, detector_count, alarm_count):
    begin = harness.now
    for _ in range(3):
        harness.now += timedelta(minutes=1)
        harness.send_frame(detector_count=detector_count)
    harness.advance_minutes(2)
    period = f"from {begin:%Y-%m-%d %H:%M} to {begin + timedelta(minutes=3):%Y-%m-%d %H:%M}"
    assert [period in alarm.detail for alarm in harness.alarms] == [True] * alarm_count


AUTONOMOUS = replace(INSTALLED["B"], adaptation=Adaptation())


def test_the_mirror_follows_adaptive_control_without_a_command_until_the_agent_is_silent():
    harness = Harness()
    harness.controllers["B"].policy = "adaptive"
    harness.advance_minutes(2)
    assert harness.twin_plan == INSTALLED | {"B": AUTONOMOUS}
    assert harness.supervisor.get_status(harness.now)["controllers"]["B"] == "adaptive, with no command"
    assert not harness.published and not harness.alarms
    harness.controllers["B"].is_online = False
    harness.advance_minutes(4)
    assert harness.twin_plan == INSTALLED


@pytest.mark.parametrize(("action", "expected"), [("rollback", AUTONOMOUS), ("revert", INSTALLED["B"])])
@pytest.mark.parametrize("signals", ["ABC", "AC"])
def test_a_rollback_restores_adaptive_control_that_had_no_command_and_a_revert_ends_it(action, expected, signals):
    harness = Harness()
    harness.controllers["B"].policy = "adaptive"
    harness.advance_minutes(9)
    plan = harness.finish_planning(signals=signals)
    harness.advance_minutes(1)
    assert harness.twin_plan == plan
    assert harness.give_command(action).is_accepted
    harness.advance_minutes(15)
    assert harness.get_timings() == harness.twin_plan == INSTALLED | {"B": expected}


def test_the_status_shows_a_controller_that_has_fallen_back_from_adaptive_control():
    harness = Harness()
    harness.advance_minutes(9)
    harness.dispatch_event(events.PlanChecked(harness.now, INSTALLED | {"B": AUTONOMOUS}, INSTALLED, True, "checked"))
    for policy, expected in (("adaptive", "plan 1"), ("fixed", "plan 1, but fixed instead of adaptive")):
        harness.controllers["B"].policy = policy
        harness.advance_minutes(1)
        assert harness.supervisor.get_status(harness.now)["controllers"]["B"] == expected


def test_a_reported_fault_raises_one_alarm_and_excludes_the_signal_until_it_ends():
    harness = Harness()
    harness.controllers["B"].fault = "flash"
    assert harness.apply_new_plan()["B"] == INSTALLED["B"]
    assert [alarm.detail for alarm in harness.alarms] == ["its controller reports a fault: flash"]
    assert harness.supervisor.get_status(harness.now)["controllers"]["B"] == "installed (fault: flash)"
    harness.controllers["B"].fault = ""
    assert harness.apply_new_plan()["B"] == harness.get_timings()["B"] != INSTALLED["B"]
    assert len(harness.alarms) == 1
