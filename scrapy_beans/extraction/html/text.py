"""Visible text by jsoup's rules: blocks and `<br>` separate words, and white space collapses outside `<pre>`."""

from functools import cached_property

from selectolax.lexbor import LexborNode

_SOURCE = frozenset({"script", "style"})
_PREFORMATTED = frozenset({"pre", "plaintext", "textarea", "title"})
BLOCKS = frozenset(
    """address applet article aside audio blockquote body br canvas caption center col colgroup dd del details dialog
    dir div dl dt fieldset figcaption figure footer form frame frameset h1 h2 h3 h4 h5 h6 head header hgroup hr html ins
    li link listing main marquee math menu meta nav noframes noscript ol optgroup option p plaintext pre script
    search section style svg table tbody td template tfoot th thead title tr ul video""".split()  # noqa: SIM905
)
# Not str.strip's set: an ideographic space is text.
_PADDING = " \t\n\f\r"
_FEW_ANCESTORS = 32


class TextReader:
    def __init__(self, root: LexborNode) -> None:
        self._root = root

    def text(self, node: LexborNode, deep: bool) -> str:
        """The text of an element, with that of its child elements if `deep`."""
        child = node.first_child
        if child is None:
            return ""
        if child.next is None and (text := child.text_content) is not None:
            text = text.strip(_PADDING)
            # Of all white space, only the plain space is printable.
            if text.isprintable() and "  " not in text:
                return text
            return text if node.tag in _SOURCE or self._is_preformatted(node) else collapse(text).strip(_PADDING)
        return _walk(child, deep, self._is_preformatted(node))

    @cached_property
    def _has_pre(self) -> bool:
        return self._root.css_first("pre") is not None

    def _is_preformatted(self, node: LexborNode) -> bool:
        if node.tag in _PREFORMATTED:
            return True
        ancestor, steps = node.parent, 0
        while ancestor is not None and ancestor.tag != "pre":
            # A short climb is cheaper than a search of the page, and a long one for each of many rows is not.
            if (steps := steps + 1) == _FEW_ANCESTORS and not self._has_pre:
                return False
            ancestor = ancestor.parent
        return ancestor is not None


def whole_text(element: LexborNode, deep: bool) -> str:
    """The text with its white space as written, a `<br>` being a new line."""
    nodes = element.traverse(include_text=True) if deep else element.iter(include_text=True)
    return "".join(
        "\n" if node.tag == "br" else node.text_content or ""
        for node in nodes
        if (parent := node.parent) is None or parent.tag not in _SOURCE
    )


def collapse(text: str) -> str:
    if text.isascii():
        return " ".join(text.split())
    # Several times as fast as a regex.
    text = text.replace("\u200b", "").replace("\xad", "")
    for space in "\t\n\f\r\xa0":
        text = text.replace(space, " ")
    return " ".join(filter(None, text.split(" ")))


def _walk(node: LexborNode | None, deep: bool, preformatted: bool) -> str:
    """Read a node and its following siblings. A loop, since pages nest deeper than Python's stack."""
    finished: list[str] = []
    run: list[str] = []  # The text since white space last changed its meaning.
    parents: list[tuple[LexborNode, bool, bool]] = []
    while True:
        if node is None:
            if not parents:
                break
            parent, is_block, outside = parents.pop()
            if outside != preformatted:
                finished.append("".join(run))
                run, preformatted = [], outside
            if is_block:
                _separate(run)
            node = parent.next
        elif (text := node.text_content) is not None:
            run.append(text)
            node = node.next
        else:
            tag = node.tag
            if is_block := (tag in BLOCKS if deep else tag == "br"):
                _separate(run)
            if not deep or tag in _SOURCE:
                node = node.next
                continue
            parents.append((node, is_block, preformatted))
            if tag in _PREFORMATTED and not preformatted:
                finished.append(_collapse_keeping_ends("".join(run)))
                run, preformatted = [], True
            node = node.first_child
    text = "".join(run)
    if finished:
        return ("".join(finished) + _collapse_keeping_ends(text)).strip(_PADDING)
    return (text if preformatted else collapse(text)).strip(_PADDING)


def _collapse_keeping_ends(text: str) -> str:
    return collapse(f"|{text}|")[1:-1]


def _separate(run: list[str]) -> None:
    if not run or not run[-1].endswith(" "):
        run.append(" ")
