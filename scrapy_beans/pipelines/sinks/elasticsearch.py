"""Items as Elasticsearch documents, in one index for each bean."""

import hashlib
import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar
from urllib.parse import unquote, urlsplit
from uuid import uuid4

from elasticsearch import ApiError, BadRequestError, Elasticsearch

from scrapy_beans.beans import Bean
from scrapy_beans.errors import SettingsError
from scrapy_beans.pipelines.sinks.documents import DocumentIds
from scrapy_beans.pipelines.sinks.index_mapping import additions, properties_of
from scrapy_beans.pipelines.sinks.sink import Record, Sink

logger = logging.getLogger(__name__)

_REQUEST_BYTES = 5 * 1024 * 1024
_MAX_ID_BYTES = 512
_TOO_LARGE = 413
_REFUSALS = frozenset({"document_parsing_exception", "mapper_parsing_exception", "strict_dynamic_mapping_exception"})

_Action = tuple[int, bytes]


class ElasticsearchSink(Sink):
    options: ClassVar[Mapping[str, Any]] = {"api_key": None, "ca_certs": None, "max_bytes": 100 * 1024 * 1024}

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        super().__init__(url, options)
        self._ids = DocumentIds(lambda: uuid4().hex)

    def open(self, beans: Mapping[str, type[Bean]]) -> None:
        if type(limit := self.options["max_bytes"]) is not int or limit < 1:
            raise SettingsError(f"max_bytes is {limit!r}. Give the server's http.max_content_length, in bytes.")
        if not hasattr(self, "_client"):
            self._client = self._connect()
        if not beans:
            self._client.info()
        for name, bean in beans.items():
            self._prepare(name, properties_of(bean))

    def write(self, batch: Sequence[Record]) -> dict[int, str]:
        # The server would make a deleted index again with types of its own guessing, or refuse for ever.
        for name, bean in {record.name: record.bean for record in batch}.items():
            if not self._client.indices.exists(index=name):
                logger.warning("The index %r was deleted during the crawl. It is made again.", name)
                self._prepare(name, properties_of(bean))
        limit = self.options["max_bytes"]
        actions = [(index, self._action(record)) for index, record in enumerate(batch)]
        # A server may hang up on a request that is too long, which would look like an outage without end.
        refused = {
            at: f"It takes {len(lines)} bytes; max_bytes is {limit}." for at, lines in actions if len(lines) > limit
        }
        for request in _requests([each for each in actions if each[0] not in refused], min(limit, _REQUEST_BYTES)):
            refused |= self._send(request)
        self._ids.forget(batch)
        return refused

    def close(self) -> None:
        if hasattr(self, "_client"):
            self._client.close()

    def _connect(self) -> Elasticsearch:
        url = urlsplit(self.url)
        if not url.hostname or url.query:
            raise SettingsError("The URL needs a host and takes no query, as in elasticsearch://localhost:9200.")
        scheme = "https" if url.scheme.endswith("+https") else "http"
        host = f"[{url.hostname}]" if ":" in url.hostname else url.hostname
        given = {name: self.options[name] for name in ("api_key", "ca_certs") if self.options[name]}
        if url.username is not None:
            given["basic_auth"] = unquote(url.username), unquote(url.password or "")
        address = f"{scheme}://{host}:{url.port or 9200}{url.path.rstrip('/')}"
        return Elasticsearch(address, request_timeout=60, max_retries=0, **given)

    def _prepare(self, name: str, properties: dict[str, Any]) -> None:
        indices = self._client.indices
        if not indices.exists(index=name):
            try:
                indices.create(index=name, mappings={"dynamic": False, "properties": properties})
            except BadRequestError as error:
                if error.error != "resource_already_exists_exception":
                    raise
        # An alias may stand for several.
        for index, found in indices.get_mapping(index=name).body.items():
            if added := additions(properties, found["mappings"].get("properties", {}), index):
                indices.put_mapping(index=index, properties=added)

    def _action(self, record: Record) -> bytes:
        identity = self._ids.of(record)
        raw = identity.encode(errors="surrogatepass")
        if not 0 < len(raw) <= _MAX_ID_BYTES or raw != identity.encode(errors="replace"):
            identity = f"sha256:{hashlib.sha256(raw).hexdigest()}"
        lines = {"index": {"_index": record.name, "_id": identity}}, record.data
        text = "".join(json.dumps(line, ensure_ascii=False, separators=(",", ":")) + "\n" for line in lines)
        # For a lone surrogate, Python's escape is also JSON's.
        return text.encode(errors="backslashreplace")

    def _send(self, actions: list[_Action]) -> dict[int, str]:
        try:
            body: Any = b"".join(lines for _, lines in actions)
            reply = self._client.bulk(operations=body)
        except ApiError as error:
            if error.status_code != _TOO_LARGE:
                raise
            if len(actions) == 1:
                return {actions[0][0]: f"The server answered 413: its {len(body)} bytes are too many."}
            half = len(actions) // 2
            return self._send(actions[:half]) | self._send(actions[half:])
        results = zip(actions, (item["index"] for item in reply["items"]), strict=True)
        return {index: _refusal(result) for (index, _), result in results if "error" in result}


def _requests(actions: list[_Action], limit: int) -> Iterator[list[_Action]]:
    request: list[_Action] = []
    size = 0
    for action in actions:
        if request and size + len(action[1]) > limit:
            yield request
            request, size = [], 0
        request.append(action)
        size += len(action[1])
    if request:
        yield request


def _refusal(result: Mapping[str, Any]) -> str:
    """Why an item was refused. Raises if the fault is not the item's: even a 400 may mean a closed index."""
    error = result["error"]
    reason = f"{error['type']}: {error.get('reason')}"
    if "caused_by" in error:
        reason += f" ({error['caused_by'].get('reason')})"
    bad_value = error["type"] == "illegal_argument_exception" and ("caused_by" in error or "field" in reason.lower())
    if result["status"] == 400 and (error["type"] in _REFUSALS or bad_value):
        return reason
    raise ConnectionError(f"Elasticsearch answered {result['status']} for an item. {reason}")
