"""Editing a field or a class option in the file that declares it."""

import codecs
import importlib.util
import json
import random
import re
import sys

import pytest

from scrapy_beans import Ajax, Attr, DeclarationError, First, Json, Link, Meta, PageNumber, SchemaOrg, Text, extract
from scrapy_beans.beans import fields_of, options_of
from scrapy_beans.drafting.editing import plan_edits
from scrapy_beans.drafting.proposals import Proposal, make_bean
from scrapy_beans.drafting.source import annotation_of, same
from scrapy_beans.rules import read_rules

VARIABLES = {"unit": "kg", "token": "s3cret"}
REGISTRY = {"tidy": lambda text: text.strip()}
IMPORT = "from scrapy_beans import Ajax, Bean, First, Json, Nested, Text\n"


def mend(bean, options=(), **fields):
    proposals = {name: Proposal(annotation_of(bean, name), field) for name, field in fields.items()}
    return make_bean(bean.__name__, proposals, bean, url=options_of(bean).url, **dict(options))


class File:
    def __init__(self, path, content):
        self.path = path
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        self.beans = self.load()

    def load(self):
        if self.path.suffix != ".py":
            rules = read_rules(self.path.read_bytes(), self.path.name, variables=VARIABLES, registry=REGISTRY)
            return {bean.__name__: bean for bean in rules.beans}
        spec = importlib.util.spec_from_file_location("edited_beans", self.path)
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return {name: each for name, each in vars(module).items() if "__bean__" in getattr(each, "__dict__", ())}

    def plan(self, mended):
        beans = [bean for bean in self.beans.values() if options_of(bean).url]
        rule_files = [self.path] * (self.path.suffix != ".py")
        return plan_edits(mended, beans=beans, rule_files=rule_files, variables=VARIABLES, registry=REGISTRY)

    def plan_item(self, options=(), **fields):
        return self.plan({self.beans["Item"]: mend(self.beans["Item"], options, **fields)})

    def edit(self, options=(), **fields):
        edits = self.plan_item(options, **fields)
        assert edits.refused == {}
        edits.write()
        self.beans = self.load()
        return self.path.read_bytes()


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield lambda name, content: File(tmp_path / name, content)
    sys.modules.pop("edited_beans", None)


def module(expression, head=IMPORT):
    return f'{head}CSS = ".a"\nclass Item(Bean, url="/p/{{id}}"):\n    é: str = "é"; v: str = {expression}  # stays\n'


def rules(field):
    return (
        f"# top\nbeans:\n  Item:\n    url: /p/{{id}}\n    fields:\n      v:{field}\n\n      # w\n      w: {{text: b}}\n"
    )


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("Text( '.a' , re = '(x)' )", Text(".b", re="(x)"), "Text( \".b\" , re = '(x)' )"),
        ("Text(css=CSS, own=False)", Text(".b"), 'Text(css=".b", own=False)'),
        ("Text('.a', True)", Text(".b", own=True), 'Text(".b", True)'),
        ("Text('.a', own=True, default='')", Json("$.b", default=""), "Json(\"$.b\", default='')"),
        ("Text()", Text("b"), 'Text("b")'),
        ("Text(('.a' 'b'), re=('x'))", Json("$.b", re="x"), "Json(\"$.b\", re=('x'))"),
        ("Text(CSS)", First(Text(".b"), Text(".a")), 'First(Text(".b"), Text(CSS))'),
        ("First(Text(CSS), Text('i'))", First(Text(".a"), Json("$.i")), 'First(Text(CSS), Json("$.i"))'),
        ("Ajax('/a' + CSS, Json('$.a'))", Ajax("/a.a", Json("$.b")), "Ajax('/a' + CSS, Json(\"$.b\"))"),
        (
            "Text(  # one\n  '.a',  # two\n  own=True,  # three\n  re='x',  # four\n)",
            Json("$.b", css="script", re="x"),
            'Json(  # one\n  # three\n  "$.b",  # two\n  css="script",\n  re=\'x\',  # four\n)',
        ),
    ],
)
def test_python_edit_changes_only_the_arguments_that_differ(file, old, new, expected):
    assert file("s.py", module(old)).edit(v=new).decode() == module(expected)


