"""Editing rule files in the console: the API over a real crawl, and the page in Chromium."""

import codecs
import stat

import pytest
from playwright.sync_api import expect

from scrapy_beans.console.rule_versions import VERSIONS_KEPT, RuleVersions
from tests.console.api_client import Client
from tests.console.editing import editor_of, expect_rules, marked_line, rules_text, type_rules
from tests.console.holding import held_back
from tests.support.project import wait_for

RULES = "beans:\n  Product:\n    url: /p/{sku}\n    fields:\n      title: {text: h1}\n"
OTHER = RULES.replace("Product", "Review").replace("/p/", "/r/")
SPIDER = """
class Shop(BeanSpider):
    name = "s"
    rule_files = ["shop.yaml", "other.yaml"]
    start_urls = [SITE + "/p/1"]
"""


@pytest.fixture
def site(serve):
    return serve(lambda hit: "<h1>one</h1> <h2>two</h2>")


@pytest.fixture
def file(project, site):
    project.write(site, SPIDER)
    (project.root / "other.yaml").write_text(OTHER)
    (project.root / "shop.yaml").write_text(RULES)
    return project.root / "shop.yaml"


@pytest.fixture
def start(project, file):
    return lambda **settings: project.start(BEANS_WAIT_FOR_STARTS=True, BEANS_CONSOLE_PORT=0, **settings)


@pytest.fixture
def open_rules(open_console):
    def open_tab(run):
        page = open_console(run)
        page.get_by_role("link", name="Rules").click()
        expect_rules(page, RULES)
        return page

    return open_tab


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def save(page, text):
    type_rules(page, text)
    click(page, "Save")
    expect(page.locator("#rule-note")).to_contain_text("Saved shop.yaml.")


def kept_texts(api):
    return [api.get(f"rules/shop.yaml/versions/{each['id']}")["text"] for each in api.get("rules/shop.yaml/versions")]


def test_one_tab_completes_checks_undoes_and_remembers(start, open_rules, file):
    page = open_rules(start())
    editor, options = editor_of(page), page.locator("#editor").get_by_role("option")

    editor.press("ControlOrMeta+End")
    page.keyboard.type("      size: {by_l")
    options.filter(has_text="by_label").click()
    page.keyboard.type("Size, requ")
    expect(options).to_have_text(["required"])
    options.click()
    page.keyboard.type("fa")
    options.filter(has_text="false").click()
    page.keyboard.type("}\n")
    page.keyboard.type("note:\n")
    page.keyboard.type("text: h2 \nown")
    expect(options.first).to_have_text("own")
    page.keyboard.press("Escape")
    added = "      size: {by_label: Size, required: false}\n      note:\n        text: h2 \n        own"
    assert rules_text(page) == RULES + added
    type_rules(page, RULES)
    editor.get_by_text("text", exact=True).hover()
    expect(page.locator("#editor .help")).to_contain_text("An element's text")

    type_rules(page, RULES.replace("    fields", "     fields"))
    expect(page.locator("#rule-fault")).to_contain_text("line 4: the indentation is wrong")
    expect(marked_line(page)).to_have_text("fields:")
    type_rules(page, RULES + "# mine\n")
    expect(page.locator("#rule-fault")).to_be_hidden()
    editor.press("Tab")
    expect(editor).not_to_be_focused()
    page.get_by_role("link", name="Overview").click()
    page.keyboard.press("ControlOrMeta+s")
    expect(page.locator("#rule-note")).to_be_visible()
    wait_for(lambda: file.read_text() == RULES + "# mine\n")

    page.get_by_label("Rule file").select_option("other.yaml")
    expect_rules(page, OTHER)
    editor.press("ControlOrMeta+z")
    assert rules_text(page) == OTHER
    page.get_by_label("Rule file").select_option("shop.yaml")
    expect_rules(page, RULES + "# mine\n")
    editor.press("ControlOrMeta+z")
    expect_rules(page, RULES.replace("    fields", "     fields"))
    page.get_by_label("Rule file").select_option("other.yaml")
    click(page, "Discard")
    expect_rules(page, OTHER)

    with held_back(page, "**/api/rules/other.yaml", lambda: click(page, "Reload")):
        type_rules(page, OTHER + "# unsaved\n")
    expect(page.locator("#editor-tools")).to_have_attribute("aria-busy", "false")
    assert rules_text(page) == OTHER + "# unsaved\n"
    page.on("dialog", lambda dialog: dialog.accept())
    page.reload()
    expect_rules(page, OTHER + "# unsaved\n")
    expect(page.get_by_label("Rule file")).to_have_value("other.yaml")
    expect(page.locator("#unsaved")).to_be_visible()


