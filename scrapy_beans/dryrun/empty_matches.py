"""Why a selector's match gave its field no value."""

from collections.abc import Sequence
from typing import Any

from scrapy_beans.extraction.scope import Scope
from scrapy_beans.fields.link import UrlField
from scrapy_beans.fields.text import Attr, ElementField, Text, names_in

_QUOTED_LENGTH = 60


def why_no_value(field: ElementField, node: Any, scope: Scope) -> str | None:
    """The reason, as a clause, if it can be told."""
    document = scope.page._document
    if isinstance(field, UrlField):
        names = names_in("attrs", field.attrs)
        found = {"value": node} if isinstance(node, str) else {name: document.link(node, name) for name in names}
        if not (written := {name: href.strip() for name, href in found.items() if href and href.strip()}):
            return _lacks(names, found)
        if url := next(filter(None, map(scope.page._link, written.values())), None):
            return _refused(field, url)
        name, href = next(iter(written.items()))
        if href.startswith("#"):
            return f"its {name} is only {_quoted(href)}, a place on this page. An attribute field reads it as it is"
        return f"its {name} is {_quoted(href)}, which is no http or https URL. An attribute field reads it as it is"
    if isinstance(field, Attr):
        names = field.names
        found = {"value": node} if isinstance(node, str) else {name: document.attribute(node, name) for name in names}
        value = next((each.strip() for each in found.values() if each and each.strip()), None)
        return _refused(field, value) if value else _lacks(names, found)
    if isinstance(field, Text):
        if text := document.text(node, not field.own, field.visible):
            return _refused(field, text)
        if not document.text(node):
            return "it has no text"
        return "all its text is hidden" if document.text(node, not field.own) else "all its text is in child elements"
    return None


def _lacks(names: Sequence[str], found: dict[str, Any]) -> str:
    empty = next((name for name, value in found.items() if value is not None), None)
    return f"its {empty} is empty" if empty else f"it has no {' or '.join(names)}"


def _refused(field: ElementField, text: str) -> str | None:
    options = [f"`{name}`" for name in ("drop", "re", "parse") if getattr(field, name, None) is not None]
    return f"{' or '.join(options)} left nothing of {_quoted(text)}" if options else None


def _quoted(text: str) -> str:
    return f'"{text[:_QUOTED_LENGTH]}{"..." * (len(text) > _QUOTED_LENGTH)}"'
