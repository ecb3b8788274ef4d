"""Fragments that start with `#/` or `#!`, in templates, links and the duplicate filter."""

import re

import pytest

from scrapy_beans import Bean, Link, extract
from scrapy_beans.routing import Router, compile_template


@pytest.mark.parametrize(
    ("template", "url", "params"),
    [
        ("/app#/p/{id}", "/app/?x=1#/p/caf%C3%A9/", {"id": "café"}),
        ("/#!/p/{id}?tab={tab}", "/#!/p/7?x=1&tab=a+b", {"id": "7", "tab": "a b"}),
        ("/#!{name}", "/#!mugs", {"name": "mugs"}),
        ("/app#/p/{id}", "/app#/q/7", None),
        ("/app#/p/{id}", "/app", None),
        ("/app#/", "/app#top", {}),
        ("/app#/", "/app#/p", None),
        ("/app", "/app#/p", {}),
        (re.compile(r"/app#/p/(?P<id>\d+)$"), "/app#/p/7", {"id": "7"}),
        (re.compile(r"/p/(?P<id>[^/#]+)$"), "/p/7#/p/8", {"id": "7"}),
    ],
)
def test_a_template_reads_the_view(template, url, params):
    assert compile_template(template).match("https://shop.example" + url) == params


def test_the_most_specific_view_wins():
    router = Router([("/app", "any"), ("/app#/p/{id}", "one"), ("/app#/p/new", "new"), ("/app#/q/{id}", "other")])
    urls = [f"https://shop.example/app#{view}" for view in ("/p/7", "/p/new", "/q/7", "/r", "top")]
    assert [match.target for url in urls for match in router.match(url)] == ["one", "new", "other", "any", "any"]


def test_a_link_to_a_view_is_a_link_and_an_anchor_is_not():
    class Menu(Bean):
        links: list[str] = Link("a")

    page = "".join(f'<a href="{href}">x</a>' for href in ("#/mugs", "#!pots", "#top", "#!", "#"))
    menu = extract(Menu, page, url="https://shop.example/app#/home")
    assert menu.links == ["https://shop.example/app#/mugs", "https://shop.example/app#!pots"]


SPIDER = """
class Menu(Bean, url="/", emit=False):
    links: list[str] = Link("a", follow=True)
class View(Bean, url=["/app#/{name}", "/app#!{name}"]):
    name: str = Param()
class Plain(Bean, url="/plain"):
    name: str = Text("h1")
class S(BeanSpider):
    name, beans, start_urls = "s", [Menu, View, Plain], [SITE + path for path in ("/", "/app#/a", "/app#/b")]
"""


@pytest.mark.parametrize("frontier", ["memory", "disk", "redis"])
def test_each_view_is_read_once_and_a_page_that_ignores_views_once_in_all(serve, project, request, frontier):
    links = ("/app#/b/", "/app#/c", "/app#!d", "/plain#/red", "/plain#/blue", "/plain#top")
    site = serve(lambda hit: "<h1>plain</h1>" + "".join(f'<a href="{href}">x</a>' for href in links))
    settings = {"REDIS_URL": request.getfixturevalue("redis_server").url} if frontier == "redis" else {}
    settings |= {"JOBDIR": "job"} if frontier == "disk" else {}
    run = project.write(site, SPIDER).crawl(BEANS_FRONTIER=frontier, **settings)
    assert sorted(item["name"] for item in run.items) == ["a", "b", "c", "d", "plain"]
