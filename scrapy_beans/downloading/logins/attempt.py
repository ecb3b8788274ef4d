"""One login, from its first request to the check of its last page."""

from collections.abc import Mapping
from http.cookiejar import Cookie, DefaultCookiePolicy
from typing import Any
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.http.cookies import CookieJar
from scrapy.http.request import NO_CALLBACK
from scrapy.utils.url import url_is_from_any_domain

from scrapy_beans import meta, signals
from scrapy_beans.beans.login import Login, bare_url
from scrapy_beans.downloading.logins.forms import asks_for_password, fill_in
from scrapy_beans.errors import ReadError, describe
from scrapy_beans.extraction import Page
from scrapy_beans.routing.same_site import is_downgrade, may_receive, origin_of
from scrapy_beans.runtime.cookie_jars import scrapy_jar, set_policy
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.masking import given_to
from scrapy_beans.runtime.proxy_meta import pool_proxy_meta
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.secrets import Secrets

_HOME = "beans-home"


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


class LoginAttempt:
    def __init__(self, crawler: Crawler, login: Login) -> None:
        self._crawler, self._login = crawler, login

    async def run(self) -> None:
        """Raises a `ReadError` that says why the login failed, and holds no secret."""
        try:
            self._check_success(Page.of(await self._last_response()))
        except ReadError:
            raise
        except Exception as error:
            url, secrets = self._login.url, Secrets(value for _, value in given_to(self._login))
            raise ReadError(describe(error, lambda text: secrets.hide(text.replace(url, bare_url(url))))) from None

    async def _last_response(self) -> Response:
        login = self._login
        if (jar := scrapy_jar(self._crawler)) is None:
            raise ReadError("no session can be kept without Scrapy's CookiesMiddleware", "Turn it on again.")
        preset_cookies(jar, login.url, login.cookies)
        self._crawler.signals.send_catch_log(signals.hosts_learned, hosts=[urlsplit(login.url).hostname])
        response = await self._download(
            login.url, {meta.BROWSER: login.browser, meta.LOGIN_SUBMITS: True} if login.browser else {}
        )
        if not login.form:
            return response
        self._check_origin(response.url)
        post = fill_in(Page.of(response), login.form)
        if response.request and (agent := response.request.headers.get("User-Agent")):
            post.headers["User-Agent"] = agent.decode("latin-1")
        given: dict[str, Any] = {meta.LOGIN_SUBMITS: True}
        if response.request:
            # The post gets no second proxy, so it takes the one that is known to work.
            given |= pool_proxy_meta(response.request)
        return await self._download(post.url, given, method="POST", headers=post.headers, body=post.body)

    def _check_origin(self, url: str) -> None:
        """Refuse a form on another origin that a redirect led to, unless `allowed_domains` lists its host."""
        home, named = self._login.url, getattr(self._crawler.spider, "allowed_domains", None) or ()
        if not may_receive(home, url) and (is_downgrade(home, url) or not url_is_from_any_domain(url, named)):
            raise ReadError(
                f"it redirects to {bare_url(url)}, and the password is not sent to another origin",
                "If that address is to have it, give it as the URL, or list its host in allowed_domains.",
            )

    async def _download(self, url: str, given: dict[str, Any], **options: Any) -> Response:
        if EngineAdapter(self._crawler).closing:
            raise ReadError("the crawl is closing")
        # A cached reply would open no session, and the cache would keep the password.
        given = {**given, "allow_offsite": True, "dont_cache": True}
        request = Request(url, NO_CALLBACK, meta=given, dont_filter=True, **options)
        response = await CrawlState.of(self._crawler).limiter.download(request)
        if not 200 <= response.status < 300:
            raise ReadError(
                f"{bare_url(response.url)} answered with status {response.status}", "Check the URL and the credentials."
            )
        return response

    def _check_success(self, page: Page) -> None:
        login, place = self._login, bare_url(page.url)
        for text in login.reject:
            if text in page.text:
                raise ReadError(f"{place} contains {text!r}, which reject= forbids", "Check the credentials.")
        for text in login.expect:
            if text not in page.text:
                raise ReadError(f"{place} lacks {text!r}, which expect= asks for", "Check the credentials.")
        if not login.expect and asks_for_password(page, login.form):
            raise ReadError(
                f"{place} still asks for a password",
                "Check the credentials. If members see that form too, pass expect= with words that only they see.",
            )
