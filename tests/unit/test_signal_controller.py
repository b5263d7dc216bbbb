from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from graphtsc.adapters.mqtt.protocol import Command, Pattern
from graphtsc.adapters.mqtt.topics import Topics
from graphtsc.networks.clock import SimulationClock
from graphtsc.networks.signal import Adaptation
from graphtsc.twin.field.controller import SignalController
from tests.plans import create_random_plan
from tests.unit.junctions import FOUR_STAGES, build_junction

NETWORK = build_junction(FOUR_STAGES)
CLOCK = SimulationClock(UTC, 20_000 * 86400)


@pytest.fixture
def controller():
    return SignalController(NETWORK.signals["A"], CLOCK, 0)


def build_command(plan_id, start_s, expires_s):
    pattern = Pattern.from_timing(NETWORK.signals["A"], create_random_plan(NETWORK, plan_id)["A"])
    return Command(
        signal="A",
        plan_id=plan_id,
        pattern=pattern,
        transition="shortway",
        start=CLOCK.to_datetime(start_s),
        expires=CLOCK.to_datetime(expires_s),
    )


def deliver_command(controller, message, now_s):
    controller.receive_command(message, now_s)
    controller.advance_time(now_s)
    return controller.build_report(now_s)


def test_a_plan_runs_from_its_start_until_its_last_renewal_expires(controller):
    first = build_command(1, 10, 600)
    assert deliver_command(controller, first, 5).running is None
    assert controller.advance_time(10)
    deliver_command(controller, first.model_copy(update={"expires": first.expires + timedelta(seconds=300)}), 300)
    deliver_command(controller, first, 301)
    assert not controller.advance_time(899) and controller.advance_time(900)
    assert (controller.timeline.timing, controller.applied_plan_ids) == (NETWORK.signals["A"].installed, [1])


def test_duplicate_out_of_order_and_expired_commands_are_not_applied(controller):
    deliver_command(controller, build_command(2, 100, 200), 100)
    deliver_command(controller, build_command(1, 50, 900), 110)
    controller.advance_time(200)
    assert deliver_command(controller, build_command(2, 100, 900), 210).running is None
    assert "expired" in deliver_command(controller, build_command(3, 220, 300), 400).refused.reason
    assert controller.applied_plan_ids == [2]


def test_a_controller_refuses_an_unsafe_pattern(controller):
    valid = build_command(1, 0, 600)
    phases_s = [valid.pattern.phases_s[0] + 1, 2, *valid.pattern.phases_s[2:]]
    report = deliver_command(
        controller, valid.model_copy(update={"pattern": valid.pattern.model_copy(update={"phases_s": phases_s})}), 0
    )
    assert report.running is None and "phase 1 needs 3 s" in report.refused.reason


@pytest.mark.parametrize("has_detection", [False, True])
def test_an_adaptive_command_needs_detection_and_keeps_an_installed_offset(has_detection):
    installed = NETWORK.signals["A"]
    signal = replace(installed, program=replace(installed.program, offset_s=-7.5))
    timing = replace(signal.installed, adaptation=Adaptation(flows_vph=(300, 0, 20, 0)))
    command = build_command(1, 0, 600).model_copy(update={"pattern": Pattern.from_timing(signal, timing)})
    controller = SignalController(signal, CLOCK, 0, has_detection=has_detection)
    report = deliver_command(controller, Command.model_validate_json(command.to_payload()), 0)
    assert controller.timeline.timing == (timing if has_detection else signal.installed)
    assert has_detection or "needs per-second detection" in report.refused.reason
    assert b"adaptation" not in build_command(1, 0, 600).to_payload()


def test_names_are_percent_encoded_in_topics():
    assert Topics("a/#").build_topic("plans", "x+y/z") == "graphtsc/a%2F%23/plans/x%2By%2Fz"


def test_simulation_time_is_monotonic_when_summer_time_ends():
    clock = SimulationClock.from_timestamp(datetime(2026, 10, 25, tzinfo=UTC).timestamp(), ZoneInfo("Europe/Berlin"))
    first, second = clock.to_datetime(2.5 * 3600), clock.to_datetime(3.5 * 3600)
    assert (f"{first:%H:%M}", f"{second:%H:%M}", second - first) == ("02:30", "02:30", timedelta(hours=1))
    assert clock.get_midnight_s(26 * 3600) == 25 * 3600
