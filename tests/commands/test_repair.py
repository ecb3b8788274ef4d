"""`scrapy beans repair`, after a real healthy run."""

import pytest

from tests.support.site import Reply

RUN, REPAIR = ("beans", "run", "s"), ("beans", "repair", "s")
AMOUNT = ".amount:not(del, del *, s, s *)"
OLD = '<h1>Tea no. {n}</h1><b class="price">{n}.50</b>'
NEW = '<h1>Tea no. {n}</h1><span class="amount">{n}.50</span>'
MARKED = (
    '<div itemscope itemtype="https://schema.org/Product"><h1>Tea no. {n}</h1>'
    '<p itemprop="offers" itemscope itemtype="https://schema.org/Offer">'
    '<b class="%s" itemprop="price">{n}.50</b></p></div>'
)
BEANS = """
class Listing(Bean, url="/list", emit=False):
    links: list[str] = Link("a.name", follow=True)
class Product(Bean, url="/p/{sku}"):
    title: str = Text("h1")
    price: Decimal = Text(".price")  # with tax
class S(BeanSpider):
    name = "s"
    start_urls = [SITE + "/list"]
    beans = [Listing, Product]
"""
RULES = """\
# Our teas
start_urls: ["${site}/list"]
beans:
  Listing:
    url: /list
    emit: false
    fields:
      links: {link: a.name, follow: true, type: "list[str]"}
  Product:
    url: /p/{sku}
    fields:
      title: {text: h1}
      price: {text: .price, type: decimal}  # with tax
"""


def shop(design, skus=range(10, 18), link="name"):
    def answer(hit):
        if hit.path == "/list":
            return "<ul>" + "".join(f'<li><a class="{link}" href="/p/{n}">Tea {n}</a></li>' for n in skus) + "</ul>"
        if hit.path.startswith("/p/") and int(hit.path[3:]) in skus:
            return design.format(n=hit.path[3:])
        return None

    return answer


@pytest.fixture
def site(serve, project):
    site = serve(shop(OLD))
    assert project.write(site, BEANS).crawl(RUN).code == 0
    return site


def files(project):
    paths = (path for path in project.root.rglob("*") if path.is_file() and path.suffix != ".log")
    return {path: path.read_bytes() for path in paths}


def prices(run):
    return sorted(item["price"] for item in run.items)


def test_it_shows_the_diff_and_leaves_no_trace_until_it_is_told_to_write(site, project):
    site.answer = shop(NEW)
    before = files(project)
    shown = project.scrapy(*REPAIR, "-sJOBDIR=job").wait()
    assert (shown.code, files(project)) == (0, before)
    assert "Repair for Product.price: " in shown.log
    assert (
        f'-    price: Decimal = Text(".price")  # with tax\n+    price: Decimal = Text("{AMOUNT}")  # with tax'
        in shown.log
    )
    assert project.scrapy(*REPAIR, "--write").wait().code == 0
    source = project.root / "spiders.py"
    assert files(project) == before | {source: before[source].replace(b'".price"', f'"{AMOUNT}"'.encode())}
    again = project.scrapy(*REPAIR).wait()
    assert (again.code, "Nothing is broken" in again.log) == (0, True)
    assert prices(project.crawl(RUN)) == [f"{n}.50" for n in range(10, 18)]


def test_a_rule_file_is_named_in_the_report_and_mended_with_no_project(serve, project):
    site = serve(shop(OLD))
    (project.root / "scrapy.cfg").unlink()
    (rules := project.root / "our teas.yaml").write_text(RULES)
    spider = (rules.name, "-a", f"site={site.url}")
    assert project.crawl(("beans", "run", *spider)).code == 0
    site.answer = shop(NEW, link="tile")
    assert "run `scrapy beans repair 'our teas.yaml' -a site=...`" in project.crawl(("beans", "run", *spider)).log
    assert project.scrapy("beans", "repair", *spider, "--write").wait().code == 0
    assert rules.read_text().replace("a.tile", ".tile") == RULES.replace(".price", f'"{AMOUNT}"').replace(
        "a.name", ".tile"
    )


def test_what_can_be_mended_is_written_and_the_rest_gives_status_1(site, project):
    site.answer = shop("<h1>Tea no. {n}</h1><b>Ask us</b>", link="tile")
    run = project.scrapy(*REPAIR, "--write").wait()
    assert (run.code, "NOT MENDED Product.price: " in run.log) == (1, True)
    source = (project.root / "spiders.py").read_text()
    assert ('.tile", follow=True)' in source, 'Text(".price")' in source) == (True, True)


def test_nothing_broken_costs_one_request_for_each_kept_page(site, project):
    site.hits.clear()
    run = project.scrapy(*REPAIR).wait()
    assert (run.code, len(site.hits)) == (0, 4)
    assert "Nothing is broken: the beans read 4 of today's pages" in run.log


