"""Feeds and files at fsspec URLs, on real SFTP and WebDAV servers."""

import csv
import hashlib
import json
import operator
import re
import threading
from io import BytesIO

import pytest

from scrapy_beans.feeds.unsent import UnsentBatch, UnsentFolder
from scrapy_beans.runtime.feed_exporter import fill_uri
from scrapy_beans.runtime.remote.drivers import driver_for, foreign_scheme
from scrapy_beans.runtime.remote.location import Connection
from tests.support.file_servers import SftpServer, WebdavServer
from tests.support.project import wait_for

RUN = ("beans", "run", "s")
SHOP = """
from scrapy_beans.runtime.remote import location
location.PAUSES = (0, 0)
class Product(Bean, url="/p/{n}"):
    n: int = Param()
    title: str = Text("h1")
    # more
class S(BeanSpider):
    name, beans, start_urls = "s", [Product], [SITE + "/p/{1..3}"]
"""
WITH_FILES = SHOP.replace("# more", 'manual: StoredFile = File("a", download=True)')


def page(hit):
    return f"<h1>Tea é</h1><a href='{hit.path}.txt'></a>" if "." not in hit.path else f"text of {hit.path}"


@pytest.fixture
def site(serve):
    return serve(page)


@pytest.fixture
def start(project, tmp_path_factory):
    def start(kind, *args):
        servers.append(kind(tmp_path_factory.mktemp("server"), *args))
        project.env.update(servers[-1].env)
        return servers[-1]

    servers = []
    yield start
    for server in servers:
        server.stop()


@pytest.fixture(params=[SftpServer, WebdavServer], ids=["sftp", "webdav"])
def server(request, start):
    return start(request.param)


def as_feed(url):
    """Scrapy 2.16 needs %% for a % that begins no placeholder."""
    return re.sub(r"%(?!\()", "%%", url) if fill_uri is operator.mod else url


def launch(project, *args):
    return project.scrapy(*RUN, *(arg if arg.startswith("-") else as_feed(arg) for arg in args))


def run(project, *args):
    ended = launch(project, *args).wait()
    assert ended.code == 0, ended.log
    return ended


def refusal(project, site, *args):
    ended = launch(project, *args).wait()
    assert (ended.code, site.hits, "Traceback" in ended.log) == (1, [], False), ended.log
    return ended.log.splitlines()[-1]


def numbers(file):
    return sorted(json.loads(line)["n"] for line in file.read_bytes().splitlines())


def names(folder):
    return sorted(str(each.relative_to(folder)) for each in folder.rglob("*") if each.is_file())


def test_a_feed_gets_its_folders_and_is_appended_to_or_overwritten(project, site, server):
    project.write(site, SHOP)
    url, feed = f"{server.url}/new/my%20shop/%(name)s.jsonl", server.files / "new/my shop/s.jsonl"
    run(project, "-o", url)
    feed.write_bytes(feed.read_bytes().rstrip())
    run(project, "-o", url)
    assert numbers(feed) == [1, 1, 2, 2, 3, 3]
    run(project, "-O", url)
    assert numbers(feed) == [1, 2, 3]
    assert names(server.files) == ["new/my shop/s.jsonl"]
    assert list(project.root.glob(".scrapy/beans/s/unsent/*")) == []


def test_batches_parquet_and_xlsx_arrive_whole(project, site, server):
    import openpyxl
    import pyarrow.parquet

    feeds = {
        f"{server.url}/%(name)s/%(batch_id)02d.jsonl": {"format": "jsonl", "batch_item_count": 1},
        f"{server.url}/%(time)s/all.parquet": {"format": "parquet"},
        f"{server.url}/all.xlsx": {"format": "xlsx"},
    }
    feeds = {as_feed(url): options for url, options in feeds.items()}
    run(project.write(site, SHOP, f"FEEDS = {feeds}"))
    table, book, *batches = names(server.files)
    assert batches == ["s/01.jsonl", "s/02.jsonl", "s/03.jsonl"]
    assert sorted(numbers(server.files / name) for name in batches) == [[1], [2], [3]]
    assert sorted(pyarrow.parquet.read_table(server.files / table)["n"].to_pylist()) == [1, 2, 3]
    assert sorted(list(openpyxl.load_workbook(server.files / book).active.values)[1:]) == [
        (n, "Tea é") for n in (1, 2, 3)
    ]


