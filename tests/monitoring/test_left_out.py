"""What a condition leaves out of a crawl is skipped on purpose."""

import pytest

from tests.support.site import redirect

RUN = ("beans", "run", "s")
SHOP = """
class Hit(Bean, url="/", each="li", emit=False):
    year: int = Text("a")
    link: str = Link("a", follow=True, {link})

class Product(Bean, url="/p/{{n}}", {product}):
    n: int = Param()
    title: str = Text("h1")

class S(BeanSpider):
    name, beans, start_urls = "s", [Hit, Product], [SITE + "/"]
"""


def shop(hit):
    if hit.path == "/":
        return "".join(f'<li><a href="/p/{n}">{2000 + n}</a>' for n in range(12))
    return "<h1>Tea</h1>" + "<b></b>" * (int(hit.path[3:]) >= 10)


@pytest.mark.parametrize(
    ("link", "product", "subject", "fetched"),
    [
        ("when='@.year >= 2010'", "", "Hit.link.when", 2),
        ("", "when='@.n >= 10'", "Product.when", 12),
        ("", "only_if='b'", "Product.only_if", 12),
        ("", "exclude='/p/{n:[0-9]}'", "Product.exclude", 2),
    ],
)
def test_most_may_be_left_out(serve, project, link, product, subject, fetched):
    site = serve(shop)
    run = project.write(site, SHOP.format(link=link, product=product)).crawl(RUN)
    assert (run.code, sorted(item["n"] for item in run.items), len(site.paths("/p/"))) == (0, [10, 11], fetched)
    assert (run.stat(f"beans/skipped/{subject}"), run.stat("beans/links/unrouted")) == (10, 0)
    assert "skipped 10" in run.log
    assert "WARNING" not in run.log, run.log


@pytest.mark.parametrize(
    ("link", "product", "subject"),
    [
        ("when='@.year > 3000'", "", "Hit.link.when: left out every link"),
        ("", "when='@.n > 99'", "Product.when: left out every item"),
        ("", "only_if='i'", "Product.only_if: left out every page"),
        ("", "exclude='/p/{n}'", "Product.exclude: left out every page"),
    ],
)
def test_leaving_out_everything_is_a_warning(serve, project, link, product, subject):
    run = project.write(serve(shop), SHOP.format(link=link, product=product)).crawl(RUN)
    assert (run.code, run.items) == (0, []), run.log
    assert f"{subject}, 12 in all" in run.log


def test_only_if_that_stops_matching_is_reported_on_every_run(serve, project):
    site = serve(lambda hit: shop(hit) + "<b></b>")
    project.write(site, SHOP.format(link="", product="only_if='b'"))
    assert len(project.crawl(RUN).items) == 12
    site.answer = shop
    for _ in range(2):
        assert "left out 10 pages and kept 2, where the baseline kept 12" in project.crawl(RUN).log


def test_only_if_that_leaves_none_of_the_baselines_items_breaks_the_crawl(serve, project):
    site = serve(shop)
    project.write(site, SHOP.format(link="", product="only_if='b'"))
    assert len(project.crawl(RUN).items) == 2
    site.answer = lambda hit: shop(hit).replace("<b></b>", "")
    for _ in range(2):
        run = project.crawl(RUN)
        assert run.code == 3, run.log
        assert "Product.only_if: left out every page, 12 in all, where the baseline kept 2" in run.log
    site.answer = shop
    assert project.crawl(RUN).code == 0


def test_conditions_in_a_rule_file_stop_the_paging(serve, project):
    site = serve(lambda hit: f"<time>202{9 - int(hit.path[1:])}-06-01</time><a href={int(hit.path[1:]) + 1}></a>")
    (project.write(site, "").root / "news.yaml").write_text(f"""
start_urls: ["{site.url}/0"]
beans:
  Archive:
    url: /{{n}}
    when: "@.dates[0] >= '2028'"
    fields:
      dates: {{text: time, type: "list[date]"}}
      older: {{link: a, follow: true, export: false, when: "@.dates[-1] >= '2028-01-01'"}}
""")
    run = project.crawl(("beans", "run", "news.yaml"))
    assert (run.code, run.items) == (0, [{"dates": ["2029-06-01"]}, {"dates": ["2028-06-01"]}])
    assert [path for path in site.paths() if path != "/robots.txt"] == ["/0", "/1", "/2"]


