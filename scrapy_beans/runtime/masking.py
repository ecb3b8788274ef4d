"""Finding the secrets that a crawl was given, and keeping them out of its log."""

import logging
import os
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.http import Headers, Response

from scrapy_beans import meta
from scrapy_beans.beans import options_of
from scrapy_beans.beans.browser import Fill
from scrapy_beans.beans.login import TOKEN, Login
from scrapy_beans.extraction import Page
from scrapy_beans.routing.same_site import is_private
from scrapy_beans.runtime.spider import has_beans
from scrapy_beans.secrets import (
    Secrets,
    hide_credentials,
    is_secret_cookie,
    secrets_among,
    secrets_in_headers,
    secrets_in_url,
)

# Hiding a shorter value wherever it occurs would garble ordinary words and numbers.
SHORTEST = 6
_URL_SETTINGS = ("BEANS_SINKS", "BEANS_PROXIES", "REDIS_URL")
_ITEM = "%(item)s"


def mask_logs() -> Secrets:
    """Return a new set of secrets. From now on, they and those in URLs are hidden in every log record."""
    secrets = Secrets(shortest=SHORTEST)
    secrets.hide_everywhere()
    if not isinstance(factory := logging.getLogRecordFactory(), _MaskingFactory):
        logging.setLogRecordFactory(_MaskingFactory(factory))
    return secrets


def secrets_of_crawl(crawler: Crawler) -> list[str]:
    """The secrets in the crawl's settings and spider."""
    return [*_of_settings(crawler), *_of_spider(crawler.spider)]


def secrets_of(request: Request | None, response: Response | None = None) -> Iterator[str]:
    """What one exchange carried, which covers a start's own secrets and the cookies that the site has set."""
    if request is not None:
        for url in (request.url, *request.meta.get("redirect_urls", ())):
            yield from secrets_in_url(url)
        yield from secrets_in_headers(_pairs(request.headers))
        # Until its download, a request has its cookies in no header.
        for given in (request.cookies, request.meta.get(meta.COOKIES, ("", {}))[1]):
            pairs = (
                given.items() if isinstance(given, dict) else ((each.get("name"), each.get("value")) for each in given)
            )
            yield from (value for name, value in pairs if isinstance(value, str) and is_secret_cookie(str(name), value))
    if response is not None:
        yield from secrets_in_headers(pair for pair in _pairs(response.headers) if pair[0].lower() == "set-cookie")


def without_secrets_of(request: Request | None, text: str) -> str:
    return Secrets(secrets_of(request), shortest=SHORTEST).hide(text)


def given_to(login: Login) -> list[tuple[str, str]]:
    """The cookies, posted values, fixed headers and typed texts, each with its name or selector."""
    actions = login.browser.actions if login.browser else ()
    typed = [(each.css, each.text) for each in actions if isinstance(each, Fill)]
    headers = [(name, value) for name, value in login.headers.items() if TOKEN not in value and is_private(name)]
    return [*login.cookies.items(), *login.form.items(), *_texts_in("", login.json), *headers, *typed]


def _texts_in(name: str, data: object) -> Iterator[tuple[str, str]]:
    """The strings and whole numbers of JSON data, each with the name that it is under."""
    if isinstance(data, dict):
        for key, inner in data.items():
            yield from _texts_in(key, inner)
    elif isinstance(data, list):
        for inner in data:
            yield from _texts_in(name, inner)
    elif isinstance(data, str) or (type(data) is int and is_secret_cookie(name, "")):
        yield name, str(data)


def _pairs(headers: Headers) -> Iterator[tuple[str, str]]:
    return ((name.decode("latin-1"), value.decode("latin-1")) for name in headers for value in headers.getlist(name))


def _of_settings(crawler: Crawler) -> Iterator[str]:
    proxies = [value for name, value in os.environ.items() if name.lower() in ("http_proxy", "https_proxy")]
    for given in (*(crawler.settings[name] for name in _URL_SETTINGS), proxies):
        yield from secrets_among(given)
        for url in given if isinstance(given, Mapping | list | tuple) else [given]:
            yield from secrets_in_url(url) if isinstance(url, str) else ()
    yield from secrets_among(crawler.settings["DEFAULT_REQUEST_HEADERS"])
    yield str(crawler.settings["BEANS_CONSOLE_TOKEN"] or "")


def _of_spider(spider: Spider | None) -> Iterator[str]:
    given = getattr(spider, "login", None)
    for login in given if isinstance(given, list | tuple) else [given]:
        if isinstance(login, Login):
            yield from secrets_in_url(login.url)
            for name, value in given_to(login):
                # A plain word under an ordinary name, such as a button's label, is all over the site's pages.
                if is_secret_cookie(name, value) or "pw" in name.lower() or not value.replace("/", "").isalpha():
                    yield value
    for bean in spider.bean_registry.beans if has_beans(spider) else ():
        options = options_of(bean)
        cookies = [("Cookie", f"{name}={value}") for name, value in (options.cookies or {}).items()]
        yield from secrets_in_headers([*(options.headers or {}).items(), *cookies])


def _hide(record: logging.LogRecord, text: str) -> str:
    """A record of an error also loses the secrets of the requests in its arguments and its traceback's frames.

    A crawl may have millions of starts, each with secrets of its own, so `known_secrets` cannot hold them.
    """
    values = list(record.args.values() if isinstance(record.args, Mapping) else record.args or ())
    if isinstance(record.exc_info, tuple) and record.exc_info[1] is not None:
        for frame, _ in traceback.walk_tb(record.exc_info[2]):
            values += frame.f_locals.values()
    elif not any(isinstance(value, BaseException) for value in values):
        return hide_credentials(text)
    held = (getattr(value, "request", None) if isinstance(value, Response | Page) else value for value in values)
    requests = {each for each in held if isinstance(each, Request)}
    own = Secrets((secret for each in requests for secret in secrets_of(each)), shortest=SHORTEST)
    return hide_credentials(own.hide(text))


class _MaskedRecord(logging.LogRecord):
    """Masks its message when a handler asks for it, so a line below the log's level costs nothing."""

    def getMessage(self) -> str:
        if isinstance(self.args, Mapping) and "item" in self.args and _ITEM in str(self.msg):
            # Scrapy's lines about an item show its values as they are.
            parts = (_hide(self, part % self.args) for part in str(self.msg).split(_ITEM))
            return str(self.args["item"]).join(parts)
        return _hide(self, super().getMessage())


class _MaskingFactory:
    """A filter would serve one logger or one handler, and Scrapy replaces its handler as a crawl starts."""

    def __init__(self, inner: Callable[..., logging.LogRecord]) -> None:
        self._inner = inner

    def __call__(self, *args: Any, **kwargs: Any) -> logging.LogRecord:
        record = self._inner(*args, **kwargs)
        if type(record) is logging.LogRecord:
            record.__class__ = _MaskedRecord
        else:
            record.msg, record.args = _hide(record, record.getMessage()), None
        if isinstance(record.exc_info, tuple) and record.exc_info[1] is not None:
            record.exc_text = _hide(record, "".join(traceback.format_exception(*record.exc_info)).rstrip("\n"))
        return record