@pytest.mark.parametrize("parse", ["lambda s: s.upper()", "str.upper", "(lambda: lambda s: s.upper())()"])
def test_code_that_stays_keeps_its_spelling(file, parse):
    source = file("s.py", module(f"Text('.a', parse={parse})"))
    new = Json("$.b", parse=fields_of(source.beans["Item"])["v"].parse)
    assert source.edit(v=new).decode() == module(f'Json("$.b", parse={parse})')
    assert extract(source.beans["Item"], '{"b": "x"}').v == "X"


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        ("from scrapy_beans import Bean, Text  # c\n", "from scrapy_beans import Bean, Meta, Text  # c\n", "Meta"),
        (
            "from scrapy_beans import (\n    Bean,  # c\n    Text,\n)\n",
            "from scrapy_beans import (\n    Bean,  # c\n    Meta,\n    Text,\n)\n",
            "Meta",
        ),
        ("from scrapy_beans import Bean, \\\n  Text\n", "from scrapy_beans import Bean, \\\n  Text, Meta\n", "Meta"),
        ("from scrapy_beans import *\n", None, "Meta"),
        ("from scrapy_beans import Bean, Text, Meta as M\n", None, "M"),
        ("import scrapy_beans as sb\nBean, Text = sb.Bean, sb.Text\n", None, "sb.Meta"),
        (IMPORT + "Meta = 1\n", IMPORT + "import scrapy_beans\nMeta = 1\n", "scrapy_beans.Meta"),
    ],
)
def test_a_new_kind_is_imported_in_the_manner_of_the_file(file, old, new, kind):
    assert file("s.py", module("Text('a')", old)).edit(v=Meta("b")).decode() == module(f'{kind}("b")', new or old)


def test_several_changes_go_into_one_file(file):
    text = "from scrapy_beans import Bean, Text\nclass Item(Bean, each='li'):\n"
    text += "  a: str = Text('a')\n  b: str = Text('b')\n"
    edited = file("s.py", text).edit({"each": "tr", "next": Link("a.n")}, a=Attr("i", "id"), b=Attr("u", "id"))
    assert edited.decode() == (
        'from scrapy_beans import Attr, Bean, Link, Text\nclass Item(Bean, each="tr", next=Link("a.n")):\n'
        '  a: str = Attr("i", "id")\n  b: str = Attr("u", "id")\n'
    )


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (" { text: .a,  type: int }  # c", Text(".b"), " { text: .b,  type: int }  # c"),
        (" {text: '.a', own: yes}", Text("b", own=True), " {text: 'b', own: yes}"),
        (" {text: a}", Text("#b, [c='${c}']"), """ {text: "#b, [c='$${c}']"}"""),
        (
            ' {text: a, own: true, re: "(.)${unit}", parse: tidy}',
            SchemaOrg("Thing", "$.name", re="(.)kg", parse=REGISTRY["tidy"]),
            ' {schema_org: Thing, path: $.name, re: "(.)${unit}", parse: tidy}',
        ),
        (
            ' {text: ".${unit}"}',
            First(Text("b"), Text(".kg")),
            ' {first: [{text: b}, {text: ".${unit}"}]}',
        ),
        (
            "\n        text: a  # one\n        own: true\n        type: int  # two",
            Attr("b", "id"),
            "\n        attr: b  # one\n        names: id\n        type: int  # two",
        ),
        ("\n        text: a  # one", Attr("b", "id"), "\n        attr: b  # one\n        names: id"),
        ("\n        text: >\n          a\n          b", Text("c"), "\n        text: c"),
        ("\n        text:\n        xpath: //a", Text("c"), "\n        text: c"),
        (
            "\n        first:\n        - text: a  # one\n        - text: b  # two",
            First(Text("a"), Meta("c")),
            "\n        first:\n        - text: a  # one\n        - meta: c  # two",
        ),
        ("\n        first:\n        - text: a\n        - text: b", Text("c"), "\n        text: c"),
        (
            "\n        ajax: /a?t=${token}\n        read: {json: $.a}",
            Ajax("/a?t=s3cret", Json("$.b")),
            "\n        ajax: /a?t=${token}\n        read: {json: $.b}",
        ),
    ],
)
def test_yaml_edit_changes_only_the_keys_that_differ(file, old, new, expected):
    assert file("s.yaml", rules(old)).edit(v=new).decode() == rules(expected)


def test_yaml_class_options_are_changed_and_added(file):
    text = "beans:\n  Item:\n    url: /c\n    each: li  # rows\n    next: next_link\n    fields: {v: {text: a}}"
    edited = file("s.yaml", text).edit({"each": "tr", "next": PageNumber("p"), "only_if": "table"})
    expected = text.replace("li ", "tr ").replace("next_link", "{page_number: p}\n    only_if: table")
    assert edited.decode() == expected


