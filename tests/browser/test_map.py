import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.support import assert_no_overflow, serve_log
from tests.integration.test_osm_import import NODES, WAYS, import_test_map, write_osm
from tests.integration.test_released_formats import unpack_log
from tests.support import load_test_scenario, run_cli
from tests.synthetic_log import write_synthetic_hour

LONG_NAME = "Đại lộ <b>Nguyễn Văn Linh</b> kéo dài qua Khu đô thị mới Nam Thành phố"
LOCATE_POINT = """([kind, id]) => {
    const canvas = $("map"), geometry = buildMapGeometry(shell.run.map);
    const camera = new MapCamera(createElement("div"), { onChange() {} });
    Object.assign(camera, { width: canvas.clientWidth, height: canvas.clientHeight }).fitBounds(geometry.bounds);
    const project = camera.createProjection();
    if (kind === "signal") return project(geometry.signals.find((signal) => signal.id === id).point);
    const { points, normals } = geometry.edgeById.get(id);
    return project([0, 1].map((k) => (points[0][k] + points[1][k]) / 2)).map((value, k) => value + 3 * normals[0][k]);
}"""
READ_COLOR = """({ x, y }) => "#" + [...$("map").getContext("2d").getImageData(x, y, 1, 1).data.slice(0, 3)]
    .map((value) => value.toString(16).padStart(2, "0")).join("")"""


def locate_on_map(page, kind, name):
    """The position of a signal or of an edge's first segment, before any pan or zoom."""
    return dict(zip("xy", page.evaluate(LOCATE_POINT, [kind, name]), strict=True))


def open_report(page, *options):
    run_cli("report", "--out", "report.html", *options)
    page.goto(Path("report.html").resolve().as_uri())


@pytest.fixture
def link_values(scenario):
    return write_synthetic_hour("graphtsc.db", scenario)


def test_slider_moves_the_map_lists_and_chart_together(page, link_values, network):
    edge_index = link_values[9, 1, 1].argmax()
    edge, signal = list(network.edges)[edge_index], network.links[0].signal
    with serve_log("graphtsc.db") as url:
        page.goto(url)
        expect(page.locator("#map-title")).to_contain_text("Simulated queue, steered timings (as on the street)")
        expect(page.locator("#map-faults")).to_contain_text(re.compile(f"{signal}silent.*stuck on"))
        page.locator("#map").hover(position=(signal_position := locate_on_map(page, "signal", signal)))
        expect(page.get_by_role("tooltip")).to_contain_text("InstalledFixed timeSteeredAdaptiveControllersilent")
        assert page.evaluate(READ_COLOR, signal_position) == page.evaluate("MAP_COLORS.faulty")
        slider = page.get_by_label("Selected minute")
        slider.fill(str(int(slider.get_attribute("min")) + 9))
        expect(page.locator("#map-title")).to_contain_text("minute to 2027-01-04 07:10")
        expect(page.locator("#map-faults")).to_contain_text("None was known")
        expect(page.locator("#map-alarms")).to_contain_text("None")
        assert page.evaluate(READ_COLOR, signal_position) == page.evaluate("MAP_COLORS.healthy")
        # The plan's marker is at 07:10.
        marker, cursor = (page.locator(each).bounding_box() for each in ("#delay .trace .point", "#delay-cursor"))
        assert cursor["x"] == pytest.approx(marker["x"] + marker["width"] / 2, abs=2)
        page.get_by_role("button", name="Delay", exact=True).click()
        installed_s, steered_s = link_values[9, :, 1, edge_index]
        expect(page.locator("#map-ranking li").first).to_have_text(re.compile(f"{edge}, .*bound{steered_s}$"))
        page.locator("#map").hover(position=locate_on_map(page, "edge", edge))
        expect(page.get_by_role("tooltip").locator("tr").last.locator("td")).to_have_text(
            ["Delay, s/veh", str(installed_s), str(steered_s), f"{steered_s - installed_s:+}".replace("+0", "0")]
        )
        page.get_by_role("button", name="Difference").click()
        expect(page).to_have_url(re.compile("twin=difference"))
        page.reload()
        expect(page.locator("#map-title")).to_contain_text(
            "delay, steered minus installed 5 minutes to 2027-01-04 07:10"
        )
        page.get_by_label("Playback speed").select_option("1 h/s")
        page.get_by_role("button", name="Play").click()
        expect(page.locator("#map-title")).to_contain_text("08:00")
        expect(page.get_by_role("button", name="Play")).to_be_visible()
        with closing(sqlite3.connect("graphtsc.db")) as connection, connection:
            connection.execute("DELETE FROM link_measures WHERE id = 59")
        slider.press("ArrowLeft")
        expect(page.locator("#map-notice")).to_contain_text("No link measures for 2027-01-04 07:59")
        expect(page.locator("#map-ranking")).to_have_count(0)
        page.locator("#map").click(position=locate_on_map(page, "signal", signal))
        expect(page.locator("#view-signal")).to_be_visible()
        expect(page).to_have_url(re.compile(f"#signal.*time=2027-01-04T07%3A59.*signal={signal}"))


def test_released_log_shows_its_network_and_says_that_it_has_no_measures(page):
    run = next(row for row in unpack_log()["runs"] if row["last_time"])
    with serve_log("graphtsc.db") as url:
        page.goto(f"{url}#map?run={run['id']}")
        expect(page.locator("#map-notice")).to_contain_text("no link measures: it is from an earlier version")
        expect(page.locator("#map")).to_have_attribute("aria-description", re.compile("B1"))
        expect(page.locator("#map-ranking")).to_have_count(0)


def test_report_shows_an_imported_map_with_long_names_on_a_phone(page, tmp_path):
    net = import_test_map(write_osm("town.osm", NODES + WAYS.replace("Phố Huế", "LONG_NAME", 2)), "town", signals=3)
    net.write_text(net.read_text("utf-8").replace("LONG_NAME", LONG_NAME.replace("<", "&lt;")), "utf-8")
    write_synthetic_hour("graphtsc.db", load_test_scenario(net, tmp_path))
    page.set_viewport_size({"width": 390, "height": 800})
    open_report(page, "--until", "07:40")
    expect(page.locator("#map-title")).to_contain_text("minute to 2027-01-04 07:40")
    expect(page.locator("#map-alarms")).to_contain_text(LONG_NAME)
    expect(page.locator("#map")).to_have_attribute("aria-description", re.compile("Đại lộ <b>Ngu.*…"))
    assert_no_overflow(page)
    labels = page.locator("#map").get_attribute("aria-description")
    page.get_by_role("button", name="Zoom in").click(click_count=3)
    expect(page.locator("#map")).not_to_have_attribute("aria-description", labels)
    page.get_by_role("button", name="Show the whole network").click()
    expect(page.locator("#map")).to_have_attribute("aria-description", labels)
    page.get_by_label("Selected minute").press("Home")
    expect(page.locator("#map-title")).to_contain_text("minute to 2027-01-04 07:01")


def test_optimize_report_shows_the_checked_approach_delays(page, grid_config):
    run_cli("optimize", "--network", grid_config, "--out", "plan.xml", "--runs", 2)
    open_report(page)
    page.get_by_role("link", name="Map").click()
    expect(page.locator("#map-title")).to_contain_text("Simulated delay, steered timings in the SUMO check of plan 1")
    expect(page.locator("#map-ranking li")).to_have_count(6)
    expect(page.get_by_label("Selected minute")).to_be_hidden()
