"""Reads a whole page with a bean, by its `url`, `encoding` and `each` options."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from scrapy_beans.beans import Bean, inherited_url, options_of
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction.bean_reader import BeanReader
from scrapy_beans.extraction.failure import FieldRef
from scrapy_beans.extraction.matches import every, then
from scrapy_beans.extraction.refining import is_absent
from scrapy_beans.extraction.scope import Reader, Scope
from scrapy_beans.parsing.encoding import check_encoding
from scrapy_beans.parsing.html import compile_css
from scrapy_beans.parsing.json import compile_path
from scrapy_beans.routing import compile_template


class PageReader:
    """`read` is a reader of the list of beans on a page: one, or one for each match of `each`."""

    def __init__(self, bean: type[Bean]) -> None:
        options = options_of(bean)
        self.place = FieldRef(bean.__name__, "each", options.each or "")
        self._read_bean = BeanReader.of(bean).read
        option = "url"
        try:
            self.templates = [compile_template(url) for url in inherited_url(bean)]
            option = "encoding"
            if options.encoding:
                check_encoding(options.encoding)
            option = "each"
            self.read = self._compile(options.each)
        except DeclarationError as error:
            raise DeclarationError(f"{bean.__name__}.{option}: {error}") from None

    @classmethod
    def of(cls, bean: type[Bean]) -> PageReader:
        compiled = bean.__bean__.compiled
        if cls not in compiled:
            compiled[cls] = cls(bean)
        reader: PageReader = compiled[cls]
        return reader

    def match(self, url: str, encoding: str | None) -> dict[str, str] | None:
        """The parameters of the first template that fits."""
        return next((found for each in self.templates if (found := each.match(url, encoding)) is not None), None)

    def read_array(self, matches: list[Any], scope: Scope) -> Any:
        rows = [row for match in matches for row in (match if isinstance(match, list) else [match])]
        return every((row for row in rows if not is_absent(row)), scope, self._read_value, self.place)

    def _compile(self, each: str | None) -> Reader:
        if each is None:
            return lambda scope: then(self._read_bean(replace(scope)), lambda bean: [bean])
        if each.startswith("$"):
            path = compile_path(each)
            return lambda scope: self._noting_gap(self.read_array(self._find(path.find, scope), scope), scope)
        query = compile_css(each)
        return lambda scope: self._noting_gap(
            every(query.all(scope.page._document, None), scope, self._read_row, self.place), scope
        )

    def _find(self, find: Callable[[Any], list[Any]], scope: Scope) -> list[Any]:
        try:
            return find(scope.page._json())
        except Exception:
            scope.reading.outcome.gaps.append((self.place, "lost", scope.page))
            raise

    def _noting_gap(self, beans: Any, scope: Scope) -> Any:
        outcome = scope.reading.outcome
        if not outcome.reads:
            outcome.gaps.append((self.place, "missing", scope.page))
        return beans

    def _read_row(self, node: Any, scope: Scope) -> Any:
        return self._read_bean(scope.at_node(node))

    def _read_value(self, data: Any, scope: Scope) -> Any:
        return self._read_bean(scope.at_data(data))
