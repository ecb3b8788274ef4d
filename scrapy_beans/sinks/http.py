"""One POST of JSON for each batch."""

import json
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import httpx
from scrapy.http import Response

from scrapy_beans.beans import Bean
from scrapy_beans.errors import Rejected, SettingsError
from scrapy_beans.runtime.retry_after import seconds_asked
from scrapy_beans.sinks.sink import Record, Sink, check_dict, check_timeout

_VERSION = 1
_REFUSALS = {400, 413, 422}
_HEADER_VALUE = re.compile(r"([!-~]+([ \t]+[!-~]+)*)?")
_QUOTED_CHARACTERS = 300


class HttpSink(Sink):
    options: ClassVar[Mapping[str, Any]] = {"headers": {}, "check": True, "timeout": 30.0, "spider": None}
    _client: httpx.Client | None = None
    _held_until = 0.0

    def open(self, beans: Mapping[str, type[Bean]]) -> None:
        check_timeout(self.options)
        check_dict(self.options, "headers")
        if self._client is not None:
            return
        url = httpx.URL(self.url)
        if not url.host:
            raise SettingsError("The URL names no host. Write it as https://host/path.")
        # httpx logs the URL of each request, password and all.
        self._endpoint = url.copy_with(userinfo=b"")
        self._client = httpx.Client(
            auth=(url.username, url.password) if url.userinfo else None,
            headers=self._headers(has_login=bool(url.userinfo)),
            timeout=self.options["timeout"],
            follow_redirects=False,
        )
        if self.options["check"]:
            try:
                self._check()
            except Rejected as error:
                raise SettingsError(
                    f'A batch of no records was sent as a check. {error} Accept it, or set "check" to False.'
                ) from None

    def write(self, batch: Sequence[Record]) -> Mapping[int, str]:
        return _refused(self._post(batch), len(batch))

    def close(self) -> None:
        if self._client is not None:
            self._client.close()

    def _check(self) -> None:
        try:
            self._post([])
        except ConnectionError:
            if not self._held_until:
                raise
            self._post([])

    def _wait_as_asked(self) -> None:
        """A long wait is left to the retries of an outage, which end at `outage_limit` or when the crawl stops."""
        left = self._held_until - time.monotonic()
        if left > self.options["timeout"]:
            raise ConnectionError(f"The endpoint's Retry-After asks for no request in the next {left:.0f} s.")
        if left > 0:
            time.sleep(left)

    def _headers(self, has_login: bool) -> httpx.Headers:
        headers = httpx.Headers({"Content-Type": "application/json", "User-Agent": "scrapy-beans"})
        for name, value in self.options["headers"].items():
            # The client's own complaint would quote the value, which is often a token.
            if not isinstance(value, str) or not _HEADER_VALUE.fullmatch(value):
                raise SettingsError(f"The header {name!r} must be one line of ASCII text with no space at its ends.")
            headers[name] = value
        if has_login and "Authorization" in headers:
            raise SettingsError("Both the URL and an Authorization header give credentials. Keep one.")
        return headers

    def _post(self, batch: Sequence[Record]) -> httpx.Response:
        assert self._client is not None
        records = [{"bean": record.name, "key": record.key, "data": record.data} for record in batch]
        body = {"version": _VERSION, "spider": self.options["spider"], "records": records}
        # A lone surrogate becomes the escape that JSON has for it.
        content = json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
        self._wait_as_asked()
        response = self._client.post(self._endpoint, content=content)
        if response.is_success:
            return response
        if seconds := seconds_asked(Response("", status=response.status_code, headers=response.headers.raw)):
            self._held_until = time.monotonic() + seconds
        answer = f"The endpoint answered {response.status_code}"
        if response.has_redirect_location:
            target = response.headers["Location"].partition("?")[0]
            raise ConnectionError(f"{answer}, a redirect to {target}. Redirects are not followed: give the final URL.")
        answer += f": {response.text[:_QUOTED_CHARACTERS].strip() or response.reason_phrase!r}."
        if response.status_code == httpx.codes.UNAUTHORIZED:
            raise SettingsError(f"{answer} Waiting would not help: check the password or the headers.")
        raise Rejected(answer) if response.status_code in _REFUSALS else ConnectionError(answer)


def _refused(response: httpx.Response, count: int) -> dict[int, str]:
    try:
        reply = response.json()
    except ValueError:
        return {}
    entries = reply.get("rejected") if isinstance(reply, dict) else None
    if not entries:
        return {}
    if isinstance(entries, list) and all(_names_a_record(entry, count) for entry in entries):
        return {entry["index"]: str(entry.get("reason") or "The endpoint gave no reason.") for entry in entries}
    raise ConnectionError(
        f'The endpoint answered "rejected": {json.dumps(entries)[:_QUOTED_CHARACTERS]}, which does not say which of '
        f'the {count} records it means. It must be a list like [{{"index": 0, "reason": "..."}}].'
    )


def _names_a_record(entry: object, count: int) -> bool:
    return isinstance(entry, dict) and type(entry.get("index")) is int and 0 <= entry["index"] < count
