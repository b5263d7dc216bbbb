import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from python_calamine import CalamineWorkbook

from graphtsc.adapters.exporters.evaluation import export_evaluations, format_evaluation
from graphtsc.adapters.sql import history
from graphtsc.adapters.sumo.plan_file import read_plan_file
from graphtsc.adapters.sumo.programs import write_plan
from graphtsc.adapters.sumo.schedules import write_schedule
from graphtsc.adapters.sumo.trials import TrialRunner
from graphtsc.networks.errors import InputError
from graphtsc.networks.plan import build_adaptive_plan, get_installed_plan
from graphtsc.twin.api import load_network, open_history, optimize_plan
from graphtsc.twin.api.evaluation import evaluate_plan
from graphtsc.twin.estimation.workload import load_workload
from graphtsc.twin.outputs import OutputKind
from graphtsc.twin.runtime.journal import Journal
from graphtsc.twin.scenarios.crossings import add_crossings
from graphtsc.twin.scenarios.grids import build_grid_network
from graphtsc.twin.settings import load_settings
from graphtsc.twin.studies.evaluation import EvaluationCase, move_to_weekday
from graphtsc.twin.studies.evaluation_builder import build_evaluation
from tests.support import run_cli_json
from tests.trajectories import count_trajectories

END_S = 1200
FLOWS = {
    "east": ("A1-B1 B1-C1 C1-D1", 600),
    "west": ("D1-C1 C1-B1 B1-A1", 300),
    "south": ("B2-B1 B1-B0", 200),
    "overloaded_left": ("C2-C1 C1-D1", 900),
}


def write_config(directory, net, *elements, end_s=END_S):
    (directory / "routes.xml").write_text(f"<routes>{''.join(elements)}</routes>")
    options = {"net-file": net.name, "route-files": "routes.xml", "begin": 0, "end": end_s}
    text = "".join(f'<{name} value="{value}"/>' for name, value in options.items())
    (config := directory / "road.sumocfg").write_text(f"<configuration>{text}</configuration>")
    return config


def format_flow(name, edges, vph, vehicle_type="DEFAULT_VEHTYPE", stop=""):
    attributes = f'type="{vehicle_type}" end="{END_S}" period="exp({vph / 3600})" departLane="best" departSpeed="max"'
    return f'<flow id="{name}" {attributes}><route edges="{edges}"/>{stop}</flow>'


def evaluate_in_process(site, plan=None, seeds=(1,)):
    case = EvaluationCase("test", site, load_workload(site, None), plan)
    results = [TrialRunner(site.scenario).run_trial(case.create_trial(seed)) for seed in seeds]
    return build_evaluation(site.network, case.workload.demand, results)


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    """Two signals. The queue of one left turn grows until its vehicles cannot enter."""
    net = build_grid_network(2, 1, directory := tmp_path_factory.mktemp("road"))
    return write_config(directory, net, *(format_flow(name, *flow) for name, flow in FLOWS.items()))


@pytest.fixture(scope="module")
def site(config):
    with load_network(config, load_settings(workers=1)) as loaded:
        yield loaded


@pytest.fixture(scope="module")
def evaluation(site):
    return evaluate_in_process(site)


@pytest.fixture(scope="module")
def counted(config, tmp_path_factory):
    return count_trajectories(config, 1, tmp_path_factory.mktemp("trajectories"))


def find_movement(evaluation, signal, name):
    return next(row for row in evaluation.movements if (row.signal, row.movement) == (signal, name))


def test_delays_and_flows_agree_with_sumo_trajectories(evaluation, counted):
    network_delay_s, delays_s, _ = counted
    assert evaluation.delay_s == pytest.approx(network_delay_s, rel=0.01)
    assert {(row.edge, row.to_edge) for row in evaluation.movements} == delays_s.keys()
    for row in evaluation.movements:
        if (row.signal, row.movement) != ("C1", "SBL"):  # Trajectories omit the vehicles that never entered.
            expected_s = delays_s[row.edge, row.to_edge]
            assert row.delay_s == pytest.approx(np.mean(expected_s), rel=0.05, abs=1), row
            assert row.flow_vph * END_S / 3600 == pytest.approx(len(expected_s), abs=6), row


