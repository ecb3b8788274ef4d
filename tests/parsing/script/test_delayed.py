import pytest

from scrapy_beans import Bean, JsVar, extract
from scrapy_beans.errors import ExtractionError
from scrapy_beans.parsing.script import evaluate_literals


class Stock(Bean):
    shown: int | None = JsVar("shown")
    stock: int | None = JsVar("stock")


@pytest.mark.parametrize("kind", ["lazyloadscript", "fast/inlinescript", "4ecc69-text/JavaScript"])
@pytest.mark.parametrize("code", ["var stock = 3", "stock = shown + 1"])
def test_a_delayed_script_runs_after_the_others(kind, code):
    page = f"<script type='{kind}'>{code}</script><script>var shown = 1 + 1, stock = 0</script>"
    assert extract(Stock, page) == Stock(shown=2, stock=3)


def test_each_variable_gets_the_scripts_that_it_needs():
    page = "<script>var shown = 1 + 1</script><script type=lazyscript>var stock = 1 + 2</script>"
    assert extract(Stock, page) == Stock(shown=2, stock=3)


@pytest.mark.parametrize(
    "attributes",
    ["type=text/plain", "type=text/x-tmpl", "type=text/typescript", "type=lazyscript data-lazy-type=module"],
)
def test_other_formats_and_delayed_modules_set_no_global(attributes):
    assert extract(Stock, f"<script {attributes}>var stock = 3</script>").stock is None


def test_a_type_that_may_not_be_a_script_is_named():
    class Required(Bean):
        stock: int = JsVar("stock")

    with pytest.raises(ExtractionError, match="stock is set in a script of type 'text/delayed'"):
        extract(Required, "<script type=text/delayed>var stock = 3</script>")


def test_a_longer_name_beside_a_literal_needs_no_engine():
    assert evaluate_literals(['var stock = 3; var stock_url = "/in_stock"'], ["stock"]) == {"stock": 3}
    assert evaluate_literals(['var stock = 3; var key = "stock"'], ["stock"]) == {}


class Settings(Bean):
    n: int = JsVar("settings.n")


@pytest.mark.parametrize(
    ("code", "n"),
    [
        ("new Loader(settings).start(document)", 1),
        ("settings.n += 1", 2),
        ("++window.settings.n", 2),
        ("window['settings']['n'] = 2", 2),
        ("Object.assign(settings, {n: 2})", 2),
    ],
)
def test_a_delayed_script_counts_if_it_changes_the_variable(code, n):
    page = f"<script>var settings = {{n: 1}}</script><script type=lazyscript>{code}</script>"
    assert extract(Settings, page).n == n
