"""No edit of a rule file loses pages: what a bad rule read is read again once the rule is mended."""

import re
import threading
from collections import Counter

import pytest

from tests.console.api_client import Client
from tests.support.project import wait_for

RULES = """
beans:
  Listing:
    url: "/list/{n}"
    emit: false
    next: {link: a.next}
    fields:
      shelf: {text: h2, required: false}
      products: {link: a.name, type: "list[str]", follow: true, carry: [shelf]}
  Product:
    url: "/p/{n}"
    key: n
    fields:
      n: {param: n, type: int}
      title: {text: h1}
      colour: {text: .colour, required: false}
      shelf: {carried: shelf, required: false}
"""
# A file from `edit_after` is saved as the rules once its page has been downloaded, so the next pages get them.
SPIDER = """
class S(BeanSpider):
    name = "s"
    start_urls = [SITE + "/list/1", SITE + "/list/11", SITE + "/list/21"]
    rule_files = [os.environ.get("RULES", "live.yaml")]

    async def parse(self, response):
        if os.path.exists(edit := "edit" + response.url.removeprefix(SITE).replace("/", "-")):
            text = open(edit).read()
            os.remove(edit)
            await self.rule_loader.save(self.rule_files[0], text)
        async for output in super().parse(response):
            yield output
"""
LISTS = [first + page for first in (1, 11, 21) for page in range(3)]
PRODUCTS = {
    n: {"n": n, "title": f"Tea {n}", "colour": "green" if n % 2 else None, "shelf": f"Shelf {n // 10}"}
    for page in LISTS
    for n in range(page * 10, page * 10 + 3)
}
TYPOS = {
    "link": ("a.name", "a.nmae"),
    "pager": ("a.next", "a.nxet"),
    "url": ("/p/{n}", "/q/{n}"),
    "required": ("text: h1", "text: h7"),
    "optional": (".colour", ".color"),
    "wrong": ("text: h1", "text: h3"),
    "uncarried": (", carry: [shelf]", ""),
    "carried": ("text: h2", "text: h3"),
}


def answer(hit):
    kind, n = hit.path.split("/")[1], int(hit.path.split("/")[2])
    if kind == "p":
        return f"<h1>Tea {n}</h1><h3>Advert</h3>" + "<p class=colour>green</p>" * (n % 2)
    links = "".join(f'<a class=name href="/p/{n * 10 + each}">tea</a>' for each in range(3))
    return f"<h2>Shelf {n}</h2><h3>Advert</h3>{links}" + f'<a class=next href="/list/{n + 1}">on</a>' * (n % 10 < 3)


@pytest.fixture
def shop(serve, project):
    site = serve(answer)
    (project.root / "live.yaml").write_text(RULES)
    project.write(site, SPIDER, "CONCURRENT_REQUESTS = 1\nBEANS_LANES = 1\nBEANS_SPARE_LANES = 0")
    return site


def edit_after(project, path, text):
    (project.root / f"edit{path.replace('/', '-')}").write_text(text)


def latest(*runs):
    return {item["n"]: item for run in runs if run.feed.exists() for item in run.items}


def assert_healthy(run):
    assert "'beans/verdict': 'healthy'" in run.log, run.log
    assert f"pages {len(LISTS) + len(PRODUCTS)}, items {len(PRODUCTS)}, failed 0" in run.log, run.log


@pytest.mark.parametrize("typo", TYPOS)
def test_a_typo_that_is_mended_costs_nothing(shop, project, typo):
    edit_after(project, "/list/11", RULES.replace(*TYPOS[typo]))
    edit_after(project, "/list/21", RULES)
    run = project.crawl()
    assert latest(run) == PRODUCTS, run.log
    assert_healthy(run)
    assert run.stat("beans/frontier/reread") > 0
    if typo not in ("wrong", "carried"):
        assert Counter(shop.paths())["/p/11"] == 1
    if typo in ("link", "pager", "url", "required"):
        assert len(run.items) == len(PRODUCTS)


@pytest.mark.parametrize("typo", ["link", "pager", "url", "optional"])
def test_a_crawl_that_ends_under_a_typo_is_broken_and_goes_on_after_the_fix(shop, project, typo):
    edit_after(project, "/list/21", RULES.replace(*TYPOS[typo]))
    first = project.crawl(JOBDIR="job")
    assert "'beans/verdict': 'broken'" in first.log and "since it was edited" in first.log, first.log
    assert "now the baseline" not in first.log
    (project.root / "live.yaml").write_text(RULES)
    second = project.crawl(JOBDIR="job")
    assert latest(first, second) == PRODUCTS, second.log
    assert_healthy(second)


