"""The signal, transitions, schedule, evaluation and measurement pages, in the console and in a report."""

import gzip
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from graphtsc.adapters.sql import schema
from graphtsc.adapters.sql.database import Database
from graphtsc.networks.phasing import build_timing
from graphtsc.networks.plan import get_installed_plan
from graphtsc.networks.signal import Actuation, Adaptation
from graphtsc.twin.api import load_network
from graphtsc.twin.api.evaluation import evaluate_plan
from graphtsc.twin.api.measurement import measure_change
from graphtsc.twin.api.schedules import build_schedule
from graphtsc.twin.console.report import render_report
from graphtsc.twin.console.routes import signals
from graphtsc.twin.console.server import create_app
from graphtsc.twin.settings import Settings
from tests.browser.signal_logs import MIDNIGHT, write_run
from tests.browser.support import TOKEN, assert_no_overflow, serve_log
from tests.event_logs import write_logs
from tests.integration.test_measurement import PERIODS, generate_improvement
from tests.integration.test_released_formats import FIXTURES
from tests.integration.test_schedules import write_counts
from tests.integration.test_signal_programs import net_file  # noqa: F401
from tests.utdf_files import import_corridor

MARKUP_STREET = "<img src=x onerror=alert(1)> Avenida de la Constitución"


@pytest.fixture(scope="module")
def grid_site(grid_config):
    with load_network(settings=Settings(network=str(grid_config), workers=1)) as site:
        yield site


@pytest.fixture(scope="module")
def corridor_site(tmp_path_factory):
    config = import_corridor(tmp_path_factory.mktemp("corridor"))
    with load_network(settings=Settings(network=str(config), workers=1)) as site:
        yield site


def write_grid_run(site, location="graphtsc.db"):
    """Plan 1 shortens B1's cycle from 146 s to 116 s, actuates B2 and makes C1 adaptive. Plan 2 offsets B1 by 20 s."""
    installed, actuated = get_installed_plan(site.network), site.network.signals["B2"]
    durations_s = tuple(30 if each == 45 else each for each in installed["B1"].durations_s)
    first = installed | {
        "B1": replace(installed["B1"], durations_s=durations_s),
        "B2": replace(installed["B2"], actuation=Actuation(actuated.shortest_s, installed["B2"].durations_s)),
        "C1": replace(installed["C1"], adaptation=Adaptation(plan_weight=0.5)),
    }
    with Database(location, create=True) as database:
        return write_run(database, site, [first, first | {"B1": replace(first["B1"], offset_s=20)}])


def write_corridor_run(site):
    """Plan 1 moves 2 s from phases 4 and 8 to phases 2 and 6 at signal 2, and its offset from 34 s to 50 s."""
    signal = site.network.signals["2"]
    pattern, added_s = signal.program.rings.timing, {2: 2, 6: 2, 4: -2, 8: -2}
    splits_s = tuple((number, split_s + added_s.get(number, 0)) for number, split_s in pattern.splits_s)
    plan = get_installed_plan(site.network) | {
        "2": build_timing(signal, replace(pattern, splits_s=splits_s, offset_s=50))
    }
    edges = site.network.edges
    renamed = {name: replace(edge, name=edge.name.replace("Avenue 24", MARKUP_STREET)) for name, edge in edges.items()}
    renamed_site = SimpleNamespace(name=site.name, settings=site.settings, network=replace(site.network, edges=renamed))
    with Database("graphtsc.db", create=True) as database:
        write_run(database, renamed_site, [plan])


def write_report(until=None):
    with Database("graphtsc.db") as database:
        Path("report.html").write_text(render_report(database, None, until))
    return Path("report.html").resolve().as_uri()


def build_hash(view, seconds=None, **params):
    time = {} if seconds is None else {"time": (MIDNIGHT + timedelta(seconds=seconds)).isoformat()}
    return f"#{view}?{urlencode(params | time)}"


