"""Telling the login form from a page's other forms, and where its password may go."""

from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import urlsplit

from scrapy_beans.beans.login import bare_url
from scrapy_beans.errors import ReadError
from scrapy_beans.parsing.forms import NOT_DATA, SUBMITS, Form, kind_of
from scrapy_beans.parsing.page import FetchRequest, Page
from scrapy_beans.routing.same_site import may_receive, origin_of


def fill_in(page: Page, given: Mapping[str, str]) -> FetchRequest:
    """Always a post, whatever the form's method: a password in a URL would be logged."""
    form = _login_form(page, given)
    # Enter presses the first button. Scripts often keep it disabled until the fields are filled in.
    button = form.button(given) or next((each for each in form.controls if kind_of(each) in SUBMITS), None)
    action = form.attribute("action", button).partition("#")[0]
    url = (page._link(action) if action else page.url) or ""
    source, target = urlsplit(bare_url(page.url)), urlsplit(url)
    if target.scheme not in ("https", source.scheme):
        raise ReadError(
            f"the form at {source.geturl()} is sent by a script, or from https to http", "Log in with `actions`."
        )
    if not urlsplit(action).netloc and not may_receive(page.url, url):
        raise ReadError(
            f"the <base> of {source.geturl()} would take the password to {origin_of(url)}", "Log in with `actions`."
        )
    post = form.request(given, button, "POST")
    origin = f"{source.scheme}://{source.netloc}"
    is_same = (target.scheme, target.netloc) == (source.scheme, source.netloc)
    referer = source._replace(query=urlsplit(page.url).query).geturl() if is_same else f"{origin}/"
    return replace(post, headers={**post.headers, "Origin": origin, "Referer": referer})


def has_login_form(page: Page, given: Mapping[str, str]) -> bool:
    try:
        _login_form(page, given)
    except ReadError:
        return False
    return True


def asks_for_password(page: Page, given: Mapping[str, str]) -> bool:
    """After a post, only a password field that was filled in counts: a form to change the password does not."""
    fields = [each for each in page._document.root.css("input") if kind_of(each) == "password"]
    return any(not given or each.attrs.sget("name") in given for each in fields)


def _login_form(page: Page, given: Mapping[str, str]) -> Form:
    forms = [Form(page, element) for element in page._document.root.css("form")]
    best = min(forms, key=lambda form: _mismatch(form, given), default=None)
    if best is None:
        raise ReadError(f"{bare_url(page.url)} has no form", "If a script makes it, log in with `actions`.")
    if given.keys().isdisjoint(_passwords(best) or _names(best)):
        seen = "; ".join(", ".join(_names(form)) or "none" for form in forms)
        raise ReadError(
            f"no form at {bare_url(page.url)} takes {', '.join(given)}", f"Its forms have these fields: {seen}."
        )
    return best


def _mismatch(form: Form, given: Mapping[str, str]) -> tuple[int, ...]:
    """A sort key that is lowest for the login form. A sign-up form may have the same fields, but also more."""
    typed = [each for each in form.controls if kind_of(each) not in ("hidden", "checkbox", *NOT_DATA)]
    empty = sum(each.attrs.sget("name") not in given for each in typed)
    is_for_new = any(each.attrs.sget("autocomplete") == "new-password" for each in form.controls)
    passwords = _passwords(form)
    spare_passwords = sum(name not in given for name in passwords)
    return len(given.keys() - _names(form)), not passwords, spare_passwords, is_for_new, empty


def _names(form: Form) -> list[str]:
    return [name for each in form.controls if (name := each.attrs.sget("name"))]


def _passwords(form: Form) -> list[str]:
    return [each.attrs.sget("name") for each in form.controls if kind_of(each) == "password"]
