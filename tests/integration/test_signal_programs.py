"""Each kind of SUMO program: what is parsed, what a plan preserves, and what the twin and the export display."""

import subprocess
import sys
import xml.etree.ElementTree as ET
from dataclasses import replace
from datetime import datetime
from itertools import groupby
from pathlib import Path
from zoneinfo import ZoneInfo

import libsumo
import pytest

from graphtsc.adapters.mqtt.protocol import Pattern
from graphtsc.adapters.sql.documents import dump_document, load_document
from graphtsc.adapters.sumo.programs import read_programs, write_plan
from graphtsc.adapters.sumo.simulation import Simulation
from graphtsc.adapters.sumo.tools import run_tool
from graphtsc.networks.errors import InputError
from graphtsc.networks.plan import UnsafePlanError, check_plan, get_installed_plan
from graphtsc.networks.signal import Signal, Timing
from graphtsc.networks.timeline import change_plan, create_steady_timelines, resync_at_midnight
from graphtsc.optimizer.actuation import ONLINE_COORDINATED, ONLINE_FREE, ActuationStyle, apply_actuation
from graphtsc.twin.field.simulator import FieldSimulator
from tests.support import load_test_scenario

DAY_S = 86400
STATES = NS_GREEN, NS_YELLOW, EW_GREEN, EW_YELLOW = "GGgrrrGGgrrr", "yyyrrryyyrrr", "rrrGGgrrrGGg", "rrryyyrrryyy"


def build_logic(kind, *phases, program_id="own", offset=11, states=STATES, extra="", **parameters):
    """Each phase is a duration, optionally followed by attributes: "20 minDur=8"."""
    rows = [f'<param key="{key}" value="{value}"/>' for key, value in parameters.items()]
    for state, phase in zip(states, phases, strict=True):
        attributes = dict(pair.split("=") for pair in f"state={state} duration={phase}".split())
        rows.append(ET.tostring(ET.Element("phase", attributes), "unicode"))
    return f'<tlLogic id="A0" type="{kind}" programID="{program_id}" offset="{offset}">{"".join(rows)}{extra}</tlLogic>'


def build_waut(attributes="", procedure="", peak_s=6 * 3600, night_s=21 * 3600):
    return (
        build_logic("static", 17, 3, 18, 3, program_id="night", GSP=20)
        + build_logic("static", 47, 3, 44, 3, program_id="peak", GSP=50)
        + f'<WAUT id="w" startProg="night" {attributes}><wautSwitch time="{peak_s}" to="peak"/>'
        + f'<wautSwitch time="{night_s}" to="night"/></WAUT><wautJunction wautID="w" junctionID="A0" {procedure}/>'
    )


VARIABLE = "24 minDur=9 maxDur=40"
NEMA_PARAMETERS = {"ring1": "0,2,0,4", "ring2": "0,2,0,4", "barrierPhases": "4,4", "coordinatePhases": "2,2"}
NEMA_PHASES = [f"99 minDur=6 maxDur={s} vehext=2 yellow=3 red=2 name={name}" for s, name in ((36, 2), (25, 4))]
NEMA_COORDINATION = {"coordinate-mode": "true", "total-cycle-length": 71, "maxRecall": "2,4"}
PROGRAMS = {
    "static": build_logic("static", 31, 3, 24, 3),
    "next": build_logic(
        "static", "31 next=2", "24 next=3", "3 next=1", "3 next=0", states=(NS_GREEN, EW_GREEN, NS_YELLOW, EW_YELLOW)
    ),
    "fractional": build_logic("static", 30.4, 3.6, 24.5, 3.5),
    "actuated": build_logic("actuated", VARIABLE, 3, VARIABLE, 3),
    "below minimum": build_logic("actuated", *["4 minDur=14 maxDur=40", "2 minDur=4 maxDur=4"] * 2),
    "short green": build_logic("actuated", VARIABLE, "4 minDur=3 maxDur=6", "3 minDur=4 maxDur=15", 3),
    "constant green": build_logic("actuated", VARIABLE, 3, 26, 3),
    "no minimum": build_logic("actuated", "18 maxDur=40", 3, VARIABLE, 3),
    "no maximum": build_logic("actuated", "18 minDur=9", 3, VARIABLE, 3),
    "delay_based": build_logic("delay_based", VARIABLE, "2 minDur=4 maxDur=4", VARIABLE, 3),
    "coordinated": build_logic(
        "actuated",
        *(f"{VARIABLE} earliestEnd=24 latestEnd=30", 3, f"{VARIABLE} earliestEnd=55 latestEnd=58", 3),
        coordinated="true",
        cycleTime=61,
    ),
    "WAUT": build_waut(peak_s=130, night_s=400),
    "NEMA": build_logic("NEMA", *NEMA_PHASES, states=STATES[::2], **NEMA_PARAMETERS, **NEMA_COORDINATION),
}
# The twin rests in green while nobody calls, and SUMO's actuated logic does not. A vehicle that is halted at each
# stop line calls for a green, and extends none.
WAITING_VEHICLES = "".join(
    f'<vehicle id="{edge}" depart="0" departPos="stop"><route edges="{edge}"/>'
    f'<stop lane="{edge}_0" endPos="-5" duration="1000000"/></vehicle>'
    for edge in ("top0A0", "left0A0")
)


