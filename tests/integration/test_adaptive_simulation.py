"""Adaptive timings in SUMO: handovers, snapshots, tracks and the greens that ran."""

import subprocess
import sys
from dataclasses import replace

import pytest

from graphtsc.adapters.sumo.programs import write_plan
from graphtsc.adapters.sumo.simulation import Simulation
from graphtsc.adapters.sumo.tools import get_binary_path
from graphtsc.adapters.sumo.trials import TrialRunner
from graphtsc.adapters.sumo.twin_simulation import TwinSimulation
from graphtsc.networks.plan import get_installed_plan
from graphtsc.networks.policy import Requests
from graphtsc.networks.signal import Adaptation
from graphtsc.networks.timeline import Timeline, change_plan, create_steady_timelines
from graphtsc.networks.trial import Trial
from graphtsc.twin.api import load_network, simulate_street
from graphtsc.twin.field.agent_plan import load_agent_plan
from graphtsc.twin.field.service import FieldOptions
from graphtsc.twin.settings import load_settings
from tests.audit import find_state_violations, has_skipped
from tests.plans import create_random_plan
from tests.support import load_test_scenario


def make_adaptive(plan, names=None):
    return {
        name: replace(timing, adaptation=Adaptation()) if names is None or name in names else timing
        for name, timing in plan.items()
    }


def record_states(simulation, seconds, displayed):
    for _ in range(seconds):
        simulation.run_until(simulation.now_s + 1)
        for name, states in displayed.items():
            states.append(simulation.sumo.trafficlight.getRedYellowGreenState(name))


@pytest.fixture(params=["static", "actuated"])
def installed_scenario(request, grid_config, tmp_path):
    for path in grid_config.parent.iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    net = tmp_path / "town.net.xml"
    if request.param == "actuated":
        text = net.read_text().replace('type="static"', 'type="actuated"')
        for duration in ('duration="45"', 'duration="20"'):
            text = text.replace(duration, f'{duration} minDur="6" maxDur="50"')
        net.write_text(text)
    (directory := tmp_path / "scratch").mkdir()
    return load_test_scenario(tmp_path / grid_config.name, directory)


def test_handovers_and_a_snapshot_during_a_skip_are_safe(installed_scenario):
    scenario, network = installed_scenario, installed_scenario.network
    installed, displayed = get_installed_plan(network), {name: [] for name in network.signals}
    simulation, timelines = Simulation(scenario, 1, 0, use_route_files=True), create_steady_timelines(installed)
    for plan, seconds in [(installed, 46), (make_adaptive(installed), 90), (installed, 11)] * 2:
        simulation.set_timelines(timelines := change_plan(network, timelines, plan, simulation.now_s))
        record_states(simulation, seconds, displayed)
    simulation.signals.apply_requests(Requests(stages={"B1": 0}))
    record_states(simulation, 40, displayed)
    simulation.signals.apply_requests(Requests(stages={"B1": network.signals["B1"].adjustable[2]}))
    while simulation.signals.system.active["B1"].start_s <= simulation.now_s:
        record_states(simulation, 1, displayed)
    for seconds in (900, 200):  # The second snapshot is of signals that have been handed back.
        snapshot = simulation.take_snapshot()
        simulation.close()
        simulation = Simulation(scenario, 1, snapshot.time_s, snapshot=snapshot)
        simulation.set_timelines(snapshot.timelines)
        record_states(simulation, seconds, displayed)
    program_ids = set(map(simulation.sumo.trafficlight.getProgram, network.signals))
    simulation.close()
    assert not snapshot.stages and program_ids == {"0"}
    assert has_skipped(network.signals["B1"].program, displayed["B1"])
    for name, states in displayed.items():
        program = network.signals[name].program
        assert find_state_violations(program, states) == []
        assert len(set(states[-200:])) == len({interval.state for interval in program.phases})
        if program.is_fixed_time:
            in_step = [Timeline(program.timing).get_phase_at(t)[0] for t in range(len(states) - 200, len(states))]
            assert states[-200:] == [program.phases[interval].state for interval in in_step]


