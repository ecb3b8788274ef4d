from tests.support.project import wait_for

RULES = 'beans:\n  Page:\n    url: "/p/{s}"\n    fields:\n      title: {text: h1}\n'


def test_pages_queued_before_a_mistyped_template_can_be_retried(serve, project):
    rules = project.root / "live.yaml"
    rules.write_text(RULES)
    source = """
    class S(BeanSpider):
        name = "s"
        start_urls = [SITE + "/p/{1..8}", SITE + "/never"]
        rule_files = ["live.yaml"]

        async def parse(self, response):
            if os.path.exists("mistype"):
                os.remove("mistype")
                await self.rule_loader.save("live.yaml", open("live.yaml").read().replace("/p/", "/q/"))
            async for output in super().parse(response):
                yield output
    """
    (project.root / "mistype").touch()
    site = serve(lambda hit: f"<h1>{hit.path}</h1>")
    project.write(site, source, 'JOBDIR = "job"\nCONCURRENT_REQUESTS = 1')
    first = project.crawl()
    assert len(first.items) < 8
    rules.write_text(RULES)
    assert project.scrapy("beans", "failed", "s", "--retry").wait().code == 0
    titles = [item["title"] for item in first.items + project.crawl().items]
    assert sorted(titles) == [f"/p/{n}" for n in range(1, 9)]
    assert [hit.path for hit in site.hits].count("/never") == 2


def test_an_endless_crawl_closes_with_the_totals_from_before_a_reload(serve, project):
    (project.root / "live.yaml").write_text(RULES)
    source = """
    class S(BeanSpider):
        name = "s"
        start_urls = [SITE + "/p/{1..5}"]
        rule_files = ["live.yaml"]

        async def start(self):
            self.crawler.signals.connect(self.scraped, scrapy.signals.item_scraped)
            async for request in super().start():
                yield request

        async def scraped(self):
            if self.crawler.stats.get_value("item_scraped_count") == 5:
                await self.rule_loader.save("live.yaml", open("live.yaml").read().replace("h1", "h2"))
                self.logger.info("EDITED")
    """
    project.write(serve(lambda hit: "<h1>old</h1>"), source)
    run = project.start(JOBDIR="job", BEANS_WAIT_FOR_STARTS=True)
    wait_for(lambda: "EDITED" in run.log)
    run.process.terminate()
    for log in run.wait().log, project.scrapy("beans", "report", "s").wait().log:
        assert "pages 5, items 5, failed 0" in log
        assert "Pages by bean: Page 5" in log
