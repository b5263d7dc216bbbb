"""The ring sequencer's safety under random input, and its timing on cases that can be checked by hand."""

import pickle
import random
from itertools import combinations, groupby, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphtsc.adapters.mqtt.protocol import Command, Pattern, get_commanded_timing
from graphtsc.networks.greens import GreenLog
from graphtsc.networks.monitor import UnsafeStateError
from graphtsc.networks.phasing import build_timing
from graphtsc.networks.plan import get_installed_plan
from graphtsc.networks.policy import Detections, Requests
from graphtsc.networks.ring_cycle import list_barrier_groups
from graphtsc.networks.ring_model import RingModel
from graphtsc.networks.ring_sequencer import PhaseControl
from graphtsc.networks.signal_system import SignalSystem
from graphtsc.networks.timeline import DAY_S, change_plan, create_steady_timelines, resync_at_midnight
from tests.unit.ring_junction import (
    CROSSING_LINK,
    LANES,
    PERMISSIVE_LEFTS,
    SEQUENCE,
    SPLITS_S,
    build_pattern,
    build_ring_junction,
)

PHASES = tuple(range(1, 9))
METHODS = ("shortway", "add-only", "dwell")
LAGGING = (((2, 1), (5, 6)), ((4, 3), (8, 7)))


class OccupiedZones(dict):
    def __init__(self, numbers):
        self.lanes = {LANES[number] for number in numbers}

    def __missing__(self, zone):
        return 5.0 if zone[0].lane in self.lanes else None


class Runner:
    def __init__(self, network, begin_s=0):
        self.network, self.states, self.now_s = network, [], begin_s
        self.system = SignalSystem(network, None, {})
        self.set_timelines(create_steady_timelines(get_installed_plan(network)))

    def set_timelines(self, timelines):
        self.system.apply_requests(Requests(timelines=timelines))

    def change_pattern(self, pattern, method="shortway"):
        plan = {"A": build_timing(self.network.signals["A"], pattern)}
        self.set_timelines(change_plan(self.network, self.system.timelines, plan, self.now_s, method))
        return self.system.timelines["A"]

    def restore_snapshot(self):
        old = self.system
        stages, rings = pickle.loads(pickle.dumps((old.save_stages(), old.save_rings())))
        self.system = SignalSystem(self.network, None, old.active, stages, rings)
        self.set_timelines(old.timelines)

    def run_seconds(self, duration_s, occupied=PHASES):
        zones = OccupiedZones(occupied)
        for _ in range(duration_s):
            self.system.advance_time(Detections(self.now_s, zones))
            self.states.append(self.system.states["A"])
            self.now_s += 1
        return self

    def list_spans(self, link, letters="G"):
        """The first second and the end of each complete run of `letters` at `link`."""
        spans, start_s = [], self.now_s - len(self.states)
        for is_inside, run in groupby(state[link] in letters for state in self.states):
            spans.append((is_inside, start_s, start_s := start_s + len(list(run))))
        return [span[1:] for span in spans[1:-1] if span[0]]

    def list_greens_s(self, number):
        return [end_s - start_s for start_s, end_s in self.list_spans(number - 1)]


def are_conflicting(first, second):
    return (first in (1, 2, 5, 6)) != (second in (1, 2, 5, 6)) or (first < 5) == (second < 5)


