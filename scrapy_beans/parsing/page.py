"""A downloaded page, and the request for another."""

from __future__ import annotations

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from w3lib.encoding import html_body_declared_encoding

from scrapy_beans.errors import ReadError
from scrapy_beans.parsing.documents import THREADS, format_of, to_html
from scrapy_beans.parsing.encoding import GZIP_START, gunzip, reads_as_utf8, text_and_codec
from scrapy_beans.parsing.headers import Headers
from scrapy_beans.parsing.html import Document, parse_document, parse_fragment
from scrapy_beans.parsing.html.formatting import check_formatting
from scrapy_beans.parsing.html.links import absolute
from scrapy_beans.parsing.html.parsing import for_lexbor, parse_html, starts_as_html
from scrapy_beans.parsing.json import parse_json
from scrapy_beans.parsing.limits import MAX_PAGE_BYTES, check_attributes, check_depth, check_size
from scrapy_beans.routing.charsets import codec_of
from scrapy_beans.routing.same_site import is_private, may_receive, origin_of


class Rendered(bytes):
    """The markup as UTF-8, with what else the browser saw. As the body, it outlives `response.replace`."""

    variables: Mapping[str, Any]
    """Each `JsVar` name in the live page: JSON data, None or a `ReadError`."""
    later: Sequence[tuple[str, Rendered]] = ()
    """The URL and body of each further page of a pager."""

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        """The browser has decoded the page already, so a charset declared for its source no longer applies."""
        return super().decode()


logger = logging.getLogger(__name__)

_JSON_OR_JSONP = re.compile(r"\s*(?:[\[{\"]|[^<]{0,200}\(\s*[\[{])")


