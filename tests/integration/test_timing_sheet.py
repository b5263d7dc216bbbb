"""Timing sheets of stage and ring-barrier signals, in each format, and the tables of `plans show`."""

import csv
import xml.etree.ElementTree as ET
import zipfile
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook

from graphtsc.adapters.exporters.ring_diagram import render_ring_diagram
from graphtsc.adapters.exporters.sheet_builder import build_plan_sheet
from graphtsc.adapters.exporters.sheet_timings import LinkNames, build_sheet_timing
from graphtsc.adapters.exporters.timing_sheet import SumoCheck, export_plan, export_schedule_sheet
from graphtsc.adapters.exporters.utdf import write_utdf
from graphtsc.adapters.spreadsheets import write_workbook
from graphtsc.adapters.sql.database import Database
from graphtsc.adapters.sumo.tools import run_tool
from graphtsc.networks.errors import InputError
from graphtsc.networks.phasing import build_timing
from graphtsc.networks.plan import get_installed_plan
from graphtsc.networks.roads import Network
from graphtsc.networks.rules import TimingRules, apply_timing_rules
from graphtsc.networks.signal import Interval, Program
from graphtsc.twin.api.utdf import import_utdf
from graphtsc.twin.console.views.plan_text import format_timings
from graphtsc.twin.console.views.plans import compare_timings
from graphtsc.twin.history import History
from graphtsc.twin.outputs import OutputKind, check_output
from graphtsc.twin.runtime.journal import Journal
from graphtsc.twin.settings import Settings
from graphtsc.twin.site import Site
from tests.plans import create_random_plan
from tests.support import SHARED_DATA, load_test_scenario, run_cli
from tests.utdf_files import build_grid, write_utdf_file

CHECK = SumoCheck(2, "delay -10%")


def read_rows(name):
    with Path(name).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_tables(name):
    workbook = CalamineWorkbook.from_path(name)
    return {
        table: workbook.get_sheet_by_name(table, load_merged_cells=False).to_python() for table in workbook.sheet_names
    }


def generate_scenario(directory, options):
    path, grid = directory / "grid.net.xml", "--grid --grid.number 3 --grid.length 200 --tls.set B1"
    run_tool("netgenerate", *f"{grid} {options}".split(), "-o", path, input_file=path)
    return load_test_scenario(path, directory)


def build_stage_timing(*rows):
    """Each row is a state and a duration, with an optional minimum and maximum."""
    program = Program("s", "static", tuple(Interval(index, *row) for index, row in enumerate(rows)), 0)
    signal = apply_timing_rules(program, TimingRules(min_cycle_s=1))
    names = LinkNames.from_network(Network({}, {}, {"s": signal}), signal)
    return signal, build_sheet_timing(signal, signal.installed, names)


def list_stage_times(timing):
    return [(phase.label, phase.green_s, phase.yellow_s, phase.red_s) for phase in timing.phases]


@pytest.fixture(scope="module")
def nema(tmp_path_factory):
    """A scenario, and a plan that coordinates its signal with 30 s for phases 2 and 6 and 20 s for the others."""
    scenario = generate_scenario(tmp_path_factory.mktemp("nema"), "-L 2 --turn-lanes 1 --tls.default-type NEMA")
    signal = scenario.network.signals["B1"]
    installed = signal.program.rings.timing
    splits_s = tuple((number, 30 if number in (2, 6) else 20) for number, _ in installed.splits_s)
    pattern = replace(installed, splits_s=splits_s, cycle_s=90, offset_s=9, is_coordinated=True)
    return scenario, {"B1": build_timing(signal, pattern)}


def test_a_fixed_length_green_is_a_stage_and_not_a_clearance():
    _, timing = build_stage_timing(
        ("GrG", 69, 45, 117), ("yrG", 3), ("rrG", 7, 7, 7), ("rry", 3), ("rrr", 2), ("rGr", 26, 26, 26), ("ryr", 4)
    )
    assert list_stage_times(timing) == [("1", 69, 3, 0), ("1b", 7, 3, 2), ("1c", 26, 4, 0)]
    assert [phase.note for phase in timing.phases] == ["", "fixed green", "fixed green"]
    assert timing.phases[0].overlap == ("link 2",) and not timing.indications


