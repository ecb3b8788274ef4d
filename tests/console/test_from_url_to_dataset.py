"""The whole way in Chromium, from an empty folder to a spreadsheet."""

import csv
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.console.editing import rules_text, type_rules

EXAMPLE = Path(__file__).parents[2] / "example_project"
TITLES = ["Big Red Robe", "Cinnamon Rock", "Dragon Well", "Jasmine Pearls", "Silver Needle", "Smoke & Pine"]


@pytest.fixture
def shop(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    from demo_shop import DemoShop

    with DemoShop() as shop:
        yield shop


def download(page, name):
    with page.expect_download() as saving:
        page.get_by_role("button", name=name, exact=True).click()
    return saving.value


def test_a_crawl_is_drafted_tried_run_and_downloaded(shop, project, open_console):
    (project.root / "scrapy.cfg").unlink()
    page = open_console(project.scrapy("beans", "console"))
    page.fill("#draft-item", f"{shop.url}/p/longjing")
    page.fill("#draft-list", f"{shop.url}/c/tea")
    for row, (name, value) in enumerate({"title": "Dragon Well", "grams": "100"}.items()):
        page.get_by_label("Name", exact=True).nth(row).fill(name)
        page.get_by_label("Value", exact=True).nth(row).fill(value)
    page.click("#draft-start")
    page.fill("#keep-name", "teas.yaml", timeout=60_000)
    page.get_by_role("button", name="Keep and try").click()
    expect(page.locator("#rules-view")).to_contain_text("Dragon Well")

    type_rules(page, rules_text(page).replace("grams:", "weight:"))
    page.click("#run")
    page.get_by_role("button", name="Save and run").click()
    expect(page.locator("#state")).to_have_text("Finished", timeout=90_000)
    expect(page.locator("#run")).to_have_text("Run again")
    expect(page.locator("#verdict")).to_have_text("Healthy")
    expect(page.locator("#overview-view")).to_contain_text("Jasmine Pearls")
    expect(page.locator("#dataset-note")).to_be_hidden()

    saved = download(page, "CSV")
    rows = list(csv.DictReader(saved.path().read_text().splitlines()))
    assert saved.suggested_filename.startswith("teas-")
    assert sorted(row["title"] for row in rows) == TITLES
    sheet = pytest.importorskip("openpyxl").load_workbook(download(page, "Excel").path().open("rb")).active
    header, *cells = sheet.values
    assert sorted(row[header.index("weight")] for row in cells) == [50, 75, 100, 100, 250, 1000]
