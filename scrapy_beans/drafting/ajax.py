"""`Ajax` fields for the values that a page's scripts load."""

import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, unquote_plus, urlsplit

from scrapy_beans.drafting.candidates import proposals_for
from scrapy_beans.drafting.client import RenderedPage
from scrapy_beans.drafting.data_paths import plain_paths
from scrapy_beans.drafting.proposals import Candidate, Proposal, make_bean
from scrapy_beans.drafting.selectors import affinity
from scrapy_beans.drafting.url_templates import free_name, is_secret
from scrapy_beans.drafting.values import same, words_of
from scrapy_beans.errors import BeansError
from scrapy_beans.extraction import Fetch, FetchRequest, Page
from scrapy_beans.extraction.extract import extract_async
from scrapy_beans.fields.ajax import Ajax
from scrapy_beans.fields.given import Param
from scrapy_beans.fields.jsvar import JsVar
from scrapy_beans.routing import compile_template
from scrapy_beans.secrets import SECRET_NAME

# The only headers of the browser's that are copied, since any other may be a credential.
_PLAIN_HEADERS = ("X-Requested-With", "Accept")
_VARIABLE = re.compile(r"\b(?:(?:var|let|const)\s+|window\.)([A-Za-z_$][\w$]+)\s*=(?!=)", re.A)
_MOST_VARIABLES = 10
_LONG_ID = re.compile(r"(?=(?:\D*\d){3})|[\w-]{20}")


@dataclass(frozen=True)
class ItemPages:
    """The example page as it is downloaded and as it is rendered, and perhaps the same of another item."""

    template: str
    source: Page
    rendered: RenderedPage
    other: tuple[Page, RenderedPage] | None


async def ajax_fields(
    name: str, value: Any, pages: ItemPages, known: Mapping[str, Proposal], taken: set[str], fetch: Fetch
) -> dict[str, Proposal]:
    """The field, after any that its placeholders need. Empty unless a real request, with no browser, gave the value."""
    for call in pages.rendered.calls:
        try:
            readers = proposals_for(call.reply, value, name)[:3]
        except BeansError:
            continue
        for reader in readers:
            filler = _Filler(pages, known, taken)
            url, arguments = filler.request(call.request)
            if not filler.varies or filler.has_secret or (filler.has_unexplained_id and pages.other is None):
                break
            copied = {
                each: text
                for each in _PLAIN_HEADERS
                if (text := call.request.headers.get(each.lower(), "*/*")) != "*/*"
            }
            for headers in [None, copied] if copied else [None]:
                field = Ajax(url, reader.field, headers=headers, **arguments)
                added = {**filler.added, name: Proposal(reader.annotation, field, f"the page asks {url} for it")}
                if await _works(name, value, {**filler.used, **added}, reader, pages, fetch):
                    return added
    return {}


async def _works(
    name: str, value: Any, fields: Mapping[str, Proposal], reader: Proposal, pages: ItemPages, fetch: Fetch
) -> bool:
    sent: list[FetchRequest] = []

    async def recording(request: FetchRequest) -> Page:
        sent.append(request)
        return await fetch(request)

    try:
        bean = make_bean("Item", fields, url=pages.template)
        if not same(getattr(await extract_async(bean, pages.source, fetch=fetch), name), value):
            return False
        if pages.other is None:
            return True
        got = getattr(await extract_async(bean, pages.other[0], fetch=recording), name)
    except BeansError:
        return False
    # A part that was taken for a constant would give every item the first one's value.
    return any(
        _essence(call.request) == _essence(sent[0]) and reader.read(call.reply) == got for call in pages.other[1].calls
    )


def _essence(request: FetchRequest) -> object:
    parts = urlsplit(request.url)
    return request.method, parts.netloc, unquote(parts.path), _pairs(parts.query), _body(request)


def _pairs(query: str) -> list[tuple[str, str]]:
    """Without the time, which a script adds only to get past caches."""
    return [(name, text) for name, text in parse_qsl(query, keep_blank_values=True) if not _is_now(text)]


def _is_now(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9]{10}(?:[0-9]{3})?", text)) and abs(int(text[:10]) - time.time()) < 600


def _body(request: FetchRequest) -> dict[str, Any]:
    if not request.body:
        return {}
    text = request.body.decode(errors="replace")
    with suppress(ValueError, RecursionError):
        return {"json": json.loads(text)}
    return {"form": dict(_pairs(text))}


