"""A fixture as pytest tests: one for each field, and one each for its field names, links, problems and paging."""

import json
from collections.abc import Iterator
from difflib import unified_diff
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from scrapy_beans.dryrun.text import printable
from scrapy_beans.errors import BeansError
from scrapy_beans.testing.folder import load, load_expected
from scrapy_beans.testing.recording import replay

Result = dict[str, list[Any]]


class FixtureFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            self.fixture = load(self.path.parent)
            self.expected = load_expected(self.path.parent)
        except BeansError as error:
            raise self.CollectError(str(error)) from None
        # No field can have a name with a hyphen.
        for name in [*_field_names(self.expected), "field-names", "item-count", "followed-links", "field-problems"]:
            yield Comparison.from_parent(self, name=name)
        if "paging" in self.expected:
            yield Comparison.from_parent(self, name="next-page")

    @cached_property
    def actual(self) -> Result | BeansError:
        try:
            return replay(self.fixture, self.path.parent)
        except BeansError as error:
            return error


class Comparison(pytest.Item):
    def runtest(self) -> None:
        file = self.parent
        assert isinstance(file, FixtureFile)
        if isinstance(file.actual, BeansError):
            pytest.fail(printable(str(file.actual)), pytrace=False)
        expected, actual = self._lines(file.expected), self._lines(file.actual)
        if expected != actual:
            lines = [
                f"{file.fixture.bean}: {self.name} changed.",
                *unified_diff(expected, actual, "expected", "now", lineterm=""),
                f"If that is right, run: scrapy beans fixture --update {self.path.parent}",
            ]
            pytest.fail("\n".join(map(printable, lines)), pytrace=False)

    def reportinfo(self) -> tuple[Path, None, str]:
        return self.path, None, f"{self.path.parent.name}: {self.name}"

    def _lines(self, result: Result) -> list[str]:
        # As text, since to Python 1, 1.0 and True are equal.
        items = result["items"]
        whole = {
            "field-names": sorted(_field_names(result)),
            "item-count": len(items),
            "followed-links": result["links"],
            "field-problems": result["problems"],
            "next-page": result.get("paging"),
        }
        if self.name in whole:
            return _dump(whole[self.name])
        return [
            f"item {number}: {line}" if len(items) > 1 else line
            for number, item in enumerate(items, 1)
            for line in (_dump(item[self.name]) if self.name in item else ["(no such field)"])
        ]


def _field_names(result: Result) -> list[str]:
    return list(dict.fromkeys(name for item in result["items"] for name in item))


def _dump(value: object) -> list[str]:
    return json.dumps(value, indent=2, ensure_ascii=False, sort_keys=True).split("\n")
