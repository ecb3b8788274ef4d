import pytest

from scrapy_beans import Login
from scrapy_beans.errors import DeclarationError
from tests.support.site import redirect

SPIDER = """
class Page(Bean, url="/p/{n}", %s):
    title: str = Ajax("/p/api/1", Text("h1"))
class S(BeanSpider):
    name, beans = "s", [Page]
    async def start(self):
        yield scrapy.Request(SITE + %s)
"""
ANSWERS = {
    "/a": redirect("/b", **{"Set-Cookie": "SID=root; Path=/"}),
    "/b": redirect("/c", **{"Set-Cookie": "SID=shop; Path=/p"}),
    "/c": redirect("/p/1", **{"Set-Cookie": "flag; Path=/"}),
}


@pytest.mark.parametrize(
    ("option", "start", "sent"),
    [
        ('cookies={"cur": "EUR"}', '"/a"', "SID=shop; SID=root; flag; cur=EUR"),
        ("timeout=9", '"/a", cookies={"cur": "EUR"}', "SID=shop; SID=root; flag; cur=EUR"),
        ('cookies={"SID": "mine"}', '"/a"', "flag; SID=mine"),
        ('headers={"Cookie": "SID=1; SID=2"}', '"/a"', "flag; SID=1; SID=2"),
        ('headers={"Cookie": "a=1; a=2; b=1"}, cookies={"b": "2"}', '"/p/1"', "a=1; a=2; b=2"),
    ],
)
def test_cookies_of_one_name_are_all_sent(serve, project, option, start, sent):
    site = serve(lambda hit: ANSWERS.get(hit.path, "<h1>Mug</h1>"))
    project.write(site, SPIDER % (option, start)).crawl()
    assert [hit.headers["Cookie"] for hit in site.hits if hit.path.startswith("/p/")] == [sent, sent]


def test_a_beans_cookie_joins_every_cookie_header_of_the_request(serve, project):
    site = serve(lambda hit: "<h1>Mug</h1>")
    start = '"/p/1", headers={"Cookie": ["a=1", "a=2"]}, meta={"dont_merge_cookies": True}'
    project.write(site, SPIDER % ('cookies={"cur": "EUR"}', start)).crawl()
    assert site.hits[0].headers.get_all("Cookie") == ["a=1; a=2; cur=EUR"]


def test_a_login_refuses_two_values_for_one_cookie_and_shows_neither():
    with pytest.raises(DeclarationError, match="two values for 'a'") as refusal:
        Login("https://shop.example/", cookies="a=secret1; b=1; a=secret2")
    assert "secret" not in str(refusal.value)
    assert Login("https://shop.example/", cookies="a=1; a=1").cookies == {"a": "1"}
