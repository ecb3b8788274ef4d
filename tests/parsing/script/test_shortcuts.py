"""Reading a variable without the engine, without some of the scripts or from caches gives the same value."""

import json
import random
from decimal import Decimal

import pytest

from scrapy_beans.parsing.script import evaluate, variables
from scrapy_beans.parsing.script.sandbox.caching import SourceCache


@pytest.fixture
def no_worker(monkeypatch):
    monkeypatch.setattr(variables._WORKER, "ask", lambda job: pytest.fail("the worker was asked"))


@pytest.mark.parametrize(
    ("script", "name", "value"),
    [
        ('/* <![CDATA[ */\nvar cfg = {"u": "a\\/b"};\n/* ]]> */\n//# sourceURL=cfg-js', "cfg.u", "a/b"),
        (
            "window.cfg = {n: 1.50, s: 'it\\'s \"x\"', /* c */ l: [2.0,],}",
            "cfg",
            {"n": Decimal("1.5"), "s": 'it\'s "x"', "l": [2]},
        ),
        ("var other = 1\nconst cfg = 'k7'", "window.cfg", "k7"),
        ('var cfg = {"id": 1234567890123456789}', "cfg.id", 1234567890123456789),
        ("var cfg2 = $()", "cfg", None),
    ],
)
def test_an_untouched_literal_needs_no_worker(no_worker, script, name, value):
    assert evaluate(["for (;;) {}", script, "$(start)"], [name]) == {name: value}


@pytest.mark.parametrize(
    ("scripts", "value"),
    [
        (["var cfg = 1\n+ 2"], 3),
        (["var cfg = [5]\n[0]"], 5),
        (["var cfg = [,]"], [None]),
        (["var cfg = 010"], 8),
        (["var cfg = 1; var class = 2"], None),
        (["var cfg = 1 var b = 2"], None),
        (["// var cfg = 1"], None),
        (["let b = 1", "var cfg = 1; var b = 2"], None),
        (['var cfg = {"__proto__": {"a": 1}}'], {}),
        (["var cfg = 1", "window['cf' + 'g'] = 2"], 2),
        (["var cfg = 1", "var c = 'c'; window[c + 'fg'] = 2"], 2),
        (["var cfg = 1", "var key = ['cf', 'g'].join('')", "window[key] = 2"], 2),
        (["var cfg = 1; var key = 'cfg'", "window[key] = 2"], 2),
        (["var cfg = 1", "eval(unescape('%63fg = 2'))"], 2),
        (['var all = {"cfg": 2}', "Object.assign(window, all)"], 2),
        (["var cfg = {}, alias = cfg", "var again = alias", "again.n = 2"], {"n": 2}),
        (["var part = {}", "var cfg = {part}", "part.n = 2"], {"part": {"n": 2}}),
        (["var base = 1", "base++", "var cfg = base"], 2),
        (["var cfg = 1; function set() { cfg = 2 }", "set()"], 2),
        (["var cfg = 1; (function (w) { w.set = () => { cfg = 2 } })(this)", "(w => w.set())(window)"], 2),
        (["(function (w, k) { w[k] = 2 })(window, 'base')", "var cfg = base"], 2),
        (["(function (f) { f(self) })(function (g) { g.base = 2 })", "var cfg = window.base"], 2),
        (["Object.assign(window, {base: 2})", "var cfg = base"], 2),
        (['Object.assign(window, {"base": 2})', "var cfg = base"], 2),
        (['var all = {"base": 2}', "for (var k in all) window[k] = all[k]", "var cfg = base"], 2),
        (["top.base = 2", "var cfg = base"], 2),
        (["if (true) { function two() { return 2 } }", "var cfg = two()"], 2),
        (["var list = []", "list.push(2)", "var cfg = list"], [2]),
        (["String.prototype.trim = () => 2", "var cfg = 'x'.trim()"], 2),
        (["var cfg = 1", "\\u0063fg = 2"], 2),
        (["var cfg = 1", "window['\\x63fg'] = 2"], 2),
        (["var cfg = 1", "var k = 'fg'; window['c' + k] = 2"], 2),
        (["var cfg = 1", "var p = 'c', q = 'fg'; window[p + q] = 2"], 2),
        (["var cfg = 1", "window['CFG'.toLowerCase()] = 2"], 2),
        (["var cfg = 1", "Function(unescape('%63fg = 2'))()"], 2),
        (["var cfg = 1", "(0, eval)(unescape('%63fg = 2'))"], 2),
        (["Array.prototype['x'] = 2", "var cfg = [].x"], 2),
        (["(function (p) { p.trim = () => 2 })(String.prototype)", "var cfg = 'a'.trim()"], 2),
        (["Math.k = 1", "Math.k += 1", "var cfg = Math.k"], 2),
        (["var g = window", "var base = 1", "g.base = 2", "var cfg = base"], 2),
        (["var all = {base: 2}", "Object.assign(globalThis, all)", "var cfg = window.base"], 2),
        (["var list = []", "(function () { var {list} = window; list.push(2) })()", "var cfg = list"], [2]),
        (["var base = 2", "var cfg = eval('base')"], 2),
    ],
)
def test_every_script_that_affects_a_name_counts(scripts, value):
    assert evaluate(scripts, ["cfg"]) == {"cfg": value}


