"""The fields that read a page's markup: `Text`, `Html`, `Attr`, `Exists`, `Nested` and `Regex`."""

import re
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from types import CoroutineType
from typing import Any, Literal, Unpack

from scrapy_beans.beans import Kind, fields_of
from scrapy_beans.beans.field import FieldOptions
from scrapy_beans.conversion import ValueContext
from scrapy_beans.conversion.signs import CURRENCY_REGEX
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction.base_field import BaseField, CompileContext, selector_of
from scrapy_beans.extraction.bean_reader import BeanReader
from scrapy_beans.extraction.excerpts import FooterScope, compile_drop, compile_until
from scrapy_beans.extraction.failure import FieldFailure
from scrapy_beans.extraction.matches import collector, every, first, first_later, refiner
from scrapy_beans.extraction.scope import Reader, Refiner, Scope
from scrapy_beans.parsing.html import Query, compile_css, compile_xpath
from scrapy_beans.parsing.html.digits import NumberStyle
from scrapy_beans.parsing.html.tables import names_footer
from scrapy_beans.parsing.html.xpath import attribute_of, element_of
from scrapy_beans.parsing.patterns import UserRegex
from scrapy_beans.parsing.prefix import PrefixParser, is_in_head

# An element that belongs in the head, chosen only by its own attributes.
_HEAD_SELECTOR = re.compile(r"(?:(?:html[ >]+)?head[ >]+)?(?:title|meta|link)(?:\[[^\[\]\\]+\])*")


class ElementField(BaseField):
    def __init__(self, css: str | None = None, *, xpath: str | None = None, **options: Unpack[FieldOptions]) -> None:
        super().__init__(**options)
        self.css = css
        self.xpath = xpath

    @property
    def selector(self) -> str:
        return selector_of(self.css or self.xpath)

    def _reads_head(self) -> bool:
        """Whether the start of a page is likely to have the first match, and all that is read from it."""
        return False

    def _selects_in_head(self) -> bool:
        return isinstance(self.css, str) and _HEAD_SELECTOR.fullmatch(self.css) is not None

    def _query(self) -> Query | None:
        """None stands for the current element."""
        if self.css is not None and self.xpath is not None:
            raise DeclarationError("it has both css and xpath=. Keep one.")
        for selector in (self.css, self.xpath):
            if not isinstance(selector, str | None):
                raise DeclarationError(f"{selector!r} is not a selector. Pass a str, or None for the current element.")
        if self.xpath is not None:
            return compile_xpath(self.xpath)
        return None if self.css is None else compile_css(self.css)

    def _reader(self, context: CompileContext, refine: Refiner) -> Reader:
        """The reader that gives each selected element to `refine`."""
        query = self._query()
        place = context.place
        if query is None and context.many:
            return lambda scope: every((current_element(scope),), scope, refine, place)
        if query is None:
            return lambda scope: refine(current_element(scope), scope)
        find_first, find_all = query.first, query.all
        if context.many:
            return lambda scope: every(find_all(scope.page._document, scope.node), scope, refine, place)

        def others(scope: Scope) -> Iterator[Any]:
            yield from find_all(scope.page._document, scope.node)[1:]

        def read(scope: Scope) -> Any:
            # The first match nearly always has the value, and finding only it is much cheaper.
            document = scope.page._document
            node = find_first(document, scope.node)
            if node is None:
                return None
            value = refine(node, scope)
            if value is None:
                return first(others(scope), scope, refine)
            if type(value) is CoroutineType:
                return first_later(value, others(scope), scope.for_later(), refine)
            return value

        beside = (each for each in fields_of(context.bean).values() if isinstance(each, ElementField))
        if not all(each._reads_head() for each in (self, *beside)):
            return read
        prefixes = PrefixParser()

        def read_head(scope: Scope) -> Any:
            head = prefixes.head(scope.page) if scope.node is None else None
            node = head and find_first(head._document, None)
            if head is None or node is None or not self._is_settled(node):
                return read(scope)

            def refine_in_own_tree(match: Any, scope: Scope) -> Any:
                return refine(match, replace(scope, page=head) if match is node else scope)

            return first(chain([node], others(scope)), scope, refine_in_own_tree)

        return read_head

    def _is_settled(self, node: Any) -> bool:
        """Whether the rest of the page cannot change what is read from this first match."""
        return is_in_head(node)


