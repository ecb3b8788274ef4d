import asyncio
import json
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from scrapy_beans import Bean, JsVar, Page, extract
from scrapy_beans.errors import DeclarationError, ExtractionError, ReadError
from scrapy_beans.parsing.html import parse_document
from scrapy_beans.parsing.script import check_name, evaluate, evaluate_async, variables


@pytest.mark.parametrize(
    ("scripts", "name", "value"),
    [
        (["let a = {n: 1.5, f() {}}", "window.b = [a, '茶']"], "b", [{"n": Decimal("1.5")}, "茶"]),
        (["var a = {b: {c: 0}}"], "window.a.b.c", 0),
        (["var a = {}"], "a.b.c", None),
        (["var a = []; function add() { if (typeof arguments[0] == 'number') a.push(1) } add(0)"], "a", [1]),
        (["var a = 0, go = (o => () => { if (typeof o == 'number') a = o })(1); go()"], "a", 1),
        (["var a = a || {}; a.n = 1"], "a", {"n": 1}),
        (["if (window.a) a.push(0)", "window.a = window.a || []; a.push(1)"], "a", [1]),
        (["if (typeof a === 'undefined') { var a = 1 }"], "a", 1),
        (["(function (w) { if (w.ran) return; w.ran = true; w.a = 1 })(window)"], "a", 1),
        (["var a = 0, debug; if (debug || typeof debug != 'undefined') a = 1"], "a", 0),
        (["var lib = {}", "var a = 0; if (window.lib && window.JSON) a = 1"], "a", 1),
        (["(function () { window.a = 1; if (window.jQuery) window.c = 2 })()"], "a", 1),
        (["var a = 1; if (window.jQuery) $('p').click(function () { a++ })"], "a", 1),
        (["var a = {p: 1}; var go = (function () { var o = {}; return () => { o.p = $() } })(); go()"], "a.p", 1),
        (["(function () { var o = window.a = {}; window.go = () => { o.p = 1 } })(); go()"], "a.p", 1),
        (["var a"], "other", None),
        (["var a = 1; top.a = 2; parent.a++; window.top.a++"], "a", 4),
        (["var parent = {n: 1}"], "parent.n", 1),
        (["var a = (console.log('x'), window.console.warn(1), 3)"], "a", 3),
        (["window.cfg = window.cfg || {}; cfg.n = 1"], "cfg", {"n": 1}),
        (
            ["var name = 'n'; let screen = 2; function fetch() { return 3 } a = [name, screen, fetch()]"],
            "a",
            ["n", 2, 3],
        ),
        (["var a = {max: 1.5e300}"], "a", {"max": Decimal("1.5e300")}),
        (["var a = 1e21"], "a", 10**21),
        (["var c = -1E21; var a = [c]"], "a", [-(10**21)]),
        (["var a = [1234567890123456789, 1e300]"], "a", [1234567890123456789, Decimal("1e300")]),
        (["var a = [{p: 0, q: 1}]; var c = a[0]; a.find(x => 1).p = $()"], "c.q", 1),
        (["var a = [{p: 0}]; a.find(x => 1).p = 2"], "a", [{"p": 2}]),
        (["var a = {id: 'x'}; document.getElementById(a.id).title = a"], "a", {"id": "x"}),
        (["var a = [2, 1]; $('p').text(a.slice().sort())"], "a", [2, 1]),
        (["$(start); var a = {n: 3};"], "a.n", 3),
        (["$(start)\nconst c = 2\nlet a = f(); function f() { return c }"], "a", 2),
        (["$(start), window.a = {}, a.b = 4"], "a.b", 4),
        (["var a = 0; document.title = 'x'; a = 39"], "a", 39),
        (["var a = []; function f() { $() }\nf();\nwindow.a.push(1)"], "a", [1]),
        (["var a = 1; return; a = 2"], "a", None),
        (["var a = ['1234567890123456789E0', 5n, 1 / 3]"], "a", ["1234567890123456789E0", 5, Decimal(repr(1 / 3))]),
        (["var a = 1\n++a\n<!-- x\nvar b"], "a", 2),
        (["'use strict'; var a = (function () { return this === undefined })()"], "a", True),
        (["function f() { f() } f(); var a = 1"], "a", 1),
        (["""var c = 'x={"k": "', a = 4, d = '"}'; $()"""], "a", 4),
        (["""var c = '茶'; $(); var a = {"k": "茶"}, d = 1"""], "a", {"k": "茶"}),
        (["var c = $(), a = 5"], "a", 5),
        (["var a = $(); a = 6"], "a", 6),
        (["var a = {}; a.c = $()", "var a = a || {}; a.b = 7"], "a.b", 7),
        (["(function () { window.a = [8]; $() })()"], "a", [8]),
        (["var a = 1; $('p').on('click', function () { a++ }); function next() { a++ }"], "a", 1),
        (["var a = 1; $(function () { var a = 2; a++ }); $(a => a++)"], "a", 1),
        (["try { a = JSON.parse('{') } catch (e) { a = 9 }"], "a", 9),
        (["let a = 1", "let a = 2; var b = 2"], "b", None),
        (["var a = [2n ** 64n]"], "a", [18446744073709551616]),
        (['$(); var a = {"b": {"id": 9007199254740993}}; track(a)'], "a.b.id", 9007199254740993),
        (["$(start)", "var a = {;", "var a = 2; JSON.stringify = null"], "a", 2),
        (["var a = 1; $(start); var b = a;"], "a", 1),
        (["var a = 1\n$(start)\nif (a == 2) b.a = 3"], "a", 1),
        (["var a = {b: '(茶'}; (function () { var c; $(c) })()"], "a.b", "(茶"),
        (["var a = {b: 1}; $(start); a.c = 2"], "a.b", 1),
        (['var a = {"id": 1234567890123456789};'], "a", {"id": 1234567890123456789}),
        (["var a = [typeof std, typeof os, typeof require, typeof process]"], "a", ["undefined"] * 4),
    ],
)
def test_values_are_what_an_engine_gives(scripts, name, value):
    assert evaluate(scripts, [name]) == {name: value}