def test_scripts_that_share_no_global_with_a_name_are_not_run(monkeypatch):
    monkeypatch.setattr(variables, "PAGE_SECONDS", 5)
    endless = "(function () { var e = document; })(); for (;;) {}"
    assert evaluate([*[endless] * 20, "var e = 2", "var cfg = e + 1"], ["cfg"]) == {"cfg": 3}


def test_literals_read_as_they_do_in_the_engine():
    choose = random.Random(1).choice
    atoms = ["1.0", "-0", "1e3", "0.1e-6", "1.10", "'a\\\\'", "'\"'", '"\\ud83d"', "'\\x41'", "null", "NaN", ".5", "''"]
    keys = ["a", '"b"', "'2'", '"10"', '"01"', "null", "1"]

    def literal(depth):
        count, end = choose([0, 1, 2, 3]), choose(["", "", ",", " // c\n"])
        kind = choose(["atom", "array", "object"]) if depth else "atom"
        if kind == "array":
            return f"[{', '.join(literal(depth - 1) for _ in range(count))}{end}]"
        if kind == "object":
            return f"{{{', '.join(f'{choose(keys)}: {literal(depth - 1)}' for _ in range(count))}{end}}}"
        return choose(atoms)

    for _ in range(200):
        script = f"var cfg = {literal(2)};"
        direct, run = evaluate([script], ["cfg"]), evaluate([script, "cfg"], ["cfg"])
        assert json.dumps(direct, default=repr) == json.dumps(run, default=repr), script


STATEMENTS = [
    "var X = {p: 1, q: [{}]}",
    "X = [Y, Z]",
    "X.p = Y.p",
    "X.q = lostX()",
    "X = window.LibX || window.LibY || Z",
    "if (typeof LibZ == 'undefined') Y.p = 2",
    "try { X.p = lostY() } catch (e) { Z.r = 1 }",
    "function f() { X.p = 3; return Y }",
    "function g(o) { o.q = lostZ(); f() }",
    "g(X)",
    "f().p = lostX()",
    "(function () { var o = X.q.find(Boolean), n = o || Y; n.p = o.r = lostY() })()",
    "(function () { var o = X; function h() { o.p++ } window.f = () => h(); window.g = () => { h(); Y.r = 1 } })()",
    "(f(), g(Z))",
    "$(function () { Y.r = Z })",
    "Promise.resolve().then(f)",
    "var k = 'X', j = 'Y'; window[k || j] = Z.p",
]


def random_page(choose):
    def statement():
        return choose(STATEMENTS).translate({ord(letter): choose("abc") for letter in "XYZ"})

    start = "var a = {p: 0, q: [{}]}, b = {p: 0, q: [a.q]}, c = {p: 0, q: []}"
    return [start, *(";\n".join(statement() for _ in range(choose([1, 2, 3]))) for _ in range(choose([1, 2, 3])))]


def test_answers_depend_on_neither_the_hash_seed_nor_earlier_pages(monkeypatch):
    chance = random.Random(2)
    pages = [random_page(chance.choice) for _ in range(100)]

    def answers(seed):
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        variables._WORKER.stop()
        order = chance.sample(range(len(pages)), len(pages))
        return {at: repr(evaluate(pages[at], ["a", "b.p", "c"])) for at in order}

    first = answers("1")
    assert answers("2") == answers("3") == first
    assert {"stale" in answer for answer in first.values()} == {True, False}


def test_a_cache_keeps_the_latest_scripts_that_fit_its_size():
    studied = []
    cache = SourceCache(lambda source, *details: studied.append(source[0]) or (source, *details), characters=100_000)
    a, b, c, huge = "a" * 40_000, "b" * 40_000, "c" * 40_000, "h" * 60_000
    for source in (a, b, a, huge, huge, c, a, b):
        assert cache(source) == (source,)
    assert "".join(studied) == "abhhcb"
    assert cache(b, 1) == (b, 1)