class Page:
    """A page's body and address. It is decoded and parsed on first use, once, however many beans read it.

    Args:
        body: The source, as text or as the bytes that were downloaded.
        url: The page's address. Relative links and `Param` fields need it.
        status: The HTTP status.
        headers: The response's headers. `Content-Type` may give the encoding. Cookies and other credentials are
            left out, and `page.headers` finds the others by their names in any case.
        encoding: Decode the body with this, whatever the page says.
        request: What a `CurrentRequest` field gives.

    Example:
        ```python
        from scrapy_beans import Bean, Link, Page, extract


        class Product(Bean):
            brand: str = Link("a")


        page = Page(b'<a href="/acme">Acme</a>', "https://shop.example/p/k1")
        assert extract(Product, page).brand == "https://shop.example/acme"
        ```
    """

    _holder: Page | None = None
    _on_parse: Callable[[], None] | None = None
    """Called when the whole page is parsed."""
    _prefix: Document | None = None
    """The tree of the page's start, if that holds all its `<meta>` and JSON-LD."""
    _head: Document | None = None
    """The tree of the page as far as its first `</head>`."""

    def __init__(
        self,
        body: str | bytes,
        url: str = "",
        *,
        status: int = 200,
        headers: Mapping[str, str] | None = None,
        encoding: str | None = None,
        request: Any = None,
    ) -> None:
        if not isinstance(body, str | bytes):
            raise TypeError(f"A page's body is str or bytes, not {type(body).__name__}.")
        self.body = body
        self.url = url
        self.status = status
        self.headers = headers if isinstance(headers, Headers) else Headers({} if headers is None else headers)
        self.encoding = encoding
        self.request = request
        self._inherited_encoding: str | None = None
        self._recoded: dict[tuple[str | None, str | None], Page] = {}
        self._html: str | ReadError | None = None
        self._variables: dict[str, Any] = {}
        self._evaluation: asyncio.Future[None] | None = None

    @classmethod
    def of(cls, response: Any, *, encoding: str | None = None) -> Page:
        """The page in a Scrapy response.

        Args:
            response: The response.
            encoding: Decode the body with this, whatever the response says.
        """
        content_type = (response.headers.get("Content-Type") or b"").decode("latin-1")
        # `_encoding` is what the response was built with, if anything. The public `encoding` does not say whether
        # it is that or a guess, and guessing is slow. tests/parsing/test_page.py checks that Scrapy still has it.
        if built_with := getattr(response, "_encoding", None):
            content_type = f"{content_type.partition(';')[0] or 'text/html'}; charset={built_with}"
        page = cls(
            response.body,
            response.url,
            status=response.status,
            headers=response.headers,
            encoding=encoding,
            request=response.request,
        )
        page._content_type = content_type or None
        return page

    def __repr__(self) -> str:
        return f"<Page {self.status} {self.url}>"

    @cached_property
    def text(self) -> str:
        """The decoded source. For a PDF or DOCX document, the HTML that it was converted to."""
        check_size(self.body)
        return self._text_and_codec[0]

    # The rest is for this package's fields, and is not part of the public interface.

    @cached_property
    def _content(self) -> str | bytes | ReadError:
        """The body, or what it holds if it is a gzip file, or the reason why that cannot be unpacked."""
        if isinstance(self.body, str) or not self.body.startswith(GZIP_START):
            return self.body
        try:
            return gunzip(self.body)
        except ReadError as error:
            return ReadError(error.fault, error.advice)

    @cached_property
    def _text_and_codec(self) -> tuple[str, str | None]:
        """The text, and the codec that decoded it. The codec is None if the text was not decoded here."""
        content = self._content
        if isinstance(content, ReadError):
            raise ReadError(content.fault, content.advice)
        if isinstance(content, str):
            return content.removeprefix("\ufeff"), None
        if isinstance(content, Rendered):
            return str(content, "utf-8-sig", "replace"), None
        if self._format:
            return self._converted(), None
        return text_and_codec(content, self.url, self._content_type, *self._codecs())

    def _codecs(self) -> tuple[str | None, str | None]:
        declared = codec_of(self.encoding) if self.encoding else None
        inherited = codec_of(self._inherited_encoding) if self._inherited_encoding else None
        return declared, inherited

    @cached_property
    def _utf8(self) -> bytes | None:
        """The content, if it is an HTML page and exactly the text in UTF-8. Such a page is read without decoding it."""
        content = self._content
        # The parser refuses a subclass of bytes.
        if type(content) is not bytes or len(self.body) > MAX_PAGE_BYTES or self._format or not starts_as_html(content):
            return None
        return content if reads_as_utf8(content, self._content_type, *self._codecs()) else None

    @cached_property
    def _format(self) -> str | None:
        """The kind of document that this is, if it has to be converted to HTML."""
        content = self._content
        return format_of(content, self._content_type or "", self.url) if isinstance(content, bytes) else None

    def _convert(self) -> None:
        if self._html is None and self._format and isinstance(self._content, bytes):
            try:
                self._html = to_html(self._content, self._format)
            except ReadError as error:
                self._html = ReadError(error.fault, error.advice)

    async def _convert_aside(self) -> None:
        await asyncio.get_running_loop().run_in_executor(THREADS, self._convert)

    def _converted(self) -> str:
        self._convert()
        if isinstance(self._html, ReadError):
            raise ReadError(self._html.fault, self._html.advice)
        return self._html or ""

    @cached_property
    def _url_encoding(self) -> str | None:
        """The codec of the queries in this page's links, and so most likely in its own URL. None is UTF-8."""
        if self._utf8 or self._format or isinstance(self._content, ReadError):
            return None
        text, label = self._text_and_codec
        label = label or self.encoding
        if not label and isinstance(self.body, str) and self._is_markup:
            label = html_body_declared_encoding(text)
        codec = codec_of(label) if label else None
        return None if codec is None or codec.startswith("utf-") else codec

    @cached_property
    def _content_type(self) -> str | None:
        """The type to read the body by. `of` adds a charset that the header itself may lack."""
        return self.headers.get("Content-Type")

    @cached_property
    def _document(self) -> Document:
        if self._on_parse:
            self._on_parse()
        self._check_limits()
        if self._utf8:
            return parse_html(self._utf8)
        return parse_document(self.text, "text/html" if self._format else self._content_type, self._markup)

    @cached_property
    def _markup(self) -> bytes:
        return self._utf8 or for_lexbor(self.text)

    @cached_property
    def _refusal(self) -> ReadError | None:
        try:
            check_depth(self._markup)
            check_attributes(self._markup)
            check_formatting(self._markup)
        except ReadError as error:
            return error
        return None

    def _check_limits(self) -> None:
        if error := self._refusal:
            raise ReadError(error.fault, error.advice)

    @cached_property
    def _base_url(self) -> str:
        href = self._document.base_href if self._is_markup else None
        return (href and absolute(self.url, href)) or self.url

    def _link(self, href: str) -> str | None:
        return absolute(self._base_url, href, None if href.isascii() else self._url_encoding)

    @cached_property
    def _is_markup(self) -> bool:
        return bool(self._utf8) or self.text.lstrip().startswith("<") or not _JSON_OR_JSONP.match(self.text)

    @cached_property
    def _lang(self) -> str | None:
        return self._document.lang if self._is_markup else None

    @cached_property
    def _json_or_error(self) -> Any:
        try:
            return parse_json(self.text)
        except ReadError as error:
            return error

    def _json(self) -> Any:
        data = self._json_or_error
        if isinstance(data, ReadError):
            raise ReadError(data.fault, data.advice)
        return data

    def _encoding_of(self, url: str) -> str | None:
        """The encoding of the escapes in a URL of this page. With no escapes, the page need not be decoded."""
        return self.encoding or (None if url.isascii() and "%" not in url else self._url_encoding)

    def __copy__(self) -> Page:
        """A row may be read from a copy that has another tree."""
        page = object.__new__(type(self))
        vars(page).update(vars(self), _holder=self)
        return page

    @property
    def _whole(self) -> Page:
        """The downloaded page that this one is a part or a copy of, or else itself."""
        return self if self._holder is None else self._holder._whole

    @property
    def _uncut(self) -> Page:
        """The page or fragment that this excerpt was cut from, or else itself."""
        return self._holder._uncut if self._holder is not None and self._document.origin else self

    @cached_property
    def _shared_values(self) -> dict[object, Any]:
        """What `WholePage` fields have read."""
        return {}

    def _replace(self, **changes: Any) -> Page:
        """A new page that differs in these arguments of the constructor."""
        same = {name: getattr(self, name) for name in ("body", "url", "status", "headers", "encoding", "request")}
        page = Page(**same | changes)
        page._content_type = self._content_type
        return page

    def _decoded_as(self, encoding: str | None, inherited: str | None = None) -> Page:
        """This page in `encoding`, whatever it says; or else in `inherited`, if it says nothing."""
        key = encoding, inherited = encoding or self.encoding, inherited or self._inherited_encoding
        if key == (self.encoding, self._inherited_encoding) or self._format:
            return self
        if key not in self._recoded:
            self._recoded[key] = self._replace(encoding=encoding)
            self._recoded[key]._inherited_encoding = inherited
            self._recoded[key]._content = self._content
        return self._recoded[key]


