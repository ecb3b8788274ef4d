import pytest

from tests.support import shop
from tests.support.site import Crowd, Reply

ROWS = """
class Row(Bean, url="/list", each="li"):
    n: int = Text(None)
    double: int = Ajax("/api?n={n}", Json("$.double"))

class S(BeanSpider):
    name = "s"
    start_urls = [SITE + "/list"]
    beans = [Row]
"""


def rows(hit):
    return "".join(f"<li>{n}" for n in range(20)) if hit.path == "/list" else {"double": 2 * int(hit.query["n"])}


@pytest.mark.parametrize(
    "limit",
    [
        "CONCURRENT_REQUESTS = 3",
        "CONCURRENT_REQUESTS_PER_DOMAIN = 3",
        'DOWNLOAD_SLOTS = {"127.0.0.1": {"concurrency": 3}}',
    ],
)
def test_pages_and_ajax_share_each_limit(serve, project, limit):
    crowd = Crowd(shop.answer)
    assert shop.by_rank(project.write(serve(crowd), shop.BEANS, limit).crawl().items) == shop.ITEMS
    assert crowd.peak == 3


def test_retries_of_ajax_keep_to_the_limit(serve, project):
    def flaky(hit):
        return Reply(status=503) if [each.target for each in site.hits].count(hit.target) == 1 else rows(hit)

    site = serve(crowd := Crowd(flaky))
    items = project.write(site, ROWS).crawl(CONCURRENT_REQUESTS_PER_DOMAIN=4).items
    assert items == [{"n": n, "double": 2 * n} for n in range(20)]
    assert crowd.peak == 4


def test_ajax_waits_in_the_download_slot_of_its_host_and_so_shares_its_delay(serve, project):
    source = ROWS + (
        """
    async def start(self):
        self.crawler.signals.connect(self.reached, scrapy.signals.request_reached_downloader)
        yield scrapy.Request(SITE + "/list")

    def reached(self, request):
        self.crawler.stats.inc_value("slot/" + request.meta["download_slot"])
"""
    )
    assert project.write(serve(rows), source).crawl(DOWNLOAD_DELAY=0.005).stat("slot/127.0.0.1") == 21


def test_a_crawl_that_is_told_to_stop_finishes_the_pages_that_it_has_begun(serve, project):
    run = project.write(serve(rows), ROWS).crawl(CONCURRENT_REQUESTS=1, CLOSESPIDER_PAGECOUNT=2)
    assert len(run.items) == 20
