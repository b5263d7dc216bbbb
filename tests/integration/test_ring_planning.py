"""Plans for ring-barrier controllers, on a generated corridor of two NEMA signals and one fixed-time signal."""

import xml.etree.ElementTree as ET
from dataclasses import replace
from pathlib import Path

import libsumo
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save

from graphtsc.adapters.sumo.programs import read_plan, write_plan
from graphtsc.adapters.sumo.tools import run_tool
from graphtsc.networks.errors import InputError
from graphtsc.networks.phasing import build_timing, describe_phasing
from graphtsc.networks.plan import UnsafePlanError, check_plan, check_timing, get_installed_plan
from graphtsc.networks.ring_stages import build_staged_network
from graphtsc.networks.rings import RingTiming, compute_reference_s, compute_starts_s
from graphtsc.networks.rules import TimingRules, apply_timing_rules
from graphtsc.networks.signal import Crossing, Timing
from graphtsc.optimizer.actuation import ActuationStyle, apply_actuation
from graphtsc.optimizer.ring_patterns import RING_STYLES, list_sequences
from graphtsc.surrogate.storage import FORMAT, hash_network, read_model
from graphtsc.surrogate.training_set import SurrogateParameters
from graphtsc.twin.estimation.workload import load_workload
from graphtsc.twin.planning.optimize import run_optimization
from graphtsc.twin.planning.plan_optimizer import PlanOptimizer
from graphtsc.twin.planning.training import run_training
from graphtsc.twin.settings import Settings
from graphtsc.twin.site import open_site
from tests.plans import create_random_plan
from tests.support import load_test_scenario

LEADING, LAGGING = (((1, 2), (5, 6)), ((4,), (8,))), (((2, 1), (5, 6)), ((4,), (8,)))
PATTERN = RingTiming(LEADING, ((1, 14), (2, 36), (4, 30), (5, 20), (6, 30), (8, 30)), 80, 17, True)
INSTALLED_SPLITS_S = {1: 20, 2: 60, 4: 70, 5: 20, 6: 60, 8: 70}
CLEARANCES_S = {"yellow": 3.6, "red": 1.4}
ROUTES = {"left0A0": "C0right0", "right0C0": "A0left0", "top0A0": "A0bottom0", "bottom1B0": "B0top1"}


@pytest.fixture(scope="module")
def net_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("rings") / "corridor.net.xml"
    grid = "--grid", "--grid.x-number", 3, "--grid.y-number", 1, "--grid.length", 250, "--grid.attach-length", 150
    lanes = "--turn-lanes", 1, "--turn-lanes.length", 50, "--no-turnarounds", "--tls.set", "A0,B0,C0"
    run_tool("netgenerate", *grid, *lanes, "-o", path, input_file=path)
    return path


def build_logic(net_file, name, is_permissive, parameters):
    """netgenerate numbers the right, through and left links clockwise from the north."""
    connections = [each for each in ET.parse(net_file).iter("connection") if each.get("tl") == name]
    directions = "".join(each.get("dir") for each in sorted(connections, key=lambda each: int(each.get("linkIndex"))))
    assert directions == "rsl" * 4
    main = "GGg" if is_permissive else "GGr"
    approaches = {1: (1, "rrG"), 2: (3, main), 4: (0, "GGg"), 5: (3, "rrG"), 6: (1, main), 8: (2, "GGg")}
    logic = ET.Element("tlLogic", id=name, type="NEMA", programID="rings", offset="0")
    parameters = {
        **{"ring1": "1,2,0,4", "ring2": "5,6,0,8", "barrierPhases": "4,8", "coordinatePhases": "2,6"},
        **{"coordinate-mode": "true", "total-cycle-length": "150", "minRecall": "2,6", **parameters},
    }
    logic.extend(ET.Element("param", key=key, value=value) for key, value in parameters.items())
    for number, (approach, letters) in approaches.items():
        times_s = {"duration": 99, "minDur": 6, "maxDur": INSTALLED_SPLITS_S[number] - 5, "vehext": 2, **CLEARANCES_S}
        state = ("rrr" * approach + letters).ljust(12, "r")
        ET.SubElement(logic, "phase", {key: str(s) for key, s in times_s.items()}, name=str(number), state=state)
    return ET.tostring(logic, "unicode")


def write_corridor(net_file, is_permissive=False, parameters=None):
    logics = "".join(build_logic(net_file, name, is_permissive, parameters or {}) for name in ("A0", "B0"))
    Path("rings.add.xml").write_text(f"<additional>{logics}</additional>")
    edges = {edge.get("id") for edge in ET.parse(net_file).iter("edge")}
    flows = (
        f'<flow id="{source}" from="{source}" to="{target}" end="600" vehsPerHour="300"/>'
        for source, target in ROUTES.items()
    )
    assert {*ROUTES, *ROUTES.values()} <= edges
    Path("rings.rou.xml").write_text(f"<routes>{''.join(flows)}</routes>")
    Path("rings.sumocfg").write_text(
        f'<c><net-file value="{net_file}"/><additional-files value="rings.add.xml"/>'
        '<route-files value="rings.rou.xml"/><end value="600"/></c>'
    )
    return Path("rings.sumocfg").resolve()


