"""Real crawls that one host, a second process or the passing of time must not hold up or swell."""

import threading

import pytest

from tests.support.project import wait_for

SOURCE = """
class Listing(Bean, url="/c", emit=False):
    links: list[str] = Link("a", follow=True)
class Product(Bean, url="/p/{{n}}", {options}):
    n: int = Param()
class S(BeanSpider):
    name, beans, start_urls = "s", [Listing, Product], {starts}
"""


def source(starts='[SITE + "/c"]', options=""):
    return SOURCE.format(starts=starts, options=options)


@pytest.mark.parametrize("command", [("crawl", "s"), ("beans", "run", "s")])
def test_a_second_crawl_on_a_jobdir_is_refused_with_no_traceback(serve, project, command):
    go = threading.Event()
    site = serve(lambda hit: go.wait(30) and "<p>x")
    first = project.write(site, source('[SITE + "/p/1"]')).start(JOBDIR="job")
    wait_for(lambda: site.hits)
    second = project.crawl(command, JOBDIR="job")
    go.set()
    assert (second.code, "is in use" in second.log, "Traceback" in second.log) == (1, True, False)
    assert first.wait().items == [{"n": 1}]
