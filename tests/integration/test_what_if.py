import contextlib
import json
import sqlite3
import xml.etree.ElementTree as ET
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphtsc.adapters.sumo.detours import DetourFinder, read_lane_graph
from graphtsc.adapters.sumo.rerouters import apply_rerouters
from graphtsc.networks.errors import InputError
from graphtsc.networks.loads import NetworkLoads
from graphtsc.twin.api import load_network, optimize_plan
from graphtsc.twin.cli.what_if import append_what_if
from graphtsc.twin.estimation.period_selection import select_workload
from graphtsc.twin.planning.trial_executor import open_trial_executor
from graphtsc.twin.settings import Settings
from graphtsc.twin.studies.what_if import SiteChange
from tests.support import run_cli_json


@pytest.fixture(scope="module")
def site(grid_config):
    with load_network(grid_config, Settings(workers=1)) as opened:
        yield opened


@pytest.fixture(scope="module")
def net(scenario):
    return read_lane_graph(scenario.net_file)


@pytest.fixture(scope="module")
def inner_edge(network, demand):
    """The busiest edge between two signals."""
    return max(NetworkLoads(network, demand).arcs, key=lambda arc: arc.flow_vps).main_stream.target[0]


def write_rerouter(path, edges, closing, end_s=3600):
    interval = f'<interval begin="0" end="{end_s}">{closing}</interval>'
    path.write_text(f'<additional><rerouter id="works" edges="{" ".join(edges)}">{interval}</rerouter></additional>')
    return path


@given(data=st.data())
def test_a_detour_joins_the_same_ends_on_open_lanes(network, demand, net, data):
    lanes = [(edge.id, lane) for edge in network.edges.values() for lane in edge.lanes]
    closed = data.draw(st.sets(st.sampled_from(lanes), min_size=1, max_size=8))
    finder = DetourFinder(net, {f"{edge}_{lane}": lambda _: True for edge, lane in closed})
    vehicle_class = data.draw(st.sampled_from(["passenger", "bus"]))

    def is_passable(route):
        return all(
            any(closed.isdisjoint({(a, c.lane), (b, c.target_lane)}) for c in network.movements[a, b])
            for a, b in pairwise(route)
        )

    for route in demand.routes:
        detour = finder.find_detour(route, vehicle_class)
        if is_passable(route) and len(route) > 1:
            assert detour == route
        elif detour:
            assert (detour[0], detour[-1]) == (route[0], route[-1])
            assert is_passable(detour)


def test_optimize_compares_three_cases_and_accounts_for_every_trip(site, network, inner_edge):
    exit_edge = next(route[-1] for route in site.prior.routes if network.edges[route[-1]].is_sink)
    result = optimize_plan(site, until="00:10", close=[inner_edge, exit_edge], runs=2)
    change, (today, changed, new) = result.summary["change"], result.summary["what_if"]
    assert change["rerouted_trips"] > 0 < change["trips_without_route"]
    assert today["vehicles"] == pytest.approx(change["trips"], abs=2)
    for case in (changed, new):  # A vehicle that is due in the second at which a run ends may be counted.
        assert case["vehicles"] == pytest.approx(change["trips"] - change["trips_without_route"], abs=1)
    assert new["delay_s"] < changed["delay_s"]
    text = append_what_if("", result.summary)
    assert f"{change['trips_without_route']} have no route" in text
    assert all(case["case"] in text for case in (today, changed, new))


def test_demand_scale_changes_both_the_simulated_and_the_modelled_demand(site):
    workload = select_workload(site, None, until="00:05")
    with SiteChange(site, [], 1.5).apply_to(workload) as (changed, scaled), open_trial_executor(changed) as executor:
        [result] = executor.run_trials([scaled.create_trial(None, 1)])
    assert scaled.demand.total_vph == pytest.approx(1.5 * workload.demand.total_vph)
    assert result.vehicles == pytest.approx(scaled.notes["change"]["trips"], rel=0.03)


