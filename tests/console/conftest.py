import re

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.api_client import Client
from tests.support.browser import QUIET
from tests.support.servers import program

# Playwright's own scripts are blocked in the frame of a page's picture.
REFUSAL_OR_SILENCE = (
    r"status of (40[019]|502)|ERR_CONNECTION_|ERR_SOCKET_NOT_CONNECTED|ERR_EMPTY"
    r"|Blocked script execution in '[^']*/frame'"
)


@pytest.fixture
def open_console():
    """Opens the console of a process in a new tab. The page must ask no other host, and log no error."""
    chromium, hosts, asked, errors = program("chromium", "apt install chromium"), set(), [], []
    expect.set_options(timeout=20_000)

    def open_tab(run, token=None, **options):
        api = Client(run, token)
        hosts.add(f"127.0.0.1:{api.port}")
        page = browser.new_page(**options)
        page.on("request", lambda request: asked.append(request.url))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.goto(f"http://127.0.0.1:{api.port}/?token={api.token}")
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET.split())
        yield open_tab
    assert {url.split("/")[2] for url in asked if url.startswith("http")} <= hosts
    assert [text for text in errors if not re.search(REFUSAL_OR_SILENCE, text)] == []
