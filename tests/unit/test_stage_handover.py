"""Handovers between plans, policies, an agent and its cabinet, on generated junctions under arbitrary requests."""

import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphtsc.networks.errors import TwinError
from graphtsc.networks.monitor import ConflictMonitor, UnsafeStateError
from graphtsc.networks.plan import UnsafePlanError, build_adaptive_plan, check_timing, get_installed_plan
from graphtsc.networks.policy import Detections, Requests
from graphtsc.networks.rules import TimingRules
from graphtsc.networks.signal import Adaptation
from graphtsc.networks.signal_system import SignalSystem
from graphtsc.networks.stage_sequencer import MAX_WAIT_S
from graphtsc.networks.timeline import Timeline, change_plan, create_steady_timelines
from graphtsc.optimizer.actuation import ONLINE_COORDINATED, ONLINE_FREE, apply_actuation
from graphtsc.twin.field import agent as agent_module
from graphtsc.twin.field.cabinet import WATCHDOG_S, Cabinet
from tests.audit import find_state_violations, has_skipped
from tests.plans import create_random_plan
from tests.unit import junctions
from tests.unit.junctions import FOUR_STAGES, build_junction
from tests.unit.test_sequencer import ZoneSpeeds
from tests.unit.test_stage_sequencer import build_six_link_junction, generate_programs

NETWORKS = generate_programs().map(build_six_link_junction) | st.sampled_from(
    [
        build_junction(crossings=(junctions.CROSSING,)),
        build_junction(FOUR_STAGES, TimingRules(min_green_s=15, max_green_s=20)),
        build_junction(junctions.FRACTIONAL),
        build_junction(junctions.NO_CLEARANCE),
    ]
)


class RandomPolicy:
    """In turn it requests often, requests rarely, keeps the stage, and has no detections."""

    def __init__(self, rng):
        self._rng, self._probability = rng, 0.5

    def set_timeline(self, signal, timeline):
        assert timeline.timing.adaptation

    def request_stages(self, detections, sequencers, states):
        if self._rng.random() < 0.01:
            self._probability = self._rng.choice([1, 0.05, 0, None])
        if self._probability is None:
            return {}
        return {
            name: self._rng.randrange(15) if self._rng.random() < self._probability else None for name in sequencers
        }


def draw_plan(network, rng):
    installed, fixed = get_installed_plan(network), create_random_plan(network, rng.randrange(100))
    actuated = apply_actuation(network, fixed, rng.choice([ONLINE_FREE, ONLINE_COORDINATED]))
    base = rng.choice([installed, fixed, actuated])
    return build_adaptive_plan(network, base) if rng.random() < 0.5 else base


def get_max_wait_s(network):
    """Each fractional interval rounds up."""
    return max(MAX_WAIT_S, network.signals["A"].installed.cycle_s + len(network.signal_models["A"].states))


@settings(max_examples=40)
@given(NETWORKS, st.integers(0, 10**6))
def test_any_mix_of_plans_requests_and_restores_is_safe_and_ends_in_step(network, seed):
    rng, states, installed = random.Random(seed), [], get_installed_plan(network)
    model, timelines = network.signal_models["A"], create_steady_timelines(installed)
    monitor = ConflictMonitor(model, may_skip=True, approaches=network.approaches["A"])  # It outlasts a restore.

    def start_system(*snapshot):
        return SignalSystem(network, None, *snapshot, create_policy=lambda *_: RandomPolicy(rng))

    def run_seconds(seconds, is_external=False):
        for second in range(len(states), len(states) + seconds):
            system.apply_requests(Requests({}, timelines, {"A": rng.randrange(15)} if is_external else {}))
            system.advance_time(Detections(second, ZoneSpeeds({"north_0": rng.choice([None, 0, 9]), "east_0": 0})))
            monitor.check_state(system.states["A"], second)
            states.append(system.states["A"])

    system = start_system({})
    for _ in range(15):
        if rng.random() < 0.3:
            system = start_system(system.active, system.save_stages())
        timelines = change_plan(network, timelines, draw_plan(network, rng), len(states))
        run_seconds(rng.choice([1, 4, 30, 150]), is_external=rng.random() < 0.2)
    timelines = change_plan(network, timelines, installed, len(states))
    run_seconds(900)
    assert find_state_violations(model.signal.program, states) == []
    assert not system.stage_control.sequencers
    in_step = [model.states[Timeline(installed["A"]).get_phase_at(t)[0]] for t in range(len(states) - 60, len(states))]
    assert states[-60:] == in_step


