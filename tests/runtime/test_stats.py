"""A crawl under a `STATS_CLASS` that cannot give back what it was given."""

SPIDER = """
class S(scrapy.Spider):
    name, start_urls = "s", [SITE]
    def parse(self, response):
        yield {"began": type(self.crawler.stats.get_value("start_time")).__name__}
"""


def test_scrapy_redis_s_collector_gives_back_the_start_time(serve, project, redis_server):
    project.write(serve(lambda hit: "x"), SPIDER, 'ADDONS = {"scrapy_beans.Addon": 0}')
    run = project.crawl(STATS_CLASS="scrapy_redis.stats.RedisStatsCollector", REDIS_URL=redis_server.url)
    assert run.items == [{"began": "datetime"}]
    assert "ERROR" not in run.log