def current_element(scope: Scope) -> Any:
    return scope.page._document.root if scope.node is None else scope.node


def dropping(drop: str | None, read: Refiner) -> Refiner:
    """`read`, given each element without what `drop` selects in it."""
    if drop is None:
        return read
    without = compile_drop(drop)

    def read_rest(node: Any, scope: Scope) -> Any:
        scope = without(node, scope)
        return read(scope.node, scope)

    return read_rest


def names_in(option: str, value: object) -> tuple[str, ...]:
    """An argument that is one name or several."""
    names = (value,) if isinstance(value, str) else value
    if not isinstance(names, tuple | list) or not all(isinstance(name, str) and name for name in names):
        raise DeclarationError(f"{option}={value!r} should be a name or a tuple of names.")
    return tuple(names)


_DATES = (date, datetime, time, timedelta)
# Attributes that are shown or spoken to people, and so are written in the page's language.
_FOR_PEOPLE = re.compile(
    r"(?:.*-)?(?:title|alt|label|placeholder|abbr|tooltip|tip|caption|description|valuetext|text|formatted)", re.I
)


def _value_context(attribute: str) -> ValueContext:
    return ValueContext.TEXT if _FOR_PEOPLE.fullmatch(attribute) else ValueContext.ATTRIBUTE


class Text(ElementField):
    """An element's text, by default with its white space collapsed.

    Args:
        css: A CSS selector, or None for the current element.
        own: Leave out the text of child elements.
        visible: Leave out the elements that the markup hides.
        drop: A CSS selector for what to leave out inside the element. Other fields still see it.
        whitespace: "keep" keeps the white space of the source, as `<pre>` does.
        xpath: An XPath, in place of `css`.
        **options: The options that every field takes, such as `default`, `re` and `parse`. See `Bean`.

    Example:
        ```python
        from scrapy_beans import Bean, Text, extract


        class Product(Bean):
            name: str = Text("h1", own=True)


        page = "<h1>Kettle <small>new</small></h1>"
        assert extract(Product, page).name == "Kettle"
        ```
    """

    def __init__(
        self,
        css: str | None = None,
        own: bool = False,
        *,
        visible: bool = False,
        drop: str | None = None,
        whitespace: Literal["collapse", "keep"] = "collapse",
        xpath: str | None = None,
        **options: Unpack[FieldOptions],
    ) -> None:
        super().__init__(css, xpath=xpath, **options)
        self.own = own
        self.visible = visible
        self.drop = drop
        self.whitespace = whitespace

    def _reads_head(self) -> bool:
        return self._selects_in_head() and not self.visible and self.drop is None

    def compile(self, context: CompileContext) -> Reader:
        attribute = attribute_of(self.xpath)
        refine = refiner(context, _value_context(attribute) if attribute else ValueContext.TEXT)
        deep, visible = not self.own, self.visible
        if not isinstance(self.own, bool):
            raise DeclarationError(f"own={self.own!r} should be True or False. For a second selector, use First(...).")
        if not isinstance(visible, bool):
            raise DeclarationError(f"visible={visible!r} should be True or False.")
        if self.whitespace not in ("collapse", "keep"):
            raise DeclarationError(f'whitespace={self.whitespace!r} should be "collapse" or "keep".')
        keeps = self.whitespace == "keep"
        # What `parse=` gets is not converted, so it is the text as a str field has it.
        type_ = str if any(field.parse for field in context.fields) else context.shape.element.type
        if type_ not in (int, float, Decimal, *_DATES):
            keeps_indent = type_ in (str, Any)

            def read(node: Any, scope: Scope) -> Any:
                document = scope.page._document
                text = document.kept_text(node, deep, visible) if keeps else document.text(node, deep, visible)
                return refine(text if keeps_indent else text.lstrip(), scope) if text else None

            return self._reader(context, dropping(self.drop, read))
        has_pattern = any(field.re is not None for field in context.fields)
        style = NumberStyle(
            type_ not in (float, Decimal), type_ in _DATES, raises_powers=not has_pattern, currency=CURRENCY_REGEX
        )

        def read_digits(node: Any, scope: Scope) -> Any:
            text = scope.page._document.number_text(node, deep, visible, style)
            return refine(text.lstrip(), scope) if text else None

        field = copy(self)
        if isinstance(self.xpath, str) and deep:
            # XPath's own string of an element would join its digits.
            field.xpath = element_of(self.xpath)
        return field._reader(context, dropping(self.drop, read_digits))


