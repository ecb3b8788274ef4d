"""Reading and setting one parameter of a request: in its URL template, its query, its form or its JSON body."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote, unquote_plus, urlsplit, urlunsplit

from scrapy_beans.errors import DeclarationError, ReadError
from scrapy_beans.parsing.json.path import keys_of
from scrapy_beans.parsing.page import FetchRequest
from scrapy_beans.routing import UrlTemplate
from scrapy_beans.routing.template import PartPattern, PartsTemplate


def check_name(name: object) -> None:
    if not isinstance(name, str) or not name.strip():
        raise DeclarationError(f'{name!r} is not the name of a parameter. Give one such as "page" or "$.page".')
    _json_keys(name)


def parameter(request: FetchRequest, name: str, templates: Sequence[UrlTemplate] = ()) -> Any:
    """The parameter's value, or None if the request lacks it."""
    if keys := _keys_in_body(request, name):
        value = _json_body(request, name)
        for key in keys:
            try:
                value = value[key]
            except (LookupError, TypeError):
                return None
        return value
    for template in templates:
        if name in (found := template.match(request.url) or {}):
            return found[name]
    values = (_value_in(pairs, name) for pairs in (urlsplit(request.url).query, _form(request) or ""))
    return next((value for value in values if value is not None), None)


def with_parameter(request: FetchRequest, name: str, value: Any, templates: Sequence[UrlTemplate] = ()) -> FetchRequest:
    """The request with the parameter set where it is. A new one goes in the form, or with no form in the query."""
    if keys := _keys_in_body(request, name):
        data = _with_member(_json_body(request, name), keys, value, name)
        return replace(request, body=json.dumps(data).encode())
    text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
    parts, form = urlsplit(request.url), _form(request)
    if url := _in_template(request.url, name, text, templates):
        return replace(request, url=url)
    if _value_in(parts.query, name) is None and form is not None:
        return replace(request, body=_with_pair(form, name, text).encode("latin-1"))
    return replace(request, url=urlunsplit(parts._replace(query=_with_pair(parts.query, name, text))))


def _json_keys(name: str) -> list[str | int]:
    """OData's `$skip` is a plain name."""
    if not name.startswith(("$.", "$[")):
        return []
    if not (keys := keys_of(name)):
        raise DeclarationError(
            f'{name!r} does not name one place in the body. Give a path such as "$.variables.after".'
        )
    return keys


def _keys_in_body(request: FetchRequest, name: str) -> list[str | int]:
    """A plain name stands for a member that the JSON body already has."""
    if keys := _json_keys(name):
        return keys
    try:
        return [name] if request.body.lstrip().startswith(b"{") and name in json.loads(request.body) else []
    except ValueError:
        return []


def _json_body(request: FetchRequest, name: str) -> Any:
    try:
        return json.loads(request.body)
    except ValueError:
        advice = "Send the first request with a JSON body, or name a parameter of the query."
        raise ReadError(f"{name} is a path into a JSON body, and the request has none", advice) from None


def _with_member(data: Any, keys: Sequence[str | int], value: Any, name: str) -> Any:
    if not keys:
        return value
    key, data = keys[0], {} if data is None else data
    if isinstance(key, str) and isinstance(data, dict):
        data[key] = _with_member(data.get(key), keys[1:], value, name)
    elif isinstance(key, int) and isinstance(data, list) and -len(data) <= key < len(data):
        data[key] = _with_member(data[key], keys[1:], value, name)
    else:
        raise ReadError(f"the request's body has no place for {name}", "Check the path against the body.")
    return data


def _form(request: FetchRequest) -> str | None:
    kind = next((value for name, value in request.headers.items() if name.lower() == "content-type"), "")
    return request.body.decode("latin-1") if "x-www-form-urlencoded" in kind.lower() else None


def _value_in(pairs: str, name: str) -> str | None:
    split = (pair.partition("=") for pair in pairs.split("&"))
    return next((unquote_plus(value) for key, _, value in split if unquote_plus(key) == name), None)


def _with_pair(pairs: str, name: str, value: str) -> str:
    """The other pairs stay as they are written, whatever their encoding."""
    kept, written = [pair for pair in pairs.split("&") if pair], quote(value, safe="")
    if _value_in(pairs, name) is None:
        return "&".join([*kept, f"{quote(name, safe='$')}={written}"])
    keys = (pair.partition("=")[0] for pair in kept)
    return "&".join(
        f"{key}={written}" if unquote_plus(key) == name else pair for key, pair in zip(keys, kept, strict=True)
    )


def _in_template(url: str, name: str, value: str, templates: Sequence[UrlTemplate]) -> str | None:
    """The URL with the template's parameter set, or None if it is no parameter of a template that the URL fits."""
    naming = [template for template in templates if name in template.names]
    fits = [found for template in (*naming, *templates) if (found := template.match(url)) is not None]
    if not (naming and fits):
        return None
    old, wanted = fits[0].get(name), {**fits[0], name: value}
    candidates = []
    for spelling in (old, quote(old, safe="")) if old else ():
        starts = (found.start() for found in re.finditer(f"(?={re.escape(spelling)})", url))
        candidates += [url[:start] + quote(value, safe="") + url[start + len(spelling) :] for start in starts]
    # The first page often has a template of its own, as /news does beside /news/page/{page}.
    candidates += [
        _filled(each, url, wanted) for each in naming if isinstance(each, PartsTemplate) and each.names <= wanted.keys()
    ]
    for candidate in candidates:
        if any((found := each.match(candidate)) and found.items() <= wanted.items() for each in naming):
            return candidate
    raise ReadError(f"the URL template {naming[0].source} cannot be filled in with {name}={value!r}")


def _filled(template: PartsTemplate, url: str, values: dict[str, str]) -> str:
    def fill(pattern: PartPattern) -> str:
        return "".join(piece if isinstance(piece, str) else values[piece.name] for piece in pattern.pieces)

    parts = urlsplit(url)
    query = parts.query
    for name, pattern in template.query:
        query = _with_pair(query, name, fill(pattern))
    slash = "/" * template.source.partition("?")[0].endswith("/")
    return urlunsplit(parts._replace(path=quote(fill(template.path), safe="/:@,;=+") + slash, query=query))
