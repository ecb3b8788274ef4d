"""An XML tree, and its shadow: a Lexbor tree of the same shape, so that one selector engine serves both."""

import re
from html import escape
from html.entities import html5
from typing import Any

from lxml import etree
from selectolax.lexbor import LexborHTMLParser

from scrapy_beans.errors import ReadError
from scrapy_beans.parsing.html.names import shadow_name

# A noncharacter, which stands where a declared entity was.
UNEXPANDED = "\ufdd0"
_DECLARATION = re.compile(r"\A\s*(?:<\?xml\s[^>]*>)?")
_DECLARED = re.compile(r"<!ENTITY\s+([^\s%]+)")
_AMPERSAND = re.compile(
    r"<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)|&(?!(?:amp|lt|gt|quot|apos);)(?:(#?[\w.:-]+);)?", re.S
)
# XML forbids these even as references, and feeds get them from text that was pasted into a form.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_XML_NAMESPACE = "http://www.w3.org/XML/1998/namespace"


class XmlTree:
    """`copies` and `originals` map between the two trees, as those of a `Mirror` do."""

    def __init__(self, text: str) -> None:
        self.top = _parse(text)
        shadow = LexborHTMLParser(f"<!doctype html><body>{_shadow(self.top)}").css("[element]")
        self.root = shadow[0]
        self.root.attrs["root"] = ""
        self.originals: dict[Any, Any] = dict(zip(self.top.iter("*"), shadow, strict=True))
        self.copies: dict[int, Any] = {node.mem_id: element for element, node in self.originals.items()}


def name_of(element: Any) -> str:
    local = str(element.tag).rpartition("}")[2]
    return f"{element.prefix}:{local}" if element.prefix else local


def attributes_of(element: Any) -> dict[str, str]:
    """The attributes by their names as written."""
    attributes = {}
    for name, value in element.items():
        written = name
        if name[0] == "{":
            uri, _, local = name[1:].rpartition("}")
            prefixes = {bound: prefix for prefix, bound in element.nsmap.items() if prefix} | {_XML_NAMESPACE: "xml"}
            written = f"{prefixes[uri]}:{local}"
        attributes[written] = value
    return attributes


def _parse(text: str) -> Any:
    # The text is decoded already, so the declaration's encoding no longer holds. Its lines stay, for the error.
    text = _DECLARATION.sub(lambda found: "\n" * found[0].count("\n"), text)
    parser = etree.XMLParser(resolve_entities=False, load_dtd=False, no_network=True, encoding="utf-8")
    try:
        return etree.fromstring(_without_entities(_FORBIDDEN.sub(" ", text)).encode(), parser)
    except etree.XMLSyntaxError as error:
        # Recovery would drop text and move elements without a word.
        raise ReadError(f"the page is not well-formed XML ({error.msg})", "Read it with Regex or Custom.") from None


def _without_entities(text: str) -> str:
    """libxml2 expands entities in attributes and XPath strings whatever it is told, so it is given none."""
    declared = set(_DECLARED.findall(text))

    def replace(found: re.Match[str]) -> str:
        name = found[1]
        if found[0][0] == "<":
            return found[0]
        if name is None:
            return "&amp;"
        if name[0] == "#":
            return " " if _is_forbidden(name) else found[0]
        if name in declared or f"{name};" not in html5:
            return f"{UNEXPANDED}{name};"
        return "".join(f"&#{ord(character)};" for character in html5[f"{name};"])

    return _AMPERSAND.sub(replace, text)


def _is_forbidden(reference: str) -> bool:
    try:
        return _FORBIDDEN.match(chr(int(reference[2:], 16) if reference[1] == "x" else int(reference[1:]))) is not None
    except (ValueError, OverflowError):
        return False


def _shadow(top: Any) -> str:
    pieces = []
    for event, element in etree.iterwalk(top, events=("start", "end"), tag="*"):
        name = name_of(element)
        if event == "end":
            pieces.append(f"</{shadow_name(name)}>")
            continue
        if element.prefix is None and element.tag != name:
            # XPath 1.0 has no default namespace, so `//loc` would find nothing in a sitemap.
            element.tag = name
        attributes = "".join(f' {shadow_name(key)}="{escape(value)}"' for key, value in attributes_of(element).items())
        # Text matters to the shadow only for `:empty`.
        has_text = bool(element.text) or any(child.tail for child in element)
        pieces.append(f"<{shadow_name(name)} element{attributes}>{'.' * has_text}")
    return "".join(pieces)
