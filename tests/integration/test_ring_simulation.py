"""Ring-barrier signals in the twin, the simulated street and the field agent, against SUMO's own NEMA logic."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import groupby
from pathlib import Path

import libsumo
import pytest

from graphtsc.adapters.mqtt.protocol import Command, Pattern
from graphtsc.adapters.sumo.programs import write_plan
from graphtsc.adapters.sumo.simulation import Simulation
from graphtsc.networks.phasing import build_timing
from graphtsc.networks.plan import get_installed_plan
from graphtsc.networks.ring_model import RingModel
from graphtsc.networks.signal import Adaptation
from graphtsc.networks.timeline import change_plan, create_steady_timelines
from graphtsc.twin.field.agent import FieldAgent
from graphtsc.twin.field.cabinet import Cabinet
from graphtsc.twin.field.simulator import FieldSimulator
from tests.integration.test_ring_planning import LAGGING, LEADING, PATTERN, net_file, write_corridor  # noqa: F401
from tests.support import load_test_scenario

START = datetime(2027, 1, 4, tzinfo=UTC)
FLOWS_VPH = {
    **{("left0A0", "C0right0"): 400, ("right0C0", "A0left0"): 400, ("left0A0", "A0top0"): 120},
    **{("right0C0", "A0bottom0"): 80, ("top0A0", "A0bottom0"): 250, ("bottom0A0", "A0top0"): 100},
}


@pytest.fixture
def load_corridor(net_file):  # noqa: F811
    def load_with_traffic(**options):
        path = write_corridor(net_file, **options)
        flows = (
            f'<flow id="{a}{b}" from="{a}" to="{b}" end="3600" probability="{flow_vph / 3600}" departLane="best"/>'
            for (a, b), flow_vph in FLOWS_VPH.items()
        )
        Path("rings.rou.xml").write_text(f"<routes>{''.join(flows)}</routes>")
        return load_test_scenario(path, Path.cwd())

    yield load_with_traffic
    if libsumo.isLoaded():
        libsumo.close()


def build_plan(network, pattern):
    return {**get_installed_plan(network), "A0": build_timing(network.signals["A0"], pattern)}


def record_states(simulation, duration_s):
    states = []
    for _ in range(duration_s):
        simulation.run_until(simulation.now_s + 1)
        states.append(libsumo.trafficlight.getRedYellowGreenState("A0"))
    return states


def run_twin_and_export(scenario, pattern, duration_s):
    """For the twin, and then for SUMO's logic on the exported program: the states at A0, and the total delay."""
    write_plan(Path("plan.xml"), scenario.network, plan := build_plan(scenario.network, pattern), 0)
    for additional in ([], [Path("plan.xml").resolve()]):
        simulation = Simulation(scenario, 7, 0, use_route_files=True, additional=additional, record_trips=False)
        simulation.set_timelines({} if additional else create_steady_timelines(plan))
        states, delay_s = record_states(simulation, duration_s), simulation.get_total_delay_s()
        assert simulation.signals.system.is_running("A0") == (not additional)
        simulation.close()
        yield states, delay_s


def check_states(network, states):
    monitor = RingModel(network, "A0").create_monitor()
    monitor.check_future_states(states, 0)
    assert len(set(states)) > 6


@pytest.mark.parametrize("controller_type", ["TS2", "Type170"])
@pytest.mark.parametrize("sequence", [LEADING, LAGGING], ids=["leading", "lagging"])
def test_twin_and_export_display_the_same_states_under_maximum_recall(load_corridor, controller_type, sequence):
    scenario = load_corridor(parameters={"controllerType": controller_type, "maxRecall": "1,4,5,8"})
    (twin, _), (exported, _) = run_twin_and_export(scenario, replace(PATTERN, sequence=sequence), 400)
    assert twin[240:] == exported[240:]


@pytest.mark.parametrize(
    ("is_coordinated", "sequence", "options"),
    [  # A coordinated lagging turn is not compared: SUMO serves it in every cycle, and a controller only on a call.
        (True, LEADING, {"is_permissive": True}),
        (True, LEADING, {"parameters": {"fixForceOff": "true"}}),
        (False, LAGGING, {}),
    ],
    ids=["floating force-offs", "fixed force-offs", "free"],
)
def test_twin_and_export_give_similar_greens_and_delay(load_corridor, is_coordinated, sequence, options):
    scenario = load_corridor(**options)
    pattern = replace(PATTERN, is_coordinated=is_coordinated, sequence=sequence)
    (twin, twin_delay_s), (exported, exported_delay_s) = run_twin_and_export(scenario, pattern, 1800)
    for phase in scenario.network.signals["A0"].program.rings.phases:
        shares = [sum(state[phase.state.index("G")] == "G" for state in each) / 1800 for each in (twin, exported)]
        assert shares[0] == pytest.approx(shares[1], abs=0.05)
    assert twin_delay_s == pytest.approx(exported_delay_s, rel=0.1)


