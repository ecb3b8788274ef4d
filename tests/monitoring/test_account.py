"""Every request ends once, with its latest outcome, and all that show the crawl agree."""

import json
import threading

import pytest

from tests.console.api_client import Client
from tests.support.project import wait_for
from tests.support.site import Reply, redirect

RUN = ("beans", "run", "s")
SHOP = """
class Listing(Bean, url="/c/{n}", emit=False):
    links: list[str] = Link("a.p", follow=True)
    next_page: str | None = Link("a.next", follow=True)
class Product(Bean, url="/p/{sku}", revisit=3600):
    sku: int = Param()
    title: str = Text("h1")
    # more
class S(BeanSpider):
    name, beans, start_urls = "s", [Listing, Product], [SITE + "/c/0"]
"""
JOB = "JOBDIR = 'job'"


def links(numbers, kind="p"):
    return "".join(f'<a class="{kind}" href="/p/{n}">x</a>' for n in numbers)


def shop(count, product=lambda n: f"<h1>Tea {n}</h1>"):
    return lambda hit: links(range(count)) if hit.path == "/c/0" else product(int(hit.path[3:]))


def retry(project):
    project.scrapy("beans", "failed", "s", "--retry").wait()
    return project.crawl(RUN)


def day_totals(project):
    days = json.loads(project.scrapy("beans", "report", "--json").wait().log)["days"].values()
    return [sum(day.get(name, 0) for day in days) for name in ("pages", "items", "failed")]


@pytest.mark.parametrize("bad", [None, "<h2>Tea</h2>", redirect("/login/0")], ids=["dead", "no-title", "wall"])
def test_a_page_counts_once_however_often_it_is_retried(serve, project, bad):
    site = serve(lambda hit: "<p>Log in" if "login" in hit.path else shop(20, lambda n: bad)(hit))
    assert project.write(site, SHOP, JOB).crawl(RUN).code == 3
    run = retry(project)
    assert (run.code, run.stat("beans/frontier/failed")) == (3, 20)
    assert "items 0, failed 20" in run.log
    site.answer = shop(20)
    run = retry(project)
    assert (run.code, run.stat("beans/total/fields/Product.title/missing")) == (0, 0)
    assert "pages 21, items 20, failed 0" in run.log
    findings = json.loads(project.scrapy("beans", "report", "--json").wait().log)["runs"][-1]["findings"]
    assert [finding["subject"] for finding in findings] == ["Listing.next_page"]
    assert day_totals(project) == [21, 20, 0]


def test_scattered_pages_that_fail_again_together_are_no_alarm(serve, project):
    site = serve(shop(60, lambda n: f"<h1>{n}</h1>" if n % 5 else "<h2>odd</h2>"))
    assert project.write(site, SHOP, JOB).crawl(RUN).code == 0
    run = retry(project)
    assert run.code == 0 and "pages 61, items 48, failed 12" in run.log


def test_misses_of_an_old_selector_are_not_blamed_on_the_new_one(serve, project):
    site = serve(shop(40, lambda n: f"<h1>{n}</h1><b>1 to 2</b><i>{n}</i>"))
    project.write(site, SHOP.replace("# more", 'n: int | None = Text("b")'), JOB + "\nCONCURRENT_REQUESTS = 1")
    assert project.crawl(RUN, CLOSESPIDER_ITEMCOUNT=30).code == 3
    run = project.write(site, SHOP.replace("# more", 'n: int | None = Text("i")'), JOB).crawl(RUN)
    assert run.code == 0 and "items 40, failed 0" in run.log


@pytest.mark.parametrize(("reply", "failed"), [(Reply(status=403), 1), ("<html>Blocked", 1), (None, 0)])
def test_a_failed_ajax_call_keeps_the_item_and_fails_the_page(serve, project, reply, failed):
    def answer(hit):
        return (reply if hit.path in down else {"v": 7}) if hit.path.startswith("/a/") else shop(5)(hit)

    down = {"/a/0"}
    source = SHOP.replace("# more", 'v: int | None = Ajax("/a/{sku}", Json("$.v"))')
    run = project.write(serve(answer), source, JOB).crawl(RUN)
    assert run.code == 0 and f"pages 6, items 5, failed {failed}" in run.log
    if failed:
        down.clear()
        run = retry(project)
        assert run.items == [{"sku": 0, "title": "Tea 0", "v": 7}]
        assert "pages 6, items 5, failed 0" in run.log


def test_two_beans_on_a_download_are_one_page_under_any_scheduler(serve, project):
    source = SHOP.replace("class S", 'class Twin(Bean, url="/p/{sku}"):\n    sku: int = Param()\nclass S')
    site = serve(shop(10, lambda n: f"<h1>{n}</h1>" if n else "<h2>odd</h2>"))
    project.write(site, source.replace("Product]", "Product, Twin]"))
    for scheduler in ("scrapy_beans.scheduling.scheduler.Scheduler", "scrapy.core.scheduler.Scheduler"):
        assert "pages 11, items 19, failed 1" in project.crawl(RUN, SCHEDULER=scheduler).log