def test_a_new_when_is_no_loss(serve, project):
    site = serve(
        lambda hit: shop(hit) + "<i>sold</i>" * (hit.path not in ("/", "/p/0", "/p/1", "/p/2", "/p/3", "/p/4", "/p/5"))
    )
    source = SHOP.replace('Text("h1")', 'Text("h1")\n    sold: str | None = Text("i")')
    assert len(project.write(site, source.format(link="", product="")).crawl(RUN).items) == 12
    project.write(site, source.format(link="", product="when='@.sold == null'"))
    for _ in range(2):
        run = project.crawl(RUN)
        assert (run.code, len(run.items)) == (0, 6), run.log


def test_beans_of_one_template_share_out_its_pages(serve, project):
    source = SHOP.format(link="", product="only_if='b'").replace("[Hit, Product]", "[Hit, Product, Plain]")
    plain = "class Plain(Bean, url='/p/{n}', only_if='body:not(:has(b))'):\n    plain: int = Param('n')\n"
    run = project.write(serve(shop), plain + source).crawl(RUN)
    assert (run.code, len(run.items), run.stat("beans/pages/Plain"), run.stat("beans/pages/Product")) == (0, 12, 10, 2)
    assert "pages 13, items 12, failed 0\n" in run.log


@pytest.mark.parametrize("follow", ["True", "Repo"])
def test_an_excluded_start_or_redirect_is_no_failure(serve, project, follow):
    source = f"""
    class Repo(Bean, url="/{{user}}/{{name}}", exclude="/user/{{page}}"):
        title: str = Text("h1")
    class Home(Bean, url="/", emit=False):
        links: list[str] = Link("a", follow={follow})
    class S(BeanSpider):
        name, beans, start_urls = "s", [Home, Repo], [SITE + "/", SITE + "/user/start"]
    """
    pages = {"/": "<a href=/ann/tea></a><a href=/ann/old></a><a href=/user/help></a>", "/ann/old": redirect("/user/in")}
    site = serve(lambda hit: pages.get(hit.path, f"<h1>{hit.path}</h1>"))
    run = project.write(site, source).crawl(RUN)
    assert (run.code, run.items, run.stat("beans/skipped/Repo.exclude")) == (0, [{"title": "/ann/tea"}], 3)
    assert "failed 0" in run.log
    assert "/user/help" not in site.paths()


def test_an_excluded_url_goes_to_the_next_template(serve, project):
    source = SHOP.format(link="", product="exclude='/p/3'").replace("[Hit, Product]", "[Hit, Product, Other]")
    project.write(serve(shop), "class Other(Bean, url='/{a}/{b}', exclude='/c/{x}'):\n    b: str = Param()\n" + source)
    run = project.crawl(RUN)
    assert (len(run.items), {"b": "3"} in run.items) == (12, True)


def test_check_knows_that_exclude_lets_another_route_win(serve, project):
    source = """
    class Product(Bean, url="/p/{sku:.+}", exclude="/p/{sku}"):
        sku: str = Param()
    class Other(Bean, url="/p/{name}"):
        name: str = Param()
    class S(BeanSpider):
        name, beans, start_urls = "s", [Product, Other], [SITE + "/p/1"]
    """
    run = project.write(serve(shop), source).scrapy("beans", "check").wait()
    assert run.code == 0, run.log


@pytest.mark.parametrize(("notes", "warns"), [(1, False), (3, True)])
def test_table_rows_that_give_no_item_are_counted(serve, project, notes, warns):
    rows = "<tr><td>1<td>a<tr><th>2<th>Total" + "<tr><td colspan=2>Closed" * notes
    source = """
    class Row(Bean, url="/", each="tr"):
        n: int = Column("N")
        name: str = Column("Name")
    class S(BeanSpider):
        name, beans, start_urls = "s", [Row], [SITE + "/"]
    """
    site = serve(lambda hit: f"<table><tr><th>N<th>Name{rows}<tfoot><tr><td>3<td>Sum</table>")
    run = project.write(site, source).crawl(RUN)
    assert (run.code, [item["n"] for item in run.items]) == (0, [1, 2])
    assert run.stat("beans/skipped/Row.table_rows") == notes + 1
    assert f"skipped {notes + 1}" in run.log
    assert ("Row.table_rows: skipped 4 as no data, and read 2" in run.log, '"Closed"' in run.log) == (warns, warns)
