import csv
import gzip
import io
import re
import xml.etree.ElementTree as ET
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest

from graphtsc.adapters.exporters.utdf import write_utdf
from graphtsc.adapters.sql.documents import dump_document, load_document
from graphtsc.adapters.sumo.tools import get_binary_path, run_process
from graphtsc.adapters.utdf.document import format_document, read_document
from graphtsc.networks.errors import InputError
from graphtsc.networks.naming import name_movements, name_signal
from graphtsc.networks.phasing import build_timing, describe_phasing
from graphtsc.networks.plan import check_plan, get_installed_plan
from graphtsc.networks.roads import Network
from graphtsc.networks.signal import Signal
from graphtsc.twin.api.utdf import import_utdf
from tests.support import SHARED_DATA, load_test_scenario, run_cli_json
from tests.utdf_files import STANDARD_BRP, add_irregular_nodes, build_grid, build_phases, write_utdf_file


def import_file(path, name="scenario"):
    result = import_utdf(path, name)
    return result, load_test_scenario(result.scenario, Path()).network


def import_nodes(nodes, name="scenario", **options):
    return import_file(write_utdf_file(f"{name}.csv", nodes, **options), name)


def describe_patterns(network, plan=None):
    plan = plan or get_installed_plan(network)
    return {name: describe_phasing(signal, plan[name]).timing for name, signal in network.signals.items()}


def simulate_greens(config, end_s, *options):
    """SUMO's warnings, and the seconds at which each link turns green, by signal and link index."""
    Path("states.add.xml").write_text('<additional><timedEvent type="SaveTLSStates" dest="states.xml"/></additional>')
    arguments = "-c", config, "-a", "states.add.xml", "--end", end_s, "--collision.check-junctions", *options
    process = run_process([get_binary_path("sumo"), *arguments])
    assert process.returncode == 0, process.stderr
    starts_s, previous = {}, {}
    for row in ET.parse("states.xml").iter("tlsState"):
        name, state = row.get("id"), row.get("state")
        for index, (was, now) in enumerate(zip(previous.get(name, state), state, strict=True)):
            if now == "G" != was:
                starts_s.setdefault((name, index), []).append(float(row.get("time")))
        previous[name] = state
    return process.stderr, starts_s


def get_link_index(network, signal, movement):
    return next(each.link_indices[0] for each in name_movements(network, signal) if each.name == movement)


@pytest.fixture(scope="module")
def city(tmp_path_factory):
    directory, nodes = tmp_path_factory.mktemp("city"), add_irregular_nodes(build_grid(9), 1)
    result = import_utdf(write_utdf_file(directory / "city.csv", nodes), directory / "city")
    return nodes, result, load_test_scenario(result.scenario, directory).network


def test_the_command_writes_a_scenario_with_names_bays_and_rings():
    result = run_cli_json("network", "utdf", write_utdf_file("in.csv", build_grid(2)), "--out", "corridor")
    assert (result["scenario"], result["signals"], result["notes"]) == ("corridor/corridor.sumocfg", 2, [])
    network = load_test_scenario(result["scenario"], Path()).network
    assert name_signal(network, "2") == "Main Street & Avenue 12"
    upstream, bay = network.edges["1to2.0"], network.edges["1to2"]
    assert (upstream.lane_count, bay.lane_count) == (2, 3)
    assert (bay.length_m, bay.speed_mps) == (pytest.approx(150 * 0.3048, abs=6), pytest.approx(15.65))
    rings = network.signals["2"].program.rings
    assert rings.timing.sequence == (((1, 2), (5, 6)), ((3, 4), (7, 8)))
    assert (rings.timing.cycle_s, rings.timing.offset_s, rings.timing.split_by_phase[2]) == (90, 34, 40)
    through = rings.phase_by_number[2]
    assert (through.yellow_s, through.red_s, through.recall) == (3.6, 1.4, "minimum")
    assert (through.walk_s, through.pedestrian_clearance_s) == (5, 10)
    movements = name_movements(network, "2")
    assert {each.name for each in movements if through.state[each.link_indices[0]] == "G"} == {"EBT", "EBR"}


def test_metric_and_missing_coordinates_give_the_same_roads():
    _, feet = import_nodes(build_grid(2), "feet")
    _, metric = import_nodes(build_grid(2), "metric", is_metric=True)
    Path("bare.csv").write_text(re.sub(r"(?s)\[Nodes\].*(?=\[Links\])", "", Path("feet.csv").read_text()))
    result, bare = import_file("bare.csv")
    assert result.notes == ("8 nodes have no coordinates, and are laid out from directions and distances",)
    for network in (metric, bare):
        assert describe_patterns(network) == describe_patterns(feet)
        for name, edge in feet.edges.items():
            assert network.edges[name].time_s == pytest.approx(edge.time_s, rel=0.01)