def test_a_typo_makes_no_item_gone(shop, project):
    project.crawl(BEANS_CHANGES="changes.jsonl")
    edit_after(project, "/list/21", RULES.replace(*TYPOS["pager"]))
    run = project.crawl(BEANS_CHANGES="changes.jsonl")
    assert len(run.items) < len(PRODUCTS)
    assert "since the crawl is broken" in run.log
    assert '"gone"' not in (project.root / "changes.jsonl").read_text()


def test_a_harmless_edit_gives_no_item_twice(shop, project):
    edited = RULES.replace("text: h1", "text: body h1").replace("a.name", "body a.name") + "      advert: {text: h3}\n"
    edit_after(project, "/list/23", edited.replace("a.next", "body a.next"))
    run = project.crawl()
    assert_healthy(run)
    assert "Reloaded" in run.log and len(run.items) == len(PRODUCTS)
    assert all(path.startswith("/list/") for path, count in Counter(shop.paths()).items() if count > 1)


@pytest.mark.parametrize("typo", ["required", "optional", "url", "pager", "wrong", "carried"])
def test_mending_a_rule_that_was_bad_from_the_start_reads_its_pages_again(shop, project, typo):
    (project.root / "live.yaml").write_text(RULES.replace(*TYPOS[typo]))
    edit_after(project, "/list/21", RULES)
    run = project.crawl()
    assert latest(run) == PRODUCTS, run.log
    assert_healthy(run)


@pytest.mark.parametrize("is_harmless", [False, True])
def test_an_edit_between_runs_is_judged_on_a_few_pages(shop, project, is_harmless):
    (project.root / "live.yaml").write_text(RULES.replace("text: h1", "text: body h1" if is_harmless else "text: h3"))
    first = project.crawl(JOBDIR="job", CLOSESPIDER_ITEMCOUNT=20)
    (project.root / "live.yaml").write_text(RULES)
    second = project.crawl(JOBDIR="job")
    assert latest(first, second) == PRODUCTS, second.log
    if is_harmless:
        assert 0 < second.stat("beans/frontier/reread") < 10
        assert len(first.items + second.items) == len(PRODUCTS)


def test_a_tried_page_shows_what_an_edit_does_to_a_rare_kind_of_page(serve, project):
    site = serve(lambda hit: "<h1>Sale</h1>" * (hit.path == "/p/121") + answer(hit).replace("<h1>", "<h1 class=own>"))
    (project.root / "live.yaml").write_text(RULES)
    run = project.write(site, SPIDER).start(BEANS_CONSOLE_PORT=0, BEANS_WAIT_FOR_STARTS=True, CONCURRENT_REQUESTS=1)
    api, mended = Client(run), RULES.replace("text: h1", "text: h1.own")
    wait_for(lambda: api.get("status")["items"] == len(PRODUCTS))
    api.post("try", url=f"{site.url}/p/121")
    saved = api.call("PUT", "rules/live.yaml", {"text": mended, "version": api.get("rules/live.yaml")["version"]})
    assert saved["trial"]["changed"] == ["Product.title"]
    wait_for(lambda: any(item["data"]["title"] == "Tea 121" for item in api.get("items")))
    api.post("stop")
    assert latest(run.wait()) == PRODUCTS