@pytest.fixture(scope="module")
def net_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("junction") / "junction.net.xml"
    shape = "--grid", "--grid.number", 1, "--grid.attach-length", 150, "--tls.set", "A0", "--no-turnarounds"
    run_tool("netgenerate", *shape, "-o", path, input_file=path)
    return path


@pytest.fixture
def load_program(net_file, tmp_path):
    def load_with_traffic(program, saturated=False, routes=WAITING_VEHICLES, **rules):
        if saturated:
            routes = '<vType id="car" sigma="0" speedDev="0"/>' + "".join(
                f'<flow id="{a}" type="car" from="{a}0A0" to="A0{b}0" begin="0" end="900" period="1.5"/>'
                for a, b in (("top", "bottom"), ("left", "right"))
            )
        (tmp_path / "own.add.xml").write_text(f"<additional>{program}</additional>")
        (tmp_path / "own.rou.xml").write_text(f"<routes>{routes}</routes>")
        (configuration := tmp_path / "own.sumocfg").write_text(
            f'<c><net-file value="{net_file}"/><additional-files value="own.add.xml"/>'
            '<route-files value="own.rou.xml"/></c>'
        )
        (tmp_path / "scratch").mkdir(exist_ok=True)
        return load_test_scenario(configuration, tmp_path / "scratch", **rules)

    yield load_with_traffic
    if libsumo.isLoaded():
        libsumo.close()


def build_plan(network, style=None):
    signal = network.signals["A0"]
    if signal.locked or signal.program.rings:
        return get_installed_plan(network)
    durations_s = tuple(
        base_s + 22 * (index in signal.adjustable) for index, base_s in enumerate(signal.base_durations_s)
    )
    return apply_actuation(network, {"A0": Timing(durations_s, 19)}, style or ActuationStyle())


def record_states(simulation, duration_s):
    """Without `simulation`, plain SUMO is stepped."""
    states = []
    for _ in range(duration_s):
        simulation.run_until(simulation.now_s + 1) if simulation else libsumo.simulationStep()
        states.append(libsumo.trafficlight.getRedYellowGreenState("A0"))
    return states


def run_plain_sumo(scenario, additional, duration_s):
    files = ",".join(["own.add.xml", *additional])
    libsumo.start(["sumo", "-c", str(scenario.source), "-a", files, "--seed", "1", "--no-warnings"])
    states = record_states(None, duration_s)
    libsumo.close()
    return states


def start_twin(scenario, timelines, begin_s=0, **options):
    simulation = Simulation(scenario, 1, begin_s, use_route_files=True, **options)
    simulation.set_timelines(timelines)
    return simulation


def get_durations(states):
    """The durations of each state's complete displays."""
    runs = [(state, len(list(group))) for state, group in groupby(states)][1:-1]
    return {state: {duration_s for other, duration_s in runs if other == state} for state, _ in runs}