def test_a_broken_crawl_puts_its_table_beside_the_earlier_one(project, serve, start):
    import pyarrow.parquet

    server = start(WebdavServer)
    (server.files / "all.parquet").write_bytes(b"earlier")
    project.write(serve(lambda hit: page(hit) if hit.path == "/p/1" else "<i>new</i>"), SHOP.replace("1..3", "1..30"))
    ended = launch(project, "-O", f"{server.url}/all.parquet").wait()
    assert ended.code == 3 and "all.parquet.new" in ended.log and "s3cr" not in ended.log, ended.log
    assert (server.files / "all.parquet").read_bytes() == b"earlier"
    assert pyarrow.parquet.read_table(server.files / "all.parquet.new")["n"].to_pylist() == [1]


def test_csv_is_appended_to_only_under_the_same_columns(project, site, start):
    server = start(SftpServer)
    feed, url = server.files / "a.csv", f"{server.url}/a.csv"
    feed.write_bytes(b"\xef\xbb\xbfn,title\r\n0,Old\r\n")
    run(project.write(site, SHOP), "-o", url)
    assert sorted(feed.read_text("utf-8-sig").splitlines()) == ["0,Old", "1,Tea é", "2,Tea é", "3,Tea é", "n,title"]

    feed.write_text("title,n\nOld,0\n")
    failed = launch(project, "-o", url).wait()
    assert (failed.code, feed.read_text()) == (1, "title,n\nOld,0\n")
    assert "has other columns" in failed.log
    [kept] = project.root.glob(".scrapy/beans/s/unsent/**/a.csv")
    assert len(kept.read_text().splitlines()) == 4


def test_a_document_is_not_appended_to(project, site, start):
    server = start(SftpServer)
    (server.files / "a.json").write_text("[]")
    assert "Overwrite it with -O" in refusal(project.write(site, SHOP), site, "-o", f"{server.url}/a.json")


def test_a_failed_upload_keeps_the_old_feed_and_the_new_items_and_shows_no_password(project, site, start):
    server = start(WebdavServer)
    (server.files / "a.jsonl").write_text('{"n": 0}\n')
    server.refuses = lambda environ: site.hits and environ["REQUEST_METHOD"] == "MOVE"
    url = f"{server.url.replace('%20', ' ')}/a.jsonl"
    failed = launch(project.write(site, SHOP), "-O", url, "-LDEBUG").wait()
    [kept] = project.root.glob(".scrapy/beans/s/unsent/**/a.jsonl")
    assert (failed.code, numbers(kept), str(kept) in failed.log) == (1, [1, 2, 3], True)
    assert (names(server.files), numbers(server.files / "a.jsonl")) == (["a.jsonl"], [0])
    assert [name for name in names(project.root) if b"s3cr" in (project.root / name).read_bytes()] == []


@pytest.mark.parametrize(("first", "name"), [("-O", "a%20b.jsonl"), ("-o", "%(batch_time)s.csv")])
def test_a_killed_crawl_uploads_its_items_when_it_resumes(project, serve, start, first, name):
    server, released = start(WebdavServer), threading.Event()
    site = serve(lambda hit: (hit.path != "/p/3" or released.wait(30)) and page(hit))
    project.write(site, SHOP, "JOBDIR = 'job'\nCONCURRENT_REQUESTS = 1")
    url = f"{server.url}/{name}"
    if first == "-O":
        (server.files / "a b.jsonl").write_text('{"n": 0}\n')
    killed = launch(project, first, url)
    wait_for(lambda: len(site.hits) == 3)
    [batch] = project.root.glob(f".scrapy/beans/s/unsent/**/*{name[-4:]}")
    killed.process.kill()
    killed.wait()
    released.set()
    with batch.open("ab") as file:
        file.write(b'{"n": 9, "ti' if first == "-O" else b'9,"Te')
    run(project, "-o", url)
    if first == "-O":
        found = numbers(server.files / "a b.jsonl")
    else:
        found = [
            int(row["n"])
            for each in server.files.glob("*.csv")
            for row in csv.DictReader(each.read_text().splitlines())
        ]
    assert (set(found), batch.exists()) == ({1, 2, 3}, False)
    assert [name for name in names(project.root) if b"s3cr" in (project.root / name).read_bytes()] == []


def test_a_crawl_that_can_resume_goes_on_only_once_its_failed_upload_is_made_good(project, site, start):
    server = start(WebdavServer)
    server.refuses = lambda environ: environ.get("HTTP_DESTINATION", "").endswith("a.jsonl")
    project.write(site, SHOP, "JOBDIR = 'job'")
    args = "-o", f"{server.url}/a.jsonl"
    assert [launch(project, *args).wait().code for _ in range(2)] == [1, 1]
    assert (len(site.hits), "Traceback" in project.runs[-1].log) == (3, False), project.runs[-1].log
    server.refuses = lambda environ: False
    launch(project, *args, "-sJOBDIR=").wait()
    assert numbers(server.files / "a.jsonl") == [1, 1, 2, 2, 3, 3]


