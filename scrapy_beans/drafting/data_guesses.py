"""The fields that a page's data suggests: its main schema.org thing, its app state, or the JSON that it is."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from scrapy_beans.drafting.data_paths import DataPath, data_paths, is_id, plain_paths, step, things_of
from scrapy_beans.drafting.guesses import Guess, field_name, narrowest_type, plural
from scrapy_beans.drafting.values import comparable, words_of
from scrapy_beans.extraction import Page
from scrapy_beans.fields.json import Json
from scrapy_beans.parsing.schema_org import flattened

# Types that describe the site or a part of the page, unless they have the page's own name.
_AROUND = re.compile(
    r"WebSite|BreadcrumbList|ListItem|ItemList|SiteNavigationElement|WP[A-Z]\w+|\w+Action|\w+Object|Comment|Review|"
    r"\w*Offer|\w*Rating|\w+Address|ContactPoint|Brand|FAQPage|Question|Answer|EntryPoint|\w+Specification",
    re.I,
)
_OWNERS = re.compile(r"Person|\w*Organization|Corporation|\w*Business|\w*Store", re.I)
# Types that sites give to every page, whatever it is about.
_WRAPPERS = re.compile(r"\w*Article|Blog\w*|CreativeWork|\w*Page", re.I)
_ELSEWHERE = re.compile(
    r"reviews?|comment|video|publisher|isPartOf|hasPart|mainEntity\w*|potentialAction|breadcrumb|is\w+(?:To|For)|logo|"
    r"sameAs|url|thumbnailUrl|primaryImageOfPage|inLanguage|wordCount|speakable|interactionStatistic|itemListElement|"
    r"bestRating|worstRating|seller|shippingDetails|hasMerchantReturnPolicy|priceValidUntil|copyright\w+"
)
_FIRST = ("name", "headline", "price", "lowPrice", "priceCurrency", "sku", "gtin", "brand", "author", "description")
_NAMES = ("name", "title", "headline")
# Sites write these as text on one page and as a thing on another. The longer path reads both.
_MEMBERS = {"author": "name", "brand": "name", "creator": "name", "manufacturer": "name", "image": "url"}


def _is_same(name: Any, heading: str) -> bool:
    ours, theirs = comparable(str(name)), comparable(heading)
    return bool(ours and theirs) and (ours in theirs or theirs in ours) and len(ours) * 2 > len(theirs)


def main_types(page: Page, heading: str) -> list[str]:
    """The types of the things that the page may be about, the likeliest first."""
    ranks = {}
    for _, name, thing, depth in things_of(page):
        is_named = _is_same(thing.get("name") or thing.get("headline") or "", heading)
        if _AROUND.fullmatch(name) or (not is_named and (depth or _OWNERS.fullmatch(name))):
            continue
        if not is_named and len({str(each.get("name")) for each in thing.graph.every({name.lower()})}) > 2:
            continue
        ranks[name] = (not is_wrapper(name) and len(thing) > 3, not name.endswith("Page"), len(thing) + 5 * is_named)
    return sorted(ranks, key=ranks.__getitem__, reverse=True)


def is_wrapper(type_name: str) -> bool:
    return _WRAPPERS.fullmatch(type_name) is not None


def thing_guesses(page: Page, types: Sequence[str]) -> Iterator[Guess]:
    """The properties of the first type's thing. The second only fills in what most things have."""
    things = {name: thing for _, name, thing, _ in things_of(page)}
    for order, kind in enumerate(types[:2]):
        paths = [path for path in data_paths(page) if path.source in ("json_ld", "microdata") and path.anchor == kind]
        for path in paths:
            if any(map(_ELSEWHERE.fullmatch, path.keys)) or not (keys := _naming_keys(path, paths)):
                continue
            key = re.sub(r"\Agtin\d+", "gtin", keys[-1])
            key = next((each for each in _FIRST if each.lower() == key.lower()), key)
            if order and key not in ("author", "description", "image", "datePublished"):
                continue
            if path.keys[-1] in _MEMBERS:
                path = replace(path, path=path.path + step(_MEMBERS[path.keys[-1]]))
            is_first = key in _FIRST or key == "image"
            # An array of one may be longer on the next page.
            is_array = len(path.values) > 1 or isinstance(things[kind].written(keys[0]), list)
            many = is_array and not is_first and keys[0] != "offers" and "[?" not in path.path
            many = (many and not _is_restated(path.values)) or ".." in path.path
            if is_first:
                rank = 100 - (_FIRST.index(key) if key in _FIRST else len(_FIRST)) / 2 - len(keys) / 10
            else:
                rank = (
                    90
                    if many and path.values[1:]
                    else 80
                    if len(keys) == 1 or keys[0] in ("offers", "aggregateRating")
                    else 57
                )
            if order or kind.endswith("Page"):
                rank -= 45
            elif is_wrapper(kind):
                rank -= 25
            name = field_name(re.sub(rf"\A(?i:{kind})(?=[A-Z])", "", key))
            name = "title" if name in _NAMES else plural(name) if many else name
            yield Guess(name, path.field(many=many), rank, f"the page's schema.org {kind} has it", many)


def _naming_keys(path: DataPath, paths: list[DataPath]) -> tuple[str, ...]:
    """The keys that say what the value is, or none if another value stands for the thing that holds it."""
    if "[?" in path.path or len(path.keys) == 1:
        return path.keys[:2]
    *outer, last = path.keys
    beside = {each.keys[-1] for each in paths if each.keys[: len(outer)] == tuple(outer) and "[?" not in each.path}
    if "offers" in outer[-1:] or "priceSpecification" in outer[-1:]:
        return () if last in ("name", "description", "image") else path.keys
    if "value" in beside and "name" in beside:
        return ()
    member = _MEMBERS.get(outer[-1]) or next((key for key in ("text", "name", "value") if key in beside), None)
    if len(outer) > 1:
        return ()
    return path.keys if member is None else tuple(outer) if last == member else ()