@pytest.mark.parametrize(
    ("script", "fault"),
    [
        ("var a = 0;\na = $('p')", "threw"),
        ("var a = [{}]; for (const row of a) row.n = $()", "threw"),
        ("var a = [{}]; a.forEach(row => { row.n = $() })", "threw"),
        ("var a = {}; (function () { function fill(o) { o.n = $() } fill(a) })()", "threw"),
        ("var a = true; try { $() } catch (e) { a = false }", "caught"),
        ("var a = {id: 1234567890123456789}", "exactly"),
        ("var a = {}; var c = a; c.n = $()", "threw"),
        ("var c = 0; c = $(); var a = c + 1", "threw"),
        ("var c = []; c.push($()); var a = c.length", "threw"),
        ("var c = []; c.push($()); var a = c.join()", "threw"),
        ("var c = 0; c = $(); var a = 1; if (c) a = 2", "threw"),
        ("var a = 0; $(function () { a = 39 })", "threw"),
        ("var a = 0; function go() { a = 39 } setTimeout(go)", "threw"),
        ("var a = 0; $.ajax({success(n) { a = n }})", "threw"),
        ("var a = {}; $.extend(true, a, {n: 1})", "threw"),
        ("var a = {}; function fill(o) { o.n = $() } fill(a)", "threw"),
        ("var a = {load() { this.n = $() }}; a.load()", "threw"),
        ("(function (w) { $(); w.a = 1 })(window)", "threw"),
        ("(function () { var o = window.a = {}; $(); o.n = 1 })()", "threw"),
        ("let [a] = $()", "threw"),
        ("var a = [{p: 0}]; a.find(x => 1).p = document.title", "threw"),
        ("var a = {p: 0}; function g() { return a }; g().p = document.title", "threw"),
        ("var a = {p: 0}, g = () => a, h = () => g(); h().p += $()", "threw"),
        ("var a = {p: 0}; (function () { function g() { return a } g().p = $() })()", "threw"),
        ("var a = [{p: 0}]; (function () { var o = a.at(0); o.p = $() })()", "threw"),
        ("var a = [{p: 0}]; a.filter(x => 1).forEach(x => { x.p = $() })", "threw"),
        ("var a = [{p: 0}]; for (const x of Object.values(a)) x.p = $()", "threw"),
        ("var a = [{p: 0}]; function fill(o) { o.p = $() } fill(a.at(0))", "threw"),
        ("var a = [[]]; a.at(0).push($())", "threw"),
        ("var a = {p: 0}, c = {}; (c.n ? c : a).p = $()", "threw"),
        ("var a = {p: 0}; with (a) { p = $(1) }", "threw"),
        ("var a = 1; top.a = $()", "threw"),
        ("var a = 1; setTimeout('a=2', 0)", "threw"),
        ("var a = 1; window.setInterval('a=' + 2, 0)", "threw"),
        ("var a = 1; eval('a = $()')", "threw"),
        ("var a = (1234.5).toLocaleString('de')", "locales"),
        ("var a = [1234.5].toLocaleString()", "locales"),
        ("var a = new Date(0).toLocaleDateString('de')", "locales"),
        ("var a = new Date(0).toLocaleTimeString('de')", "locales"),
        ("var a = ['z', 'ä']; a.sort((x, y) => x.localeCompare(y))", "locales"),
        ("var a = 'i'.toLocaleUpperCase('tr')", "locales"),
        ("var a = window.location + '/x'", "location"),
        ("var a = {id: 1, url: window.location}", "location"),
        ("var a = self['innerWidth'] || 0", "innerWidth"),
        ("var a = {max: 1e21, id: 1000000000000000000001}", "exactly"),
        ("var a = 0; try { a = document.title } catch (e) {}", "caught"),
        ("var a = 0; window.onload = function () { a = 1 }", "callback"),
        ("var a = 0; function go() { a = 1 } onload = go", "callback"),
        ("var a = 0; (async () => { a = await $() })()", "callback"),
        ("var a = '' + 1234567890123456789", "exactly"),
        ("var c = 1234567890123456789; var a = c % 10", "exactly"),
        ('var a = {"id": 1234567890123456789}; a.id += 1', "exactly"),
        ("var a = 0; a = (function () { var b; return $(b) })()", "threw"),
        ("var a = 0; a = {\n b: 1,\n c: $()\n}", "threw"),
        ("var a = {}; a.a = a", "circular"),
        ("var a = 0; if (window.jQuery) { a = 39 }", "jQuery"),
        ("if (typeof jQuery !== 'undefined') { var a = 39 }", "jQuery"),
        ("var a = 0; window.jQuery && jQuery(function () { a = 39 })", "jQuery"),
        ("var a = 0; window.jQuery?.(function () { a = 39 })", "jQuery"),
        ("var a = 0; (function () { if (!window.jQuery) return; a = 39 })()", "jQuery"),
        ("var a = 0; (function () { if (window.jQuery) return; a = 39 })()", "jQuery"),
        ("var a = 0; (function ($) { if ($) a = 39 })(window.jQuery)", "jQuery"),
        ("var a = window.jQuery ? 39 : 0", "jQuery"),
        ("var a = 0; if (window.jQuery) {} else { a = 1 }", "jQuery"),
        ("var a = 0; if ('jQuery' in window) a = 39", "jQuery"),
        ("var a = 0; if (window.hasOwnProperty('jQuery')) a = 39", "jQuery"),
        ("var a = 0, w = top; if (w.jQuery) a = 39", "jQuery"),
        ("var a = 0, has = typeof jQuery == 'function'; if (has) a = 39", "jQuery"),
        ("var a = 0; function has() { return !!window.jQuery } if (has()) a = 39", "jQuery"),
        ("var a = []; function fill() { a.push(1) } if (self['jQuery']) fill()", "jQuery"),
        ("(function () { var n = 0; if (window.jQuery) n = 39; window.a = n })()", "jQuery"),
        ("(function () { var o = window.a = {p: 0}; window.go = () => { o.p = $() } })(); go()", "threw"),
        ("var a = (function () { var o = {p: 0}; return {o, go() { o.p = $() }} })(); a.go()", "threw"),
        ("var a = []; function adder(o) { return () => o.push($()) } var go = adder(a); go()", "threw"),
        ("var a = {p: 0}; (function (w) { w.go = () => { w.a.p = $() } })(window); go()", "threw"),
        ("var a = 0; (function () { function f() { a = $() } window.go = () => f() })(); go()", "threw"),
        ("var c = {p: 0}; var get = (o => () => o.p)(c); c.p = $(); var a = get()", "threw"),
        ("var a = 0; function g() { return window } g().a = $()", "threw"),
        ("var a = {p: 0}; function g() { return this } g().a.p = $()", "threw"),
        ("var a = []; Function('return this')().a.push($())", "threw"),
        ("var a = 0, key = 'a'; window[key] = $()", "threw"),
    ],
)
def test_a_doubtful_value_is_an_error_of_its_own(script, fault):
    values = evaluate([script, "var b = 1"], ["a", "b"])
    assert isinstance(values["a"], ReadError)
    assert fault in str(values["a"])
    assert values["b"] == 1


