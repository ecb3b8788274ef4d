"""A page that was not read is never reported as done, or as skipped on purpose."""

import socket

import pytest


def test_pages_that_found_no_proxy_are_not_skipped(serve, project):
    spider = """
    class P(Bean, url="/p/{n}"):
        title: str = Text("h1")
    class S(BeanSpider):
        name, beans, start_urls = "s", [P], [SITE + "/p/{1..2}"]
    """
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        project.write(serve(lambda hit: "<h1>Mug</h1>"), spider)
        run = project.crawl(BEANS_PROXIES=f"127.0.0.1:{dead.getsockname()[1]}", BEANS_PROXY_WAIT=0.2)
    assert "'finish_reason': 'beans_no_proxy'" in run.log
    assert "pages 0, items 0, failed 0\n" in run.log, run.log


@pytest.mark.parametrize(
    ("retry", "meta", "tries"),
    [("Retry", {}, 3), ("Retry(max_retries=0)", {}, 1), ("Retry", {"max_retry_times": 1}, 2)],
)
def test_a_page_object_that_runs_out_of_tries_fails_its_page(serve, project, retry, meta, tries):
    spider = f"""
    from web_poet import WebPage
    from web_poet.exceptions import Retry
    class S(scrapy.Spider):
        name = "s"
        async def start(self):
            for path in ("/never", "/mug"):
                yield scrapy.Request(SITE + path, self.product, meta={meta})
        def product(self, response, page: WebPage):
            if not page.css("h1"):
                raise {retry}
            yield {{"title": page.css("h1::text").get()}}
    """
    site = serve(lambda hit: "<h1>Mug</h1>" if hit.path == "/mug" else "<p>Wait")
    project.write(site, spider, 'ADDONS = {"scrapy_poet.Addon": 300, "scrapy_beans.Addon": 0}\nJOBDIR = "job"')
    run = project.crawl()
    assert (run.items, len(site.paths("/never")), run.stat("beans/frontier/failed")) == ([{"title": "Mug"}], tries, 1)
    assert "A page object ran out of tries" in project.scrapy("beans", "failed", "s").wait().log
