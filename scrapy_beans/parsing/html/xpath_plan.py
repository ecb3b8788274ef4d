"""What an XPath can see of a page, so that only that part is copied for lxml, or nothing at all.

CSS only narrows the search. It may match more than the XPath does, since it often ignores case, but never less.
Whatever is not recognised here gets the whole page.
"""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from scrapy_beans.parsing.html.lxml_tree import LxmlTree, legal_text
from scrapy_beans.parsing.html.selector import escaped

STRING = re.compile(r"""(?:"[^"]*"|'[^']*')""")
# Not a name with "_", which in the lxml tree may stand for any character that XML forbids.
_NAME = "[A-Za-z][A-Za-z0-9-]*+"
# Inside so few elements, a search of each costs less than one of the page.
_FEW = 16
# A page has few of these, and only inside its body. Listing them all by tag costs less than one search by selector.
_SPARSE_TAGS = frozenset({"address", "article", "h1", "h2", "h3", "h4", "h5", "h6", "main", "table", "time"})

# These read an XPath whose strings are blanked.
_FAR_AXIS = re.compile(r"(?:ancestor|ancestor-or-self|following|preceding)\s*::")
_STEP_UP = re.compile(r"\.\.|(?:parent|-sibling)\s*::")
# A slash after an operator or an opening bracket.
_ABSOLUTE = re.compile(r"(?:^|[^\w.\])/*]|[^/:@\[(]\*|[^/:@\[(A-Za-z](?:and|or|div|mod))/")
# A predicate that asks only for the element's attributes and its position.
_SHALLOW = re.compile(
    r"(?:@[\w-]++|' *'|position\(\)|last\(\)|[a-z:-]++\((?!\s*\))"
    r"|(?<=[\w')])\s+(?:and|or)\s|[\d\s,()=!<>+-]|(?!))*+"
)

# These read one whose predicates are blanked too.
_PREDICATES = r"(?:\[ *\]|(?!))*+"
_ANY_STEP = rf"(?:(?:[a-z-]+::|@)?(?:(?:text|node|comment)\(\)|{_NAME}|\*)|\.\.?){_PREDICATES}"
_PATH = re.compile(rf"\.?(?://?{_ANY_STEP}|(?!))++")
# A path or a constant, with the calls and brackets that open before it and close after it.
_OPERAND = re.compile(
    rf"(?:\s*[a-z:-]*\()*\s*(?:(?P<path>{_PATH.pattern})|{STRING.pattern}|\d+)"
    rf"(?:\s*\){_PREDICATES}(?://?{_ANY_STEP}|(?!))*+)*\s*"
)
_ELEMENT_STEP = re.compile(rf"(?:^\.)?(//?)({_NAME}|\*)({_PREDICATES})(?=/|$)")
_ENDING = re.compile(rf"|/@{_NAME}|//?text\(\)")

_ATTRIBUTE, _VALUE = rf"\s*@(?P<name>{_NAME})\s*", rf"\s*(?P<value>{STRING.pattern})\s*"
_SPACE = r"""\s*(?:' '|" ")\s*"""
_TEXT_TEST = re.compile(
    r"\s*(?P<call>(?:contains|starts-with)\()?(?P<text>\.|text\(\)|(?:normalize-space|string)\((?:\.|text\(\))?\))"
    rf"\s*(?(call),|=){_VALUE}(?(call)\)\s*)"
)
_WORD = re.compile(r"[^ \t\n\r]+")
# In SVG, Lexbor takes `xlink:href` for `href`, and then never looks at the value of the real one.
_ALSO_PREFIXED = {"actuate", "arcrole", "base", "href", "lang", "role", "show", "space", "title", "type", "xlink"}
_COMPARISONS: dict[str, Callable[[str | None, str], bool]] = {
    _ATTRIBUTE: lambda found, _: found is not None,
    rf"{_ATTRIBUTE}={_VALUE}": lambda found, value: found == value,
    rf"\s*contains\({_ATTRIBUTE},{_VALUE}\)\s*": lambda found, value: value in (found or ""),
    rf"\s*starts-with\({_ATTRIBUTE},{_VALUE}\)\s*": lambda found, value: (found or "").startswith(value),
    rf"\s*contains\(concat\({_SPACE},\s*normalize-space\({_ATTRIBUTE}\),{_SPACE}\),{_VALUE}\)\s*": (
        lambda found, value: value in f" {' '.join(_WORD.findall(found or ''))} "
    ),
}


