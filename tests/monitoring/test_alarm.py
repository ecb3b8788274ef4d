import json

from tests.support import shop
from tests.support.project import wait_for
from tests.support.site import Reply, redirect

LISTENING = """
    @classmethod
    def from_crawler(cls, crawler):
        spider = super().from_crawler(crawler)
        crawler.signals.connect(spider.hear, crawl_broken)
        return spider
    def hear(self, report):
        self.logger.warning("HEARD %s", report.splitlines()[0])
"""


def without(text):
    return lambda hit: reply.replace(text, "x") if isinstance(reply := shop.answer(hit), str) else reply


def verdict(run):
    return run.log.partition("'beans/verdict': '")[2].partition("'")[0]


def test_redesign_is_broken_until_accepted(serve, project):
    site = serve(shop.answer)
    run = project.write(site, shop.BEANS + LISTENING).crawl()
    assert (verdict(run), run.stat("beans/fields/Row.rank/found")) == ("healthy", 12)
    assert run.stat("beans/hosts/127.0.0.1/successes") == len(site.hits)
    site.answer = without('class="next"')
    run = project.crawl()
    assert "'finish_reason': 'beans_broken'" in run.log
    assert 'BROKEN   Listing.next_page ("a.next")' in run.log
    assert run.log.count("HEARD Crawl 's' is BROKEN") == 1
    assert "Advert" in (project.root / ".scrapy/beans/s/pages/Listing.next_page.html").read_text()
    assert verdict(project.crawl(BEANS_ACCEPT=True)) == "healthy"
    report = json.loads(project.scrapy("beans", "report", "--json").wait().log)
    assert [each["verdict"] for each in report["runs"]] == ["healthy", "broken", "healthy"]
    assert sum(day["items"] for day in report["days"].values()) == 20


def test_login_wall_is_broken(serve, project):
    site = serve(lambda hit: redirect("/c/tea") if hit.path.startswith("/p/") else shop.answer(hit))
    run = project.write(site, shop.BEANS).crawl(LOG_LEVEL="WARNING")
    assert f"12 of 15 requests led to {site.url}/c/tea." in run.log


def test_retry_is_not_blamed_for_the_first_failures(serve, project):
    site = serve(lambda hit: Reply(status=403) if hit.path.startswith("/p/") else shop.answer(hit))
    assert verdict(project.write(site, shop.BEANS).crawl(JOBDIR="job")) == "broken"
    project.scrapy("beans", "failed", "--retry", "-sJOBDIR=job").wait()
    site.answer = lambda hit: None if hit.path in ("/p/k1", "/p/k2", "/p/k3") else shop.answer(hit)
    assert verdict(project.crawl(JOBDIR="job")) == "healthy"


def test_loop_stops_once_its_window_is_broken(serve, project):
    site = serve(shop.answer)
    project.write(site, shop.BEANS + LISTENING)
    run = project.start(BEANS_LOOP=True, BEANS_WINDOW=20, BEANS_STOP_WHEN_BROKEN=True)
    wait_for(lambda: len(site.hits) > 60)
    site.answer = without('class="title"')
    assert verdict(run.wait()) == "broken"
    assert run.log.count("HEARD Crawl 's' is BROKEN (running") == 1


def test_redis_workers_share_one_verdict(serve, project, redis_server):
    def answer(hit):
        wait_for(lambda: all("Spider opened" in run.log for run in project.runs) and len(project.runs) == 2)
        return without('class="title"')(hit)

    project.write(serve(answer), shop.BEANS)
    runs = [project.start(BEANS_FRONTIER="redis", REDIS_URL=redis_server.url, CONCURRENT_REQUESTS=1) for _ in "ab"]
    for run in runs:
        assert verdict(run.wait()) == "broken"
        assert run.stat("beans/total/fields/Product.title/missing") == 12


def test_loop_misses_the_products_of_the_last_complete_run(serve, project):
    site = serve(shop.answer)
    assert verdict(project.write(site, shop.BEANS).crawl()) == "healthy"
    site.answer = lambda hit: shop.answer(hit).replace("/p/", "/moved/")
    run = project.crawl(BEANS_LOOP=True, BEANS_WINDOW=20, BEANS_STOP_WHEN_BROKEN=True)
    assert "stopped finding links" in run.log and verdict(run) == "broken"
    assert "followed links fit no bean" in run.log
