"""Exports with time-of-day switches, judged by the states that plain SUMO displays."""

import xml.etree.ElementTree as ET
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import Path

import pytest

from graphtsc.adapters.sumo.programs import read_plan, write_plan
from graphtsc.adapters.sumo.schedules import WEEK_S, write_schedule
from graphtsc.adapters.sumo.tools import run_tool
from graphtsc.adapters.sumo.trials import TrialRunner
from graphtsc.networks.errors import InputError
from graphtsc.networks.phasing import build_timing, describe_phasing
from graphtsc.networks.signal import Timing
from graphtsc.networks.trial import Trial
from graphtsc.optimizer.actuation import COORDINATED, ActuationStyle, apply_actuation
from tests.integration.test_signal_programs import PROGRAMS, STATES, build_logic, build_waut, net_file  # noqa: F401
from tests.support import load_test_scenario

FLOWS = "".join(
    f'<flow id="{a}" from="{a}0A0" to="A0{b}0" begin="0" end="9000" probability="0.1"/>'
    for a, b in (("top", "bottom"), ("left", "right"))
)
PATTERNS = [(40, 26, 5), (24, 41, 61), (40, 26, 47), (30, 70, 0), (36, 25, 33)]
"""The two splits, and the offset."""


@pytest.fixture
def load_program(net_file):  # noqa: F811
    def load_with_traffic(program):
        Path("own.add.xml").write_text(f"<additional>{program}</additional>")
        Path("own.rou.xml").write_text(f"<routes>{FLOWS}</routes>")
        files = {"net-file": net_file, "additional-files": "own.add.xml", "route-files": "own.rou.xml"}
        options = "".join(f'<{name} value="{value}"/>' for name, value in files.items())
        Path("own.sumocfg").write_text(f"<configuration>{options}</configuration>")
        return load_test_scenario(Path("own.sumocfg").resolve(), Path.cwd())

    return load_with_traffic


def record_states(exported, end_s, begin_s=0):
    """The state in each second."""
    event = '<timedEvent type="SaveTLSStates" source="A0" dest="states.xml"/>'
    Path("states.add.xml").write_text(f"<additional>{event}</additional>")
    files = ",".join(["own.add.xml", *exported, "states.add.xml"])
    options = "-c", "own.sumocfg", "-a", files, "--begin", begin_s, "--end", end_s
    run_tool("sumo", *options, input_file=Path("own.sumocfg"), directory=Path.cwd())
    return [row.get("state") for row in ET.parse("states.xml").iter("tlsState")]


def build_plan(network, first_s, second_s, offset_s, *, is_coordinated=True):
    signal = network.signals["A0"]
    pattern = describe_phasing(signal, signal.installed).timing
    splits_s = tuple(zip(pattern.split_by_phase, (first_s, second_s), strict=True))
    pattern = replace(pattern, splits_s=splits_s, cycle_s=first_s + second_s, offset_s=offset_s)
    return {"A0": build_timing(signal, replace(pattern, is_coordinated=is_coordinated and pattern.is_coordinated))}


def assert_is_safe(signal, states):
    """Every interval is displayed in order, each clearance in full, and each green for at least its minimum."""
    if rings := signal.program.rings:
        cycle = [
            step
            for phase in rings.phases
            for step in (
                (phase.state, phase.min_green_s, False),
                (phase.state.replace("G", "y").replace("g", "y"), phase.yellow_s, True),
                ("r" * len(phase.state), phase.red_s, True),
            )
        ]
    else:
        limits = zip(signal.program.phases, signal.shortest_s, strict=True)
        cycle = [(interval.state, min_s, interval.is_clearance) for interval, min_s in limits]
    runs = [(state, len(list(group))) for state, group in groupby(states)][1:-1]
    runs = runs[[state for state, _ in runs].index(cycle[0][0]) :]
    assert len(runs) > 20
    for index, (state, duration_s) in enumerate(runs):
        expected, min_s, is_clearance = cycle[index % len(cycle)]
        assert state == expected and duration_s >= int(min_s), index
        assert not is_clearance or duration_s < min_s + 1, index


def list_cycles_s(states):
    starts_s = [second for second, pair in enumerate(pairwise(states)) if pair[0] != pair[1] == STATES[1]]
    return [after - before for before, after in pairwise(starts_s)]


@pytest.mark.parametrize("kind", ["static", "next", "fractional", "actuated", "added actuation", "NEMA"])
def test_no_switch_cuts_a_clearance_or_a_minimum_green(load_program, kind):
    network = load_program(PROGRAMS.get(kind, PROGRAMS["static"])).network
    plans = [build_plan(network, *pattern) for pattern in PATTERNS]
    if kind == "added actuation":
        styles = COORDINATED, ActuationStyle(), COORDINATED, COORDINATED, ActuationStyle()
        plans = [apply_actuation(network, plan, style) for plan, style in zip(plans, styles, strict=True)]
    switches = [(607 * index, plan) for index, plan in enumerate(plans * 3)]
    assert write_schedule(Path("week.xml"), network, switches, plans[0], 0) == []
    states = record_states(["week.xml"], 9100)
    assert_is_safe(network.signals["A0"], states)
    if kind in ("static", "next", "NEMA"):
        for (start_s, plan), (end_s, _) in pairwise(switches[:6]):
            write_plan(Path("plan.xml"), network, plan, 0)
            assert list_cycles_s(states[start_s:end_s])[-1] == plan["A0"].cycle_s
            assert kind != "static" or states[end_s - 100 : end_s] == record_states(["plan.xml"], end_s)[-100:]