@pytest.mark.parametrize("indent", [None, 2, "\t"])
def test_json_stays_json(file, indent):
    def text(field):
        return json.dumps({"beans": {"Item": {"url": "/p", "fields": {"v": field}}}}, indent=indent, ensure_ascii=False)

    source = file("s.json", text({"text": "a", "own": True, "default": "é\u2028"}))
    expected = text({"attr": '[a="é"]', "names": "id", "default": "é\u2028"})
    assert source.edit(v=Attr('[a="é"]', "id", default="é\u2028")).decode() == expected


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("name", "mark", "encoding"),
    [
        ("s.py", codecs.BOM_UTF8, "utf-8"),
        ("s.py", b"# coding: latin-1\n", "latin-1"),
        ("s.yaml", codecs.BOM_UTF8, "utf-8"),
        ("s.yaml", codecs.BOM_UTF16_BE, "utf-16-be"),
        ("s.yaml", codecs.BOM_UTF16_LE, "utf-16-le"),
    ],
)
def test_encoding_and_line_ends_are_kept(file, name, mark, encoding, newline):
    old, new = rules("\n        text: é"), rules("\n        attr: é\n        names: id")
    if name == "s.py":
        old = module('Text("é")', "from scrapy_beans import (\n  Bean,\n  Text,\n)\n\f\n")
        new = old.replace('Text("é")', 'Attr("é", "id")').replace("  Bean,", "  Attr,\n  Bean,")
    old, new = (mark + each.replace("\n", newline).encode(encoding) for each in (old, new))
    assert file(name, old).edit(v=Attr("é", "id")) == new


def test_a_character_outside_the_encoding_is_escaped(file):
    source = file("s.py", b"# coding: latin-1\n" + module("Text('a')").encode("latin-1"))
    assert b'Text(".\\u8336")' in source.edit(v=Text(".茶"))


def test_link_and_permissions_are_kept(file, tmp_path):
    (tmp_path / "s.yaml").symlink_to(real := tmp_path / "real.txt")
    source = file("s.yaml", rules(" {text: a}"))
    real.chmod(0o640)
    source.edit(v=Text("b"))
    assert source.path.is_symlink()
    assert (real.read_text(), real.stat().st_mode & 0o777) == (rules(" {text: b}"), 0o640)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["real.txt", "s.yaml"]


def test_a_plan_gives_a_diff_and_writes_nothing(file):
    text = "beans:\n  Item: {url: /p, fields: {v: {text: a}}}"
    edits = file("s.yaml", text).plan_item(v=Text("b"))
    end = "\n\\ No newline at end of file\n"
    line = "  Item: {url: /p, fields: {v: {text: %s}}}"
    assert edits.diff() == f"--- s.yaml\n+++ s.yaml\n@@ -1,2 +1,2 @@\n beans:\n-{line % 'a'}{end}+{line % 'b'}{end}"
    assert (edits.changed, edits.paths[0].read_text()) == (["Item.v"], text)


FAMILIES = {
    "s.py": IMPORT
    + """
class Row(Bean):
    cell: str = Text("td")
class Base(Bean):
    v: str = Text("a")
    rows: list[Row] = Nested("tr")
class Item(Base, url="/p"): ...
class Other(Base, url="/q"): ...
""",
    "s.yaml": """
beans:
  Row: {fields: {cell: {text: "td"}}}
  Base: {fields: {v: {text: "a"}, rows: {nested: tr, type: "list[Row]"}}}
  Item: {extends: Base, url: /p}
  Other: {extends: Base, url: /q}
""",
}


@pytest.mark.parametrize("name", FAMILIES)
def test_a_base_and_a_nested_bean_are_edited_only_if_all_their_users_need_it(file, name):
    source = file(name, FAMILIES[name])
    rows = Proposal(list[mend(source.beans["Row"], cell=Text("th"))], fields_of(source.beans["Item"])["rows"])
    beans = [source.beans["Item"], source.beans["Other"]]
    mended = {bean: make_bean(bean.__name__, {"rows": rows, "v": Proposal(str, Text("b"))}, bean) for bean in beans}
    alone = source.plan({beans[0]: mended[beans[0]]})
    assert (alone.paths, list(alone.refused)) == ([], ["Item.v", "Row.cell"])
    assert alone.refused["Item.v"] == (
        'it is declared in Base, and Other does not need the same change. Change it by hand, to Text("b").'
    )
    source.plan(mended).write()
    assert source.path.read_text() == FAMILIES[name].replace('"td"', '"th"').replace('"a"', '"b"')


