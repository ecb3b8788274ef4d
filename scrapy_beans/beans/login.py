"""How a spider logs in, and the reading of a `Cookie` header that a user wrote."""

from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

from scrapy_beans.beans.browser import Action, Browser
from scrapy_beans.errors import DeclarationError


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


class Login:
    """How a spider logs in: with cookies, by posting a form, or by actions in a browser.

    Give at least one of the three. `cookies` are set first, and can go with either `form` or `actions`. No error or
    repr shows a value, since any may be a secret.

    Args:
        url: The login page, as a whole http or https URL.
        cookies: Cookies to set, as a dict or as the text of a `Cookie` header.
        form: The values to fill into the page's form, by the names of its inputs.
        actions: What to do on the page in a browser, such as `Fill` and `Click`.
        expect: A string, or several, that the last page must hold for the login to count.
        reject: A string, or several, that the last page must not hold.

    Example:
        ```python
        from scrapy_beans import BeanSpider, Login


        class Shop(BeanSpider):
            name = "shop"
            login = Login("https://shop.example/login", form={"user": "ann", "password": "secret"}, expect="Log out")
        ```
    """

    def __init__(
        self,
        url: str,
        *,
        cookies: Mapping[str, str] | str | None = None,
        form: Mapping[str, str] | None = None,
        actions: Sequence[Action] | None = None,
        expect: str | Sequence[str] = (),
        reject: str | Sequence[str] = (),
    ) -> None:
        self.url = _web_url(url)
        if cookies is None and form is None and actions is None:
            raise DeclarationError(f"{self!r} needs cookies=, form= or actions=.")
        if form is not None and actions is not None:
            raise DeclarationError(f"{self!r} has both form= and actions=. Keep one, or list two logins.")
        self.cookies = {} if cookies is None else self._cookies(cookies)
        self.form = {} if form is None else self._texts_by_name("form", form)
        self.browser = None if actions is None else self._browser(actions)
        self.expect = self._texts("expect", expect)
        self.reject = self._texts("reject", reject)

    def __repr__(self) -> str:
        return f"Login({bare_url(self.url)!r})"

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
