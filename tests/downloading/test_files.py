import asyncio
import hashlib
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest

from scrapy_beans import Addon, Bean, BeanSpider, DeclarationError, File, Image, SettingsError, extract
from scrapy_beans.beans.stored_file import StoredFile
from scrapy_beans.downloading.files.downloads import FileDownloads, is_page
from scrapy_beans.extraction import FetchRequest
from scrapy_beans.runtime.dry_run import mark_dry_run
from scrapy_beans.runtime.interruption import current_page, interrupt
from tests.support.s3 import BUCKET, s3_server
from tests.support.site import Crowd, Reply, redirect

SPIDER = """
from scrapy_beans.beans.stored_file import StoredFile
class Row(Bean):
    picture: StoredFile = Image("img", download=True)
class Extra(Bean, save_page=True):
    sheet: StoredFile = Json("$.url", File(None, download=True))
class Product(Bean, url=SITE + "/p", save_page=True):
    {fields}
class S(BeanSpider):
    name = "s"
    beans = [Product]
    start_urls = [SITE + "/p"]
    {options}
"""
FILES = 'files: list[StoredFile] = File("a", download=True)'


def spider(*fields, options=""):
    return SPIDER.format(fields="\n    ".join(fields or [FILES]), options=options)


def shop(page):
    replies = {"/p": page, "/api": {"url": "/sheet"}, "/gone": None, "/empty": "", "/moved": redirect("/new")}
    return lambda hit: replies.get(hit.path, hit.path)


def saved(url):
    return f"pages/{hashlib.sha1(url.encode()).hexdigest()}.html"


def test_files_are_stored_at_any_depth_and_failures_follow_the_rule_for_fields(serve, project):
    links = ["/a/m.pdf", "/b/m.pdf", "/a/m.pdf", "/gone", "/empty", "/moved", "/..%2f..%2fx.txt", "file:///none"]
    page = "".join(f'<a href="{link}">x</a>' for link in links) + '<p><img src="/gone"></p><p><img src="/i.png"></p>'
    site = serve(shop(page))
    fields = [
        FILES,
        'rows: list[Row] = Nested("p")',
        'extra: Extra = Ajax("/api")',
        'lost: StoredFile | None = Image("img", download=True)',
        'either: StoredFile = First(Image("img", download=True), File("a", download=True))',
    ]
    run = project.write(site, spider(*fields)).crawl(FILES_STORE="store")
    (item,) = run.items
    store = project.root / "store"
    files = [*item["files"], item["rows"][0]["picture"], item["extra"]["sheet"], item["either"]]
    contents = ["/a/m.pdf", "/b/m.pdf", "/a/m.pdf", "/new", "/..%2f..%2fx.txt", "/i.png", "/sheet", "/a/m.pdf"]
    assert [(store / file["path"]).read_text() for file in files] == contents
    assert [file["checksum"] for file in files] == [hashlib.md5(text.encode()).hexdigest() for text in contents]
    assert {(store / file["path"]).resolve().parent for file in files} == {store.resolve() / "full"}
    assert (item["lost"], len(item["rows"]), files[3]["url"]) == (None, 1, site.url + "/moved")
    assert f"Product.lost: the file {site.url}/gone was not stored" in run.log
    (hit,) = [hit for hit in site.hits if hit.path == "/a/m.pdf"]
    assert (hit.headers["Referer"], hit.headers["Accept"]) == (site.url + "/p", "*/*")
    assert (store / saved(site.url + "/p")).read_text() == page
    assert (store / saved(site.url + "/api")).read_text() == '{"url": "/sheet"}'

    assert project.crawl(FILES_STORE="store").items == [item]
    assert site.paths("/b/") == ["/b/m.pdf"]
    project.crawl(FILES_STORE="store", FILES_EXPIRES=0)
    assert site.paths("/b/") == ["/b/m.pdf"] * 2


