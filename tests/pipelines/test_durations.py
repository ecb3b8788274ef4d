import io
import json
from datetime import timedelta

import pytest
from scrapy.exporters import JsonLinesItemExporter

from scrapy_beans import Bean, Text
from scrapy_beans.feeds.csv import CsvExporter
from scrapy_beans.feeds.exporters import JsonLinesExporter, XmlExporter


class Step(Bean):
    takes: timedelta = Text("p")


class Recipe(Bean):
    rests: list[timedelta] | None = None
    steps: dict[str, Step] | None = None


def exported(kind, item):
    exporter = kind(file := io.BytesIO())
    exporter.start_exporting()
    exporter.export_item(item)
    exporter.finish_exporting()
    return file.getvalue().decode()


@pytest.mark.parametrize("kind", [JsonLinesExporter, CsvExporter, XmlExporter, JsonLinesItemExporter])
@pytest.mark.parametrize(
    ("seconds", "text"),
    [(5400, "PT1H30M"), (0, "PT0S"), (10, "PT10S"), (86400, "P1D"), (172800.5, "P2DT0.5S"), (-300, "-PT5M")],
)
def test_a_feed_holds_a_duration_as_iso_8601(kind, seconds, text):
    around = {CsvExporter: "\n{}\r", XmlExporter: "<takes>{}</takes>"}.get(kind, '"takes": "{}"')
    assert around.format(text) in exported(kind, Step(takes=timedelta(seconds=seconds)))


@pytest.mark.parametrize("kind", [JsonLinesExporter, JsonLinesItemExporter])
def test_durations_are_written_at_any_depth(kind):
    recipe = Recipe(rests=[timedelta(hours=1)], steps={"bake": Step(takes=timedelta(minutes=5))})
    assert json.loads(exported(kind, recipe)) == {"rests": ["PT1H"], "steps": {"bake": {"takes": "PT5M"}}}


SPIDER = """
from datetime import timedelta
from scrapy_beans import Carried, Printer, Unique
class Dish(Bean, url="/dish", key="rests", pipelines=[Unique("rests"), Printer]):
    takes: timedelta | None = Carried()
    rests: timedelta = Text("p")
class Menu(Bean, url="/menu", emit=False):
    takes: timedelta = Text("p")
    link: str = Link("a", follow=True, carry=("takes",))
class S(BeanSpider):
    name, beans, start_urls = "s", [Menu, Dish], [SITE + "/menu"]
"""
PAGES = {"/menu": '<p>1 hr 15 mins</p><a href="/dish">x</a>', "/dish": "<p>0:00:30"}


def test_a_duration_is_carried_through_a_disk_frontier_and_printed(serve, project):
    run = project.write(serve(lambda hit: PAGES.get(hit.path)), SPIDER).crawl(JOBDIR="job")
    assert run.items == [{"takes": "PT1H15M", "rests": "PT30S"}]
    assert "PT1H15M" in run.log


def test_a_duration_is_shown_by_try_and_saved_in_a_fixture(serve, project):
    site = serve(lambda hit: PAGES.get(hit.path))
    project.write(site, SPIDER)
    for options in ([], ["--json"]):
        assert "PT30S" in project.scrapy("beans", "try", f"{site.url}/dish", *options).wait().log
    assert project.scrapy("beans", "fixture", f"{site.url}/dish").wait().code == 0
    (expected,) = project.root.rglob("expected.json")
    assert '"rests": "PT30S"' in expected.read_text()
