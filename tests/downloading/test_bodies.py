import gzip
import zlib

import brotli
import pytest

from scrapy_beans.downloading.bodies import zstd
from tests.support.site import Reply

PAGE = ("<h1>Mug</h1>" + "".join(f"<li>{n * 7919 % 100_003}" for n in range(30_000))).encode()
PACKED = {
    "gzip": gzip.compress(PAGE) + b"<!-- cached -->",
    "deflate": zlib.compress(PAGE),
    "deflate-raw": zlib.compress(PAGE, wbits=-15),
    "br": brotli.compress(PAGE, quality=1),
    "zstd": zstd.compress(PAGE),
}
BLOCK = "<!doctype html><h1>Checking your browser</h1>"


def spider(names, field=""):
    return f"""
class Page(Bean, url="/p/{{n}}"):
    n: str = Param()
    title: str = Text("h1")
    {field}
class S(BeanSpider):
    name = "s"
    start_urls = [SITE + "/p/" + n for n in {list(names)}]
    beans = [Page]
"""


def test_a_cut_stream_is_retried_and_never_cached_or_read(serve, project):
    def answer(hit):
        name = hit.path[3:]
        body = PACKED[name] if mended else PACKED[name][:-200]
        return Reply(body, headers={"Content-Encoding": name.partition("-")[0]})

    mended, site = False, serve(answer)
    run = project.write(site, spider(PACKED), "HTTPCACHE_ENABLED = True").crawl()
    assert (run.items, len(site.hits)) == ([], 15)
    assert "cut short or damaged" in run.log
    mended = True
    assert sorted(item["n"] for item in project.crawl().items) == sorted(PACKED)


@pytest.mark.parametrize(("settings", "limit"), [("", 67_108_864), ("DOWNLOAD_MAXSIZE = 500_000", 500_000)])
def test_a_page_over_the_limit_fails_before_or_after_unpacking(serve, project, settings, limit):
    pages = {
        "/p/small": "<h1>Mug</h1>",
        "/p/long": Reply("<h1>Mug</h1>", headers={"Content-Length": limit + 1}),
        "/p/bomb": Reply(gzip.compress(b" " * (limit + 1), 1), headers={"Content-Encoding": "gzip"}),
    }
    run = project.write(serve(lambda hit: pages[hit.path]), spider(["small", "long", "bomb"]), settings).crawl()
    assert [item["n"] for item in run.items] == ["small"]
    assert f"has more than {limit:,} bytes" in run.log and f"unpacks to more than {limit:,} bytes" in run.log


def test_a_block_page_is_neither_stored_as_a_file_nor_read_as_a_document(serve, project):
    files = {"a": "/m.pdf", "b": "/get?id=1", "c": "/t.csv", "d": "/terms.html", "e": "/big.zip"}

    def answer(hit):
        if hit.path == "/big.zip":
            return bytes(65 << 20)
        return f'<h1>Mug</h1><a href="{files[hit.path[3:]]}">' if hit.path[3:] in files else BLOCK

    source = spider([*files, "list.pdf"], 'file: StoredFile = File("a", download=True)')
    run = project.write(serve(answer), source, "FILES_STORE = 'files'").crawl()
    assert sorted(item["n"] for item in run.items) == ["d", "e"]
    assert len(list((project.root / "files" / "full").iterdir())) == 2
    assert "not a document" in run.log


def test_layers_of_packing_are_undone_and_counted_once(serve, project):
    page = '<meta charset="cp1251"><h1>Чай</h1>'.encode("cp1251")
    pages = {
        "/p/two": Reply(brotli.compress(gzip.compress(page)), headers={"Content-Encoding": "GZIP, br"}),
        "/p/noop": Reply(gzip.compress(page), headers={"Content-Encoding": "gzip, identity"}),
    }
    for reply in pages.values():
        reply.headers["Content-Type"] = "text/html"
    run = project.write(serve(lambda hit: pages[hit.path]), spider(["two", "noop"]), "HTTPCACHE_ENABLED = True").crawl()
    assert [item["title"] for item in run.items] == ["Чай", "Чай"]
    assert "'httpcompression/response_count': 2," in run.log


def test_a_bare_block_notice_is_not_stored_as_a_table(serve, project):
    site = serve(lambda hit: "<h3>Denied</h3>" if hit.path == "/t.csv" else '<h1>Mug</h1><a href="/t.csv">')
    source = spider("1", 'file: StoredFile = File("a", download=True)')
    run = project.write(site, source, "FILES_STORE = 'files'").crawl()
    assert run.items == []
    assert "it is a web page, not a file" in run.log
