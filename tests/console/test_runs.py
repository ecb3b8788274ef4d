"""Running a crawl from `scrapy beans console`, and downloading its items."""

import json
import os
import re
import signal
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.console.api_client import Client
from tests.console.editing import rules_text, type_rules
from tests.support.project import wait_for

RULES = """
name: shop
start_urls: ["SITE/p/{1..30}"]
beans:
  Product:
    url: /p/{sku}
    fields:
      sku: {param: sku, type: int}
      title: {text: h1}
"""


@pytest.fixture
def gate():
    """The pages after the third wait until it is set."""
    yield (event := threading.Event())
    event.set()


@pytest.fixture
def console(serve, project, gate):
    def page(hit):
        if hit.path.startswith("/p/") and int(hit.path[3:]) > 3:
            gate.wait(60)
        return "<h1>Tea</h1>"

    def start(*options):
        run = project.scrapy("beans", "console", "shop.yaml", *options)
        return run, Client(run, "sesame" if "sesame" in str(options) else None)

    (project.root / "scrapy.cfg").unlink()
    (project.root / "shop.yaml").write_text(RULES.replace("SITE", serve(page).url))
    return start


def begin(api):
    assert api.post("run")["running"]
    wait_for(lambda: (status := api.get("status"))["state"] == "running" and status["items"], 60)


def ended(api):
    wait_for(lambda: not api.get("run")["running"], 60)
    return api.get("status"), api.get("run")


def download(api, dataset):
    response = api.send("GET", f"/api/datasets/{dataset['id']}/jsonl")
    return response.headers["Content-Disposition"], sorted(
        json.loads(line)["sku"] for line in response.text.splitlines()
    )


def child_of(run):
    [pid] = Path(f"/proc/{run.process.pid}/task/{run.process.pid}/children").read_text().split()
    return int(pid)


needs_proc = pytest.mark.skipif(not Path("/proc/thread-self/children").exists(), reason="needs Linux's /proc")


@needs_proc
def test_a_later_run_that_fails_or_is_killed_leaves_the_earlier_items(console, project, gate):
    run, api = console("-sBEANS_CONSOLE_TOKEN=sesame", "-sFEEDS=" + json.dumps({"own.jsonl": {"format": "jsonl"}}))
    gate.set()
    api.post("run")
    status, state = ended(api)
    assert (status["ending"]["kind"], status["items"], status["verdict"]) == ("finished", 30, "healthy")
    assert len(api.get("items")) == len((project.root / "own.jsonl").read_text().splitlines()) == 30
    [good] = state["datasets"]
    assert good["caveat"] is None
    assert api.send("GET", f"/api/datasets/{good['id']}/csv", Authorization=None).status == 401
    api.get("datasets/../csv", 404)

    rules = project.root / "shop.yaml"
    text = rules.read_text()
    rules.write_text(text.replace("{text:", "{txet:"))
    api.post("run")
    status, state = ended(api)
    assert status["ending"]["kind"] == "failed"
    assert "txet" in status["ending"]["why"]
    assert state["datasets"] == [good]

    rules.write_text(text)
    gate.clear()
    begin(api)
    api.post("run", 409)
    assert b"sesame" not in Path(f"/proc/{child_of(run)}/cmdline").read_bytes()
    os.kill(child_of(run), signal.SIGKILL)
    status, state = ended(api)
    assert status["ending"]["kind"] == "lost"
    assert download(api, state["datasets"][-1])[1] == list(range(1, 31))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_crawl_stops_with_its_console_and_is_resumed_in_the_next(console, project, gate, number):
    run, api = console("-sJOBDIR=job")
    begin(api)
    assert api.post("pause")["state"] in ("pausing", "paused")
    gate.set()
    os.kill(run.process.pid, number)
    run.wait()
    wait_for(lambda: list(project.root.glob(".scrapy/beans/shop/console/*/ending.json")))
    _, api = console("-sJOBDIR=job")
    state = api.get("run")
    [part] = state["datasets"]
    name, skus = download(api, part)
    assert (state["resumes"], part["ending"], len(skus)) == (True, "stopped", part["items"])
    assert name.endswith('-stopped.jsonl"')
    api.post("run")
    _, state = ended(api)
    [whole] = state["datasets"]
    assert (whole["caveat"], state["resumes"], download(api, whole)[1]) == (None, False, list(range(1, 31)))


def test_a_run_is_edited_and_stopped_in_the_page_and_its_download_says_so(console, project, gate, open_console):
    rules = project.root / "shop.yaml"
    rules.write_text(rules.read_text().replace("1..30", "1..3000"))
    gate.set()
    run, api = console("-sDOWNLOAD_DELAY=0.1")
    page = open_console(run)
    tried = api.post("try", url=re.search(r"http.*/p/", rules.read_text())[0] + "1")["page"]
    page.click("#run")
    expect(page.locator("#state")).to_have_text("Running", timeout=60_000)
    wait_for(lambda: api.get("items"))
    assert api.post(f"pages/{tried}/pick", value="Tea")["choices"][0]["rule"] == {"text": "h1"}
    page.get_by_role("link", name="Rules").click()
    expect(page.locator("#editor")).to_contain_text("Product")
    type_rules(page, rules_text(page) + "      again: {text: h1}\n")
    page.click("#save")
    wait_for(lambda: "again" in api.get("items")[0]["data"])
    page.click("#stop")
    page.click("#question-yes")
    expect(page.locator("#dataset-note")).to_contain_text("stopped before its end", timeout=60_000)
    expect(page.locator("#state")).to_have_text("Stopped")
    with page.expect_download() as saving:
        page.click("#download-csv")
    header, *rows = saving.value.path().read_text().split()
    assert saving.value.suggested_filename.endswith("-stopped.csv")
    assert (header, rows[0][-5:], rows[-1][-8:]) == ("sku,title,again", ",Tea,", ",Tea,Tea")


def test_a_python_spider_runs_with_its_arguments_and_a_broken_run_is_marked(serve, project):
    source = """
        class Product(Bean, url="/p/{sku}"):
            sku: int = Param()
            price: Decimal = Text(".price")

        class S(BeanSpider):
            name, beans = "s", [Product]
            custom_settings = {"FEEDS": {"own.csv": {"format": "csv"}}}

            def __init__(self, last, **options):
                super().__init__(start_urls=[SITE + "/p/{1.." + last + "}"], **options)
    """
    site = serve(lambda hit: "<p class=price>1.50</p>" if hit.path in ("/p/1", "/p/2") else "<p>Gone</p>")
    api = Client(project.write(site, source).scrapy("beans", "console", "-a", "last=40"))
    api.post("run")
    status, state = ended(api)
    assert (status["ending"]["kind"], api.get("health")["findings"][0]["subject"]) == ("broken", "Product.price")
    name, skus = download(api, state["datasets"][0])
    assert (name[-14:], skus) == ('-broken.jsonl"', [1, 2])
    assert "1.50" in (project.root / "own.csv").read_text()