class Html(ElementField):
    """An element's inner HTML, or its outer HTML.

    Args:
        css: A CSS selector, or None for the current element.
        outer: Include the element's own tags.
        drop: A CSS selector for what to leave out inside the element. Other fields still see it.
        xpath: An XPath, in place of `css`.
        **options: The options that every field takes, such as `default`, `re` and `parse`. See `Bean`.

    Example:
        ```python
        from scrapy_beans import Bean, Html, extract


        class Product(Bean):
            description: str = Html("p")


        page = "<p>Boils <b>fast</b></p>"
        assert extract(Product, page).description == "Boils <b>fast</b>"
        ```
    """

    def __init__(
        self,
        css: str | None = None,
        outer: bool = False,
        *,
        drop: str | None = None,
        xpath: str | None = None,
        **options: Unpack[FieldOptions],
    ) -> None:
        super().__init__(css, xpath=xpath, **options)
        self.outer = outer
        self.drop = drop

    def compile(self, context: CompileContext) -> Reader:
        refine, outer = refiner(context, ValueContext.TEXT), self.outer
        if not isinstance(outer, bool):
            raise DeclarationError(f"outer={outer!r} should be True or False. For a second selector, use First(...).")

        def read(node: Any, scope: Scope) -> Any:
            html = scope.page._document.html(node, outer)
            return refine(html, scope) if html and not html.isspace() else None

        return self._reader(context, dropping(self.drop, read))


class Attr(ElementField):
    """The first of the named attributes that is not empty.

    Args:
        css: A CSS selector, or None for the current element.
        *names: The attributes to try, in order.
        xpath: An XPath, in place of `css`. If it ends with `/@name`, no names are needed.
        **options: The options that every field takes, such as `default`, `re` and `parse`. See `Bean`.

    Example:
        ```python
        from scrapy_beans import Attr, Bean, extract


        class Product(Bean):
            stars: int = Attr(".rating", "data-stars")


        page = '<p class="rating" data-stars="4"></p>'
        assert extract(Product, page).stars == 4
        ```
    """

    def __init__(
        self, css: str | None = None, *names: str, xpath: str | None = None, **options: Unpack[FieldOptions]
    ) -> None:
        super().__init__(css, xpath=xpath, **options)
        # In `Attr("href", xpath="//a")` the XPath has taken the selector's place.
        if xpath is not None and css is not None and not names:
            self.css, names = None, (css,)
        self.names = names

    def _reads_head(self) -> bool:
        return self._selects_in_head() or (self.css == "html" and len(self.names) == 1)

    def _is_settled(self, node: Any) -> bool:
        # A second <html> tag adds only the attributes that the first lacks.
        return bool(node.attrs.sget(self.names[0])) if self.css == "html" else super()._is_settled(node)

    def compile(self, context: CompileContext) -> Reader:
        names = names_in("names", self.names)
        if not names and self.xpath is None:
            raise DeclarationError('Attr names no attribute. Write Attr("a", "href"), or Attr(None, "href").')
        selected = attribute_of(self.xpath)
        refiners = {name: refiner(context, _value_context(name)) for name in (*names, selected)}

        def read(node: Any, scope: Scope) -> Any:
            if isinstance(node, str):
                return refiners[selected](node.strip(), scope) if node.strip() else None
            if not names:
                raise FieldFailure("the XPath gives an element", "End it with /@name, or name the attribute.")
            for name in names:
                value = scope.page._document.attribute(node, name)
                if value and (value := value.strip()):
                    return refiners[name](value, scope)
            return None

        return self._reader(context, read)