class Fragment(Page):
    """A string inside a page's JSON, read as a page of its own at the same address."""

    _holder: Page

    def __init__(self, text: str, holder: Page) -> None:
        super().__init__(text, holder.url, status=holder.status, headers=holder.headers, request=holder.request)
        self._content_type = None
        self._holder = holder

    @cached_property
    def _document(self) -> Document:
        self._check_limits()
        return parse_fragment(self.text)

    @cached_property
    def _base_url(self) -> str:
        return self._holder._base_url

    @cached_property
    def _url_encoding(self) -> str | None:
        return self._holder._url_encoding

    @cached_property
    def _lang(self) -> str | None:
        return self._holder._lang


@dataclass(frozen=True)
class FetchRequest:
    """A request that a field makes. The `fetch` function of `extract_async` gets one, and `Context.fetch` takes one.

    Args:
        url: The address. For `Context.fetch` it may be relative.
        method: The HTTP method.
        headers: The headers to send.
        body: The body to send.
        referer: The page that asks. It is filled in for you.
        bean: The bean class that will read the whole reply, if there is one. A crawl runs its download hooks.

    Example:
        ```python
        from scrapy_beans import Bean, Context, Custom, FetchRequest


        async def read_stock(context: Context) -> str:
            reply = await context.fetch(FetchRequest("/api/stock", method="POST", body=b"sku=k1"))
            return reply.text


        class Product(Bean):
            stock: int = Custom(read_stock)
        ```
    """

    url: str
    method: str = "GET"
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes = b""
    referer: Page | None = None
    bean: type[Any] | None = None

    def _sent_to(self, url: str, home: str) -> FetchRequest:
        """This request for a URL that a page chose. Its body and private headers were written for `home`."""
        private = sorted(filter(is_private, self.headers))
        if not (private or self.body) or not home or may_receive(home, url):
            return replace(self, url=url)
        advice = "If that address is to have them, write its host in the field's URL."
        if self.body:
            raise ReadError(f"its body and private headers are not sent to another origin, {origin_of(url)}", advice)
        logger.warning("The headers %s were not sent to %s. %s", ", ".join(private), origin_of(url), advice)
        return replace(
            self, url=url, headers={name: self.headers[name] for name in self.headers if name not in private}
        )


Fetch = Callable[[FetchRequest], Awaitable[Page]]
