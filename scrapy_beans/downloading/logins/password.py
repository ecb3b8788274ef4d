"""Keeping a login's password from being sent more often, or further, than was asked."""

from urllib.parse import urlsplit

from scrapy import Request

from scrapy_beans import meta
from scrapy_beans.beans.login import bare_url
from scrapy_beans.errors import ReadError
from scrapy_beans.routing.same_site import may_receive


def sends_password(request: Request) -> bool:
    """A redirect that turns the post into a GET has dropped the password."""
    return meta.LOGIN_SUBMITS in request.meta and (request.method == "POST" or meta.BROWSER in request.meta)


class PasswordRedirectMiddleware:
    """Scrapy follows a 307 or 308 with the same body, wherever it leads."""

    def process_request(self, request: Request) -> None:
        if not sends_password(request) or "redirect_urls" not in request.meta:
            return
        source, target = request.meta["redirect_urls"][-1], request.url
        if not may_receive(source, target) or urlsplit(source).hostname != urlsplit(target).hostname:
            raise ReadError(
                f"{bare_url(source)} redirects the post to {bare_url(target)}, and the password is not sent on to "
                "another host or port, or from https to http",
                "If that address is to have it, give its login page as the URL.",
            )