class _AttributeTest(NamedTuple):
    name: str
    value: str
    compare: Callable[[str | None, str], bool]

    @property
    def css(self) -> str:
        # Word by word, since a space in the lxml tree may stand for a control character.
        words = [] if self.name.lower() in _ALSO_PREFIXED else self.value.split()
        by_value = "".join(f'[{self.name}*="{escaped(word)}"]' for word in words)
        return by_value or ("" if self.compare(None, self.value) else f"[{self.name}]")

    def passes(self, element: LexborNode) -> bool:
        return self.compare(_attribute(element, self.name), self.value)


class _ElementStep(NamedTuple):
    is_child: bool
    tag: str
    tests: list[_AttributeTest]
    css: str


class Path:
    """A location path, as far as its leading steps go down through elements by name, attribute and position."""

    def __init__(self, path: str) -> None:
        self._steps: list[_ElementStep] = []
        self._is_relative, self._reads_content = path.startswith("."), False
        # A word that the text of the last step's elements must hold, and whether that is only their own text.
        self._word, self._is_own_text = "", False
        self._is_plain = path.startswith(("//", "."))
        outline, at = _outline(path), 0
        while not self._reads_content and (step := _ELEMENT_STEP.match(outline, at)):
            predicates = re.compile(r"\[( *)\]").finditer(outline, *step.span(3))
            self._add_step(step[1] == "/", step[2], [path[found.start(1) : found.end(1)] for found in predicates])
            at = step.end()
        self._ending = path[at:]
        self._is_plain &= bool(self._steps and _ENDING.fullmatch(self._ending))

    def _add_step(self, is_child: bool, tag: str, predicates: list[str]) -> None:
        tests: list[_AttributeTest] = []
        for predicate in predicates:
            found = _attribute_tests(predicate)
            tests += found
            self._is_plain &= bool(found)
            if not _SHALLOW.fullmatch(_without_strings(predicate)):
                # A later predicate may count the siblings that pass this one, so all of them are needed.
                self._reads_content, self._is_plain = True, False
                if text := _TEXT_TEST.fullmatch(predicate):
                    self._word = max(text["value"][1:-1].split(), key=len, default="")
                    self._is_own_text = "text()" in text["text"]
                break
        # No chain of descendants: on a deep page, Lexbor would try every choice of ancestors for one.
        before = f"{self._steps[-1].css} > " if is_child and self._steps else ""
        self._steps.append(_ElementStep(is_child, tag, tests, before + tag + "".join(test.css for test in tests)))

    @property
    def is_narrow(self) -> bool:
        """Whether the leading steps leave out any element."""
        return self._is_own_text or any(step.tag != "*" or step.tests for step in self._steps)

    def copy_needed(self, tree: LxmlTree, levels_up: int) -> list[LexborNode]:
        """Copy what the path can see. Returns the elements that were left out for the text of their descendants."""
        is_shallow = not (self._reads_content or levels_up) and re.fullmatch(f"/@{_NAME}", self._ending)
        left_out = []
        for element in self._elements(tree):
            if is_shallow:
                tree.copy_element(element)
            elif not self._word or self._word in element.text(deep=not self._is_own_text):
                tree.copy_subtree(element, levels_up)
            elif not self._is_own_text:
                left_out.append(element)
        return left_out

    def _elements(self, tree: LxmlTree) -> list[LexborNode]:
        """What the leading steps select by their names and their tests of attributes, in document order."""
        elements = [tree.root] if self._is_relative else []
        for step in self._steps:
            if not elements and step.tag in _SPARSE_TAGS:
                found = tree.root.parser.tags(step.tag)
            else:
                scopes = _outermost(elements) if 0 < len(elements) <= _FEW else [tree.root]
                found = [each for scope in scopes for each in scope.css(step.css) if step.tag in ("*", each.tag)]
            tree.effort += len(found)
            for test in step.tests:
                found = list(filter(test.passes, found))
            if elements:
                ids = _children(found, elements) if step.is_child else _descendants(found, elements)
                found = [element for element in found if element.mem_id in ids]
            if not (elements := found):
                break
        return elements

    def read(self, tree: LxmlTree) -> list[LexborNode] | list[str] | None:
        """What the path selects in a whole page, or None if that takes lxml."""
        if not self._is_plain:
            return None
        elements = self._elements(tree)
        if not self._ending:
            return elements
        if self._ending.startswith("/@"):
            name = self._ending[2:]
            return [value for element in elements if (value := _attribute(element, name)) is not None]
        outermost = _outermost(elements)
        if self._ending == "//text()":
            return _texts(element.traverse(include_text=True) for element in outermost)
        # The texts of nested elements would have to be interleaved.
        return (
            None if len(outermost) < len(elements) else _texts(element.iter(include_text=True) for element in elements)
        )


