import asyncio
import subprocess
import sys
from decimal import Decimal

import pytest

from scrapy_beans.errors import DeclarationError, ReadError
from scrapy_beans.extraction.script import check_name, evaluate, evaluate_async, process


@pytest.mark.parametrize(
    ("scripts", "name", "value"),
    [
        (["let a = {n: 1.5, f() {}}", "window.b = [a, '茶']"], "b", [{"n": Decimal("1.5")}, "茶"]),
        (["var a = {b: {c: 0}}"], "window.a.b.c", 0),
        (["var a = {}"], "a.b.c", None),
        (["var a"], "other", None),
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
        ("var a = 0; document.title = 'x'; a = 39", "stopped"),
        ("var a = 0;\na = $('p')", "stopped"),
        ("var a = []; function f() { $() }\nf();\nwindow.a.push(1)", "stopped"),
        ("var a = {id: 1234567890123456789}", "exactly"),
        ("var a = 0; for (;;) {}; a = 1", "interrupted"),
        ("var a = 0; a = (function () { var b; return $(b) })()", "stopped"),
        ("var a = 0; a = {\n b: 1,\n c: $()\n}", "stopped"),
        ("var a = {}; a.a = a", "circular"),
    ],
)
def test_a_doubtful_value_is_an_error_of_its_own(script, fault):
    values = evaluate([script, "var b = 1"], ["a", "b"])
    assert isinstance(values["a"], ReadError)
    assert fault in str(values["a"])
    assert values["b"] == 1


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
        patch.setattr(process, "DEADLINE_SECONDS", 0.3)
        assert "0.3 seconds" in str(asyncio.run(run())["a"])
    assert evaluate(["var a = 6 * 7"], ["a"]) == {"a": 42}


def test_the_worker_goes_with_its_parent():
    program = (
        "import os; from scrapy_beans.extraction.script import evaluate;"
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
