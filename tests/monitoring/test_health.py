"""How baselines are kept, and what the report says, in real crawls of a shop that changes."""

import json

import pytest

from scrapy_beans.secrets import hide_credentials, public_url
from tests.support.site import Reply

SPIDER = """
class L(Bean, url="/c/{n}", emit=False):
    products: list[str] = Link("a", follow=True)
class P(Bean, url="/p/{id}", each="li"):
    id: int = Param()
    brand: str | None = Text("b")
class S(BeanSpider):
    name, beans, start_urls = "s", [L, P], [f"{SITE}/c/{n}" for n in range(3)]
"""
DROPPING = """
import os
from scrapy.exceptions import DropItem
class Drop:
    def process_item(self, item):
        if item.id < int(os.environ["DROP_BELOW"]):
            raise DropItem("unwanted")
        return item
ITEM_PIPELINES = {Drop: 1}
"""
LOOP = {"BEANS_LOOP": True, "BEANS_WINDOW": 30, "CONCURRENT_REQUESTS": 1}


def shop(product=lambda n: f"<li><b>Brand {n}</b>", links=4, folder="p"):
    """Three lists, with twelve products between them."""

    def answer(hit):
        n = int(hit.path.rpartition("/")[2])
        if hit.path.startswith("/c/"):
            return "<p>" + "".join(f'<a href="/{folder}/{4 * n + each}">x</a>' for each in range(links))
        return product(n)

    return answer


def with_brands(count):
    return shop(lambda n: f"<li><b>Brand {n}</b>" if n < count else "<li>")


@pytest.fixture
def crawl(serve, project):
    """Crawls the site as it now answers, and returns the run as `scrapy beans report --json` has it."""
    site = serve(shop())

    def crawl(answer, source=SPIDER, settings="", **flags):
        site.answer = answer
        crawl.log = project.write(site, source, settings).crawl(**flags).log
        return json.loads(project.scrapy("beans", "report", "--json").wait().log)["runs"][-1]

    return crawl


def faults(run):
    return [finding["subject"] for finding in run["findings"] if finding["broken"]]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        pytest.param(shop(), [], id="unchanged"),
        pytest.param(shop(links=0), ["L.products", "P"], id="no-links"),
        pytest.param(shop(lambda n: "<p>"), ["P.each"], id="no-rows"),
        pytest.param(shop(links=3), [], id="fewer-products"),
    ],
)
def test_loop_is_compared_with_the_saved_baseline(crawl, answer, expected):
    assert crawl(shop())["verdict"] == "healthy"
    assert faults(crawl(answer, CLOSESPIDER_PAGECOUNT=60, **LOOP)) == expected


def test_loop_without_an_item_is_never_healthy(crawl):
    assert crawl(shop(links=0), CLOSESPIDER_PAGECOUNT=6, **LOOP)["verdict"] == "none"


def test_run_that_is_still_broken_is_not_accepted(crawl):
    crawl(shop())
    assert "not accepted" in crawl(shop(lambda n: Reply(status=403) if n else "<li>"), BEANS_ACCEPT=True)["remark"]
    assert faults(crawl(with_brands(0))) == ["P.brand"]


@pytest.mark.parametrize(("accept", "warnings", "expected"), [(False, 1, ["P.brand"]), (True, 0, [])])
def test_collapse_warns_and_keeps_the_earlier_rate_until_accepted(crawl, accept, warnings, expected):
    crawl(shop())
    run = crawl(with_brands(1), BEANS_ACCEPT=accept)
    assert (run["verdict"], crawl.log.count("it used to have one in 12 of 12")) == ("healthy", warnings)
    assert faults(crawl(with_brands(0))) == expected


def test_links_that_fit_no_bean_are_named_and_no_baseline(crawl):
    crawl(shop(folder="moved"))
    assert 'Warning  L.products links ("a"): 12 of 12 followed links fit no bean' in crawl.log
    assert "is now the baseline" in crawl(shop())["remark"]


def test_dropping_every_item_is_a_warning(crawl, project):
    project.env["DROP_BELOW"] = "12"
    crawl(shop(), settings=DROPPING)
    assert "items 0, failed 0, dropped 12" in crawl.log
    assert "Warning  pipelines: all 12 items were dropped" in crawl.log
    project.env["DROP_BELOW"] = "6"
    assert crawl(shop(), settings=DROPPING)["findings"] == []


def test_record_of_a_run_hides_keys(crawl, project):
    source = SPIDER.replace('Text("b")', 'Ajax("/brand?api_key=s3cret&id={id}", Text("b"))')
    run = crawl(lambda hit: None if "brand" in hit.path else shop()(hit), source)
    [finding] = [each for each in run["findings"] if each["subject"] == "P.brand"]
    assert finding["selector"] == "/brand?api_key=***&id={id} -> b"
    assert "api_key=***" in finding["examples"][0][1]
    [record] = project.root.glob(".scrapy/beans/s/runs/*.json")
    assert "s3cret" not in record.read_text()


@pytest.mark.parametrize("name", ["key", "access_key", "private_token", "apiKey", "X-Api-Key", "token", "authToken"])
def test_keys_and_tokens_are_hidden(name):
    assert public_url(f"http://h/?{name}=1&a=2") == f"http://h/?{name}=REDACTED&a=2"
    assert hide_credentials(f'a[href="/?{name}=1"]') == f'a[href="/?{name}=***"]'


@pytest.mark.parametrize("name", ["page_token", "nextPageToken", "continuation_token", "keyword", "monkey"])
def test_paging_tokens_and_other_parameters_stay(name):
    url = f"http://h/?{name}=1"
    assert (public_url(url), hide_credentials(url)) == (url, url)