def get_green_starts(states, begin_s):
    return [begin_s + index for index in range(1, len(states)) if states[index] == NS_GREEN != states[index - 1]]


@pytest.mark.parametrize("saturated", [False, True], ids=["waiting", "saturated"])
@pytest.mark.parametrize(
    ("kind", "style"),
    [(kind, None) for kind in PROGRAMS]
    + [(kind, style) for kind in ("static", "next") for style in (ONLINE_FREE, ONLINE_COORDINATED)],
)
def test_twin_and_export_display_the_same_states(load_program, kind, style, saturated):
    # SUMO's WAUT switches programs without a yellow, which the twin copies only at a locked signal.
    scenario = load_program(PROGRAMS[kind], saturated, locked=frozenset(["A0"] if kind == "WAUT" else []))
    plan, signal = build_plan(scenario.network, style), scenario.network.signals["A0"]
    assert bool(signal.locked) == (kind in ("coordinated", "WAUT"))
    write_plan(Path("plan.xml"), scenario.network, plan, 0)
    exported = run_plain_sumo(scenario, ["plan.xml"], 600)
    displayed = record_states(start_twin(scenario, create_steady_timelines(plan)), 600)
    if signal.locked or not plan["A0"].actuation:
        assert displayed == exported
    elif not plan["A0"].runs_free:
        assert displayed[200:] == exported[200:]
    elif kind == "no maximum" and saturated:
        assert set(displayed[200:]) == set(exported[200:]) == {NS_GREEN}
    else:  # A free signal's position in its cycle depends on its start.
        assert get_durations(displayed[150:]) == get_durations(exported[150:]) != {}


@pytest.mark.parametrize(
    ("kind", "expected_s"),
    [
        ("below minimum", (14, 4, 14, 4)),
        ("short green", (9, 3, 4, 3)),
        ("constant green", (9, 3, 26, 3)),
        ("no minimum", (18, 3, 9, 3)),
    ],
)
def test_a_plan_keeps_the_minimum_durations_that_sumo_runs(load_program, kind, expected_s):
    scenario = load_program(PROGRAMS[kind])
    write_plan(Path("plan.xml"), scenario.network, build_plan(scenario.network), 0)
    for additional in ([], ["plan.xml"]):
        durations = get_durations(run_plain_sumo(scenario, additional, 200))
        assert durations == {state: {duration_s} for state, duration_s in zip(STATES, expected_s, strict=True)}


def test_a_plan_may_not_change_the_limits_of_a_constant_green(load_program):
    network = load_program(PROGRAMS["constant green"]).network
    timing = build_plan(network)["A0"]
    with pytest.raises(UnsafePlanError, match="phase 2 must keep its installed"):
        check_plan(network, {"A0": replace(timing, actuation=replace(timing.actuation, min_s=(9, 3, 7, 3)))})


