"""Which Redis servers and users a crawl accepts, and which runs are late workers."""

import pytest

from tests.support.servers import RedisServer, free_port

SPIDER = """
class Page(Bean, url="/p/{n}"):
    n: int = Param()
class S(BeanSpider):
    name, beans, start_urls = "s", [Page], [SITE + "/p/1"]
"""
OWN_START = """
    async def start(self):
        for n in range(int(self.count)):
            yield scrapy.Request(f"{SITE}/p/{n}")
"""
RUN = ("beans", "run", "s")


def on(url):
    return f"BEANS_FRONTIER = 'redis'\nREDIS_URL = {url!r}"


def test_a_run_with_other_start_urls_begins_a_new_crawl(serve, project, redis_server):
    site = serve(lambda hit: "<h1>x</h1>")
    project.write(site, SPIDER, on(redis_server.url)).crawl(RUN)
    assert project.crawl((*RUN, "-a", f"start_urls={site.url}/p/2")).items == [{"n": 2}]


def test_a_late_run_that_reads_a_new_start_fails_and_the_next_one_crawls(serve, project, redis_server):
    project.write(serve(lambda hit: "<h1>x</h1>"), SPIDER + OWN_START, on(redis_server.url))
    _, late, new, again = (project.crawl((*RUN, "-a", f"count={count}")) for count in (2, 2, 3, 3))
    assert (late.code, "came late" in late.log) == (0, True)
    assert (new.code, "/p/2. Run it again" in new.log) == (1, True)
    assert sorted(item["n"] for item in again.items) == [0, 1, 2]


def test_an_acl_of_the_crawls_own_keys_is_enough_unless_starts_are_pushed(serve, project, redis_server):
    redis_server.client.execute_command("ACL SETUSER crawler on >pw ~s:beans:* +@all -@dangerous")
    project.write(serve(lambda hit: "<h1>x</h1>"), SPIDER, on(redis_server.url.replace("//", "//crawler:pw@")))
    assert project.crawl(RUN).items == [{"n": 1}]
    assert "Add ~s:start_urls to its ACL" in project.crawl(RUN, BEANS_WAIT_FOR_STARTS=1).log


@pytest.mark.parametrize("has_slots", [True, False])
def test_a_cluster_is_refused_in_plain_words(serve, project, tmp_path, has_slots):
    server = RedisServer(tmp_path, ("--cluster-enabled", "yes", "--cluster-port", str(free_port())))
    try:
        if has_slots:
            server.client.execute_command("CLUSTER ADDSLOTSRANGE 0 16383")
        run = project.write(serve(lambda hit: "x"), SPIDER, on(server.url)).crawl(RUN)
    finally:
        server.kill()
    assert (run.code, "is part of a Redis Cluster" in run.log) == (1, True)
