from tests.support.site import Reply

SETTINGS = """
ADDONS = {"scrapy_beans.Addon": 0}
JOBDIR = "job"
"""
SPIDER = """
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule

class S(CrawlSpider):
    name, rules = "s", [Rule(LinkExtractor(), "page")]

    async def start(self):
        yield scrapy.Request(SITE + "/")
        if os.environ["FAULT"] == "starts":
            raise OSError
        yield scrapy.Request(SITE + "/last", (lambda response: None) if os.environ["FAULT"] == "lambda" else self.page)

    def page(self, response):
        if os.environ["FAULT"] == "banned" and response.url.endswith("/a"):
            raise scrapy.exceptions.CloseSpider("banned")
        yield {"page": response.url.rpartition("/")[2]}
"""


def test_a_crawl_that_broke_off_resumes_with_each_page_once(serve, project):
    project.write(serve(lambda hit: '<a href="/a">a</a><a href="/b">b</a>'), SPIDER, SETTINGS)
    for fault, reason in [("lambda", "beans_storage_error"), ("banned", "banned"), ("", "finished")]:
        project.env["FAULT"] = fault
        run = project.crawl(feed="all.jsonl")
        assert f"'finish_reason': '{reason}'" in run.log
    assert sorted(item["page"] for item in run.items) == ["a", "b", "last"]


def test_starts_that_raised_are_not_taken_for_read(serve, project):
    site = serve(lambda hit: "x")
    project.write(site, SPIDER, SETTINGS)
    for project.env["FAULT"] in ("starts", ""):
        project.crawl()
    assert site.paths() == ["/", "/last"]


def test_twins_that_failed_are_all_kept(serve, project):
    source = """
    class S(scrapy.Spider):
        name, start_urls = "s", [SITE]

        def parse(self, response):
            for n in range(3):
                yield scrapy.Request(SITE + "/twin", dont_filter=True, cb_kwargs={"n": n})
    """
    project.write(serve(lambda hit: "x" if hit.path == "/" else Reply(status=404)), source, SETTINGS).crawl()
    assert project.scrapy("beans", "failed").wait().log.count("/twin  HTTP 404") == 3