def test_evaluate_compares_three_cases_and_logs_them(grid_config, site, inner_edge, tmp_path):
    optimize_plan(site, runs=0, output_path=tmp_path / "plan.xml")
    options = "--until", "00:05", "--seeds", 1, "--close", f"{inner_edge}_0", "--demand-scale", 2, "--plan", "plan.xml"
    summary = run_cli_json("evaluate", "--network", grid_config, *options)
    today, changed, new = summary["what_if"]
    assert [each["case"] for each in (today, changed, new)] == [
        "today",
        "change on today's plan",
        "change on a new plan",
    ]
    assert changed["vehicles"] + summary["change"]["trips_without_route"] == pytest.approx(2 * today["vehicles"], abs=2)
    assert today["delay_s"] < changed["delay_s"] != new["delay_s"] == summary["delay_s"]
    with contextlib.closing(sqlite3.connect("graphtsc.db")) as log:
        [(logged,)] = log.execute("select summary from runs where id = ?", [summary["run"]])
    assert json.loads(logged)["what_if"] == summary["what_if"]


def test_named_routes_trips_and_stops_are_rerouted(site, inner_edge, tmp_path):
    route = next(each for each in site.prior.routes if inner_edge in each[1:-1])
    (tmp_path / "mixed.rou.xml").write_text(f"""<routes>
        <vType id="bus" vClass="bus"/><vType id="any" vClass="ignoring"/>
        <route id="main" edges="{" ".join(route)}"/>
        <routeDistribution id="choice"><route refId="main" probability="1"/></routeDistribution>
        <flow id="flow" route="main" begin="0" end="50" number="5" type="any"/>
        <vehicle id="bus" route="main" depart="1" type="bus"><stop lane="{inner_edge}_0" duration="9"/></vehicle>
        <vehicle id="drawn" route="choice" depart="2"/>
        <trip id="via" from="{route[0]}" to="{route[-1]}" via="{inner_edge}" depart="3"/>
        <trip id="resident" from="{route[0]}" to="{inner_edge}" depart="4"/>
    </routes>""")
    (config := tmp_path / "mixed.sumocfg").write_text(
        f'<configuration><net-file value="{site.scenario.net_file}"/><route-files value="mixed.rou.xml"/>'
        '<end value="600"/></configuration>'
    )
    with (
        load_network(config, Settings(workers=1)) as mixed,
        SiteChange(mixed, [inner_edge], 1).apply_to(select_workload(mixed, None)) as (changed, workload),
        open_trial_executor(changed) as executor,
    ):
        [result] = executor.run_trials([workload.create_trial(None, 1)])
        assert not list(ET.parse(changed.scenario.route_files[0]).iter("stop"))
    assert (result.trips.arrived, result.teleports) == (8, 0)
    assert (workload.notes["change"]["rerouted_trips"], workload.notes["change"]["trips_without_route"]) == (8, 1)


def test_bad_changes_are_refused(site, inner_edge):
    with pytest.raises(InputError, match=f"Near matches: .*{inner_edge}"):
        SiteChange(site, [f"{inner_edge}x"], 1)
    for scale in (0, -1, 11, float("nan")):
        with pytest.raises(InputError, match="--demand-scale must be"):
            SiteChange(site, [], scale)


def test_the_surrogate_sees_a_rerouter(grid_config, site, network, inner_edge, tmp_path):
    def load_site(closing, **options):
        path = write_rerouter(tmp_path / "works.add.xml", network.edges, closing, **options)
        return load_network(grid_config, Settings(additional=[path]))

    def sum_flows_vph(demand):
        return demand.mean_vph @ np.array([inner_edge in route[1:-1] for route in demand.routes])

    with load_site(f'<closingReroute id="{inner_edge}"/>', end_s=900) as closed:
        during, demand = (apply_rerouters(closed.scenario, site.prior, 0, end_s) for end_s in (900, 3600))
        assert sum_flows_vph(during) < 0.2 * sum_flows_vph(site.prior)
        assert sum_flows_vph(demand) == pytest.approx(0.75 * sum_flows_vph(site.prior) + 0.25 * sum_flows_vph(during))
        assert demand.total_vph == pytest.approx(site.prior.total_vph)
    with load_site(f'<closingReroute id="{inner_edge}" disallow="truck"/>') as closed:
        assert apply_rerouters(closed.scenario, site.prior, 0, 3600).routes == site.prior.routes
    with load_site(f'<closingLaneReroute id="{inner_edge}_0"/>') as closed:
        assert apply_rerouters(closed.scenario, site.prior, 0, 3600).closed_lanes == {(inner_edge, 0)}
        assert optimize_plan(closed, runs=0).plan != optimize_plan(site, runs=0).plan
    with load_site('<closingReroute id="nowhere"/>') as closed, pytest.raises(InputError, match=r"'works'.*'nowhere'"):
        apply_rerouters(closed.scenario, site.prior, 0, 3600)
