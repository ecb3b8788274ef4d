import json

import pytest

from tests.support.site import Reply, redirect

BEANS = """
class Check:
    def process_item(self, item):
        if item.n == 3 and os.environ["BROKEN"]:
            raise KeyError("db")
        if item.n == 6:
            raise scrapy.exceptions.DropItem("unwanted")
        return item

class Page(Bean, url="/p/{n}"):
    n: int = Param()
    title: str = Text("h1")

    def more_requests(self, response):
        if self.n == 5:
            yield scrapy.Request(SITE + "/p/9", meta={"lock": object() if os.environ["BROKEN"] else 1})

class S(BeanSpider):
    name, beans, start_urls = "s", [Page], [SITE + "/p/{0..7}"]
"""
SETTINGS = """
ITEM_PIPELINES = {"spiders.Check": 1}
REDIRECT_MAX_TIMES = 2
"""


def broken(hit):
    answers = {"/p/1": Reply(status=503), "/p/2": "<p>busy", "/p/4": redirect("/p/4")}
    answers["/p/7"] = Reply(headers={"Content-Length": "x"})
    return answers.get(hit.path, "<h1>ok")


@pytest.fixture(params=["disk", "redis"])
def frontier(request):
    if request.param == "disk":
        return {"JOBDIR": "job"}
    return {"BEANS_FRONTIER": "redis", "REDIS_URL": request.getfixturevalue("redis_server").url}


def failed(project, frontier, *flags):
    return project.scrapy("beans", "failed", *flags, *(f"-s{name}={value}" for name, value in frontier.items())).wait()


def test_failed_pages_are_listed_with_reasons_and_retried_alone(serve, project, frontier):
    site = serve(broken)
    project.write(site, BEANS, SETTINGS).env["BROKEN"] = "1"
    project.crawl(**frontier)
    rows = map(json.loads, failed(project, frontier, "--json").log.splitlines())
    reasons = {row["url"][-1]: row["reason"] for row in rows}
    assert sorted(reasons) == ["1", "2", "3", "4", "5", "7"]
    assert (reasons["1"], reasons["3"]) == ("HTTP 503", "A pipeline raised KeyError: 'db'")
    assert reasons["2"].startswith("Page.title: ")
    assert reasons["4"] == "max redirections reached"
    assert "because of meta['lock']" in reasons["5"]

    site.answer, project.env["BROKEN"] = lambda hit: "<h1>ok", ""
    assert "Queued again: 6." in failed(project, frontier, "s", "--retry").log
    assert sorted(item["n"] for item in project.crawl(**frontier).items) == [1, 2, 3, 4, 5, 7, 9]
    assert failed(project, frontier).log == "No page has failed.\n"


def test_a_page_that_kills_its_worker_is_set_aside_alone(serve, project):
    source = """
    class Page(Bean, url="/p/{n}"):
        n: int = Param(parse=lambda n: os._exit(9) if n == "3" else int(n))

    class S(BeanSpider):
        name, beans, start_urls = "s", [Page], [SITE + "/p/{0..19}"]
    """
    site = serve(lambda hit: "x")
    project.write(site, source)
    runs = [project.crawl(feed="all.jsonl", JOBDIR="job") for _ in range(5)]
    assert [run.code for run in runs] == [9, 9, 9, 9, 0]
    assert {item["n"] for item in runs[-1].items} == set(range(20)) - {3}
    (line,) = failed(project, {"JOBDIR": "job"}).log.splitlines()
    assert f"{site.url}/p/3" in line


def test_it_says_what_it_needs(serve, project):
    project.write(serve(broken), BEANS)
    assert "Add the crawl's -s JOBDIR=FOLDER" in failed(project, {}).log
    assert "there is no spider 'x'. The project has: s." in failed(project, {}, "x").log
    assert failed(project, {"JOBDIR": "nowhere"}).code == 1
    assert not (project.root / "nowhere").exists()