def get_cells(page, container, label):
    return page.locator(f'{container} td[data-label="{label}"]')


def assert_fits_phone(page):
    page.set_viewport_size({"width": 390, "height": 844})
    assert_no_overflow(page)


def test_signal_page_follows_the_selected_time_and_plan(page, grid_site):
    write_grid_run(grid_site)
    with Database("graphtsc.db") as database, database.begin() as connection:
        connection.execute(schema.plans.update().where(schema.plans.c.id == 2).values(confirmations={"B1": False}))
    with serve_log("graphtsc.db") as url:
        page.goto(url + build_hash("signal", 1800, signal="B1"))
        expect(page.locator("#signal-heading")).to_contain_text("At 2027-01-04 00:30:00: the installed plan")
        expect(page.locator(".signal-ring figcaption")).to_have_text(["Cycle 146 s, offset 0 s"])
        expect(page.locator("#signal-plans")).to_have_text("No plan changes this signal.")

        page.goto(url + build_hash("signal", 3601, signal="B1"))
        expect(page.locator("#signal-heading")).to_contain_text("Plan 1 since 2027-01-04 01:00:00")
        expect(page.locator("#signal-heading")).to_contain_text("in transition until")
        captions = ["Before Cycle 146 s, offset 0 s", "After Cycle 116 s, offset 0 s"]
        expect(page.locator(".signal-ring figcaption")).to_have_text(captions)
        expect(page.locator("#signal-movements .junction-arrow")).to_have_count(12)
        expect(page.locator("#signal-service-heading")).to_contain_text("simulated")
        # (900 × 60 + 300 × 10) / 1200 = 47.5 and (900 × 30 + 300 × 10) / 1200 = 25.
        expect(get_cells(page, "#signal-service", "Delay (s/veh)").first).to_have_text("47.5 → 25.0")
        expect(get_cells(page, "#signal-service", "LOS")).to_have_text(["D → C", "E → C", "A", "A", "A"])

        page.goto(url + build_hash("signal", signal="B1"))
        expect(get_cells(page, "#signal-plans", "Offset (s)")).to_have_text(["0 → 20", "0"])
        expect(page.locator("#signal-plans .pill")).to_have_text(["sent", "not confirmed", "applied"])
        expect(get_cells(page, "#signal-transitions", "Cycle (s)")).to_have_text(["116", "146 → 116"])
        page.locator("#signal-plans").get_by_role("link", name="Plan 1").click()
        page.reload()
        expect(page.locator(".signal-ring figcaption")).to_have_text(captions)
        assert_fits_phone(page)

        page.goto(url + build_hash("signal", signal="Z9"))
        expect(page.locator("#signal-missing")).to_contain_text('has no signal "Z9"')


def test_report_has_actuated_and_adaptive_signals_and_transitions(page, grid_site):
    write_grid_run(grid_site)
    page.goto((url := write_report()) + build_hash("signal", 5400, signal="B2"))
    expect(page.locator(".signal-badges")).to_have_text("actuated")
    expect(page.locator(".signal-ring figcaption").last).to_contain_text("Runs free")
    expect(get_cells(page, "#signal-greens", "Mean green (s)")).to_have_text(["11", "12", "13", "14"])
    expect(get_cells(page, "#signal-greens", "Greens started")).to_have_text(["5"] * 4)
    expect(page.locator("#signal-greens-note")).to_contain_text("01:25 to 01:30")
    page.locator("#signal-list").get_by_role("link", name="C1").click()
    expect(page.locator(".signal-badges")).to_have_text("adaptive")
    expect(page.locator("#signal-timings")).to_contain_text("the base plan of adaptive control")
    expect(get_cells(page, "#signal-greens", "Where").first).to_have_text("twin (simulated)")
    assert_fits_phone(page)

    page.goto(url + build_hash("transitions"))
    expect(get_cells(page, "#transition-groups", "Signals")).to_have_text(["1", "3"])
    expect(get_cells(page, "#transition-rows", "Offset (s)")).to_have_text(["0 → 20"])
    page.goto(url + build_hash("transitions", 3601, search="b1"))
    expect(get_cells(page, "#transition-groups", "Signals")).to_have_text(["3"])
    expect(get_cells(page, "#transition-rows", "Cycle (s)")).to_have_text(["146 → 116"])
    expect(get_cells(page, "#transition-rows", "Progress")).to_have_text(["in transition"])
    assert_fits_phone(page)