def test_the_batches_of_a_running_worker_are_left_to_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    running, later = UnsentFolder("s"), UnsentFolder("s")
    running.open(is_resumable=True)
    path = running.path_for("hdfs://ann:pw@/../a%20b/é:1.csv", overwrites=False)
    path.parent.mkdir(parents=True)
    path.write_text("n")
    assert (list(later.abandoned()), path.resolve().is_relative_to(running.path / "append/hdfs")) == ([], True)
    running.close()
    assert list(later.abandoned()) == [UnsentBatch(path, "hdfs:///../a%20b/é:1.csv", False)]


@pytest.mark.parametrize(
    ("name", "setting", "words"),
    [
        ("a.json", "JOBDIR=job", "not safe in a crawl that can resume"),
        ("a.jsonl", "BEANS_FRONTIER=redis", "batch_time"),
    ],
)
def test_a_feed_that_a_kill_or_another_worker_would_spoil_is_refused(project, site, name, setting, words):
    assert words in refusal(project.write(site, SHOP), site, "-o", f"memory://{name}", f"-s{setting}")


def test_a_run_that_fails_before_its_first_item_keeps_the_old_feed(project, site, start):
    server = start(WebdavServer)
    (server.files / "a.jsonl").write_text('{"n": 0}\n')
    failed = launch(project.write(site, SHOP), "-O", f"{server.url}/a.jsonl", "-astart_file=none.txt").wait()
    assert (failed.code, numbers(server.files / "a.jsonl")) == (1, [0])


def test_files_are_stored_once_and_outlive_dropped_connections(project, serve, server):
    def answer(hit):
        if isinstance(server, SftpServer) and hit.path == "/p/3.txt":
            server.drop_connections()
        return page(hit)

    site = serve(answer)
    project.write(site, WITH_FILES, "CONCURRENT_REQUESTS = 1")
    for stat in ("stored", "up_to_date"):
        ended = project.crawl(RUN, FILES_STORE=f"{server.url}/media/", LOG_LEVEL="DEBUG")
        assert (ended.code, ended.stat(f"beans/files/{stat}"), len(ended.items)) == (0, 3, 3), ended.log
        for item in ended.items:
            body = (server.files / "media" / item["manual"]["path"]).read_bytes()
            assert body == f"text of /p/{item['n']}.txt".encode()
            assert item["manual"]["checksum"] == hashlib.md5(body).hexdigest()
    assert len(names(server.files)) == 3
    assert [name for name in names(project.root) if b"s3cr" in (project.root / name).read_bytes()] == []


def test_scrapys_own_files_pipeline_uses_the_store(project, site, start):
    server = start(WebdavServer)
    source = """
    class S(scrapy.Spider):
        name, start_urls = "s", [SITE + "/p/1"]
        def parse(self, response):
            yield {"file_urls": [SITE + "/a.txt"]}
    """
    settings = "ADDONS = {'scrapy_beans.Addon': 0}\nITEM_PIPELINES = {'scrapy.pipelines.files.FilesPipeline': 1}"
    [item] = project.write(site, source, settings).crawl(FILES_STORE=server.url).items
    assert (server.files / item["files"][0]["path"]).read_text() == "text of /a.txt"
    assert "s3cr" not in project.runs[0].log


def test_a_server_that_cannot_rename_over_a_file_still_gets_the_new_one(project, site, start):
    server = start(SftpServer, "internal-sftp -P posix-rename")
    (server.files / "a.jsonl").write_text('{"n": 0}\n')
    run(project.write(site, SHOP), "-O", f"{server.url}/a.jsonl")
    assert (names(server.files), numbers(server.files / "a.jsonl")) == (["a.jsonl"], [1, 2, 3])


def test_a_rename_that_silently_does_nothing_is_noticed(tmp_path):
    driver, target = driver_for("local", "FEEDS"), tmp_path / "a"
    driver.rename = lambda fs, old, new: fs.exists(new) or fs.mv(old, new)
    target.write_text("old")
    Connection(driver, {}).write(str(target), BytesIO(b"new"))
    assert (names(tmp_path), target.read_text()) == (["a"], "new")


def test_a_webdav_servers_error_is_not_taken_for_the_feeds_earlier_items(project, site, start):
    server = start(WebdavServer)
    server.refuses = lambda environ: environ["REQUEST_METHOD"] == "GET"
    (server.files / "a.jsonl").write_text('{"n": 0}\n')
    failed = launch(project.write(site, SHOP), "-o", f"{server.url}/a.jsonl").wait()
    assert (failed.code, "507" in failed.log, numbers(server.files / "a.jsonl")) == (1, True, [0]), failed.log


