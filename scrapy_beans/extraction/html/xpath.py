"""XPath 1.0 queries, whose elements are the same nodes that CSS gives."""

import re
from typing import Any

from lxml import etree

from scrapy_beans.errors import DeclarationError, ReadError
from scrapy_beans.extraction.html.document import Document, Node, Query
from scrapy_beans.extraction.html.mirror import Mirror, Wanted

_NAMESPACES = {"re": "http://exslt.org/regular-expressions"}
_STRING = re.compile(r"""(?:"[^"]*"|'[^']*')""")
_STRING_OR_DESCENT = re.compile(rf"({_STRING.pattern})|((?:^|[(|,\[=])\s*)//")
_STRING_OR_PREFIXED = re.compile(rf"{_STRING.pattern}|(?<![\w$])([^\W\d][\w.-]*+):(\*|[^\W\d][\w.-]*+(?!\s*\())")
# Not a name with "_", which in the mirror may stand for any character that XML forbids.
_NAMED_ATTRIBUTE = re.compile(r"@([A-Za-z][A-Za-z0-9.-]*+)(?![\w:]|[^\x00-\x7f]|\s*\()")
# As in `/a[@rel='next']/@href`. With no path inside its brackets, each attribute is that element's own.
_PLAIN_STEP = re.compile(r"(?:^|(?<=/)|(?<=::))([a-z][a-z0-9]*)(?=\[|/@)((?:\[[^][/]*\])*(?:/@[\w.-]+)?)")
_ANY_ATTRIBUTE = re.compile(r"@|(?:attribute|namespace)\s*::|\b(?:id|lang)\s*\(")


def compile_xpath(xpath: str) -> Query:
    try:
        return _XPathQuery(xpath)
    except (etree.XPathError, TypeError, ValueError) as error:
        raise DeclarationError(f"{xpath!r} is not valid XPath 1.0 ({error}).") from None


class _XPathQuery:
    def __init__(self, xpath: str) -> None:
        xpath = _STRING_OR_PREFIXED.sub(_by_written_name, xpath)
        # In a row, `//p` would give every row the page's first paragraph.
        relative = _STRING_OR_DESCENT.sub(lambda found: found[1] or f"{found[2]}.//", xpath)
        self._anywhere = etree.XPath(xpath, namespaces=_NAMESPACES, smart_strings=False)
        self._below = etree.XPath(relative, namespaces=_NAMESPACES, smart_strings=False)
        self._attributes = _attributes_in(xpath)
        # Unknown functions and variables show only when they are evaluated.
        self._anywhere(etree.Element("html"))

    def all(self, document: Document, scope: Node | None) -> list[Node]:
        if isinstance(scope, str):
            return []
        mirror = document.mirror
        if isinstance(mirror, Mirror):
            mirror.copy_attributes(self._attributes)
        query = self._anywhere if scope is None and not document.is_fragment else self._below
        try:
            found: Any = query(mirror.copies[(document.root if scope is None else scope).mem_id])
        except (etree.XPathError, re.error) as error:
            raise ReadError(f"the XPath failed ({error})", "Use XPath 1.0 functions only.") from None
        if not isinstance(found, list):
            return _scalar(document.checked(found) if isinstance(found, str) else found)
        originals = mirror.originals
        return [originals[item] if item in originals else document.checked(_string(item)) for item in found]

    def first(self, document: Document, scope: Node | None) -> Node | None:
        found = self.all(document, scope)
        return found[0] if found else None


def _attributes_in(xpath: str) -> Wanted:
    xpath = _STRING.sub("''", xpath)
    if _ANY_ATTRIBUTE.search(_NAMED_ATTRIBUTE.sub(" ", xpath)):
        return None
    steps = [*_PLAIN_STEP.findall(xpath), ("*", _PLAIN_STEP.sub("x", xpath))]
    return frozenset((tag, name) for tag, tests in steps for name in _NAMED_ATTRIBUTE.findall(tests))


def _by_written_name(found: re.Match[str]) -> str:
    """A prefix means what the document means by it, and one that it lacks matches nothing."""
    if found[1] is None:
        return found[0]
    return f"*[starts-with(name(), '{found[1]}:')]" if found[2] == "*" else f"*[name() = '{found[0]}']"


def _string(item: Any) -> str:
    """The text of an attribute, a text node or a comment."""
    return item if isinstance(item, str) else getattr(item, "text", None) or ""


def _scalar(value: bool | float | str) -> list[Node]:
    if isinstance(value, bool):
        return [str(value).lower()]
    if isinstance(value, float):
        return [str(value).removesuffix(".0")] if value == value else []
    return [value] if value else []