def test_a_link_follows_its_curve_point_and_keeps_its_distance():
    text = write_utdf_file("in.csv", build_grid(2)).read_text()
    curve = "Curve Pt X,2,,,600,\nCurve Pt Y,2,,,200,\nDistance,2,720.0,720.0,2000"
    Path("in.csv").write_text(text.replace("Distance,2,720.0,720.0,1200.0", curve))
    _, network = import_file("in.csv")
    upstream, bay = network.edges["1to2.0"], network.edges["1to2"]
    assert upstream.length_m + bay.length_m == pytest.approx(2000 * 0.3048, abs=25)
    assert max(y for _, y in upstream.shape) - network.edges["1003to1.0"].shape[0][1] == pytest.approx(30.5, abs=2)


def test_routes_reproduce_every_turning_volume(city):
    nodes, result, _ = city
    counts = Counter()
    with gzip.open(next(result.scenario.parent.glob("*.rou.xml.gz"))) as file:
        for route in ET.parse(file).iter("route"):
            links = dict.fromkeys(re.findall(r"(\d+)to(\d+)", route.get("edges")))
            counts.update((int(first[0]), int(first[1]), int(second[1])) for first, second in pairwise(links))
    for name, node in nodes.items():
        for records in node.lanes.values():
            assert counts[records["Up Node"], name, records["Dest Node"]] == records["Volume"]


def test_sumo_runs_every_irregular_controller_without_teleports_or_collisions(city):
    _, result, network = city
    kinds = {name: signal.program.kind for name, signal in network.signals.items()}
    assert kinds == dict.fromkeys("12369", "NEMA") | {"5": "static"}
    assert not any(signal.locked for signal in network.signals.values())
    assert any(note.startswith("signal 5: SUMO's NEMA logic cannot run") for note in result.notes)
    assert {edge[-1] for edge, _ in network.approaches["3"]} == {"3", "4"}
    assert "7from6" in network.edges
    warnings, starts_s = simulate_greens(result.scenario, 700)
    assert warnings == ""
    assert {name for name, _ in starts_s} == kinds.keys()


# Phase 2 leads: its green runs from 0 to 35 s after the barrier, and that of phase 6 from 15 to 50 s.
@pytest.mark.parametrize(("reference_point", "reference_s"), [(0, 15), (1, 35), (2, 38.6), (3, 0), (4, 25)])
def test_sumo_starts_each_green_at_the_time_that_the_offset_gives(reference_point, reference_s):
    nodes = build_grid(1)
    nodes[1].timeplan |= {"Control Type": 0, "Referenced To": reference_point, "Offset": 61}
    nodes[1].phases = build_phases(positions=STANDARD_BRP | {1: 112, 2: 111})
    result, network = import_nodes(nodes)
    _, starts_s = simulate_greens(result.scenario, 400, "--scale", 0)
    for movement, start_s in {"EBT": 0, "WBT": 15, "WBL": 40, "NBL": 55, "SBT": 68}.items():
        actual_s = starts_s["1", get_link_index(network, "1", movement)][-1]
        assert actual_s % 90 == pytest.approx((61 - reference_s + start_s) % 90, abs=1), movement


@pytest.mark.parametrize(("main_min_s", "is_coordinated"), [(5, True), (35, False)])
def test_a_phase_whose_maximum_is_its_minimum_is_served_in_every_cycle(main_min_s, is_coordinated):
    nodes = build_grid(1)
    nodes[1].timeplan |= {"Control Type": 0, "Offset": 0.5}
    for column, records in nodes[1].phases.items():
        records["MinGreen"] = main_min_s if column in ("D2", "D6") else records["MaxGreen"]
    result, network = import_nodes(nodes)
    assert "SUMO would skip" in result.notes[0]
    assert describe_patterns(network)["1"].is_coordinated == is_coordinated
    _, starts_s = simulate_greens(result.scenario, 460, "--scale", 0)
    assert min(map(len, starts_s.values())) >= 4
    assert len(starts_s) == len(network.approaches["1"])


def test_what_cannot_be_converted_is_listed():
    nodes = build_grid(4)
    nodes[1].phases = {}
    nodes[2].lanes["NBL"]["Phase1"] = 11
    nodes[3].lanes["NBL"]["Phase1"] = 4
    nodes[4].timeplan["Cycle Length"] = 100
    result, network = import_nodes(nodes)
    assert list(network.signals) == ["2", "3", "4"]
    assert set(result.notes) >= {
        "node 1 is not converted as a signal: [Phases] has no phase with a MaxGreen for it",
        "node 2: NBL has no phase in use, so it is not signalled and yields",
        "signal 3: NBL of node 3 is protected in phase 4, but conflicts with SBT of node 3 and yields",
        "signal 4: its splits sum to 90 s and its Cycle Length is 100 s, so the reference phases take the difference",
    }
    assert Path("scenario/notes.txt").read_text().splitlines() == list(result.notes)


