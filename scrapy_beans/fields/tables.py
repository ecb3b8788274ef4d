"""Values found by their header or label: `Column`, `ByLabel` and `Pairs`."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from difflib import get_close_matches
from typing import Any, Unpack

from scrapy_beans.beans import Field, Kind, Shape, options_of
from scrapy_beans.beans.field import FieldOptions
from scrapy_beans.conversion import ValueContext
from scrapy_beans.errors import DeclarationError, ReadError
from scrapy_beans.extraction.base_field import BaseField, CompileContext, selector_of
from scrapy_beans.extraction.conditions import HEADER_ROW, RowTests
from scrapy_beans.extraction.excerpts import FooterScope, ScopeAt, compile_drop
from scrapy_beans.extraction.failure import FieldFailure
from scrapy_beans.extraction.matches import collector, refiner, several
from scrapy_beans.extraction.scope import Reader, Refiner, Scope
from scrapy_beans.fields.first import First
from scrapy_beans.fields.text import Nested, Text, current_element
from scrapy_beans.parsing.html import Document, compile_css
from scrapy_beans.parsing.html.labels import LabelSearch, Pair, pairs_in, without_hidden_repeats
from scrapy_beans.parsing.html.tables import (
    Heading,
    Keys,
    Role,
    Row,
    Table,
    TableHeader,
    key_of,
    names_footer,
    plain_name,
    row_around,
    rows_around,
)
from scrapy_beans.parsing.page import Fragment

_NEEDS_ROW = 'Give the bean each="tr", or read it with Nested("tr").'


class Column(BaseField):
    """In a bean that is read from a table row, the cell under a header.

    A merged cell counts in every row and column that it covers. The rows of the header and footer give no item.

    Args:
        header: The header's whole text, in any case and spacing. A tuple names several levels, from the top down.
        read: A field to apply to the cell, such as `Link("a")`. By default, the text that the cell shows is read.
        drop: A CSS selector for what to leave out of the cell, such as footnote marks.
        **options: The options that every field takes, such as `default`, `re` and `parse`. See `Bean`.

    Example:
        ```python
        from scrapy_beans import Bean, Column, extract_all


        class Shop(Bean, each="tr"):
            city: str = Column("City")
            staff: int = Column("Staff")


        page = "<table><tr><th>City<th>Staff<tr><td rowspan=2>Oslo<td>3<tr><td>5</table>"
        assert extract_all(Shop, page) == [Shop(city="Oslo", staff=3), Shop(city="Oslo", staff=5)]
        ```
    """

    def __init__(
        self,
        header: str | Sequence[str],
        read: Field | None = None,
        *,
        drop: str | None = None,
        **options: Unpack[FieldOptions],
    ) -> None:
        super().__init__(**options)
        self.header = header
        self.read = read
        self.drop = drop
        self._adopt(read)

    @property
    def selector(self) -> str:
        is_levels = isinstance(self.header, tuple | list)
        return selector_of(" > ".join(map(str, self.header)) if is_levels else self.header, self.read)

    def compile(self, context: CompileContext) -> Reader:
        without, options = compile_drop(self.drop), options_of(context.bean)
        column = self._finder(context)
        alternatives = [
            each for wrapper in context.fields[1:2] if isinstance(wrapper, First) for each in wrapper.fields
        ]
        others = [each._finder(context) for each in alternatives if isinstance(each, Column)]
        read_cell = _value_reader(context, self.read, without)
        collect, many = collector(context, read_cell), context.many
        if len(context.fields) == 1 and options.url and options.each is None:
            raise DeclarationError(
                "Column reads a table row, and this bean reads a whole page. Give the bean `each`, with a selector "
                "for the rows. For the value beside a label, use ByLabel."
            )
        if all(isinstance(wrapper, First) for wrapper in context.fields[1:]):
            wants_footer = names_footer(options.each)
            RowTests.of(context.bean).append(
                lambda scope: column.skipped_as(scope, wants_footer or isinstance(scope, FooterScope))
            )

        def read(scope: Scope) -> Any:
            scope = _uncopied(scope)
            if (place := _row_of(scope)) is None:
                raise FieldFailure("Column reads a row of an HTML table, and this is none", _NEEDS_ROW)
            row = place[1]
            # In a First, this header may be lacking as long as another alternative can serve.
            if alternatives and column.is_lacking(row.header, scope):  # noqa: SIM102
                if len(others) < len(alternatives) or not all(each.is_lacking(row.header, scope) for each in others):
                    return None
            heading = column.heading(row.header, scope)
            cells = [cell.node for cell in row.under(heading.cell)]
            if many or len(cells) < 2:
                return collect(cells, scope)
            # One header over several cells, such as a flag and a name, is no doubt while only one has a value.
            if self.read is None and len({text for cell in cells if (text := _shown(without(cell, scope)))}) > 1:
                advice = "Annotate the field as a list, or pass read= to choose among them."
                raise FieldFailure(f'the header "{heading}" is over {len(cells)} cells of this row', advice)
            return collect(cells, scope)

        return read

    def _finder(self, context: CompileContext) -> "_ColumnFinder":
        levels = self.header if isinstance(self.header, tuple | list) and self.header else [self.header]
        return _ColumnFinder([_checked("header", level) for level in levels], compile_drop(self.drop), context.many)


class _NoSuchHeader(ReadError):
    pass


class _ColumnFinder:
    """Finds the heading that a `Column` names, once for each header of a page."""

    def __init__(self, levels: list[str], without: ScopeAt, many: bool) -> None:
        self._name, self._keys = " > ".join(levels), [key_of(level) for level in levels]
        self._without, self._many = without, many

    def heading(self, header: TableHeader | None, scope: Scope) -> Heading:
        if header is None:
            raise FieldFailure("the table has no header")
        found = self._found(header, scope)
        if isinstance(found, ReadError):
            raise FieldFailure(found.fault, found.advice)
        return found

    def skipped_as(self, scope: Scope, wants_footer: bool) -> str | None:
        """What the row is, if not data. Anything in doubt is read, so that it gives an item or a failure."""
        try:
            scope = _uncopied(scope)
            if (place := _row_of(scope)) is None:
                return None
            table, row = place
            has_column = self._is_in(row.header, scope)
            if not has_column and self._is_in_cell(table, scope):
                return "a row of a table inside a cell"
        except ReadError:
            return None
        if row.role is Role.HEADER:
            if not (has_column or table.is_header_marked or table.data_rows):
                return None  # The table has no header at all.
            return "a row taken for a new header" if row.is_partial_repeat else HEADER_ROW
        if row.role is Role.DIVIDER:
            return "a title, note or empty row"
        return "a footer row" if row.role is Role.FOOTER and not wants_footer else None

    def is_lacking(self, header: TableHeader | None, scope: Scope) -> bool:
        return header is None or isinstance(self._found(header, scope), _NoSuchHeader)

    def _is_in(self, header: TableHeader | None, scope: Scope) -> bool:
        return header is not None and isinstance(self._found(header, scope), Heading)

    def _is_in_cell(self, table: Table, scope: Scope) -> bool:
        """Whether this table is only the content of a cell in the table that has the column."""
        return any(self._is_in(row.header, scope) for row in rows_around(scope.page._document, table))

    def _found(self, header: TableHeader, scope: Scope) -> Heading | ReadError:
        if self not in header.found:
            header.found[self] = self._choose(header, header.matches(self._keys, _keys_in(scope, self._without)))
        return header.found[self]

    def _choose(self, header: TableHeader, matches: list[Heading]) -> Heading | ReadError:
        if len(matches) == 1 and (self._many or not matches[0].is_group):
            return matches[0]
        listing = f"Its headers are {header.listing}." if header.listing else "Its header row has no text."
        if not matches:
            near = get_close_matches(self._name, [each.name for each in header.headings[:200]], n=1)
            hint = f' Did you mean "{near[0]}"?' if near else ""
            return _NoSuchHeader(f'the table has no header "{self._name}"', listing + hint)
        if len(matches) == 1:
            advice = "Name the level below it too, or annotate the field as a list."
            return ReadError(f'the header "{self._name}" is over several columns', f"{listing} {advice}")
        differ = len({key_of(str(each)) for each in matches}) > 1
        advice = "Name the level above it too." if differ else "Read the cell by its position, with Text."
        return ReadError(f'the table has {len(matches)} headers "{self._name}"', f"{listing} {advice}")


def _row_of(scope: Scope) -> tuple[Table, Row] | None:
    node = scope.node
    return None if node is None or isinstance(node, str) else row_around(scope.page._document, node)


def _uncopied(scope: Scope) -> Scope:
    """An `until=` row is a copy with no table around it. Its columns are those of the match on the page."""
    while scope.node is not None and (origin := scope.page._document.origin) is not None:
        if scope.node.mem_id != scope.page._document.root.mem_id:
            break
        page = copy(scope.page)
        page._document = origin[0]
        scope = replace(scope, page=page, node=origin[1])
    return scope


class ByLabel(BaseField):
    """The value beside a label: the next cell of its row, the `dd` of its `dt`, or the rest of its line.

    Args:
        label: The label's whole text, in any case and spacing, with or without its colon.
        read: A field to apply to the value, such as `Link("a")`. By default, the text that it shows is read.
        drop: A CSS selector for what to leave out of the value, such as footnote marks.
        **options: The options that every field takes, such as `default`, `re` and `parse`. See `Bean`.

    Example:
        ```python
        from scrapy_beans import Bean, ByLabel, extract


        class Product(Bean):
            grams: int = ByLabel("Weight")


        page = "<dl><dt>Net weight<dd>70 g<dt>Weight:<dd>85 g</dl>"
        assert extract(Product, page).grams == 85
        ```
    """

    def __init__(
        self, label: str, read: Field | None = None, *, drop: str | None = None, **options: Unpack[FieldOptions]
    ) -> None:
        super().__init__(**options)
        self.label = label
        self.read = read
        self.drop = drop
        self._adopt(read)

    @property
    def selector(self) -> str:
        return selector_of(self.label, self.read)

    def compile(self, context: CompileContext) -> Reader:
        label, without = _checked("label", self.label), compile_drop(self.drop)
        read_element = _value_reader(context, self.read, without)

        def read_value(value: Any, scope: Scope) -> Any:
            if isinstance(value, str):
                # A part of a line has no element of its own.
                scope = replace(scope, page=Fragment(f"<span>{value}</span>", scope.page))
                value = scope.page._document.root.first_child
            return read_element(value, scope)

        collect = collector(context, read_value)

        def read(scope: Scope) -> Any:
            document, element = _html_of(scope, "ByLabel"), current_element(scope)
            if isinstance(element, str):
                return None
            return collect(LabelSearch(document, label, _keys_in(scope, without)).values(element), scope)

        return read


class Pairs(BaseField):
    """A `dict` of the labels and values in a table or a definition list.

    Args:
        css: A CSS selector for the table or list, for its rows, or for an element that holds several tables or lists.
        drop: A CSS selector for what to leave out of each label and value, such as footnote marks.
        **options: The options that every field takes. `re` works on each value, and `parse` on the whole dict.

    Example:
        ```python
        from scrapy_beans import Bean, Pairs, extract


        class Product(Bean):
            facts: dict[str, str] = Pairs("table")


        page = "<table><tr><th>Size<td>2<tr><th>Colour:<td>red</table>"
        assert extract(Product, page).facts == {"Size": "2", "Colour": "red"}
        ```
    """

    def __init__(self, css: str, *, drop: str | None = None, **options: Unpack[FieldOptions]) -> None:
        super().__init__(**options)
        self.css = css
        self.drop = drop

    @property
    def selector(self) -> str:
        return selector_of(self.css)

    def compile(self, context: CompileContext) -> Reader:
        query, many = compile_css(self.css), context.many
        read_pairs = _dict_reader(context, compile_drop(self.drop))

        def read_elements(elements: list[Any], scope: Scope) -> Any:
            document = scope.at_node(elements[0]).page._document
            found = [pairs_in(document, element) for element in elements]
            if all(pairs is None for pairs in found) and (text := document.text(elements[0])):
                advice = "Select a table or a dl. For labels in a line of text, use ByLabel."
                raise FieldFailure(f"<{elements[0].tag}> holds no table or definition list", advice, text=text)
            return read_pairs(without_hidden_repeats(document, [pair for each in found for pair in each or ()]), scope)

        collect = collector(context, read_elements)

        def read(scope: Scope) -> Any:
            matches: list[Any] = query.all(_html_of(scope, "Pairs"), scope.node)
            are_rows = bool(matches) and not many and matches[0].tag in ("tr", "tbody", "dt")
            return collect([matches] if are_rows else [[match] for match in matches], scope)

        return read


def _dict_reader(context: CompileContext, without: ScopeAt) -> Callable[[list[Pair], Scope], Any]:
    shape = context.shape.element
    is_parsed = any(field.parse for field in context.fields)
    if is_parsed or shape.kind is Kind.ANY:
        shape = Shape.of(dict[str, str])
    if shape.kind is not Kind.DICT:
        raise DeclarationError(f"Pairs gives a dict, not {shape}. Make the type dict[str, str].")
    key_shape, value_shape = shape.inner
    if not {key_shape.kind, value_shape.element.kind} <= {Kind.SCALAR, Kind.ANY}:
        raise DeclarationError(f"Pairs reads text, which cannot become {shape}. For each label, use ByLabel.")
    convert_key = refiner(replace(_without(context, "re", "parse"), shape=key_shape), ValueContext.TEXT)
    read_value = replace(_without(context, "parse"), shape=value_shape.element).compile(Text(None, visible=True))
    finish = refiner(_without(context, "re"), None) if is_parsed else None
    is_list, is_text = value_shape.kind is Kind.LIST, value_shape.type in (str, Any)

    def values_of(name: str, nodes: list[Any], scope: Scope) -> list[Any]:
        # Further cells hold a unit or a note, while each further `dd` is a value.
        nodes = nodes if is_list or (is_text and nodes and nodes[0].tag == "dd") else nodes[:1]
        try:
            return [value for node in nodes if (value := read_value(without(node, scope))) is not None]
        except ReadError as error:
            raise FieldFailure(
                f'beside "{name}", {error.fault}', error.advice, text=FieldFailure.of(error).text
            ) from None

    def read(pairs: list[Pair], scope: Scope) -> Any:
        found: dict[Any, Any] = {}
        for label, nodes in pairs:
            shown = without(label, scope)
            if not (name := plain_name(shown.page._document, shown.node)):
                continue
            key = convert_key(name, scope)
            if is_list:
                found.setdefault(key, []).extend(values_of(name, nodes, scope))
            elif found.get(key) is None:
                if values := values_of(name, nodes, scope):
                    found[key] = ", ".join(values) if is_text else values[0]
                elif value_shape.optional:
                    found[key] = None
        return finish(found, scope) if finish and found else found or None

    return read


def _without(context: CompileContext, *options: str) -> CompileContext:
    fields = tuple(map(copy, context.fields))
    for field in fields:
        for option in options:
            setattr(field, option, None)
    return replace(context, fields=fields)


def _checked(what: str, text: object) -> str:
    if not isinstance(text, str) or not key_of(text):
        advice = "For a cell that has none, use Text with its position."
        raise DeclarationError(f"{text!r} is not a {what}. Pass the text that the page shows. {advice}")
    return text


def _value_reader(context: CompileContext, read: Field | None, without: ScopeAt) -> Refiner:
    """Compile `read=` for one cell or value."""
    if read is None:
        is_bean = context.shape.element.kind is Kind.BEAN and not any(field.parse for field in context.fields)
        read = Nested() if is_bean else Text(None, visible=True)
    reader = context.compile(read)

    def apply(node: Any, scope: Scope) -> Any:
        return reader(without(node, scope))

    return several(apply) if context.many else apply


def _keys_in(scope: Scope, without: ScopeAt) -> Keys:
    def keys(node: Any) -> tuple[str, ...]:
        rest = without(node, scope)
        document, whole = rest.page._document, scope.page._document
        texts = (whole.text(node, True, True), whole.text(node), _shown(rest), plain_name(document, rest.node))
        return tuple(map(key_of, texts))

    return keys


def _shown(scope: Scope) -> str:
    return scope.page._document.text(scope.node, True, True)


def _html_of(scope: Scope, field: str) -> Document:
    document = scope.page._document
    if document.is_xml:
        raise FieldFailure(f"{field} reads HTML, and this page is XML", "Select the element with Text.")
    return document
