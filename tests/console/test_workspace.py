"""`scrapy beans console` with no crawl running: opening rule files, and trying them."""

import os
import signal

from playwright.sync_api import expect

from tests.console.api_client import Client
from tests.console.editing import expect_rules, type_rules

RULES = """
name: shop
start_urls: [SITE/p/1]
beans:
  Product:
    url: /p/{sku}
    fields:
      title: {text: h1}
"""


def test_a_console_starts_in_a_bare_folder_and_tries_the_rules_as_they_are_saved(serve, project):
    site = serve(lambda hit: "<h1>Tea</h1><h2>Green</h2>")
    (project.root / "scrapy.cfg").unlink()
    run = project.scrapy("beans", "console")
    api = Client(run)
    assert [api.get("status")[name] for name in ("spider", "state", "can")] == [None, "idle", ["draft"]]
    for view in ("lanes", "hosts", "proxies", "health", "items", "failures", "days", "history", "rules"):
        api.get(view)
    assert api.send("GET", "/metrics").status == 200
    for route in ("run", "crawls/open", "draft", "draft/keep", "repair", "trial", "fields", "pages/1/source"):
        assert api.send("POST", f"/api/{route}", {}, Authorization=None).status == 401
        assert api.send("POST", f"/api/{route}", {}, Origin="null").status == 403
    for name in ("../up.yaml", "spider.py", ".hidden.yaml"):
        assert "cannot name a rule file" in api.post("draft/keep", 400, name=name, text=RULES)["error"]
    rules = project.root / "shop.yaml"
    rules.write_text(RULES.replace("SITE", site.url))
    (project.root / "compose.yaml").write_text("services: {}")
    assert api.get("crawls") == {"open": None, "choices": ["shop.yaml"]}
    api.post("crawls/open", 404, name="../shop.yaml")
    api.post("crawls/open", name="shop.yaml")
    assert api.get("status")["spider"] == "shop"
    assert "Tea" in str(api.post("try", url=f"{site.url}/p/1")["beans"])
    rules.write_text(rules.read_text().replace("h1", "h2"))
    assert "Green" in str(api.post("try", url=f"{site.url}/p/1")["beans"])
    api.post("try", 400, url=site.url.replace("127.0.0.1", "localhost"))
    os.kill(run.process.pid, signal.SIGINT)
    assert run.wait().code == 0
    assert "Traceback" not in run.log


def test_a_file_with_a_fault_is_opened_and_mended(serve, project, open_console):
    site = serve(lambda hit: "<h1>Tea</h1>")
    good = RULES.replace("SITE", site.url)
    (project.root / "scrapy.cfg").unlink()
    (project.root / "first.yaml").write_text("beans: [")
    (project.root / "shop.yaml").write_text(bad := good.replace("{text:", "{txet:"))
    page = open_console(project.scrapy("beans", "console", "first.yaml"))
    page.get_by_role("link", name="Rules").click()
    expect(page.locator("#rule-fault")).to_contain_text("first.yaml")
    page.select_option("#crawl-choice", "shop.yaml")
    expect_rules(page, bad)
    expect(page.locator("#rule-fault")).to_contain_text("txet")
    type_rules(page, good)
    page.click("#save")
    expect(page.locator("#rule-note")).to_contain_text("Saved shop.yaml")
    page.fill("#try-url", f"{site.url}/p/1")
    page.click("#try-button")
    expect(page.locator("#dry-run")).to_contain_text("Tea")
    assert (project.root / "shop.yaml").read_text() == good
