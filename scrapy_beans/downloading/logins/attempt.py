"""One login, from its first request to the check of its last page."""

import json
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from http.cookiejar import Cookie, DefaultCookiePolicy
from typing import Any
from urllib.parse import urlencode, urlsplit

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.http.cookies import CookieJar
from scrapy.http.request import NO_CALLBACK
from scrapy.utils.url import url_is_from_any_domain

from scrapy_beans import meta, signals
from scrapy_beans.beans import Bean
from scrapy_beans.beans.browser import Browser
from scrapy_beans.beans.login import CONTROL_CHARACTER, Login, bare_url
from scrapy_beans.downloading.logins.forms import asks_for_password, fill_in, has_login_form
from scrapy_beans.errors import DeclarationError, ExtractionError, ReadError, describe
from scrapy_beans.extraction import Page, extract, plan_of
from scrapy_beans.fields.response import Header
from scrapy_beans.parsing.headers import is_credential
from scrapy_beans.routing.same_site import is_downgrade, may_receive, origin_of
from scrapy_beans.runtime.cookie_jars import scrapy_jar, set_policy
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.masking import given_to
from scrapy_beans.runtime.proxy_meta import pool_proxy_meta
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.secrets import Secrets

_HOME = "beans-home"
# A page keeps no header that is named like a credential, so the token's is read under this name.
_PLAIN_HEADER = "Login-Value"


class _OwnOriginPolicy(DefaultCookiePolicy):
    """Python's jar would send a cookie with no domain to the subdomains and other ports of its host too."""

    def return_ok(self, cookie: Cookie, request: Any) -> bool:
        home = cookie.get_nonstandard_attr(_HOME)
        return (not home or may_receive(home, request.get_full_url())) and super().return_ok(cookie, request)


def preset_cookies(jar: CookieJar, url: str, cookies: Mapping[str, str]) -> None:
    """Put the cookies in the jar for every path of the URL's origin. For an https URL they never go over http."""
    if not cookies:
        return
    set_policy(jar, _OwnOriginPolicy())
    request = Request(url)
    parts = urlsplit(request.url)
    attributes = f"Path=/; {_HOME}={origin_of(request.url)}" + "; Secure" * (parts.scheme == "https")
    lines = [f"{name}={value}; {attributes}" for name, value in cookies.items()]
    for cookie in jar.make_cookies(Response(request.url, headers={"Set-Cookie": lines}), request):
        jar.set_cookie(cookie)


def needs_cookies(login: Login) -> bool:
    return bool(login.cookies or login.browser or not login.token)


def token_bean(login: Login) -> type[Bean] | None:
    """A bean whose one field is the login's `token`. Raises `DeclarationError` if that field cannot serve."""
    if login.token is None:
        return None
    field = login.token.field
    if isinstance(field, Header) and is_credential(str(field.name)):
        field = copy(field)
        field.name = _PLAIN_HEADER
    try:
        bean: type[Bean] = type("Login", (Bean,), {"__annotations__": {"token": str}, "token": field})
        plan = plan_of(bean)
    except DeclarationError as error:
        raise DeclarationError(f"{login!r}: {str(error).removeprefix('Login.')}") from None
    if plan.ajax_urls or plan.downloads:
        raise DeclarationError(f"{login!r}: its token is read from the login's own reply, and can download nothing.")
    return bean


