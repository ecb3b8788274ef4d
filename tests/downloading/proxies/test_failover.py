"""The pool against Tinyproxy, with each of Scrapy's download handlers."""

import socket
import socketserver
import struct
import threading

import pytest

from tests.support.proxy import ForwardingProxy, Tinyproxy, with_tls
from tests.support.site import Reply

SPIDER = """
class Page(Bean, url="/p/{n}"):
    n: int = Param()
    name: str = Ajax("/api/{n}", Json("$.name"))
class S(BeanSpider):
    name, start_urls, beans = "s", [SITE + "/p/{1..3}"], [Page]
"""
ITEMS = [{"n": 1, "name": "Mug"}, {"n": 2, "name": "Mug"}, {"n": 3, "name": "Mug"}]
HTTPX = "scrapy.core.downloader.handlers._httpx.HttpxDownloadHandler"
HANDLERS = {
    "twisted": "",
    "reactorless": "TWISTED_REACTOR_ENABLED = False",
    "httpx": f"DOWNLOAD_HANDLERS = {dict.fromkeys(['http', 'https'], HTTPX)}",
}


def shop(hit):
    return {"name": "Mug"} if hit.path.startswith("/api") else "<h1>Mug</h1>"


def items(run):
    return sorted(run.items, key=lambda item: item["n"])


@pytest.fixture
def tinyproxy(tmp_path_factory):
    with Tinyproxy(tmp_path_factory.mktemp("tinyproxy")) as proxy:
        yield proxy


@pytest.fixture(params=HANDLERS)
def crawl(request, project, tinyproxy):
    def crawl(site, logins, source=SPIDER, **settings):
        pool = ",".join(login + tinyproxy.address for login in logins)
        project.write(site, source, f"{HANDLERS[request.param]}\nRETRY_TIMES = 0")
        return project.crawl(**{"BEANS_PROXIES": pool, "BEANS_PROXY_WAIT": 0.2, **settings})

    return crawl


@pytest.fixture(params=["http", "https"])
def site(request, serve, tmp_path):
    return with_tls(serve(shop), tmp_path) if request.param == "https" else serve(shop)


def test_the_right_password_delivers_what_the_wrong_ones_cannot(crawl, site, tinyproxy):
    run = crawl(site, ["ann:wrong@", "", "ann:s3cret@"])
    assert items(run) == ITEMS
    assert (run.stat("beans/proxies/cooled"), run.stat("beans/frontier/failed")) == (2, 0)
    assert run.log.count("cools down for host *: it refused") == 2
    assert "s3cret" not in run.log
    assert not any("Proxy-Authorization" in hit.headers for hit in site.hits)
    if site.url.startswith("https"):
        assert f"CONNECT 127.0.0.1:{site.server_port}" in tinyproxy.log
    else:
        assert all("tinyproxy" in hit.headers["Via"] for hit in site.hits)


def test_a_wrong_password_closes_the_crawl_and_loses_no_page(crawl, site):
    first = crawl(site, ["ann:wrong@"], JOBDIR="job", HTTPCACHE_ENABLED=True)
    assert "the login" in first.log
    assert "'finish_reason': 'beans_no_proxy'" in first.log
    assert site.hits == []
    assert items(crawl(site, ["ann:s3cret@"], JOBDIR="job", HTTPCACHE_ENABLED=True)) == ITEMS


@pytest.mark.parametrize("password", ["s3cret", "s3cret/@:x"])
def test_a_password_is_sent_whole_and_kept_nowhere(crawl, site, project, broken_sites, tmp_path_factory, password):
    """Tinyproxy takes no punctuation in a password, so this is our own proxy."""
    listed = tmp_path_factory.mktemp("list") / "proxies.txt"
    source = SPIDER.replace("[SITE", f"{broken_sites[:1]} + [SITE")
    with ForwardingProxy(f"ann:{password}") as proxy:
        listed.write_text(f"{proxy.address}:ann:s3cret/wrong\n{proxy.address}:ann:{password}")
        run = crawl(site, [], source, BEANS_PROXIES=listed, JOBDIR="job", HTTPCACHE_ENABLED=True, LOG_LEVEL="DEBUG")
    assert items(run) == ITEMS
    assert (run.stat("beans/proxies/cooled"), run.stat("beans/frontier/failed")) == (1, 1)
    assert [file for file in project.root.rglob("*") if file.is_file() and b"s3cret" in file.read_bytes()] == []


def test_a_sites_own_401_is_not_the_proxys(crawl, serve):
    site = serve(lambda hit: Reply(status=401, headers={"WWW-Authenticate": 'Basic realm="shop"'}))
    run = crawl(site, ["ann:s3cret@"])
    assert sorted(site.paths()) == ["/p/1", "/p/2", "/p/3"]
    assert (run.stat("beans/proxies/cooled"), run.stat("beans/frontier/failed")) == (0, 3)


class BrokenTls(socketserver.BaseRequestHandler):
    """Ends the handshake with an alert, in plain HTTP, by hanging up, or with a reset."""

    def handle(self):
        self.request.recv(65536)
        if self.server.answer is None:
            self.request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.request.close()
        else:
            self.request.sendall(self.server.answer)


@pytest.fixture
def broken_sites():
    servers = []
    for answer in (b"\x15\x03\x03\x00\x02\x02\x28", b"HTTP/1.1 400 Bad Request\r\n\r\n", b"", None):
        servers.append(server := socketserver.TCPServer(("127.0.0.1", 0), BrokenTls))
        server.answer = answer
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ports = [closed.getsockname()[1], *(server.server_address[1] for server in servers)]
        yield [f"https://127.0.0.1:{port}/p/0" for port in ports]
    for server in servers:
        server.shutdown()
        server.server_close()


def test_a_site_that_is_down_or_has_broken_tls_cools_no_proxy(crawl, serve, broken_sites):
    run = crawl(serve(shop), ["ann:s3cret@"], SPIDER.replace("[SITE", f"{broken_sites} + [SITE"))
    assert items(run) == ITEMS
    assert (run.stat("beans/proxies/cooled"), run.stat("beans/frontier/failed")) == (0, 5)


def test_a_bad_certificate_cools_no_proxy(crawl, serve, tmp_path):
    run = crawl(with_tls(serve(shop), tmp_path), ["ann:s3cret@"], DOWNLOAD_VERIFY_CERTIFICATES=True)
    assert (run.stat("beans/proxies/cooled"), run.stat("beans/frontier/failed")) == (0, 3)


def test_a_proxy_that_is_down_is_still_known_for_dead(crawl, site, tinyproxy):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        pool = f"127.0.0.1:{closed.getsockname()[1]},ann:s3cret@{tinyproxy.address}"
        run = crawl(site, [], BEANS_PROXIES=pool)
    assert items(run) == ITEMS
    assert "cools down for host *: it cannot be reached" in run.log