def test_a_ring_barrier_signal_that_runs_free_is_not_switched(load_program):
    network = load_program(PROGRAMS["NEMA"]).network
    free, coordinated = build_plan(network, 40, 26, 0, is_coordinated=False), build_plan(network, 30, 50, 0)
    assert write_schedule(Path("week.xml"), network, [(0, free), (900, coordinated)], coordinated, 0) == ["A0"]
    assert read_plan(Path("week.xml"), network) == coordinated


def test_a_schedule_repeats_in_the_next_week_and_is_not_read_as_one_plan(load_program):
    network = load_program(PROGRAMS["static"]).network
    first, second = build_plan(network, 40, 26, 5), build_plan(network, 30, 70, 0)
    write_schedule(Path("week.xml"), network, [(0, first), (900, second)], first, 0)
    states = record_states(["week.xml"], WEEK_S + 1800, WEEK_S - 900)
    assert_is_safe(network.signals["A0"], states)
    assert [list_cycles_s(states[start_s : start_s + 900])[-1] for start_s in (0, 900, 1800)] == [100, 66, 100]
    write_plan(Path("plan.xml"), network, second, 0)
    assert record_states(["week.xml"], 1200, 900) == record_states(["plan.xml"], 1200, 900)
    with pytest.raises(InputError, match="is a time-of-day schedule, not one plan"):
        read_plan(Path("week.xml"), network)


@pytest.mark.parametrize("procedure", ["", 'procedure="GSP" synchron="true"'])
def test_an_export_overrides_the_installed_schedule(load_program, procedure):
    installed = build_waut('period="1000"', procedure, peak_s=130, night_s=400)
    network = load_program(installed).network
    write_plan(Path("plan.xml"), network, plan := build_plan(network, 40, 26, 5), 0)
    states = record_states(["plan.xml"], 2500)
    assert set(list_cycles_s(states)) == {66}
    assert_is_safe(network.signals["A0"], states)
    assert read_plan(Path("plan.xml"), network) == plan
    reloaded = load_program(installed + "".join(ET.tostring(e, "unicode") for e in ET.parse("plan.xml").getroot()))
    schedule = reloaded.network.signals["A0"].program.schedule
    assert {schedule.get_switch(second).program.timing for second in range(1000)} == {plan["A0"]}


@pytest.mark.parametrize("procedure", ["", 'procedure="GSP" synchron="true"'])
def test_a_schedule_overrides_the_installed_one_and_falls_back_to_it(load_program, procedure):
    network = load_program(build_waut(procedure=procedure, peak_s=900, night_s=2700)).network
    installed = {"A0": network.signals["A0"].installed}
    plans = [build_plan(network, 40, 26, 5), build_plan(network, 30, 50, 9), installed, installed]
    write_schedule(Path("week.xml"), network, list(zip((0, 900, 1800, 3600), plans, strict=True)), plans[0], 0)
    states = record_states(["week.xml"], 3600)
    assert_is_safe(network.signals["A0"], states)
    assert [list_cycles_s(states[: end_s - 200])[-1] for end_s in range(900, 3601, 900)] == [66, 80, 97, 41]


def test_a_trial_runs_the_plan_and_its_baseline_follows_the_installed_schedule(load_program):
    def run_trial(program, plan=None):
        return TrialRunner(load_program(program)).run_trial(Trial(1, 0, 600, plan)).delay_s

    scheduled, plan = build_waut(peak_s=41, night_s=5000), {"A0": Timing((50, 3, 10, 3), 7)}
    night = build_logic("static", 17, 3, 18, 3)
    assert run_trial(scheduled, plan) == run_trial(night, plan)
    installed = {"A0": Timing((17, 3, 18, 3), 11)}
    assert run_trial(scheduled, installed) == run_trial(scheduled) > run_trial(night)


def test_a_scheduled_signal_has_the_strictest_limits_of_its_programs(load_program):
    peak = build_logic("static", 47, 3, 44, 3, program_id="peak", GSP=50)
    stricter = build_logic("static", "47 minDur=15", 3, 44, 5, program_id="peak")
    signal = load_program(build_waut().replace(peak, stricter)).network.signals["A0"]
    assert (signal.locked, signal.shortest_s, signal.longest_s) == ("", (15, 3, 7, 5), (150, 3, 150, 5))
    different = load_program(build_waut().replace(STATES[0], STATES[0].replace("g", "r"), 1))
    assert "programs differ" in different.network.signals["A0"].locked