def check_safety(runner):
    """From the displayed states alone, without the conflict monitor."""
    phases, states = runner.network.signals["A"].program.rings.phase_by_number, runner.states
    for state in set(states):
        greens = [number for number in PHASES if state[number - 1] == "G"]
        assert not any(are_conflicting(*pair) for pair in combinations(greens, 2))
    for number, phase in phases.items():
        for start_s, end_s in runner.list_spans(number - 1):
            assert end_s - start_s >= phase.min_green_s
            for age_s, state in enumerate(states[end_s : end_s + 8]):
                assert age_s >= phase.yellow_s or state[number - 1] == "y"
                conflicts = [n for n in PHASES if n != number and are_conflicting(n, number) and state[n - 1] == "G"]
                assert age_s >= phase.clearance_s or not conflicts
    for before, after in pairwise(states):
        for left in PERMISSIVE_LEFTS.values():
            is_ending = (before[left - 1], after[left - 1]) == ("g", "y")
            assert not (is_ending and before[left] == after[left] == "G"), "yellow trap"
    for start_s, end_s in runner.list_spans(CROSSING_LINK):
        assert end_s - start_s >= phases[4].walk_s == 7
        assert all(state[3] == "G" for state in states[end_s : end_s + phases[4].pedestrian_clearance_s])


def draw_pattern(rng, may_lag):
    splits_s = {}
    for group in SEQUENCE:
        total_s = rng.randint(38, 70)
        for left, through in group:
            splits_s[left] = rng.randint(13, total_s - 24)
            splits_s[through] = total_s - splits_s[left]
    orders = (1, -1) if may_lag else (1,)
    sequence = tuple(tuple(ring[:: rng.choice(orders)] for ring in group) for group in SEQUENCE)
    return build_pattern(splits_s, rng.randrange(200), rng.random() < 0.7, sequence)


def draw_junction(rng, **options):
    clearances_s = [(rng.randint(30, 50) / 10, rng.randint(0, 29) / 10) for _ in PHASES]
    reference = rng.choice(["start of green", "start of yellow"])
    fields = {"offset_reference": reference, "has_fixed_force_offs": rng.random() < 0.5}
    return build_ring_junction(draw_pattern(rng, False), clearances_s=clearances_s, **options, **fields)


def draw_phases(rng, share):
    return frozenset(number for number in PHASES if rng.random() < share)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.booleans(), st.booleans())
def test_no_input_cuts_a_minimum_a_clearance_or_a_pedestrian_time(seed, is_permissive, has_crossing):
    rng = random.Random(seed)
    runner = Runner(draw_junction(rng, is_permissive=is_permissive, has_crossing=has_crossing))
    stage_count = len(RingModel(runner.network, "A").stage_phases)
    while runner.now_s < 1200:
        match rng.randrange(12):
            case 0:
                runner.change_pattern(draw_pattern(rng, not is_permissive), rng.choice(METHODS))
            case 1:
                runner.system.set_phase_control("A", PhaseControl(*(draw_phases(rng, 0.3) for _ in range(5))))
            case 2 | 3:
                runner.system.set_phase_control("A", PhaseControl())
                runner.system.apply_requests(Requests())
            case 4 | 5:
                runner.system.apply_requests(Requests(stages={"A": rng.randrange(stage_count)}))
            case 6:
                runner.restore_snapshot()
        runner.run_seconds(rng.randint(1, 12), draw_phases(rng, rng.random()))
    check_safety(runner)
    assert len(set(runner.states)) > 8


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.sampled_from(METHODS))
def test_every_call_is_served_and_a_transition_ends_when_its_timeline_predicts(seed, method):
    rng = random.Random(seed)
    runner = Runner(draw_junction(rng)).run_seconds(rng.randint(200, 400))
    timeline = runner.change_pattern(pattern := draw_pattern(rng, True), method)
    runner.run_seconds(1300)
    check_safety(runner)
    for number in PHASES:
        assert max(end_s - start_s for start_s, end_s in runner.list_spans(number - 1, "ry")) < 2 * 140
    if pattern.is_coordinated and timeline.cycles:
        ends_s = [end_s for _, end_s in runner.list_spans(1) if end_s > timeline.in_step_s]
        assert len(ends_s) > 2 and len({end_s % pattern.cycle_s for end_s in ends_s}) == 1


def test_saturated_phases_run_their_splits_from_the_offset():
    runner = Runner(build_ring_junction(build_pattern(offset_s=20))).run_seconds(500)
    assert {number: set(runner.list_greens_s(number)[1:]) for number in PHASES} == {
        number: {split_s - 5} for number, split_s in SPLITS_S.items()
    }
    assert {start_s % 90 for start_s, _ in runner.list_spans(1)[1:]} == {20}


