"""`draft`: a bean from pages and the values that a user sees on them."""

import keyword
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from scrapy_beans.beans.bean import HOOKS
from scrapy_beans.drafting.proposals import make_bean
from scrapy_beans.drafting.result import Draft
from scrapy_beans.errors import ExtractionError, ReadError
from scrapy_beans.extraction.extract import as_page
from scrapy_beans.parsing.page import Page

_URL_ALONE = re.compile(r"\s*+(?:[a-z]++://|www\.)[^\s<]++\s*+", re.I)


def draft(pages: Sequence[Any], examples: Sequence[Mapping[str, Any]] | None = None, name: str = "Item") -> Draft:
    """Make a bean that reads the given values from the given pages. Nothing is downloaded.

    A field is left out if its value is not there, or stands in several unlike places. `Draft.missing` names those
    fields, and `Draft.reasons` says what to do about each. A second page makes a wrong field much less likely.

    Args:
        pages: Pages of one kind, each a `str`, `bytes`, a `Page` or a Scrapy response.
        examples: For each page, a dict of field names and the values that the page shows. Text that looks like a
            number or a date gives a field of that type. For a list, give its first values in order. None says that
            the page has no such value, and makes the field optional. With no examples, the fields are proposed from
            the pages' structured data and repeated rows.
        name: The name of the bean's class.

    Raises:
        TypeError: If a page, the examples or a value is of the wrong type.
        ValueError: If a name cannot be used, a value is empty, or the examples do not pair with the pages.
        ExtractionError: If a page cannot be read at all.

    Example:
        ```python
        from decimal import Decimal

        from scrapy_beans import draft, extract

        page = '<h1>Dragon Well</h1><s class="was">21.00</s><b class="price">18.50 €</b>'
        made = draft([page], [{"title": "Dragon Well", "price": "18.50"}], name="Product")

        other = extract(made.bean, '<h1>Sencha</h1><b class="price">9.00 €</b>')
        assert (other.title, other.price) == ("Sencha", Decimal("9.00"))
        ```
    """
    # Imported here, so that a crawl does not pay for them.
    from scrapy_beans.drafting.choosing import choose_fields
    from scrapy_beans.drafting.propose import propose
    from scrapy_beans.rules.fields import TYPES

    check_name(name, "the bean", reserved=TYPES)
    read = _pages(pages)
    shown = [(page, values) for page, values in zip(read, _examples(examples, len(read)), strict=True) if values]
    if not shown:
        return propose(read, name)
    found, reasons = choose_fields(shown)
    return Draft(make_bean(name, found), found, reasons)


def _pages(pages: object) -> list[Page]:
    if isinstance(pages, str | bytes | Mapping) or not isinstance(pages, Iterable):
        raise TypeError(f"pages should be a list of pages, not {type(pages).__name__}. For one page, pass [page].")
    read: list[Page] = []
    for given in pages:
        if isinstance(given, str) and _URL_ALONE.fullmatch(given):
            raise ValueError(
                f"{given.strip()!r:.200} is a URL, and draft does not download. "
                "Pass Page(text, url) or a response, or use `scrapy beans draft`."
            )
        read.append(page := as_page(given, ""))
        try:
            _ = page._document.root if page._is_markup else page.text
        except ReadError as error:
            raise ExtractionError(f"{page.url or f'Page {len(read)}'} cannot be read: {error}", url=page.url) from None
    if not read:
        raise ValueError("pages is empty. Pass at least one page.")
    return read


def _examples(examples: object, count: int) -> list[Mapping[str, Any]]:
    if examples is None or examples in ([], ()):
        return [{}] * count
    if not isinstance(examples, list | tuple) or not all(isinstance(each, Mapping) for each in examples):
        raise TypeError('examples should be a list with a dict for each page, such as [{"title": "Dragon Well"}].')
    if len(examples) != count:
        raise ValueError(
            f"pages has {count} and examples has {len(examples)}. Give one dict for each page, or {{}} to skip a page."
        )
    for values in examples:
        for field, value in values.items():
            check_name(field, "a field", reserved=HOOKS)
            for each in () if value is None else value if isinstance(value, list | tuple) else (value,):
                _check_value(field, each)
            if all(other.get(field) in (None, [], ()) for other in examples):
                raise ValueError(f"{field} has no value on any page. Give it one, or leave it out.")
    return list(examples)


def _check_value(field: str, value: object) -> None:
    from scrapy_beans.drafting.values import SCALARS, comparable

    if not isinstance(value, SCALARS):
        raise TypeError(
            f"{field}: {value!r:.80} cannot be looked for. Give text, a number, a date, or a list of those."
        )
    if isinstance(value, str) and not comparable(value):
        raise ValueError(f"{field}: the value is empty. Give the text that the page shows.")
    if isinstance(value, float | Decimal) and not Decimal(value).is_finite():
        raise ValueError(f"{field}: {value} is not a number that a page can show. Give the page's text.")


def check_name(name: object, what: str, *, reserved: Iterable[str]) -> None:
    """The names are written into Python or a rule file, so they have to suit both."""
    if not isinstance(name, str):
        raise TypeError(f"{name!r} cannot name {what}. Pass a str.")
    if not name.isidentifier() or name.startswith("_") or unicodedata.normalize("NFKC", name) != name:
        like = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", name)).strip("_")
        example = f", as in {like}" if like.isidentifier() else ""
        raise ValueError(f"{name!r} cannot name {what}. Use letters, digits and _, and begin with a letter{example}.")
    if keyword.iskeyword(name) or name in reserved:
        raise ValueError(f"{name!r} is a reserved word, and cannot name {what}. Use another, such as {name}_.")
