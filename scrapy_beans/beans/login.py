"""How a spider logs in, and the reading of a `Cookie` header that a user wrote."""

import json as json_module
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from scrapy_beans.beans.browser import Action, Browser
from scrapy_beans.beans.field import Field
from scrapy_beans.errors import DeclarationError
from scrapy_beans.secrets import SECRET_NAME

TOKEN = "{token}"
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~\[\]-]+", re.A)
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def parse_cookies(header: str, *, strict: bool = False) -> list[tuple[str, str]]:
    """The names and values in order. A name may repeat, as it does for cookies of different paths.

    `strict` is for what a user wrote: a part with no name or no `=` raises a `ValueError` that does not quote it.
    """
    header = header.strip()
    if header.lower().startswith("cookie:"):
        header = header[len("cookie:") :]
    parts = [part.strip().partition("=") for part in header.split(";") if part.strip()]
    if strict and not all(name and sign for name, sign, _ in parts):
        raise ValueError('write a header such as "a=1; b=2"')
    return [(name.strip(), value.strip()) for name, _, value in parts if name]


@dataclass(eq=False)
class TokenField:
    """Equal to another with the same arguments, so that a rule file that is read again has the same login."""

    field: Field

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TokenField) and _arguments(self.field) == _arguments(other.field)


def _arguments(value: object) -> object:
    if isinstance(value, Field):
        return type(value), {name: _arguments(inner) for name, inner in vars(value).items()}
    return list(map(_arguments, value)) if isinstance(value, list | tuple) else value


