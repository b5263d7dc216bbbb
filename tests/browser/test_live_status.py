"""The console beside a real daemon and broker, with the test acting as the street."""

import re
import signal
from datetime import UTC, datetime
from pathlib import Path

from playwright.sync_api import expect

from graphtsc.twin import api
from tests.browser.support import TOKEN, assert_no_overflow, confirm_action, open_view, serve_log, submit_dialog
from tests.integration.test_street_commands import make_readings, open_street, start_daemon
from tests.live import NO_RETRAINING_TOML, query_rows
from tests.support import run_cli, wait_until

MIDNIGHT = datetime(2027, 1, 4, tzinfo=UTC)
CONFIRMING, REFUSING = ("B1", "B2"), ("C1", "C2")


class ReportingStreet:
    """Each minute it sends the recording's readings and every controller's report. `REFUSING` refuse every plan."""

    def __init__(self, street, recording):
        self.street, self._recording, self._minute, street.now = street, recording, 0, MIDNIGHT
        self._reports = {name: {"running": None, "since": MIDNIGHT} for name in CONFIRMING + REFUSING}

    def run_minute(self):
        self.street.publish_message("readings", make_readings(self._recording, self._minute, self._minute + 1))
        self._minute += 1
        self.send_reports(60)

    def send_reports(self, seconds=0):
        """Answers the commands that have arrived, and then advances the clock."""
        for name, command in self.street.advance_clock(0).items():
            if name in REFUSING:
                self._reports[name]["refused"] = {"plan_id": command["plan_id"], "reason": "manual control"}
            else:
                self._reports[name] = {"running": command, "since": command["start"]}
        for name, report in self._reports.items():
            self.street.publish_message(f"controllers/{name}", {"signal": name, "time": self.street.now} | report)
        self.street.advance_clock(seconds)


def get_banner(page, text):
    return page.locator("#banners p").filter(has_text=text)


def assert_banner_on_every_view(page, text):
    for title in page.get_by_role("navigation").get_by_role("link").all_inner_texts():
        open_view(page, title)
        expect(get_banner(page, text)).to_be_visible()


def check_approval(page, street):
    expect(get_banner(page, "Plan 1 waits for approval")).to_be_visible()
    page.get_by_role("link", name="Review").click()
    page.get_by_role("button", name="Approve").click()
    for token, error in (("an-incorrect-token", "token is missing or incorrect"), ("it’s-not-ascii", "only ASCII")):  # noqa: RUF001
        submit_dialog(page, "queues", token)
        expect(page.get_by_role("dialog")).to_contain_text(error)
        expect(page.get_by_label("Reason")).to_have_value("queues")
    submit_dialog(page, "queues", f"“{TOKEN}” ")
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(get_banner(page, "waits for approval")).to_have_count(0)
    (row := page.locator("#history tbody tr").first).focus()
    street.send_reports()
    street.run_minute()
    expect(get_banner(page, "2 of 4 confirmed (B1, B2)")).to_contain_text("C2 [refused plan 1: manual control]")
    expect(row).to_contain_text("2 of 4 confirmed")
    expect(row).to_be_focused()
    expect(page.locator("#reasons")).to_contain_text("C1: refused plan 1: manual control")
    assert "2 of 4" in run_cli("plans", "list").stdout


def check_hold(page):
    confirm_action(page, "Hold", "parade <b>")
    assert_banner_on_every_view(page, re.compile(r"Held by day shift since 2027-01-03 19:\d\d:00: parade <b>"))


def check_feed(page, street):
    street.street.advance_clock(115)
    assert_banner_on_every_view(page, "The detector feed has stopped: no readings since 2027-01-03 19:")
    status = run_cli("status").stdout
    assert "feed has stopped" in status and "Held by day shift" in status
    page.set_viewport_size({"width": 390, "height": 800})
    assert_no_overflow(page)
    street.run_minute()
    expect(get_banner(page, "feed")).to_have_count(0)


def check_broker(page, street, mosquitto):
    mosquitto.stop()
    expect(get_banner(page, "The broker is unreachable")).to_be_visible()
    with api.open_history() as history:
        assert "broker" in [alert["kind"] for alert in history.get_status()["alerts"]]
    mosquitto.start()
    expect(get_banner(page, "broker")).to_have_count(0)
    wait_until(lambda: street.street.client.connected)


def check_restart(page, street):
    street.street.advance_clock(1)
    street.run_minute()
    expect(page.get_by_label("Run", exact=True)).to_have_value("2")
    expect(get_banner(page, "heartbeat")).to_have_count(0)
    expect(get_banner(page, "Held by day shift")).to_be_visible()
    with api.open_history() as history:
        assert history.get_signal_state("B1", history.get_plan(1)["applied_at"])["run"] == 1
    open_view(page, "Plans")
    expect(page.locator("#history")).to_contain_text("1 in forcefrom run 1")


def check_rollback(page):
    page.get_by_role("button", name="Roll back").click()
    expect(page.get_by_role("dialog", name="Undo plan 1")).to_contain_text("This restores the installed timings")
    expect(page.get_by_role("dialog")).to_contain_text("C1has not confirmed plan 1cycle 146 s")
    assert_no_overflow(page)
    assert "This undoes plan 1, and restores the installed timings." in run_cli("plans", "rollback").stdout
    expect(page.locator("#history")).to_contain_text("rolled back")
    submit_dialog(page, "complaints")
    expect(page.get_by_role("dialog")).to_contain_text("plan 1 is not the plan in force")


def test_the_console_reports_refusals_holds_outages_and_restarts(page, grid_config, mosquitto, recording):
    Path("graphtsc.toml").write_text(NO_RETRAINING_TOML + 'workers = 1\ntimezone = "America/New_York"')
    with open_street(mosquitto) as scripted, start_daemon(grid_config, mosquitto, "approve") as daemon:
        street = ReportingStreet(scripted, recording)
        while not query_rows("SELECT 1 FROM plans"):
            street.run_minute()
        with serve_log("graphtsc.db") as url:
            page.goto(url)
            check_approval(page, street)
            check_hold(page)
            check_feed(page, street)
            check_broker(page, street, mosquitto)
            daemon.send_signal(signal.SIGKILL)
            expect(get_banner(page, "No heartbeat from the daemon")).to_be_visible()
            with start_daemon(grid_config, mosquitto, "approve"):
                check_restart(page, street)
                check_rollback(page)
        expect(page.locator("#banners p")).to_have_text([re.compile("the console's server does not answer")])
