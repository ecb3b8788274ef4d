"""Ordinary change raises no alarm, and a loss that looks like it does."""

from tests.monitoring.test_account import RUN, links
from tests.monitoring.test_account import SHOP as REVISITED_SHOP

SHOP = REVISITED_SHOP.replace(", revisit=3600", "")
ROWS = """
class Row(Bean, url="/c/{n}", each="li"):
    name: str = Text("b")
class Pager(Bean, url="/c/{n}", emit=False):
    next_page: str | None = Link("a.next", follow=True)
class S(BeanSpider):
    name, beans, start_urls = "s", [Row, Pager], [SITE + "/c/0"]
"""


def site_of(*lists):
    def answer(hit):
        n = int(hit.path[3:])
        if hit.path.startswith("/p/"):
            return f"<h1>{n}</h1>"
        return lists[n] + f'<a class="next" href="/c/{n + 1}">next</a>' * (n + 1 < len(lists))

    return answer


def paged(products, size):
    return site_of(*(links(range(first, first + size)) for first in range(0, products, size)))


def test_longer_list_pages_are_no_loss_but_fewer_of_the_same_length_are(serve, project):
    site = serve(paged(100, 4))
    assert project.write(site, SHOP).crawl(RUN).code == 0
    site.answer = paged(16, 4)
    assert project.crawl(RUN).code == 3
    site.answer = paged(100, 25)
    run = project.crawl(RUN)
    assert (run.code, len(run.items)) == (0, 100)


def test_a_pager_that_goes_is_no_loss_if_the_items_stay(serve, project):
    site = serve(paged(100, 4))
    assert project.write(site, SHOP).crawl(RUN).code == 0
    site.answer = paged(100, 100)
    run = project.crawl(RUN)
    assert (run.code, len(run.items)) == (0, 100)


def test_an_empty_list_may_recommend_products_of_other_lists(serve, project):
    site = serve(site_of(links(range(6)), links(range(6, 12)), links(range(4), "recommended")))
    run = project.write(site, SHOP).crawl(RUN)
    assert run.code == 0 and "items 12, failed 0" in run.log


def test_rows_that_most_pages_lack_are_a_warning(serve, project):
    site = serve(site_of(*["<li><b>Tea</b></li>"] * 2, *["<div><b>Tea</b></div>"] * 8))
    assert 'Warning  Row.each ("li"): no row on 8 of 10 pages' in project.write(site, ROWS).crawl(RUN).log


def test_a_crawl_of_many_starts_is_judged_against_its_baseline_as_it_runs(serve, project):
    source = SHOP.replace("# more", 'brand: str | None = Text("b")')
    source = source.replace('[SITE + "/c/0"]', '[f"{SITE}/p/{n}" for n in range(600)]')
    site = serve(lambda hit: f"<h1>{hit.path}</h1><b>{hit.path}</b>")
    assert project.write(site, source).crawl(RUN).code == 0
    site.answer = lambda hit: f"<h1>{hit.path}</h1>"
    run = project.crawl(RUN, BEANS_STOP_WHEN_BROKEN=True)
    assert run.code == 3 and "BROKEN   Product.brand" in run.log
    assert len(run.items) < 300


def test_lists_that_come_before_the_first_match_are_a_warning(serve, project):
    site = serve(site_of(links(range(6), "tile"), "<p>Nothing here", links(range(6, 12))))
    run = project.write(site, SHOP).crawl(RUN)
    assert 'Warning  Listing.links first pages ("a.p"): followed nothing on 1 of the first pages' in run.log
    assert "/c/0  it matched nothing, yet the page has 6 links to Product" in run.log