def test_redirected_pages_and_rows_are_read_again_within_the_depth_limit(serve, project, redis_server):
    def moved(hit):
        if hit.path.startswith("/p/") and not hit.path.startswith("/p/0"):
            return f'<meta http-equiv="refresh" content="0; url=/p/0{hit.path[3:]}">'
        return answer(hit)

    rules = RULES.replace("    key: n\n", "    key: n\n    each: body\n")
    (project.root / "live.yaml").write_text(rules)
    project.write(serve(moved), SPIDER, "CONCURRENT_REQUESTS = 1\nBEANS_LANES = 1\nBEANS_SPARE_LANES = 0")
    settings = {"BEANS_FRONTIER": "redis", "REDIS_URL": redis_server.url, "DEPTH_LIMIT": 2}
    edit_after(project, "/list/21", rules.replace("each: body", "each: boyd"))
    first = project.crawl(**settings)
    assert "Product.each: has found nothing" in first.log, first.log
    (project.root / "live.yaml").write_text(rules)
    second = project.crawl(**settings)
    assert latest(first, second) == {n: item for n, item in PRODUCTS.items() if n // 10 % 10 < 3}, second.log
    assert len(first.items + second.items) == 18
    assert "pages 27, items 18, failed 0" in second.log


def test_a_fix_on_disk_after_a_kill(shop, project):
    edit_after(project, "/list/11", RULES.replace(*TYPOS["link"]))
    first = project.start(JOBDIR="job", DOWNLOAD_DELAY=0.05)
    wait_for(lambda: "/list/22" in shop.paths())
    first.process.kill()
    first.wait()
    (project.root / "live.yaml").write_text(RULES)
    assert latest(first, project.crawl(JOBDIR="job")) == PRODUCTS


@pytest.mark.parametrize("typo", ["link", "url"])
def test_edits_on_one_workers_disk_reach_the_pages_of_both(serve, project, redis_server, typo):
    gate = threading.Event()
    shop = serve(lambda hit: (hit.path != "/list/11" or gate.wait(60)) and answer(hit))
    project.write(shop, SPIDER, "CONCURRENT_REQUESTS = 1\nBEANS_LANES = 1\nBEANS_SPARE_LANES = 0")
    settings = {"BEANS_FRONTIER": "redis", "REDIS_URL": redis_server.url, "BEANS_WAIT_FOR_STARTS": True}
    runs = []
    for folder in ("one", "two"):
        (project.root / folder).mkdir()
        (project.root / folder / "live.yaml").write_text(RULES)
        project.env["RULES"] = f"{folder}/live.yaml"
        runs.append(project.start(**settings, BEANS_CONSOLE_PORT=0))
    wait_for(lambda: all("Spider opened" in run.log for run in runs) and "/list/11" in shop.paths())
    (project.root / "one/live.yaml").write_text(RULES.replace(*TYPOS[typo]))
    apis = [Client(run) for run in runs]
    wait_for(lambda: "Reloaded" in runs[0].log and TYPOS[typo][1] in apis[1].get("rules/live.yaml")["text"])
    gate.set()
    wait_for(lambda: "/list/13" in shop.paths())
    (project.root / "one/live.yaml").write_text(RULES)
    wait_for(lambda: len(latest(*runs)) == len(PRODUCTS))
    for run in runs:
        run.process.terminate()
    assert latest(*(run.wait() for run in runs)) == PRODUCTS
    assert sum(len(run.items) for run in runs) == len(PRODUCTS)
    assert any(re.search(r"Reading \d+ pages? again", run.log) for run in runs)


def test_saves_through_the_console(serve, project):
    gates = {"/list/11": threading.Event(), "/list/21": threading.Event()}

    def held(hit):
        if hit.path in gates:
            gates[hit.path].wait(30)
        return answer(hit)

    site = serve(held)
    (project.root / "live.yaml").write_text(RULES)
    project.write(site, SPIDER, "CONCURRENT_REQUESTS = 1\nBEANS_LANES = 1\nBEANS_SPARE_LANES = 0")
    run = project.start(BEANS_CONSOLE_PORT=0)
    api = Client(run)
    for path, text in (("/list/11", RULES.replace(*TYPOS["link"])), ("/list/21", RULES)):
        wait_for(lambda path=path: path in site.paths())
        saved = api.call("PUT", "rules/live.yaml", {"text": text, "version": api.get("rules/live.yaml")["version"]})
        gates[path].set()
    assert saved["reread"] == 2
    assert latest(run.wait()) == PRODUCTS
    assert_healthy(run)
    assert run.stat("beans/frontier/reread") == 3


def test_a_crawl_with_a_console_waits_for_a_typo_to_be_mended(shop, project):
    edit_after(project, "/list/21", RULES.replace(*TYPOS["pager"]))
    run = project.start(BEANS_CONSOLE_PORT=0)
    api = Client(run)
    wait_for(lambda: "for you to mend it" in run.log)
    wait_for(lambda: "waits a few minutes" in str(api.get("health")["findings"]))
    api.call("PUT", "rules/live.yaml", {"text": RULES, "version": api.get("rules/live.yaml")["version"]})
    assert latest(run.wait()) == PRODUCTS
    assert_healthy(run)


def test_a_stop_ends_the_wait_and_a_meant_edit_is_accepted(shop, project):
    edit_after(project, "/list/21", RULES.replace(*TYPOS["pager"]))
    first = project.start(BEANS_CONSOLE_PORT=0, JOBDIR="job")
    api = Client(first)
    wait_for(lambda: "for you to mend it" in first.log)
    api.post("stop")
    assert "run again with --accept" in first.wait().log
    assert "'beans/verdict': 'broken'" in project.crawl(BEANS_CONSOLE_PORT=0, JOBDIR="job").log
    accepted = project.crawl(("beans", "run", "s", "--accept"), JOBDIR="job")
    assert accepted.code == 0 and "since it was edited" not in accepted.log, accepted.log


@pytest.mark.parametrize("typo", ["link", "url", "optional"])
def test_revisit_does_not_keep_a_fix_from_the_pages_of_a_loop(shop, project, typo):
    rules = re.sub(r"(?m)^    url:", "    revisit: 3600\n    url:", RULES)
    (project.root / "live.yaml").write_text(rules)
    edit_after(project, "/list/11", rules.replace(*TYPOS[typo]))
    edit_after(project, "/list/21", rules)
    run = project.start(BEANS_LOOP=True, BEANS_LOOP_INTERVAL=0.2)
    wait_for(lambda: "/list/21" in shop.paths())
    mended = shop.paths().index("/list/21")
    wait_for(lambda: {f"/p/{n}" for n in PRODUCTS if 120 <= n < 140} <= set(shop.paths()[mended:]))
    wait_for(lambda: {f"/p/{n}" for n in PRODUCTS} <= set(shop.paths()))
    run.process.terminate()
    assert latest(run.wait()) == PRODUCTS
    assert shop.paths().count("/list/1") == shop.paths().count("/p/232") == 1


@pytest.mark.parametrize("typo", ["wrong", "carried", "optional"])
def test_a_fix_begins_a_round_of_a_loop_and_a_harmless_edit_does_not(shop, project, typo):
    rules = re.sub(r"(?m)^    url:", "    revisit: 3600\n    url:", RULES)
    (project.root / "live.yaml").write_text(bad := rules.replace(*TYPOS[typo]))
    run = project.start(BEANS_LOOP=True, BEANS_LOOP_INTERVAL=0.2, BEANS_CONSOLE_PORT=0)
    api = Client(run)
    for text in (bad.replace("a.name", "body a.name") + "      advert: {text: h3}\n", rules):
        wait_for(lambda: api.get("status")["items"] == len(PRODUCTS))
        api.call("PUT", "rules/live.yaml", {"text": text, "version": api.get("rules/live.yaml")["version"]})
    wait_for(lambda: min(Counter(shop.paths("/p/")).values()) > 1 and api.get("status")["items"] >= 2 * len(PRODUCTS))
    api.post("stop")
    assert latest(run.wait()) == PRODUCTS
    assert run.log.count("A new round begins now") == 1
    # A page on which the mended rule misses before it has found anything is read in the round after, too.
    assert {shop.paths().count(f"/p/{n}") for n, product in PRODUCTS.items() if product["colour"]} == {2}


def test_a_loop_that_is_mended_while_it_is_stopped(shop, project):
    rules, runs = re.sub(r"(?m)^    url:", "    revisit: 3600\n    url:", RULES), []
    for text in (rules.replace(*TYPOS["wrong"]), rules):
        (project.root / "live.yaml").write_text(text)
        runs.append(project.crawl(BEANS_LOOP=True, JOBDIR="job", CLOSESPIDER_ITEMCOUNT=len(PRODUCTS)))
    assert latest(*runs) == PRODUCTS


def test_a_retry_just_after_a_fix_gives_no_item_twice(shop, project):
    (project.root / "live.yaml").write_text(RULES.replace(*TYPOS["required"]))
    run = project.start(BEANS_CONSOLE_PORT=0, BEANS_WAIT_FOR_STARTS=True, JOBDIR="job")
    api = Client(run)
    wait_for(lambda: "/p/232" in shop.paths() and len(shop.paths()) == len(LISTS) + len(PRODUCTS))
    api.post("pause")
    api.call("PUT", "rules/live.yaml", {"text": RULES, "version": api.get("rules/live.yaml")["version"]})
    wait_for(lambda: "pages again" in run.log)
    api.post("retry")
    api.post("resume")
    wait_for(lambda: len(latest(run)) == len(PRODUCTS) and api.get("status")["reread"] > 0)
    wait_for(lambda: not any(map(api.get("status").get, ("queued", "starts", "lanes"))))
    api.post("stop")
    assert len(run.wait().items) == len(PRODUCTS)
