import pytest

from scrapy_beans import Bean, Text, extract
from scrapy_beans.parsing.html import compile_css, parse_document, parse_fragment
from scrapy_beans.parsing.page import Rendered


def first(html, css="#x"):
    document = parse_document(html)
    return document, compile_css(css).first(document, None)


@pytest.mark.parametrize(
    ("html", "text", "own"),
    [
        ("<p id=x> a \n b&nbsp;c&shy;d&nbsp;", "a b cd", "a b cd"),
        ("<p id=x>a<b>b</b>c<br>d<!-- no -->e", "abc de", "ac de"),
        ("<div id=x>a<p>b</p><p>c</p>d<script>no</script><style>no</style>", "a b c d", "ad"),
        ("<div id=x>a  b<pre>c\n  d</pre>e  f", "a b c\n  d e f", "a be f"),
        ("<pre><code id=x>a\n  b</code></pre>", "a\n  b", "a\n  b"),
        ("<script id=x> a  =\n'<b>' </script>", "a  =\n'<b>'", "a  =\n'<b>'"),
        ("<select id=x><option>a<option>b</select>", "a b", ""),
        ("<p id=x><!-- no -->", "", ""),
        pytest.param("<p id=x>" + "<span>" * 3000 + "deep", "deep", "", id="deep"),
    ],
)
def test_text_is_what_a_reader_sees(html, text, own):
    document, node = first(html)
    assert (document.text(node), document.text(node, False)) == (text, own)


def test_html_and_attributes():
    document, node = first("<p id=x hidden title='a&amp;b'> <b>1</b> </p>")
    assert document.html(node, False) == "<b>1</b>"
    assert document.html(node, True) == '<p id="x" hidden="" title="a&amp;b"> <b>1</b> </p>'
    assert [document.attribute(node, name) for name in ("title", "hidden", "class")] == ["a&b", "", None]


def test_a_fragments_root_is_the_fragment():
    fragment = parse_fragment("a <b>1</b>")
    assert (fragment.text(fragment.root), fragment.html(fragment.root, True)) == ("a 1", "a <b>1</b>")


def test_head_is_read_past_a_bom():
    document, title = first("\ufeff<html lang=de><base target=x><base href=' /b/ '><title>t</title>", "head > title")
    assert (document.lang, document.base_href, document.text(title)) == ("de", "/b/", "t")
    assert (parse_document("").lang, parse_document("").base_href) == (None, None)


def test_only_classic_inline_scripts_are_listed():
    kinds = ["", "src=a.js", "type=module", "type=' Text/JavaScript'", "type=application/json", "type", "language=vbs"]
    page = "".join(f"<script {kind}>{number}</script>" for number, kind in enumerate(kinds))
    assert parse_document(page + "<p><noscript><script>7</script></noscript>").scripts == ["0", "3", "5"]


def test_xhtml_is_read_as_html():
    assert parse_document('<?xml version="1.0"?><html lang="fr"></html>').lang == "fr"


class Heading(Bean):
    text: str = Text("html > body > h1")
    title: str = Text("head > title")


@pytest.mark.parametrize(
    ("start", "middle", "text"),
    [(b"", b"", "茶 a"), (b"\xef\xbb\xbf", b"", "茶 a"), (b"", b"\xff", "茶\ufffd a")],
)
def test_utf8_reads_the_same_whether_or_not_the_parser_gets_the_bytes(start, middle, text):
    body = start + "<meta charset=utf-8><title>绿茶红茶白茶黑茶</title><h1>茶".encode() + middle + b"\n\xc2\xa0 a</h1>"
    assert extract(Heading, body) == extract(Heading, Rendered(body)) == Heading(text=text, title="绿茶红茶白茶黑茶")


@pytest.mark.parametrize("depth", [1, 31, 32, 33, 100])
def test_a_pre_keeps_white_space_however_far_above_it_is(depth):
    class Code(Bean):
        text: str = Text("code")

    nest = "<span>" * depth + "<code>a  b"
    assert [extract(Code, outside + nest).text for outside in ("<pre>", "<pre></pre>", "")] == ["a  b", "a b", "a b"]


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<pre id=x>\n\n  a\n b\n</pre>", "  a\n b"),
        ("<pre id=x><code>  <b>a</b>\n b</code></pre>", "  a\n b"),
        ("<div id=x>\n <pre>  a</pre> b </div>", "  a b"),
        ("<pre>a\n<span id=x>  b</span></pre>", "  b"),
        ("<pre>Name:<b id=x> Bob </b></pre>", "Bob"),
        ("<div id=x><textarea> </textarea><pre> </pre> a</div>", "a"),
        ("<div id=x><pre> </pre> a</div>", "a"),
        ("<title id=x> a </title>", "a"),
        ("<pre id=x> \n </pre>", ""),
    ],
)
def test_preformatted_text_keeps_the_indent_of_its_first_line(html, text):
    document, node = first(html)
    assert document.text(node) == text
