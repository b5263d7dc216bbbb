"""Policies and the sequencer on hand-built junctions. `SignalSystem` passes every state through the monitor."""

import random
from collections import defaultdict
from dataclasses import replace
from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphtsc.networks.monitor import ConflictMonitor, UnsafeStateError
from graphtsc.networks.plan import get_installed_plan
from graphtsc.networks.policy import Detections, EndRequest, Requests
from graphtsc.networks.rules import TimingRules
from graphtsc.networks.sequencer import ControllerStatus, Display, ProgramChange, Sequencer
from graphtsc.networks.signal import ProgramSwitch, Schedule, Timing
from graphtsc.networks.signal_system import SignalSystem
from graphtsc.networks.timeline import Timeline, change_plan, create_steady_timelines, resync_at_midnight
from graphtsc.optimizer.actuation import ONLINE_COORDINATED, ONLINE_FREE, ActuationStyle, apply_actuation
from tests.plans import create_random_plan
from tests.unit import junctions
from tests.unit.junctions import EAST_LANE, LEFT_LANE, NORTH_LANE, THREE_STAGES, build_junction, build_program

NETWORKS = st.sampled_from(
    [
        build_junction(),
        build_junction(crossings=(junctions.CROSSING,)),
        build_junction(rules=TimingRules(min_green_s=15)),
        build_junction(rules=TimingRules(locked=frozenset("A"))),
        build_junction(junctions.FRACTIONAL),
        build_junction(junctions.NO_CLEARANCE),
    ]
)
STYLES = ActuationStyle(), ONLINE_FREE, ONLINE_COORDINATED


class ZoneSpeeds(dict):
    """The speed of the first vehicle, by the id of a zone's stop-line lane."""

    def __getitem__(self, zone):
        return self.get(zone[0].lane)


def start_system(network, timelines, active=None):
    system = SignalSystem(network, lambda _: ControllerStatus("night", 0, 0), active or {})
    system.apply_requests(Requests(timelines=timelines))
    return system


def measure_durations_s(system, speeds_mps=(), failed=()):
    """The set of durations of each interval's complete displays in 1,000 s."""
    intervals = []
    for second in range(1000):
        system.advance_time(Detections(second, ZoneSpeeds(speeds_mps), failed_lanes=frozenset(failed)))
        intervals.append(system.active["A"].interval)
    durations_s = defaultdict(set)
    for interval, duration_s in [(interval, len(list(run))) for interval, run in groupby(intervals[200:])][1:-1]:
        durations_s[interval].add(duration_s)
    return durations_s


@given(network=NETWORKS, seed=st.integers(0, 10**6))
def test_the_monitor_accepts_any_mix_of_plan_changes_requests_detections_and_restores(network, seed):
    rng, now_s, change_count = random.Random(seed), 0, 0
    timelines = create_steady_timelines(get_installed_plan(network))
    system, monitor = start_system(network, timelines), ConflictMonitor(network.signal_models["A"])
    for _ in range(20):
        method, action = rng.choice(["shortway", "add-only", "dwell"]), rng.randrange(6)
        if action < 3:
            plan = apply_actuation(network, create_random_plan(network, rng.randrange(100)), rng.choice(STYLES))
            timelines = change_plan(network, timelines, plan if action else get_installed_plan(network), now_s, method)
        elif action == 3:
            timelines = resync_at_midnight(network, timelines, now_s, method)
        elif action == 4:
            system = start_system(network, timelines, system.active)
        is_external, probability, start_s = rng.random() < 0.25, rng.random(), now_s
        for now_s in range(start_s + 1, start_s + rng.randrange(2, 200)):
            system.apply_requests(Requests({"A": rng.random() < probability} if is_external else {}, timelines))
            speeds_mps = ZoneSpeeds({rng.choice([NORTH_LANE, LEFT_LANE, EAST_LANE]): rng.choice([None, 0, 9])})
            for display in system.advance_time(Detections(now_s, speeds_mps)):
                monitor.check_state(display.interval.state, now_s)  # Unlike the system's own, it outlasts a restore.
                change_count += 1
    assert change_count > 20


