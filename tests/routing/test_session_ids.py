"""A session id in a path is no part of the page."""

import re

import pytest

from scrapy_beans import Bean, Param, extract
from scrapy_beans.routing import Router, compile_template
from tests.support.site import redirect


@pytest.mark.parametrize(
    "template", ["/p/{sku}", "/p/{sku:.+}", "/p/{sku};jsessionid=0", re.compile("/p/(?P<sku>[^?]+)")]
)
@pytest.mark.parametrize(
    ("path", "sku"),
    [
        ("/p/k1;jsessionid=AB12.n1", "k1"),
        ("/p/k1;JSESSIONID=AB12!-17?page=2", "k1"),
        ("/p/k1/;jsessionid=", "k1"),
        ("/p;PHPSESSID=ab12/k1", "k1"),
        ("/(S(lit3py55t21z5v55vlm25s55))/p/k1", "k1"),
        ("/p/k1;colour=red;jsessionid=AB12;size=2", "k1;colour=red;size=2"),
        ("/p/k1;sid=7", "k1;sid=7"),
        ("/p/k1%3Bjsessionid=AB12", "k1;jsessionid=AB12"),
    ],
)
def test_a_param_has_no_session_id(template, path, sku):
    class Product(Bean, url=template):
        sku: str = Param()

    assert extract(Product, "<p>", url=f"https://shop.example{path}").sku == sku


def test_the_query_keeps_its_text():
    assert compile_template("/go?to={to}").match("http://h/go?to=/a;jsessionid=1") == {"to": "/a;jsessionid=1"}


def test_a_regex_sees_a_session_id_only_if_it_names_one():
    url = "http://h/p;jsessionid=1234"
    assert compile_template(re.compile(r"\d{4}")).match(url) is None
    assert compile_template(re.compile(r";jsessionid=(?P<id>\d+)")).match(url) == {"id": "1234"}


def test_a_template_sees_a_session_id_if_it_has_a_parameter_for_it():
    router = Router([("/p/{sku}", "plain"), ("/p/{sku};jsessionid={id}", "with id")])
    found = [router.match(url) for url in ("http://h/p/k1;jsessionid=AB12?x=1", "http://h/p/k1")]
    assert [(match.target, match.params) for (match,) in found] == [
        ("with id", {"sku": "k1", "id": "AB12"}),
        ("plain", {"sku": "k1"}),
    ]


SPIDER = """
class Product(Bean, url="/p/{sku}"):
    sku: str = Param()
class Listing(Bean, url="/list", emit=False):
    links: list[str] = Link("a", follow=True)
class S(BeanSpider):
    name, beans, start_urls = "s", [Listing, Product], [SITE + "/list", SITE + "/list;jsessionid=OLD"]
"""


def test_a_page_is_fetched_once_and_with_its_session_id(serve, project):
    links = ["/p/a;jsessionid=1", "/p/a;jsessionid=2", "/p/a", "/p/a;v=2", "/p/b;jsessionid=1", "/list;jsessionid=2"]
    pages = {
        "/list": redirect("/list;jsessionid=1"),
        "/list;jsessionid=1": "".join(f'<a href="{link}">x</a>' for link in links),
        "/p/b;jsessionid=1": redirect("/p/b"),
    }
    site = serve(lambda hit: pages.get(hit.path, "<p>product"))
    run = project.write(site, SPIDER).crawl()
    assert sorted(item["sku"] for item in run.items) == ["a", "a;v=2", "b"]
    assert sorted(site.paths()) == sorted([*pages, "/p/a;jsessionid=1", "/p/a;v=2", "/p/b"])