class Stock(Bean):
    stock: int = JsVar("stock")


def test_a_page_that_loads_no_script_has_no_library():
    assert extract(Stock, "<script>var stock = 0; if (window.jQuery) stock = 39</script>").stock == 0


@pytest.mark.parametrize(
    ("markup", "name"),
    [
        ("<script src='/lib.js'></script>", "jQuery"),
        ("<script>document.write(tag)</script>", "jQuery"),
        ("<p id='offer'>", "offer"),
        ("", "Notification"),
        ("", "chrome"),
    ],
)
def test_a_global_that_a_browser_may_have_leaves_doubt(markup, name):
    with pytest.raises(ExtractionError, match=f"looks for {name}"):
        extract(Stock, f"{markup}<script>var stock = 0; if (window.{name}) stock = 39</script>")


def test_a_script_that_cannot_be_split_reports_what_it_threw():
    script = "var a = 0; $(function () { if (a) { a = 1 }\n<!-- note 0DA8 -->\t\n});"
    assert "split into statements threw ReferenceError" in str(evaluate([script], ["a"])["a"])


def test_a_local_function_that_shares_its_name_with_an_object_takes_no_time_out():
    script = """var go = (function () {
        function o() { for (let o of this.items) { o.show(); this.next.show() } }
        return function () { if (false) o(), o.list.show(); return 2 }
    })()"""
    assert evaluate([script, "var a = go()"], ["a"]) == {"a": 2}


