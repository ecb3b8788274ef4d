"""The console's page in a real Chromium, over a real crawl."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.editing import expect_rules, marked_line, type_rules
from tests.support.project import wait_for

MARKUP = "<img src=/planted> <b>Sencha</b>"
RULES = """\
beans:
  Listing:
    url: /c/{category}
    emit: false
    fields:
      links: {link: a, follow: true, type: "list[str]"}
  Product:
    url: /p/{sku}
    fields:
      title: {text: h1}
      code: {text: .code, type: int}
"""
SPIDER = """
class Shop(BeanSpider):
    name = "s"
    rule_files = ["shop.yaml"]
    start_urls = [SITE + "/c/tea"]
"""


def shop(hit):
    if hit.path.startswith("/c/"):
        return "<a href=/p/1>one</a> <a href=/p/2>two</a> <a href=/p/gone>gone</a>"
    if hit.path in ("/p/1", "/p/2", "/p/added"):
        return f"<h1>{MARKUP.replace('<', '&lt;')}</h1> <h2>Uji</h2> <p class=code>9007199254740993</p>"
    return None


@pytest.fixture
def site(serve):
    return serve(shop)


@pytest.fixture
def page(project, site, open_console):
    """The console of a looping crawl."""
    (project.root / "shop.yaml").write_bytes(RULES.replace("\n", "\r\n").encode())
    token = "a-token-for-this-test"
    run = project.write(site, SPIDER).start(
        BEANS_LOOP=True, BEANS_LOOP_INTERVAL=0.5, BEANS_CONSOLE_PORT=0, BEANS_CONSOLE_TOKEN=token
    )
    wait_for(lambda: site.hits or run.code is not None)
    return open_console(run, token)


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_a_crawl_is_watched_and_steered(page, project, site):
    expect(page.locator("#state")).to_have_text("Running")
    expect(page.locator("#figures")).to_contain_text(re.compile(r"Pages[1-9]\d*Items[1-9]"))
    expect(page.locator("#fields tr", has_text="Product.title")).to_contain_text("100%")
    expect(page.locator("#hosts")).to_contain_text("127.0.0.1")
    expect(page.locator("#failures a").first).to_have_attribute("href", f"{site.url}/p/gone")
    expect(page.locator("#proxies")).to_have_text("No proxy pool is in use.")

    page.locator("#items summary").first.click()
    page.get_by_label("Add starts").fill(f"{site.url}/p/added")
    expect(page.locator(".held")).to_contain_text("Recent items")
    expect(page.locator("#items details[open] pre")).to_contain_text(f'"title": "{MARKUP}", "code": "9007199254740993"')
    assert page.locator("#items img").count() == 0
    expect(page.get_by_label("Add starts")).to_be_focused()
    expect(page.locator("#progress polyline.pages")).to_be_attached()

    click(page, "Pause")
    expect(page.locator("#state")).to_have_text("Paused")
    expect(page.get_by_role("button", name="Resume")).to_be_focused()
    click(page, "Add")
    expect(page.locator("#starts-outcome")).to_have_text("1 start: 1 queued.")
    page.get_by_role("button", name="Resume").press("Enter")
    wait_for(lambda: "/p/added" in site.paths())
    click(page, "Retry all")
    expect(page.locator("#retry-note")).to_have_text(re.compile(r"Queued \d+ requests? again\."))

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    click(page, "Stop…")
    click(page, "Cancel")
    expect(page.locator("#state")).to_have_text("Running")
    click(page, "Stop…")
    click(page, "Stop the crawl")
    expect(page.locator("#state")).to_have_text("Stopped")
    expect(page.get_by_role("button")).to_have_count(0)


def test_dry_run_shows_conditions_and_the_next_page(page, site):
    page.get_by_role("link", name="Rules").click()
    shown = page.locator("#dry-run")
    expect_rules(page, RULES)

    def run(path, option, under="url: /p/{sku}"):
        type_rules(page, RULES.replace(under, f"{under}\n    {option}"))
        page.get_by_label("URL to try").fill(site.url + path)
        click(page, "Try")

    run("/p/1", "only_if: .price")
    expect(shown).to_contain_text("only_if: .price matches nothing")
    run("/p/1", 'when: "@.code < 1"')
    expect(shown).to_contain_text("left out by when")
    run("/p/1", "exclude: /p/1")
    expect(shown).to_contain_text("Product.exclude: it fits the URL")
    run("/c/tea", "exclude: /p/gone")
    expect(shown.locator("tr", has_text="Not followed, as exclude fits it")).to_contain_text("/p/gone")
    run("/c/tea", "next: {page_number: page}", under="emit: false")
    expect(shown).to_contain_text(f"List: 3 rows. The next page is GET {site.url}/c/tea?page=2")


def test_rules_are_edited_tried_and_saved(page, project, site):
    file, editor = project.root / "shop.yaml", page.get_by_role("textbox", name="Rules")
    page.get_by_role("link", name="Rules").click()
    expect_rules(page, RULES)

    type_rules(page, RULES.replace("{text: h1}", "{txet: h1}"))
    click(page, "Save")
    expect(marked_line(page)).to_contain_text("txet")
    expect(page.locator("#rule-fault")).to_contain_text("txet")

    edited = RULES + "      origin: {text: h2}\n"
    type_rules(page, edited + "      year: {text: h2, type: int}\n")
    page.get_by_label("URL to try").fill(f"{site.url}/p/1")
    click(page, "Try")
    expect(page.locator("#dry-run tbody tr").nth(0)).to_have_text(f'titlefound"{MARKUP}"')
    expect(page.locator("#dry-run tbody tr").nth(2)).to_have_text('originfound"Uji"')
    expect(page.locator("#dry-run tbody tr").nth(3)).to_contain_text(re.compile("yearfailed.*Uji"))
    page.get_by_label("URL to try").fill(f"{site.url}/c/tea")
    click(page, "Try")
    expect(page.locator("#dry-run details", has_text="3 links")).to_contain_text(f"{site.url}/p/2")

    file.write_text(RULES + "# theirs\n")
    type_rules(page, edited)
    editor.press("Control+s")
    expect(page.locator("#conflict")).to_contain_text("Nothing was saved.")
    assert file.read_text() == RULES + "# theirs\n"
    click(page, "Overwrite the file")
    expect(page.locator("#rule-note")).to_have_text("Saved shop.yaml.")
    assert file.read_bytes() == edited.replace("\n", "\r\n").encode()

    page.get_by_role("link", name="Overview").click()
    expect(page.locator("#items summary").first).to_contain_text("Uji")
    project.runs[0].process.kill()
    expect(page.locator("#state")).to_have_text("Lost")
    expect(page.get_by_role("button", name="Pause")).to_be_disabled()
