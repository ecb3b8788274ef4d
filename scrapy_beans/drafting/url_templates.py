"""A URL template that fits the pages of one kind, from some of their addresses."""

import keyword
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile
from urllib.parse import unquote, urlsplit

from scrapy_beans.routing import compile_template, query_params, view_of, without_session_id
from scrapy_beans.secrets import SECRET_NAME

PAGING_NAME = re.compile(
    r"(?i)p|pg|paged?|page[_-]?(?:no|num|number|index)|offset|ofs|skip|start|from|_?next|cursor|after"
)
_TRACKING_NAME = re.compile(r"(?i)utm_.*|.*clid|ref|referrer|source|s?sid|.*sess(?:ion)?_?id")
_MAYBE_ID = re.compile(r"(?i)(?:(?!api|access|app|auth|private|secret).*[_.-])?(?:key|sid|sig|pass|session)")
_EXTENSION = re.compile(r"\.(?:s?html?|php|aspx?|jsp|json|xml|pdf)$", re.I)


def segments_of(url: str) -> list[str]:
    path = urlsplit(without_session_id(url)).path.removeprefix("/").removesuffix("/")
    return path.split("/") if path else []


def query_of(url: str) -> dict[str, str]:
    """The parameters that may say which page this is."""
    return {name: value for name, value in query_params(url).items() if value and not _TRACKING_NAME.fullmatch(name)}


def is_secret(name: str, value: str) -> bool:
    """Whether a request's parameter is a credential. Under a name as plain as `key`, a short value is an id."""
    return bool(value and SECRET_NAME.fullmatch(name)) and (len(value) >= 16 or not _MAYBE_ID.fullmatch(name))


def split_at_secrets(url: str) -> list[str]:
    """The pieces of a URL. Every second one is a name that stands for a credential, which is left out."""
    pieces: list[str] = []
    position = 0
    for found in re.finditer(r"[?&;]([\w.-]+)=([^&;?#]*)", url):
        if is_secret(found[1], found[2]):
            pieces += [url[position : found.start(2)], free_name(found[1], pieces[1::2])]
            position = found.end()
    return [*pieces, url[position:]]


def secret_names(starts: Sequence[object]) -> list[str]:
    return list(dict.fromkeys(name for url in starts if isinstance(url, str) for name in split_at_secrets(url)[1::2]))


def kind_of(url: str) -> tuple[object, ...]:
    """Equal for addresses that look as if one part of a site serves them."""
    segments = segments_of(url)
    first = re.sub(r"^\d+$", "0", segments[0]) if len(segments) > 1 or (segments and query_of(url)) else ""
    return urlsplit(url).netloc, first, frozenset(query_of(url))


def identity_of(url: str) -> tuple[object, ...]:
    """Equal for the spellings of one address."""
    return urlsplit(url).hostname, *map(unquote, segments_of(url)), frozenset(query_of(url).items()), view_of(url)


def fits(template: str, url: str) -> bool:
    return compile_template(template).match(url) is not None


def list_template(url: str) -> str:
    """The template of one list, whichever of its pages the address asks for."""
    kept = [name for name, text in query_of(url).items() if not (PAGING_NAME.fullmatch(name) or is_secret(name, text))]
    return _literal(
        "/" + "/".join(segments_of(url)) + _query([(name, _in_query(query_of(url)[name])) for name in kept])
    )


def template_for(urls: Sequence[str], values: Mapping[str, object] | None = None) -> str:
    """A template that fits all the addresses. What differs among them is a parameter.

    A parameter that has one of `values` in the first address takes its name. No other takes any of those names.
    """
    names = _Names(values or {})
    views = [view_of(url) for url in urls]
    if all(views):
        # In a single-page app, the fragment is the address.
        mark = "#!" if "#!" in urls[0] else "#"
        return _literal(urlsplit(urls[0]).path or "/") + mark + template_for(["http://app" + v for v in views], values)
    paths = [segments_of(url) for url in urls]
    queries = [query_of(url) for url in urls]
    shared = [name for name in queries[0] if all(name in query for query in queries)]
    varying = [name for name in shared if len({query[name] for query in queries}) > 1]
    # A long `key` may be what tells the pages apart, but one that they share is a credential.
    shared = [name for name in shared if name in varying or not is_secret(name, queries[0][name])]
    path_count, count = len(set(map(tuple, paths))), len(set(map(identity_of, urls)))
    is_alone = count == 1
    if is_alone:
        varying = shared
    elif path_count == count:
        varying = []
    path = _path(paths, names, opens_last=is_alone and not varying)
    pairs = [
        (name, f"{{{names.take(queries[0][name], name)}}}" if name in varying else _in_query(queries[0][name]))
        for name in (shared if varying else ())
    ]
    return path + _query(pairs)


class _Names:
    def __init__(self, values: Mapping[str, object]) -> None:
        self._values = values
        self._used: set[str] = set()

    def take(self, text: str, hint: str) -> str:
        own = (name for name, value in self._values.items() if str(value) == text and name not in self._used)
        self._used.add(name := next(own, None) or free_name(hint, {*self._values, *self._used}))
        return name


def free_name(hint: str, taken: Collection[str]) -> str:
    """A name for a field or a parameter, made from the hint."""
    base = re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", hint).lower()).strip("_")
    if not base.isidentifier() or keyword.iskeyword(base):
        base = f"page_{base}".rstrip("_")
    names = (base, f"page_{base}", *(f"{base}_{number}" for number in range(2, len(taken) + 3)))
    return next(name for name in names if name not in taken)


def _path(paths: list[list[str]], names: _Names, *, opens_last: bool) -> str:
    first = paths[0]
    if len(set(map(len, paths))) > 1:
        same = takewhile(lambda column: len(set(column)) == 1, zip(*(path[:-1] for path in paths), strict=False))
        head = [_literal(column[0]) for column in same]
        ending = _shared_extension(["/".join(path) for path in paths])
        return "/" + "/".join([*head, f"{{{names.take('', 'path')}:.+}}{ending}"])
    parts = []
    for index, column in enumerate(zip(*paths, strict=True)):
        is_last = index == len(first) - 1
        # A number that all share, such as the year, is likely to change further down the list.
        is_number = (column[0].isdigit() and index > 0) or re.fullmatch(r"\d{4}", column[0])
        if len(set(column)) == 1 and not is_number and not (is_last and opens_last):
            parts.append(_literal(column[0]))
            continue
        ending = _shared_extension(column)
        stems = [each.removesuffix(ending) for each in column]
        hint = "id" if all(map(str.isdigit, stems)) else "slug"
        later = any(len(set(each)) > 1 for each in list(zip(*paths, strict=True))[index + 1 :])
        if not is_last and (later or opens_last):
            hint = "section" if hint == "slug" else "year" if re.fullmatch(r"(?:19|20)\d\d", stems[0]) else "number"
        parts.append(f"{{{names.take(unquote(stems[0]), hint)}}}{ending}")
    return "/" + "/".join(parts)


def _shared_extension(texts: Sequence[str]) -> str:
    found = _EXTENSION.search(texts[0])
    return found[0] if found and all(text.endswith(found[0]) and text != found[0] for text in texts) else ""


def _query(pairs: Sequence[tuple[str, str]]) -> str:
    return "?" * bool(pairs) + "&".join(f"{_in_query(name)}={value}" for name, value in pairs)


def _in_query(text: str) -> str:
    return re.sub(r"[%&#+={}\s]", lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode()), text)


def _literal(text: str) -> str:
    return text.replace("{", "%7B").replace("}", "%7D")
