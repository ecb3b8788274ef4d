"""`JsVar`: a variable that the page's inline scripts leave behind."""

import asyncio
from typing import Any, Unpack

from scrapy_beans.beans.field import FieldOptions
from scrapy_beans.errors import DeclarationError, ReadError
from scrapy_beans.extraction.base_field import BaseField, CompileContext, selector_of
from scrapy_beans.extraction.matches import arrived
from scrapy_beans.extraction.scope import Reader, Scope
from scrapy_beans.fields.json import path_reader
from scrapy_beans.parsing.page import Page, Rendered
from scrapy_beans.parsing.script import (
    check_name,
    evaluate,
    evaluate_async,
    evaluate_literals,
    is_changed_in,
    is_declared_in,
    is_named_in,
)

# The name of every JsVar so far. Several beans may read one page, and its scripts should run once for them all.
_DECLARED: set[str] = set()


class JsVar(BaseField):
    """A JavaScript variable, as it is after the page's inline scripts have run.

    On a bean with `browser=`, it is read from the live page.

    Args:
        name: A global or dotted name, such as `"app.config"`.
        path: A JSONPath into the variable's value.
        **options: The options that every field takes, such as `default`, `re` and `parse`. See `Bean`.

    Example:
        ```python
        from scrapy_beans import Bean, JsVar, extract


        class Product(Bean):
            vendor: int = JsVar("config", "$.vendor.id")


        page = '<script>var config = {"vendor": {"id": 7}};</script>'
        assert extract(Product, page).vendor == 7
        ```
    """

    def __init__(self, name: str, path: str = "$", **options: Unpack[FieldOptions]) -> None:
        super().__init__(**options)
        self.name = name
        self.path = path

    @property
    def selector(self) -> str:
        return selector_of(self.name, self.path != "$" and self.path)

    def compile(self, context: CompileContext) -> Reader:
        name = self.name
        if not isinstance(name, str):
            raise DeclarationError(f"{name!r} is not the name of a variable. Pass a str.")
        check_name(name)
        select = path_reader(context, self.path, is_shared=True)
        context.needs.variables.append(name)
        _DECLARED.add(name)

        def read_evaluated(scope: Scope) -> Any:
            value = scope.page._variables[name]
            if isinstance(value, ReadError):
                raise ReadError(value.fault, value.advice)
            if value is None:
                _check_not_held_back(name, scope.page)
                return None
            return select((value,), scope)

        async def read_later(scope: Scope) -> Any:
            page = scope.page
            while name not in page._variables:
                if page._evaluation is None or page._evaluation.done():
                    page._evaluation = asyncio.ensure_future(_evaluate(page, _wanted(name, scope)))
                await page._evaluation
            return await arrived(read_evaluated(scope))

        def read(scope: Scope) -> Any:
            page = scope.page
            if isinstance(page.body, Rendered) and name in page.body.variables:
                page._variables[name] = page.body.variables[name]
            if name not in page._variables:
                page._variables |= evaluate_literals(_scripts(name, page), [name])
            if name not in page._variables:
                if not scope.reading.may_block:
                    return read_later(scope.for_later())
                page._variables |= evaluate(_scripts(name, page), _wanted(name, scope), _markup_names(name, page))
            return read_evaluated(scope)

        return read


def declared_names() -> list[str]:
    return sorted(_DECLARED)


def _delayed(name: str, page: Page) -> list[str]:
    """The scripts that a loader runs after the others, if they set the variable. Their type still ends in "script"."""
    delayed = [source for kind, source in page._document.retyped_scripts if kind.endswith("script")]
    if not delayed or not is_named_in(name, delayed):
        return []
    # Running scripts that only read it would put a good value in doubt.
    sets_it = any(is_changed_in(name, each) for each in delayed) or not is_named_in(name, page._document.scripts)
    return delayed if sets_it else []


def _scripts(name: str, page: Page) -> list[str]:
    return page._document.scripts + _delayed(name, page)


def _markup_names(name: str, page: Page) -> list[str] | None:
    """A loader may bring libraries too, which then may define any global."""
    return None if _delayed(name, page) else page._document.markup_names()


def _check_not_held_back(name: str, page: Page) -> None:
    if isinstance(page.body, Rendered) and name in page.body.variables:
        return
    for kind, source in page._document.retyped_scripts:
        if not kind.endswith("script") and is_declared_in(name, source):
            raise ReadError(
                f"{name} is set in a script of type {kind!r}, which runs only if another script starts it",
                "Read it with Regex, or use browser=True.",
            )


def _wanted(name: str, scope: Scope) -> list[str]:
    """The scripts run once for all the names that any field may ask for, if those need the same scripts."""
    scripts = _scripts(name, scope.page)
    source = "\n".join(scripts)
    others = [each for each in declared_names() if each.removeprefix("window.").partition(".")[0] in source]
    return [
        each
        for each in dict.fromkeys((name, *scope.reading.variable_names, *others))
        if each not in scope.page._variables and _scripts(each, scope.page) == scripts
    ]


async def _evaluate(page: Page, names: list[str]) -> None:
    values = await evaluate_async(_scripts(names[0], page), names, _markup_names(names[0], page))
    page._variables |= {name: values[name] for name in names}