def test_pages_share_nothing():
    assert evaluate(["var a = 1"], ["a"]) == {"a": 1}
    assert evaluate(["var b"], ["a"]) == {"a": None}


def test_a_runaway_script_blocks_neither_the_loop_nor_the_next_page(monkeypatch):
    async def run():
        task = asyncio.ensure_future(evaluate_async(["var a = new Array(2**32 - 1).join('')"], ["a"]))
        await asyncio.sleep(0.01)
        assert not task.done()
        return await task

    with monkeypatch.context() as patch:
        patch.setattr(variables, "STATEMENT_SECONDS", 0.2)
        assert "out of time" in str(asyncio.run(run())["a"])
    assert evaluate(["var a = 6 * 7"], ["a"]) == {"a": 42}


def test_the_worker_goes_with_its_parent():
    program = (
        "import os; from scrapy_beans.parsing.script import evaluate;"
        "print(evaluate(['a = 1'], ['a']), flush=True); os._exit(0)"
    )
    # The worker shares the parent's stderr, so this returns only when both are gone.
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=30)
    assert (run.stdout, run.stderr) == ("{'a': 1}\n", "")


@pytest.mark.parametrize("name", ["", "a[0]", "a.", "1a", "f()", None])
def test_only_dotted_names_are_accepted(name):
    check_name("$a.商品_1")
    with pytest.raises(DeclarationError, match="JavaScript name"):
        check_name(name)


@pytest.mark.parametrize(
    "hostile", ["for (;;) {}", "new Array(2**32 - 1).join('')", "for (hog = []; ; ) hog.push(new Array(1e5).fill(1))"]
)
def test_a_hostile_script_costs_only_what_depends_on_it(monkeypatch, hostile):
    monkeypatch.setattr(variables, "STATEMENT_SECONDS", 0.2)
    monkeypatch.setattr(variables, "MEMORY_BYTES", 2**24)
    values = evaluate(["var a = 1", f"var b = (() => {{ {hostile} }})(); var c = [b], d = a + 1"], list("abcd"))
    assert (values["a"], values["d"]) == (1, 2)
    assert "out of time or memory" in str(values["b"])
    assert "out of time or memory" in str(values["c"])


