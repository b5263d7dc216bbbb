import csv
import re
from pathlib import Path

import httpx
import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from graphtsc.adapters.sql.database import Database
from graphtsc.twin.console.server import create_app
from tests.browser.support import TOKEN, confirm_action, open_view
from tests.live import NO_RETRAINING_TOML, build_daemon_arguments, build_street_arguments, query_rows, wait_for_summary
from tests.servers import find_free_port, is_listening
from tests.support import run_cli, run_cli_json, run_in_background, wait_until

INJECTION_TEXT = "=<img src=x onerror=alert(1)>'); DROP TABLE plans;--+#/</script>"


def test_console_approves_looks_up_and_rolls_back_a_plan(page, grid_config, mosquitto):
    Path("graphtsc.toml").write_text(NO_RETRAINING_TOML + "proposal_minutes = 120")
    address = f"127.0.0.1:{(port := find_free_port())}"
    with (
        run_in_background(*build_daemon_arguments(grid_config, mosquitto, "approve", "--console", "--listen", address)),
        run_in_background(
            *build_street_arguments(grid_config, mosquitto, "--speed", 120, "--scenario", "steady", "--hours", 6)
        ) as street,
    ):
        wait_until(lambda: is_listening(port) and query_rows("SELECT 1 FROM measures"))
        page.goto(f"http://{address}/")
        open_view(page, "Plans")
        expect(page.locator("#reasons")).to_contain_text("paired SUMO run", timeout=90_000)
        token = Path("graphtsc.token").read_text().strip()
        confirm_action(page, "Approve", INJECTION_TEXT, token)
        expect(page.locator("#notice")).to_have_text("plan 1 is sent to the street")
        wait_until(lambda: query_rows("SELECT 1 FROM transitions"))
        open_view(page, "Look up")
        page.locator("#lookup").get_by_label("Signal").select_option("B2")
        page.get_by_label("Time", exact=True).fill(run_cli_json("transitions", "--signal", "B2")[0]["time"][11:19])
        page.get_by_role("button", name="Find").click()
        expect(page.locator("#found")).to_contain_text(re.compile("ran plan 1, since .* by its controller's reports"))
        page.get_by_role("button", name="Latest").click()
        open_view(page, "Plans")
        expect(page.locator("#reasons")).to_contain_text(f"day shift: approve ({INJECTION_TEXT})")
        confirm_action(page, "Roll back", "complaints", token)
        expect(page.locator("#history")).to_contain_text("rolled back")
        open_view(page, "Equipment")
        expect(page.locator("#controllers")).to_contain_text("plan 2")
        assert httpx.get(f"http://{address}/health", trust_env=False).json()["healthy"]
        assert "graphtsc_plans_applied_total 2.0" in httpx.get(f"http://{address}/metrics", trust_env=False).text
        assert wait_for_summary(street, stop=True)["plans_taken"]["B2"] == [1, 2]
    assert Path("graphtsc.token").read_text().strip() not in Path("background.log").read_text()
    assert Path("graphtsc.token").stat().st_mode & 0o077 == 0


def test_report_renders_every_view_without_a_server(page, replay_result):
    run_cli("report", "--out", "report.html", "--db", replay_result[0])
    page.goto(Path("report.html").resolve().as_uri())
    for view, chart_count in (("Map", 2), ("Plans", 2), ("Equipment", 1)):
        open_view(page, view)
        expect(page.locator(".js-plotly-plot:visible")).to_have_count(chart_count)
    open_view(page, "Alarms")
    expect(page.locator("#alarm-list")).not_to_be_empty()


def test_signal_ids_are_escaped_in_html_sql_and_csv(page, grid_config):
    name = INJECTION_TEXT.replace(" ", "_")
    escaped = name.replace("<", "&lt;").replace(">", "&gt;")
    net = (
        grid_config.with_name("town.net.xml")
        .read_text()
        .replace('tl="B1"', f'tl="{escaped}"')
        .replace('tlLogic id="B1"', f'tlLogic id="{escaped}"')
    )
    Path("escaped.net.xml").write_text(net)
    Path("escaped.sumocfg").write_text(
        f'<c><net-file value="escaped.net.xml"/><route-files value="{grid_config.with_name("town.rou.xml.gz")}"/></c>'
    )
    run_cli("optimize", "--network", "escaped.sumocfg", "--out", "sheet.csv", "--runs", 0)
    assert f"'{name}" in {row["signal"] for row in csv.DictReader(Path("sheet.csv").read_text().splitlines())}
    assert len(run_cli_json("plans", "list", "--signal", name)) == 1
    run_cli("report", "--out", "report.html")
    run_cli("plans", "export", 1, "--out", "sheet.html")
    for file, selector in (("report.html", "#splits"), ("sheet.html", "body")):
        page.goto(Path(file).resolve().as_uri())
        expect(page.locator(selector)).to_contain_text("=<img_src=x")
        assert page.locator("img").count() == 0


@pytest.mark.parametrize(
    ("loopback", "method", "path", "headers", "status"),
    [
        (True, "GET", "/api/plans?status=applied", {}, 200),
        (True, "GET", "/api/plans/99", {}, 400),
        (True, "GET", "/health", {}, 503),
        (True, "GET", "/api/plans", {"host": "elsewhere.example"}, 403),
        (True, "POST", "/api/commands", {}, 401),
        (True, "POST", "/api/commands", {"authorization": "Bearer wrong"}, 401),
        (
            True,
            "POST",
            "/api/commands",
            {"authorization": f"Bearer {TOKEN}", "origin": "http://elsewhere.example"},
            403,
        ),
        (True, "POST", "/api/commands", {"authorization": f"Bearer {TOKEN}"}, 409),
        (False, "GET", "/", {}, 200),
        (False, "GET", "/api/plans", {}, 401),
        (False, "GET", "/metrics", {}, 401),
        (False, "GET", "/api/plans/1/sheet", {"authorization": f"Bearer {TOKEN}"}, 200),
    ],
)
def test_requests_are_authorized_by_token_host_and_origin(replay_result, loopback, method, path, headers, status):
    with Database(str(replay_result[0])) as database:
        client = TestClient(create_app(database, TOKEN, None, loopback=loopback), "http://localhost")
        assert client.request(method, path, headers=headers, json={"action": "hold", "who": "me"}).status_code == status


def test_timing_sheet_includes_the_sumo_check_result(replay_result):
    with Database(str(replay_result[0])) as database:
        client = TestClient(create_app(database, TOKEN, None, loopback=True), "http://localhost")
        assert "Checked in SUMO: delay -" in client.get("/api/plans/1/sheet").json()["html"]
