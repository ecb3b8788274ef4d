"""Finding a list's rows and its next page again."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urljoin, urlsplit

from scrapy_beans.beans import Field
from scrapy_beans.beans.pager import ListPage, Pager
from scrapy_beans.drafting.data_paths import data_paths
from scrapy_beans.drafting.likeness import LinkTest, ancestry, groups_around, links_of, row_link_test
from scrapy_beans.drafting.mending_fields import SAMPLES, USABLE, shown
from scrapy_beans.drafting.next_pages import next_pages
from scrapy_beans.drafting.parts import PairedParts, Part, marks_in, owners_of_marks
from scrapy_beans.drafting.proposals import Proposal
from scrapy_beans.drafting.selectors import selectors_for, selectors_for_all
from scrapy_beans.drafting.values import comparable
from scrapy_beans.errors import ReadError
from scrapy_beans.extraction import Page
from scrapy_beans.extraction.scope import is_web_url
from scrapy_beans.fields.json import Json
from scrapy_beans.fields.link import Link
from scrapy_beans.fields.text import Nested
from scrapy_beans.paging.pagers import NextLink
from scrapy_beans.parsing.page import FetchRequest

_MOST_SEEDS = 300
_DEEPEST_ROW = 8


def mend_rows(old: Field, parts: PairedParts, rows: PairedParts, *, many: bool, by_form: bool) -> Proposal | None:
    """The field that selects today what `old` did. `rows` has the old rows, and `parts` is what holds them.

    If no old row is left, and `by_form`, rows may be known by having one link each of the old rows' form.
    """
    owners = owners_of_marks(rows.before) if many else {mark: row for row in rows.before for mark in row.marks}
    fits = row_link_test(rows.before) if by_form and many else None
    candidates: dict[str, tuple[Field, float]] = {}
    for part in parts.after[:SAMPLES]:
        for field, stability in _containers(part.page, owners, fits, many):
            candidates.setdefault(getattr(field, "selector", ""), (field, stability))
    options = rows.before[0].rows.options
    ranked = []
    for field, stability in candidates.values():
        found = parts.inside(old, field, options, many)
        pairs, sizes = found.pairs.items(), Counter(row.rows for row in found.after)
        kept = sum(len(today.marks & earlier.marks) for today, earlier in pairs)
        held = [{owners[mark] for mark in row.marks if mark in owners} for row in found.after]
        if not found.after or (many and 2 * sum(len(each) > 1 for each in held) > sum(map(bool, held))):
            continue
        is_known = 2 * kept >= sum(len(earlier.marks) for _, earlier in pairs) > 0
        if is_known and (len(pairs) > 1 or not many or len(rows.before) == 1):
            evidence = f"it selects {len(pairs)} of the {len(rows.before)} old rows, known by their texts and links"
        elif fits and stability >= USABLE and _is_list_of_links(found.after, fits, sizes, rows.before):
            kept, evidence = 0, "each of its rows has one link of the form that the old rows had"
        else:
            continue
        # The largest row that is no more than one row has all its values. One bean is best read from the least.
        size = (
            sum(len(row.page._document.root.text().strip()) for row in found.after) if isinstance(field, Nested) else 0
        )
        size = size if many else -size
        ranked.append(((kept, stability >= USABLE, size, stability), Proposal(Any, field, evidence)))
    return max(ranked, key=lambda each: each[0])[1] if ranked else None


def _is_list_of_links(found: Sequence[Part], fits: LinkTest, sizes: Counter[Any], old: Sequence[Part]) -> bool:
    least = min(Counter(row.rows for row in old).values()) / 2
    has_one = all(len(dict(links_of(row, fits))) == 1 for row in found)
    return has_one and max(sizes.values()) >= max(least, 2)


def _containers(
    page: Page, owners: dict[str, Part], fits: LinkTest | None, many: bool
) -> Iterator[tuple[Field, float]]:
    """The fields that select something around the old rows' texts and links, each with its stability."""
    for path in data_paths(page):
        if any(comparable(str(value)) in owners for value in path.values) and isinstance(field := path.field(), Json):
            rows, star, _ = field.path.rpartition("[*]")
            if prefix := rows + star if many else field.path.rpartition(".")[0].rstrip("."):
                # Rows in a script cannot be the `each=` of a page.
                yield from [(Json(prefix), path.stability)] if not page._is_markup else ()
    if not page._is_markup:
        return
    marks = list(marks_in(page))
    seeds = [node for node, mark in marks if mark in owners]
    if len(seeds) < 2 and fits:
        seeds = [node for node, mark in marks if is_web_url(mark) and fits(mark)]
    around = {
        node.mem_id: node
        for seed in seeds[:_MOST_SEEDS]
        for node in ancestry(seed)[:_DEEPEST_ROW]
        if node.tag not in ("html", "body")
    }
    if many:
        selectors = [selectors_for_all(page, group) for group in groups_around(page, around.values(), limit=20)]
    else:
        counts = Counter(node.mem_id for seed in seeds for node in ancestry(seed) if node.mem_id in around)
        selectors = [selectors_for(page, around[key]) for key, _ in counts.most_common(12)]
    yield from ((Nested(each.css), each.stability) for found in selectors for each in found[:1])


def next_url(declared: Field | Pager, part: Part) -> str | None:
    """The next page that a field or a `NextLink` gives."""
    if isinstance(declared, Field):
        found = part.read(Proposal(str, declared))
    else:
        request = FetchRequest(part.page.url)
        found = declared.next_request(ListPage(request, request, part.page))
    return urljoin(part.page.url, found) if isinstance(found, str) else None


def _named_next(page: Page) -> Iterator[Field]:
    """Fields that say "next" themselves. One that finds the right URL today may find page 2 again from page 3."""
    if not page._is_markup and isinstance(page._json_or_error, ReadError):
        return
    for each in next_pages(page):
        if isinstance(each.declared, NextLink):
            yield from (Link("a[rel~=next]"), Link("link[rel~=next]"))
        elif isinstance(each.declared, Field) and not each.is_guess:
            yield each.declared


def turns_page(link: Proposal, parts: PairedParts) -> bool:
    """Whether a link led to the next page of the list that it was in."""
    for part in parts.before[:SAMPLES]:
        if not part.rows.containers and isinstance(url := part.read(link), str):
            is_same_list = urlsplit(url).path == urlsplit(part.page.url).path
            if is_same_list or any(next_url(field, part) == url for field in _named_next(part.page)):
                return True
    return False


def mend_next(old: Field | Pager, pages: PairedParts) -> Proposal | None:
    """A link that is named as the next page, on the pages that had one."""
    expected = {today: url for today, earlier in pages.pairs.items() if (url := next_url(old, earlier))}
    ranked = []
    for part in list(expected or pages.after)[:SAMPLES]:
        for field in _named_next(part.page):
            urls = {today: url for today in pages.after if (url := next_url(field, today)) and url != today.page.url}
            if part not in urls or any(
                urlsplit(url).netloc != urlsplit(at.page.url).netloc for at, url in urls.items()
            ):
                continue
            kept = sum(urls.get(today) == url for today, url in expected.items())
            evidence = f"it is named as the next page, and gives {'the old' if kept else 'the'} URL {shown(urls[part])}"
            ranked.append(((kept, len(urls.keys() & expected)), Proposal(str, field, evidence)))
    return max(ranked, key=lambda each: each[0])[1] if ranked else None