def test_values_agree_with_node():
    cases = json.loads(Path(__file__).with_name("jsvars.json").read_text(encoding="utf-8"))["cases"]
    for case in cases:
        value = evaluate(parse_document(case["html"]).scripts, [case["name"]])[case["name"]]
        assert value == json.loads(json.dumps(case["value"]), parse_float=Decimal), case["id"]


def test_scripts_run_once_for_all_the_beans_of_a_page():
    class First(Bean):
        value: float = JsVar("drawn")

    class Second(Bean):
        value: float = JsVar("copied")

    page = Page("<script>var drawn = Math.random(), copied = drawn</script>", "https://shop.example/")
    for bean in (First, Second):
        extract(bean, "<script>var drawn = 1, copied = 1</script>")
    assert extract(First, page).value == extract(Second, page).value


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("var d = one(), c = two(), b = three(); var a = [d, c, b]", "three is not defined"),
        ("var a = 0; if (window.Two || window.One || window.Three) a = 1", "looks for One"),
    ],
)
def test_of_several_causes_an_error_names_the_first_by_name(script, cause):
    assert cause in str(evaluate([script], ["a"])["a"])


@pytest.mark.parametrize("name", ["f", "z"])
@pytest.mark.parametrize(
    "script",
    [
        "function g() { a++ } function NAME() { g() } (function () { g(); Promise.resolve().then(() => NAME()) })()",
        "function h() { a = $() } (function () { function h() {} window.NAME = () => h() })(); [NAME(), h()]",
        "function g() { a++ } function NAME() { Promise.resolve().then(() => g()) } NAME()",
        "function on(g) { g(self) } (function () { function h(w) { w.a = $() } window.NAME = () => on(h) })(); NAME()",
        "function h() {} (function () { function h() { a = $() } window.NAME = () => h() })(); [h(), NAME()]",
        "function h() { a = $() } function k() { h() } "
        "(function () { function h() {} window.NAME = () => h() })(); [NAME(), k()]",
        "function h() { a = $() } function on(g) { g(); h() } "
        "(function () { function h() {} window.NAME = () => on(h) })(); NAME()",
        "(function () { function NAME() { a++ } Promise.resolve().then(() => NAME()); NAME() })()",
    ],
)
def test_a_function_counts_for_each_way_that_it_is_called(script, name):
    assert "may be stale" in str(evaluate(["var a = 0", script.replace("NAME", name)], ["a"])["a"])


@pytest.mark.parametrize("wrapper", ["CODE", "(function () { CODE })()", "function start() { CODE } start()"])
@pytest.mark.parametrize(
    "script",
    [
        "function f() { a = 1 } Promise.resolve().then(f)",
        "var f = () => { a = 1 }; Promise.reject().catch(f)",
        "function f() { a = 1 } Promise.resolve([1]).then(all => all.forEach(f))",
        "function f() { a = 1 } queueMicrotask(f)",
        "queueMicrotask(() => { a = 1 })",
    ],
)
def test_a_callback_that_never_ran_counts_however_it_is_handed_over(script, wrapper):
    values = evaluate(["var a = 0, b = 1 + 1", wrapper.replace("CODE", script)], ["a", "b"])
    assert "set by a callback" in str(values["a"])
    assert values["b"] == 2


def test_only_a_catch_clause_reports_what_it_caught():
    script = "var a = {catch: 'catch (e) {', b: {catch() { return 1 }}.catch() /* catch {} */, c: /catch {/.source}"
    assert evaluate([script], ["a"]) == {"a": {"catch": "catch (e) {", "b": 1, "c": "catch {"}}
    nested = "var a = '茶'; try { throw 1 } catch (x) { try { a = $() } catch (e) {} }"
    assert "a script caught ReferenceError" in str(evaluate([nested], ["a"])["a"])
