import io
import json
from datetime import timedelta

import pytest
from scrapy.exporters import JsonLinesItemExporter

from scrapy_beans import Bean, Text
from scrapy_beans.pipelines.feeds.csv import CsvExporter
from scrapy_beans.pipelines.feeds.json import JsonLinesExporter
from scrapy_beans.pipelines.feeds.xml import XmlExporter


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