def test_webdav_takes_its_server_and_login_from_fsspecs_configuration(project, site, start):
    server = start(WebdavServer)
    options = {"base_url": f"https://127.0.0.1:{server.port}", "auth": ["ann", server.PASSWORD]}
    project.env["FSSPEC_WEBDAV"] = json.dumps(options)
    run(project.write(site, SHOP), "-O", "webdav://daily/a.jsonl")
    assert numbers(server.files / "daily/a.jsonl") == [1, 2, 3]


def test_an_unknown_or_changed_host_key_is_refused(project, site, start):
    server = start(SftpServer)
    project.write(site, SHOP)
    args = "-O", f"{server.url}/a.jsonl"
    server.known_hosts.unlink()
    assert f"ssh-keyscan -p {server.port} 127.0.0.1" in refusal(project, site, *args)
    server.known_hosts.write_text(f"[127.0.0.1]:{server.port} {server.client_key.with_suffix('.pub').read_text()}")
    assert "does not match" in refusal(project, site, *args)


def test_a_store_that_cannot_be_written_is_refused_before_the_first_request(project, site, start):
    dav, read_only = start(WebdavServer), start(SftpServer, "internal-sftp -R")
    project.write(site, WITH_FILES, "FILES_STORE = 'files'")
    wrong = dav.url.replace(dav.ENCODED, "wrong-word")
    message = refusal(project, site, "-O", f"{wrong}/%(time)s.jsonl")
    assert "FEEDS: cannot write to webdav://ann:***@127.0.0.1" in message and "401" in message
    assert "401" in refusal(project, site, f"-sFILES_STORE={wrong}/media")
    assert "Permission denied" in refusal(project, site, "-O", f"{read_only.url}/a.jsonl")
    read_only.stop()
    assert "Unable to connect" in refusal(project, site, "-O", f"{read_only.url}/a.jsonl")
    raw = dav.url.replace(dav.ENCODED, "wrong/word@1")
    assert "Percent-encode" in refusal(project, site, "-O", f"{raw}/a.jsonl")
    assert "Percent-encode" in refusal(project, site, f"-sFILES_STORE={raw}/media")
    assert not any("wrong" in each.log for each in project.runs)


@pytest.mark.parametrize(
    ("scheme", "missing", "words"),
    [("sftp", "fsspec", "[fsspec]"), ("sftp", "paramiko", '"paramiko"'), ("sfpt", "", "no storage for sfpt://")],
)
def test_what_is_missing_is_named_before_the_first_request(project, site, scheme, missing, words):
    project.write(site, WITH_FILES, f"import sys\nsys.modules[{missing!r}] = None\nFILES_STORE = 'files'")
    url = f"{scheme}://127.0.0.1/a"
    assert words in refusal(project, site, "-O", f"{url}.jsonl")
    assert words in refusal(project, site, f"-sFILES_STORE={url}")
    assert words in project.scrapy("beans", "check", "-sFEEDS=" + json.dumps({f"{url}.jsonl": {}})).wait().log


def test_other_crawls_need_no_fsspec_and_a_projects_own_storage_wins(project, site):
    own = """
class Own(scrapy.extensions.feedexport.FileFeedStorage):
    def __init__(self, uri, feed_options=None):
        super().__init__("own.jsonl")
"""
    settings = "import sys\nsys.modules['fsspec'] = None\nFEED_STORAGES = {'sftp': 'spiders.Own'}\nFILES_STORE = 'f'"
    run(project.write(site, WITH_FILES + own, settings), "-O", "sftp://127.0.0.1/a.jsonl")
    assert numbers(project.root / "own.jsonl") == [1, 2, 3]


@pytest.mark.parametrize("path", ["C:\\out\\a.csv", "C://out/a.csv", "out/a://b", "s3://bucket/a", None])
def test_paths_and_scrapys_own_schemes_stay_with_scrapy(path):
    assert foreign_scheme(path, ["s3"]) is None


def test_an_sftp_login_is_percent_decoded():
    options, path = driver_for("sftp", "FEEDS").locate("sftp://ann%40shop:p%2F%23@127.0.0.1:2222/in/a#1.csv")
    assert options == {"host": "127.0.0.1", "port": 2222, "username": "ann@shop", "password": "p/#"}
    assert path == "/in/a#1.csv"


def test_check_names_a_parquet_feed_that_a_kill_would_spoil(project, site):
    project.write(site, SHOP, "JOBDIR = 'job'\nFEEDS = {'memory://a.parquet': {'format': 'parquet'}}")
    checked = project.scrapy("beans", "check").wait()
    assert (checked.code, "not safe in a crawl that can resume" in checked.log) == (1, True), checked.log
