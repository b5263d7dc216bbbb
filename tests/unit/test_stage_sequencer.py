"""Skips and recalls, on generated junctions and under arbitrary requests."""

from itertools import groupby, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphtsc.networks.monitor import ConflictMonitor
from graphtsc.networks.policy import ActiveInterval
from graphtsc.networks.roads import Connection, Edge, Network
from graphtsc.networks.rules import TimingRules, apply_timing_rules
from graphtsc.networks.stage_changes import build_stage_changes
from graphtsc.networks.stage_sequencer import MAX_WAIT_S, StageSequencer
from tests.unit.junctions import CROSSING, FOUR_STAGES, THREE_STAGES, build_junction, build_program

APPROACHES = ("north", "north", "south", "south", "east", "east")
"""Even links go through, and odd links turn left."""
STAGE_STATES = ("GgGgrr", "GGrrrr", "rrGGrr", "rGrGrr", "GrGrrr", "rrrrGG", "rrrrGg", "rrrrrG")


def build_six_link_junction(rows):
    edges = {name: Edge(name, 200, 10, (0, 1), 2) for name in (*APPROACHES, *map(str, range(6)))}
    movements = {
        (edge, str(link)): (Connection(link % 2, "sl"[link % 2], 2, 10, signal="A", link_index=link),)
        for link, edge in enumerate(APPROACHES)
    }
    return Network(edges, movements, {"A": apply_timing_rules(build_program(rows), TimingRules(min_cycle_s=20))})


@st.composite
def generate_programs(draw):
    states, rows = draw(st.lists(st.sampled_from(STAGE_STATES), min_size=2, max_size=5, unique=True)), []
    for state, following in pairwise([*states, states[0]]):
        ending = [
            now != "r" and (then == "r" or now + then == "Gg") for now, then in zip(state, following, strict=True)
        ]
        rows.append((state, draw(st.sampled_from([5, 6.5, 12, 30]))))
        for letter, durations_s in (("y", [3, 3.5, 5]), ("r", [0, 1, 2.5])) if any(ending) else ():
            if duration_s := draw(st.sampled_from(durations_s)):
                rows.append(
                    ("".join(letter if ends else now for now, ends in zip(state, ending, strict=True)), duration_s)
                )
    return rows


def run_requests(network, requests, *, keep_order=False):
    """The state in each second. The monitor checks each."""
    model = network.signal_models["A"]
    approaches = network.approaches["A"]
    changes = build_stage_changes(model, approaches, keep_order=keep_order)
    sequencer = StageSequencer(model, changes, ActiveInterval(0, 0))
    monitor, states = ConflictMonitor(model, may_skip=sequencer.may_skip, approaches=approaches), []
    for second, request in enumerate(requests):
        states.append(sequencer.advance_stage(second, request))
        monitor.check_state(states[-1], second)
    return states


def list_runs(states):
    return [(state, len(list(seconds))) for state, seconds in groupby(states)]


@settings(max_examples=150)
@given(
    generate_programs(),
    st.lists(st.tuples(st.none() | st.integers(0, 14), st.sampled_from([1, 8, 30, 140])), min_size=5, max_size=25),
    st.booleans(),
)
def test_arbitrary_requests_never_break_a_rule_or_a_recall(rows, requests, keep_order):
    network = build_six_link_junction(rows)
    states = run_requests(
        network, [stage for stage, seconds in requests for _ in range(seconds)], keep_order=keep_order
    )
    installed = [state for state, _ in rows]
    max_wait_s = max(MAX_WAIT_S, network.signals["A"].installed.cycle_s + len(rows))
    for link in range(6):
        letters = "".join(state[link] for state in states)
        assert "Gr" not in letters and "gr" not in letters and "Gg" not in letters
        if any(state[link] != "r" for state in installed):
            assert max(map(len, letters.replace("g", "G").split("G"))) <= max_wait_s
    for before, after in set(pairwise(states)) - set(pairwise(installed * 2)):
        trapped = [link for link in (1, 3, 5) if before[link] + after[link] == "gy"]
        assert not [link for link in trapped for other in (0, 2, 4) if other != link - 1 and after[other] == "G"]
    assert not keep_order or set(states) <= set(installed)


def test_a_skip_has_the_installed_yellow_and_red_clearance():
    runs = list_runs(run_requests(build_junction(FOUR_STAGES[:9]), [6] * 20))
    assert runs == [("Grrr", 7), ("yrrr", 3), ("rrrr", 1), ("rrGr", 9)]


@pytest.mark.parametrize(
    ("network", "keep_order"),
    [(build_junction(THREE_STAGES), True), (build_junction(THREE_STAGES, crossings=(CROSSING,)), False)],
    ids=["setting", "crossing"],
)
def test_the_order_is_kept_by_a_setting_and_at_a_crossing(network, keep_order):
    states = [state for state, _ in list_runs(run_requests(network, [5] * 200, keep_order=keep_order))]
    assert states[:6] == [state for state, _ in THREE_STAGES[:6]]


def test_a_skip_ends_the_opposing_through_green_with_a_permissive_turn():
    rows = ("GgGgrr", 30), ("yyyyrr", 3), ("rrrrGG", 20), ("rrrryy", 3), ("rrGGrr", 10), ("rryyrr", 3)
    runs = list_runs(run_requests(build_six_link_junction(rows), [4] * 20))
    assert runs == [("GgGgrr", 7), ("yyyyrr", 3), ("rrGGrr", 10)]


def test_a_stage_that_serves_no_known_lane_counts_as_clearance_and_is_on_recall():
    runs = list_runs(run_requests(build_junction(FOUR_STAGES), [6] * 20 + [0] * 150))
    assert runs[4:7] == [("rryr", 3), ("rrrr", 1 + 7 + 3 + 1), ("Grrr", runs[6][1])]
    assert "rrrG" in dict(runs)