def test_two_tabs_and_an_edit_on_disk_lose_nothing(start, open_rules, file):
    run = start()
    first, second = open_rules(run), open_rules(run)
    type_rules(second, RULES + "# second\n")
    save(first, RULES + "# first\n")
    expect(second.locator("#conflict del")).to_have_text("− # first")
    expect(second.locator("#conflict ins")).to_have_text("+ # second")

    save(first, RULES + "# first again\n")
    click(second, "Overwrite the file")
    expect(second.locator("#conflict")).to_contain_text("has changed again")
    expect(second.locator("#conflict del")).to_have_text("− # first again")
    assert file.read_text() == RULES + "# first again\n"
    click(second, "Overwrite the file")
    expect(editor_of(second)).to_be_focused()
    expect(first.locator("#rule-note")).to_contain_text("was changed elsewhere")
    assert rules_text(first) == file.read_text() == RULES + "# second\n"

    first.get_by_text("Earlier versions", exact=True).click()
    expect(first.locator("#version-difference ins")).to_have_text("+ # first again")
    click(first, "Put in the editor")
    click(first, "Save")
    expect_rules(second, RULES + "# first again\n")

    for text, reason in [(RULES.replace("text", "txet"), "line 5"), (RULES + "name: t\n", "restart the crawl")]:
        file.write_text(text)
        expect(first.locator("#not-in-force")).to_contain_text(reason)
        expect_rules(first, text)
        expect(first.locator("#refused")).to_be_visible()
    save(first, RULES)
    expect(first.locator("#not-in-force")).to_be_hidden()


def test_a_late_answer_does_not_take_a_warning_away(start, open_rules, file):
    page = open_rules(start())
    type_rules(page, RULES + "# mine\n")
    with held_back(page, "**/api/rule-states"):
        file.write_text(RULES + "# theirs\n")
        click(page, "Save")
        expect(page.locator("#conflict")).to_contain_text("Nothing was saved.")
    # The page asks again only when it has dealt with that answer.
    with page.expect_request("**/api/status"):
        pass
    assert page.locator("#conflict").is_visible()
    expect(page.locator("#conflict")).to_contain_text("Nothing was saved.")


def test_a_save_reaches_another_redis_worker_and_its_tab(start, open_rules, file, project, site, redis_server):
    shared = {"BEANS_FRONTIER": "redis", "REDIS_URL": redis_server.url}
    one = start(**shared)
    first = open_rules(one)
    (project.root / "copy").mkdir()
    (own := project.root / "copy" / "shop.yaml").write_text(RULES)
    project.write(site, SPIDER.replace("shop.yaml", "copy/shop.yaml"))
    two = start(**shared)
    second = open_rules(two)

    save(first, edited := RULES.replace("h1", "h2"))
    expect(second.locator("#rule-note")).to_contain_text("was changed elsewhere")
    assert (rules_text(second), own.read_text()) == (edited, RULES)
    Client(one).post("pause")
    Client(two).post("starts", starts=[f"{site.url}/p/2"])
    wait_for(lambda: any(each["data"] == {"title": "two"} for each in Client(two).get("items")))

    type_rules(first, edited + "# first\n")
    save(second, edited + "# second\n")
    expect(first.locator("#conflict del")).to_have_text("− # second")
    click(first, "Discard my edit")
    expect_rules(first, edited + "# second\n")
    assert kept_texts(Client(two)) == [edited + "# second\n", edited, RULES]


def test_a_save_keeps_the_encoding_and_what_it_replaces(start, file):
    api, text = Client(start()), (RULES + "# thé 🍵\n").replace("\n", "\r\n")
    marked = [(codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le"), (codecs.BOM_UTF16_BE, "utf-16-be")]
    for mark, encoding in [*marked, (codecs.BOM_UTF32_LE, "utf-32-le"), (b"", "utf-16-le"), (b"", "utf-8")]:
        file.write_bytes(mark + text.encode(encoding))
        old = api.get("rules/shop.yaml")
        assert old["text"] == text
        api.call("PUT", "rules/shop.yaml", old | {"text": text + "# more"})
        assert file.read_bytes() == mark + (text + "# more").encode(encoding)
        assert kept_texts(api)[:2] == [text + "# more", text]

    file.write_bytes(b"# th\xe9\n")
    unreadable = api.get("rules/shop.yaml")
    assert "not UTF-8 text" in unreadable["not_in_force"]["message"]
    api.call("PUT", "rules/shop.yaml", unreadable)
    assert file.read_bytes() == (text + "# more").encode()
    assert b"# th\xe9\n" in [path.read_bytes() for path in file.parent.glob(".scrapy/**/shop.yaml/*")]
    api.get("rules/shop.yaml/versions/..%2F..", 404)
    api.get("rules/settings.py/versions", 404)


def test_versions_are_private_and_bounded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    versions = RuleVersions("s", "shop.yaml")
    for number in [*range(VERSIONS_KEPT + 2), 9]:
        versions.keep(b"%d" % number)
    kept = [int(versions.read(each)) for each in versions.times()]
    assert kept == [9, *(number for number in range(VERSIONS_KEPT + 1, 1, -1) if number != 9)]
    assert {stat.S_IMODE(path.stat().st_mode) for path in versions.folder.iterdir()} == {0o600}
