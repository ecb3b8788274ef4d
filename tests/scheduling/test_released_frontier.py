"""A crawl that version 1 stopped halfway resumes whole, though its requests name our classes and meta keys."""

import sqlite3
from contextlib import closing
from pathlib import Path

# Version 1 ran this spider to write the sample. The shop is a middleware, since the stored keys depend on its address.
SPIDER = """
from scrapy.http import HtmlResponse, Response

class Shop:
    def process_request(self, request):
        path = request.url.removeprefix("http://shop.test")
        with open("asked.txt", "a") as asked:
            print(path, file=asked)
        if path == "/terms.pdf":
            return Response(request.url, body=b"%PDF-1.4 terms")
        links = "".join(f'<a class=p href="/p/{n}">{n}</a>' for n in (1, 2, 3))
        body = f'<h1>{path}</h1><a class=terms href="/terms.pdf">Terms</a>{links}'
        return HtmlResponse(request.url, body=body, encoding="utf-8")

class Listing(Bean, url="/list", emit=False):
    terms: StoredFile = File("a.terms", download=True)
    links: list[str] = Link("a.p", follow=True, carry=["terms"])

class Product(Bean, url="/p/{n}", priority=2, weight=3):
    n: int = Param()
    terms: StoredFile = Carried()
    trail: list[str] = Trail()
    related: list[str] = Link("a.p", follow=True, export=False)

class S(BeanSpider):
    name, beans, start_urls = "s", [Listing, Product], ["http://shop.test/list"]
"""
SETTINGS = """
DOWNLOADER_MIDDLEWARES = {"spiders.Shop": 999}
JOBDIR, FILES_STORE, CONCURRENT_REQUESTS, BEANS_LANE_CONCURRENCY = "job", "files", 1, 1
"""
TERMS = {
    "url": "http://shop.test/terms.pdf",
    "path": "full/a4073f8f626623337a290156e62a3d4369410484.pdf",
    "checksum": "c1d35617bba8c3c08881b1bbc0a9c60c",
}


def test_a_frontier_of_version_1_that_carries_a_stored_file_resumes_whole(serve, project):
    project.write(serve(lambda hit: ""), SPIDER, SETTINGS)
    (project.root / "job").mkdir()
    with closing(sqlite3.connect(project.root / "job" / "beans.sqlite3")) as database:
        database.executescript(Path(__file__).with_name("carried_file_version_1.sql").read_text("utf-8"))
    run = project.crawl()
    assert run.items == [{"n": n, "terms": TERMS, "trail": ["http://shop.test/list"]} for n in (2, 3)]
    assert (project.root / "asked.txt").read_text().split() == ["/p/2", "/p/3"]
    assert run.code == 0