def test_a_transition_and_adaptive_control_continue_from_snapshots(load_corridor):
    scenario = load_corridor(is_permissive=True)
    network, states, snapshot = scenario.network, [], None
    plan, installed = build_plan(network, PATTERN), get_installed_plan(network)
    adaptive = {**plan, "A0": replace(plan["A0"], adaptation=Adaptation())}
    timelines, policies = create_steady_timelines(installed), []
    for target in (installed, plan, adaptive, adaptive, plan, plan, plan):
        simulation = Simulation(scenario, 7, len(states), use_route_files=True, snapshot=snapshot)
        simulation.set_timelines(timelines := change_plan(network, timelines, target, len(states)))
        states += record_states(simulation, 131)
        snapshot = simulation.take_snapshot()
        policies.append(simulation.signals.system.get_policy_kind("A0"))
        simulation.close()
    check_states(network, states)
    assert policies == ["actuated"] * 2 + ["adaptive"] * 2 + ["actuated"] * 3
    # Phase 2, link 9, starts 14 s after its barrier and has a split of 36 s, of which 5 s are clearance.
    assert {t % 80 for t in range(750, len(states)) if states[t - 1][9] + states[t][9] == "Gy"} == {17 + 31}


def test_the_street_runs_a_commanded_pattern_until_it_expires(load_corridor):
    scenario = load_corridor(parameters={"maxRecall": "1,4,5,8"})
    street, signal = FieldSimulator(scenario, 7, START), scenario.network.signals["A0"]
    controller, pattern = street.controllers["A0"], Pattern.from_timing(signal, build_timing(signal, PATTERN))
    times = {"start": START, "expires": START + timedelta(seconds=600)}
    controller.receive_command(Command(signal="A0", plan_id=3, pattern=pattern, transition="shortway", **times), 0)
    reports = []
    for end_s in (430, 590, 1200, 1350):
        street.run_until(end_s, lambda: controller.advance_time(street.now_s))
        reports.append(street.build_report("A0"))
    greens = [{each.stage: each.total_s for each in report.greens} for report in reports]
    assert reports[1].running.plan_id == 3 and greens[1] == {n: 2 * (s - 5) for n, s in PATTERN.splits_s}
    assert reports[3].running is None and greens[3] == {1: 15, 2: 55, 4: 65, 5: 15, 6: 55, 8: 65}


def test_the_field_agent_controls_a_cabinet_and_the_watchdog_resumes_the_pattern(load_corridor):
    scenario = load_corridor(is_permissive=True)
    network, street = scenario.network, FieldSimulator(scenario, 7, START)
    driver, timing = street.simulation.signals, replace(network.signals["A0"].installed, adaptation=Adaptation())
    agent = FieldAgent(network, {}, create_steady_timelines({"A0": timing}), retry_s=0)
    cabinet, states, policies = Cabinet(network, "A0", driver.system), [], []

    def exchange_frame():
        now_s, state = street.now_s, libsumo.trafficlight.getRedYellowGreenState("A0")
        cabinet.record_state(state, now_s - 1)
        states.append(state)
        if now_s < 400:
            detections = driver.detectors.get_detections(now_s, tracks=driver.tracker.read_tracks())
            agent.advance_second(detections, {"A0": state})
            if agent.system.is_running("A0"):
                cabinet.receive_states(*agent.system.list_committed_states("A0", agent.now_s), now_s)
        if commanded := cabinet.advance_time(now_s):
            libsumo.trafficlight.setRedYellowGreenState("A0", commanded)
        policies.append(agent.system.get_policy_kind("A0") if commanded else "installed")

    street.run_until(1, lambda: None)
    street.run_until(800, exchange_frame)
    check_states(network, states)
    assert [policy for policy, _ in groupby(policies)][-2:] == ["adaptive", "installed"]
    assert policies.count("adaptive") > 300
    check_states(network, states[420:])
