"""The console of a running crawl."""

import socket
import time

import pytest

from tests.console.api_client import Client
from tests.support.project import wait_for
from tests.support.site import Reply, redirect

SPIDER = """
class Page(Bean, url="/p/{n}"):
    title: str = Text("h1")
    big: int | None = Text("b")

class S(BeanSpider):
    name = "s"
    beans = [Page]
    start_urls = [SITE + "/p/1?api_key=hush", SITE + "/p/2"]
"""
RULES = "beans:\n  Page:\n    url: /p/{n}\n    fields:\n      title: {text: h1}\n"
RULE_SPIDER = """
class S(BeanSpider):
    name = "s"
    start_urls = [SITE + "/p/1"]
    rule_files = ["live.yaml"]
"""
WAITING = {"BEANS_CONSOLE_PORT": 0, "BEANS_WAIT_FOR_STARTS": True}
PAGE = "<h1>one</h1><h2>two</h2><b>9007199254740993</b>"


def test_a_crawl_is_shown_and_controlled(serve, project):
    down = {"/p/2"}
    site = serve(lambda hit: None if hit.path in down else PAGE)
    run = project.write(site, SPIDER).start(**WAITING, BEANS_FRONTIER="disk", JOBDIR="job")
    api = Client(run)
    wait_for(lambda: api.get("failures")["total"] and api.get("items"))
    status = api.get("status")
    assert [status[name] for name in ("state", "pages", "items", "failed", "workers")] == ["running", 1, 1, 1, 1]
    assert status["can"] == ["pause", "resume", "stop", "starts", "retry", "try", "repair"]
    (item,) = api.get("items")
    assert (item["url"], item["data"]) == (f"{site.url}/p/1?api_key=***", {"title": "one", "big": "9007199254740993"})
    assert [(row["url"], row["reason"]) for row in api.get("failures")["failures"]] == [(f"{site.url}/p/2", "HTTP 404")]
    assert api.get("hosts") == [{"host": "127.0.0.1", "successes": 1, "http_errors": 1, "exceptions": 0}]
    assert [(row["name"], row["found"]) for row in api.get("health")["fields"]] == [("Page.title", 1), ("Page.big", 1)]
    assert [(day["items"], day["failed"]) for day in api.get("days")] == [(1, 1)]
    assert (api.get("proxies"), set(api.get("history")[0])) == ([], {"time", "pages", "items", "failed", "queued"})
    metrics = api.send("GET", "/metrics").text
    assert 'beans_items_total{spider="s"} 1.0' in metrics
    assert 'beans_field_reads_total{field="Page.title",outcome="found",spider="s"} 1.0' in metrics

    down.clear()
    assert api.post("pause")["state"] == "paused"
    assert api.post("retry") == {"queued": 1}
    assert api.post("starts", starts=[{"url": f"{site.url}/p/3", "method": "POST"}]) == {"added": 1}
    lanes = [{"url": f"{site.url}/p/{n}", "queued": 1, "leased": 0} for n in (2, 3)]
    wait_for(lambda: api.get("lanes") == lanes)
    time.sleep(0.5)
    assert len(site.hits) == 2
    assert api.post("resume")["state"] == "running"
    wait_for(lambda: api.get("status")["items"] == 3)
    api.post("pause")
    assert api.post("stop")["state"] == "closing"
    assert (run.wait().code, len(run.items), run.log.count(api.token)) == (0, 3, 1)


def test_only_its_owner_gets_in(serve, project):
    run = project.write(serve(lambda hit: PAGE), SPIDER).start(
        **WAITING, BEANS_CONSOLE_TOKEN="s3same", LOG_LEVEL="DEBUG"
    )
    api = Client(run, "s3same")
    for path in ("/", "/metrics", "/api/status", "/nowhere", "/api/status?token=s3same", "/?token=x"):
        for given in (None, "Bearer wrong", "Bearer é"):
            assert api.send("GET", path, Authorization=given).status == 401
    page = api.send("GET", "/?token=s3same", Authorization=None)
    assert "Set-Cookie" not in page.headers
    assert (page.status, page.headers["Content-Security-Policy"].split("; ")[0]) == (200, "default-src 'self'")
    for host, status in (("localhost:1", 200), ("shop.example", 403), ("127.0.0.1.shop.example", 403)):
        assert api.send("GET", "/api/status", Host=host).status == status
    for origin, status in ((f"http://127.0.0.1:{api.port}", 200), ("http://127.0.0.1", 403), ("null", 403)):
        assert api.send("GET", "/api/status", Origin=origin).status == status
    assert api.send("POST", "/api/stop", "{}", Content_Type="text/plain").status == 415
    assert api.send("POST", "/api/starts", Content_Length="2000000").status == 413
    assert api.send("POST", "/api/starts", iter([b" " * 1_100_000])).status == 413
    for body in ("", "[]", "{", '{"starts": "a"}', '{"starts": [1]}', "[" * 100_000):
        assert api.send("POST", "/api/starts", body).status == 400
    assert api.send("GET", "/static/..%2Froutes.py").status == 404
    api.post("stop")
    assert "s3same" not in run.wait().log