def load_corridor(net_file, **options):
    return load_test_scenario(write_corridor(net_file, **options), Path.cwd()).network


def change_splits(pattern, **changes_s):
    splits_s = pattern.split_by_phase | {int(name[1:]): split_s for name, split_s in changes_s.items()}
    return replace(pattern, splits_s=tuple(splits_s.items()))


@pytest.mark.parametrize("controller_type", ["TS2", "Type170"])
@pytest.mark.parametrize("sequence", [LEADING, LAGGING], ids=["leading", "lagging"])
def test_sumo_runs_an_exported_pattern_at_its_splits_and_offset(net_file, controller_type, sequence):
    network = load_corridor(net_file, parameters={"controllerType": controller_type, "maxRecall": "1,4,5,8"})
    signal, pattern = network.signals["A0"], replace(PATTERN, sequence=sequence)
    plan = {**get_installed_plan(network), "A0": build_timing(signal, pattern)}
    write_plan(Path("plan.xml"), network, plan, 0)
    assert read_plan(Path("plan.xml"), network) == plan
    libsumo.start(["sumo", "-n", str(net_file), "-a", "rings.add.xml,plan.xml", "--step-length", "0.2", "-W"])
    try:
        libsumo.simulationStep(3 * pattern.cycle_s)
        states = []
        for _ in range(5 * pattern.cycle_s):
            libsumo.simulationStep()
            states.append(libsumo.trafficlight.getRedYellowGreenState("A0"))
    finally:
        libsumo.close()
    rings, starts_s = signal.program.rings, compute_starts_s(pattern)
    for phase in rings.phases:
        letters = [state[phase.state.index("G")] for state in states]
        start_s = next(index for index, letter in enumerate(letters) if letter == "G" != letters[index - 1]) / 5
        expected_s = pattern.offset_s - compute_reference_s(rings, pattern) + starts_s[phase.number]
        assert start_s == pytest.approx(expected_s % pattern.cycle_s, abs=0.3)
        assert letters.count("G") / 5 == pytest.approx(pattern.split_by_phase[phase.number] - 5, abs=0.3)
        assert letters.count("y") / 5 == pytest.approx(CLEARANCES_S["yellow"], abs=0.1)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        (change_splits(PATTERN, p1=10, p2=40), "phase 1 needs a split of 11 s and is given 10 s"),
        (change_splits(PATTERN, p4=28, p8=28, p2=38, p6=32), "phase 4 needs a split of 30 s"),
        (change_splits(PATTERN, p1=14.5, p2=35.5), "must be whole seconds"),
        (change_splits(PATTERN, p1=13), "reach their barrier after 49 and 50 s"),
        (change_splits(PATTERN, p2=float("nan")), "phase 2 needs a split"),
        (replace(PATTERN, cycle_s=81), "sum to 80 s, and its cycle is 81 s"),
        (replace(change_splits(PATTERN, p4=140, p8=140), cycle_s=190), "outside 60 to 180 s"),
        (replace(PATTERN, offset_s=80), "offset of 80 s is outside"),
        (replace(PATTERN, splits_s=PATTERN.splits_s[1:]), "needs one split for each"),
        (replace(PATTERN, sequence=(((4, 2), (5, 6)), ((1,), (8,)))), "only within a ring's barrier group"),
        (replace(PATTERN, sequence=LAGGING), "yellow trap for link 11 at the end of phase 2"),
    ],
)
def test_an_unsafe_pattern_is_refused(net_file, pattern, message):
    pedestrian_times = {"graphtsc.walk.4": "7", "graphtsc.pedestrian-clearance.4": "18"}
    signal = load_corridor(net_file, is_permissive=True, parameters=pedestrian_times).signals["A0"]
    check_timing(signal, build_timing(signal, PATTERN))
    with pytest.raises(UnsafePlanError, match=message):
        check_timing(signal, build_timing(signal, pattern))


def test_a_timing_must_match_the_kind_of_its_controller(net_file):
    signals = load_corridor(net_file).signals
    with pytest.raises(UnsafePlanError, match="needs a ring pattern"):
        check_timing(signals["A0"], Timing(signals["A0"].installed.durations_s, 5))
    with pytest.raises(UnsafePlanError, match="not a ring-barrier controller"):
        check_timing(signals["C0"], replace(signals["C0"].installed, rings=PATTERN))


def test_a_crossing_sets_the_minimum_split_of_its_phase(net_file):
    program = replace(load_corridor(net_file).signals["A0"].program, crossings=(Crossing(0, 21, frozenset()),))
    ranges_s = apply_timing_rules(program, TimingRules()).split_range_by_phase
    assert (ranges_s[4][0], ranges_s[8][0]) == (7 + 20 + 5, 6 + 5)