@pytest.mark.parametrize(("options", "count"), [("", 8), ('allowed_domains = ["127.0.0.1"]', 0)])
def test_another_host_is_used_politely_unless_allowed_domains_forbids_it(serve, project, options, count):
    crowd = Crowd(lambda hit: "User-agent: *\nDisallow: /8" if hit.path == "/robots.txt" else "x")
    other = serve(crowd).url.replace("127.0.0.1", "localhost")
    site = serve(shop("".join(f'<a href="{other}/{n}">x</a>' for n in range(9))))
    project.write(site, spider(options=options))
    (item,) = project.crawl(FILES_STORE="store", CONCURRENT_REQUESTS_PER_DOMAIN=2, ROBOTSTXT_OBEY=True).items
    assert len(item["files"]) == count
    assert crowd.peak <= 2


def test_a_crawl_needs_a_store_but_a_dry_run_does_not(serve, project):
    site = serve(shop('<a href="/m.pdf">x</a>'))
    run = project.write(site, spider()).crawl()
    assert "FILES_STORE is not set" in run.log
    assert (run.code, site.hits) == (1, [])
    dry = project.scrapy("beans", "try", site.url + "/p", "--spider", "s").wait()
    assert (dry.code, site.paths()) == (0, ["/p"])
    assert site.url + "/m.pdf" in dry.log


CALLBACK = """
    async def start(self):
        yield scrapy.Request(SITE + "/p", self.parse_product)
    async def parse_product(self, response):
        fetch = fetcher(self.crawler)
        for each in (fetch, lambda request: fetch(request)):
            yield await extract_async(Product, response, fetch=each)
"""


def test_a_callback_stores_files_with_the_crawls_own_fetch_only(serve, project):
    site = serve(shop('<a href="/m.pdf">x</a>'))
    run = project.write(site, spider(options=CALLBACK)).crawl(FILES_STORE="store")
    assert sorted(item["files"][0]["checksum"] for item in run.items) == ["", hashlib.md5(b"/m.pdf").hexdigest()]


def test_only_the_mark_makes_a_crawl_a_dry_run():
    class Photo(Bean, url="https://shop.example/p"):
        file: StoredFile = Image("img", download=True)

    class Photos(BeanSpider):
        name = "photos"
        beans = (Photo,)

    dry, crawl = Crawler(Photos), Crawler(Photos)
    dry.spider, crawl.spider = Photos.from_crawler(dry), Photos.from_crawler(crawl)
    mark_dry_run(dry)
    Addon(dry).update_settings(dry.settings)
    assert FileDownloads not in dry.settings["EXTENSIONS"]
    crawl.settings.set("JOBDIR", "job", 100)
    with pytest.raises(SettingsError, match="FILES_STORE is not set"):
        Addon(crawl).update_settings(crawl.settings)


def test_a_block_page_is_not_stored_as_a_picture_and_the_next_crawl_asks_again(serve, project):
    block = "<!DOCTYPE html><title>Are you a robot?</title>"
    replies = {"/p": '<img src="/i"><a href="/terms.html">x</a>', "/terms.html": block}
    replies["/i"] = Reply(block, headers={"Content-Type": "image/png"})
    site = serve(lambda hit: replies.get(hit.path))
    project.write(site, spider(FILES, 'photo: StoredFile | None = Image("img", download=True)'))
    run = project.crawl(FILES_STORE="store")
    (item,) = run.items
    store = project.root / "store"
    assert item["photo"] is None
    assert "it is a web page, not a picture" in run.log
    assert list((store / "full").iterdir()) == [store / item["files"][0]["path"]]

    replies["/i"] = Reply(b"\x89PNG")
    (item,) = project.crawl(FILES_STORE="store").items
    assert (store / item["photo"]["path"]).read_bytes() == b"\x89PNG"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b"\xef\xbb\xbf\n<!-- a\nb --><HTML>", True),
        (b'<?xml version="1.0"?><!DOCTYPE html><svg>', True),
        (b"<script>challenge()</script>", True),
        (b'<?xml version="1.0"?><!-- <html> --><!DOCTYPE svg><svg>', False),
        (b"<svg:svg>", False),
        (b"GIF89a<html>", False),
    ],
)
def test_any_markup_but_svg_is_a_page(body, expected):
    assert is_page(body) is expected


