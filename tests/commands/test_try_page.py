import json

import pytest

from tests.support.site import Reply

SOURCE = """
class Offer(Bean):
    size: int = Text("b")

class Product(Bean, url="/p/{sku}"):
    sku: str = Param()
    rank: int | None = Carried()
    title: str = Text("h1")
    stock: int | None = Text(".stock")
    colour: str = Text("div.info > span.colour")
    offers: list[Offer] = Nested("li")
    price: Decimal | None = Ajax("/price", Json("$.data.amount"))
    links: list[str] = Link("a", follow=True, carry=("sku",))

    @classmethod
    def before_download(cls, request):
        request.headers["X-Hook"] = "ran"

class Trace:
    def open_spider(self):
        open("pipeline-ran", "w").close()

class S(BeanSpider):
    name = "s"
    beans = [Product]
    start_urls = [SITE + "/p/start"]
    custom_settings = {"JOBDIR": "job", "FEEDS": {"out.jsonl": {"format": "jsonl"}}, "ITEM_PIPELINES": {Trace: 1}}
"""
BROKEN = """<h1>Tea\x1b[2J\u009b</h1><p class=stock>lots</p><div class=info></div><div class=info></div>
<li><b>5</b></li><li><b>big</b></li><a href=/p/b>b</a><a href=/about>us</a>"""
WHOLE = BROKEN + "<div class=info><span class=colour>green</span></div>"


@pytest.fixture
def site(serve, project):
    def answer(hit):
        if hit.path == "/old":
            return Reply("", status=302, headers={"Location": "/p/a"})
        if hit.path == "/p/gone":
            return Reply(WHOLE, status=404)
        return {"/price": '{"data": {"cost": 1}}', "/p/broken": BROKEN}.get(hit.path, WHOLE)

    site = serve(answer)
    project.write(site, SOURCE)
    return site


def test_redirected_page_is_explained_and_leaves_no_trace(site, project):
    before = set(project.root.iterdir())
    run = project.scrapy("beans", "try", site.url + "/old", "--carry", "rank=4", "--json").wait()
    assert run.code == 0, run.log
    (bean,) = json.loads(run.log)["beans"]
    assert (bean["template"], bean["params"], bean["items"][0]["rank"]) == ("/p/{sku}", {"sku": "a"}, 4)
    assert bean["rows"][0]["fields"][6]["hints"] == [{"selector": "$.data.amount", "prefix": "$.data", "count": 1}]
    assert [(link["url"], link["beans"]) for link in bean["links"]] == [
        (site.url + "/p/b", ["Product"]),
        (site.url + "/about", []),
    ]
    assert [hit.path for hit in site.hits] == ["/old", "/p/a", "/price"]
    assert site.hits[1].headers["X-Hook"] == "ran"
    assert set(project.root.iterdir()) - before == {run.log_file}


def test_dropped_bean_still_shows_each_field(site, project):
    run = project.scrapy("beans", "try", site.url + "/p/broken").wait()
    assert run.code == 1
    assert '"div.info > span.colour" matches nothing; "div.info" matches 2' in run.log
    assert "stock   FAILED Product.stock" in run.log
    assert 'sku     "broken"' in run.log
    assert "Offer 2 of 2, dropped" in run.log
    assert "\x1b" not in run.log and "\u009b" not in run.log


def test_file_fetches_ajax_only_with_a_url(site, project):
    (project.root / "page.html").write_text(WHOLE)
    run = project.scrapy("beans", "try", "page.html", "--bean", "Product").wait()
    assert '"green"' in run.log, run.log
    assert not site.hits
    assert project.scrapy("beans", "try", "page.html", "--url", site.url + "/p/a").wait().code == 0
    assert [hit.path for hit in site.hits] == ["/price"]


@pytest.mark.parametrize(
    ("path", "flags", "message"),
    [
        ("/q/a", [], "The nearest template is /p/{sku}"),
        ("/p/gone", [], "No item: The page answered with status 404."),
        ("/p/a", ["--bean", "Prod"], "'Prod' does not name one bean"),
        ("/p/a", ["-s", "BEANS_LANES=0"], "error: BEANS_LANES must be"),
    ],
)
def test_fault_is_named(site, project, path, flags, message):
    run = project.scrapy("beans", "try", site.url + path, *flags).wait()
    assert (run.code, message in run.log, "Traceback" in run.log) == (1, True, False), run.log


def test_an_empty_page_of_rows_fails_as_it_does_in_a_crawl(serve, project):
    site = serve(lambda hit: Reply(""))
    project.write(site, SOURCE.replace('url="/p/{sku}"', 'url="/p/{sku}", each="li"'))
    run = project.scrapy("beans", "try", site.url + "/p/a").wait()
    assert run.code == 1 and "empty body: Product" in run.log, run.log


def test_table_rows_that_give_no_item_are_listed(serve, project):
    site = serve(lambda hit: "<table><tr><th>N<th>M<tr><td>1<td>2<tfoot><tr><td>Total<td>2</table>")
    source = """
    class Row(Bean, url="/", each="tr"):
        n: int = Column("N")
    class S(BeanSpider):
        name, beans, start_urls = "s", [Row], [SITE + "/"]
    """
    run = project.write(site, source).scrapy("beans", "try", site.url + "/").wait()
    assert 'Table rows skipped: 1\n    a footer row, "Total 2"' in run.log