class _Filler:
    """Turns a request into a template, by finding where on the item's page each of its parts comes from."""

    def __init__(self, pages: ItemPages, known: Mapping[str, Proposal], taken: set[str]) -> None:
        self._page, self._known, self._taken = pages.source, known, taken
        self._other = pages.other
        self._params = compile_template(pages.template).match(pages.source.url) or {}
        self.used: dict[str, Proposal] = {}
        self.added: dict[str, Proposal] = {}
        self.varies = False
        self.has_unexplained_id = False
        self.has_secret = False

    def request(self, request: FetchRequest) -> tuple[str, dict[str, Any]]:
        parts = urlsplit(request.url)
        origin = "" if parts[:2] == urlsplit(self._page.url)[:2] else f"{parts.scheme}://{parts.netloc}"
        path = "/".join(map(self._segment, parts.path.split("/")))
        pairs = (
            f"{quote(name, '[]')}={self._text(text, name) or quote(text, ',:/')}" for name, text in _pairs(parts.query)
        )
        query = "&".join(pairs)
        arguments = {kind: self._data(data, "id") for kind, data in _body(request).items()}
        if request.method != ("POST" if arguments else "GET"):
            arguments["method"] = request.method
        return origin + path + "?" * bool(query) + query, arguments

    def _segment(self, segment: str) -> str:
        stem = re.sub(r"\.[a-z]{2,4}$", "", segment)
        filled = self._text(unquote(stem), "id")
        return filled + segment[len(stem) :] if filled else _escaped(segment)

    def _data(self, data: Any, hint: str) -> Any:
        if isinstance(data, dict):
            return {_escaped(key): self._data(member, key) for key, member in data.items()}
        if isinstance(data, list):
            return [self._data(member, hint) for member in data]
        if type(data) is int:
            return self._text(str(data), hint, int) or data
        return self._text(data, hint) or _escaped(data) if isinstance(data, str) else data

    def _text(self, text: str, hint: str, annotation: type = str) -> str | None:
        """The placeholder for this text, if the page has it."""
        if name := text and next(self._names(text, hint, annotation), None):
            self.varies = True
            return f"{{{name}}}"
        self.has_secret |= is_secret(hint, text)
        if SECRET_NAME.search(hint) or (" " not in text and _LONG_ID.match(text)):
            self.has_unexplained_id = True
        return None

    def _names(self, text: str, hint: str, annotation: type) -> Iterator[str]:
        if annotation is str:
            yield from (name for name, value in self._params.items() if value == text and name not in self._known)
        for name, proposal in {**self._known, **self.added}.items():
            if not isinstance(proposal.field, Ajax) and self._value(name, proposal) == annotation(text):
                self.used[name] = proposal
                yield name
        for proposal in self._sources(text, hint, annotation):
            name = free_name(hint, {*self._taken, *self._known, *self.added, *self._params})
            proposal.field.export = False
            self.added[name] = proposal
            yield name

    def _value(self, name: str, proposal: Proposal) -> Any:
        if isinstance(proposal.field, Param) and proposal.field.re is None and proposal.annotation is str:
            return self._params.get(proposal.field.name or name)
        return proposal.read(self._page)

    def _sources(self, text: str, hint: str, annotation: type) -> Iterator[Proposal]:
        for name, value in self._params.items():
            for pattern in (r"^(\d+)$", r"(\d+)$", r"^(\d+)"):
                if (found := re.search(pattern, value)) and found[1] == text:
                    yield Proposal(annotation, Param(name) if value == text else Param(name, re=pattern))
        for candidate in chain(proposals_for(self._page, text, hint, annotation), self._variables(text, annotation)):
            is_read = candidate.stability >= 0.4 and str(candidate.read(self._page)) == text
            if is_read and self._is_source(candidate, text, hint):
                yield candidate

    def _variables(self, text: str, annotation: type) -> Iterator[Candidate]:
        """Other fields are proposed only from objects that are plain literals. For these, the scripts are run."""
        scripts = "\n".join(self._page._document.scripts)
        near = (found[1] for found in _VARIABLE.finditer(scripts) if text in scripts[found.end() : found.end() + 2000])
        for name in list(dict.fromkeys(near))[:_MOST_VARIABLES]:
            if (value := Proposal(Any, JsVar(name)).read(self._page)) is None:
                continue
            for path in plain_paths("variable", name, [value], 0.6):
                if list(map(str, path.values)) == [text]:
                    yield Candidate(annotation, path.field(), "a script's variable has it", path.stability, "data")

    def _is_source(self, candidate: Candidate, text: str, hint: str) -> bool:
        """A word or a lone digit may be on the page by chance. Another item's request decides, or else its name."""
        if self._other and (value := str(candidate.read(self._other[0]))) != text:
            requests = (call.request for call in self._other[1].calls)
            sent = unquote_plus(" ".join(f"{each.url} {_body(each)}" for each in requests))
            return bool(re.search(rf"(?<![\w.]){re.escape(value)}(?!\w)", sent))
        if len(text) > 1 and re.search(r"\d", text):
            return True
        words = words_of(f"{candidate.names} {getattr(candidate.field, 'selector', '')}")
        if hint != "id" and affinity(hint, " ".join(words)) == 1:
            return True
        is_for_scripts = candidate.source in ("data", "attribute")
        return is_for_scripts and (text.isdigit() or candidate.source == "data") and "id" in words


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
