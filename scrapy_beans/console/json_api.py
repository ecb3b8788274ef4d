"""The API's JSON, in both directions."""

import json
from typing import Any, TypeVar

from aiohttp import web

from scrapy_beans.pipelines.data import json_data
from scrapy_beans.secrets import hide_credentials

T = TypeVar("T")

LARGEST_EXACT = 2**53 - 1
_KINDS: dict[type, str] = {str: "text", list: "a list"}


class ApiError(Exception):
    def __init__(self, status: int, text: str, line: int | None = None) -> None:
        super().__init__(text)
        self.status, self.line = status, line


def answer(data: object, status: int = 200) -> web.Response:
    return web.json_response(_shown(json_data(data)), status=status)


async def read_body(request: web.Request) -> dict[str, Any]:
    try:
        body = json.loads(await request.read())
    except (ValueError, RecursionError) as error:
        raise ApiError(400, f"The body is not JSON: {error}.") from None
    if not isinstance(body, dict):
        raise ApiError(400, "The body must be a JSON object.")
    return body


def member(body: dict[str, Any], name: str, kind: type[T]) -> T:
    value = body.get(name)
    if not isinstance(value, kind):
        raise ApiError(400, f'The body needs "{name}", as {_KINDS[kind]}.')
    if isinstance(value, str) and any("\ud800" <= character <= "\udfff" for character in value):
        raise ApiError(400, f'"{name}" holds half of a Unicode character. Remove it.')
    return value


def _shown(data: Any) -> Any:
    if isinstance(data, str):
        return hide_credentials(data)
    if isinstance(data, dict):
        return {name: _shown(value) for name, value in data.items()}
    if isinstance(data, list):
        return [_shown(value) for value in data]
    # A browser would read it as a nearby number.
    return str(data) if isinstance(data, int) and abs(data) > LARGEST_EXACT else data