def test_report_says_when_it_omits_a_plan_or_transitions(page, grid_site, monkeypatch):
    write_grid_run(grid_site)
    for name, value in (("MAX_REPORT_SHEETS", 1), ("MIN_REPORT_PLANS", 1), ("MAX_REPORT_TRANSITIONS", 1)):
        monkeypatch.setattr(signals, name, value)
    page.goto((url := write_report()) + build_hash("signal", signal="C2", plan=1))
    expect(page.locator("#signal-rings")).to_contain_text("This report omits")
    page.goto(url + build_hash("transitions", 3601))
    expect(page.locator("#transition-rows")).to_contain_text("This report omits")


def test_nema_signal_is_found_by_street_and_has_its_rings(page, corridor_site):
    write_corridor_run(corridor_site)
    page.goto(write_report() + "#signal")
    page.get_by_label("Search signals").fill("constitucion main")
    expect(page.locator("#signal-list a")).to_have_count(1)
    page.locator("#signal-list a").click()
    expect(page.locator("#signal-heading h2")).to_contain_text(MARKUP_STREET)
    assert_fits_phone(page)
    page.get_by_label("Search signals").fill("avenue 12")
    expect(page.locator("#signal-list a")).to_contain_text(["Avenue 12"])
    page.locator("#signal-list a").click()
    expect(page.locator(".signal-badges")).to_contain_text("NEMA")
    expect(page.locator(".signal-ring figcaption")).to_contain_text(["offset 34 s", "offset 50 s"])
    expect(page.get_by_role("img", name="Ring diagram: 1 2 | 3 4 / 5 6 | 7 8")).to_have_count(2)
    expect(page.locator('#signal-timings td[data-label="Split"]:has(.value-change)')).to_have_count(4)
    expect(get_cells(page, "#signal-greens", "Phase")).to_have_text(list("12345678"))
    expect(page.locator("#signal-transitions")).to_contain_text("(predicted)")
    assert_no_overflow(page)
    assert page.locator("img").count() == 0


def test_released_log_has_signal_pages_without_roads(page):
    Path("graphtsc.db").write_bytes(gzip.decompress((FIXTURES / "log.db.gz").read_bytes()))
    with Database("graphtsc.db") as database, database.begin() as connection:
        row = connection.execute(schema.transitions.select().order_by(schema.transitions.c.id)).first()
    with serve_log("graphtsc.db") as url:
        page.goto(url + build_hash("signal", run=row.run_id, signal=row.signal, plan=row.plan_id))
        expect(page.locator("#signal-movements")).to_contain_text("has no roads")
        expect(page.locator(".signal-ring figcaption").last).to_contain_text(f"Cycle {row.to_cycle_s:g} s")
        expect(get_cells(page, "#signal-timings", "Movements").first).to_contain_text("link ")
        page.get_by_role("link", name="Transitions").click()
        expect(page.locator("#transition-rows tbody tr").first).to_be_visible()


