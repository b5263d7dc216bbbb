"""The states that SUMO displays in each second."""

import xml.etree.ElementTree as ET
from dataclasses import replace
from itertools import groupby

import libsumo
import numpy as np
import pytest

from graphtsc.adapters.sumo.programs import write_plan
from graphtsc.adapters.sumo.simulation import Simulation
from graphtsc.adapters.sumo.trials import TrialRunner
from graphtsc.adapters.sumo.twin_simulation import TwinSimulation
from graphtsc.networks.demand import Departure
from graphtsc.networks.plan import get_installed_plan
from graphtsc.networks.policy import Detections, Requests
from graphtsc.networks.readings import create_stop_line_detector, create_stop_line_detectors
from graphtsc.networks.signal_system import SignalSystem
from graphtsc.networks.timeline import change_plan, create_steady_timelines
from graphtsc.networks.trial import Trial
from graphtsc.optimizer.actuation import COORDINATED, ONLINE_FREE, ActuationStyle, apply_actuation
from tests.plans import create_random_plan
from tests.support import SHARED_DATA, load_test_scenario


def record_states(simulation, seconds, displayed):
    for _ in range(seconds):
        simulation.run_until(simulation.now_s + 1)
        for name, states in displayed.items():
            states.append(libsumo.trafficlight.getRedYellowGreenState(name))


def assert_safe(net_file, displayed):
    for logic in ET.parse(net_file).iter("tlLogic"):
        phases = [(phase.get("state"), float(phase.get("duration"))) for phase in logic.iter("phase")]
        runs = [(state, len(list(seconds))) for state, seconds in groupby(displayed[logic.get("id")])][1:-1]
        start = next(index for index, run in enumerate(runs) if run[0] == phases[0][0])
        assert len(runs) > 100
        for index, (state, seconds) in enumerate(runs[start:]):
            expected, installed_s = phases[index % len(phases)]
            assert state == expected
            assert 7 <= seconds <= 150 if "G" in state else seconds == installed_s


@pytest.mark.parametrize("actuate", [False, True])
def test_random_plan_changes_never_truncate_an_interval_and_reach_their_offsets(scenario, network, demand, actuate):
    rng, timelines = np.random.default_rng(1), create_steady_timelines(get_installed_plan(network))
    simulation, displayed = Simulation(scenario, 1, 0), {name: [] for name in network.signals}
    for index in range(40):
        plan, settles = create_random_plan(network, index), index % 10 == 9
        if actuate and index % 2 == 0:
            plan = apply_actuation(network, plan, ONLINE_FREE if index % 8 < 4 else COORDINATED)
            simulation.add_vehicles(demand.sample_departures(simulation.now_s, simulation.now_s + 100, rng))
        method = ("shortway", "add-only", "dwell")[index % 3]
        timelines = change_plan(network, timelines, plan, simulation.now_s, method)
        simulation.set_timelines(timelines)
        record_states(simulation, 1600 if settles else int(rng.integers(1, 300)), displayed)
        for name, timing in plan.items() if settles else ():
            first = network.signals[name].program.phases[0].state
            start = max(
                t
                for t in range(simulation.now_s - 200, simulation.now_s)
                if displayed[name][t] == first != displayed[name][t - 1]
            )
            assert start % timing.cycle_s == timing.offset_s
    simulation.close()
    assert_safe(scenario.net_file, displayed)


@pytest.mark.shared
@pytest.mark.parametrize("name", ["acosta", "cologne8", "ingolstadt21"])
def test_the_monitor_accepts_the_installed_programs_of_real_networks(name, tmp_path):
    network = load_test_scenario(SHARED_DATA / "scenarios" / name / f"{name}.sumocfg", tmp_path).network
    system = SignalSystem(network, None, {})
    system.apply_requests(Requests(timelines=create_steady_timelines(get_installed_plan(network))))
    displays = {display[:2] for second in range(600) for display in system.advance_time(Detections(second))}
    assert displays == {(signal.id, each) for signal in network.signals.values() for each in signal.program.phases}


def test_a_free_signal_responds_to_simulated_detectors_and_their_failure(scenario, network):
    plan = apply_actuation(network, get_installed_plan(network), ONLINE_FREE)
    twin, displayed = TwinSimulation(scenario), {name: [] for name in network.signals}
    twin.start_simulation(1, 0, create_steady_timelines(plan), [])
    twin.simulation.add_vehicles([Departure(second, ("A1-B1", "B1-C1")) for second in range(0, 2400, 4)])

    def get_green_durations_s(name):
        runs = [(state, len(list(seconds))) for state, seconds in groupby(displayed[name][-900:])]
        return {seconds for state, seconds in runs[1:-1] if "G" in state}

    maximum_greens_s = {max_s for max_s in plan["B1"].actuation.max_s if max_s > 3}
    record_states(twin.simulation, 1200, displayed)
    assert get_green_durations_s("B1") == {7, max(maximum_greens_s)}
    assert get_green_durations_s("B2") == maximum_greens_s  # No vehicle calls, so each green rests.
    twin.set_failed_detectors(create_stop_line_detectors(network))
    record_states(twin.simulation, 900, displayed)
    twin.simulation.close()
    assert get_green_durations_s("B1") == maximum_greens_s


def test_a_detection_zone_spans_short_edges_but_no_upstream_signal(network):
    length_m = network.edges["B1-C1"].length_m
    assert network.get_upstream_segments("B1-C1", 1, length_m + 50) == [("B1-C1_1", -50)]
    unsignalled = {
        turn: tuple(replace(w, signal=None) for w in connections) for turn, connections in network.movements.items()
    }
    segments = dict(replace(network, movements=unsignalled).get_upstream_segments("B1-C1", 1, length_m + 50))
    assert segments.keys() == {"B1-C1_1", "A1-B1_0", "A1-B1_1"}
    assert segments["A1-B1_0"] == pytest.approx(network.edges["A1-B1"].length_m - 50, abs=1.1)


