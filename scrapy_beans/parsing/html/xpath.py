"""XPath 1.0 queries, whose elements are the same nodes that CSS gives."""

import re
from typing import Any

from lxml import etree
from selectolax.lexbor import LexborNode

from scrapy_beans.errors import DeclarationError, ReadError
from scrapy_beans.parsing.html.document import Document, Node, Query, TemplateQuery
from scrapy_beans.parsing.html.lxml_tree import LxmlTree, Wanted
from scrapy_beans.parsing.html.xpath_plan import STRING, levels_up, paths_in, plain_path

_NAMESPACES = {"re": "http://exslt.org/regular-expressions"}
_STRING_OR_DESCENT = re.compile(rf"({STRING.pattern})|((?:^|[(|,\[=])\s*)//")
_STRING_OR_PREFIXED = re.compile(rf"{STRING.pattern}|(?<![\w$])([^\W\d][\w.-]*+):(\*|[^\W\d][\w.-]*+(?!\s*\())")
# Not a name with "_", which in the lxml tree may stand for any character that XML forbids.
_NAMED_ATTRIBUTE = re.compile(r"@([A-Za-z][A-Za-z0-9.-]*+)(?![\w:]|[^\x00-\x7f]|\s*\()")
# As in `/a[@rel='next']/@href`. With no path inside its brackets, each attribute is that element's own.
_PLAIN_STEP = re.compile(r"(?:^|(?<=/)|(?<=::))([a-z][a-z0-9]*)(?=\[|/@)((?:\[[^][/]*\])*(?:/@[\w.-]+)?)")
_ANY_ATTRIBUTE = re.compile(r"@|(?:attribute|namespace)\s*::|\b(?:id|lang)\s*\(")
_TEMPLATE_STEP = re.compile(r"(?<![\w@.-])template(?![\w.:-])")
_NEGATED = re.compile(r"\bnot\s*\((?:[^()]|\([^()]*\))*\)")
_TEXT_OF = re.compile(r"\s*(?:string|normalize-space)\s*\((.*)\)\s*", re.S)
_LAST_ATTRIBUTE = re.compile(r"(?:@|attribute::)([\w:.-]+)(?:[\s)]|\[[^][]*\])*$")
_CALL = re.compile(r"((?:[^\W\d][\w.-]*+:)?[^\W\d][\w.-]*+)\s*\(")
# The functions, then the node tests and operators that a bracket may follow.
_CALLABLE = frozenset(
    """boolean ceiling concat contains count false floor id lang last local-name name namespace-uri normalize-space not
    number position round starts-with string string-length substring substring-after substring-before sum translate true
    re:match re:replace re:test comment node processing-instruction text and or div mod""".split()  # noqa: SIM905
)
# Once the XPaths on a page have handled so many nodes in Python, more of them run faster on a complete copy.
_EFFORT_OF_A_COPY = 5000
_INSTEAD = {
    "ends-with": "Use re:test(., 'end$').",
    "matches": "Use re:test(., 'pattern').",
    "replace": "Use re:replace(., 'pattern', 'g', 'replacement').",
    "lower-case": "To ignore case, use re:test(., 'pattern', 'i').",
    "upper-case": "To ignore case, use re:test(., 'pattern', 'i').",
    "has-class": "Use a CSS selector, or re:test(@class, '(^|\\s)name(\\s|$)').",
}


def compile_xpath(xpath: str) -> Query:
    try:
        _check_names(xpath)
        query = _XPathQuery(xpath)
    except DeclarationError:
        raise
    except (etree.XPathError, TypeError, ValueError) as error:
        raise DeclarationError(f"{xpath!r} is not valid XPath 1.0 ({error}).") from None
    asked = _NEGATED.sub("", STRING.sub("''", xpath))
    return TemplateQuery(query) if _TEMPLATE_STEP.search(asked) else query