def test_the_offset_may_refer_to_the_start_of_yellow():
    network = build_ring_junction(build_pattern(offset_s=20), offset_reference="start of yellow")
    assert {end_s % 90 for _, end_s in Runner(network).run_seconds(500).list_spans(1)} == {20}


@pytest.mark.parametrize(("is_fixed", "expected_s"), [(True, (35, 30)), (False, (21, 44))])
def test_unused_time_goes_to_the_next_phase_only_with_fixed_force_offs(is_fixed, expected_s):
    runner = Runner(build_ring_junction(has_fixed_force_offs=is_fixed)).run_seconds(500, (4, 8))
    assert (runner.list_greens_s(4)[-1], runner.list_greens_s(2)[-1] - 15) == expected_s


def test_a_free_controller_gaps_out_maxes_out_and_rests_in_green():
    runner = Runner(build_ring_junction(build_pattern(is_coordinated=False))).run_seconds(100, ())
    assert set(runner.states) == {"rGrrrGrrr"}
    runner.run_seconds(100, (2, 4)).run_seconds(100, (4,))
    assert runner.states[129:131] == ["rGrrrGrrr", "ryrrryrrr"] and runner.list_greens_s(4)[0] == 21
    assert set(runner.states[-50:]) == {"rrrGrrrGr"}


@pytest.mark.parametrize(
    ("method", "expected_s"), [("shortway", [90, 80, 90]), ("add-only", [90, *[106] * 5, 90]), ("dwell", [90, 170, 90])]
)
def test_each_method_corrects_the_offset_within_its_limits(method, expected_s):
    runner = Runner(build_ring_junction()).run_seconds(200)
    runner.change_pattern(build_pattern(offset_s=80), method)
    ends_s = [end_s for _, end_s in runner.run_seconds(800).list_spans(1) if end_s > 100]
    assert [b - a for a, b in pairwise(ends_s)][: len(expected_s)] == expected_s


def test_a_new_pattern_recalls_a_phase_whose_lane_cannot_call_it():
    runner = Runner(build_ring_junction(undetected_phases=frozenset({4}))).run_seconds(200, ())
    assert runner.list_greens_s(4) == []
    runner.change_pattern(build_pattern(is_coordinated=False))
    assert runner.run_seconds(300, ()).list_greens_s(4)[-3:] == runner.list_greens_s(2)[-3:] == [8, 8, 8]


def test_a_new_order_starts_at_a_barrier_and_skips_no_phase():
    runner = Runner(build_ring_junction()).run_seconds(95)
    runner.change_pattern(build_pattern(sequence=LAGGING))
    runner.run_seconds(300)
    starts = sorted((start_s, n) for n in (1, 2, 3, 4) for start_s, _ in runner.list_spans(n - 1) if start_s >= 70)
    assert [number for _, number in starts[:8]] == [1, 2, 4, 3, 2, 1, 4, 3]


def test_the_offset_counts_from_each_midnight():
    runner = Runner(build_ring_junction(build_pattern(SPLITS_S | {2: 36, 6: 33}, 7)), DAY_S - 200).run_seconds(200)
    runner.set_timelines(resync_at_midnight(runner.network, runner.system.timelines, DAY_S))
    assert runner.system.timelines["A"].cycles
    assert (runner.run_seconds(600).list_spans(1)[-1][0] - DAY_S) % 91 == 7


def test_holds_force_offs_omits_and_calls_select_the_phases():
    runner = Runner(build_ring_junction()).run_seconds(10)
    runner.system.set_phase_control("A", PhaseControl(holds=frozenset({2, 6}), force_offs=frozenset({2, 6})))
    assert set(runner.run_seconds(200).states[10:]) == {"rGrrrGrrr"}
    others = frozenset(PHASES) - {3, 8}
    runner.system.set_phase_control("A", PhaseControl(frozenset({3, 8}), others, others, frozenset({3, 8})))
    assert runner.run_seconds(100, ()).states[210:] == ["ryrrryrrr"] * 3 + ["r" * 9] * 2 + ["rrGrrrrGr"] * 95