@pytest.mark.parametrize("domains", ["", '    allowed_domains = ["127.0.0.1"]\n'], ids=["default", "allowed_domains"])
def test_given_urls_keep_to_the_spiders_hosts(serve, project, domains):
    other = serve(lambda hit: PAGE)
    away = other.url.replace("127.0.0.1", "localhost") + "/p/9"

    def answer(hit):
        if hit.path == "/p/flaky" and len(site.paths("/p/flaky")) == 1:
            return Reply(status=503)
        return redirect(away) if hit.path in ("/p/away", "/p/flaky") else PAGE

    site = serve(answer)
    run = project.write(site, SPIDER + domains).start(**WAITING)
    api = Client(run)
    wait_for(lambda: api.get("status")["items"] == 2)
    for url in (away, (project.root / "settings.py").as_uri(), "p/1"):
        api.post("starts", 400, starts=[f"{site.url}/p/never", url])
        api.post("try", 400, url=url)
    for path in ("/p/away", "/p/flaky"):
        assert "localhost is not one of this spider's hosts" in api.post("try", 502, url=site.url + path)["error"]
    api.post("starts", starts=[f"{site.url}/p/away"])
    wait_for(lambda: len(site.paths("/p/away")) == 2 and not api.get("lanes"))
    api.post("starts", 400, starts=[away])
    hosts = api.get("hosts")
    assert api.post("try", url=f"{site.url}/p/5")["beans"][0]["items"][0]["title"] == "one"
    assert api.get("hosts") == hosts != []
    api.post("stop")
    assert (len(run.wait().items), other.hits, site.paths("/p/never")) == (2, [], [])


def test_a_rule_file_is_tried_and_saved(serve, project):
    site, path = serve(lambda hit: PAGE), project.root / "live.yaml"
    path.write_text(RULES)
    run = project.write(site, RULE_SPIDER).start(**WAITING)
    api = Client(run)
    wait_for(lambda: api.get("items"))
    assert api.get("rules") == [{"name": "live.yaml"}]
    old, edited = api.get("rules/live.yaml"), RULES.replace("h1", "h2")
    tried = api.post("try", url=f"{site.url}/p/1", name="live.yaml", text=edited)
    assert (tried["beans"][0]["items"], old["text"]) == ([{"title": "two"}], RULES)
    elsewhere = f"http://localhost:{site.server_port}"
    api.post("try", 400, url=f"{elsewhere}/p/1", name="live.yaml", text=RULES.replace("/p/", f"{elsewhere}/p/"))
    api.post("starts", 400, starts=[f"{elsewhere}/p/1"])
    assert api.call("PUT", "rules/live.yaml", old | {"text": RULES.replace("text", "txet")}, 400)["line"] == 5
    for name in ("settings.py", "..%2Flive.yaml"):
        api.call("PUT", f"rules/{name}", old, 404)
    assert path.read_text() == RULES
    api.call("PUT", "rules/live.yaml", old | {"text": edited})
    api.call("PUT", "rules/live.yaml", old, 409)
    api.post("starts", starts=[f"{site.url}/p/2"])
    wait_for(lambda: len(api.get("items")) == 3)
    # The edit gives another title, so the first page is read again.
    assert sorted(each["url"] for each in api.get("items")) == [f"{site.url}/p/{n}" for n in (1, 1, 2)]
    api.post("stop")
    assert (run.wait().items, path.read_text()) == ([{"title": title} for title in ("one", "two", "two")], edited)


def test_a_taken_port_stops_a_crawl_but_not_a_dry_run(serve, project):
    site = serve(lambda hit: PAGE)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        run = project.write(site, SPIDER, f"BEANS_CONSOLE_PORT = {port}").crawl()
        assert (run.code, site.hits) == (1, [])
        assert f"The console cannot listen on 127.0.0.1, port {port}" in run.log
        assert project.scrapy("beans", "try", f"{site.url}/p/1").wait().code == 0
