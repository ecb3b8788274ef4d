import gzip
import tracemalloc

import pytest

from scrapy_beans.errors import ReadError
from scrapy_beans.starts.sitemap import SitemapEntry, sitemap_entries

TEA, MUG = "https://shop.example/p/thé?a=1&region=eu", "https://shop.example/p/mug"
ESCAPED = TEA.replace("&", "&amp;")
XML = f"""<?xml version="1.0" encoding="UTF-8"?>
<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">
<url><loc>{ESCAPED}</loc><lastmod>2024-05-01</lastmod></url>
<url><image:image><image:loc>https://shop.example/m.jpg</image:loc></image:image><loc>{MUG}</loc></url>
</urlset>
"""


def urlset(count):
    return f"<urlset>{''.join(f'<url><loc>{MUG}{n}</loc></url>' for n in range(count))}</urlset>".encode()


def urls(body, *led_here):
    return [entry.url for entry in sitemap_entries(body.encode() if isinstance(body, str) else body, led_here)]


def test_an_entry_has_its_line_and_date():
    assert list(sitemap_entries(XML.encode())) == [SitemapEntry(3, TEA, False, "2024-05-01"), SitemapEntry(4, MUG)]


FORMS = {
    "gzip": gzip.compress(XML.encode()),
    "bom": XML.encode("utf-8-sig"),
    "utf-16": XML.replace("UTF-8", "UTF-16").encode("utf-16"),
    "utf-16 in name only": XML.replace("UTF-8", "UTF-16"),
    "latin-1": XML.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
    "warning first": "\n<br><b>Warning</b>: x < y\n" + XML,
    "comment first": XML.replace("<urlset ", "<!-- a <feed > -->\n<urlset "),
    "text after": XML + "Cached in 0.1 s <br>",
    "bare ampersand": XML.replace("&amp;", "&"),
    "numeric reference": XML.replace("&amp;", "&#038;").replace("é", "&#xE9;"),
    "cdata": XML.replace(ESCAPED, f"\n  <![CDATA[{TEA}]]>\n"),
    "control character": XML.replace("m.jpg", "m\x0b&nbsp;.jpg"),
    "prefix": f"<s:urlset><s:url><s:loc>{TEA}</s:loc></s:url><s:url><s:loc>{MUG}</s:loc></s:url></s:urlset>",
    "rss": f"<rss><channel><link/><item><link>{TEA}</link></item><item><link>{MUG}</link></item></channel></rss>",
    "atom": f'<feed><entry><link rel="edit" href="/e"/><link href="{TEA}"/></entry>'
    f'<entry><link href="{MUG}"/></entry></feed>',
    "text": f"# pages\r\n {TEA} \r\n\r\n{MUG}",
    "text with old line ends": f"{TEA}\r{MUG}\r",
    "gzip text": gzip.compress(f"{TEA}\n{MUG}\n".encode("utf-8-sig")),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_urls(form):
    assert urls(FORMS[form]) == [TEA, MUG]


def test_robots_txt_and_an_index_list_sitemaps():
    robots = (
        b"User-agent: *\nDisallow: /x\n# Sitemap: /old.xml\nSITEMAP : https://a.example/s.xml # all\nsitemap:/t.xml"
    )
    assert list(sitemap_entries(robots, ["https://a.example/robots.txt"])) == [
        SitemapEntry(4, "https://a.example/s.xml", True),
        SitemapEntry(5, "/t.xml", True),
    ]
    index = b"<sitemapindex><sitemap><loc>/s.xml</loc></sitemap></sitemapindex>"
    assert list(sitemap_entries(index)) == [SitemapEntry(1, "/s.xml", True)]


def test_a_sitemap_may_have_no_entries():
    assert urls("<urlset/>") == urls("<urlset>\n</urlset>") == []


FAULTS = {
    "it is empty": b" \n",
    "it is no sitemap: it begins with '<html>": f"<html>\n{MUG}\n</html>",
    "it is no sitemap: it begins with 'Not found": "Not found",
    "it ends before its </urlset>": XML.replace("</urlset>", ""),
    r"its XML is broken at line 4 \(mismatched tag": XML.replace("</image:image>", ""),
    "its XML is broken at line 7": XML + "\n" + XML,
    "it declares XML entities": '<!DOCTYPE u [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><urlset><url><loc>&b;</loc></url>',
    "the gzip file is cut short": gzip.compress(XML.encode())[:-30],
    "over 2 MiB with no entry": gzip.compress(b"<urlset>" + b"<a>" * (1 << 20)),
    "goes on for over 2 MiB": gzip.compress(MUG.encode() + b"a" * (3 << 20)),
    "unpacks to more than the limit of 64 MiB": gzip.compress(MUG.encode() + b"a" * (1 << 16) + b"\n") * 1025,
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_file_that_cannot_be_read_whole_says_why(message):
    with pytest.raises(ReadError, match=message):
        urls(FAULTS[message])


def test_robots_txt_must_name_a_sitemap():
    with pytest.raises(ReadError, match="no Sitemap: line"):
        urls("User-agent: *", "https://shop.example/robots.txt")


def test_the_entries_before_a_fault_are_given():
    entries = sitemap_entries(XML.replace("</image:image>", "").encode())
    assert next(entries).url == TEA
    with pytest.raises(ReadError):
        next(entries)


def test_no_entry_is_lost_between_pieces_and_none_is_kept():
    body = gzip.compress(urlset(50_000))
    tracemalloc.start()
    try:
        count = sum(entry.url == f"{MUG}{n}" for n, entry in enumerate(sitemap_entries(body)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count == 50_000
    assert peak < 2_000_000