def test_an_adaptive_plan_runs_alike_as_a_plan_and_as_timelines(scenario, network):
    plan, runner = make_adaptive(get_installed_plan(network), {"B1", "B2", "C1"}), TrialRunner(scenario)
    trials = Trial(1, 0, 300), Trial(1, 0, 300, plan), Trial(1, 0, 300, timelines=create_steady_timelines(plan))
    installed_s, exported_s, sequenced_s = (runner.run_trial(trial).delay_s for trial in trials)
    assert exported_s == sequenced_s < 0.8 * installed_s


def test_a_tick_has_the_greens_that_ran(scenario, network):
    twin, timelines = TwinSimulation(scenario), create_steady_timelines(get_installed_plan(network))
    twin.start_simulation(1, 0, timelines, [])
    greens = [twin.run_tick(timelines, []).greens["B1"] for _ in range(2)]
    twin.simulation.close()
    first, second, third, _ = network.signals["B1"].adjustable
    assert greens == [{first: (1, 45), second: (1, 11)}, {second: (0, 9), third: (1, 45)}]


def test_the_agent_takes_its_base_plan_from_a_file_and_its_flows_from_a_simulated_recording(grid_config, tmp_path):
    options = FieldOptions(hours=0.1, readings_path=tmp_path / "loops.csv")
    with load_network(grid_config, load_settings(adaptive=True)) as site:
        adaptive = simulate_street(site, options)
        installed = simulate_street(replace(site, settings=load_settings()), options)
        base = create_random_plan(site.network, 1)
        write_plan(path := tmp_path / "plan.add.xml", site.network, base, 0)
        plan = load_agent_plan(site, path, options.readings_path)
        write_plan(path, site.network, partly_adaptive := make_adaptive(base, {"B1"}), 0)
        assert load_agent_plan(site, path) == partly_adaptive
    assert adaptive.delay_s < 0.8 * installed.delay_s
    assert {name: replace(timing, adaptation=None) for name, timing in plan.items()} == base
    assert all(sum(timing.adaptation.flows_vph) > 100 for timing in plan.values())


def test_tracks_have_classes_and_waiting_pedestrians(tmp_path):
    net = tmp_path / "cross.net.xml"
    options = "--grid --grid.number 3 --grid.length 300 --tls.set B1 --sidewalks.guess --crossings.guess"
    subprocess.run([get_binary_path("netgenerate"), *options.split(), "-o", net], check=True, capture_output=True)
    simulation = Simulation(scenario := load_test_scenario(net, tmp_path), 1, 0)
    sumo, program = simulation.sumo, scenario.network.signals["B1"].program
    sumo.route.add("through", ["A1B1", "B1C1"])
    sumo.vehicletype.copy("DEFAULT_VEHTYPE", "bus")
    sumo.vehicletype.setVehicleClass("bus", "bus")
    sumo.vehicle.add("bus", "through", "bus")
    sumo.person.add("walker", "A1B1", 280)
    sumo.person.appendWalkingStage("walker", ["A1B1", "B1C1"], 50)
    rows = []
    for second in range(30):
        sumo.trafficlight.setRedYellowGreenState("B1", "r" * len(program.phases[0].state))
        simulation.run_until(second + 1)
        rows += zip(*simulation.signals.tracker.read_tracks(), strict=True)
    range_start_m = sumo.lane.getLength("A1B1_1") - 150
    simulation.close()
    assert range_start_m <= min(row[2] for row in rows if row[4] == "bus") < range_start_m + 15
    (lane,) = {row[1] for row in rows if row[4] == "pedestrian"}
    assert lane in {crossing.lane for crossing in program.crossings}


def test_the_policy_is_not_imported_without_an_adaptive_signal(grid_config):
    script = """import sys
from graphtsc.adapters.sumo.trials import TrialRunner
from graphtsc.networks.trial import Trial
from graphtsc.twin.api import load_network
with load_network(sys.argv[1]) as site:
    TrialRunner(site.scenario).run_trial(Trial(1, 0, 10))
assert "graphtsc.optimizer.adaptive.policy" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script, grid_config], check=True)
