import re
from itertools import islice
from random import Random

import pytest

from scrapy_beans.errors import DeclarationError
from scrapy_beans.routing import Router, expand_ranges, timed_regex

PIECES = [*"{}/?&=#:.%*[]()\\+-@ 茶\n\ud800", "{a}", "{b}", r"{c:\d+}", "{d:.*}", "{e:", "..", "%2F", "%B2", "%7B"]
PIECES += ["xn--", "{1..3}", "{0}", "9" * 30, "a", "(?i)", "(?P<a>x)", "{9999999999}"]
REGEX_SYNTAX = r"""a É ß . ^ $ | * + ? *? {1,2} {e} \w \W \s \S \d \b (a|b) (\w) \1 [^\W\d] [\s\S] [^a]
(?i:é) (?i:ss) (?a:\w) (?s:.) (?m:^) (?=a) (?<!b) [a-c] \Z (?>a+) (?P<n>b)?"""
REGEX_PIECES = REGEX_SYNTAX.split()


def scramble(random, pieces, most):
    return "".join(random.choices(pieces, k=random.randint(1, most)))


def test_any_template_is_refused_or_routes_any_url():
    random, accepted = Random(1), 0
    for _ in range(3000):
        start = random.choice(["/", "https://", "https://a/"])
        source = start + scramble(random, PIECES, 6)
        try:
            router = Router([(source, 1)])
        except DeclarationError:
            continue
        accepted += 1
        template = router.routes[0][0]
        for url in (source, start + scramble(random, PIECES, 9), "https://a/1"):
            assert bool(router.match(url, "gbk")) == (template.match(url, "gbk") is not None), (source, url)
            assert router.nearest(url) is template
    assert accepted > 500


def test_any_range_is_refused_or_gives_distinct_urls():
    random, expanded = Random(2), 0
    for _ in range(3000):
        source = "/{" + scramble(random, ["..", "..", "1", "07", "-", "9" * 40, "0", "}{", " ", "٣", "."], 6) + "}"
        try:
            urls = list(islice(expand_ranges(source), 20))
        except DeclarationError:
            continue
        assert len(set(urls)) == len(urls) > 0, source
        expanded += len(urls) > 1
    assert expanded > 10


def test_a_timed_regex_finds_what_python_finds():
    random = Random(3)
    for _ in range(1500):
        try:
            pattern = re.compile(scramble(random, REGEX_PIECES, 5), random.choice([0, re.I, re.M | re.S]))
        except re.error:
            continue
        timed = timed_regex.interruptible(pattern)
        for _ in range(5):
            text = scramble(random, [*"aabAéÉß 1²٣_\n\x1c\u0301茶", "ss", "{e}"], 8)
            assert timed.findall(text) == pattern.findall(text), (pattern, text)


@pytest.mark.parametrize("template", ["/p/{id:(a|aa)+}", re.compile("/p/(a|aa)+$")])
def test_a_runaway_regex_costs_one_url_and_warns(template, monkeypatch, caplog):
    monkeypatch.setattr(timed_regex, "URL_SECONDS", 0.02)
    router = Router([(template, "product")])
    assert router.match(f"https://shop.example/p/{'a' * 80}!") == []
    assert "is taken not to fit" in caplog.text
    assert router.match("https://shop.example/p/aaa")[0].target == "product"
