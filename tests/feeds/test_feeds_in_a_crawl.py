import gzip

import pytest

SPIDER = """
class Tea(Bean, url="/tea"):
    name: str = Text("h1")
    price: Decimal = Text("b")
    maker: str = Link("a", follow=True, export=False)

class Maker(Bean, url="/maker"):
    name: str = Text("h1")
    phone: str = Text("b")

class S(BeanSpider):
    name = "s"
    start_urls = [SITE + "/tea"]
    beans = [Tea, Maker]
"""
PAGES = {"/tea": '<h1>Sencha</h1><b>-1.50</b><a href="/maker">by</a>', "/maker": "<h1>Ito</h1><b>+81 3</b>"}
ROWS = ["Sencha,-1.50,", "Ito,,'+81 3"]


def shop(serve):
    return serve(lambda hit: PAGES.get(hit.path))


def test_each_csv_feed_has_the_columns_of_its_beans_and_one_header_after_two_runs(serve, project):
    settings = """
    GZIP = "scrapy.extensions.postprocessing.GzipPlugin"
    FEEDS = {
        "all.csv": {"format": "csv", "encoding": "utf-8-sig"},
        "makers.csv": {"format": "csv", "item_classes": ["spiders.Maker"]},
        "all.gz": {"format": "csv", "encoding": "utf-8-sig", "postprocessing": [GZIP]},
    }
    """
    project.write(shop(serve), SPIDER, settings)
    for _ in range(2):
        run = project.scrapy("crawl", "s").wait()
        assert run.stat("item_scraped_count") == 2, run.log
    table = ["name,price,phone", *ROWS, *ROWS]
    assert (project.root / "all.csv").read_text("utf-8-sig").splitlines() == table
    assert gzip.decompress((project.root / "all.gz").read_bytes()).decode("utf-8-sig").splitlines() == table
    assert (project.root / "makers.csv").read_text().splitlines() == ["name,phone", "Ito,'+81 3", "Ito,'+81 3"]


def test_formula_escaping_can_be_turned_off(serve, project):
    run = project.write(shop(serve), SPIDER).crawl(feed="out.csv", BEANS_CSV_ESCAPE_FORMULAS=False)
    assert run.feed.read_text().splitlines()[-1] == "Ito,,+81 3"


@pytest.mark.parametrize(
    ("name", "old", "cause"),
    [("out.csv", "price,name\n", "no column for phone"), ("out.json", "[]", "already holds a document")],
)
def test_a_file_that_cannot_take_the_items_is_left_alone_and_fails_the_run(serve, project, name, old, cause):
    (project.root / name).write_text(old)
    run = project.write(shop(serve), SPIDER).scrapy("beans", "run", "s", "-o", name).wait()
    assert (run.code, (project.root / name).read_text()) == (1, old)
    assert cause in run.log.splitlines()[-1]


@pytest.mark.parametrize(
    ("fault", "settings"),
    [
        ('login = Login(SITE + "/me", cookies={"sid": "old"})', ""),
        ('login = Login(SITE + "/me", cookies={"sid": "old"})', "JOBDIR = 'job'"),
        ("async def start(self):\n        raise OSError\n        yield", ""),
    ],
)
def test_a_run_that_fails_at_its_start_leaves_the_last_feed_for_the_next_to_replace(serve, project, fault, settings):
    site, feed = shop(serve), project.root / "out.jsonl"
    feed.write_text("{}\n")
    run = project.write(site, f"{SPIDER}    {fault}\n", settings).scrapy("beans", "run", "s", "-O", feed.name).wait()
    assert (run.code != 0, feed.read_text()) == (True, "{}\n")
    run = project.write(site, SPIDER, settings).scrapy("beans", "run", "s", "-O", feed.name).wait()
    assert len(feed.read_text().splitlines()) == 2, run.log
