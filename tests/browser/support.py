from contextlib import contextmanager

from playwright.sync_api import expect

from graphtsc.adapters.sql.database import Database
from graphtsc.twin.console.server import serve_console
from graphtsc.twin.settings import Settings

TOKEN = "a-token-for-the-tests"


@contextmanager
def serve_log(location):
    """Yields the URL of a console for the database at `location`."""
    settings = Settings(listen="127.0.0.1:0", token=TOKEN)
    with Database(str(location)) as database, serve_console(database, settings, None) as url:
        yield url


def submit_dialog(page, reason, token=TOKEN):
    page.get_by_label("Your name").fill("day shift")
    page.get_by_label("Reason").fill(reason)
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Confirm").click()


def confirm_action(page, button, reason, token=TOKEN):
    page.get_by_role("button", name=button, exact=True).click()
    submit_dialog(page, reason, token)
    expect(page.get_by_role("dialog")).to_be_hidden()


def open_view(page, title):
    link = page.get_by_role("navigation").get_by_role("link", name=title, exact=True)
    link.click()
    expect(link).to_have_attribute("aria-current", "page")


def assert_no_overflow(page):
    """Neither the page nor any visible table is wider than the viewport."""
    page.wait_for_function(
        """() => [document.documentElement, ...document.querySelectorAll("table")]
            .every((element) => element.getBoundingClientRect().left + element.scrollWidth <= innerWidth)""",
        timeout=10_000,
    )
