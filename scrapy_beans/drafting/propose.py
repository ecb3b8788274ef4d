"""The fields of a page for which the user has given no values."""

from collections.abc import Iterator, Sequence

from scrapy_beans.drafting.content import Content
from scrapy_beans.drafting.data_guesses import is_wrapper, json_guesses, main_types, state_guesses, thing_guesses
from scrapy_beans.drafting.guesses import Guess, Trial
from scrapy_beans.drafting.markup_guesses import body_guesses, markup_guesses
from scrapy_beans.drafting.proposals import Proposal, make_bean
from scrapy_beans.drafting.result import Draft
from scrapy_beans.drafting.row_guesses import RowGuess, list_guesses, rows_of, xml_guesses
from scrapy_beans.extraction import Page
from scrapy_beans.fields.text import Nested

# A page is a list if its rows hold this much of its own text.
_LIST_SHARE = 0.6


def propose(pages: Sequence[Page], name: str = "Item") -> Draft:
    """A bean with the fields that the first page seems to have, and that fail on none of the pages, best first.

    If the page is a list, the bean has `each=`.
    """
    page = pages[0]
    if page._is_markup and not page._document.is_xml:
        each, fields = _html_fields(pages)
    else:
        each, guesses = xml_guesses(page._document) if page._is_markup else json_guesses(page._json())
        fields = Trial(pages, each).best(guesses)
    return Draft(make_bean(name, fields, **({"each": each} if each else {})), fields)


def _html_fields(pages: Sequence[Page]) -> tuple[str | None, dict[str, Proposal]]:
    page = pages[0]
    content = Content(page)
    heading = content.text(content.heading) if content.heading else ""
    types, groups = main_types(page, heading), rows_of(content)
    has_thing = any(not is_wrapper(each) for each in types)
    # Comments and the blocks of a layout repeat too, but lead to no pages of their own.
    is_single = "article:published_time" in content.metas or content.metas.get("og:type") in ("article", "product")
    for rows in groups:
        if is_single and not rows.is_table and not {"title", "url"} <= {guess.name for guess in rows.guesses}:
            continue
        if rows.share >= _LIST_SHARE and not has_thing and len(fields := Trial(pages, rows.css).best(rows.guesses)) > 1:
            return rows.css, fields
    guesses = [*thing_guesses(page, types), *markup_guesses(content), *list_guesses(content), *_nested(pages, groups)]
    if not has_thing:
        guesses += [*body_guesses(content), *state_guesses(page, heading)]
    return None, Trial(pages).best(guesses)


def _nested(pages: Sequence[Page], groups: list[RowGuess]) -> Iterator[Guess]:
    """A list of beans for each of the largest tables and groups of rows."""
    for rows in [each for each in groups if each.is_table or each.share > 0.25][:2]:
        if len(fields := Trial(pages, rows.css).best(rows.guesses)) > 1:
            bean = make_bean(rows.name.title().replace("_", "").removesuffix("Rows") + "Row", fields)
            yield Guess(rows.name, Nested(rows.css), 52, "the page repeats these rows", many=True, element=bean)