def test_an_interrupted_download_interrupts_every_page_that_waits_for_it_and_no_other():
    asked = []

    async def fetch(wanted, values):
        asked.append(wanted.url)
        if wanted.url == "/starved":
            interrupt()
        raise IgnoreRequest

    downloads = FileDownloads(
        SimpleNamespace(path_of=str, fresh_checksum=lambda path: asyncio.sleep(0)), allow_offsite=True
    )

    async def page(url):
        current_page.set(work := SimpleNamespace(interrupted=False))
        with pytest.raises(IgnoreRequest):
            await downloads.store(FetchRequest(url), fetch)
        return work.interrupted

    async def pages():
        return await asyncio.gather(*map(page, ["/starved", "/refused"] * 2))

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(asyncio.run, pages()).result() == [True, False, True, False]
    assert asked == ["/starved", "/refused"]


@pytest.mark.parametrize("blocked", ["full", "pages"])
def test_a_store_that_cannot_be_written_stops_the_crawl_and_loses_no_page(serve, project, blocked):
    project.write(serve(shop(Reply('<a href="/m.pdf">x</a>'))), spider())
    (project.root / "store").mkdir()
    (project.root / "store" / blocked).touch()
    settings = {"command": ("beans", "run", "s"), "FILES_STORE": "store", "JOBDIR": "job"}
    run = project.crawl(**settings)
    assert "FILES_STORE could not take" in run.log
    assert run.code != 0
    assert run.stat("item_scraped_count") == 0
    (project.root / "store" / blocked).unlink()
    assert [len(item["files"]) for item in project.crawl(**settings).items] == [1]


def test_files_and_pages_go_to_s3(serve, project, tmp_path):
    site = serve(shop('<a href="/m.pdf">x</a>'))
    with s3_server(tmp_path / "s3") as s3:
        settings = {"FILES_STORE": f"s3://{BUCKET}/shop/", **s3.settings}
        (item,) = project.write(site, spider()).crawl(**settings).items
        assert s3.read("shop/" + item["files"][0]["path"]) == b"/m.pdf"
        assert s3.read("shop/" + saved(site.url + "/p")) == b'<a href="/m.pdf">x</a>'
        assert project.crawl(**settings).items == [item]
        # Uploaded in parts by another program, its ETag is no MD5.
        where = {"Bucket": BUCKET, "Key": "shop/" + item["files"][0]["path"]}
        upload = {**where, "UploadId": s3.client.create_multipart_upload(**where)["UploadId"]}
        part = {"PartNumber": 1, "ETag": s3.client.upload_part(**upload, PartNumber=1, Body=b"/m.pdf")["ETag"]}
        s3.client.complete_multipart_upload(**upload, MultipartUpload={"Parts": [part]})
        assert s3.client.head_object(**where)["ETag"].endswith('-1"')
        assert project.crawl(**settings).items == [item]
    assert site.paths("/m") == ["/m.pdf"]


def test_extract_gives_the_refined_url_and_stores_nothing():
    class Photo(Bean):
        file: StoredFile = Image("img", download=True, parse=lambda url: url.replace("small", "big"))

    photo = extract(Photo, '<img src="/small.png">', url="https://shop.example/")
    assert photo.file == StoredFile("https://shop.example/big.png", "", "")


def test_the_type_must_agree_with_download():
    with pytest.raises(DeclarationError, match="gives a StoredFile, not str"):

        class Wrong(Bean):
            file: str = File("a", download=True)

    with pytest.raises(DeclarationError, match="Add download=True"):

        class Forgotten(Bean):
            file: StoredFile = File("a")


def test_a_request_that_is_scheduled_during_a_file_download_is_a_link_of_the_page(serve, project):
    middleware = """
class Extra:
    @classmethod
    def from_crawler(cls, crawler):
        cls.crawler = crawler
        return cls()
    def process_request(self, request):
        if request.url.endswith(".txt"):
            self.crawler.engine.crawl(scrapy.Request(SITE + "/extra", lambda response: None))
S.custom_settings = {"DOWNLOADER_MIDDLEWARES": {Extra: 1}}
"""
    site = serve(shop('<a href="/m.txt">x</a>'))
    run = project.write(site, spider() + middleware).crawl(FILES_STORE="store")
    assert sorted(site.paths()) == ["/extra", "/m.txt", "/p"]
    assert run.stat("beans/lanes/opened") == 1