def test_with_no_kept_pages_it_says_so_and_fetches_nothing(serve, project):
    site = serve(shop(OLD))
    run = project.write(site, BEANS).scrapy(*REPAIR).wait()
    assert (run.code, site.hits) == (1, [])
    assert "no pages are kept for s" in run.log


def test_a_damaged_file_is_named_and_its_bean_is_not_called_healthy(site, project):
    (project.root / ".scrapy/beans/s/kept/Product.json").write_text('{"version": 99}')
    site.answer = shop(NEW)
    run = project.scrapy(*REPAIR).wait()
    assert "Product.json cannot be read" in run.log
    assert (run.code, "NOT MENDED Product: " in run.log, "Nothing is broken" in run.log) == (1, True, False)


@pytest.mark.parametrize(
    ("reply", "said"),
    [(Reply(status=403), "403"), (Reply(status=302, headers={"Location": "/closed"}), "now leads to")],
    ids=["refused", "redirected"],
)
def test_pages_that_cannot_be_fetched_are_named(site, project, reply, said):
    site.answer = lambda hit: "<h1>Closed</h1>" if hit.path == "/closed" else reply
    run = project.scrapy(*REPAIR, "--write").wait()
    [line] = [line for line in run.log.splitlines() if line.startswith("NOT MENDED Product: ")]
    assert (run.code, "cannot be fetched" in line, said in line, site.url + "/p/" in line) == (1, True, True, True)


def test_other_pages_take_the_place_of_those_that_are_gone(serve, project):
    site = serve(shop(MARKED % "price"))
    project.write(site, BEANS).crawl(RUN)
    site.answer = shop(MARKED % "amount", skus=range(30, 60))
    site.hits.clear()
    run = project.scrapy(*REPAIR, "--write").wait()
    assert (run.code, "Other pages of Product were used" in run.log, len(site.hits)) == (0, True, 7)
    assert prices(project.crawl(RUN)) == [f"{n}.50" for n in range(30, 60)]


def test_it_logs_in_and_gets_past_the_http_cache(serve, project):
    pages = shop(OLD)

    def answer(hit):
        return pages(hit) if "member=0123456789abcdef" in hit.headers.get("Cookie", "") else Reply(status=403)

    source = BEANS + '    login = Login(SITE + "/list", cookies={"member": "0123456789abcdef"})'
    source += '\n    custom_settings = {"HTTPCACHE_ENABLED": True}'
    assert project.write(serve(answer), source).crawl(RUN).code == 0
    pages = shop(NEW)
    run = project.scrapy(*REPAIR).wait()
    assert (run.code, f'Text("{AMOUNT}")' in run.log) == (0, True)


def test_a_start_with_a_secret_is_fetched_from_the_spider(serve, project):
    site = serve(shop(OLD))
    project.write(site, BEANS.replace('SITE + "/list"', 'SITE + "/list?api_key=key-0123456789"')).crawl(RUN)
    site.answer = shop(OLD, link="tile")
    run = project.scrapy(*REPAIR).wait()
    assert (run.code, '.tile", follow=True)' in run.log) == (0, True)
    assert {hit.query["api_key"] for hit in site.hits if hit.path == "/list"} == {"key-0123456789"}


def test_a_broken_ajax_field_is_not_passed_off_as_healthy(serve, project):
    reply = {"left": 4}
    site = serve(lambda hit: reply if hit.path == "/stock" else shop(OLD)(hit))
    project.write(site, BEANS.replace("# with tax", '\n    stock: int = Ajax("/stock?of={sku}", Json("$.left"))'))
    assert project.crawl(RUN).code == 0
    reply = {"count": 4}
    broken = project.crawl(RUN)
    assert (broken.code, "beans repair" in broken.log) == (3, False)
    run = project.scrapy(*REPAIR).wait()
    assert (run.code, "NOT MENDED Product.stock: it is not read from the bean's own page" in run.log) == (1, True)
    reply = {"left": 4}
    assert project.scrapy(*REPAIR).wait().code == 0


def test_a_spider_that_is_run_from_its_file_is_repaired_by_the_command_that_the_alarm_names(serve, project):
    site = serve(shop(OLD))
    run, path = ("runspider", "spiders.py"), (project.root / "spiders.py").resolve()
    assert project.write(site, BEANS).crawl(run).code == 0
    site.answer = shop(NEW)
    assert f"`scrapy beans repair {path}`" in project.crawl(run).log
    assert project.scrapy("beans", "repair", str(path), "--write").wait().code == 0
    assert len(prices(project.crawl(run))) == 8
    assert "there is no Python file" in project.scrapy("beans", "repair", "absent.py").wait().log
