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
            if request.path == "/" and "token" in request.query:
                response: web.StreamResponse = _sign_in(access, request.query["token"])
            else:
                _check_token(access, request.cookies.get(_cookie(access), ""), _bearer(request))
                _check_body(request)
                response = await handler(request)
        except Exception as error:
            refusal = _refusal(error)
            response = answer({"error": str(refusal), "line": refusal.line}, refusal.status)
            if refusal.status == 401:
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


def _check_token(access: Access, *given: str) -> None:
    if not any(map(access.is_token, given)):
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


def _sign_in(access: Access, token: str) -> web.Response:
    _check_token(access, token)
    response = web.Response(status=303, headers={"Location": "/"})
    response.set_cookie(_cookie(access), token, httponly=True, samesite="Strict")
    return response


def _cookie(access: Access) -> str:
    """A browser shares a host's cookies between its ports, and each crawl has its own token."""
    return f"beans_console_{access.port}"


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
