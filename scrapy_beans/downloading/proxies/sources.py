"""Where `BEANS_PROXIES` says that the proxies are, and the forms in which people write them."""

import json
import os
import re
from base64 import b64encode
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from scrapy.settings import BaseSettings

from scrapy_beans.downloading.text_files import read_text
from scrapy_beans.errors import SettingsError
from scrapy_beans.extras import needing

_PLACE = r"(?P<host>[\w.-]+|\[[0-9a-fA-F:.]+\])"
_PORT = r":(?P<port>[0-9]{1,5})"
_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9]*)://")
_LOGIN_FIRST = re.compile(rf"(?:(?P<user>[^:]*)(?::(?P<password>.*))?@)?{_PLACE}(?:{_PORT})?/?")
_LOGIN_LAST = re.compile(rf"{_PLACE}{_PORT}:(?P<user>[^:]+):(?P<password>.*)")
_COMMENT = re.compile(r"(?:^|\s)#.*")
_USUAL_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


@dataclass(frozen=True, slots=True)
class Proxy:
    address: str
    """Its URL, without credentials."""
    login: str | None = field(default=None, repr=False)

    def url_with_login(self) -> str:
        user, _, password = (self.login or "").partition(":")
        return self.address.replace("://", f"://{quote(user, safe='')}:{quote(password, safe='')}@")

    def authorization(self, encoding: str) -> bytes | None:
        if self.login is None:
            return None
        try:
            return b"Basic " + b64encode(self.login.encode(encoding))
        except UnicodeEncodeError:
            return b"Basic " + b64encode(self.login.encode())


def read_lines(lines: Iterable[object], schemes: Collection[str]) -> tuple[list[Proxy], list[str]]:
    """The proxies, and an error for each bad line. No error quotes its line, as any part may be a password."""
    proxies, errors = [], []
    for number, line in enumerate(lines, 1):
        try:
            if not isinstance(line, str):
                raise ValueError(f"is of type {type(line).__name__}. Write each proxy as a string.")
            if text := _stripped(line):
                proxies.append(_parse(text, schemes))
        except ValueError as error:
            errors.append(f"line {number} {error}")
    return list(dict.fromkeys(proxies)), errors


def _stripped(line: str) -> str:
    text = _COMMENT.sub("", line.strip("\ufeff\u200b\x1a")).strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _parse(text: str, schemes: Collection[str]) -> Proxy:
    named = _SCHEME.match(text)
    scheme, rest = (named[1].lower(), text[named.end() :]) if named else ("http", text)
    if scheme not in schemes:
        if scheme.startswith("socks"):
            raise ValueError(
                "is a SOCKS proxy, which the download handler cannot use. Use an HTTP proxy or, for SOCKS5, "
                "put Scrapy's HttpxDownloadHandler in DOWNLOAD_HANDLERS for http and https and install socksio."
            )
        raise ValueError("has an unknown scheme. Use http:// or https://.")
    first, last = _LOGIN_FIRST.fullmatch(rest), _LOGIN_LAST.fullmatch(rest)
    # With an @ in the password both forms may fit, and then a dot tells a host from a user.
    found = last if last and (not first or not first["port"] or "." in last["host"]) else first
    port = int(found["port"] or (_USUAL_PORTS[scheme] if named else 0)) if found else 0
    if not found or not 0 < port < 65536 or not found["host"].isascii():
        raise ValueError("is not a proxy. Write host:port, user:password@host:port, host:port:user:password or a URL.")
    login = f"{found['user']}:{found['password'] or ''}" if found["user"] or found["password"] else None
    return Proxy(f"{scheme}://{found['host'].lower()}:{port}", unquote(login) if login and found is first else login)


_HAS_PORT = re.compile(r":[0-9]|://|@")
_LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass(frozen=True)
class ProxySource:
    name: str
    lines: Callable[[], Sequence[object]]
    """Blocks, and raises `OSError` with a message that is safe to log."""
    changes: bool = True
    remote: bool = False