def _is_restated(values: list[Any]) -> bool:
    """Whether the values are one value in several forms, such as 4 and "4 people"."""
    return len(values) > 1 and all(str(values[0]) in str(value) for value in values)


def state_guesses(page: Page, heading: str) -> Iterator[Guess]:
    """The members of the object in the page's scripts that is named as the page is."""
    paths = [path for path in data_paths(page) if heading and path.source in ("app_state", "script") and path.keys]
    sizes = Counter((path.anchor, path.keys[:-1]) for path in paths)
    named = [
        path
        for path in paths
        if path.keys[-1] in _NAMES
        and path.keys[:-1]
        and "[*]" not in path.path
        and {comparable(str(each)) for each in path.values} == {comparable(heading)}
    ]
    if title := max(named, key=lambda path: sizes[path.anchor, path.keys[:-1]], default=None):
        depth = len(title.keys) - 1
        members = [
            replace(path, keys=path.keys[depth:])
            for path in paths
            if path.anchor == title.anchor and path.keys[:depth] == title.keys[:-1] and 0 < len(path.keys) - depth < 3
        ]
        for guess in _member_guesses(members, 1, "the page's data has it"):
            if guess.element is not bool and not guess.name.endswith(("_id", "_ids")):
                name = "title" if guess.name in _NAMES else guess.name
                yield replace(guess, name=name, rank=guess.rank - 45)


def json_guesses(data: Any) -> tuple[str | None, list[Guess]]:
    """The `each` of a JSON page, if it is a list of records, and the fields of one record."""
    if table := _table_guesses(data):
        return table
    each, records = _records(data) or (None, [data])
    paths = plain_paths("json", "", records[:200], 1)
    return each, list(_member_guesses(paths, None, "the JSON has it"))


def _table_guesses(data: Any) -> tuple[str, list[Guess]] | None:
    """For rows that are arrays, beside an array of the columns' names."""
    arrays = {key: each for key, each in data.items() if type(each) is list and each} if type(data) is dict else {}
    for names in (each for key, each in arrays.items() if key.lower() in ("columns", "fields", "headers")):
        for key, rows in arrays.items() if all(type(name) is str for name in names) else ():
            if all(type(row) is list and len(row) == len(names) for row in rows):
                guesses = []
                for index, name in enumerate(map(field_name, names)):
                    values = [row[index] for row in rows[:200] if row[index] is not None]
                    is_text = not values or any(isinstance(value, str | list | dict) for value in values)
                    element = None if is_text else narrowest_type(name, values)
                    guesses.append(Guess(name, Json(f"$[{index}]"), 90, "it is a column of the JSON", element=element))
                # `each` takes the elements of an array that it matches for rows, so [*] would give the cells.
                return f"${step(key)}", guesses
    return None


def _records(data: Any) -> tuple[str, list[Any]] | None:
    """The largest array of objects, unless it is only a part of one record."""
    found: list[tuple[str, list[Any]]] = []
    level = [("$", data)]
    for _ in range(5):
        below = []
        for path, value in level:
            if isinstance(value, list):
                if records := [item for item in value if isinstance(item, dict)]:
                    found.append((f"{path}[*]", records))
            elif isinstance(value, dict):
                items = list(value.values())
                if len(items) > 1 and all(isinstance(item, dict) for item in items) and _is_index(value):
                    found.append((f"{path}.*", items))
                elif not _is_record(value):
                    below += [(path + step(key), item) for key, item in value.items()]
        level = below
    return max(found, key=lambda each: sum(map(len, each[1])), default=None)


def _is_index(value: dict[str, Any]) -> bool:
    """Whether an object holds records by their ids."""
    return all(map(is_id, value)) or (len(value) > 3 and len({frozenset(item) for item in value.values()}) == 1)


def _is_record(value: dict[str, Any]) -> bool:
    return any(not isinstance(value.get(key), dict | list | None) for key in ("id", "sku", "slug", *_NAMES))


def _member_guesses(paths: list[DataPath], records: int | None, evidence: str) -> Iterator[Guess]:
    """`records` is how many objects the paths lead into, or None if each path starts at one."""
    for path in paths:
        keys = [key for key in path.keys if key not in ("attributes", "fields", "node", "data", "_source")] or path.keys
        if not keys or ".*" in path.path or "[?" in path.path or keys[-1].startswith(("__", "$")):
            continue
        values = flattened(path.values)
        many = "[*]" in path.path if records is None else len(values) > records
        # The name of a part stands for that part.
        name = field_name(keys[-2] if keys[1:] and keys[-1] == "name" else "_".join(keys[-2:]))
        is_telling = keys[-1] in ("text", *_NAMES, *_FIRST) or list(keys) == ["id"]
        rank = 100 - 10 * len(keys) + 12 * is_telling + (keys[-1] in _NAMES)
        # An API gives many addresses of its own, which are seldom what a user is after.
        if len(words_of(name)) > 1 and re.search(r"(?:url|href|link)\Z", name):
            rank -= 15
        if len(keys) > 1 and keys[-1] in ("id", "slug"):
            rank -= 15
        if many and "[*]" in path.path.removesuffix("[*]") and len(keys) > 1:
            name = plural(name)
        kind = narrowest_type(name, values)
        element = kind if not any(isinstance(value, str) for value in values) else None
        yield Guess(name, path.field(many=many), rank, evidence, many, element)
