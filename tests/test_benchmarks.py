"""The benchmarks' own checks. Nothing here is timed."""

from dataclasses import asdict
from decimal import Decimal
from types import SimpleNamespace

import pytest
from scrapy.http import HtmlResponse

from benchmarks import contest, shares
from benchmarks.shop import pages, with_beans, with_loader, with_parsel, with_selectolax


def test_contenders_take_turns_and_each_gets_its_median():
    order, costs = [], {"a": iter([1, 9, 2]), "b": iter([5, 4, 0])}
    trials = {name: lambda name=name: (order.append(name) or next(costs[name]), "same") for name in costs}
    assert contest.medians(trials, 3) == {"a": 2, "b": 4}
    assert order == ["a", "b", "b", "a", "a", "b"]


@pytest.mark.parametrize("outputs", [([1], [2]), ([], [])])
def test_a_contender_with_another_answer_or_none_gets_no_figure(outputs):
    with pytest.raises(contest.Disagreement):
        contest.medians({"a": lambda: (1, outputs[0]), "b": lambda: (1, outputs[1])}, 1)


@pytest.mark.parametrize("peer", [with_parsel, with_loader, with_selectolax])
def test_the_peers_read_the_shop_as_beans_do(peer):
    product = HtmlResponse("https://shop.example/p/5", body=pages.detail(5))
    listing = HtmlResponse("https://shop.example/c/0", body=pages.listing(0, last=1))
    assert (with_beans.detail(product).old_price, len(with_beans.listing(listing).rows)) == (Decimal("1099.00"), 50)
    assert asdict(peer.detail(product)) == asdict(with_beans.detail_by_xpath(product))
    assert asdict(peer.listing(listing)) == asdict(with_beans.listing(listing))


def test_the_pages_have_the_sizes_that_the_docs_give():
    assert (len(pages.detail(1)) // 1000, len(pages.listing(1, last=9)) // 1000) == (60, 77)


@pytest.mark.parametrize(
    ("outermost_first", "part"),
    [
        ("asyncio scrapy.core.engine", shares.OTHERS),
        ("scrapy.core.engine scrapy_beans.scheduling.entries scrapy.utils.request", "Scheduler"),
        ("scrapy.core.engine scrapy_beans.runtime.engine", "Scheduler"),
        ("scrapy_beans.crawling.offsite scrapy_beans.runtime.registry", "Routing"),
        ("scrapy_beans.crawling.reader scrapy.utils.signal pydispatch", "Health counts"),
        ("scrapy_beans.crawling.requests scrapy.http", shares.REST_OF_OURS),
    ],
)
def test_a_sample_belongs_to_the_part_that_asked_for_the_work(outermost_first, part):
    frame, names = None, {"receiver": SimpleNamespace(__module__="scrapy_beans.monitoring.recorder")}
    for module in outermost_first.split():
        frame = SimpleNamespace(f_globals={"__name__": module}, f_locals=names, f_back=frame)
    assert shares.part_of(frame) == part