class Exists(ElementField):
    """Whether anything matches. With `re=`, whether the text of any match fits it.

    Args:
        css: A CSS selector, or None for the current element.
        xpath: An XPath, in place of `css`.
        **options: The options that every field takes, such as `default`, `re` and `parse`. See `Bean`.

    Example:
        ```python
        from scrapy_beans import Bean, Exists, extract


        class Product(Bean):
            sold_out: bool = Exists(".sold-out")


        page = "<h1>Kettle</h1>"
        assert extract(Product, page).sold_out is False
        ```
    """

    def compile(self, context: CompileContext) -> Reader:
        parsed = any(field.parse for field in context.fields)
        if context.many or not (parsed or context.shape.type is bool or context.shape.kind is Kind.ANY):
            raise DeclarationError(f"Exists gives a bool, not {context.shape}. Annotate the field as bool.")
        query, pattern = self._query(), None if self.re is None else UserRegex(self.re)
        # An XPath may give false, 0 or "", and only XPath can tell those from an attribute that reads "false".
        truth = None if self.xpath is None else compile_xpath(f"boolean({self.xpath})")
        without_pattern = copy(self)
        without_pattern.re = None
        refine = refiner(replace(context, fields=(without_pattern, *context.fields[1:])), None)

        def exists(scope: Scope) -> bool:
            document = scope.page._document
            if pattern is None and truth is not None:
                return truth.first(document, scope.node) == "true"
            if pattern is None:
                return query is None or query.first(document, scope.node) is not None
            nodes = [current_element(scope)] if query is None else query.all(document, scope.node)
            return any(pattern.first(document.text(node)) for node in nodes)

        return lambda scope: refine(exists(scope), scope)


class Nested(ElementField):
    """A bean, or a list of beans, read from each match.

    The field's annotation names the inner bean. That bean's selectors look only inside the matched element.

    Args:
        css: A CSS selector, or None for the current element.
        until: A CSS selector. The row is then the match and its following siblings, up to the next that this selects.
        xpath: An XPath, in place of `css`.
        **options: The options that every field takes, such as `default`, `re` and `parse`. See `Bean`.

    Example:
        ```python
        from scrapy_beans import Bean, Nested, Text, extract


        class Review(Bean):
            author: str = Text("b")


        class Product(Bean):
            reviews: list[Review] = Nested("li")


        page = "<li><b>Ann</b></li><li><b>Bo</b></li>"
        assert extract(Product, page).reviews == [Review(author="Ann"), Review(author="Bo")]
        ```
    """

    def __init__(
        self,
        css: str | None = None,
        *,
        until: str | None = None,
        xpath: str | None = None,
        **options: Unpack[FieldOptions],
    ) -> None:
        super().__init__(css, xpath=xpath, **options)
        self.until = until

    def compile(self, context: CompileContext) -> Reader:
        element = context.shape.element
        if element.kind is not Kind.BEAN:
            raise DeclarationError(f"Nested reads beans, and {element} is not one. Use Text(...) for plain values.")
        if any(field.re is not None or field.parse is not None for field in context.fields):
            raise DeclarationError("re= and parse= work on text, and Nested gives beans. Put them on its fields.")
        context.needs.nested.append(element.type)
        read = BeanReader.of(element.type).read
        row_at = compile_until(self.until, anywhere=self.css is None)

        def read_row(node: Any, scope: Scope) -> Any:
            return read(row_at(node, scope))

        def read_footer(node: Any, scope: Scope) -> Any:
            row = row_at(node, scope)
            return read(FooterScope(row.reading, row.page, row.values, row.links, row.node))

        if self.css is not None or self.xpath is not None:
            return self._reader(context, read_footer if names_footer(self.selector) else read_row)
        if self.until is not None:
            raise DeclarationError("until= ends a row that a selector starts. Give Nested a selector.")
        if element.type is context.bean and len(context.fields) == 1:
            raise DeclarationError("the bean would contain itself without end. Give Nested a selector.")
        collect = collector(context, lambda here, scope: read(here))
        return lambda scope: collect((replace(scope),), scope)


class Regex(BaseField):
    """Group 1, or else the whole match, in the page's source.

    Args:
        pattern: A Python regular expression, as text or compiled.
        **options: The options that every field takes, such as `default`, `re` and `parse`. See `Bean`.

    Example:
        ```python
        from scrapy_beans import Bean, Regex, extract


        class Product(Bean):
            id: int = Regex("product-id: ([0-9]+)")


        page = "<!-- product-id: 42 -->"
        assert extract(Product, page).id == 42
        ```
    """

    def __init__(self, pattern: str | re.Pattern[str], **options: Unpack[FieldOptions]) -> None:
        super().__init__(**options)
        self.pattern = pattern

    @property
    def selector(self) -> str:
        return str(getattr(self.pattern, "pattern", self.pattern))

    def compile(self, context: CompileContext) -> Reader:
        pattern, collect = UserRegex(self.pattern), collector(context, refiner(context, ValueContext.TEXT))
        return lambda scope: collect(pattern.all(scope.page.text), scope)
