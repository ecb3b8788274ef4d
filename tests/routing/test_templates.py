import re

import pytest

from scrapy_beans.errors import DeclarationError
from scrapy_beans.routing import compile_template, keep_query, query_params


@pytest.mark.parametrize(
    ("template", "url", "params"),
    [
        ("https://a.example/p/{sku}", "HTTP://me@A.Example.:80/%70/k1/?x=1#top", {"sku": "k1"}),
        ("https://a.example/p/{sku}", "https://a.example:8443/p/k1", None),
        ("https://a.example/p/{sku}", "ftp://a.example/p/k1", None),
        ("https://a.example/p/{sku}", "https://a.example@b.example/p/k1", None),
        ("https://a.example", "https://a.example/", {}),
        ("/p/{sku}", "https://a.example/p/", None),
        ("/p/{sku}", "https://a.example/P/1", None),
        ("/p/{sku}", "https://a.example/p/a/b", None),
        ("/p/{sku}", "https://a.example/p/a%2fb+c%20%2541%0A", {"sku": "a/b+c %41\n"}),
        ("/a/b", "https://a.example/a%2Fb", None),
        ("/a.b(c)*", "https://a.example/a.b%28c%29*", {}),
        ("/a.b", "https://a.example/axb", None),
        ("/茶/{name}", "https://a.example/%E8%8C%B6/%e7%bb%bf", {"name": "绿"}),
        ("/%B2%E8/{name}", "https://a.example/%b2%e8/%c2%cc%b2%e8", {"name": "%C2%CC%B2%E8"}),
        ("/{slug}-{id}.html", "https://a.example/green-tea-42.html", {"slug": "green-tea", "id": "42"}),
        (r"/{year:^\d{4}$}/{x:[^/}]+}", "https://a.example/2024/b", {"year": "2024", "x": "b"}),
        ("/{x:(?i)(en)|fr}/{y}", "https://a.example/EN/b", {"x": "EN", "y": "b"}),
        ("/f/{rest:.+}", "https://a.example/f/a/b/", {"rest": "a/b"}),
        ("/f/{rest:.*}", "https://a.example/f", {"rest": ""}),
        ("/s?q={q}&in=new+books", "https://a.example/s?in=new%20books&z&q=a+b%2B/c", {"q": "a b+/c"}),
        ("/s?q={q}", "https://a.example/s?q=", None),
        (r"/s?n={n:\d+}", "https://a.example/s?n=x&n=2", {"n": "2"}),
        ("/s?print", "https://a.example/s", None),
        ("https://{city}.a.example/", "https://Rome.a.example/", {"city": "rome"}),
        ("https://{city}.a.example/", "https://x.rome.a.example/", None),
        ("https://{host}/p", "https://x.a.example/p", {"host": "x.a.example"}),
        ("http://[::1]:{port}/", "http://[::1]:81/", {"port": "81"}),
        ("https://Bücher.example/", "https://xn--bcher-kva.example/", {}),
        ("https://xn--bcher-kva.example/", "https://BÜCHER.example/", {}),
        (re.compile(r"^https://a\.example/p/(?P<n>\w+)$"), "http://A.example:80/p/caf%C3%A9/#x", {"n": "café"}),
        (re.compile(r"/%E8%8C%B6/(?P<n>[^/]+)/$"), "http://a.example/茶/a+%2Fb", {"n": "a+/b"}),
        (re.compile(r"q=(?P<q>[^&]+)(?P<more>&z)?"), "http://a.example/?q=a+b%26c", {"q": "a b&c"}),
        ("*", "https://a.example/x", {}),
    ],
)
def test_matching(template, url, params):
    assert compile_template(template).match(url) == params


def test_names():
    template = compile_template("https://{shop}.example/{a}?id={b}&kind=x")
    assert (template.names, template.query_names) == ({"shop", "a", "b"}, {"id", "kind"})


def test_an_encoding_reads_escapes_that_are_not_utf8():
    url = "https://a.example/%B2%E8?q=%C2%CC%B2%E8&u=%E8%8C%B6"
    assert compile_template("/{name}").match(url, "gbk") == {"name": "茶"}
    assert query_params(url, "gbk") == {"q": "绿茶", "u": "茶"}
    assert query_params(url) == {"q": "%C2%CC%B2%E8", "u": "茶"}


def test_many_separators_do_not_backtrack_for_ever():
    assert compile_template(r"/{a}-{b}-{c}-{d}-{e}-{n:\d+}.html").match("http://a/" + "-" * 20_000) is None


@pytest.mark.parametrize(
    ("template", "advice"),
    [
        ("a.example/p", "must start with"),
        ("", "must start with"),
        ("/p/{sku", "with no }"),
        ("/p/sku}", "with no {"),
        ("/p/{}", "not a parameter"),
        ("/p/{1..3}", "not a parameter"),
        ("/{a}/{a}", "twice"),
        ("/{a}{b}", "where {b} starts"),
        ("/{a:(}", "bad regex"),
        (r"/{a:(x)\1}", "by number"),
        ("/s?{name}=1", "query name"),
        ("/#p{sku}", "does not look"),
        ("https://a.example:x/", "host or port"),
        ("https://*.a.example/", "Use a parameter"),
        (7, "not a URL template"),
    ],
)
def test_a_bad_template_is_quoted_with_advice(template, advice):
    with pytest.raises(DeclarationError, match=re.escape(advice)) as caught:
        compile_template(template)
    assert str(template) in str(caught.value)


def test_query_params_keep_blanks_and_the_first_of_repeats():
    assert query_params("http://a/?a=1&a=2&b&c=x+y=z#d=1") == {"a": "1", "b": "", "c": "x y=z"}


def test_keep_query_leaves_what_it_keeps_as_written():
    assert keep_query("http://a/p?utm=1&%69d=%b2+x&z&id#f?z=1", {"id"}) == "http://a/p?%69d=%b2+x&id#f?z=1"
    assert keep_query("http://a/p?utm=1", ()) == "http://a/p"