CLASS = "class Item(Bean):\n  v: str = Text('a')\n"
INDENTED = "  class Item(Bean):\n    v: str = Text('a')\n"


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("s.py", module("SHARED", IMPORT + "SHARED = Text('a')\n"), "line 5, takes it from `SHARED`"),
        ("s.py", module("Text('a', **{})"), "takes arguments from * or **"),
        ("s.py", IMPORT + CLASS + CLASS, "declares Item on lines 2 and 4"),
        ("s.py", IMPORT + CLASS + "  v: str = Text('i')\n", "declares it on lines 3 and 4"),
        ("s.py", f"{IMPORT}def make():\n{INDENTED}  return Item\nItem = make()\n", "made by a function or a loop"),
        ("s.py", f"{IMPORT}for _ in 'ab':\n{INDENTED}", "made by a function or a loop"),
        ("s.py", module("First(Text('a'  # why\n))"), "would remove the comment '# why'"),
        ("s.yaml", rules(" &f {text: a}\n      x: *f"), "line 6, shares it with other places, as &f"),
        ("s.yaml", rules(" {text: &css a}\n      x: {html: *css}"), "as &css"),
        ("s.yaml", "beans: {A: &a {url: /a, fields: {v: {text: a}}}, Item: {<<: *a, url: /b}}", "from an anchor"),
        ("s.yaml", rules(' {text: ".${unit}"}'), "uses ${unit}, which the edit would remove"),
    ],
)
def test_a_place_that_is_shared_or_unclear_is_refused(file, name, text, reason):
    edits = file(name, text).plan_item(v=Text("b"))
    assert reason in edits.refused["Item.v"]
    assert (edits.changed, edits.diff()) == ([], "")


def test_a_refusal_does_not_hold_back_other_changes(file):
    edits = file("s.yaml", rules(" &f {text: a}\n      x: *f")).plan_item(v=Text("i"), w=Text("u"))
    assert (edits.changed, list(edits.refused)) == (["Item.w"], ["Item.v"])


@pytest.mark.parametrize(("name", "text"), [("s.py", module('Text("ab")')), ("s.yaml", rules(' {text: "ab"}'))])
@pytest.mark.parametrize("typed", ['"cd"', '"ab", re="x"', '"'])
def test_a_file_that_has_changed_meanwhile_is_left_alone(file, name, text, typed):
    source = file(name, text)
    edits = source.plan_item(v=Text("b"))
    source.path.write_text(changed := text.replace('"ab"', typed))
    assert "has changed since it was loaded" in source.plan_item(v=Text("b")).refused["Item.v"]
    with pytest.raises(DeclarationError, match=f"{name} has changed since it was read"):
        edits.write()
    assert source.path.read_text() == changed


def test_a_read_only_file_is_left_alone(file):
    source = file("s.yaml", rules(" {text: a}"))
    source.path.chmod(0o444)
    with pytest.raises(DeclarationError, match="is read-only"):
        source.edit(v=Text("b"))
    assert source.path.read_text() == rules(" {text: a}")


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("name", ["s.py", "s.yaml", "s.json"])
def test_a_chain_of_edits_always_loads_as_what_was_asked(file, name, seed):
    rng = random.Random(seed)

    def field(depth=0):
        text = "".join(rng.choices([*"\"'\\\n#:,{}[]() é😀", "null", " # "], k=rng.randrange(4)))
        options = {key: text for key in rng.sample(["default", "re"], rng.randrange(3)) if not depth}
        options |= {"re": re.escape(f"x{text}")} if "re" in options else {}
        css = rng.choice(["a", "#b, i", "[c='é']", 'p > [d="#"]'])
        makers = [
            lambda: Text(css, own=rng.random() < 0.5, **options),
            lambda: Text(xpath="//a", **options),
            lambda: Attr(css, *rng.sample(["id", "lang"], rng.randint(1, 2)), **options),
            lambda: Json("$.a", css=css, **options),
            lambda: SchemaOrg("Thing", "$.name", **options),
            lambda: First(*(field(1) for _ in range(rng.randint(2, 3))), **options),
        ]
        return rng.choice(makers[: 6 - depth])()

    texts = {
        "s.py": [module("Text('a')"), module("Text(  # one\n  'a',  # two\n  own=True  # three\n)")],
        "s.yaml": [rules(" {text: a}  # one"), rules("\n        own: true  # one\n        text: a  # two")],
        "s.json": ['{"beans":{"Item":{"url":"/p","fields":{"v":{"text":"a"}}}}}'],
    }
    source = file(name, text := rng.choice(texts[name]))
    for _ in range(3):
        edited = source.edit(v=(new := field())).decode()
        assert same(fields_of(source.beans["Item"])["v"], new)
        assert all(comment in edited for comment in re.findall(r"# \w+", text))