class Login:
    """How a spider logs in: with cookies, by posting a form or JSON, or by actions in a browser.

    Give at least one of the four. `cookies` are set first, and can go with any one of the others. The crawl logs in
    again when the session expires. No error or repr shows a value, since any may be a secret.

    Args:
        url: The login page, as a whole http or https URL.
        cookies: Cookies to set, as a dict or as the text of a `Cookie` header.
        form: The values to fill into the page's form, by the names of its inputs.
        json: Data to post to `url` as a JSON body.
        actions: What to do on the page in a browser, such as `Fill` and `Click`.
        token: The field that reads a token from the last reply. It is then sent with each request to `url`'s origin.
        headers: The headers that carry the token, with `{token}` in its place. By default, `Authorization: Bearer`.
        expect: A string, or several, that the last page must hold for the login to count.
        reject: A string, or several, that the last page must not hold.
        expired: A string, or several, any of which in a page or reply means that the session has expired.

    Example:
        ```python
        from scrapy_beans import BeanSpider, Json, Login


        class Shop(BeanSpider):
            name = "shop"
            login = Login("https://shop.example/login", form={"user": "ann", "password": "secret"}, expect="Log out")


        class Api(BeanSpider):
            name = "api"
            login = Login("https://api.example/token", json={"key": "secret"}, token=Json("$.token"))
        ```
    """

    def __init__(
        self,
        url: str,
        *,
        cookies: Mapping[str, str] | str | None = None,
        form: Mapping[str, str] | None = None,
        json: Mapping[str, Any] | None = None,
        actions: Sequence[Action] | None = None,
        token: Field | None = None,
        headers: Mapping[str, str] | None = None,
        expect: str | Sequence[str] = (),
        reject: str | Sequence[str] = (),
        expired: str | Sequence[str] = (),
    ) -> None:
        self.url = _web_url(url)
        ways = [name for name, given in (("form", form), ("json", json), ("actions", actions)) if given is not None]
        if cookies is None and not ways:
            raise DeclarationError(f"{self!r} needs cookies=, form=, json= or actions=.")
        if len(ways) > 1:
            raise DeclarationError(f"{self!r} has both {ways[0]}= and {ways[1]}=. Keep one, or list two logins.")
        self.cookies = {} if cookies is None else self._cookies(cookies)
        self.form = {} if form is None else self._texts_by_name("form", form)
        self.browser = None if actions is None else self._browser(actions)
        self.json = None if json is None else self._json(json)
        self.token = None if token is None else self._token(token)
        self.headers = self._headers(headers)
        self.expect = self._texts("expect", expect)
        self.reject = self._texts("reject", reject)
        self.expired = self._texts("expired", expired)

    def __repr__(self) -> str:
        return f"Login({bare_url(self.url)!r})"

    @property
    def is_renewable(self) -> bool:
        """False with only cookies, which would be the same the second time."""
        return bool(self.form or self.browser or self.token) or self.json is not None

    def _json(self, given: object) -> dict[str, Any]:
        if not isinstance(given, Mapping):
            raise DeclarationError(f'{self!r}: json= should be a dict, such as {{"user": ..., "password": ...}}.')
        if unset := [name for name, value in given.items() if value is None and SECRET_NAME.fullmatch(str(name))]:
            raise DeclarationError(f"{self!r}: json[{unset[0]!r}] is None. Give it a value.")
        try:
            return dict(json_module.loads(json_module.dumps(dict(given), allow_nan=False)))
        except (TypeError, ValueError):
            raise DeclarationError(
                f"{self!r}: json= can hold only strings, numbers, booleans, None, lists and dicts."
            ) from None

    def _token(self, given: object) -> TokenField:
        if not isinstance(given, Field):
            raise DeclarationError(
                f'{self!r}: token= should be the field that reads it from the reply, such as Json("$.token"). '
                "A token that you already have goes in a bean's headers=."
            )
        return TokenField(given)

    def _headers(self, given: Mapping[str, str] | None) -> dict[str, str]:
        if given is None:
            return {"Authorization": f"Bearer {TOKEN}"} if self.token else {}
        headers = self._texts_by_name("headers", given)
        if not self.token:
            raise DeclarationError(f"{self!r}: headers= says how the token is sent, so it needs token=.")
        if not any(TOKEN in value for value in headers.values()):
            raise DeclarationError(f'{self!r}: no value of headers= has {TOKEN}. Write one such as "Token {TOKEN}".')
        for name, value in headers.items():
            if not HEADER_NAME.fullmatch(name) or CONTROL_CHARACTER.search(value):
                raise DeclarationError(
                    f"{self!r}: in headers=, give names with no spaces or colon, and values with no line break."
                )
        return headers

    def _cookies(self, given: Mapping[str, str] | str) -> dict[str, str]:
        if isinstance(given, str):
            try:
                pairs = parse_cookies(given, strict=True)
            except ValueError as error:
                raise DeclarationError(f"{self!r}: for cookies=, pass a dict or {error}.") from None
            given = dict(pairs)
            if repeated := [name for name, value in pairs if value != given[name]]:
                raise DeclarationError(
                    f"{self!r}: cookies= has two values for {repeated[0]!r}, and the cookie jar can hold only one. "
                    'Keep one, or send both with a bean\'s headers={"Cookie": ...}.'
                )
        cookies = self._texts_by_name("cookies", given)
        if any(not name or "=" in name or set(name + value) & set(";\r\n\0") for name, value in cookies.items()):
            raise DeclarationError(f'{self!r}: a cookie needs a name without "=", and can hold no ";" or line break.')
        return cookies

    def _texts_by_name(self, option: str, given: object) -> dict[str, str]:
        if not isinstance(given, Mapping) or not given or not all(isinstance(name, str) for name in given):
            raise DeclarationError(f"{self!r}: {option}= should be a dict of strings, and not empty.")
        for name, value in given.items():
            if not isinstance(value, str):
                seen = "None" if value is None else f"of type {type(value).__name__}"
                raise DeclarationError(f"{self!r}: {option}[{name!r}] is {seen}. Give it a string.")
        return dict(given)

    def _browser(self, actions: Sequence[Action]) -> Browser:
        if not isinstance(actions, list | tuple) or not actions or not all(isinstance(a, Action) for a in actions):
            raise DeclarationError(f"{self!r}: actions= should be a list such as [Fill(...), Click(...)].")
        return Browser(actions=tuple(actions))

    def _texts(self, option: str, given: str | Sequence[str]) -> tuple[str, ...]:
        texts = tuple(given) if isinstance(given, list | tuple) else (given,)
        if not all(isinstance(text, str) and text.strip() for text in texts):
            raise DeclarationError(f"{self!r}: {option}= should be a string that is not blank, or a list of them.")
        return tuple(map(str, texts))


def logins_of(spider: object) -> tuple[Login, ...]:
    """What the spider's `login` declares. A `login` of the spider's own, such as a method, declares nothing."""
    given = getattr(spider, "login", None)
    listed = tuple(given) if isinstance(given, list | tuple) else (given,)
    logins = tuple(each for each in listed if isinstance(each, Login))
    if isinstance(given, Mapping) or 0 < len(logins) < len(listed):
        raise DeclarationError(f"{type(spider).__name__}.login should be a Login(...), or a list of them.")
    if isinstance(given, str) and isinstance(getattr(type(spider), "login", None), Login | list | tuple):
        raise DeclarationError(f"The argument login= hides {type(spider).__name__}.login. Give it another name.")
    return logins


def bare_url(url: str) -> str:
    """Without the parts that may hold a password or a token."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _web_url(url: str) -> str:
    try:
        parts = urlsplit(url if isinstance(url, str) else "")
        if parts.scheme in ("http", "https") and parts.hostname:
            return url
    except ValueError:
        pass
    raise DeclarationError('A Login needs a whole http or https URL, such as "https://shop.example/login".')
