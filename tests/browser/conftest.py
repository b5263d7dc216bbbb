import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

LOCAL_URL_PREFIXES = ("http://127.0.0.1", "file:", "data:", "blob:")


# Playwright runs an event loop in this thread, so it must stop before tests in other packages start their own.
@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        expect.set_options(timeout=30_000)
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """Fails the test on a JavaScript error, a native dialog or a request to another host."""
    page, errors = browser.new_page(viewport={"width": 1440, "height": 900}), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("dialog", lambda dialog: errors.append(dialog.message))
    page.on("request", lambda request: request.url.startswith(LOCAL_URL_PREFIXES) or errors.append(request.url))
    yield page
    page.close()
    assert errors == []