@given(network=NETWORKS, seed=st.integers(0, 10**6))
def test_the_sequencer_clamps_arbitrary_end_requests(network, seed):
    rng, model = random.Random(seed), network.signal_models["A"]

    class RandomPolicy:
        def request_end(self, model, timeline, active):
            return EndRequest(*(active.start_s + rng.randrange(-99, 200) for _ in range(2)), rng.random() < 0.5)

        def requests_extension(self, *_):
            return rng.random() < 0.9

    sequencer, monitor, intervals = Sequencer(model), ConflictMonitor(model), []
    sequencer.set_policy(RandomPolicy(), Timeline(model.signal.installed))
    for second in range(1500):
        for display in sequencer.advance_time(Detections(second)):
            monitor.check_state(display.interval.state, second)
            assert 0 < display.duration_s <= 150
            intervals.append(display.interval.index)
    assert set(intervals) >= {interval.index for interval in model.intervals if interval.duration_s >= 1}


def test_an_unchecked_timeline_cannot_shorten_an_interval():
    system = start_system(build_junction(), {"A": Timeline(Timing((2, 1, 2, 1, 1, 2, 1, 1)))})
    assert measure_durations_s(system) == dict(enumerate([{7}, {3}, {7}, {3}, {2}, {7}, {4}, {1}]))


def test_the_monitor_stops_a_faulty_sequencer(monkeypatch):
    monkeypatch.setattr(Sequencer, "_limit_request", lambda self, request, active: (active.start_s + 2,) * 2)
    network = build_junction()
    with pytest.raises(UnsafeStateError, match="signal 'A' at 6 s: minimum green"):
        measure_durations_s(start_system(network, create_steady_timelines(get_installed_plan(network))))


@pytest.mark.parametrize(
    ("speeds_mps", "failed", "crossings", "expected_s"),
    [
        pytest.param({}, [], (), (75, 40, 50), id="no call: rest"),
        pytest.param({}, [], (junctions.CROSSING,), (7, 7, 8), id="pedestrians always call"),
        pytest.param({EAST_LANE: 0}, [], (), (7, 7, 50), id="a halted vehicle calls"),
        pytest.param({EAST_LANE: 0, NORTH_LANE: 9}, [], (), (75, 7, 7), id="a moving vehicle extends"),
        pytest.param({EAST_LANE: 0}, [NORTH_LANE], (), (75, 7, 7), id="a failed detector extends and calls"),
    ],
)
def test_free_actuated_green_durations(speeds_mps, failed, crossings, expected_s):
    network = build_junction(crossings=crossings)
    plan = apply_actuation(network, get_installed_plan(network), ONLINE_FREE)
    durations_s = measure_durations_s(start_system(network, create_steady_timelines(plan)), speeds_mps, failed)
    assert [durations_s[interval] for interval in (0, 2, 5)] == [{duration_s} for duration_s in expected_s]


@pytest.mark.parametrize(("failed", "bound"), [([], 0), ([NORTH_LANE], 1)])
def test_a_failed_detector_extends_a_coordinated_green_to_the_end_of_its_window(failed, bound):
    network = build_junction()
    timing = apply_actuation(network, get_installed_plan(network), ONLINE_COORDINATED)["A"]
    system, ends_s = start_system(network, {"A": Timeline(timing)}), set()
    for second in range(200, 600):
        for display in system.advance_time(Detections(second, ZoneSpeeds({EAST_LANE: 0}), {}, None, frozenset(failed))):
            if display.interval.index == 1:
                ends_s.add((second - timing.offset_s) % timing.cycle_s)
    assert ends_s == {timing.actuation.windows_s[0][bound]}


def test_a_locked_signal_ignores_extension_requests():
    system = start_system(build_junction(rules=TimingRules(locked=frozenset("A"))), None)
    system.apply_requests(Requests({"A": True}))
    assert measure_durations_s(system)[0] == {30}


@pytest.mark.parametrize(("deferred", "expected_s"), [(False, 100), (True, 157)])
def test_a_schedule_switches_at_once_or_at_its_switch_point(deferred, expected_s):
    night = build_program(THREE_STAGES)
    peak = replace(night, phases=(replace(night.phases[0], duration_s=60), *night.phases[1:]))
    schedule = Schedule((ProgramSwitch(0, "night", night), ProgramSwitch(100, "peak", peak)), 86400, deferred)
    system = start_system(build_junction(schedule=schedule, unsupported="it has a schedule"), None)
    outputs = [(second, output) for second in range(1200) for output in system.advance_time(Detections(second))]
    changes = [(second, output.switch.program_id) for second, output in outputs if isinstance(output, ProgramChange)]
    assert changes == [(0, "night"), (expected_s, "peak")]
    starts_s = [second for second, output in outputs if isinstance(output, Display) and output.interval.index == 0]
    assert starts_s[-1] % peak.timing.cycle_s == peak.offset_s