def test_vehicles_that_wait_to_enter_are_counted(evaluation, counted):
    network_delay_s, delays_s, _ = counted
    row = find_movement(evaluation, "C1", "SBL")
    assert row.flow_vph * END_S / 3600 > 2 * len(delays_s[row.edge, row.to_edge])
    total_s = sum(each.delay_s * each.flow_vph * END_S / 3600 for each in evaluation.movements)
    assert total_s == pytest.approx(network_delay_s * evaluation.vehicles, rel=0.03)
    assert row.level_of_service == "F"
    assert row.queue_to_storage > 1
    # The capacity of a saturated lane is the vehicles that entered, less those that still fill it.
    served_count = len(delays_s[row.edge, row.to_edge]) - row.storage_m / 7.5
    assert row.flow_vph / row.volume_to_capacity == pytest.approx(served_count * 3600 / END_S, rel=0.1)


def test_queues_and_capacity_agree_with_sumo_trajectories(site, evaluation, counted):
    *_, queues_m = counted
    cycle_s = round(site.network.signals["B1"].installed.cycle_s)
    for row in (each for each in evaluation.movements if each.turn == "T"):
        lanes = [queues_m[f"{row.edge}_{lane}"] for lane in (0, 1)]
        by_second = [max(lane.get(second, 0) for lane in lanes) for second in range(END_S)]
        by_cycle = [max(by_second[start : start + cycle_s]) for start in range(0, END_S, cycle_s)]
        assert row.queue_95_m == pytest.approx(np.percentile(by_cycle, 95), abs=15), row
        assert row.flow_vph / row.volume_to_capacity == pytest.approx(2 * 1900 * 25 / cycle_s, rel=0.2), row
        assert row.storage_m == pytest.approx(site.network.edges[row.edge].length_m, abs=0.1)


def test_signals_and_corridors_sum_their_movements(evaluation):
    for signal in evaluation.signals:
        rows = [each for each in evaluation.movements if each.signal == signal.signal]
        assert signal.flow_vph == pytest.approx(sum(each.flow_vph for each in rows), abs=0.5)
        mean_s = np.average([each.delay_s for each in rows], weights=[each.flow_vph for each in rows])
        assert signal.delay_s == pytest.approx(mean_s, abs=0.2)
    corridor = next(each for each in evaluation.corridors if each.corridor == "EB: B1 to C1")
    first, second = (find_movement(evaluation, signal, "EBT") for signal in ("B1", "C1"))
    assert corridor.delay_s == pytest.approx(first.delay_s + second.delay_s, abs=0.2)
    assert corridor.travel_time_s == pytest.approx(first.delay_s + second.travel_time_s, abs=0.2)
    [car] = evaluation.modes
    assert (car.mode, car.delay_s) == ("car", pytest.approx(evaluation.delay_s, rel=0.01))
    assert 0.4 * car.co2_kg_h < sum(each.co2_kg_h for each in evaluation.signals) < car.co2_kg_h


