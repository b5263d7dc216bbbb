import math
import shutil
import xml.etree.ElementTree as ET
from itertools import pairwise
from pathlib import Path

import pytest
import sumolib

from graphtsc.adapters.sumo import osm
from graphtsc.adapters.sumo.tools import run_tool
from graphtsc.networks.errors import InputError
from graphtsc.twin.scenarios.grids import make_grid
from graphtsc.twin.scenarios.maps import CityPreset, import_map, join_adjacent_signals
from tests.support import load_test_scenario, run_cli, run_cli_json

SIGNAL, ROAD = '<tag k="highway" v="traffic_signals"/>', '<tag k="highway" v="primary"/><tag k="name" v="Phố Huế"/>'
NODES = "".join(
    f'<node id="{10 * x + y + 1}" lat="{48 + 0.003 * y}" lon="{11 + 0.004 * x}">{SIGNAL * (x == y == 1)}</node>'
    for x in range(4)
    for y in range(4)
)
STREETS = [[10 * x + y + 1 for y in range(4)] for x in (1, 2)] + [[10 * x + y + 1 for x in range(4)] for y in (1, 2)]
WAYS = "".join(
    f'<way id="{number}">' + "".join(f'<nd ref="{node}"/>' for node in street) + f"{ROAD}</way>"
    for number, street in enumerate(STREETS, 100)
)


def write_osm(name, content=NODES + WAYS):
    Path(name).write_text(f'<osm version="0.6">{content}</osm>', "utf-8")
    return Path(name)


def import_test_map(path, directory, **city):
    Path(directory).mkdir()
    config = import_map(path, Path(directory), CityPreset(**city), "steady", 0.1, 300, 0)
    return next(config.parent.glob("*.net.xml"))


def test_imported_map_can_be_optimized_and_reported():
    assert (
        "2 added, 0 removed" in run_cli("network", "osm", write_osm("town.osm"), "--out", "city", "--signals", 3).stderr
    )
    assert max(float(lane.get("speed")) for lane in ET.parse("city/city.net.xml").iter("lane")) < 14
    assert run_cli_json("optimize", "--network", "city/city.sumocfg", "--out", "plan.xml", "--runs", 2)["signals"] == 3
    assert Path(run_cli_json("report", "--out", "report.html")["out"]).exists()
    assert "not an empty directory" in run_cli("network", "grid", 2, "--out", "city", status=2).stderr


def test_element_order_and_file_name_do_not_change_the_network():
    clean = import_test_map(write_osm("town.osm"), "town", signals=2)
    overpass = import_test_map(write_osm("Leeds, UK.osm", f"<note>ODbL</note>{WAYS}{NODES}"), "Leeds, v1.2", signals=2)
    assert overpass.name == "Leeds_v1_2.net.xml" and overpass.read_bytes() == clean.read_bytes()


@pytest.mark.parametrize(("lane_count", "left_hand"), [(2, False), (8, True)])
def test_imported_signals_have_walk_and_clearance_times(lane_count, left_hand, tmp_path):
    ways = WAYS.replace(ROAD, f'{ROAD}<tag k="lanes" v="{lane_count}"/>')
    net = import_test_map(write_osm("town.osm", NODES + ways), "town", signals=2, left_hand=left_hand)
    root = ET.parse(net).getroot()
    assert {edge.get("name") for edge in root.iter("edge") if edge.get("from")} == {"Phố Huế"}
    assert sum(edge.get("function") == "crossing" for edge in root.iter("edge")) == 8
    for signal in load_test_scenario(net, tmp_path).network.signals.values():
        assert (len(signal.program.crossings), signal.warnings, signal.locked) == (4, (), "")
        states = [phase.state for phase in signal.program.phases for _ in range(round(phase.duration_s))]
        for crossing in signal.program.crossings:
            assert crossing.length_m > 3 * lane_count
            walk = "".join(state[crossing.link_index] for state in states)
            assert "G" * 7 in 2 * walk
            clearance_begin_s = (2 * walk).index("Gr") + 1
            clearance = (3 * states)[clearance_begin_s - 1 : clearance_begin_s + math.ceil(crossing.length_m / 1.07)]
            for before, after in pairwise(clearance):
                assert not any(before[foe] == "r" and after[foe] in "Gg" for foe in crossing.foes)


@pytest.mark.parametrize("signals", [None, 2])
def test_left_hand_map_is_imported_and_optimized(signals):
    net = import_test_map(write_osm("town.osm"), "town", signals=signals, left_hand=True)
    assert ET.parse(net).getroot().get("lefthand") == "true"
    assert run_cli_json("optimize", "--network", "town/town.sumocfg", "--out", "plan.xml", "--runs", 2)["delay_s"] > 0


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("map.osm.pbf", "", "osmium cat"),
        ("map.osm", WAYS, "no OpenStreetMap nodes"),
        ("map.osm", NODES, "no OpenStreetMap ways"),
        ("map.osm", NODES + "<way>", "not valid XML.*line 1"),
        ("map.osm", f"{NODES}{WAYS}<remark> runtime error: Query timed out </remark>", "incomplete: .*timed out"),
        ("map.osm", 3 * NODES, "over 40 objects"),
    ],
    ids=range(6),
)
def test_invalid_map_error_names_the_file_and_the_cause(name, content, cause, monkeypatch):
    monkeypatch.setattr(osm, "MAX_OBJECTS", 40)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        import_test_map(write_osm(name, content), "town")


def test_commas_in_paths_do_not_change_results():
    def simulate_delay_s(network):
        return run_cli_json("street", "--network", network, "--record", "loops.csv")["delay_s"]

    config = make_grid(1, Path("Leeds, UK"), hours=0.25)
    shutil.copytree(config.parent, "plain")
    assert simulate_delay_s(config) == simulate_delay_s(f"plain/{config.name}")
    bare = shutil.copy("plain/Leeds_UK.net.xml", "a, b.net.xml")
    result = run_cli_json("optimize", "--network", bare, "--readings", "loops.csv", "--out", "p.xml", "--runs", 2)
    assert result["delay_s"]


def test_signals_whose_link_cannot_store_a_car_become_one_junction(tmp_path):
    net = tmp_path / "pair.net.xml"
    shape = "--grid", "--grid.x-number", 2, "--grid.y-number", 2, "--grid.x-length", 18, "--grid.y-length", 200
    run_tool("netgenerate", *shape, "--grid.attach-length", 100, "--tls.set", "A0,B0,A1,B1", "-o", net, input_file=net)
    join_adjacent_signals(net)
    assert len(sumolib.net.readNet(str(net)).getTrafficLights()) == 2
