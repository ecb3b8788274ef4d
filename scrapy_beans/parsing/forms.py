"""An HTML form, and the request that a browser would make of it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from itertools import dropwhile, islice, takewhile
from urllib.parse import urlencode, urlsplit

from selectolax.lexbor import LexborNode

from scrapy_beans.errors import ReadError
from scrapy_beans.parsing.page import FetchRequest, Page
from scrapy_beans.routing.charsets import codec_of

_CONTROLS = "input, select, textarea, button"
SUBMITS = ("submit", "image")
NOT_DATA = (*SUBMITS, "button", "reset", "file")
_TABLE_PARTS = ("table", "tbody", "thead", "tfoot", "tr")


class Form:
    """A `<form>` element of a page. `controls` are those that belong to it, and `enabled` those that may be used."""

    def __init__(self, page: Page, element: LexborNode) -> None:
        self._page, self._element = page, element
        inside = {each.mem_id for each in _controls_inside(element)}
        root, own_id = page._document.root, element.attrs.sget("id", None)
        self.controls = [
            each
            for each in root.css(_CONTROLS)
            if (each.attrs.sget("form") == own_id if "form" in each.attrs else each.mem_id in inside)
        ]
        disabled = {each.mem_id for each in root.css(f"fieldset[disabled] :is({_CONTROLS})")}
        self.enabled = [each for each in self.controls if "disabled" not in each.attrs and each.mem_id not in disabled]

    def button(self, given: Mapping[str, str]) -> LexborNode | None:
        """The button that `given` names, if any."""
        named = [each for each in self.enabled if kind_of(each) in SUBMITS and _name(each) in given]
        exact = [each for each in named if each.attrs.sget("value") == given[_name(each)]]
        return next(iter(exact or named), None)

    def values(self, given: Mapping[str, str], button: LexborNode | None = None) -> list[tuple[str, str]]:
        """The controls' own values, with `given` in the place of those that it names."""
        named = [(name, each) for each in self.enabled if (name := _name(each)) and name not in given]
        pairs = [(name, value) for name, each in named for value in _values(each)]
        if button is not None and (name := _name(button)):
            if kind_of(button) == "image":
                given = {key: value for key, value in given.items() if key != name}
                pairs += [(f"{name}.x", "0"), (f"{name}.y", "0")]
            elif name not in given:
                pairs.append((name, button.attrs.sget("value")))
        return [*pairs, *given.items()]

    def request(
        self, given: Mapping[str, str], button: LexborNode | None = None, method: str | None = None
    ) -> FetchRequest:
        """What pressing `button`, or with none a script's `submit()`, would send. `method` overrides the form's."""
        action = self.attribute("action", button).partition("#")[0]
        if not (url := self._page._link(action) if action else self._page.url):
            raise ReadError(f"the form's action, {action[:80]!r}, is not an http or https URL")
        codec = self._codec()
        pairs = [(_encode(name, codec), _encode(value, codec)) for name, value in self.values(given, button)]
        if (method or self.attribute("method", button)).upper() != "POST":
            return FetchRequest(urlsplit(url)._replace(query=urlencode(pairs), fragment="").geturl())
        if self.attribute("enctype", button).lower() == "multipart/form-data":
            kind, body = _multipart(pairs)
        else:
            kind, body = "application/x-www-form-urlencoded", urlencode(pairs).encode()
        return FetchRequest(url, "POST", {"Content-Type": kind}, body)

    def attribute(self, name: str, button: LexborNode | None) -> str:
        """The form's `action`, `method` or `enctype`, unless the button has its own."""
        own = None if button is None else button.attrs.sget(f"form{name}", None)
        return (self._element.attrs.sget(name) if own is None else own).strip()

    def _codec(self) -> str:
        for label in self._element.attrs.sget("accept-charset").replace(",", " ").split():
            if codec := codec_of(label):
                return "utf-8" if codec.startswith("utf-16") else codec
        return self._page._url_encoding or "utf-8"


def kind_of(control: LexborNode) -> str:
    """The `type` of an input or a button, and the tag of any other control."""
    usual = {"input": "text", "button": "submit"}.get(control.tag or "")
    return (control.attrs.sget("type") or usual).lower() if usual else control.tag or ""


def _controls_inside(form: LexborNode) -> Iterable[LexborNode]:
    """The parser empties a form that stands between a table's rows. It owns their controls, up to the next form."""
    if form.parent is None or form.parent.tag not in _TABLE_PARTS:
        return form.css(_CONTROLS)
    from_form = dropwhile(lambda each: each.mem_id != form.mem_id, form.parent.css(f"form, {_CONTROLS}"))
    return takewhile(lambda each: each.tag != "form", islice(from_form, 1, None))


def _name(control: LexborNode) -> str:
    return control.attrs.sget("name")


def _values(control: LexborNode) -> Iterator[str]:
    kind, attributes = kind_of(control), control.attrs
    if kind == "select":
        options = control.css("option:not([disabled])")
        chosen = [each for each in options if "selected" in each.attrs]
        for option in chosen if "multiple" in attributes else chosen[-1:] or options[:1]:
            yield option.attrs.sget("value") if "value" in option.attrs else " ".join(option.text().split())
    elif kind == "textarea":
        yield control.text()
    elif kind in ("checkbox", "radio"):
        if "checked" in attributes:
            yield attributes.sget("value") if "value" in attributes else "on"
    elif kind not in NOT_DATA:
        yield attributes.sget("value")


def _encode(text: str, codec: str) -> bytes:
    return re.sub(r"\r\n?|\n", "\r\n", text).encode(codec, "xmlcharrefreplace")


def _multipart(pairs: list[tuple[bytes, bytes]]) -> tuple[str, bytes]:
    # Equal forms must give equal requests, or a duplicate would not be noticed.
    boundary = sha256(repr(pairs).encode()).hexdigest()[:32].encode()
    part = b'--%b\r\nContent-Disposition: form-data; name="%b"\r\n\r\n%b\r\n'
    parts = [part % (boundary, name.replace(b'"', b"%22").replace(b"\r\n", b"%0D%0A"), value) for name, value in pairs]
    return f"multipart/form-data; boundary={boundary.decode()}", b"".join(parts) + b"--%b--\r\n" % boundary
