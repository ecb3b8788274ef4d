import pytest

from tests.rules.reading import read, refusal, with_field

GOOD = with_field("it: {text: h1}")
BLOCK = "it:\n        "


@pytest.mark.parametrize(
    ("field", "line", "words"),
    [
        ("it: {text: h1, requird: true}", 5, "Did you mean 'required'?"),
        ("it: {txt: h1}", 5, "Did you mean 'text'?"),
        ("it: {text: h1, link: a}", 5, "has one kind"),
        ("it: {text: h1, h2}", 5, "a comma in quotes"),
        ("it: h1", 5, "such as {text: h1}"),
        ("it: {text: h1, type: itn}", 5, "Did you mean 'int'?"),
        ("it: {text: h1, type: 'print(1)'}", 5, "is not a type"),
        ("it: {text: h1, type: int, default: many}", 5, "does not fit the type"),
        ("it: {text: h1, own: maybe}", 5, "for `own`, expected true or false"),
        ("it: {text: 'h1['}", 5, "h1["),
        ("it: {nested: p, type: Page, format: x, required: true, default: null}", 5, "`required: true`"),
        ("it: {link: a, follow: Pag}", 5, "Did you mean 'Page'?"),
        ("it: {ajax: '/a?{nope}', read: {text: p}}", 5, "neither a field nor a parameter"),
        ("it: {text: h1, parse: os.mkdir}", 5, "not in BEANS_REGISTRY"),
        ("it: {custom: os.getcwd}", 5, "not in BEANS_REGISTRY"),
        ("it: {const: 1.10, type: any}", 5, "could be text or a number"),
        ("it: {const: '${nope}'}", 5, "Pass -a nope=VALUE"),
        ("it: {text: #id}", 5, "# begins a comment"),
        ("it: {text: a[href]}", 5, "needs quotes"),
        ("it: {text: h1, text: h2}", 5, "already given on line 5"),
        (BLOCK + "text: #id", 6, "as a comment"),
        (BLOCK + "text: #id\n        own: true", 6, "as a comment"),
        (BLOCK + "text: div #id", 6, "as a comment"),
        (BLOCK + "text: [data-x]", 6, "in quotes"),
        (BLOCK + "const: {name}", 6, "in quotes"),
        (BLOCK + "text: *", 6, "needs quotes"),
        (BLOCK + "text: *.a", 6, "in quotes"),
        (BLOCK + "regex: &amp; (.*)", 6, "no alias uses"),
        (BLOCK + "text: !!python/name:os.getcwd", 6, "takes none"),
        (BLOCK + 'regex: "\\d"', 6, "single quotes"),
        (BLOCK + 'regex: "\\bx"', 6, "single quotes"),
        ("it:\n\ttext: h1", 6, "no tabs"),
        ("it: " + "[" * 200, 5, "levels deep"),
    ],
)
def test_bad_field_is_named_with_its_line(field, line, words):
    message = refusal(with_field(field))
    assert message.startswith(f"shop.yaml, line {line}: Page.it: ")
    assert words in message


@pytest.mark.parametrize("name", ["__init__", "_x", "a b", "a=1", "class", "clean", "ﬁ"])
def test_name_that_a_class_could_misread_is_refused(name):
    assert "cannot name a field" in refusal(with_field(f"{name}: {{text: h1}}"))


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        ("    emitt: no", "line 6: Page: a bean has no key 'emitt'. Did you mean 'emit'?"),
        ("    key: itt", "line 6: Page: `key` names 'itt'"),
        ("    weight: 0", "line 6: Page: `weight: 0`"),
        ("    pipelines: [os.getcwd]", "line 6: Page: 'os.getcwd' is not in BEANS_REGISTRY"),
        ("    pipelines: [{Unique: itt}]", "Did you mean 'it'?"),
        ("    browser: {block: [picture]}", "line 6: Page: Browser: cannot block"),
        ("  Lost: {fields: {a: {text: a}}}", "line 6: Lost: no page can reach"),
        ("  A: {extends: B}\n  B: {extends: A}", "line 6: A: extending B leads in a circle"),
        ("name:\xa0a\nversion: 1", "no-break or wide space"),
        ("  a.b: {}", "cannot name a bean"),
        ("version: 2\nnovelty: 1", "line 6: version: the file is of version 2"),
        ("start_url: http://a.example", "Did you mean 'start_urls'?"),
        ("start_urls: [a.example]", "line 6: start_urls: 'a.example' is not an absolute URL"),
        ("settings: {A: 1}", "cannot hold Scrapy settings"),
        ("login: {url: 'http://a.example'}", "line 6: login: Login("),
        ("---\nname: b", "line 7: a second document"),
        ("name: \x01", "line 6: YAML does not allow the character U+0001"),
        ("sinks: [sqlite+other:///a.db]", "cannot have the scheme"),
        ("sinks: ['sqlite:///a.db?plugin=x']", "takes only the parameters timeout"),
        ("sinks: ['mysql://u:secret@h/d?%70lugin=x']", "takes only the parameters"),
        ("sinks: [sqlite:///a.pth]", "ending in .db"),
        ("sinks: {'x://a': {sink: os.getcwd}}", "not in BEANS_REGISTRY"),
        ("sinks: {'kafka://h': {client: {plugin.library.paths: x}}}", "cannot set the Kafka property"),
        ("sinks: {'kafka://h': {client: {sasl.kerberos.kinit.cmd: x}}}", "cannot set the Kafka property"),
        ("sinks: {'redis://h': {batchsize: 1}}", "Did you mean 'batch_size'?"),
    ],
)
def test_bad_part_is_explained(rest, words):
    message = refusal(GOOD + rest)
    assert words in message
    assert "secret" not in message


def test_fault_in_a_later_bean_is_placed_there():
    text = with_field("it: {nested: p, type: Row}") + "  Row:\n    fields:\n      up: {text: p, type: Page}"
    assert refusal(text).startswith("shop.yaml, line 8: Row.up: ")


def test_alias_bomb_is_refused():
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 20)]
    assert "over 100,000 values" in refusal("\n".join(["a0: &a0 x", *levels]))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"beans": {"P": {"fields": {"a": {},\n"a": {}}}}}', "line 2: P.a: 'a' is already given on line 1"),
        ('{\n"beans": {},\n}', "this is not JSON"),
        ('{"beans": NaN}', "JSON has no NaN"),
        ("[" * 5000, "levels deep"),
        ("", "is empty"),
        (b'{\n"\xe9": 1}', "line 2: this is not UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_json_is_explained(text, words):
    assert words in refusal(text, "shop.json")


def test_registered_sink_takes_its_own_options():
    class Shelf:
        options = {"indent": None}

    rules = read(GOOD + "sinks: {'shelf://a': {sink: shelf, indent: 2}}", registry={"shelf": Shelf})
    assert rules.sinks == {"shelf://a": {"sink": Shelf, "indent": 2}}
