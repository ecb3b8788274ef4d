"""`Markdown`, checked against literal values and against what a CommonMark parser makes of its output."""

import random
from html import escape

import pytest
from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser

from scrapy_beans import Bean, ExtractionError, Json, Markdown, Nested, Text, extract
from tests.fields.test_text import read

render = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render


def markdown(html: str) -> str:
    return read(str, Markdown("article"), f"<article>{html}</article>")


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<h2>Tea<br>time</h2>a\n b<div>c<br> d<br><br>e<br></div><hr>", "## Tea time\n\na b\n\nc  \nd\n\ne\n\n---"),
        ("a<script>x</script><style>x</style><svg><text>x</text></svg><noscript>x</noscript><!--x-->", "a"),
        ("<b> a </b>b <i>c</i><em>d</em><b></b> <s>9</s>", "**a** b *cd* ~~9~~"),
        ("<b>Note:</b>this", "<strong>Note:</strong>this"),
        ("<b><p>a<p>b</b>", "**a**\n\n**b**"),
        ("10<sup>3</sup> H<sub>2</sub>O", "10<sup>3</sup> H<sub>2</sub>O"),
        ("<ul><li>a<ul><li>b</ul>c<li><p>d</ul>", "- a\n  - b\n\n  c\n- d"),
        ("<ul><li>a</li><ol><li>b</ol></ul>", "- a\n  1. b"),
        ("<ol start=9><li>a<li>b<p>c<li value=20>d</ol>", "9. a\n10. b\n\n    c\n20. d"),
        ("<ol reversed><li>a<li>b</ol>", "2. a\n1. b"),
        ("<blockquote><p>a<p>b</blockquote>c", "> a\n>\n> b\n\nc"),
        ("<dl><dt>a<dd><p>b<p>c</dl>", "a\n\nb\n\nc"),
        ("<math alttext='x^2'><mi>x</mi><mn>2</mn></math>", "`x^2`"),
        # Code
        ("<code>a*b`c</code> <code><a href=/f>f()</a></code>", "`` a*b`c `` [`f()`](https://shop.example/f)"),
        ("<pre><code class=language-py>  a*\n\n\n<b>b</b><br>c\n</code></pre>", "```py\n  a*\n\n\nb\nc\n```"),
        ("<pre>```\n&lt;a></pre>", "````\n```\n<a>\n````"),
        ("<div class=highlight-sh><div><pre><span class=linenos>1</span>ls</pre></div></div>", "```sh\nls\n```"),
        ("<table><td class=linenos><pre>1</pre><td><pre><button>Copy</button>ls</pre></table>", "```\nls\n```"),
        ("<ul><li><pre>a\n  b</pre></ul>", "- ```\n  a\n    b\n  ```"),
        ("<a href=/f><code>a]:b</code></a>", "[<code>a\\]:b</code>](https://shop.example/f)"),
        # Tables
        (
            "<table><caption>T<tr><th>a<th>b<tr><td>1|2<td>x<p>y</table>",
            "T\n\n| a | b |\n| --- | --- |\n| 1\\|2 | x<br>y |",
        ),
        ("<table><tr><th>a<td>1</table>", "|  |  |\n| --- | --- |\n| a | 1 |"),
        (
            "<table><tr><th colspan=2>a<th>b<tr><td rowspan=2>1<td>2<td>3<tr><td>4<td>5</table>",
            "| a |  | b |\n| --- | --- | --- |\n| 1 | 2 | 3 |\n| 1 | 4 | 5 |",
        ),
        ("<table><tr><td><h1>a</h1><td>b</table>", "# a\n\nb"),
        # Links and images
        ("<a href='c (1)'>a</a>", "[a](https://shop.example/a/c%20\\(1\\))"),
        (
            "<a href=#n>a</a> <a href=mailto:a@b.example>b</a>",
            "[a](https://shop.example/a/b#n) [b](mailto:a@b.example)",
        ),
        ("<a href='javascript:x()'>a</a> <a name=n>b</a><a href=/x></a>", "a b"),
        ("<a href=/x><h3>a</h3>b</a>", "### [a](https://shop.example/x)\n\n[b](https://shop.example/x)"),
        (
            "<img src=blank.gif data-src=/1.png alt='a]'><noscript><img src=/1.png></noscript>",
            "![a\\]](https://shop.example/1.png)",
        ),
        ("<img src='data:,'><noscript><img src=/1.png></noscript>", "![](https://shop.example/1.png)"),
        ("<picture><source srcset='/1.png 1x, /2.png 2x'><img></picture>", "![](https://shop.example/2.png)"),
        ("<noscript><img src=/1.png></noscript><img data-src=/1.png>", "![](https://shop.example/1.png)"),
        # Text
        ("<p>1. a<p># b<p>- c<p>*d* &lt;i> &amp;lt;", "1\\. a\n\n\\# b\n\n\\- c\n\n\\*d\\* \\<i> \\&lt;"),
        ("snake_case, R&amp;D, 1 < 2 - 3 + 4 = 5. #6", "snake_case, R&D, 1 < 2 - 3 + 4 = 5. #6"),
    ],
)
def test_what_is_written(html, expected):
    assert markdown(html) == expected


