import pytest

from tests.support.browser import QUIET
from tests.support.servers import program

NAMES = "from scrapy_beans.beans.browser import Browser, Click, Fill, Script, Scroll, Wait\n"


@pytest.fixture
def browse(project):
    program("chromium", "apt install chromium")

    def browse(site, source, **settings):
        launch = f"PLAYWRIGHT_LAUNCH_OPTIONS = {{'args': {QUIET.split()}}}"
        return project.write(site, NAMES + source, launch).crawl(**settings)

    return browse
