"""Small generated networks with unusual junctions, programs and demand."""

import xml.etree.ElementTree as ET
from dataclasses import replace
from pathlib import Path

import libsumo
import numpy as np
import pytest

from graphtsc.adapters.sumo.prior import read_prior
from graphtsc.adapters.sumo.programs import write_plan
from graphtsc.adapters.sumo.simulation import Simulation
from graphtsc.adapters.sumo.tools import run_tool
from graphtsc.networks.demand import DEFAULT_TYPE, Demand
from graphtsc.networks.errors import InputError
from graphtsc.networks.objective import DELAY
from graphtsc.networks.plan import check_plan, get_installed_plan
from graphtsc.networks.rules import TimingRules, apply_timing_rules
from graphtsc.networks.timeline import create_steady_timelines
from graphtsc.surrogate.flow import Calibration
from graphtsc.surrogate.training_set import SurrogateParameters
from graphtsc.twin.planning.plan_optimizer import PlanOptimizer
from graphtsc.twin.planning.problem import TimingProblem
from graphtsc.twin.scenarios.demand_patterns import build_gravity_demand
from graphtsc.twin.settings import Settings
from tests.support import load_test_scenario

EAST_WEST, LEFTS, NORTH_SOUTH = "GGGrrrrrGGGrrrrr", "rrrGrrrrrrrGrrrr", "rrrrGGGgrrrrGGGg"


def to_yellow(state):
    return state.replace("G", "y").replace("g", "y")


def load_with_program(grid_config, phases, kind="static", **rules):
    rows = "".join(
        f'<phase duration="{duration}" state="{state}" {" ".join(attributes)}/>'
        for duration, state, *attributes in phases
    )
    Path("own.add.xml").write_text(
        f'<additional><tlLogic id="B1" type="{kind}" programID="own" offset="11">{rows}</tlLogic></additional>'
    )
    return load_test_scenario(grid_config, Path.cwd(), [Path("own.add.xml").resolve()], **rules)


def generate_network(*options):
    run_tool(
        "netgenerate",
        "--grid",
        "--grid.attach-length",
        150,
        "--seed",
        1,
        *options,
        "-o",
        "generated.net.xml",
        input_file=Path("generated"),
    )
    return load_test_scenario(Path("generated.net.xml").resolve(), Path.cwd())


def convert_network(nodes, edges, *options):
    Path("n.xml").write_text(f"<nodes>{nodes}</nodes>")
    Path("e.xml").write_text(f"<edges>{edges}</edges>")
    run_tool(
        "netconvert", "-n", "n.xml", "-e", "e.xml", *options, "-o", "generated.net.xml", input_file=Path("generated")
    )
    return load_test_scenario(Path("generated.net.xml").resolve(), Path.cwd())


def optimize_scenario(scenario):
    """Optimise, check the plan, and run its export in SUMO. Return the plan and the exported programs by signal."""
    network = scenario.network
    parameters = SurrogateParameters.create_untrained(len(network.links))
    demand = build_gravity_demand(network, 900, {}, 0)
    plan = PlanOptimizer(network, Settings()).propose_plan(demand, get_installed_plan(network), parameters, 0).plan
    check_plan(network, plan)
    write_plan(exported := scenario.work_directory / "plan.xml", network, plan, 0)
    simulation = Simulation(scenario, 1, 0, additional=[exported])
    simulation.add_vehicles(demand.sample_departures(0, 300, np.random.default_rng(0)))
    simulation.run_until(400)
    simulation.close()
    assert simulation.arrived_count > 10
    return plan, {logic.get("id"): logic for logic in ET.parse(exported).iter("tlLogic")}


def test_rail_signals_and_crossings_are_not_optimized():
    nodes = (
        '<node id="w" x="0" y="0"/><node id="x" x="150" y="0" type="rail_crossing"/>'
        '<node id="j" x="300" y="0" type="traffic_light"/>'
        '<node id="e" x="450" y="0"/><node id="n" x="300" y="150"/><node id="a" x="150" y="400"/>'
        '<node id="s" x="150" y="200" type="rail_signal"/><node id="b" x="150" y="-200"/>'
    )
    roads = "".join(
        f'<edge id="{a}{b}" from="{a}" to="{b}"/>' for pair in ("wx", "xj", "je", "jn") for a, b in (pair, pair[::-1])
    )
    scenario = convert_network(
        nodes, roads + "".join(f'<edge id="{a}{b}" from="{a}" to="{b}" allow="rail"/>' for a, b in ("as", "sx", "xb"))
    )
    assert list(optimize_scenario(scenario)[1]) == ["j"]