def test_consecutive_yellows_of_different_movements_are_not_summed():
    _, timing = build_stage_timing(("GGr", 30), ("yGr", 5), ("ryr", 3), ("rrr", 2), ("rrG", 20), ("rry", 3))
    assert list_stage_times(timing) == [("1", 30, 5, 0), ("1b", 0, 3, 2), ("2", 20, 3, 0)]
    assert timing.phases[1].protected == ("link 1",) and ("link 1", "GGyrrr") in timing.indications


def test_the_offset_refers_to_a_green_that_starts_before_the_first_interval():
    _, timing = build_stage_timing(("Gr", 20), ("yr", 3), ("rG", 22), ("ry", 3), ("Gr", 12, 12, 12))
    assert list_stage_times(timing) == [("1", 32, 3, 0), ("2", 22, 3, 0)]
    assert (timing.offset_s, timing.program_offset_s) == (48, 0)


@given(st.lists(st.tuples(st.text("Ggyr", min_size=2, max_size=2), st.integers(1, 12)), max_size=9), st.integers(0, 9))
def test_stages_fill_the_cycle_and_are_numbered_as_the_protocol_splits(rows, index):
    signal, timing = build_stage_timing(*rows[:index], ("GG", 20), *rows[index:])
    assert sum(phase.split_s for phase in timing.phases) == timing.cycle_s
    assert all(phase.red_s <= 6 + sum(s for state, s in rows if state == "rr") for phase in timing.phases)
    labels = [phase.label for phase in timing.phases]
    assert len(set(labels)) == len(labels)
    if signal.adjustable:
        assert [phase.sumo_index for phase in timing.phases if phase.label.isdigit()] == list(signal.adjustable)


def test_crossings_are_named_by_leg_and_have_walk_and_clearance_times(tmp_path):
    network = generate_scenario(tmp_path, "--sidewalks.guess --crossings.guess").network
    timing = build_plan_sheet(network, get_installed_plan(network), "", CHECK).signals[0].patterns[0].after
    phase = next(phase for phase in timing.phases if "NBT" in phase.protected)
    assert phase.crossings == ("east leg", "west leg") and "NBL" in phase.permissive
    assert (phase.walk_s, phase.pedestrian_clearance_s, phase.green_s, phase.yellow_s) == (37, 5, 42, 3)


def test_a_ring_barrier_sheet_has_its_phases_before_and_after(nema):
    network, plan = nema[0].network, nema[1]
    rings, pattern = network.signals["B1"].program.rings, plan["B1"].rings
    export_plan(Path("sheet.csv"), network, plan, "", sumo_check=CHECK)
    rows = read_rows("sheet.csv")
    assert {int(row["stage"]): float(row["split_s"]) for row in rows} == pattern.split_by_phase
    assert {int(row["stage"]): float(row["before_split_s"]) for row in rows} == rings.timing.split_by_phase
    assert {(row["before_mode"], row["mode"], float(row["reference_offset_s"])) for row in rows} == {
        ("free", "coordinated", 9)
    }
    assert [(float(row["yellow_s"]), row["recall"]) for row in rows] == [(p.yellow_s, p.recall) for p in rings.phases]
    timing = build_plan_sheet(network, plan, "", CHECK).signals[0].patterns[0].after
    diagram = ET.fromstring(render_ring_diagram(timing))
    assert len({bar.get("y") for bar in diagram.findall(".//{*}rect")}) == 2
    assert [float(text.text) for text in diagram.findall("{*}text")][-1] == pattern.cycle_s


def test_the_table_of_a_plan_has_ring_barrier_splits_by_phase_number(nema):
    network, plan = nema[0].network, nema[1]
    pattern = plan["B1"].rings
    (signal,) = compare_timings(network, get_installed_plan(network), plan)
    assert signal["splits_s"] == list(pattern.split_by_phase.values())
    table = format_timings([signal])
    assert f"free -> {pattern.cycle_s:g}" in table and f"2:{pattern.split_by_phase[2]:g}" in table and " | " in table