@settings(max_examples=40)
@given(NETWORKS, st.integers(0, 10**6))
def test_a_cabinet_stays_safe_whatever_messages_are_lost(network, seed):
    rng, states, loss_rate, rejections = random.Random(seed), [], 0, []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(agent_module, "create_adaptive_policy", lambda *_: RandomPolicy(rng))
        agent = agent_module.FieldAgent(network, {}, create_steady_timelines(build_adaptive_plan(network)), retry_s=0)
    system = SignalSystem(network, None, {})
    system.apply_requests(Requests(timelines=create_steady_timelines(get_installed_plan(network))))
    system.advance_time(Detections(0))
    cabinet, state, controlled_s = Cabinet(network, "A", system), system.states["A"], 0
    for second in range(1, 900):
        loss_rate = rng.choice([0, 0.1, 0.5, 1]) if second % 40 == 0 and second > 300 else loss_rate
        cabinet.record_state(state, second - 1)
        agent.advance_second(Detections(second), {"A": state})
        if agent.system.is_running("A") and rng.random() >= loss_rate:
            try:
                cabinet.receive_states(*agent.system.list_committed_states("A", agent.now_s), second)
            except ValueError:
                rejections.append(second)
        commanded = cabinet.advance_time(second)
        system.advance_time(Detections(second))
        states.append(state := commanded or system.states["A"])
        controlled_s += bool(commanded)
    program = network.signals["A"].program
    assert controlled_s > 200 and min(rejections, default=999) > 300
    assert find_state_violations(program, states[:300], get_max_wait_s(network) + 1) == []
    assert find_state_violations(program, states, get_max_wait_s(network) + 20 * WATCHDOG_S) == []


@pytest.mark.parametrize("keep_order", [False, True])
def test_a_requested_stage_is_reached_by_a_skip_unless_the_order_is_kept(keep_order):
    network = build_junction(FOUR_STAGES[:9], TimingRules(keep_order=frozenset("A" * keep_order)))
    system, states = SignalSystem(network, None, {}), []
    system.apply_requests(Requests(stages={"A": 6}))
    for second in range(11, 50):
        system.advance_time(Detections(second))
        states.append(system.states["A"])
    assert states[-1] == "rrGr" and has_skipped(network.signals["A"].program, states) != keep_order


def test_an_adaptive_timing_needs_a_policy_factory():
    network = build_junction()
    with pytest.raises(TwinError, match="without create_policy"):
        timelines = create_steady_timelines(build_adaptive_plan(network))
        SignalSystem(network, None, {}).apply_requests(Requests(timelines=timelines))


@pytest.mark.parametrize(
    ("adaptation", "locked", "message"),
    [
        (Adaptation(flows_vph=(1, 2)), "", "flows_vph has 2 values"),
        (Adaptation(prices=(1, 1, float("nan"), 1)), "", "prices must be from 0 to"),
        (Adaptation(saturation_factors=(1, 1, 0, 1)), "", "must be above 0"),
        (Adaptation(plan_weight=1.5), "", "plan_weight must be from 0 to 1"),
        (Adaptation(), "A", "may not change"),
    ],
)
def test_invalid_steering_is_refused(adaptation, locked, message):
    signal = build_junction(rules=TimingRules(locked=frozenset(locked))).signals["A"]
    with pytest.raises(UnsafePlanError, match=message):
        check_timing(signal, replace(signal.installed, adaptation=adaptation))


def test_the_monitor_rejects_a_yellow_trap_that_is_not_installed():
    rows = ("GgGgrr", 30), ("yyyyrr", 3), ("rrrrGG", 20), ("rrrryy", 3), ("rrGGrr", 10), ("rryyrr", 3)
    network = build_six_link_junction(rows)
    monitor = ConflictMonitor(network.signal_models["A"], may_skip=True, approaches=network.approaches["A"])
    monitor.check_state("GgGgrr", 0)
    with pytest.raises(UnsafeStateError, match="yellow trap: link 1 turns yellow while the opposing link 2"):
        monitor.check_state("yyGgrr", 30)