class LoginAttempt:
    def __init__(self, crawler: Crawler, login: Login, *, is_renewal: bool = False) -> None:
        self._crawler, self._login, self._is_renewal = crawler, login, is_renewal
        self.token: str | None = None
        """None if the login has no `token`, or if the session was still good and the page gave no new one."""
        self.form_url: str | None = None
        """Where the form was, after any redirects."""
        self.landing_url = login.url
        """Where the login ended."""
        self.origins: set[str] = set()
        """Those that the login went through."""
        self._was_logged_in = False

    async def run(self) -> None:
        """Raises a `ReadError` that says why the login failed, and holds no secret."""
        try:
            response = await self._last_response()
            self.landing_url = response.url
            self._check_success(Page.of(response))
            self._read_token(response)
        except ReadError:
            raise
        except Exception as error:
            url, secrets = self._login.url, Secrets(value for _, value in given_to(self._login))
            raise ReadError(describe(error, lambda text: secrets.hide(text.replace(url, bare_url(url))))) from None

    async def _last_response(self) -> Response:
        login = self._login
        if (jar := scrapy_jar(self._crawler)) is not None:
            # The site may have given a cookie a newer value.
            kept = {cookie.name for cookie in jar} if self._is_renewal else set()
            preset_cookies(jar, login.url, {name: value for name, value in login.cookies.items() if name not in kept})
        elif needs_cookies(login):
            raise ReadError("no session can be kept without Scrapy's CookiesMiddleware", "Turn it on again.")
        self._crawler.signals.send_catch_log(signals.hosts_learned, hosts=[urlsplit(login.url).hostname])
        if login.json is not None:
            return await self._post_directly("application/json", json.dumps(login.json))
        if login.browser:
            if self._is_renewal:
                response = await self._download(login.url, {meta.BROWSER: Browser()})
                if self._is_logged_in(Page.of(response)):
                    return response
            return await self._download(login.url, {meta.BROWSER: login.browser, meta.LOGIN_SUBMITS: True})
        return await (self._submit_form() if login.form else self._download(login.url, {}))

    async def _submit_form(self) -> Response:
        login = self._login
        response = await self._download(login.url, {}, any_status=bool(login.token))
        page = Page.of(response)
        if not has_login_form(page, login.form):
            if response.status < 300 and self._is_logged_in(page):
                return response
            if login.token and not asks_for_password(page, {}):
                # An endpoint such as OAuth's takes a form's encoding, and has no page.
                return await self._post_directly("application/x-www-form-urlencoded", urlencode(login.form))
        self._check_origin(response.url)
        post = fill_in(page, login.form)
        self.form_url, headers = response.url, dict(post.headers)
        given: dict[str, Any] = {meta.LOGIN_SUBMITS: True}
        if response.request:
            if agent := response.request.headers.get("User-Agent"):
                headers["User-Agent"] = agent.decode("latin-1")
            # The post gets no second proxy, so it takes the one that is known to work.
            given |= pool_proxy_meta(response.request)
        return await self._download(post.url, given, method="POST", headers=headers, body=post.body)

    async def _post_directly(self, kind: str, body: str) -> Response:
        # With Scrapy's usual Accept, some APIs answer with a web page.
        headers = {"Content-Type": kind, "Accept": "application/json, */*;q=0.1"}
        given = {meta.LOGIN_SUBMITS: True}
        return await self._download(self._login.url, given, method="POST", headers=headers, body=body)

    def _is_logged_in(self, page: Page) -> bool:
        """Whether the site shows a member's page in place of its form, since the session is good."""
        login = self._login
        if login.expect:
            is_members = all(text in page.text for text in login.expect)
        else:
            is_members = self._is_renewal and urlsplit(page.url).path.strip("/") != urlsplit(login.url).path.strip("/")
        self._was_logged_in = is_members and not asks_for_password(page, login.form)
        return self._was_logged_in

    def _check_origin(self, url: str) -> None:
        """Refuse a form on another origin that a redirect led to, unless `allowed_domains` lists its host."""
        home, named = self._login.url, getattr(self._crawler.spider, "allowed_domains", None) or ()
        if not may_receive(home, url) and (is_downgrade(home, url) or not url_is_from_any_domain(url, named)):
            raise ReadError(
                f"it redirects to {bare_url(url)}, and the password is not sent to another origin",
                "If that address is to have it, give it as the URL, or list its host in allowed_domains.",
            )

    async def _download(self, url: str, given: dict[str, Any], any_status: bool = False, **options: Any) -> Response:
        if EngineAdapter(self._crawler).closing:
            raise ReadError("the crawl is closing")
        # A cached reply would open no session, and the cache would keep the password.
        given = {**given, "allow_offsite": True, "dont_cache": True}
        given[meta.LOGIN] = "renewal" if self._is_renewal else "first"
        request = Request(url, NO_CALLBACK, meta=given, dont_filter=True, **options)
        response = await CrawlState.of(self._crawler).limiter.download_at_once(request)
        self.origins |= {origin_of(url), origin_of(response.url)}
        if not (any_status or 200 <= response.status < 300):
            raise ReadError(
                f"{bare_url(response.url)} answered with status {response.status}", "Check the URL and the credentials."
            )
        return response

    def _check_success(self, page: Page) -> None:
        login, place = self._login, bare_url(page.url)
        for text in login.reject:
            if text in page.text:
                raise ReadError(f"{place} contains {text!r}, which `reject` forbids", "Check the credentials.")
        for text in login.expect:
            if text not in page.text:
                raise ReadError(f"{place} lacks {text!r}, which `expect` asks for", "Check the credentials.")
        if not (login.expect or login.token) and asks_for_password(page, login.form):
            raise ReadError(
                f"{place} still asks for a password",
                "Check the credentials. If members see that form too, give `expect` words that only they see.",
            )

    def _read_token(self, response: Response) -> None:
        """No message quotes the reply, which may hold the token in another place."""
        if (bean := token_bean(self._login)) is None:
            return
        if self._login.token and isinstance(field := self._login.token.field, Header):
            response.headers.setlist(_PLAIN_HEADER, response.headers.getlist(field.name))
        page, place = Page.of(response), bare_url(response.url)
        try:
            token = getattr(extract(bean, page), "token", None)
        except ExtractionError:
            token = None
        if token is None and self._is_renewal and self._was_logged_in:
            return
        if not isinstance(token, str) or not token.strip():
            raise ReadError(f"{place} gave no token", f"Check the credentials and the field.{_names_in(page)}")
        if CONTROL_CHARACTER.search(token := token.strip()):
            raise ReadError(f"the token from {place} has a line break, and cannot go in a header", "Check the field.")
        self.token = token


def _names_in(page: Page) -> str:
    with suppress(ValueError, RecursionError):
        if isinstance(data := json.loads(page.text), dict) and data:
            return f" The reply has these names: {', '.join(list(data)[:20])}."
    return ""