def test_a_plan_file_may_not_change_a_clearance(net_file):
    network = load_corridor(net_file)
    Path("plan.xml").write_text(Path("rings.add.xml").read_text().replace('yellow="3.6"', 'yellow="3"', 1))
    with pytest.raises(InputError, match=r"signal 'A0': phase 1 must keep its yellow_s of 3\.6"):
        read_plan(Path("plan.xml"), network)


def test_a_pattern_recalls_the_phases_that_a_permissive_lane_cannot_call(net_file):
    network = load_corridor(net_file)
    signal = network.signals["A0"]
    plan = {**get_installed_plan(network), "A0": build_timing(signal, PATTERN)}
    recalled = [phase.number for phase in describe_phasing(signal, plan["A0"]).phases if phase.recall == "minimum"]
    write_plan(Path("plan.xml"), network, plan, 0)
    assert recalled == [2, 4, 6, 8]
    assert [each.get("value") for each in ET.parse("plan.xml").iterfind("*/param[@key='minRecall']")] == [
        "2,4,6,8",
        "2,6",
    ]


def test_every_searched_plan_is_safe_and_survives_its_file(net_file):
    installed = load_corridor(net_file)

    @given(st.integers(0, 999), st.lists(st.integers(11, 60), min_size=6, max_size=6), st.data())
    def check_random_plan(seed, splits_s, data):
        rules = TimingRules(
            min_green_s=data.draw(st.sampled_from([None, 9.5])), max_green_s=data.draw(st.integers(40, 150))
        )
        signals = {name: apply_timing_rules(signal.program, rules) for name, signal in installed.signals.items()}
        network = replace(installed, signals=signals)
        sequence = data.draw(st.sampled_from([LEADING, *list_sequences(signals["A0"].program.rings, LEADING)]))
        template = replace(PATTERN, sequence=sequence, splits_s=tuple(zip(INSTALLED_SPLITS_S, splits_s, strict=True)))
        staged = build_staged_network(network, {"A0": template})
        plan = create_random_plan(staged, seed)
        assert plan["A0"].rings.sequence == sequence
        assert staged.signals["A0"].convert_to_rings(staged.signals["A0"].convert_to_stages(plan["A0"])) == plan["A0"]
        plan = apply_actuation(network, plan, ActuationStyle(rings=data.draw(st.sampled_from(RING_STYLES))))
        write_plan(Path("plan.xml"), network, plan, 0)
        assert read_plan(Path("plan.xml"), network) == plan
        assert all(build_timing(s, describe_phasing(s, plan[name]).timing) == plan[name] for name, s in signals.items())

    check_random_plan()


def test_a_model_without_the_links_of_ring_controllers_opens(net_file):
    network = load_corridor(net_file)
    is_stored = np.array([link.signal == "C0" for link in network.links])
    movements = {
        turn: tuple(each if each.signal == "C0" else replace(each, signal=None) for each in connections)
        for turn, connections in network.movements.items()
    }
    metadata = {"format": FORMAT, "network": hash_network(replace(network, movements=movements)), "version": "3"}
    arrays = {"capacity": np.full(is_stored.sum(), 0.8), "extra_delay_s": np.full(is_stored.sum(), 2.0)}
    Path("model.safetensors").write_bytes(save(arrays, metadata | {"gat_only": "False"}))
    calibration = read_model(Path("model.safetensors"), network).calibration
    np.testing.assert_equal(calibration.capacity, np.where(is_stored, 0.8, 1))
    np.testing.assert_equal(calibration.extra_delay_s, np.where(is_stored, 2, 0))


def test_optimize_and_train_retime_a_mixed_network(net_file):
    with open_site(Settings(network=str(write_corridor(net_file)), workers=1, surrogate="flow")) as site:
        workload = load_workload(site, None)
        unchecked, checked = (run_optimization(site, workload, runs) for runs in (0, 12))
        assert run_training(site, workload, Path("model.safetensors"), 2, lambda *_: None)["total_runs"] == 2
        for result in (unchecked, checked):
            check_plan(site.network, result.plan)
    assert all(unchecked.plan[name].rings.is_coordinated for name in ("A0", "B0"))
    assert unchecked.plan["A0"].cycle_s < 150
    assert checked.summary["sumo_runs"] <= 12
    assert checked.summary["delay_s"] < 0.8 * checked.summary["installed_delay_s"]


def test_the_daemon_proposes_both_modes_and_keeps_a_fixed_controller(net_file):
    with open_site(Settings(network=str(write_corridor(net_file)))) as site:
        network, demand = site.network, load_workload(site, None).demand
    running = {**get_installed_plan(network), "B0": build_timing(network.signals["B0"], PATTERN)}
    parameters = SurrogateParameters.create_untrained(len(network.links))
    plans = PlanOptimizer(network, Settings()).propose_plan(demand, running, parameters, 0, ["B0"]).alternatives
    assert [plan["A0"].rings.is_coordinated for plan in plans[:2]] == [True, False]
    for plan in plans:
        check_plan(network, plan)
        assert plan["B0"] == running["B0"]
