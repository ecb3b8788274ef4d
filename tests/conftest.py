import os

import pytest

from tests.support.project import Project
from tests.support.servers import RedisServer
from tests.support.site import Site

# Scrapy's cookie middleware would otherwise download the public suffix list.
os.environ["TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS"] = ""


def pytest_collection_modifyitems(items):
    """A test is left out, and not skipped, for the sinks that it is not about. A skip means a missing server."""

    def applies(item):
        mark = item.get_closest_marker("targets")
        return mark is None or item.callspec.params["target"] in mark.args

    items[:] = filter(applies, items)


@pytest.fixture
def serve():
    sites = []
    yield lambda answer: sites.append(Site(answer)) or sites[-1]
    for site in sites:
        site.shutdown()
        site.server_close()


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path)
    yield made
    for run in made.runs:
        run.process.kill()
        run.process.join()


@pytest.fixture
def redis_server(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"))
    yield server
    server.kill()
