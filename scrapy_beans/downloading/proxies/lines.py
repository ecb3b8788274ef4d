"""Proxies as people write them down."""

import re
from base64 import b64encode
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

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
    """The proxies, and a complaint about each bad line. No complaint quotes its line: any part may be a password."""
    proxies, complaints = [], []
    for number, line in enumerate(lines, 1):
        try:
            if not isinstance(line, str):
                raise ValueError(f"is of type {type(line).__name__}. Write each proxy as a string.")
            if text := _bare(line):
                proxies.append(_parse(text, schemes))
        except ValueError as error:
            complaints.append(f"line {number} {error}")
    return list(dict.fromkeys(proxies)), complaints


def _bare(line: str) -> str:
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