def source_of(value: object) -> ProxySource:
    if isinstance(value, str) and value.startswith(("redis://", "rediss://")):
        return _redis(value)
    if isinstance(value, os.PathLike) or (
        isinstance(value, str) and (os.path.exists(value) or not _HAS_PORT.search(value))
    ):
        path = Path(value).expanduser()
        return ProxySource(f"BEANS_PROXIES ({path})", lambda: _file_lines(path))
    entries = _split(value) if isinstance(value, str) else value
    if not isinstance(entries, list | tuple | set | frozenset):
        raise SettingsError(f"BEANS_PROXIES is of type {type(value).__name__}. Give a list, a file or a redis:// URL.")
    return ProxySource("BEANS_PROXIES", lambda: list(entries), changes=False)


def first_proxies(source: ProxySource, schemes: Sequence[str]) -> list[Proxy]:
    """The proxies of a list or a file at the start. Here a bad line is an error; later it is only skipped."""
    if source.remote:
        return []
    try:
        proxies, errors = read_lines(source.lines(), schemes)
    except OSError as error:
        raise SettingsError(f"{source.name} cannot be read: {error}. Give a list, a file or a redis:// URL.") from None
    if errors:
        raise SettingsError(f"{source.name}: {errors[0]}")
    if not proxies and not source.changes:
        raise SettingsError("BEANS_PROXIES holds no proxy. Add one, or set it to None for direct connections.")
    return proxies


def usable_schemes(settings: BaseSettings) -> list[str]:
    handlers = settings.getwithbase("DOWNLOAD_HANDLERS")
    httpx = all("HttpxDownloadHandler" in str(handlers[scheme]) for scheme in ("http", "https"))
    return ["http", "https", *(("socks5", "socks5h") if httpx and find_spec("socksio") else ())]


def uses_asyncio_handler(settings: BaseSettings) -> bool:
    """Whether pages are downloaded with httpx or aiohttp, and not with Twisted."""
    handler = str(settings.getwithbase("DOWNLOAD_HANDLERS").get("https"))
    is_named = "HttpxDownloadHandler" in handler or "AiohttpDownloadHandler" in handler
    return is_named or not settings.getbool("TWISTED_REACTOR_ENABLED", True)


def _split(text: str) -> object:
    """A list from the command line: JSON, or with commas."""
    try:
        return json.loads(text)
    except ValueError:
        return re.split(r"[,\n]", text)


def _file_lines(path: Path) -> list[str]:
    return _LINE_END.split(read_text(path))


def _redis(url: str) -> ProxySource:
    with needing("redis", "A Redis list in BEANS_PROXIES"):
        import redis

    try:
        parts = urlsplit(url)
        options = dict(parse_qsl(parts.query))
        key = options.pop("key")
        server = parts._replace(query=urlencode(options)).geturl()
        client = redis.Redis.from_url(server, socket_timeout=5, socket_connect_timeout=5)
    except (KeyError, ValueError):
        # The parser's own message can quote part of a password.
        raise SettingsError(
            "BEANS_PROXIES is not like redis://:password@host:6379/0?key=NAME, with the password percent-encoded."
        ) from None

    def lines() -> list[str]:
        try:
            with client.pipeline() as both:
                both.lrange(key, 0, -1)
                both.smembers(key)
                listed, members = both.execute(raise_on_error=False)
        except redis.RedisError as error:
            raise OSError(f"Redis gave {type(error).__name__}") from None
        if isinstance(listed, Exception) and isinstance(members, Exception):
            raise OSError("the key is not a list or a set that may be read")
        entries = sorted(members) if isinstance(listed, Exception) else listed
        return [entry.decode(errors="replace") for entry in entries]

    return ProxySource(f"BEANS_PROXIES (Redis key {key})", lines, remote=True)