def test_a_green_has_no_maximum_after_a_rollback_and_in_its_snapshot(load_program):
    scenario = load_program(PROGRAMS["no maximum"], saturated=True)
    network, timing = scenario.network, build_plan(scenario.network)["A0"]
    pattern = Pattern.from_timing(network.signals["A0"], timing)
    assert Pattern.model_validate_json(pattern.to_payload()) == pattern
    capped = replace(timing, actuation=replace(timing.actuation, max_s=(35, 3, 35, 3)))
    simulation = start_twin(scenario, timelines := create_steady_timelines({"A0": capped}))
    assert get_durations(record_states(simulation, 200))[NS_GREEN] == {35}
    simulation.set_timelines(timelines := change_plan(network, timelines, get_installed_plan(network), 200))
    assert set(record_states(simulation, 300)[100:]) == {NS_GREEN}
    snapshot = simulation.take_snapshot()
    simulation.close()
    assert set(record_states(start_twin(scenario, timelines, 500, snapshot=snapshot), 100)) == {NS_GREEN}


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        (PROGRAMS["coordinated"], "coordinated"),
        (build_logic("actuated", f"{VARIABLE} latestEnd=30", 3, VARIABLE, 3), "latestEnd"),
        (build_logic("actuated", f"{VARIABLE} finalTarget=1", 3, VARIABLE, 3), "finalTarget"),
        (build_logic("actuated", VARIABLE, 3, VARIABLE, 3, **{"linkMinDur:0": 20}), "linkMinDur"),
        (build_logic("actuated", VARIABLE, 3, VARIABLE, 3, extra='<function id="f" nArgs="0"/>'), "function"),
        (build_logic("actuated", "24 minDur=-1", 3, VARIABLE, 3), "negative"),
        (build_logic("actuated", "24 maxDur=20", 3, VARIABLE, 3), "above its maxDur"),
        (build_logic("delay_based", VARIABLE, 3, VARIABLE, 3, extendMaxDur="true"), "extendMaxDur"),
        (PROGRAMS["next"].replace("static", "delay_based"), "ignores"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_a_program_with_an_unmodelled_feature_is_locked(load_program, program, reason):
    assert reason in load_program(program).network.signals["A0"].locked


@pytest.mark.parametrize(
    ("program", "expected_s"),
    [
        (PROGRAMS["NEMA"].replace('"71"', '"118"'), 118),
        (build_logic("NEMA", *NEMA_PHASES, states=STATES[::2], **NEMA_PARAMETERS), 71),
        (PROGRAMS["coordinated"], 61),
    ],
    ids=["coordinated NEMA", "free NEMA", "coordinated actuated"],
)
def test_the_reported_cycle_is_the_controllers_own(load_program, program, expected_s):
    assert load_program(program).network.signals["A0"].installed.cycle_s == expected_s


@pytest.mark.parametrize("kind", ["static", "next"])
@pytest.mark.parametrize("style", [ONLINE_FREE, ONLINE_COORDINATED], ids=["free", "coordinated"])
def test_an_export_is_read_back_with_its_actuation(load_program, kind, style):
    network = load_program(PROGRAMS[kind]).network
    write_plan(Path("plan.xml"), network, plan := build_plan(network, style), 0)
    parsed, expected = read_programs([Path("plan.xml")], 0)["A0"].timing, plan["A0"]
    assert replace(parsed.actuation, windows_s=None) == replace(expected.actuation, windows_s=None)
    assert (parsed.durations_s, parsed.offset_s, parsed.runs_free) == (expected.durations_s, 19, style is ONLINE_FREE)
    assert (parsed.actuation.windows_s or ())[::2] == (expected.actuation.windows_s or ())[::2]


def test_sumo_loads_two_exported_plans_together(load_program):
    scenario = load_program(PROGRAMS["static"])
    write_plan(Path("first.xml"), scenario.network, {"A0": Timing((40, 3, 20, 3))}, 0)
    write_plan(Path("second.xml"), scenario.network, {"A0": Timing((20, 3, 40, 3))}, 0)
    assert get_durations(run_plain_sumo(scenario, ["first.xml", "second.xml"], 200))[NS_GREEN] == {20}


@pytest.mark.parametrize("attributes", ["", 'period="24:00:00"', 'refTime="1800"'])
@pytest.mark.parametrize("day", [0, 1, 9])
def test_a_schedule_repeats_every_day_in_a_twin_and_its_snapshot(load_program, attributes, day):
    scenario, midnight_s = load_program(build_waut(attributes)), day * DAY_S
    signal = scenario.network.signals["A0"]
    timelines = create_steady_timelines(get_installed_plan(scenario.network), midnight_s)
    assert load_document(Signal, dump_document(signal)) == signal
    for hour, green_s, cycle_s in ((3, 17, 41), (7, 47, 97), (22, 17, 41)):
        simulation = start_twin(scenario, timelines, begin_s := midnight_s + hour * 3600)
        states, snapshot = record_states(simulation, 50), simulation.take_snapshot()
        simulation.close()
        simulation = start_twin(scenario, timelines, snapshot.time_s, snapshot=snapshot)
        states += record_states(simulation, 200)
        simulation.close()
        assert get_durations(states)[NS_GREEN] == {green_s}
        assert {(start_s - midnight_s) % cycle_s for start_s in get_green_starts(states, begin_s)} == {11}


def test_a_switch_procedure_truncates_no_interval_and_returns_to_the_offset(load_program):
    scenario = load_program(build_waut(procedure='procedure="GSP" synchron="true"', peak_s=100))
    states = record_states(Simulation(scenario, 1, 0), 1200)
    order, durations = [STATES.index(state) for state, _ in groupby(states)], get_durations(states)
    assert order == [(order[0] + step) % 4 for step in range(len(order))]
    assert durations[NS_YELLOW] == durations[EW_YELLOW] == {3} and min(durations[NS_GREEN]) == 17
    assert [start_s % 97 for start_s in get_green_starts(states, 0)[-2:]] == [11, 11]


def test_a_snapshot_of_a_signal_that_is_scheduled_off_can_be_loaded(load_program):
    scenario = load_program(build_waut(peak_s=20).replace('to="peak"', 'to="off"'))
    simulation = start_twin(scenario, timelines := create_steady_timelines(get_installed_plan(scenario.network)))
    off_state, snapshot = record_states(simulation, 30)[-1], simulation.take_snapshot()
    simulation.close()
    assert set(off_state) <= set("oO")
    assert set(record_states(start_twin(scenario, timelines, 30, snapshot=snapshot), 30)) == {off_state}


def test_a_schedule_that_names_an_undefined_program_is_refused(load_program):
    with pytest.raises(InputError, match=r"own\.add\.xml: signal 'A0': WAUT 'w' names program 'noon'"):
        load_program(build_waut().replace('to="peak"', 'to="noon"'))


@pytest.mark.parametrize("date", ["2027-01-14", "2027-03-28", "2027-10-31"])
def test_the_street_switches_programs_by_the_local_clock(load_program, date):
    start = datetime.fromisoformat(f"{date} 05:59").replace(tzinfo=ZoneInfo("Europe/Berlin"))
    street, program_ids = FieldSimulator(load_program(build_waut(), locked=frozenset(["A0"])), 1, start), []
    for _ in range(2):
        street.run_tick(lambda: None)
        program_ids.append(libsumo.trafficlight.getProgram("A0"))
    assert program_ids == ["night", "peak"]
    street.simulation.close()
    street, cycles_s = FieldSimulator(load_program(build_waut()), 1, start), []
    for _ in range(2):
        street.run_tick(lambda: None)
        cycles_s.append(street.simulation.signals.system.get_timeline("A0").timing.cycle_s)
    assert cycles_s == [41, 97]


def test_a_scheduled_signal_runs_a_plan_and_falls_back_to_the_program_that_is_due(load_program):
    scenario = load_program(build_waut(peak_s=500, night_s=1500))
    network, plan = scenario.network, {"A0": Timing((30, 3, 24, 3), 19)}
    simulation = start_twin(scenario, timelines := create_steady_timelines(get_installed_plan(network)))
    states = record_states(simulation, 100)
    simulation.set_timelines(timelines := change_plan(network, timelines, plan, 100))
    states += record_states(simulation, 700)
    simulation.set_timelines(timelines := change_plan(network, timelines, get_installed_plan(network), 800))
    states += record_states(simulation, 1100)
    starts_s, order = get_green_starts(states, 0), [STATES.index(state) for state, _ in groupby(states)]
    for first_s, last_s, cycle_s, offset_s in (
        (400, 800, 60, 19),
        (timelines["A0"].in_step_s, 1500, 97, 11),
        (1750, 1900, 41, 11),
    ):
        assert {start_s % cycle_s for start_s in starts_s if first_s <= start_s < last_s} == {offset_s}
    assert order == [(order[0] + step) % 4 for step in range(len(order))]
    assert get_durations(states)[NS_YELLOW] == get_durations(states)[EW_YELLOW] == {3}


def test_a_scheduled_actuated_signal_runs_the_limits_of_each_program_and_of_a_plan(load_program):
    waut = build_waut(peak_s=200)
    programs = [
        build_logic("actuated", *[f"{min_s} minDur={min_s} maxDur={max_s}", 3] * 2, program_id=name)
        for name, min_s, max_s in (("night", 9, 20), ("peak", 9, 35))
    ]
    scenario = load_program("".join(programs) + waut[waut.index("<WAUT") :], saturated=True)
    network, installed = scenario.network, scenario.network.signals["A0"].installed
    simulation = start_twin(scenario, timelines := create_steady_timelines(get_installed_plan(network)))
    assert get_durations(record_states(simulation, 200)[60:])[NS_GREEN] == {20}
    assert get_durations(record_states(simulation, 200)[40:])[NS_GREEN] == {35}
    timing = replace(installed, offset_s=0, actuation=replace(installed.actuation, max_s=(27, 3, 27, 3)))
    simulation.set_timelines(timelines := change_plan(network, timelines, {"A0": timing}, 400))
    assert get_durations(record_states(simulation, 200)[40:])[NS_GREEN] == {27}
    simulation.set_timelines(change_plan(network, timelines, {"A0": installed}, 600))
    assert get_durations(record_states(simulation, 200)[40:])[NS_GREEN] == {35}


@pytest.mark.parametrize(("kind", "cycle_s"), [("static", 61), ("WAUT", 41), ("coordinated", 61), ("NEMA", 71)])
def test_a_locked_signal_counts_its_offset_from_each_midnight(load_program, kind, cycle_s):
    scenario = load_program(build_waut() if kind == "WAUT" else PROGRAMS[kind], locked=frozenset(["A0"]))
    expected_s = get_green_starts(run_plain_sumo(scenario, [], 900), 0)[-3:]
    simulation = start_twin(
        scenario, timelines := create_steady_timelines(get_installed_plan(scenario.network)), DAY_S - 100
    )
    before = record_states(simulation, 100)
    simulation.set_timelines(resync_at_midnight(scenario.network, timelines, DAY_S))
    states = record_states(simulation, 900)
    assert DAY_S % cycle_s and get_green_starts(states, 0)[-3:] == expected_s
    assert get_durations(before + states)[NS_YELLOW] == {3}


@pytest.mark.parametrize(("method", "expected_s"), [("shortway", [61, 59]), ("dwell", [61, 120])])
def test_the_street_uses_the_transition_setting_at_midnight(load_program, method, expected_s):
    # The next day's offset is 2 s earlier in the cycle than the present day's.
    scenario = load_program(build_logic("static", 31, 3, 24, 3))
    street = FieldSimulator(scenario, 1, datetime(2027, 1, 14, 23, 59, tzinfo=ZoneInfo("UTC")), method=method)
    controller = street.controllers["A0"]
    controller.timeline = replace(controller.timeline, sync_s=60 + 2 - 61 * 100)
    for _ in range(2):
        street.run_tick(lambda: None)
    assert [sum(cycle) for cycle in controller.timeline.cycles] == expected_s


def test_a_simulation_keeps_the_working_directory_and_its_devices_write_nothing_there(load_program):
    ssm = '<param key="has.ssm.device" value="true"/>'
    scenario = load_program(
        PROGRAMS["static"],
        routes=f'<trip id="a" depart="0" from="top0A0" to="A0bottom0">{ssm}</trip>'
        f'<trip id="b" depart="0" from="top0A0" to="A0bottom0">{ssm}'
        '<param key="device.ssm.file" value="b.xml"/></trip>',
    )
    directory, files = Path.cwd(), set(Path.cwd().iterdir())
    record_states(Simulation(scenario, 1, 0, use_route_files=True), 20)
    assert (Path.cwd(), set(directory.iterdir())) == (directory, files)


GUI_SCRIPT = """
import os, sys, psutil
from graphtsc.adapters.sumo.simulation import Simulation
from tests.support import load_test_scenario

simulation = Simulation(load_test_scenario(sys.argv[1], sys.argv[2]), 1, 0, gui=True)
simulation.run_until(2)
processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
print(simulation.sumo.hasGUI(), sum(len(process.net_connections("inet")) for process in processes), flush=True)
os._exit(0)  # libsumo's close() hangs under the GUI.
"""


def test_the_gui_opens_no_network_socket(net_file, tmp_path):
    command = ["xvfb-run", "-a", sys.executable, "-c", GUI_SCRIPT, net_file, tmp_path]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=120)
    assert result.stdout.splitlines()[-1:] == ["True 0"], result.stderr