def levels_up(xpath: str) -> int | None:
    """At most how many levels a relative XPath climbs above its context. None if it may look anywhere."""
    code = _without_strings(xpath)
    return None if _FAR_AXIS.search(code) or _ABSOLUTE.search(code) else len(_STEP_UP.findall(code))


def paths_in(xpath: str) -> tuple[list[Path], int] | None:
    """The paths through which an XPath enters the page, and how many levels it may climb from their elements."""
    paths, relative, outline = [], xpath, _outline(xpath)
    for part in re.finditer("[^|,]+", outline):
        if (operand := _OPERAND.fullmatch(outline, *part.span())) is None:
            return None
        if operand["path"]:
            start, end = operand.span("path")
            paths.append(Path(xpath[start:end]))
            relative = relative[:start] + re.sub(r"^\.?//?", lambda found: "x" * len(found[0]), relative[start:])
    levels = levels_up(relative)
    return None if levels is None or not all(path.is_narrow for path in paths) else (paths, levels)


def plain_path(xpath: str) -> Path | None:
    """The XPath as a path, if it is nothing else."""
    return Path(xpath) if _PATH.fullmatch(_outline(xpath)) else None


def _without_strings(xpath: str) -> str:
    return STRING.sub(lambda found: f"'{' ' * (len(found[0]) - 2)}'", xpath)


def _outline(xpath: str) -> str:
    """The XPath with spaces in place of what its strings and predicates hold."""
    outline, depth = "", 0
    for character in _without_strings(xpath):
        depth -= character == "]"
        outline += " " if depth else character
        depth += character == "["
    return outline


def _attribute_tests(predicate: str) -> list[_AttributeTest]:
    """Empty unless the predicate is only comparisons of attributes, joined by `and`."""
    tests = []
    for part in re.finditer(r"(?:^|\sand\s)((?:(?!\sand\s).)*)", _without_strings(predicate), re.S):
        for pattern, compare in _COMPARISONS.items():
            if found := re.fullmatch(pattern, predicate[part.start(1) : part.end(1)]):
                tests.append(_AttributeTest(found["name"], found.groupdict().get("value", "")[1:-1], compare))
                break
        else:
            return []
    return tests


def _attribute(element: LexborNode, name: str) -> str | None:
    # `attrs` would ignore the case of the name.
    attributes = element.attributes
    return legal_text(attributes[name] or "") if name in attributes else None


def _outermost(elements: list[LexborNode]) -> list[LexborNode]:
    nested = _descendants(elements, elements) if len(elements) > 1 else ()
    return [element for element in elements if element.mem_id not in nested]


def _children(elements: list[LexborNode], parents: list[LexborNode]) -> set[int]:
    ids = {parent.mem_id for parent in parents}
    return {element.mem_id for element in elements if (parent := element.parent) is not None and parent.mem_id in ids}


def _descendants(elements: list[LexborNode], ancestors: list[LexborNode]) -> set[int]:
    """The ids of those elements that lie inside one of `ancestors`. No node is climbed through twice."""
    is_within = {ancestor.mem_id: True for ancestor in ancestors}
    ids = set()
    for element in elements:
        climbed, node = [], element.parent
        while node is not None and (key := node.mem_id) not in is_within:
            climbed.append(key)
            node = node.parent
        is_inside = node is not None and is_within[key]
        for key in climbed:
            is_within[key] = is_inside
        if is_inside:
            ids.add(element.mem_id)
    return ids


def _texts(walks: Iterable[Iterable[LexborNode]]) -> list[str]:
    """To XPath, text nodes that stand side by side are one."""
    texts: list[str] = []
    for walk in walks:
        for node in walk:
            if (text := node.text_content) is not None:
                if (previous := node.prev) is not None and previous.is_text_node:
                    texts[-1] += text
                else:
                    texts.append(text)
    return [legal_text(text) for text in texts if text]