def test_a_logged_plan_is_exported_with_movement_names_and_the_plan_that_it_replaced(scenario):
    network = scenario.network
    before, plan = create_random_plan(network, 1), create_random_plan(network, 2)
    with Database("graphtsc.db", create=True) as database:
        journal = Journal(database, Site("town", scenario, Settings()), "optimize", "")
        journal.add_plan(datetime.now(UTC), plan, before, trigger="optimize", status="exported", reason="")
        journal.end_run({})
        History(database, Settings()).export_plan(1, Path("logged.csv"))
        History(database, Settings()).export_plan(1, Path("sumo.csv"), "sumo")
    export_plan(Path("direct.csv"), network, plan, "", sumo_check=SumoCheck(), before=before)
    rows = read_rows("logged.csv")
    assert rows == read_rows("direct.csv") and rows[1]["protected"] == "EBL, WBL"
    assert {row["signal"]: float(row["before_cycle_s"]) for row in rows} == {n: t.cycle_s for n, t in before.items()}
    assert ET.parse("sumo.csv").find("tlLogic") is not None
    error = run_cli("plans", "export", 1, "--out", "sheet.txt", "--format", "sheet", status=2).stderr
    assert "sheet.txt: a timing sheet's name ends in .html, .csv or .xlsx" in error


def test_a_schedule_sheet_numbers_each_distinct_plan_once(network):
    peak, installed = create_random_plan(network, 1), get_installed_plan(network)
    entries = [("weekdays", "06:30", peak), ("weekdays", "09:00", installed), ("weekend", "10:00", peak)]
    periods = [SimpleNamespace(days=days, start=start, plan=plan, sumo_check=CHECK) for days, start, plan in entries]
    for name in ("sheet.csv", "sheet.xlsx", "sheet.html"):
        export_schedule_sheet(Path(name), network, periods, "Week")
        check_output(Path(name), OutputKind.PLAN, Settings())
    assert {(row["pattern"], row["schedule"]) for row in read_rows("sheet.csv")} == {
        ("1", "weekdays 06:30; weekend 10:00"),
        ("2", "weekdays 09:00"),
    }
    expected = [["weekdays", "06:30", "1"], ["weekdays", "09:00", "2"], ["weekend", "10:00", "1"]]
    assert [row[:3] for row in read_tables("sheet.xlsx")["Schedule"][1:]] == expected
    assert Path("sheet.html").read_text().count("<h3>Pattern 2: Cycle 146 s") == len(network.signals)


def test_an_installed_schedule_is_listed_with_its_patterns(grid_config, network, tmp_path):
    phases = "".join(f'<phase duration="9" state="{each.state}"/>' for each in network.signals["B1"].program.phases)
    Path("waut.xml").write_text(
        f'<additional><tlLogic id="B1" type="static" programID="night">{phases}</tlLogic><WAUT id="w" '
        'startProg="night"><wautSwitch time="23400" to="0"/></WAUT><wautJunction wautID="w" junctionID="B1"/>'
        "</additional>"
    )
    network = load_test_scenario(grid_config.with_name("town.net.xml"), tmp_path, ["waut.xml"]).network
    signal = next(s for s in build_plan_sheet(network, get_installed_plan(network), "", CHECK).signals if s.id == "B1")
    assert signal.installed_schedule == (("every day", "00:00", "night"), ("every day", "06:30", "0"))
    assert {each.name: each.after.cycle_s for each in signal.patterns} == {"night": 108, "0": 146}
    assert all(each.is_installed for each in signal.patterns) and not signal.is_changed
    plan = create_random_plan(network, 1)
    export_plan(Path("plan.xml"), network, plan, "", sumo_check=CHECK)
    assert ET.parse("plan.xml").find("WAUT") is not None
    check_output(Path("plan.xml"), OutputKind.PLAN, Settings())
    with pytest.raises(InputError, match="would overwrite"):
        check_output(Path("waut.xml"), OutputKind.PLAN, Settings())