def test_the_daily_totals_keep_the_work_of_a_killed_run(serve, project):
    go = threading.Event()
    site = serve(shop(11, lambda n: (n < 10 or go.wait(30)) and f"<h1>{n}</h1>"))
    run = project.write(site, SHOP).start(RUN)
    wait_for(lambda: any('"items": 10' in path.read_text() for path in project.root.glob(".scrapy/**/runs/*.json")))
    run.process.kill()
    go.set()
    assert day_totals(project) == [11, 10, 0]


def test_a_list_whose_links_stop_matching_is_kept_and_an_empty_one_is_not(serve, project):
    def answer(hit):
        n = int(hit.path[3:])
        if hit.path.startswith("/p/"):
            return f"<h1>{n}</h1>"
        products = links(range(n * 5, n * 5 + 5), "tile" if n == 2 else "p") * (n < 3)
        return links([0, 1], "featured") + products + f'<a class="next" href="/c/{n + 1}">next</a>' * (n < 3)

    site = serve(answer)
    run = project.write(site, SHOP, JOB).crawl(RUN)
    assert run.code == 3 and "items 10, failed 1" in run.log
    assert "Listing.links has stopped finding links" in run.log
    project.write(site, SHOP.replace('"a.p"', '"a.p, a.tile"'), JOB)
    run = retry(project)
    assert run.code == 0 and "items 15, failed 0" in run.log


def test_a_broken_field_is_known_within_about_twenty_pages(serve, project):
    listening = """
    async def parse(self, response):
        from scrapy_beans.runtime.state import CrawlState
        self.crawler.stats.inc_value("unaware", not CrawlState.of(self.crawler).attempts.broken_fields)
        async for output in super().parse(response):
            yield output
"""
    site = serve(shop(60, lambda n: f"<h1>{n}</h1><b>{n}</b>"))
    project.write(site, SHOP.replace("# more", 'n: int | None = Text("b")') + listening, "CONCURRENT_REQUESTS = 1")
    assert project.crawl(RUN).stat("unaware") == 61
    site.answer = shop(60)
    assert 21 <= project.crawl(RUN).stat("unaware") <= 25


def test_an_endless_calendar_is_named(serve, project):
    site = serve(lambda hit: f'<a class="next" href="/c/{min(1005, int(hit.path[3:]) + 1)}">next</a>')
    run = project.write(site, SHOP).crawl(RUN)
    assert "Listing has read 1,000 pages in a row with no item, at URLs like '/c/{n}'" in run.log


def test_pages_that_a_hook_ignores_are_no_loss(serve, project):
    hook = """@classmethod
    def before_download(cls, request):
        if os.path.exists("known") and not request.url.endswith("/0"):
            raise scrapy.exceptions.IgnoreRequest"""
    assert project.write(serve(shop(30)), SHOP.replace("# more", hook)).crawl(RUN).code == 0
    (project.root / "known").touch()
    run = project.crawl(RUN)
    assert run.code == 0 and "pages 2, items 1, failed 0, skipped 29" in run.log


@pytest.mark.parametrize("frontier", ["memory", "redis"])
def test_retry_all_in_the_console_leaves_only_the_latest_outcomes(serve, project, request, frontier):
    def shown():
        status = api.get("status")
        return [status[name] for name in ("pages", "items", "failed", "verdict")]

    site = serve(shop(30, lambda n: None if n % 2 else "<h2>Tea</h2>"))
    redis = {"REDIS_URL": request.getfixturevalue("redis_server").url} if frontier == "redis" else {}
    project.write(site, SHOP)
    run = project.start(RUN, BEANS_CONSOLE_PORT=0, BEANS_WAIT_FOR_STARTS=True, BEANS_FRONTIER=frontier, **redis)
    api = Client(run)
    for hits in (31, 61, 91):
        wait_for(lambda hits=hits: len(site.hits) == hits and shown() == [16, 0, 30, "broken"])
        if hits == 91:
            site.answer = shop(30)
        api.post("retry")
    wait_for(lambda: shown() == [31, 30, 0, "healthy"])
    assert [api.get("days")[0][name] for name in ("pages", "items", "failed")] == [31, 30, 0]
    api.post("stop")
    assert run.wait().code == 0 and "pages 31, items 30, failed 0" in run.log


def test_a_file_that_fails_keeps_the_item_and_fails_the_page_unless_it_is_not_found(serve, project):
    files = {
        "/f/0.txt": Reply(status=403),
        "/f/1.txt": None,
        "/f/2.txt": Reply(b"tea", headers={"Content-Type": "text/plain"}),
    }
    pages = shop(3, lambda n: f'<h1>{n}</h1><a href="/f/{n}.txt">manual</a>')
    site = serve(lambda hit: files[hit.path] if hit.path in files else pages(hit))
    source = SHOP.replace("# more", 'manual: StoredFile | None = File("a", download=True)')
    run = project.write(site, source, JOB + "\nFILES_STORE = 'files'").crawl(RUN)
    assert "pages 4, items 3, failed 1" in run.log
    files["/f/0.txt"] = files["/f/2.txt"]
    assert [(item["sku"], bool(item["manual"])) for item in retry(project).items] == [(0, True)]