def test_signal_queries_work_in_each_database(database_url, grid_site):
    run_id = write_grid_run(grid_site, str(database_url))
    period = {"since": (MIDNIGHT + timedelta(seconds=5400)).isoformat()}
    with Database(str(database_url)) as database:
        client = TestClient(create_app(database, TOKEN, None, loopback=True), "http://localhost")
        signal = client.get(f"/api/runs/{run_id}/signal", params=period | {"signal": "B2"}).json()
        assert [row["time"] for row in signal["transitions"]] == ["2027-01-04T01:00:00+05:45"]
        bins = signal["greens"]["series"][0]["bins"]
        assert bins == [[MIDNIGHT.timestamp() + end_s, 5, 55] for end_s in range(5700, 10801, 300)]
        groups = client.get(f"/api/runs/{run_id}/transition-groups", params=period).json()
        assert [(group["signal_count"], group["time"][11:16]) for group in groups] == [(1, "02:00")]
        assert client.get(f"/api/runs/{run_id}/signal", params={"signal": "Z9"}).status_code == 400
        assert client.get(f"/api/runs/{run_id}/transition-groups?since=0001-01-01T00:00Z").status_code == 422


def test_evaluation_opens_on_its_page_and_links_to_signals(page, grid_site):
    result = evaluate_plan(grid_site, seeds=1, demand_scale=0.5, log_run=True)
    worst = max(result.signals, key=lambda row: row.delay_s)
    page.goto(write_report())
    expect(page.locator("#evaluation-heading")).to_contain_text("simulated")
    expect(page.locator("#evaluation-heading")).to_contain_text("0.5. Except for the case")
    delays = [f"{case['delay_s']:g}" for case in result.summary["what_if"]]
    expect(get_cells(page, "#evaluation-cases", "Simulated delay (s/veh)")).to_have_text(delays)
    expect(page.locator("#evaluation-figures b").first).to_have_text(f"{result.delay_s:g}")
    expect(get_cells(page, "#evaluation-signals", "Delay (s/veh)").first).to_have_text(f"{worst.delay_s:.1f}")
    assert_fits_phone(page)
    page.locator("#evaluation-signals a").first.click()
    expect(page.locator("#signal-heading h2")).to_contain_text(worst.signal)
    expect(get_cells(page, "#signal-service", "LOS").first).to_have_text(worst.level_of_service)
    expect(get_cells(page, "#signal-service", "Approach").filter(has_text="NBL")).to_have_count(1)
    assert_no_overflow(page)


def test_schedule_opens_on_its_timeline_and_links_to_plans(page, net_file):  # noqa: F811
    with load_network(settings=Settings(network=str(net_file), workers=1, surrogate="flow")) as site:
        build_schedule(site, write_counts(7), runs=0, output_path=Path("week.add.xml"))
    page.goto(write_report())
    times = ["00:00 to 07:00", "07:00 to 08:00", "08:00 to 09:00", "09:00 to 24:00"]
    expect(get_cells(page, "#schedule-0", "Period")).to_have_text(times)
    expect(page.locator("#view-schedule h2")).to_contain_text(["Weekdays: typical counts of 5 days", "Weekend"])
    expect(page.locator("#view-schedule .js-plotly-plot")).to_have_count(2)
    assert_fits_phone(page)
    page.get_by_role("link", name="Plan 2, 08:00 to 09:00").click()
    expect(page.locator("#reasons")).to_contain_text("Plan 2")


def test_measurement_opens_on_its_verdict_and_coordination_diagrams(page):
    measure_change(*write_logs(generate_improvement()), *PERIODS, log_run=True)
    page.goto(write_report())
    expect(page.locator("#measurement-verdict")).to_contain_text("Verdict (measured in the field): better")
    expect(page.locator("#measurement-figures > div").first).to_contain_text("Arrivals on green (measured)0.0% → 80.0%")
    expect(page.locator("#measurement-diagrams h3")).to_contain_text(["Before, 2027-01-04", "After, 2027-01-11"])
    expect(page.locator("#measurement-diagrams .js-plotly-plot")).to_have_count(2)
    page.get_by_label("Search comparisons").fill("split")
    expect(get_cells(page, "#measurement-phases", "Measure")).to_have_text(["split failures"])
    assert_fits_phone(page)
