"""What every request passes before its route, and every answer after."""

import logging

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from scrapy_beans.console.access import Access
from scrapy_beans.console.wire import ApiError, answer
from scrapy_beans.errors import BeansError, FrontierError, describe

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
            if request.match_info.route.name not in ("page", "static"):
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
        response.headers.update(HEADERS)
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
