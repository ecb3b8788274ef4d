"""Finding the login form, and sending it as a browser would."""

import re
from collections.abc import Iterator, Mapping
from secrets import token_hex
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from parsel import Selector

from scrapy_beans.beans.login import bare_url
from scrapy_beans.errors import ReadError
from scrapy_beans.extraction import Page
from scrapy_beans.routing.charsets import codec_of
from scrapy_beans.routing.same_site import may_receive, origin_of

_CONTROLS = "//input | //select | //textarea | //button"
_NOT_DATA = ("submit", "image", "button", "reset", "file")


class FormPost(NamedTuple):
    url: str
    headers: dict[str, str]
    body: bytes


class LoginForm:
    def __init__(self, element: Selector, controls: list[Selector]) -> None:
        self.attributes = element.attrib
        self._controls = [each for each in controls if self._owns(element, each)]
        self.names = [name for each in self._controls if (name := each.attrib.get("name"))]
        self.passwords = [each.attrib.get("name") for each in self._controls if _kind(each) == "password"]

    def mismatch(self, given: Mapping[str, str]) -> tuple[int, ...]:
        """A sort key that is lowest for the login form. A sign-up form may have the same fields, but also more."""
        empty = [
            each
            for each in self._controls
            if _kind(each) not in ("hidden", "checkbox", *_NOT_DATA) and each.attrib.get("name") not in given
        ]
        is_for_new = any(each.attrib.get("autocomplete") == "new-password" for each in self._controls)
        spare_passwords = sum(name not in given for name in self.passwords)
        return len(given.keys() - self.names), not self.passwords, spare_passwords, is_for_new, len(empty)

    def button(self, given: Mapping[str, str]) -> Mapping[str, str]:
        """The attributes of the button that is named, or else of the one that Enter presses."""
        buttons = [each.attrib for each in self._controls if _kind(each) in ("submit", "image")]
        named = [each for each in buttons if given.get(each.get("name", "")) == each.get("value", "")]
        return next(iter(named or buttons), {})

    def values(self, given: Mapping[str, str]) -> list[tuple[str, str]]:
        pairs = [
            (name, value)
            for each in self._controls
            if (name := each.attrib.get("name")) and name not in given
            for value in _values(each)
        ]
        button = self.button(given)
        if (name := button.get("name")) and name not in given:
            is_image = button.get("type", "").lower() == "image"
            pairs += [(f"{name}.x", "0"), (f"{name}.y", "0")] if is_image else [(name, button.get("value", ""))]
        return [*pairs, *given.items()]

    @staticmethod
    def _owns(form: Selector, control: Selector) -> bool:
        if "form" in control.attrib:
            return control.attrib["form"] == form.attrib.get("id")
        return form.root in control.root.iterancestors("form")


def fill_in(page: Page, given: Mapping[str, str]) -> FormPost:
    """Always a post, whatever the form's method: a password in a URL would be logged."""
    form = _login_form(page, given)
    button = form.button(given)
    action = button.get("formaction", form.attributes.get("action", "")).strip()
    url = (page._link(action) if action else page.url) or ""
    source, target = urlsplit(bare_url(page.url)), urlsplit(url)
    if target.scheme not in ("https", source.scheme):
        raise ReadError(
            f"the form at {source.geturl()} is sent by a script, or from https to http", "Log in with actions=."
        )
    if not urlsplit(action).netloc and not may_receive(page.url, url):
        raise ReadError(
            f"the <base> of {source.geturl()} would take the password to {origin_of(url)}", "Log in with actions=."
        )
    codec = _codec(page, form)
    pairs = [(_encode(name, codec), _encode(value, codec)) for name, value in form.values(given)]
    if button.get("formenctype", form.attributes.get("enctype", "")).lower() == "multipart/form-data":
        kind, body = _multipart(pairs)
    else:
        kind, body = "application/x-www-form-urlencoded", urlencode(pairs).encode()
    origin = f"{source.scheme}://{source.netloc}"
    is_same = (target.scheme, target.netloc) == (source.scheme, source.netloc)
    referer = source._replace(query=urlsplit(page.url).query).geturl() if is_same else f"{origin}/"
    return FormPost(url, {"Content-Type": kind, "Origin": origin, "Referer": referer}, body)


def has_login_form(page: Page, given: Mapping[str, str]) -> bool:
    try:
        _login_form(page, given)
    except ReadError:
        return False
    return True


def asks_for_password(page: Page, given: Mapping[str, str]) -> bool:
    """After a post, only a password field that was filled in counts: a form to change the password does not."""
    fields = [each for each in _parse(page).xpath("//input") if _kind(each) == "password"]
    return any(not given or each.attrib.get("name") in given for each in fields)


def _parse(page: Page) -> Selector:
    # The tag keeps parsel from taking the text for JSON.
    return Selector(text=page.text if "<" in page.text[:1024] else f"<html>{page.text}", type="html")


def _login_form(page: Page, given: Mapping[str, str]) -> LoginForm:
    document = _parse(page)
    controls = [each for each in document.xpath(_CONTROLS) if not each.xpath("ancestor::fieldset[@disabled]")]
    forms = [LoginForm(element, controls) for element in document.xpath("//form")]
    best = min(forms, key=lambda form: form.mismatch(given), default=None)
    if best is None:
        raise ReadError(f"{bare_url(page.url)} has no form", "If a script makes it, log in with actions=.")
    if given.keys().isdisjoint(best.passwords or best.names):
        seen = "; ".join(", ".join(form.names) or "none" for form in forms)
        raise ReadError(
            f"no form at {bare_url(page.url)} takes {', '.join(given)}", f"Its forms have these fields: {seen}."
        )
    return best


def _kind(control: Selector) -> str:
    usual = {"input": "text", "button": "submit"}.get(control.root.tag)
    return control.attrib.get("type", usual).lower() if usual else str(control.root.tag)


def _values(control: Selector) -> Iterator[str]:
    kind, attributes = _kind(control), control.attrib
    if "disabled" in attributes or kind in _NOT_DATA:
        return
    if kind == "select":
        options = control.xpath(".//option[not(@disabled)]")
        chosen = [each for each in options if "selected" in each.attrib]
        for option in chosen if "multiple" in attributes else chosen[-1:] or options[:1]:
            yield option.attrib.get("value", option.xpath("normalize-space()").get(""))
    elif kind == "textarea":
        yield control.xpath("string()").get("").removeprefix("\n")
    elif kind not in ("checkbox", "radio"):
        yield attributes.get("value", "")
    elif "checked" in attributes:
        yield attributes.get("value", "on")


def _codec(page: Page, form: LoginForm) -> str:
    for label in form.attributes.get("accept-charset", "").replace(",", " ").split():
        if codec := codec_of(label):
            return "utf-8" if codec.startswith("utf-16") else codec
    return page._url_encoding or "utf-8"


def _encode(text: str, codec: str) -> bytes:
    return re.sub(r"\r\n?|\n", "\r\n", text).encode(codec, "xmlcharrefreplace")


def _multipart(pairs: list[tuple[bytes, bytes]]) -> tuple[str, bytes]:
    boundary = token_hex(16).encode()
    part = b'--%b\r\nContent-Disposition: form-data; name="%b"\r\n\r\n%b\r\n'
    parts = [part % (boundary, name.replace(b'"', b"%22").replace(b"\r\n", b"%0D%0A"), value) for name, value in pairs]
    return f"multipart/form-data; boundary={boundary.decode()}", b"".join(parts) + b"--%b--\r\n" % boundary