def element_of(xpath: str) -> str:
    """For `string(X)` or `normalize-space(X)`, the XPath of the node whose text that is; else the XPath itself."""
    if (call := _TEXT_OF.fullmatch(xpath)) is None:
        return xpath
    inner = element_of(call[1].strip() or ".")
    try:
        # The first test refuses the middle of `string(a) + string(b)`, and the second anything but nodes.
        etree.XPath(inner)
        _XPathQuery(f"count({inner})")
    except etree.XPathError:
        return xpath
    return f"({inner})[1]"


def attribute_of(xpath: str | None) -> str:
    """The name of the attribute that an XPath ends with, as in `string(//a/@title)`; else an empty string."""
    found = _LAST_ATTRIBUTE.search(xpath) if isinstance(xpath, str) else None
    return found[1] if found else ""


def _check_names(xpath: str) -> None:
    """libxml2 notices an unknown function or variable only when a page makes it evaluate one."""
    code = STRING.sub("''", xpath)
    for name in _CALL.findall(code):
        if name not in _CALLABLE:
            advice = _INSTEAD.get(name, "The functions are those of XPath 1.0, and re:test, re:match and re:replace.")
            raise DeclarationError(f"{xpath!r} calls {name}(), which XPath 1.0 does not have. {advice}")
    if variable := re.search(r"\$[\w.-]*", code):
        raise DeclarationError(f"{xpath!r} uses the variable {variable[0]}. Write its value in the XPath.")


class _XPathQuery:
    def __init__(self, xpath: str) -> None:
        xpath = _STRING_OR_PREFIXED.sub(_by_written_name, xpath)
        # In a row, `//p` would give every row the page's first paragraph.
        relative = _STRING_OR_DESCENT.sub(lambda found: found[1] or f"{found[2]}.//", xpath)
        self._anywhere = etree.XPath(xpath, namespaces=_NAMESPACES, smart_strings=False)
        self._below = etree.XPath(relative, namespaces=_NAMESPACES, smart_strings=False)
        self._attributes = _attributes_in(xpath)
        # Some faults, such as a wrong number of arguments, show only when the XPath is evaluated.
        self._anywhere(etree.Element("html"))
        self._plain, self._paths, self._levels_up = plain_path(xpath), paths_in(xpath), levels_up(relative)

    def all(self, document: Document, scope: Node | None) -> list[Node]:
        if isinstance(scope, str):
            return []
        is_page = scope is None and not document.is_fragment
        tree = document.lxml_tree
        if isinstance(tree, LxmlTree):
            if not tree.is_complete:
                if tree.effort > _EFFORT_OF_A_COPY:
                    tree.copy_subtree(tree.root)
                elif is_page and self._plain and (nodes := self._plain.read(tree)) is not None:
                    tree.effort += len(nodes)
                    return list(nodes)
                else:
                    self._copy_needed(tree, scope)
            tree.copy_attributes(self._attributes)
        query = self._anywhere if is_page else self._below
        try:
            found: Any = query(tree.copies[(document.root if scope is None else scope).mem_id])
        except (etree.XPathError, re.error) as error:
            raise ReadError(f"the XPath failed ({error})", "Check the arguments of its functions.") from None
        if not isinstance(found, list):
            return _scalar(document.checked(found) if isinstance(found, str) else found)
        originals = tree.originals
        return [originals[item] if item in originals else document.checked(_string(item)) for item in found]

    def first(self, document: Document, scope: Node | None) -> Node | None:
        found = self.all(document, scope)
        return found[0] if found else None

    def _copy_needed(self, tree: LxmlTree, row: LexborNode | None) -> None:
        # An XPath that may read any attribute may also call id() or lang(), which look anywhere.
        is_bounded = self._attributes is not None
        if is_bounded and row is not None and self._levels_up is not None:
            tree.effort += 1
            tree.copy_subtree(row, self._levels_up)
        elif is_bounded and row is None and self._paths is not None:
            paths, levels = self._paths
            left_out = [element for path in paths for element in path.copy_needed(tree, levels)]
            # With only a part of its text, an element could pass a test that it must fail.
            for element in filter(tree.is_opened, left_out):
                tree.copy_subtree(element)
        else:
            tree.copy_subtree(tree.root)


def _attributes_in(xpath: str) -> Wanted:
    xpath = STRING.sub("''", xpath)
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