def test_rare_state_letters_and_never_green_links_keep_their_clearances(grid_config):
    phases = [
        (30, "GGGrsrrrGGGrsoOr"),
        (3, "yyyrsrrryyyrsoOr"),
        (2, "rrrruuurrrrruoOr"),
        (30, "rrrrGGGrrrrrGoOr"),
        (3, "rrrryyyrrrrryoOr"),
    ]
    scenario = load_with_program(grid_config, phases)
    assert scenario.network.signals["B1"].adjustable == (0, 3)
    assert [optimize_scenario(scenario)[0]["B1"].durations_s[index] for index in (1, 2, 4)] == [3, 2, 3]


def test_pedestrian_clearances_are_kept_and_short_ones_are_flagged():
    scenario = generate_network(
        "--grid.number",
        2,
        "-L",
        3,
        "-j",
        "traffic_light",
        "--tls.discard-simple",
        "--sidewalks.guess",
        "--crossings.guess",
    )
    signal = scenario.network.signals["A0"]
    crossing, phases = signal.program.crossings[0], signal.program.phases
    walk = next(index for index, phase in enumerate(phases) if crossing.link_index in phase.greens)
    assert phases[walk + 1].greens and walk + 1 not in signal.adjustable
    timing = optimize_scenario(scenario)[0]["A0"]
    assert timing.durations_s[walk + 1] == phases[walk + 1].duration_s
    assert sum(timing.durations_s[walk : walk + 3]) >= 7 + crossing.length_m / 1.07
    slow = load_test_scenario(scenario.net_file, Path.cwd(), walking_speed_mps=0.4).network.signals["A0"]
    assert "walk and clearance" in slow.warnings[0]
    actuated_program = replace(signal.program, kind="actuated", phases=tuple(replace(p, min_s=3) for p in phases))
    assert "has 3 s of walk" in apply_timing_rules(actuated_program, TimingRules()).warnings[0]


def test_consecutive_greens_without_yellow_are_adjustable(grid_config):
    scenario = load_with_program(
        grid_config, [(20, EAST_WEST), (15, "GGGGrrrrGGGGrrrr"), (4, "r" * 16), (25, NORTH_SOUTH), (5, "r" * 16)]
    )
    assert scenario.network.signals["B1"].adjustable == (0, 1, 3)
    assert [phase.get("state") for phase in optimize_scenario(scenario)[1]["B1"]] == [
        p.state for p in scenario.network.signals["B1"].program.phases
    ]


def test_phases_linked_by_next_run_in_that_order_and_keep_it_in_exports(grid_config):
    scenario = load_with_program(
        grid_config,
        [
            (30, EAST_WEST, 'next="2"'),
            (28, NORTH_SOUTH, 'next="3"'),
            (3, to_yellow(EAST_WEST), 'next="1"'),
            (3, to_yellow(NORTH_SOUTH), 'next="0"'),
        ],
    )
    assert [phase.index for phase in scenario.network.signals["B1"].program.phases] == [0, 2, 1, 3]
    plan, logics = optimize_scenario(scenario)
    assert [phase.get("next") for phase in logics["B1"]] == ["2", "3", "1", "0"]
    simulation = Simulation(scenario, 1, 0, additional=[scenario.work_directory / "plan.xml"])
    timeline = create_steady_timelines(plan)["B1"]
    for second in range(300):
        simulation.run_until(second + 1)
        assert libsumo.trafficlight.getPhase("B1") == [0, 2, 1, 3][timeline.get_phase_at(second)[0]]
    simulation.close()


def test_joined_junctions_with_shared_link_indices_are_one_signal():
    scenario = generate_network(
        "--grid.x-number",
        2,
        "--grid.y-number",
        1,
        "--grid.length",
        25,
        "--tls.set",
        "A0,B0",
        "--tls.join",
        "--tls.join-dist",
        40,
        "--tls.group-signals",
    )
    assert len(optimize_scenario(scenario)[1]) == len(scenario.network.signals) == 1


def test_actuated_programs_stay_actuated():
    scenario = generate_network("--grid.number", 2, "--tls.set", "A0,A1,B0,B1", "--tls.default-type", "actuated")
    plan, logics = optimize_scenario(scenario)
    assert {logic.get("type") for logic in logics.values()} == {"actuated"}
    assert plan["A0"].actuation.max_s != scenario.network.signals["A0"].installed.actuation.max_s


def test_generated_nema_programs_get_ring_patterns():
    scenario = generate_network(
        "--grid.number", 2, "-L", 2, "--turn-lanes", 1, "--tls.set", "A0,B1", "--tls.default-type", "NEMA"
    )
    plan, exported = optimize_scenario(scenario)
    assert all(timing.rings for timing in plan.values())
    assert [logic.get("type") for logic in exported.values()] == ["NEMA"] * 2


