"""A page's microdata, in the shape of JSON-LD.

The libraries for this read lxml or html5lib trees, so each would parse the page a second time.
"""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from selectolax.lexbor import LexborNode

from scrapy_beans.errors import ReadError
from scrapy_beans.parsing.html import Document
from scrapy_beans.parsing.html.links import absolute

# The key for the items that are inside an item's element, and are none of its properties.
UNRELATED = ""
MAX_ITEMREF_VALUES = 1_000_000

_MARKED = "[itemscope], [itemtype], [itemprop]"
_LINKS = {
    **dict.fromkeys(("a", "area", "link"), "href"),
    **dict.fromkeys(("audio", "embed", "iframe", "img", "source", "track", "video"), "src"),
    "object": "data",
}
_VALUES = {"data": "value", "meter": "value", "input": "value", "meta": "value", "time": "datetime"}
# Every row of a page may have an `itemref`, and they share one index.
_BY_ID: WeakKeyDictionary[Document, dict[str | None, LexborNode]] = WeakKeyDictionary()


@dataclass(frozen=True, slots=True)
class Property:
    """An element with `itemprop`. Its text is read only on demand, as it may be most of the page."""

    document: Document
    node: LexborNode
    # The attribute that gives the value, or None if the element's text does.
    written: str | None

    def value(self) -> str:
        return self.document.text(self.node) if self.written is None else self.written

    def as_text(self) -> "Property":
        return Property(self.document, self.node, None)


def microdata_items(document: Document, url: str = "", root: LexborNode | None = None) -> list[dict[str, Any]]:
    """The outermost items in the page, or in `root`. A value is an item, a `Property`, or a list of those."""
    return _ItemReader(document, url).read(root or document.root)


class _ItemReader:
    def __init__(self, document: Document, url: str) -> None:
        self.document = document
        while document.origin:
            document = document.origin[0]
        self.base = (document.base_href and absolute(url, document.base_href)) or url
        self.items: dict[int, dict[str, Any]] = {}

    def read(self, root: LexborNode) -> list[dict[str, Any]]:
        page: dict[str, Any] = {}
        referring = self._fill(page, root)
        if referring:
            self._follow_itemrefs(referring)
        outermost = (each for value in page.values() for each in (value if type(value) is list else [value]))
        found = {id(each) for each in outermost}
        return [item for item in self.items.values() if id(item) in found]

    def _fill(self, outer: dict[str, Any], root: LexborNode) -> list[tuple[dict[str, Any], str]]:
        """Give each property in `root` to the nearest item around it. Return the items that have an `itemref`."""
        owners = {} if root.parent is None else {root.parent.mem_id: outer}
        referring = []
        marked = {node.mem_id: node for node in root.css(_MARKED)}
        if self.document.origin:
            # An excerpt's root only repeats the attributes of its first element.
            marked.pop(self.document.root.mem_id, None)
        for node in marked.values():
            owner, attributes = _owner(node, owners, outer), node.attributes
            names = (attributes.get("itemprop") or "").split()
            if "itemscope" in attributes or ("itemtype" in attributes and node.first_child is not None):
                item = owners[node.mem_id] = self.items[node.mem_id] = {}
                if types := (attributes.get("itemtype") or "").split():
                    item["@type"] = types[0] if len(types) == 1 else types
                if identifier := attributes.get("itemid"):
                    item["@id"] = identifier
                if references := attributes.get("itemref"):
                    referring.append((item, references))
                for name in names or [UNRELATED]:
                    _add(owner, name, item)
            else:
                for name in names:
                    _add(owner, name, Property(self.document, node, self._written(node, attributes, name)))
        return referring

    def _follow_itemrefs(self, referring: list[tuple[dict[str, Any], str]]) -> None:
        if (elements := _BY_ID.get(self.document)) is None:
            elements = _BY_ID[self.document] = {node.id: node for node in reversed(self.document.root.css("[id]"))}
        shared: dict[str, dict[str, Any]] = {}
        items, count = self.items, 0
        for item, references in referring:
            for name in dict.fromkeys(references.split()):
                if name in elements and name not in shared:
                    shared[name], self.items = {}, {}
                    self._fill(shared[name], elements[name])
                    count += len(self.items)
                for key, value in shared.get(name, {}).items():
                    for each in value if type(value) is list else [value]:
                        _add(item, key, each)
                        count += 1
                if count > MAX_ITEMREF_VALUES:
                    raise ReadError(f"itemref adds over {MAX_ITEMREF_VALUES:,} values", "Read it with Text or Attr.")
        self.items = items

    def _written(self, node: LexborNode, attributes: dict[str, str | None], name: str) -> str | None:
        # The standard has `content` only on <meta>, but sites and search engines use it on any element.
        if content := (attributes.get("content") or "").strip():
            return content
        tag = node.tag or ""
        if tag in _LINKS and not (tag == "a" and (name == "name" or "href" not in attributes)):
            link = (attributes.get(_LINKS[tag]) or "").strip()
            return link and (absolute(self.base, link) or link)
        return (attributes.get(_VALUES.get(tag, "datetime")) or "").strip() or None


def _owner(node: LexborNode, owners: dict[int, dict[str, Any]], outer: dict[str, Any]) -> dict[str, Any]:
    """The item around an element. The way up is remembered, so that no element is passed twice."""
    passed, parent = [], node.parent
    while parent is not None and parent.mem_id not in owners:
        passed.append(parent.mem_id)
        parent = parent.parent
    owner = outer if parent is None else owners[parent.mem_id]
    owners.update(dict.fromkeys(passed, owner))
    return owner


def _add(item: dict[str, Any], name: str, value: Any) -> None:
    if name not in item:
        item[name] = value
    elif type(item[name]) is list:
        item[name].append(value)
    else:
        item[name] = [item[name], value]
