"""What `<template>` elements hold, which the parser keeps outside the page's tree.

A declarative shadow root is part of what a browser shows, so its content is put into the tree. The content of any other
template is put only into a copy of the tree, for the selectors that ask for it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from selectolax.lexbor import LexborNode

_SHADOW_ROOT = ":is([shadowrootmode=open i], [shadowrootmode=closed i])"


class Templates:
    """The templates of one tree. Lexbor copies a template without its content, so `_contents` remembers that."""

    def __init__(self, root: LexborNode) -> None:
        self.root = root
        self._contents: dict[int, LexborNode] = {}
        self._filled: set[int] = set()

    def fill_shadow_roots(self) -> None:
        pending = self.root.css(f"template{_SHADOW_ROOT}")
        while pending:
            template = pending.pop()
            if template.mem_id not in self._contents and (content := self._content_of(template)) is not None:
                # An empty copy takes its place, or the page's HTML would show the content twice.
                template.insert_before(template)
                original, template = template, template.prev or template
                original.decompose(recursive=False)
                self._contents[template.mem_id] = content
            pending += (inner for inner in self._fill(template) if is_shadow_root(inner))

    def unwrap_first(self) -> None:
        """Replace the root's first template with its content."""
        template = self.root.css("template")[0]
        content = self._content_of(template)
        template.decompose(recursive=False)
        if content is not None:
            self._copy(content, self.root)

    def filled_copy(self) -> "tuple[Templates, dict[int, LexborNode]] | None":
        """A copy of the tree with every template filled, and the copy of each element. None if it would be the same."""
        if all(template.mem_id in self._filled for template in self.root.css("template")):
            return None
        parser = self.root.parser
        pairs = list(zip(parser.css("*"), parser.clone().css("*"), strict=True))
        copies = {element.mem_id: copy for element, copy in pairs}
        filled, pending = Templates(copies[self.root.mem_id]), []
        for element, copy in pairs:
            if element.mem_id in self._filled:
                filled._filled.add(copy.mem_id)
            elif element.tag == "template" and (content := self._content_of(element)) is not None:
                filled._contents[copy.mem_id] = content
                pending.append(copy)
        while pending:
            pending += filled._fill(pending.pop())
        return filled, copies

    def copy_into(self, other: "Templates", nodes: Iterable[LexborNode]) -> None:
        """Append copies of these nodes of this tree to the root of another."""
        for node in nodes:
            other.root.insert_child(node)
            if self._any and node.is_element_node and (copy := other.root.last_child) is not None:
                for template, its_copy in zip(node.css("template"), copy.css("template"), strict=True):
                    if template.mem_id in self._filled:
                        other._filled.add(its_copy.mem_id)
                    elif (content := self._content_of(template)) is not None:
                        other._contents[its_copy.mem_id] = content

    @cached_property
    def _any(self) -> bool:
        return self.root.css_first("template") is not None

    def shown_children(self) -> dict[int, list[LexborNode]]:
        """The children that a browser draws in each shadow host, and in each slot that was given some."""
        shown: dict[int, list[LexborNode]] = {}
        for root in self.root.css(f"template{_SHADOW_ROOT}") if self._filled else ():
            if (host := root.parent) is None or host.mem_id in shown or root.first_child is None:
                continue
            shown[host.mem_id] = list(root.iter(include_text=True))
            given = defaultdict[str, list[LexborNode]](list)
            for child in host.iter(include_text=True):
                if child.mem_id != root.mem_id and not child.is_comment_node:
                    given[child.attrs.sget("slot") if child.is_element_node else ""].append(child)
            for slot in _slots(root):
                if children := given.pop(slot.attrs.sget("name"), None):
                    shown[slot.mem_id] = children
                    # Its own children are only shown when it is given none.
                    for fallback in list(slot.iter(include_text=True)):
                        fallback.decompose(recursive=False)
        return shown

    def _content_of(self, template: LexborNode) -> LexborNode | None:
        """None for an element of SVG that only has the same name."""
        if template.mem_id in self._contents:
            return self._contents[template.mem_id]
        return next(iter(template.template_fragments()), None) if template.first_child is None else None

    def _fill(self, template: LexborNode) -> list[LexborNode]:
        """Copy a template's content into it, and return the templates among that."""
        if (content := self._content_of(template)) is None:
            return []
        self._filled.add(template.mem_id)
        return self._copy(content, template)

    def _copy(self, content: LexborNode, parent: LexborNode) -> list[LexborNode]:
        for child in content.iter(include_text=True):
            parent.insert_child(child)
        originals = content.css("template")
        inner = parent.css("template")[-len(originals) :] if originals else []
        for copy, original in zip(inner, originals, strict=True):
            if (held := self._content_of(original)) is not None:
                self._contents[copy.mem_id] = held
        return inner


def is_shadow_root(template: LexborNode) -> bool:
    return template.attrs.sget("shadowrootmode").lower() in ("open", "closed")


def _slots(root: LexborNode) -> Iterator[LexborNode]:
    """The slots of this shadow root, and not of those inside it."""
    for slot in root.css("slot"):
        owner = slot.parent
        while owner is not None and owner.tag != "template":
            owner = owner.parent
        if owner is not None and owner.mem_id == root.mem_id:
            yield slot