def test_the_queue_of_a_very_short_approach_continues_upstream():
    def compute_delay_s(split_at_m):
        nodes = f'<node id="w" x="0" y="0"/><node id="m" x="{split_at_m}" y="0"/>'
        nodes += '<node id="j" x="400" y="0" type="traffic_light"/>'
        nodes += '<node id="e" x="600" y="0"/><node id="n" x="400" y="200"/><node id="s" x="400" y="-200"/>'
        network = convert_network(
            nodes, "".join(f'<edge id="{a}{b}" from="{a}" to="{b}"/>' for a, b in ("wm", "mj", "je", "nj", "js"))
        ).network

        demand = Demand((("wm", "mj", "je"),), (DEFAULT_TYPE,), np.array([[600.0]]), 3600, {})
        problem, calibration = (
            TimingProblem(network, demand, Settings()),
            Calibration.create_neutral(len(network.links)),
        )
        return problem.model.compute_measures(problem.layout.installed, calibration)[0][..., DELAY].sum() * 6

    assert compute_delay_s(392) == pytest.approx(compute_delay_s(100), rel=0.05)


def test_prior_includes_late_flows_and_trips_and_is_none_without_vehicles(grid_config):
    def load_configured(routes):
        Path("late.rou.xml").write_text(f"<routes>{routes}</routes>")
        Path("late.sumocfg").write_text(
            f'<c><net-file value="{grid_config.with_name("town.net.xml")}"/><route-files value="late.rou.xml"/></c>'
        )
        return read_prior(load_test_scenario(Path("late.sumocfg").resolve(), Path.cwd()))

    demand, begin_s, _ = load_configured(
        '<flow id="f" from="A1-B1" to="C1-D1" begin="16:00:00" end="17:00:00" vehsPerHour="300"/>'
        '<trip id="t" from="B0-B1" to="B2-B3" depart="58000"/>'
    )
    assert (begin_s, demand.total_vph) == (57600, pytest.approx(301, rel=0.01))
    assert load_configured("") is None


def test_locked_signal_with_a_long_cycle_does_not_lengthen_other_cycles(grid_config):
    scenario = load_with_program(
        grid_config,
        [(87, EAST_WEST), (3, to_yellow(EAST_WEST)), (87, NORTH_SOUTH), (3, to_yellow(NORTH_SOUTH))],
        locked=frozenset(["B1"]),
    )
    assert all(timing.cycle_s <= 90 for name, timing in optimize_scenario(scenario)[0].items() if name != "B1")


def test_user_detector_output_files_are_not_overwritten(grid_config):
    Path("user_output.xml").write_text("original")
    Path("loops.add.xml").write_text(
        '<additional><e1Detector id="d" lane="A1-B1_0" pos="-5" period="60" file="user_output.xml"/></additional>'
    )
    (temp_directory := Path("scratch").resolve()).mkdir()
    user_output = Path("user_output.xml").resolve()
    scenario = load_test_scenario(grid_config, temp_directory, [Path("loops.add.xml").resolve()])
    optimize_scenario(scenario)
    assert (user_output.read_text(), list(scenario.detectors)) == ("original", ["d"])


def test_network_without_signals_raises_an_input_error():
    with pytest.raises(InputError, match=r"generated\.net\.xml: the network has no traffic signals"):
        generate_network("--grid.number", 2)


def test_time_of_day_programs_are_simulated_and_locked(grid_config):
    Path("day.add.xml").write_text(
        f'<additional><tlLogic id="B1" type="static" programID="night"><phase duration="40" state="{EAST_WEST}"/>'
        f'<phase duration="20" state="{NORTH_SOUTH}"/></tlLogic><WAUT id="w" refTime="0" startProg="night">'
        '<wautSwitch time="25200" to="0"/></WAUT><wautJunction wautID="w" junctionID="B1"/></additional>'
    )
    scenario, programs = load_test_scenario(grid_config, Path.cwd(), [Path("day.add.xml").resolve()]), []
    simulation = Simulation(scenario, 1, 25100)
    simulation.set_timelines(create_steady_timelines(get_installed_plan(scenario.network)))
    for second in (25150, 25300):
        simulation.run_until(second)
        programs.append(libsumo.trafficlight.getProgram("B1"))
    simulation.close()
    assert programs == ["night", "0"] and "time of day" in scenario.network.signals["B1"].locked


@pytest.mark.parametrize("left_hand", [False, True])
def test_turn_across_traffic_has_direction_l_in_left_and_right_hand_networks(left_hand):
    shape = "--grid", "--grid.number", 1, "--grid.attach-length", 200, "--tls.set", "A0", "-L", 2
    run_tool("netgenerate", *shape, "--lefthand", left_hand, "-o", net := Path("cross.net.xml"), input_file=net)
    connections = [
        connection
        for connections in load_test_scenario(net, ".").network.movements.values()
        for connection in connections
    ]
    assert {(connection.direction, connection.lane) for connection in connections if connection.direction in "lr"} == {
        ("r", 0),
        ("l", 1),
    }
