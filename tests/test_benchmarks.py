"""The benchmarks' own checks. Nothing here is timed."""

import gzip
import json
from collections import defaultdict
from importlib.util import find_spec

import pytest

from benchmarks import agreement, contest, race, real_pages, sample, shares
from benchmarks.readers import with_beans, with_parsel
from benchmarks.shop import pages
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


def test_the_sample_is_spread_evenly_over_the_sorted_pages(tmp_path):
    for number in range(6):
        (tmp_path / f"{number}.html.gz").write_bytes(gzip.compress(b"<p>page %d" % number))
    (tmp_path / "notes.txt").write_text("no page")
    assert list(sample.load(str(tmp_path), size=3).bodies.values()) == [b"<p>page 0", b"<p>page 2", b"<p>page 4"]
    assert list(sample.load(str(tmp_path), containing="page 5").bodies) == ["5.html.gz"]


def test_a_page_saved_in_another_encoding_is_given_to_all_as_utf8(tmp_path):
    page = '<meta charset="koi8-r"><p>чай'
    (tmp_path / "TEA.HTML").write_bytes(page.encode("koi8-r"))
    assert sample.load(str(tmp_path)).bodies == {"TEA.HTML": page.encode()}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (None, "pages is not a folder"),
        ({"a.txt": b"text"}, "has no .html or .html.gz file"),
        ({"a.html.gz": b"<p>not zipped"}, "a.html.gz cannot be read"),
        ({"a.html.gz": gzip.compress(b"<p>cut short")[:-9]}, "a.html.gz cannot be read"),
        ({"a.html": b""}, "a.html is empty"),
    ],
)
def test_a_bad_folder_is_refused_with_its_cause(tmp_path, files, message):
    folder = tmp_path / "pages"
    for name, content in (files or {}).items():
        folder.mkdir()
        (folder / name).write_bytes(content)
    with pytest.raises(SystemExit, match=message):
        sample.load(str(folder))


def test_generated_pages_say_that_they_are():
    assert str(sample.load(None)).startswith("60 generated pages")


@pytest.mark.parametrize("row", real_pages.ROWS)
def test_parsel_and_beans_do_the_same_job_in_each_row(row):
    bodies = sample.load(None, size=2).bodies
    ours = real_pages.outputs(row, getattr(with_beans, row), bodies)
    assert all(ours.values())
    assert real_pages.outputs(row, getattr(with_parsel, row), bodies) == ours


def test_outputs_are_compared_without_white_space_or_empty_values_and_nothing_else():
    assert agreement.values({"a": [" x y", "", 0], "b": None, "c": False}) == {"a": ["xy", 0], "c": False}
    assert agreement.addresses(["https://A.example/é", "sms:1"]) == agreement.addresses(["https://a.example/%C3%A9"])
    assert agreement.addresses(["https://a.example/?p=1"]) != agreement.addresses(["https://a.example/?p=2"])


def test_a_peer_that_differs_on_an_odd_page_is_counted():
    assert agreement.count("peer", {"a": 1, "b": 2, "c": 0}, {"a": 1, "b": 2, "c": 3}) == 2


@pytest.mark.parametrize("theirs", [{"a": None, "b": None, "c": None}, {"a": 2, "b": None, "c": None}, {"a": 1}])
def test_a_peer_that_does_another_job_stops_the_benchmark_though_empty_pages_agree(theirs):
    with pytest.raises(contest.Disagreement):
        agreement.count("peer", theirs, {"a": 1, "b": None, "c": None})


def test_a_raced_crawl_reads_each_saved_page_and_follows_nothing_in_it():
    body = b'<meta http-equiv="refresh" content="0; url=/page/8"><h1>Tea</h1><a class="page" href="/page/9">'
    site = race.Site("real", "One page", [body], count=3)
    results = race.run(site, {agreement.OURS: race.Contender("beans"), "parsel": race.Contender("parsel")}, rounds=1)
    assert [result.agreed for result in results.values()] == [1, 1]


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
    assert "Health counts" in parts[shares.RECEIVERS]
    assert shares.OTHERS in parts["scrapy.core.engine"]
    assert parts["scrapy_beans.frontier.lane_policy"] == {"Scheduler"}


@pytest.mark.parametrize("module", shares.PARTS)
def test_each_part_names_a_module_that_exists(module):
    assert find_spec(module) is not None
