"""What a `.sumocfg` and its additional files specify reaches SUMO, duarouter and the detector table."""

import shutil
from pathlib import Path

import pytest

from graphtsc.adapters.sumo.prior import read_prior
from graphtsc.adapters.sumo.trials import TrialRunner
from graphtsc.networks.errors import InputError
from graphtsc.networks.readings import locate_detector
from graphtsc.networks.trial import Trial
from tests.support import load_test_scenario

FLOW = '<flow id="{}" begin="0" end="120" number="10" {}/>'
EDGE_FLOW = FLOW.format("cars", 'from="A1-B1" to="B1-C1"')


@pytest.fixture
def load_configuration(grid_config, tmp_path):
    def load_with(options="", routes=EDGE_FLOW, additional=""):
        Path("demand.rou.xml").write_text(f"<routes>{routes}</routes>")
        Path("extra.add.xml").write_text(f"<additional>{additional}</additional>")
        files = (
            f'<n value="{grid_config.with_name("town.net.xml")}"/><r value="demand.rou.xml"/><a value="extra.add.xml"/>'
        )
        Path("test.sumocfg").write_text(f"<configuration>{files}{options}</configuration>")
        (scratch_directory := tmp_path / "scratch").mkdir()
        return load_test_scenario("test.sumocfg", scratch_directory)

    return load_with


def test_flows_between_junctions_are_routed_and_simulated(load_configuration):
    routes = FLOW.format("cars", 'fromJunction="A1" toJunction="C1"')
    scenario = load_configuration('<routing><junction-taz value="true"/></routing>', routes)
    assert read_prior(scenario)[0].total_vph > 0
    assert TrialRunner(scenario).run_trial(Trial(1, 0, 120)).vehicles == 10


def test_a_file_option_is_resolved_against_the_configuration(load_configuration):
    Path("edge weights.xml").write_text(
        '<meandata><interval begin="0" end="900"><edge id="B1-C1" traveltime="9000"/></interval></meandata>'
    )
    routes = FLOW.format("cars", 'from="A1-B1" to="C1-D1"')
    scenario = load_configuration('<weights value="edge%20weights.xml"/>', routes)
    assert not any("B1-C1" in route for route in read_prior(scenario)[0].routes)
    assert TrialRunner(scenario).run_trial(Trial(1, 0, 120)).vehicles == 10
    assert Path("edge weights.xml").resolve() in scenario.inputs


def test_outputs_ports_seeds_and_state_files_are_not_passed_on(load_configuration):
    denied = {"summary": "out.xml", "log": "out.log", "device.rerouting.output": "out.xml", "device.ssm.file": "o.xml"}
    denied |= {"seed": 3, "remote-port": 9, "start": "true", "load-state": "absent.xml", "save-state.times": 5}
    denied |= {"device.tripinfo.probability": 0.1, "keep-after-arrival": 9, "tls.all-off": "true", "mesosim": "true"}
    options = "".join(f'<{name} value="{value}"/>' for name, value in (denied | {"max-num-vehicles": 50}).items())
    assert load_configuration(options).options == ("--max-num-vehicles=50",)


def test_an_option_that_sumo_does_not_have_is_named(load_configuration):
    with pytest.raises(InputError, match=r"test\.sumocfg: SUMO has no option 'junction-tax'"):
        load_configuration('<junction-tax value="true"/>')


def test_a_percent_encoded_path_is_found(grid_config, tmp_path):
    shutil.copy(grid_config.with_name("town.net.xml"), "Hà Nội, 1.net.xml")
    Path("test.sumocfg").write_text('<configuration><n value="H%C3%A0%20N%E1%BB%99i%2c%201.net.xml"/></configuration>')
    assert len(load_test_scenario("test.sumocfg", tmp_path).network.signals) == 4


@pytest.mark.parametrize(
    ("attribute", "counts_all_traffic"),
    [
        ('vTypes=""', True),
        ('vTypes="car van bus"', True),
        ('vTypes="mix bus"', True),
        ('vTypes="bus"', False),
        ('vTypes="bike"', False),
        ('vTypes="car bus"', False),
        ('detectPersons="walk"', False),
        ('nextEdges="B1-C1"', False),
    ],
)
def test_a_loop_that_filters_vehicles_is_not_a_count_of_all_traffic(load_configuration, attribute, counts_all_traffic):
    types = '<vType id="car"/><vType id="van" vClass="delivery"/><vTypeDistribution id="mix" vTypes="car van"/>'
    types += '<vType id="bus" vClass="bus"/><vType id="bike" vClass="bicycle"/>'
    flows = "".join(FLOW.format(name, f'type="{name}" from="A1-B1" to="B1-C1"') for name in ("mix", "bus", "bike"))
    # The loop has its lane's name, which would otherwise stand for all traffic on that lane.
    loop = f'<inductionLoop id="A1-B1_0" lane="A1-B1_0" pos="5" file="NUL" {attribute}/>'
    scenario = load_configuration(routes=types + flows, additional=loop)
    assert (locate_detector(scenario.network, scenario.detectors, "A1-B1_0") is not None) == counts_all_traffic
