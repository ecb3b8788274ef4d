"""How far a selector that found nothing did get."""

from collections.abc import Callable, Iterator
from typing import Any

from scrapy_beans.errors import BeansError
from scrapy_beans.extraction import Page
from scrapy_beans.extraction.scope import PartialItem, Scope
from scrapy_beans.fields.ajax import Ajax
from scrapy_beans.fields.element import ElementField
from scrapy_beans.fields.first import First
from scrapy_beans.fields.json import Json, _current_data
from scrapy_beans.parsing.html import compile_css, compile_xpath
from scrapy_beans.parsing.json import compile_path, parse_json

Hint = dict[str, Any]


def hints(field: object, scope: Scope, reply: Page | None = None) -> list[Hint]:
    """For each selector of the field, its longest `prefix` that matches (None if none does) and the `count`."""
    if isinstance(field, First):
        return [hint for each in field.fields for hint in hints(each, scope, reply)]
    if isinstance(field, Ajax):
        return hints(field.read, Scope(scope.reading, reply, PartialItem(), [])) if reply else []
    try:
        return _own_hints(field, scope) if isinstance(field, ElementField) else []
    except BeansError:
        return []


def each_hints(each: str, page: Page) -> list[Hint]:
    if each.startswith("$"):
        return [_longest(each, ".[", lambda path: len(compile_path(path).find(page._json())))]
    return [_longest(each, _CSS_JOINTS, lambda css: len(compile_css(css).all(page._document, None)))]


_CSS_JOINTS = " >+~.#[:"


def _own_hints(field: ElementField, scope: Scope) -> list[Hint]:
    selector = field.css or field.xpath
    compile_query, joints = (compile_css, _CSS_JOINTS) if field.css else (compile_xpath, "/[")

    def find(prefix: str) -> Any:
        return compile_query(prefix).all(scope.page._document, scope.node)

    if selector and not (isinstance(field, Json) and find(selector)):
        return [_longest(selector, joints, lambda prefix: len(find(prefix)))]
    if not isinstance(field, Json):
        return []
    if selector:
        roots = [parse_json(scope.page._document.source_text(node)) for node in find(selector)]
    else:
        roots = [_current_data(scope, False)]

    def count(path: str) -> int:
        return sum(len(compile_path(path, field.dialect).find(root)) for root in roots)

    return [_longest(field.path, ".[", count)]


def _longest(selector: str, joints: str, count: Callable[[str], int]) -> Hint:
    for prefix in _prefixes(selector, joints):
        try:
            if found := count(prefix):
                return {"selector": selector, "prefix": prefix, "count": found}
        except BeansError:
            # The cut fell inside brackets or quotes.
            continue
    return {"selector": selector, "prefix": None, "count": 0}


def _prefixes(selector: str, joints: str) -> Iterator[str]:
    yield selector
    for end in range(len(selector) - 1, 0, -1):
        if selector[end] in joints and selector[end - 1] not in f"{joints}\\," and _is_closed(selector[:end]):
            yield selector[:end]


def _is_closed(prefix: str) -> bool:
    # CSS closes open brackets by itself, so a parser would take half an attribute test.
    return prefix.count("[") == prefix.count("]") and prefix.count("(") == prefix.count(")")