WORDS = [
    *'*_`[]()<>&#!|~\\-+=:."',
    " ",
    " ",
    "a",
    "b",
    "é",
    "1.",
    "2)",
    "amp;",
    "---",
    "```",
    "<b>",
    "\n",
    "\u2003",
    "€",
]
TAGS = ["b", "i", "s", "code", "span", "sup", "a href=/x", "p", "h2", "blockquote", "li", "ol", "pre"]


def random_html(chance: random.Random, depth: int) -> str:
    pieces = []
    for _ in range(chance.randint(1, 4)):
        roll = chance.random()
        if depth and roll < 0.45:
            tag = chance.choice(TAGS)
            pieces.append(f"<{tag}>{random_html(chance, depth - 1)}</{tag.split()[0]}>")
        elif depth and roll < 0.5:
            pieces.append(f"<table><tr><th>h<tr><td>{random_html(chance, depth - 1)}<td>z</table>")
        else:
            pieces.append("<br>" if roll > 0.9 else escape("".join(chance.choices(WORDS, k=chance.randint(1, 3)))))
    return "".join(pieces)


def characters(html: str) -> str:
    return "".join(LexborHTMLParser(html).text().split())


def test_the_text_of_a_page_never_turns_into_markup():
    for seed in range(300):
        html = f"<p>a</p>{random_html(random.Random(seed), 3)}"
        assert characters(render(markdown(html))) == characters(html), html


def test_the_selected_element_is_itself_written():
    assert read(list[str], Markdown("h2, pre code, li"), "<h2>a</h2><pre><code> b</code></pre><li>c") == [
        "## a",
        "```\n b\n```",
        "- c",
    ]


def test_drop_applies_to_a_section_and_to_no_other_field():
    class Section(Bean):
        body: str = Markdown(None, drop="sup, .ad")
        note: str = Text("sup")

    page = "<h2>A</h2>b<sup>1</sup><p class=ad>x</p>c<h2>B</h2>"
    assert read(Section, Nested("h2", until="h2"), page) == Section(body="## A\n\nb\n\nc", note="1")


@pytest.mark.parametrize(
    ("field", "page"),
    [
        (Json("$.html", Markdown(None, "i")), '{"html": "<a href=/x>a</a><i>x</i>"}'),
        (Markdown("description", "i"), "<rss><description><![CDATA[<a href=/x>a</a><i>x</i>]]></description></rss>"),
        (Markdown("content", "i"), '<feed><entry><content><a href="/x">a</a><i>x</i></content></entry></feed>'),
        (Markdown(xpath="//p/@title", drop="i"), '<p title="<a href=/x>a</a><i>x</i>">'),
    ],
)
def test_html_that_is_held_in_json_a_feed_or_an_attribute(field, page):
    assert read(str, field, page) == "[a](https://shop.example/x)"


def test_an_element_with_nothing_to_show_is_absent():
    assert read(str | None, Markdown("div"), "<div><ul><li> </ul><table><td><td></table><b></b></div>") is None


def test_a_relative_link_needs_the_url_of_the_page():
    class Post(Bean):
        body: str = Markdown("p")

    with pytest.raises(ExtractionError, match="Pass url="):
        extract(Post, "<p><a href=/x>a</a>")


def test_deep_nesting_keeps_its_text():
    assert markdown("<blockquote><div><b>" * 300 + "a") == "> " * 32 + "**a**"


def test_merged_cells_cannot_multiply_a_page_without_limit():
    with pytest.raises(ExtractionError, match="merged cells"):
        markdown(f"<table><tr><td rowspan=0>{'a' * 9000}<td>b{'<tr>' * 9000}</table>")
