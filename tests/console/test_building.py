"""Drafting a crawl and repairing it, in a real Chromium and on the demo shop."""

import csv
import re
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.console.api_client import Client
from tests.console.editing import rules_text, type_rules
from tests.support.project import wait_for
from tests.support.site import redirect

RULES = """\
# The tea shop.
beans:
  Listing:
    url: /c/tea
    emit: false
    next: {link: a.next}
    fields:
      links: {link: a.name, follow: true, type: "list[str]"}
  Product:
    url: /p/{sku}
    exclude: /p/staff-blend
    fields:
      title: {text: h1}
      stock: {text: .availability}
"""
RULE_SPIDER = """
class Shop(BeanSpider):
    name = "s"
    rule_files = ["shop.yaml"]
    start_urls = [SITE + "/c/tea"]
"""
PYTHON_SPIDER = """
class Product(Bean, url="/p/{sku}"):
    title: str = Text("h1")
    price: str = Text("#price")

class Shop(BeanSpider):
    name = "s"
    beans = [Product]
    start_urls = [SITE + "/p/" + sku for sku in ("longjing", "jasmine", "lapsang", "baihao")]
"""
TITLES = {"Dragon Well", "Big Red Robe", "Jasmine Pearls", "Smoke & Pine", "Silver Needle", "Cinnamon Rock"}


@pytest.fixture
def shop(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "example_project")
    from demo_shop import DemoShop

    with DemoShop() as opened:
        yield opened


