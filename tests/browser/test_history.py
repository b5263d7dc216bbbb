"""The console and its reports on finished logs."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from graphtsc.adapters.sql import schema
from graphtsc.adapters.sql.database import Database
from graphtsc.twin import api
from graphtsc.twin.console.server import create_app
from tests.browser.support import TOKEN, assert_no_overflow, open_view, serve_log
from tests.support import run_cli
from tests.utdf_files import import_corridor

START = datetime(2027, 1, 4, tzinfo=UTC)
"""05:30 in the log's time zone."""
MEASURE_INTERVAL, RUN_DURATION, SECOND_RUN_START = timedelta(minutes=30), timedelta(days=3), START + timedelta(days=5)
COPIED_TABLES = schema.runs, schema.signals, schema.alarms, schema.plans, schema.plan_timings, schema.transitions


def write_long_log(source_path, url):
    """The replay as a run of three days, and a later run of one day. Day n saves n × 10%, and the later run 50%.

    Only the first hour has plans. Each run has an alarm long after its last reading, as in an outage of the feed.
    """
    with Database(str(source_path)) as source, source.begin() as connection:
        rows = {table: [row._asdict() for row in connection.execute(table.select())] for table in COPIED_TABLES}
        measure = connection.execute(schema.measures.select()).first()._asdict()
    del measure["id"]
    first = rows[schema.runs][0] | {"timezone": "Asia/Kolkata", "last_time": START + RUN_DURATION}
    times = {
        "origin": SECOND_RUN_START,
        "first_time": SECOND_RUN_START,
        "last_time": SECOND_RUN_START + timedelta(days=1),
    }
    rows[schema.runs] = [first, first | times | {"id": 2}]
    rows[schema.signals] += [row | {"id": row["id"] + 100, "run_id": 2} for row in rows[schema.signals]]
    rows[schema.measures] = []
    for run in rows[schema.runs]:
        for index in range((run["last_time"] - run["first_time"]) // MEASURE_INTERVAL):
            gain = 0.5 if run["id"] == 2 else 0.1 * (1 + (index * MEASURE_INTERVAL).days)
            delays_s = {"installed_delay_s": 3600, "steered_delay_s": 3600 * (1 - gain)}
            time = run["first_time"] + (index + 1) * MEASURE_INTERVAL
            rows[schema.measures].append(measure | delays_s | {"run_id": run["id"], "time": time})
        alarm = dict.fromkeys(schema.alarms.c.keys()) | {
            "kind": "feed",
            "place": "broker",
            "detail": "during the outage",
        }
        rows[schema.alarms].append(
            alarm | {"id": 100 + run["id"], "run_id": run["id"], "time": time + timedelta(hours=9)}
        )
    with Database(url, create=True) as target, target.begin() as connection:
        for table, values in rows.items():
            connection.execute(table.insert(), values)


def look_up(page, signal, time):
    page.locator("#lookup").get_by_label("Signal").select_option(signal)
    page.locator("#lookup").get_by_label("Time").fill(time)
    page.get_by_role("button", name="Find").click()
    return page.locator("#found")


def assert_views_fit_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    for title in page.get_by_role("navigation").get_by_role("link").all_inner_texts():
        open_view(page, title)
        page.wait_for_function("() => !shell.isRendering")
        expect(page.locator("#banners")).to_be_empty()
        assert_no_overflow(page)


def test_figures_lists_and_lookups_follow_the_selected_day_and_run(page, replay_result, database_url):
    write_long_log(replay_result[0], database_url)
    with serve_log(database_url) as url:
        page.goto(url)
        expect(page.locator("#figures")).to_contain_text("50.0%")
        open_view(page, "Alarms")
        expect(page.locator("#alarm-list")).to_contain_text("during the outage")
        page.get_by_label("Go to").fill("2027-01-05 17:30")
        page.get_by_role("button", name="Go", exact=True).click()
        expect(page.locator("#period")).to_have_text("past 2027-01-05 17:30:00 Asia/Kolkata")
        expect(page.locator("#alarm-list")).to_have_text("No alarms in this period.")
        open_view(page, "Map")
        page.reload()
        expect(page.locator("#figures")).to_contain_text("20.0%24 → 19.2 veh·h since 2027-01-05 05:30")
        open_view(page, "Plans")
        expect(page.locator("#history tbody tr")).to_have_text([re.compile("before this period")])

        open_view(page, "Look up")
        expected = "B2 at 2027-01-04 05:37:00 ran plan 1, since 2027-01-04 05:35:00"
        expect(look_up(page, "B2", "2027-01-04 05:37 ")).to_contain_text(expected)
        expect(look_up(page, "B2", "2027-01-08 12:00")).to_have_text(re.compile("^No answer: no run covers [^B]*$"))
        page.get_by_label("Run", exact=True).select_option("2")
        expected = "B2 at 2027-01-10 05:30:00 ran its installed timing, since run 2 began, at 2027-01-09 05:30:00"
        expect(page.locator("#found")).to_contain_text(expected)
        expect(look_up(page, "C1", "01:30 ")).to_contain_text("C1 at 2027-01-10 01:30:00")


def test_a_report_of_an_earlier_day_has_its_figures_sheets_and_lookup(page, replay_result):
    write_long_log(replay_result[0], "graphtsc.db")
    with api.open_history() as history:
        history.export_report(Path("report.html"), until="2027-01-05 05:30")
    page.goto(Path("report.html").resolve().as_uri())
    expect(page.locator("#figures")).to_contain_text("10.0%48 → 43.2 veh·h since 2027-01-04 05:30")
    open_view(page, "Look up")
    expected = "B2 at 2027-01-04 05:37:00 ran plan 1, since 2027-01-04 05:35:00"
    expect(look_up(page, "B2", "5:37")).to_contain_text(expected)
    expect(look_up(page, "B2", "2027-01-06 12:00")).to_contain_text("this report covers 2027-01-04 05:30:00 to")
    open_view(page, "Plans")
    with page.expect_download() as download:
        page.get_by_role("button", name="Timing sheet").click()
    assert "Checked in SUMO" in download.value.path().read_text()
    assert_views_fit_a_phone(page)


def test_an_optimize_report_names_streets_and_draws_rings_side_by_side(page, tmp_path):
    run_cli("optimize", "--network", import_corridor(tmp_path, 2), "--out", "plan.add.xml", "--runs", 0)
    with api.open_history() as history:
        history.export_report(Path("report.html"))
    page.goto(Path("report.html").resolve().as_uri())
    installed = page.locator(".timing-change").filter(has_text="Main Street & Avenue 12").locator(".before")
    expect(installed).to_contain_text("cycle 90 s, offset 34 s")
    boxes = {number: installed.get_by_title(f"Phase {number}:").bounding_box() for number in (1, 4, 5, 8)}
    assert boxes[1]["x"] == boxes[5]["x"] and boxes[1]["y"] < boxes[5]["y"]
    assert boxes[4]["x"] + boxes[4]["width"] == pytest.approx(boxes[8]["x"] + boxes[8]["width"], abs=0.1)
    expect(page.locator("#bands")).to_contain_text("Green to the next signal")
    assert_views_fit_a_phone(page)


def test_an_empty_log_offers_no_lookup(page):
    with Database("graphtsc.db", create=True), serve_log("graphtsc.db") as url:
        page.goto(f"{url}#lookup?signal=B2")
        expect(page.locator("#banners")).to_have_text(re.compile("^This log has no runs yet"))
        expect(page.locator("#lookup")).to_be_hidden()


def test_a_console_on_the_network_asks_for_its_token_until_it_is_correct(page, replay_result):
    with Database(str(replay_result[0])) as database:
        client = TestClient(create_app(database, TOKEN, None, loopback=False))

        def answer_request(route):
            response = client.get(route.request.url, headers=route.request.headers)
            route.fulfill(status=response.status_code, headers=dict(response.headers), body=response.content)

        page.route("**/*", answer_request)
        page.goto("http://127.0.0.1/#alarms")
        page.get_by_label("Token", exact=True).fill("an-incorrect-token")
        page.get_by_role("button", name="Confirm").click()
        expect(page.get_by_role("dialog")).to_contain_text("token is missing or incorrect")
        page.get_by_label("Token", exact=True).fill(TOKEN)
        page.get_by_role("button", name="Confirm").click()
        expect(page.locator("#alarm-list")).to_be_visible()
        page.unroute_all(behavior="wait")
