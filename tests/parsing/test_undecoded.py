"""A page in UTF-8 goes to the parser as it is. That must give what its decoded text gives."""

import random
from codecs import BOM_UTF8

import pytest

from scrapy_beans import Bean, Link, Page, Text, extract
from scrapy_beans.errors import ReadError
from scrapy_beans.parsing import encoding

STARTS = [b"<!DOCTYPE html>", b"\n<!-- \xc3\xa9 --><HTML lang=fr>", b"<?xml version='1.0'?><html>", b"<body>"] * 3
STARTS += [BOM_UTF8 + b"<html>", b"\xc2\xa0<html>", b"<html\xd7\x90>", b"<rss>", b'{"a": "', b"<p>", b""]
PIECES = [each.encode() for each in ("é", "茶", "😀", "\ufffd", "\0", "\r\n", "<p>", "</x>", "<meta charset=gbk>")]
PIECES += [b"<meta charset=utf-16>", b"<meta charset=odd>", b"\x1b$B"]
BROKEN = [b"\xc3", b"\xa9", b"\xc3</x>\xa9", b"\xed\xa0\x80", b"\xf0\x9f\x98"]
TYPES = ["text/html", "text/html; charset=utf-8", "text/html; charset=latin-1", "application/xml", "application/json"]
TYPES += ["text/html; charset=odd", "text/html; charset=UTF8", "text/html; charset=utf-7"]


def reading(page):
    try:
        return page._document.is_xml, page._document.root.html, page._is_markup, page._url_encoding, page._lang
    except ReadError as error:
        return str(error)


def test_bytes_read_as_their_text_does():
    chance, undecoded = random.Random(0), 0
    for _ in range(600):
        pieces = chance.choices(PIECES, k=6) + chance.choices(BROKEN, k=chance.random() < 0.3)
        chance.shuffle(pieces)
        body = chance.choice(STARTS) + b"".join(pieces)
        options = {
            "headers": {"Content-Type": chance.choice(TYPES)},
            "encoding": chance.choice([None, None, "utf-8", "gbk"]),
        }
        page, decoded = Page(body, **options), Page(body, **options)
        decoded._utf8 = None
        assert reading(page) == reading(decoded), body
        if page._utf8:
            undecoded += 1
            assert page._utf8 == decoded.text.encode()
    assert 100 < undecoded < 500


@pytest.mark.parametrize("piece", [4, 5, 100, 8192])
def test_the_check_of_utf8_agrees_with_the_codec_wherever_its_pieces_end(monkeypatch, piece):
    monkeypatch.setattr(encoding, "_PIECE", piece)
    chance, valid = random.Random(0), 0
    sound = [*PIECES, b" ", b" ", b"a" * 70, b"\x1b$B", "\U0010ffff\uffff".encode()]
    broken = [*BROKEN, b"\xc0\x80", b"\xe0\x80\x80", b"\xf4\x90\x80\x80", b"\xe2\x82", b"\xff"]
    for _ in range(2000):
        parts = chance.choices(sound, k=chance.randrange(20)) + chance.choices(broken, k=chance.random() < 0.5)
        chance.shuffle(parts)
        body = b"<html>" + b"".join(parts)
        is_valid = body.decode(errors="ignore").encode() == body
        assert encoding.reads_as_utf8(body, "text/html; charset=utf-8", None, None) == is_valid, body
        valid += is_valid
    assert 800 < valid < 1200


def test_a_page_in_utf8_is_never_decoded():
    class Tea(Bean):
        name: str = Text("h1")
        price: float = Text("b")
        more: str = Link("a")

    page = Page("<html lang=de><h1>Grüner</h1><b>1,5</b><a href='?q=ü'>".encode(), "https://shop.example/")
    assert extract(Tea, page) == Tea(name="Grüner", price=1.5, more="https://shop.example/?q=%C3%BC")
    assert "_text_and_codec" not in vars(page)


@pytest.mark.parametrize(
    ("markup", "fault"),
    [
        ("<div>à" * 40_000, "deep"),
        ("<p " + " ".join(f"a{number // 200}à{number % 200}" for number in range(20_000)) + ">", "attributes"),
        ("".join(f"<p><font color=à{number}>à" for number in range(3000)), "formatting"),
    ],
    ids=["depth", "attributes", "formatting"],
)
def test_the_limits_hold_for_a_page_that_is_not_decoded(markup, fault):
    page = Page(f"<html>{markup}".encode())
    assert page._utf8
    assert fault in reading(page)