def test_an_export_from_the_log_imports_as_the_same_timings(city):
    _, _, network = city
    plan, patterns = dict(get_installed_plan(network)), describe_patterns(network)
    changes = {
        "1": {"is_coordinated": False, "offset_s": 0},
        "3": {"sequence": (((1, 2), (6, 5)), ((4, 3), (7, 8))), "offset_s": 80},
        "6": {"is_coordinated": True, "offset_s": 9},
        "9": {"splits_s": tuple(enumerate((14, 50, 12, 24, 20, 44, 13, 23), 1)), "cycle_s": 100, "offset_s": 3},
    }
    for name, values in changes.items():
        plan[name] = build_timing(network.signals[name], replace(patterns[name], **values))
    durations_s = list(plan["5"].durations_s)
    durations_s[network.signals["5"].adjustable[1]] += 7
    plan["5"] = replace(plan["5"], durations_s=tuple(durations_s), offset_s=11)
    check_plan(network, plan)
    logged = {name: load_document(Signal, dump_document(signal)) for name, signal in network.signals.items()}
    write_utdf(Path("export.csv"), Network({}, {}, logged), plan)
    _, imported = import_file("export.csv")
    assert describe_patterns(imported) == describe_patterns(network, plan)
    assert imported.edges == network.edges
    document = read_document(Path("export.csv"))
    timeplan, phases = (document.sections[name].nodes[9] for name in ("Timeplans", "Phases"))
    # Phase 2 leads from 3 s, and the offset refers to its yellow.
    assert [timeplan.get_number(name) for name in ("Control Type", "Cycle Length", "Offset")] == [0, 100, 48]
    names = "BRP", "MaxGreen", "Start", "Yield", "Yield170", "End", "LocalStart", "LocalYield"
    assert [phases.get_number(name, "D2") for name in names] == [111, 45, 3, 48, 38, 53, 55, 0]
    assert [document.sections["Phases"].nodes[3].get_number("BRP", f"D{n}") for n in (3, 4, 5, 6)] == [
        212,
        211,
        122,
        121,
    ]


def test_an_export_of_the_installed_plan_is_the_imported_file(city):
    _, result, network = city
    write_utdf(Path("export.csv"), network, get_installed_plan(network))
    assert Path("export.csv").read_bytes().decode() == format_document(
        read_document(result.scenario.parent.with_suffix(".csv"))
    )


def test_a_network_that_is_not_from_synchro_is_refused(grid_config):
    network = load_test_scenario(grid_config, Path()).network
    with pytest.raises(InputError, match="was not imported with `network utdf`"):
        write_utdf(Path("export.csv"), network, get_installed_plan(network))
    assert not Path("export.csv").exists()


def test_a_file_that_a_spreadsheet_saved_has_the_same_records():
    rows = list(csv.reader(io.StringIO(write_utdf_file("clean.csv", build_grid(1)).read_text())))
    with Path("saved.csv").open("w", newline="", encoding="utf-8-sig") as file:
        padded = ([cell.replace(".", ",") for cell in row] + [""] * (20 - len(row)) for row in rows)
        csv.writer(file, delimiter=";").writerows([["AM peak"], *padded])
    assert format_document(read_document(Path("saved.csv"))) == format_document(read_document(Path("clean.csv")))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("Yellow,1,3.6", "Yellow,1,-3", r"bad.csv, line \d+: Yellow D1: '-3' is not a number from 0"),
        ("Volume,1,50", "Volume,1,nan", r"line \d+: Volume NBL: 'nan' is not a number"),
        ("Volume,1,50", "Volume,1,99999999", "the limit is 10,000,000"),
        ("Control Type,1,3", "Control Type,1,7", "is not an integer from 0 to 3"),
        ("Offset,1,17", "Offset,1,17\nOffset,1,18", "repeats the record of"),
        ("Offset,1,17", "Offset,1,17,5", "has a cell under no column heading"),
        ("[Phases]", "[Other]", r"has no records in \[Phases\]"),
    ],
)
def test_a_bad_file_is_refused_with_its_position(old, new, expected):
    Path("bad.csv").write_text(write_utdf_file("good.csv", build_grid(1)).read_text().replace(old, new))
    with pytest.raises(InputError, match=expected):
        import_utdf("bad.csv", "scenario")
    assert not Path("scenario").exists()


@pytest.mark.shared
@pytest.mark.parametrize(("name", "signal_count"), [("bullhead", 8), ("chattanooga", 6)])
def test_the_samples_are_read(name, signal_count):
    result, network = import_file(SHARED_DATA / "utdf" / f"{name}.csv")
    assert result.signal_count == signal_count
    assert all(signal.program.rings and not signal.locked for signal in network.signals.values())
