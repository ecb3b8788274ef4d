"""Changes, where they meet other features: the frontiers, revalidation, `delete_gone`, retries and plug-ins."""

import json
import os
import signal
import sqlite3
import threading
from contextlib import closing
from zlib import crc32

import pytest

from tests.changes.test_gone import DOWN, WITHOUT_A0, A, B, Watch, links, product, shop_source
from tests.changes.test_tracker import wait_a_lease
from tests.support.project import wait_for
from tests.support.site import Reply

SINK = json.dumps({"sqlite:///items.db": {"delete_gone": True}})
DELTAFETCH = """
import scrapy_deltafetch

class DeltaFetch(scrapy_deltafetch.DeltaFetch):
    async def process_spider_output_async(self, response, result, spider=None):
        async for output in result:
            for kept in self.process_spider_output(response, [output], spider):
                yield kept
"""


class Revalidating(Watch):
    def _answer(self, hit):
        page = super()._answer(hit)
        if not isinstance(page, str):
            return page
        tag = {"ETag": f'"{crc32(page.encode())}"'}
        return (
            Reply(status=304, headers=tag) if hit.headers["If-None-Match"] == tag["ETag"] else Reply(page, headers=tag)
        )

    def stored(self):
        with closing(sqlite3.connect(self.project.root / "items.db")) as database:
            return sorted(sku for (sku,) in database.execute("select sku from product"))


@pytest.fixture
def watch(serve, project):
    return Revalidating(serve, project)


@pytest.mark.parametrize("frontier", ["disk", "redis"])
def test_a_revalidating_crawl_that_is_killed_deletes_just_what_is_gone(watch, frontier, request):
    flags = {"JOBDIR": "job"}
    if frontier == "redis":
        url = request.getfixturevalue("redis_server").url
        flags = {"BEANS_FRONTIER": "redis", "REDIS_URL": url, "BEANS_LEASE_SECONDS": 2}
    watch.begin(BEANS_SINKS=SINK, BEANS_REVALIDATE=True, **flags)
    wait_a_lease(flags)
    reached, release = threading.Event(), threading.Event()

    def held(hit):
        reached.set()
        release.wait(30)
        return product("b2", 2)

    watch.pages |= WITHOUT_A0 | {"/p/a1": DOWN, "/p/a2": None, "/p/b2": held}
    run = watch.project.start(("crawl", "s"), **watch.settings)
    assert reached.wait(30)
    os.kill(run.process.pid, signal.SIGKILL)
    run.wait()
    release.set()
    assert watch.stored() == A + B
    assert watch.crawl() == ["a0", "a2"]
    assert (watch.logged("changed"), watch.logged("new")) == (["b2"], [])
    assert watch.stored() == ["a1", *A[3:], *B]


def test_retrying_a_failed_listing_completes_the_crawl(watch):
    watch.begin(JOBDIR="job", BEANS_BROKEN_RATE=0.9)
    assert watch.crawl(WITHOUT_A0 | {"/c/b": DOWN}) == []
    assert watch.project.scrapy("beans", "failed", "s", "-sJOBDIR=job", "--retry").wait().code == 0
    assert watch.crawl({"/c/b": links(*B[1:])}) == ["a0", "b0"]
    assert watch.site.paths("/c/").count("/c/a") == 2


def test_pages_that_deltafetch_leaves_out_keep_their_items(watch):
    pytest.importorskip("scrapy_deltafetch", reason="pip install scrapy-deltafetch")
    watch.begin(DELTAFETCH + shop_source(), "SPIDER_MIDDLEWARES = {'spiders.DeltaFetch': 100}", DELTAFETCH_ENABLED=True)
    assert watch.crawl(WITHOUT_A0) == ["a0"]
    assert len(watch.site.paths("/p/")) == 13


def test_rows_of_an_ajax_field_that_failed_are_no_change(watch):
    offers = 'class Offer(Bean, each="$[*]"):\n    shop: str = Json("$.shop")\n'
    watch.pages |= {f"/offers/{sku}": [{"shop": "x"}] for sku in A + B}
    watch.begin(offers + shop_source(more='offers: list[Offer] = Ajax("/offers/{sku}")'))
    assert watch.crawl(WITHOUT_A0 | {"/offers/a1": DOWN, "/offers/a2": []}) == ["a0"]
    assert watch.logged("changed") == ["a2"]
    assert watch.crawl({"/offers/a1": [{"shop": "x"}]}) == watch.logged("changed") == []


def test_a_sitemap_whose_pages_are_not_asked_for_again(watch):
    def sitemap(skus):
        entries = (f"<url><loc>{watch.site.url}/p/{sku}</loc><lastmod>2020-01-01</lastmod></url>" for sku in skus)
        return {"/map.xml": f"<urlset>{''.join(entries)}</urlset>"}

    watch.pages |= sitemap(A)
    watch.begin(shop_source(starts='sitemap_urls = [SITE + "/map.xml"]'), BEANS_REVALIDATE=True, BEANS_SINKS=SINK)
    assert watch.crawl(sitemap(A[1:])) == ["a0"]
    assert (watch.stored(), len(watch.site.paths("/p/"))) == (A[1:], len(A))


def test_a_revalidating_loop_on_redis_deletes_a_dead_page(watch, redis_server):
    watch.project.write(watch.site, shop_source(product="revisit=0.5"))
    flags = {"BEANS_FRONTIER": "redis", "REDIS_URL": redis_server.url, "BEANS_REVALIDATE": True, "BEANS_SINKS": SINK}
    run = watch.start(BEANS_LOOP=True, BEANS_LOOP_INTERVAL=0.1, **flags)
    wait_for(lambda: len(watch.logged("new")) == 13)
    watch.pages |= WITHOUT_A0 | {"/p/a1": None, "/p/a2": DOWN, "/p/a3": product("a3", 2)}
    wait_for(lambda: watch.logged("gone") and watch.logged("changed"))
    os.kill(run.process.pid, signal.SIGINT)
    run.wait()
    assert (watch.logged("gone"), watch.logged("changed"), watch.stored()) == (["a1"], ["a3"], ["a0", *A[2:], *B])
