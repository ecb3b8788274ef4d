import datetime as dt
import json
from decimal import Decimal

import pytest
from itemadapter import ItemAdapter
from ruamel.yaml import YAML

from scrapy_beans import Browser, Click, Fill, Scroll, StoredFile, Wait, extract
from scrapy_beans.beans import fields_of, options_of, shape_of
from tests.rules.reading import SAMPLE, read, refusal, with_field

PAGE = """<h1 data-state=new>Tea</h1>code-7<script id=data type=application/json>{"stock": 3}</script>
<div class=note><p>a</p><div class=note><p>b</p></div></div>"""
ITEM = {
    "page": "https://shop.example/p/k1",
    "sku": "k1",
    "title": "Tea",
    "price": Decimal("1.10"),
    "country": "no",
    "state": "new",
    "sale": False,
    "stock": 3,
    "code": 7,
    "next": None,
    "notes": [{"body": "a", "reply": {"body": "b", "reply": None}}],
}


def item(bean):
    return ItemAdapter(extract(bean, PAGE, url=ITEM["page"])).asdict()


@pytest.mark.parametrize(
    ("codec", "end"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-16-be", "\n"), ("utf-32", "\r")],
)
def test_version_1_reads_the_same_however_it_was_saved(codec, end):
    rules = read(SAMPLE.read_text("utf-8").replace("\n", end).encode(codec))
    assert [f"{bean.__module__}.{bean.__qualname__}" for bean in rules.beans] == [
        "rules.shop.Product",
        "rules.shop.Note",
    ]
    assert item(rules.beans[0]) == ITEM
    assert (rules.name, rules.start_file, rules.allowed_domains) == ("shop", "starts.csv", ["shop.example"])
    assert rules.start_urls == [
        "https://shop.example/c/tea",
        {"url": "https://shop.example/search", "form": {"q": "thé", "zip": "007"}, "priority": 2},
    ]
    assert rules.login[0].browser.actions == (Fill("#user", "007"), Click("button"))
    assert rules.sinks == {"sqlite:///items.db": {"names": {"Product": "products"}, "batch_size": 10}}
    options = options_of(rules.beans[0])
    assert (options.timeout, options.key, options.headers) == (2.5, ("sku",), {"X-Api": "1.10"})
    assert options.browser == Browser([Scroll(), Click("a.more", repeat=2), Wait("h1")], ["image"])
    assert (options.url[1].pattern, repr(options.pipelines)) == (
        r"/item/(?P<sku>\d+)",
        "('scrapy_beans.Printer', Unique('sku'))",
    )


def test_json_with_sorted_keys_gives_the_same_item():
    document = YAML(typ="safe").load(SAMPLE.read_text("utf-8"))
    assert item(read(json.dumps(document, sort_keys=True, indent="\t").encode("utf-16"), "a.JSON").beans[1]) == ITEM


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("{const: 007}", "007"),
        ("{const: 1.10, type: decimal}", Decimal("1.10")),
        ("{const: no, type: bool}", False),
        ("{const: [1, 2], type: 'list[int]'}", [1, 2]),
        ("{const: {a: [1, 0.5, no, true, null]}, type: any}", {"a": [1, 0.5, "no", True, None]}),
        ("{text: b, type: date, default: 2026-01-31}", dt.date(2026, 1, 31)),
        ("{text: b, type: 'list[float]', default: [1.500]}", [1.5]),
        ("{first: [{text: b}, {const: 0, export: true}], type: int}", 0),
        ("{text: null, xpath: //h1}  # the title", "Tea"),
        ("{<<: {text: h2, re: T.}, text: h1}", "Te"),
        ("{text: h1, parse: upper}", "TEA"),
        ("{custom: address}", ITEM["page"]),
    ],
)
def test_field_gives_its_value(field, value):
    registry = {"upper": str.upper, "address": lambda context: context.url}
    found = item(read(with_field(f"it: {field}"), registry=registry).beans[0])["it"]
    assert repr(found) == repr(value)


def test_download_implies_a_stored_file():
    assert shape_of(read(with_field("it: {image: img, download: true}")).beans[0], "it").type is StoredFile


def test_json_beside_ajax_is_the_body():
    field = fields_of(read(with_field("it: {json: {n: 1}, ajax: /a, read: {json: $.a}}")).beans[0])["it"]
    assert (field.url, field.json) == ("/a", {"n": 1})


def test_bean_may_be_named_like_a_builtin_and_come_later():
    text = with_field("it: {nested: .note, type: Warning}") + "  Warning: {fields: {body: {text: p}}}"
    assert item(read(text).beans[0]) == {"it": {"body": "a"}}


def test_registered_functions_become_hooks():
    def shout(self):
        self.it += "!"

    text = with_field("it: {text: h1}") + "    clean: shout\n    before_download: before"
    bean = read(text, registry={"shout": shout, "before": lambda cls, request: (cls, request)}).beans[0]
    assert (item(bean), bean.before_download(1)) == ({"it": "Tea!"}, (bean, 1))


def test_variables_fill_values_and_never_the_structure():
    text = "variables: {a: one, t: 5}\nstart_urls: ['http://a.example/?q=${b|url}']\n"
    text += with_field('it: {const: "${a} ${b} $${a}"}') + '    timeout: "${t}"'
    rules = read(text, b='", x: ${a}\n#')
    assert rules.start_urls == ["http://a.example/?q=%22%2C%20x%3A%20%24%7Ba%7D%0A%23"]
    assert fields_of(rules.beans[0])["it"].value == 'one ", x: ${a}\n# ${a}'
    assert (options_of(rules.beans[0]).timeout, options_of(read(text, b="", t="7").beans[0]).timeout) == (5, 7)


def test_variable_never_passes_for_a_placeholder_or_javascript():
    ajax = with_field("it: {ajax: /a, form: {q: '${q}'}, read: {text: p}}")
    assert fields_of(read(ajax, q="{it}").beans[0])["it"].form == {"q": "{{it}}"}
    script = with_field("it: {text: h1}") + "    browser: {actions: [{script: 'go(`${q}`)'}]}"
    assert "line 6: Page: ${q} could be the variable or JavaScript's own" in refusal(script, q="1")
    assert options_of(read(script.replace("$", "$$")).beans[0]).browser.actions[0].js == "go(`${q}`)"


def test_base_may_come_after_its_heir():
    text = with_field("it: {text: h1}") + "    extends: Base\n  Base: {fields: {body: {text: p}}}"
    assert [item(bean) for bean in read(text).beans] == [{"body": "a", "it": "Tea"}]
