import gzip
import shutil
from pathlib import Path

import pytest
from distributed import LocalCluster

from graphtsc.adapters.cluster import connect_cluster
from graphtsc.adapters.sumo.prior import read_prior
from graphtsc.adapters.sumo.trials import TrialRunner
from graphtsc.networks.errors import InputError
from graphtsc.networks.trial import Trial
from tests.support import load_test_scenario

TRIAL = Trial(1, 0, 300)
SLOW = '<step time="0" speed="2"/>'
DETOUR = '<interval begin="0" end="900"><destProbReroute id="B1-B0"/></interval>'
FLOW = '<flow begin="0" end="900" route="along" vehsPerHour="1500" speed="10"/>'
TRIGGERS = {
    "variableSpeedSign": 'lanes="A1-B1_0 A1-B1_1"',
    "rerouter": 'edges="A1-B1"',
    "calibrator": 'edge="A1-B1" pos="20"',
}


def load_with_trigger(grid_config, directory, tag, inside="", attributes=""):
    Path(directory).mkdir()
    trigger = f'<{tag} id="it" {TRIGGERS[tag]} {attributes}>{inside}</{tag}>'
    Path("own/trigger.xml").write_text(f'<additional><route id="along" edges="A1-B1 B1-C1"/>{trigger}</additional>')
    Path("top.xml").write_text('<additional><include href="own/trigger.xml"/></additional>')
    return load_test_scenario(grid_config, Path(directory).resolve(), ["top.xml"])


def simulate_delay_s(scenario):
    return TrialRunner(scenario).run_trial(TRIAL).delay_s


@pytest.mark.parametrize(
    ("tag", "entry", "saved", "reference"),
    [
        ("rerouter", DETOUR, DETOUR, {"inside": '<include href="part.xml"/>'}),
        ("variableSpeedSign", SLOW, f"<vss>{SLOW}</vss>", {"inside": '<include href="part.xml"/>'}),
        ("variableSpeedSign", SLOW, f"<vss>{SLOW}</vss>", {"attributes": 'file="part.xml"'}),
        ("calibrator", FLOW, f"<additional>{FLOW}</additional>", {"attributes": 'file="part.xml"'}),
    ],
    ids=range(4),
)
def test_a_trigger_acts_the_same_from_a_file_of_its_own(grid_config, scenario, tag, entry, saved, reference):
    Path("own").mkdir()
    Path("own/part.xml").write_text(saved)
    inline = load_with_trigger(grid_config, "inline", tag, entry)
    apart = load_with_trigger(grid_config, "apart", tag, **reference)
    shutil.rmtree("own")
    assert read_prior(apart)[0].total_vph == read_prior(scenario)[0].total_vph
    assert simulate_delay_s(apart) == simulate_delay_s(inline) != simulate_delay_s(scenario)


@pytest.mark.parametrize(("name", "cause"), [("trigger.xml", "nested more than"), ("gone.xml", "gone.xml: No such")])
def test_an_include_that_cannot_be_followed_is_named(grid_config, name, cause):
    Path("own").mkdir()
    with pytest.raises(InputError, match=cause):
        load_with_trigger(grid_config, "scratch", "rerouter", f'<include href="{name}"/>')


def test_a_cluster_is_sent_what_a_route_file_includes(grid_config, scenario, tmp_path):
    routes = (own := shutil.copytree(grid_config.parent, tmp_path / "own")) / "town.rou.xml.gz"
    routes.rename(own / "part.xml.gz")
    routes.write_bytes(gzip.compress(b'<routes><include href="part.xml.gz"/></routes>'))
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        connect_cluster(cluster.scheduler_address, load_test_scenario(own / grid_config.name, tmp_path)) as submit,
    ):
        shutil.rmtree(own)
        remote = submit(TRIAL).result(120)
    assert remote.delay_s == simulate_delay_s(scenario)


def test_includes_that_multiply_are_refused(grid_config, tmp_path):
    for level in range(14):
        Path(f"{level}.xml").write_text(f"<additional>{f'<include href="{level + 1}.xml"/>' * 4}</additional>")
    Path("14.xml").write_text("<additional/>")
    with pytest.raises(InputError, match=r"\d+\.xml: repeated includes expand to more than"):
        load_test_scenario(grid_config, tmp_path, ["0.xml"])


@pytest.mark.parametrize(("file_count", "depth"), [(1, 5000), (10, 60)])
def test_deeply_nested_elements_are_refused(grid_config, tmp_path, file_count, depth):
    for index in range(file_count):
        include = f'<include href="{index + 1}.xml"/>' * (index + 1 < file_count)
        Path(f"{index}.xml").write_text(f"<additional>{'<a>' * depth}{include}{'</a>' * depth}</additional>")
    with pytest.raises(InputError, match=r"\d\.xml: element <a> is nested more than 64 deep"):
        load_test_scenario(grid_config, tmp_path, ["0.xml"])
