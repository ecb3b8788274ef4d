import random

import pytest
from ada_url import join_url

from scrapy_beans import Image, Link
from scrapy_beans.parsing.html.links import absolute
from tests.support.beans import read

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


@pytest.mark.parametrize(
    ("srcset", "largest"),
    [
        ("/a.jpg 400w, /b.jpg 900w, /c.jpg 600w", "/b.jpg"),
        ("/a.jpg, /b.jpg 1.5x", "/b.jpg"),
        ("/a.jpg 0.5x,/b.jpg", "/b.jpg"),
        ("/w_90,h_90/a.jpg\n90w,\n/w_1000,h_9/b.jpg\t1000w 9h", "/w_1000,h_9/b.jpg"),
        ("data:image/gif;base64,R0lG 2000w, /a.jpg 9w", "/a.jpg"),
        ("/a,b.jpg", "/a,b.jpg"),
    ],
)
def test_a_srcset_gives_its_largest_picture(srcset, largest):
    page = f'<img srcset="{srcset}" data-lazy="{srcset}">'
    fields = Image("img"), Image("img", "data-lazy"), Link("img", "srcset"), Link(xpath="//img/@srcset")
    assert {read(str, field, page) for field in fields} == {"https://shop.example" + largest}


@pytest.mark.parametrize(
    "attributes",
    [
        "src=/blank.gif data-src=/mug.jpg",
        "src='data:image/gif;base64,R0lG' data-lazy-src=/mug.jpg",
        "src='data:image/gif;base64,R0lG' data-srcset='/mug.jpg 2x'",
        "src=/mug.jpg data-original=true srcset='/big.jpg 2x'",
    ],
)
def test_an_image_is_its_own_picture_and_not_a_placeholder_or_the_next_one(attributes):
    assert read(str, Image("img"), f"<img {attributes}><img src=/logo.png>") == "https://shop.example/mug.jpg"


def test_named_attributes_are_read_as_they_are():
    page = "<img src=/blank.gif data-src=17>"
    assert read(str, Image("img", "src"), page) == "https://shop.example/blank.gif"
    assert read(str, Image("img", "data-src"), page) == "https://shop.example/p/17"
