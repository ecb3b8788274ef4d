import pytest

from tests.support import shop

FAULTY = """
class Wide(Bean, url="/p/{rest:.+}"):
    rest: str = Param("rests")
    page: int | None = Param()
    link: str = Link("a", follow=True, carry="rest")

class Narrow(Bean, url="/p/{sku}"):
    rank: int | None = First(Carried(), Text("b"))

class S(BeanSpider):
    name = "s"
    beans = [Wide, Narrow]
    start_urls = ["https://shop.example/q/{1..3}"]
"""


@pytest.fixture
def site(serve):
    return serve(lambda hit: None)


def test_a_sound_project_gets_its_table_and_nothing_is_fetched_or_written(project, site):
    project.write(site, shop.BEANS, "FEEDS = {'out.csv': {'format': 'csv'}}\nJOBDIR = 'job'\nLOG_FILE = 'a.log'")
    before = {path.name for path in project.root.iterdir()}
    run = project.scrapy("beans", "check").wait()
    assert run.log.splitlines() == [
        "s (spiders.S)",
        "  1  /c/{category}  Listing (no items)",
        "  2  /p/{sku}       Product",
        "",
        "Checked 1 spider: 0 errors, 0 warnings.",
    ]
    assert (run.code, site.hits) == (0, [])
    assert {path.name for path in project.root.iterdir()} - before == {"run0.log"}


def test_every_fault_of_a_spider_is_reported_at_once(project, site):
    (project.root / "starts.txt").write_text("https://shop.example/p/1\nnonsense\n")
    run = project.write(site, FAULTY).scrapy("beans", "check", "s", "-astart_file=starts.txt", "-sBEANS_LANES=0").wait()
    for expected in (
        "error: BEANS_LANES must be",
        'error: Narrow: the route "/p/{sku}" can never win.',
        "error: Wide.rest: no URL template of Wide has {rests}. Did you mean 'rest'?",
        "note: Wide.page: no URL template of Wide has {page}, so only ?page= can supply it.",
        "warning: Narrow.rank: no link to Narrow carries 'rank'.",
        "note: no bean fits the start https://shop.example/q/1 or 2 more",
        "error: starts.txt:2: ",
        "Checked 1 spider: 4 errors, 1 warning.",
    ):
        assert expected in run.log
    assert run.code == 1


def test_a_bad_module_or_spider_does_not_hide_the_others(project, site):
    (project.root / "bad.py").write_text("from scrapy_beans import *\nclass B(Bean, url='/b'):\n  x: str = Text('a[')")
    source = shop.BEANS + "class Empty(BeanSpider):\n    name = 'empty'"
    run = project.write(site, source, "SPIDER_MODULES = ['bad', 'spiders']").scrapy("beans", "check").wait()
    assert (run.code, "Traceback" in run.log) == (1, False)
    assert run.log.startswith("error: bad.py:2: B.x")
    assert "error: Empty.beans has no bean" in run.log
    assert "/p/{sku}       Product" in run.log


def test_excluded_start_is_told_from_one_that_fits_no_bean(project, site):
    source = """
    class Product(Bean, url="/p/{name}", exclude="/p/new"):
        title: str = Text("h1")
    class S(BeanSpider):
        name, beans, start_urls = "s", [Product], [SITE + "/p/new", SITE + "/p/tea", SITE + "/q"]
    """
    log = project.write(site, source).scrapy("beans", "check").wait().log
    assert f"note: Product.exclude leaves out the start {site.url}/p/new, unless" in log
    assert f"note: no bean fits the start {site.url}/q, unless" in log
