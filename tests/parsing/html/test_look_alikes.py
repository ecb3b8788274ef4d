"""Markup that only looks like a feed or a picture's URL, and the real thing in an odd place."""

import pytest

from scrapy_beans import Bean, Image, Link, Text, extract


class Titled(Bean):
    title: str = Text("h1, item title")


@pytest.mark.parametrize(
    "rest", ['<?xml version="1.0"?><svg><g/></svg>', "<feed><p>x</p></feed>", '<?xml encoding="utf-8" ?><p>x</p>']
)
def test_html_with_xml_in_it_stays_html(rest):
    assert extract(Titled, f"<h1>Hi</h1>{rest}").title == "Hi"


@pytest.mark.parametrize(("label", "title"), [("windows-1251", "да"), ("iso-8859-2", "żą")])
def test_a_feed_after_a_warning_keeps_its_encoding(label, title):
    feed = f'<?xml version="1.0" encoding="{label}"?>\n<rss><item><title>{title}</title></item></rss>'
    assert extract(Titled, f"<br />\n<b>Warning</b>: x<br />\n{feed}".encode(label)).title == title


@pytest.mark.parametrize(
    ("field", "attributes", "path"),
    [
        (Image("img"), "src=/p.jpg data-src='{{item.url}}'", "p.jpg"),
        (Image("img"), "src=/p.jpg data-original=1.5", "p.jpg"),
        (Image("img"), "srcset='my pic.jpg 100w, my 900x600 pic.jpg 200w'", "my%20900x600%20pic.jpg"),
        (Link(xpath="string(//img/@srcset)"), "srcset='a.jpg 1x, b.jpg 2x'", "b.jpg"),
    ],
)
def test_a_picture_has_its_own_url(field, attributes, path):
    class Picture(Bean):
        url: str = field

    assert extract(Picture, f"<img {attributes}>", url="https://a.example/").url == f"https://a.example/{path}"
