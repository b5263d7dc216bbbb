"""The signal model of a junction that can be checked by hand, and each rule of the conflict monitor."""

import pytest

from graphtsc.networks.monitor import ConflictMonitor, UnsafeStateError
from tests.unit.junctions import FRACTIONAL, build_junction

MODEL = build_junction().signal_models["A"]


def check_states(model, *changes):
    monitor = ConflictMonitor(model)
    for time_s, state in changes:
        monitor.check_state(state, time_s)


def test_groups_have_the_shortest_permitted_times():
    times_s = [(group.links, group.min_green_s, group.min_yellow_s) for group in MODEL.groups]
    assert times_s == [((0,), 7, 3), ((1,), 17, 3), ((2,), 7, 4), ((3,), 7, 0)]
    # Link 0's clearance for link 2 includes the minimum of the left-turn stage, which does not conflict with it.
    assert MODEL.intergreens_s == ({2: 15, 3: 15}, {2: 5, 3: 5}, {0: 5, 1: 5}, {0: 5, 1: 5})


def test_a_lane_is_served_by_its_protected_stage_and_calls_during_the_others():
    north, left, east = ("north", 0), ("north", 1), ("east", 0)
    assert {
        index: (stage.groups, stage.served_lanes, stage.calling_lanes) for index, stage in MODEL.stages.items()
    } == {0: ({0, 1}, (north,), (left, east)), 2: ({1}, (left,), (north, east)), 5: ({2, 3}, (east,), (north, left))}


def test_fractional_times_round_down():
    model = build_junction(FRACTIONAL).signal_models["A"]
    assert (model.groups[0].min_yellow_s, model.intergreens_s[0][2], model.intergreens_s[2][0]) == (3, 4, 4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ([(50, "GgGr")], "conflicting greens: links 0 and 2"),
        ([(50, "GGrr")], "conflicting greens: link 1 must be permissive while link 0 is green"),
        ([(50, "rrGG"), (56, "rryr")], "minimum green: link 2 had 6 s and needs 7 s"),
        ([(50, "rrGG"), (57, "rrrr")], "yellow time: link 2 had 0 s and needs 4 s"),
        ([(50, "rrGG"), (57, "rryr"), (60, "rrrr")], "yellow time: link 2 had 3 s and needs 4 s"),
        ([(50, "rrGG"), (57, "rryr"), (61, "Ggrr")], "intergreen time: link 2 to link 0 had 4 s and needs 5 s"),
    ],
)
def test_a_violation_raises_an_error_with_signal_time_and_rule(changes, message):
    check_states(MODEL, (0, "rrrr"), (50, "rrGG"), (57, "rryr"), (61, "rrrr"), (62, "Ggrr"))
    with pytest.raises(UnsafeStateError, match=f"signal 'A' at {changes[-1][0]} s: {message}$"):
        check_states(MODEL, (0, "rrrr"), *changes)


def test_the_links_of_a_group_must_agree():
    model = build_junction((("GGrr", 30), ("yyrr", 3), ("rrGr", 30), ("rryr", 3))).signal_models["A"]
    with pytest.raises(UnsafeStateError, match=r"signal group: links \(0, 1\)"):
        check_states(model, (0, "rGGr"))
