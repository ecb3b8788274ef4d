import random

import pytest
from ada_url import join_url

from scrapy_beans.extraction.html.links import absolute

BASE = "https://shop.example/c/tea?page=1#top"


@pytest.mark.parametrize(
    ("href", "url"),
    [
        ("/p/1?a=b#c", "https://shop.example/p/1?a=b#c"),
        (" ../p/\n1 ", "https://shop.example/p/1"),
        ("/a/.", "https://shop.example/a/"),
        ("https://a.example/a/%2e?b", "https://a.example/a/?b"),
        ("?page=2", "https://shop.example/c/tea?page=2"),
        ("//CDN.example:443", "https://cdn.example/"),
        ("\\p\\茶 x", "https://shop.example/p/%E8%8C%B6%20x"),
        *[(href, None) for href in ("", " ", "#a", " JavaScript:go()", "mailto:a@b", "ftp://a/", "http://[", "//a:x")],
    ],
)
def test_links_resolve_as_in_a_browser(href, url):
    assert absolute(BASE, href) == url


def test_without_a_base_only_whole_urls_resolve():
    assert [absolute("", href) for href in ("/a", "a", "HTTP://a.example")] == [None, None, "http://a.example/"]


def test_shortcuts_agree_with_the_url_standard():
    chance = random.Random(1)
    pieces = [*"//..aZ09?#%&=:@;'\\ -_~^|é", "%2e", "%2E", "xn--", "0x", ":80"]
    for _ in range(20_000):
        href = chance.choice(["/", "http://", "https://a.b"]) + "".join(chance.choices(pieces, k=chance.randrange(7)))
        try:
            expected = join_url(BASE, href)
        except ValueError:
            expected = None
        assert absolute(BASE, href) == expected, href
