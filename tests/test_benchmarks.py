"""The benchmarks' own checks. Nothing here is timed."""

import json
from collections import defaultdict
from dataclasses import asdict
from decimal import Decimal
from importlib.util import find_spec

import pytest
from scrapy.http import HtmlResponse

from benchmarks import contest, shares
from benchmarks.shop import pages, with_beans, with_loader, with_parsel, with_selectolax
from tests.support import shop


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


PROFILED = """
import sys
from benchmarks import shares

class S(S):
    samples = set()

    async def start(self):
        sys.setprofile(self.sample)
        async for request in super().start():
            yield request

    def sample(self, frame, event, _):
        if event == "call":
            self.samples.add((frame.f_globals.get("__name__", ""), shares.part_of(frame)))

    def closed(self, reason):
        sys.setprofile(None)
        with open("samples.json", "w") as file:
            json.dump(list(self.samples), file)
"""


def test_the_calls_of_a_real_crawl_are_charged_to_the_part_that_asked_for_the_work(project, serve):
    assert len(project.write(serve(shop.answer), shop.BEANS + PROFILED).crawl().items) == 12
    parts = defaultdict(set)
    for module, part in json.loads((project.root / "samples.json").read_text()):
        parts[module].add(part)
    assert set().union(*parts.values()) == {*shares.PARTS.values(), shares.REST_OF_OURS, shares.OTHERS}
    assert "Scheduler" in parts["scrapy.utils.request"]
    assert "Health counts" in parts["pydispatch.robustapply"]
    assert shares.OTHERS in parts["scrapy.core.engine"]
    assert parts["scrapy_beans.frontier.lane_policy"] == {"Scheduler"}


@pytest.mark.parametrize("module", shares.PARTS)
def test_each_part_names_a_module_that_exists(module):
    assert find_spec(module) is not None