def test_actuated_signals_apply_new_limits_safely(grid_config, demand, tmp_path):
    net = ET.parse(grid_config.with_name("town.net.xml"))
    for logic in net.iter("tlLogic"):
        logic.set("type", "actuated")
        for phase in (phase for phase in logic if "G" in phase.get("state")):
            phase.attrib.update(minDur="7", maxDur="50")
    net.write(tmp_path / "actuated.net.xml")
    scenario, rng = load_test_scenario(tmp_path / "actuated.net.xml", tmp_path), np.random.default_rng(2)
    network, timelines = scenario.network, create_steady_timelines(get_installed_plan(scenario.network))
    simulation, displayed = Simulation(scenario, 1, 0), {name: [] for name in network.signals}
    simulation.add_vehicles(demand.sample_departures(0, 3600, rng))
    for index in range(30):
        plan = apply_actuation(network, create_random_plan(network, index), ActuationStyle())
        simulation.set_timelines(timelines := change_plan(network, timelines, plan, simulation.now_s))
        record_states(simulation, int(rng.integers(1, 240)), displayed)
    record_states(simulation, 300, displayed)
    phases = libsumo.trafficlight.getAllProgramLogics("B1")[0].phases
    simulation.close()
    assert tuple(phase.maxDur for phase in phases) == plan["B1"].actuation.max_s
    assert_safe(scenario.net_file, displayed)


@pytest.mark.parametrize("begin_s", [0, 25217])
def test_an_exported_plan_displays_the_same_states_as_the_twin(scenario, network, tmp_path, begin_s):
    plan, runs = create_random_plan(network, 3), []
    write_plan(tmp_path / "plan.xml", network, plan, begin_s)
    for exported in (True, False):
        simulation = Simulation(scenario, 1, begin_s, additional=[tmp_path / "plan.xml"] if exported else [])
        if not exported:
            simulation.set_timelines(create_steady_timelines(plan))
        runs.append({name: [] for name in network.signals})
        record_states(simulation, 500, runs[-1])
        simulation.close()
    assert runs[0] == runs[1]


def test_a_run_from_a_snapshot_is_repeatable_and_keeps_the_queues(scenario, network, demand):
    twin, timelines = TwinSimulation(scenario), create_steady_timelines(get_installed_plan(network))
    twin.start_simulation(1, 0, timelines, [])
    for minute in range(6):
        tick = twin.run_tick(
            timelines, demand.sample_departures(60 * minute, 60 * minute + 60, np.random.default_rng(minute))
        )
    snapshot = twin.take_snapshot(timelines)
    twin.simulation.close()
    first, second, empty = (
        TrialRunner(scenario).run_trial(Trial(7, 360, 480, None, timelines, demand, s))
        for s in (snapshot, snapshot, None)
    )
    assert first.totals.tolist() == second.totals.tolist()
    assert first.vehicles == empty.vehicles + tick.running_vehicles + tick.total_backlog


def test_loops_agree_with_sumos_own_output(scenario, network, tmp_path):
    loops = [create_stop_line_detector(network, link.edge, (lane,)) for link in network.links for lane in link.lanes]
    attributes = {"period": "60", "file": str(tmp_path / "own.xml")}
    own = [
        ET.Element("inductionLoop", attributes, id=str(n), lane=f"{d.edge}_{d.lanes[0]}", pos=str(d.position_m))
        for n, d in enumerate(loops)
    ]
    twin = TwinSimulation(scenario, use_route_files=True)
    timelines = create_steady_timelines(get_installed_plan(network))
    twin.start_simulation(1, 0, timelines, loops, own)
    actual = np.concatenate([twin.run_tick(timelines, []).loops for _ in range(15)])
    twin.simulation.close()
    expected = np.array(
        [
            [float(i.get("nVehContrib")), float(i.get("occupancy"))]
            for i in ET.parse(tmp_path / "own.xml").iter("interval")
        ]
    )
    assert actual[:, 0].sum() == pytest.approx(expected[:, 0].sum(), rel=0.01)
    assert np.abs(actual[:, 1] - expected[:, 1]).mean() < 1.5 < expected[:, 1].mean() / 10


def test_a_blocked_lane_has_low_flow_until_cleared_in_the_twin_and_in_its_snapshots(scenario, network, demand):
    twin = TwinSimulation(scenario)
    timelines = create_steady_timelines(get_installed_plan(network))
    rng = np.random.default_rng(0)
    blocked, busy = (("A1-B1", 1),), replace(demand, flows_vph=2 * demand.flows_vph)
    twin.start_simulation(1, 0, timelines, [create_stop_line_detector(network, "A1-B1", (1,))])
    counts = []
    for minute in range(30):
        departures = busy.sample_departures(60 * minute, 60 * minute + 60, rng)
        counts.append(twin.run_tick(timelines, departures, blocked if 5 <= minute < 20 else ()).loops[0, 0])
        if minute == 15:
            snapshot = twin.take_snapshot(timelines)
    twin.simulation.close()
    assert np.mean(counts[8:20]) < 0.25 * np.mean(counts[20:])
    trials = [
        Trial(1, 960, 1560, None, timelines, replace(busy, blocked_lanes=lanes), snapshot) for lanes in (blocked, ())
    ]
    link = network.link_by_movement["A1-B1", "B1-C1"]
    still_blocked, cleared = (TrialRunner(scenario).run_trial(trial).link_totals[link, 0] for trial in trials)
    assert cleared < still_blocked