def test_a_restored_snapshot_displays_what_the_original_does():
    original, restored = (Runner(build_ring_junction()) for _ in range(2))
    for step in range(60):
        original.run_seconds(7, PHASES[step % 3 :: 2])
        restored.run_seconds(7, PHASES[step % 3 :: 2]).restore_snapshot()
    assert restored.states == original.states


def test_committed_states_lead_to_a_stage():
    runner = Runner(build_ring_junction())
    model = RingModel(runner.network, "A")
    for _ in range(120):
        states, stage = runner.run_seconds(1).system.list_committed_states("A", runner.now_s - 1)
        assert (states[0], states[-1]) == (runner.states[-1], model.states[stage]) and len(states) <= 6


def test_greens_are_logged_by_phase_number():
    runner = Runner(build_ring_junction(is_permissive=True)).run_seconds(180)
    log = GreenLog(RingModel(runner.network, "A"))
    for time_s, state in enumerate(runner.states):
        log.record_state(state, time_s)
        if time_s == 89:
            log.pop_greens(90)
    assert log.pop_greens(180) == {number: (1, split_s - 5) for number, split_s in SPLITS_S.items()}


@pytest.mark.parametrize(
    ("states", "message"),
    [
        ({0: "GGrrrrrrr"}, "conflicting greens: links 0 and 1"),
        ({0: "rGrrrrrrG"}, "conflicting greens: links 1 and 8"),
        ({0: "rrrrrrrrr", 1: "rGrrrrrrr", 8: "ryrrrrrrr"}, "minimum green: link 1 had 7 s"),
        ({0: "rGrrrrrrr", 9: "ryrrrrrrr", 11: "rrrrrrrrr"}, "yellow time: link 1 had 2 s"),
        ({0: "rGrrrrrrr", 9: "ryrrrrrrr", 12: "rrrrrrrrr", 13: "rrGrrrrrr"}, "intergreen time: link 1 to link 2"),
        ({0: "rrrrrrrrr", 1: "rrrrrrrrG", 7: "rrrrrrrrr"}, "minimum green: link 8 had 6 s"),
        ({0: "rrrrrrrrG", 9: "rrrrrrrrr", 22: "rGrrrrrrr"}, "link 8 to link 1 had 13 s and needs 14 s"),
    ],
)
def test_the_monitor_rejects_each_kind_of_unsafe_state(states, message):
    monitor = RingModel(build_ring_junction(has_crossing=True), "A").create_monitor()
    *accepted, (last_s, last_state) = states.items()
    for time_s, state in accepted:
        monitor.check_state(state, time_s)
    with pytest.raises(UnsafeStateError, match=message):
        monitor.check_state(last_state, last_s)


def test_a_phase_that_is_in_both_rings_runs_alone():
    groups = list_barrier_groups((((1, 2), (5, 2)), ((3, 4), (4,))), (2,))
    assert groups == (((3,),), ((4,),), ((1,), (5,)), ((2,),))


def test_a_command_carries_a_ring_timing():
    signal = build_ring_junction().signals["A"]
    timing, now = build_timing(signal, build_pattern(offset_s=17, sequence=LAGGING)), "2027-01-04T17:30:00Z"
    pattern = Pattern.from_timing(signal, timing)
    command = Command(signal="A", plan_id=1, pattern=pattern, transition="dwell", start=now, expires=now)
    assert (pattern.cycle_s, pattern.offset_s, pattern.splits_s) == (90, 17, list(SPLITS_S.values()))
    assert get_commanded_timing(signal, Command.model_validate_json(command.to_payload())) == timing