@pytest.mark.parametrize("street", ["=1+1", "<r><b>x</b></r>", 'Đường "Láng", <i>'])
def test_street_names_stay_text_in_every_format(network, street):
    named = replace(network, edges={name: replace(edge, name=street) for name, edge in network.edges.items()})
    for name in ("sheet.csv", "sheet.xlsx", "sheet.html"):
        export_plan(Path(name), named, get_installed_plan(named), street, sumo_check=SumoCheck(1, street))
    assert read_rows("sheet.csv")[0]["intersection"] == f"{"'" * street.startswith('=')}{street} (B1)"
    assert ["Approach", "NB", street] in [row[:3] for row in read_tables("sheet.xlsx")["Timings"]]
    with zipfile.ZipFile("sheet.xlsx") as archive:
        assert not any(b"<f>" in archive.read(name) for name in archive.namelist())
    html = Path("sheet.html").read_text("utf-8")
    assert "<r>" not in html and "<i>" not in html


def test_only_an_unedited_workbook_of_the_same_kind_may_be_overwritten(network):
    export_plan(Path("sheet.xlsx"), network, get_installed_plan(network), "", sumo_check=CHECK)
    write_workbook(Path("counts.xlsx"), {"Counts": [["NBL", 120]]}, "counts")
    with zipfile.ZipFile("sheet.xlsx") as source, zipfile.ZipFile("edited.xlsx", "w") as edited:
        for name in source.namelist():
            edited.writestr(name, source.read(name).replace(b"lastModifiedBy>graphtsc-twin", b"lastModifiedBy>user"))
    check_output(Path("sheet.xlsx"), OutputKind.PLAN, Settings())
    for name, kind in (("counts", OutputKind.PLAN), ("edited", OutputKind.PLAN), ("sheet", OutputKind.REPORT)):
        with pytest.raises(InputError, match="would overwrite"):
            check_output(Path(f"{name}.xlsx"), kind, Settings())


def test_a_utdf_export_may_be_overwritten_and_the_imported_file_may_not(tmp_path):
    write_utdf_file(Path("synchro.csv"), build_grid(1))
    import_utdf("synchro.csv", "city")
    network = load_test_scenario(next(Path("city").glob("*.net.xml")), tmp_path).network
    export_plan(Path("export.csv"), network, get_installed_plan(network), "", sumo_check=CHECK, file_format="utdf")
    check_output(Path("export.csv"), OutputKind.PLAN, Settings())
    write_utdf(Path("unmarked.csv"), network, get_installed_plan(network))
    assert Path("export.csv").read_bytes().rstrip() == Path("unmarked.csv").read_bytes().rstrip()
    for name in ("synchro.csv", "unmarked.csv"):
        with pytest.raises(InputError, match="would overwrite"):
            check_output(Path(name), OutputKind.PLAN, Settings())


def test_a_refused_utdf_export_names_its_path_and_leaves_no_file(network):
    with pytest.raises(InputError, match=r"^export\.csv: signal B1 was not imported"):
        export_plan(Path("export.csv"), network, get_installed_plan(network), "", sumo_check=CHECK, file_format="utdf")
    assert not Path("export.csv").exists()


@pytest.mark.shared
def test_no_acosta_green_is_listed_as_a_clearance(tmp_path):
    directory = SHARED_DATA / "scenarios/acosta"
    network = load_test_scenario(directory / "acosta_buslanes.net.xml", tmp_path, [directory / "acosta_tls.add.xml"])
    sheet = build_plan_sheet(network.network, get_installed_plan(network.network), "", CHECK)
    timings = {signal.id: signal.patterns[0].after for signal in sheet.signals}
    assert list_stage_times(timings["209"]) == [("1", 69, 3, 0), ("1b", 7, 3, 3), ("1c", 26, 3, 3)]
    assert max(max(phase.yellow_s, phase.red_s) for timing in timings.values() for phase in timing.phases) <= 6
