"""Where the console listens, the token that opens it, and the checks that every request passes."""

import logging
import re
import secrets
import socket
import sys
from ipaddress import ip_address

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from scrapy.settings import BaseSettings

from scrapy_beans.config import ConsoleConfig
from scrapy_beans.console.json_api import ApiError, answer
from scrapy_beans.errors import BeansError, FrontierError, SettingsError, describe

_HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d+)?")


class Access:
    """Takes its port at once, so that one which is in use stops a crawl before it begins."""

    def __init__(self, settings: BaseSettings) -> None:
        self._config = config = ConsoleConfig.from_settings(settings)
        self.token = config.token or secrets.token_urlsafe(24)
        family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
        try:
            self.socket = socket.create_server((config.host, config.port or 0), family=family)
        except OSError as error:
            raise SettingsError(
                f"The console cannot listen on {config.host}, port {config.port}: {error.strerror}. "
                "Check BEANS_CONSOLE_HOST, or set another BEANS_CONSOLE_PORT; 0 picks a free one."
            ) from None
        address, self.port = self.socket.getsockname()[:2]
        self._address = ip_address(address)

    @property
    def url(self) -> str:
        host = "localhost" if self._address.is_unspecified else self._config.host
        return f"http://[{host}]:{self.port}/" if ":" in host else f"http://{host}:{self.port}/"

    def show_link(self) -> None:
        """Not through the log, which may be silenced, and is kept and shared."""
        token = "  (add your BEANS_CONSOLE_TOKEN)" if self._config.token else self.token
        print(f"Console: {self.url}?token={token}", file=sys.stderr, flush=True)

    def is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(errors="backslashreplace"), self.token.encode())

    def is_own_host(self, header: str) -> bool:
        """Another site can point a name of its own at this machine. The port may be a tunnel's."""
        if not (match := _HOST_HEADER.fullmatch(header.lower())):
            return False
        name, is_public = match[1] or match[2], not self._address.is_loopback
        try:
            return ip_address(name).is_loopback or is_public
        except ValueError:
            is_machine = is_public and name == socket.gethostname().lower()
            return is_machine or name in ("localhost", self._config.host.lower())


logger = logging.getLogger(__name__)

BODY_LIMIT = 1024 * 1024
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def guard(access: Access) -> Middleware:
    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            _check_source(access, request)
            # The page's files hold nothing of the crawl, and a browser cannot send a header for them.
            if request.match_info.route.name not in ("page", "static", "frame"):
                _check_token(access, _bearer(request))
            _check_body(request)
            response = await handler(request)
            if request.path == "/" and not access.is_token(request.query.get("token") or _bearer(request)):
                # A tab that is reloaded still gets the page, whose script has kept the token.
                response.set_status(401)
        except Exception as error:
            refusal = _refusal(error)
            response = answer({"error": str(refusal), "line": refusal.line}, refusal.status)
        if response.status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        for name, value in HEADERS.items():
            # The frame for a page's picture brings a policy of its own.
            response.headers.setdefault(name, value)
        return response

    return guarded


def _check_source(access: Access, request: web.Request) -> None:
    host = request.headers.get("Host", "")
    if not access.is_own_host(host):
        raise ApiError(403, f"The Host header does not name this console. Use {access.url}")
    if request.headers.get("Origin") not in (None, f"http://{host}", f"https://{host}"):
        raise ApiError(403, "Requests from the pages of another origin are refused.")


def _check_token(access: Access, given: str) -> None:
    if not access.is_token(given):
        raise ApiError(
            401,
            'The token is missing or wrong. Open the link shown at start-up, or send "Authorization: Bearer TOKEN".',
        )


def _check_body(request: web.Request) -> None:
    # No form of another site can send this type.
    if request.method not in ("GET", "HEAD") and request.content_type != "application/json":
        raise ApiError(415, 'Send "Content-Type: application/json".')
    if (request.content_length or 0) > BODY_LIMIT:
        raise ApiError(413, f"A body may have {BODY_LIMIT:,} bytes at most.")


def _bearer(request: web.Request) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _refusal(error: Exception) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if isinstance(error, web.HTTPException):
        return ApiError(error.status, f"{error.reason}.")
    if isinstance(error, BeansError):
        return ApiError(503 if isinstance(error, FrontierError) else 400, str(error), getattr(error, "line", None))
    if not isinstance(error, ConnectionError):
        logger.warning("The console could not answer a request.", exc_info=error)
    return ApiError(500, describe(error))