def click(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def start_console(project, *args):
    return project.scrapy("beans", "console", *args, "-sBEANS_CONSOLE_PORT=0")


def download(page, name):
    with page.expect_download() as saving:
        click(page, name)
    return saving.value


def test_a_crawl_is_drafted_tried_run_and_downloaded(project, shop, serve, open_console):
    (project.root / "scrapy.cfg").unlink()
    (project.root / "site.yaml").write_text("mine")
    release = threading.Event()
    slow = serve(lambda hit: release.wait(20) and None)
    page = open_console(start_console(project))
    item = page.get_by_label(re.compile("^Page to read"))

    item.fill(f"{slow.url}/p/1")
    click(page, "Draft")
    wait_for(lambda: slow.hits)
    click(page, "Cancel")
    expect(page.locator("#draft-note")).to_have_text("Cancelled.")
    expect(page.locator("#draft-start")).to_be_focused()
    release.set()

    item.fill(f"{shop.url}/p/longjing")
    page.get_by_label("Page that lists such items").fill(f"{shop.url}/c/tea")
    click(page, "Add a value")
    for row, (name, value) in enumerate(
        {"title": "Dragon Well", "award": "Spring Cup, gold", "stock": "In stock"}.items()
    ):
        page.get_by_label("Name", exact=True).nth(row).fill(name)
        page.get_by_label("Value", exact=True).nth(row).fill(value)
    click(page, "Draft")
    expect(page.locator("#drafted tr", has_text="award")).to_contain_text("Spring Cup, gold")
    expect(page.locator("#drafted tr", has_text="address")).to_contain_text("longjing")
    expect(page.locator("#drafted")).to_contain_text(f"The next page is {shop.url}/c/tea?page=2, and it has new rows.")
    text = page.get_by_label("The rule file").text_content()
    assert "title: {text: h1}" in text
    item.fill(f"{shop.url}/p/jasmine")
    expect(page.locator("#drafted-stale")).to_be_visible()

    click(page, "Keep and try")
    expect(page.locator("#keep-note")).to_contain_text("site.yaml exists already")
    page.get_by_label("File name").fill("tea.yaml")
    click(page, "Keep and try")
    expect(page.locator("#dry-run")).to_contain_text("Dragon Well")
    expect(page.locator("#try-url")).to_have_value(f"{shop.url}/p/longjing")
    assert rules_text(page) == (project.root / "tea.yaml").read_text() == text
    assert (project.root / "site.yaml").read_text() == "mine"

    type_rules(page, text.replace("stock:", "supply:"))
    page.click("#run")
    click(page, "Save and run")
    expect(page.locator("#state")).to_have_text("Finished", timeout=90_000)
    expect(page.locator("#run")).to_have_text("Run again")
    expect(page.locator("#verdict")).to_have_text("Healthy")
    expect(page.locator("#items")).to_contain_text("Jasmine Pearls")
    expect(page.locator("#dataset-note")).to_be_hidden()
    saved = download(page, "CSV")
    assert saved.suggested_filename.startswith("tea-")
    assert sorted(row["title"] for row in csv.DictReader(saved.path().read_text().splitlines())) == sorted(TITLES)
    sheet = pytest.importorskip("openpyxl").load_workbook(download(page, "Excel").path().open("rb")).active
    header, *cells = sheet.values
    assert sorted(row[header.index("supply")] for row in cells) == ["In stock"] * 5 + ["Sold out"]

    shop.redesigned = True
    page.click("#run")
    expect(page.locator("#remark")).to_contain_text("If the site was redesigned, press Repair.", timeout=90_000)


def test_a_draft_says_what_it_cannot_do(project, serve):
    (project.root / "scrapy.cfg").unlink()
    own = project.root / "own.html"
    own.write_text("<h1>Local words</h1>")
    pages = {
        "/p/1": "<h1>Sencha</h1><p class=price>4.50</p>",
        "/away": redirect(own.as_uri()),
    }
    site = serve(lambda hit: pages.get(hit.path))
    api = Client(start_console(project))

    def draft(status, path, **values):
        pairs = [{"name": name, "value": value} for name, value in values.items()]
        return api.post("draft", status, urls=[path if ":" in path else site.url + path], values=pairs)

    partly = draft(200, "/p/1", title="Sencha", colour="green")
    assert [each["name"] for each in partly["missing"]] == ["colour"]
    assert {each["name"]: each["value"] for each in partly["fields"]}["title"] == "Sencha"
    assert draft(200, "/p/1", colour="green")["text"] is None
    assert "Sencha" in [each["value"] for each in draft(200, "/p/1")["fields"]]
    assert draft(502, "/gone")["error"] == f"{site.url}/gone gave HTTP 404. Check the address."
    assert draft(502, "/away")["error"] == f"{site.url}/away gave HTTP 302. Try again later."
    assert "not an http or https URL" in draft(400, own.as_uri())["error"]
    assert "as in net_weight" in draft(400, "/p/1", **{"net weight": "1"})["error"]
    assert "has no value" in draft(400, "/p/1", title=" ")["error"]
    api.post("repair", 409)


def test_a_first_run_is_repaired_when_the_site_changes_half_way(project, shop, open_console):
    rules = project.root / "shop.yaml"
    rules.write_text(RULES)
    source = RULE_SPIDER.replace('SITE + "/c/tea"', 'SITE + "/p/longjing", SITE + "/p/jasmine"')
    source += """
    async def start(self):
        async for request in super().start():
            yield request
        await asyncio.sleep(120)
"""
    run = project.write(shop, source).start(BEANS_CONSOLE_PORT=0, HTTPCACHE_ENABLED=True)
    api = Client(run)
    wait_for(lambda: api.get("status")["items"] == 2)
    wait_for(lambda: list(project.root.rglob("kept/Product.json")))
    api.post("draft", 409, urls=[shop.url])
    shop.redesigned = True
    api.post("starts", starts=[f"{shop.url}/c/tea", *(f"{shop.url}/p/rougui?n={n}" for n in range(20))])
    page = open_console(run)

    page.locator("#findings").get_by_role("button", name="Repair Product.title").click()
    card = page.locator("#repair-card")
    expect(card.locator("dd")).to_have_text(["{text: h1}", re.compile(r"\{text: .*product-name")])
    expect(card.locator("tr", has_text="/p/longjing").locator("td")).to_have_text(
        [f"{shop.url}/p/longjing", "Dragon Well", "no value", "Dragon Well"]
    )
    expect(card.locator("pre .bad").last).to_contain_text("title: {text: h1}")

    api.call("PUT", "rules/shop.yaml", {"text": RULES + "# Mine.\n", "version": api.get("rules/shop.yaml")["version"]})
    click(page, "Save and read again")
    expect(page.locator("#repair-note")).to_contain_text("shop.yaml has changed meanwhile")
    assert rules.read_text() == RULES + "# Mine.\n"

    page.locator("#fields").get_by_role("button", name="Repair Product.title").click()
    click(page, "Save and read again")
    expect(page.locator("#repair-note")).to_contain_text("Saved shop.yaml.")
    expect(card).to_be_focused()
    assert re.sub(r"title: .*product-name.*", "title: {text: h1}", rules.read_text()) == RULES + "# Mine.\n"
    wait_for(lambda: api.get("status")["items"] >= 26)
    api.post("stop")
    assert {item["title"] for item in run.wait().items} == TITLES


def test_rules_are_repaired_between_runs_and_python_is_only_shown(project, shop, open_console):
    (project.root / "shop.yaml").write_text(RULES)
    project.write(shop, PYTHON_SPIDER + RULE_SPIDER.replace('"s"', '"ruled"').replace("Shop", "Ruled"))
    source = (project.root / "spiders.py").read_text()
    for shop.redesigned in (False, True):
        for run in [project.start(("crawl", name)) for name in ("s", "ruled")]:
            run.wait()

    page = open_console(start_console(project, "s"))
    click(page, "Repair Product.title")
    expect(page.locator("#repair pre .good").last).to_contain_text("product-name")
    expect(page.locator("#repair")).to_contain_text("run scrapy beans repair s --write")
    expect(page.locator("#repair-save")).to_be_hidden()
    assert (project.root / "spiders.py").read_text() == source

    page = open_console(start_console(project, "ruled"))
    click(page, "Repair Product.title")
    click(page, "Save the repair")
    expect(page.locator("#repair-note")).to_contain_text("Saved shop.yaml.")
    click(page, "Run the crawl")
    expect(page.locator("#verdict")).to_have_text("Healthy")
    expect(page.locator("#items")).to_contain_text("Dragon Well")


def test_a_field_with_no_repair_says_why(project, serve):
    words = ["<h1>Sencha</h1><p class=origin>Uji</p>"]
    site = serve(lambda hit: words[0])
    (project.root / "shop.yaml").write_text(
        f"start_urls: ['{site.url}/p/1']\nbeans:\n  Tea: {{url: /p/1, fields: {{origin: {{text: .origin}}}}}}\n"
    )
    (project.root / "scrapy.cfg").unlink()
    api = Client(start_console(project, "shop.yaml"))
    assert api.post("repair")["faults"][0]["reason"].startswith("no run has read a page well")
    project.scrapy("beans", "run", "shop.yaml").wait()
    words[0] = "<h1>Sencha</h1>"
    repair = api.post("repair")
    assert (repair["changes"], repair["files"], repair["diff"]) == ([], [], "")
    [fault] = repair["faults"]
    assert fault["name"] == "Tea.origin"
    assert "No place on today's pages is sure to hold the value" in fault["reason"]
    assert "scrapy beans" not in fault["reason"]
    api.post("repair/save", 409, id=repair["id"])