def test_plan_files_run_as_their_plans_do(site, evaluation):
    network, installed = site.network, get_installed_plan(site.network)
    durations_s = tuple(40 if each == 10 else each for each in installed["C1"].durations_s)
    plan = installed | {"C1": replace(installed["C1"], durations_s=durations_s)}
    write_plan(path := Path("plan.xml"), network, plan, 0)
    write_schedule(schedule := Path("schedule.xml"), network, [(0, installed), (END_S // 2, plan)], plan, 0)
    retimed = evaluate_in_process(site, plan)
    assert evaluate_in_process(site, read_plan_file(path, site.scenario)) == retimed
    scheduled = evaluate_in_process(site, read_plan_file(schedule, site.scenario))
    delays_s = [find_movement(each, "C1", "SBL").delay_s for each in (retimed, scheduled, evaluation)]
    assert delays_s[0] < delays_s[1] < delays_s[2]
    write_plan(path, network, build_adaptive_plan(network), 0)
    assert read_plan_file(path, site.scenario) == build_adaptive_plan(network)


def test_a_copy_of_the_installed_program_gives_the_installed_results(site, evaluation):
    (path := Path("copy.xml")).write_text(f"<additional>{site.network.signals['B1'].program.definition}</additional>")
    assert evaluate_in_process(site, read_plan_file(path, site.scenario)) == evaluation


def test_a_plan_outside_the_timing_rules_has_a_warning(site):
    definition = site.network.signals["B1"].program.definition
    for text, expected_count in ((definition, 0), (definition.replace('duration="3"', 'duration="1"'), 1)):
        (path := Path("plan.xml")).write_text(f"<additional>{text}</additional>")
        assert len(read_plan_file(path, site.scenario).warnings) == expected_count


def test_a_weekly_schedule_runs_the_plans_of_the_day_of_the_readings(site):
    installed, saturday_s = get_installed_plan(site.network), 5 * 86400
    weekend = installed | {"C1": replace(installed["C1"], offset_s=20)}
    write_schedule(path := Path("schedule.xml"), site.network, [(0, installed), (saturday_s, weekend)], installed, 0)
    assert read_plan_file(path, site.scenario).is_weekly
    rows = (f"2027-01-{day}T00:{minute:02}:00Z,A1-B1_0,5\n" for day in ("09", "10") for minute in range(3))
    (readings := Path("readings.csv")).write_text("time,detector,count\n" + "".join(rows))
    workload = load_workload(site, None)
    typical = replace(workload, notes={"period": {"days": "weekend"}})
    assert move_to_weekday(site, typical, readings, (None, None)).begin_s == saturday_s
    assert move_to_weekday(site, workload, readings, (None, None)).begin_s == saturday_s
    assert move_to_weekday(site, workload, readings, ("2027-01-10T00:00", None)).begin_s == saturday_s + 86400


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('<additional><tlLogic id="X"/></additional>', "signal 'X' is not in road.sumocfg"),
        ('<additional><tlLogic id="B1"><phase duration="9" state="Gr"/></tlLogic></additional>', "2 states for 16"),
        ('<routes><vehicle id="v"/></routes>', "<vehicle> is not part of a plan"),
        ("signal,cycle_s", "not valid XML"),
    ],
)
def test_a_bad_plan_file_is_refused(site, content, message):
    (path := Path("bad.xml")).write_text(content)
    with pytest.raises(InputError, match=f"bad.xml: .*{message}"):
        evaluate_plan(site, path)


def test_bus_dwell_is_not_delay_and_pedestrians_have_a_delay(tmp_path):
    add_crossings(net := build_grid_network(1, 1, tmp_path), ())
    bus = format_flow("bus", "A1-B1 B1-C1", 60, "bus", '<stop lane="A1-B1_1" endPos="60" duration="30"/>')
    elements = '<vType id="bus" vClass="bus"/>', bus, format_flow("car", "B2-B1 B1-B0", 300)
    walk = f'<personFlow id="p" end="{END_S}" period="7" departPos="-20">'
    walk += '<walk from="A1-B1" to="B1-C1" arrivalPos="20"/></personFlow>'
    with load_network(write_config(tmp_path, net, *elements)) as site:
        without_walks = evaluate_in_process(site)
        program = site.network.signals["B1"].program
    with load_network(write_config(tmp_path, net, *elements, walk)) as site:
        with_walks = evaluate_in_process(site)
    modes = {row.mode: row for row in without_walks.modes}
    assert find_movement(without_walks, "B1", "EBT").delay_s == pytest.approx(modes["bus"].delay_s, rel=0.25)
    assert modes["pedestrian"].basis == "crossings"
    cycle_s, waits_s = program.timing.cycle_s, {}
    for crossing, row in zip(program.crossings, without_walks.crossings, strict=True):
        walk_s = sum(each.duration_s for each in program.phases if crossing.link_index in each.greens)
        assert row.delay_s == pytest.approx((cycle_s - walk_s) ** 2 / (2 * cycle_s), rel=0.1)
        waits_s[row.crossing] = row.delay_s
    walked = next(row for row in with_walks.modes if row.mode == "pedestrian")
    assert (walked.basis, walked.flow_vph) == ("trips", pytest.approx(3600 / 7, rel=0.02))
    assert walked.delay_s == pytest.approx(waits_s["south leg"], abs=8)


def test_exports_hold_every_table_and_overwrite_only_evaluations(site, evaluation):
    renamed = replace(evaluation, movements=[replace(row, street="=1+1") for row in evaluation.movements])
    for path in map(Path, ("tables.csv", "tables.xlsx")):
        export_evaluations(path, {"installed": renamed.to_document()})
        site.check_output(path, OutputKind.EVALUATION)
        with pytest.raises(InputError, match="would overwrite"):
            site.check_output(path, OutputKind.PLAN)
    with Path("tables.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["table"] == "movements"]
    assert [float(row["delay_s"]) for row in rows] == [row.delay_s for row in evaluation.movements]
    assert {(row["source"], row["street"]) for row in rows} == {("simulated", "'=1+1")}
    workbook = CalamineWorkbook.from_path("tables.xlsx")
    assert workbook.sheet_names == ["Network", "Modes", "Signals", "Approaches", "Movements", "Corridors"]
    header, first, *_ = workbook.get_sheet_by_name("Movements", load_merged_cells=False).to_python()
    assert (first[header.index("street")], first[header.index("delay_s")]) == ("=1+1", evaluation.movements[0].delay_s)
    Path("counts.csv").write_text("time,detector,count\n")
    for name, message in (("counts.csv", "would overwrite"), ("tables.pdf", "ends in .csv or .xlsx")):
        with pytest.raises(InputError, match=message):
            evaluate_plan(site, output_path=Path(name))


def test_the_command_logs_a_run_that_does_not_hide_other_runs(config, site, evaluation):
    document = run_cli_json("evaluate", "--network", config, "--seeds", 2, "--out", "tables.csv")
    assert (document["source"], document["seeds"]) == ("simulated", [1, 2])
    assert document["modes"]["car"]["delay_s"] == pytest.approx(document["delay_s"], rel=0.01)
    # With two seeds, the mean is half their difference from each, and Student's t is 12.7.
    assert document["delay_s_ci95"] == pytest.approx(12.706 * abs(document["delay_s"] - evaluation.delay_s), abs=1.5)
    keys = {"signal", "approach", "turn", "flow_vph", "delay_s", "level_of_service", "volume_to_capacity", "queue_95_m"}
    assert keys <= document["movements"][0].keys()
    assert "  SBL " in (text := format_evaluation(document))
    assert "Every figure is simulated" in text
    with open_history() as log:
        assert log.get_status()["mode"] == "evaluate"
        assert history.get_run(log.database)["summary"]["evaluation"]["after"]["movements"] == document["movements"]
        for mode in ("optimize", "evaluate"):
            Journal(log.database, site, mode, "").end_run({})
        assert (log.get_status()["run"], log.get_status(3)["mode"]) == (2, "evaluate")
        log.export_report(Path("report.html"), 1)


def test_optimize_reports_and_logs_the_tables_of_its_check(site):
    result = optimize_plan(site, runs=2, output_path=Path("plan.xml"))
    summary = result.summary
    assert (summary["sumo_runs"], summary["kept_installed"]) == (2, False)
    assert result.before.delay_s == pytest.approx(summary["installed_delay_s"], abs=0.06)
    assert result.after.delay_s == pytest.approx(summary["delay_s"], abs=0.06)
    before, after = (find_movement(each, "C1", "SBL") for each in (result.before, result.after))
    assert after.volume_to_capacity < before.volume_to_capacity
    with open_history() as log:
        logged = history.get_run(log.database)["summary"]["evaluation"]
    assert logged == {"before": result.before.to_document(), "after": result.after.to_document()}
