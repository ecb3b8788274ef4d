"""Items as Elasticsearch documents, in one index for each bean."""

import datetime as dt
import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from enum import Enum
from typing import Any, ClassVar
from urllib.parse import unquote, urlsplit
from uuid import uuid4

from elasticsearch import ApiError, AuthenticationException, AuthorizationException, BadRequestError, Elasticsearch

from scrapy_beans.beans import Bean
from scrapy_beans.beans.shapes import Kind, Shape
from scrapy_beans.errors import SettingsError
from scrapy_beans.sinks.documents import DocumentIds, exported_shapes
from scrapy_beans.sinks.sink import Record, Sink, is_blank

_UNSEARCHED = {"type": "object", "enabled": False}
# Lucene refuses a term over 32766 bytes, and a character may take four.
_KEYWORD = {"type": "keyword", "ignore_above": 8191}
_DATE = {"type": "date", "format": "strict_date_optional_time", "ignore_malformed": True}
_DOUBLE = {"type": "double", "ignore_malformed": True}
_SCALARS: list[tuple[type, dict[str, Any]]] = [
    (Enum, _KEYWORD),
    (bool, {"type": "boolean"}),
    (int, {"type": "long", "coerce": False, "ignore_malformed": True}),
    (float, _DOUBLE),
    (Decimal, _KEYWORD | {"fields": {"number": _DOUBLE}}),
    (dt.date, _DATE),
    (dt.time, _KEYWORD),
    (dt.timedelta, _KEYWORD),
    (str, {"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 256}}}),
]
_TEXTS = {"text", "keyword", "wildcard", "match_only_text", "search_as_you_type"}
# For each type that is asked for, those of an existing index that serve as well.
_FITTING = {
    "text": _TEXTS | {"semantic_text", "completion"},
    "keyword": _TEXTS,
    "boolean": _TEXTS | {"boolean"},
    "long": _TEXTS | {"long"},
    "double": _TEXTS | {"double"},
    "date": _TEXTS | {"date", "date_nanos"},
    "object": {"object", "nested"},
}


def properties_of(bean: type[Bean], within: tuple[type[Bean], ...] = ()) -> dict[str, Any]:
    return {name: _field(shape, (*within, bean)) for name, shape in exported_shapes(bean).items()}


def _field(shape: Shape, within: tuple[type[Bean], ...]) -> dict[str, Any]:
    if shape.kind is Kind.LIST:
        return _field(shape.element, within)
    if shape.kind is Kind.BEAN and shape.type not in within:
        return {"type": "object", "properties": properties_of(shape.type, within)}
    if shape.kind is Kind.SCALAR and isinstance(shape.type, type):
        return next((field for base, field in _SCALARS if issubclass(shape.type, base)), _UNSEARCHED)
    return _UNSEARCHED


def additions(wanted: Mapping[str, Any], existing: Mapping[str, Any], place: str) -> dict[str, Any]:
    """The properties that an index lacks. Raises if one that it has would round or refuse the bean's values."""
    added = {}
    for name, field in wanted.items():
        found = existing.get(name)
        if found is None:
            added[name] = field
            continue
        if field is _UNSEARCHED or found.get("enabled") is False:
            continue
        kind = found.get("type", "object")
        if kind not in _FITTING[field["type"]]:
            raise SettingsError(
                f"{place}.{name}: the index maps it as {kind}, but the bean needs {field['type']}. "
                "Reindex, rename the field, or write to another index."
            )
        if inner := additions(field.get("properties", {}), found.get("properties", {}), f"{place}.{name}"):
            added[name] = {"type": kind, "properties": inner}
    return added


logger = logging.getLogger(__name__)

_REQUEST_BYTES = 5 * 1024 * 1024
_MAX_ID_BYTES = 512
_CONFLICT, _TOO_LARGE = 409, 413
_OVERTAKEN = "Another writer changed the document after it was read."
_TRIES = 10
_REFUSALS = frozenset({"document_parsing_exception", "mapper_parsing_exception", "strict_dynamic_mapping_exception"})

_META, _META_VERSION = "scrapy_beans", 1

_Action = tuple[int, bytes]


@contextmanager
def _ending_on_lasting_faults() -> Iterator[None]:
    try:
        yield
    except (AuthenticationException, AuthorizationException) as error:
        if error.error == "cluster_block_exception":
            raise
        raise SettingsError(f"Elasticsearch refuses, and waiting would not help: {error}") from None


class ElasticsearchSink(Sink):
    options: ClassVar[Mapping[str, Any]] = {
        "api_key": None,
        "ca_certs": None,
        "max_bytes": 100 * 1024 * 1024,
        "merge": False,
    }

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        super().__init__(url, options)
        self._ids = DocumentIds(lambda: uuid4().hex)
        self._write_indexes: dict[str, str] = {}

    @_ending_on_lasting_faults()
    def open(self, beans: Mapping[str, type[Bean]]) -> None:
        if type(limit := self.options["max_bytes"]) is not int or limit < 1:
            raise SettingsError(f"max_bytes is {limit!r}. Give the server's http.max_content_length, in bytes.")
        if not hasattr(self, "_client"):
            self._client = self._connect()
        if not beans:
            self._client.info()
        for name, bean in beans.items():
            self._prepare(name, properties_of(bean))

    @_ending_on_lasting_faults()
    def write(self, batch: Sequence[Record]) -> dict[int, str]:
        # The server would make a deleted index again with types of its own guessing, or refuse for ever.
        for name, bean in {record.name: record.bean for record in batch}.items():
            if not self._client.indices.exists(index=name):
                logger.warning("The index %r was deleted during the crawl. It is made again.", name)
                self._prepare(name, properties_of(bean))
        refused: dict[int, str] = {}
        for part in _parts(batch, self._reads):
            refused |= self._write_part(part)
        self._ids.forget(batch)
        return refused

    @_ending_on_lasting_faults()
    def delete(self, batch: Sequence[Record]) -> dict[int, str]:
        existing = {name for name in {record.name for record in batch} if self._client.indices.exists(index=name)}
        actions = [
            (at, _lines({"delete": self._target(record)})) for at, record in enumerate(batch) if record.name in existing
        ]
        refused: dict[int, str] = {}
        for request in _requests(actions, min(self.options["max_bytes"], _REQUEST_BYTES)):
            refused |= self._send(request)
        if _OVERTAKEN in refused.values():
            raise ConnectionError(_OVERTAKEN)
        return refused

    def _reads(self, record: Record) -> bool:
        """Whether its write needs the stored document."""
        return record.key is not None and bool(record.failed or self.options["merge"])

    def _write_part(self, records: dict[int, Record]) -> dict[int, str]:
        """Write the records, and again those whose documents another worker changed in the meantime."""
        refused: dict[int, str] = {}
        for _ in range(_TRIES):
            reasons = self._write(records)
            records = {at: records[at] for at, why in reasons.items() if why is _OVERTAKEN}
            refused |= {at: why for at, why in reasons.items() if at not in records}
            if not records:
                return refused
        raise ConnectionError(_OVERTAKEN)

    def _write(self, records: dict[int, Record]) -> dict[int, str]:
        limit = self.options["max_bytes"]
        stored = self._stored({at: each for at, each in records.items() if self._reads(each)})
        actions = [(at, self._action(record, stored.get(at))) for at, record in records.items()]
        # A server may hang up on a request that is too long, which would look like an outage without end.
        refused = {
            at: f"It takes {len(lines)} bytes; max_bytes is {limit}." for at, lines in actions if len(lines) > limit
        }
        for request in _requests([each for each in actions if each[0] not in refused], min(limit, _REQUEST_BYTES)):
            refused |= self._send(request)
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
        behind = indices.get_mapping(index=name).body
        if len(behind) > 1:
            for index, found in indices.get_alias(name=name).body.items():
                if found["aliases"][name].get("is_write_index"):
                    self._write_indexes[name] = index
        for index, found in behind.items():
            meta = found["mappings"].get("_meta", {})
            if claim := self._claims.get(name):
                owner = claim.owner(name, meta.get(_META, {}).get("owner"))
                if _META not in meta:
                    indices.put_mapping(index=index, meta=meta | {_META: {"version": _META_VERSION, "owner": owner}})
            if added := additions(properties, found["mappings"].get("properties", {}), index):
                indices.put_mapping(index=index, properties=added)

    def _stored(self, records: dict[int, Record]) -> dict[int, Any]:
        """The stored document of each. A partial update would merge objects, not replace them."""
        if not records:
            return {}
        asked = [
            {"_index": self._write_indexes.get(each.name, each.name), "_id": self._id(each)}
            for each in records.values()
        ]
        found = self._client.mget(docs=asked)["docs"]
        for document in found:
            if "error" in document:
                raise _fault(document["error"], f"Elasticsearch cannot read a stored item. {document['error']}")
        return dict(zip(records, found, strict=True))

    def _id(self, record: Record) -> str:
        identity = self._ids.of(record)
        raw = identity.encode(errors="surrogatepass")
        if not 0 < len(raw) <= _MAX_ID_BYTES or raw != identity.encode(errors="replace"):
            identity = f"sha256:{hashlib.sha256(raw).hexdigest()}"
        return identity

    def _target(self, record: Record) -> dict[str, Any]:
        return {"_index": record.name, "_id": self._id(record)}

    def _action(self, record: Record, stored: Mapping[str, Any] | None) -> bytes:
        verb, data, target = "index", record.data, self._target(record)
        # If another worker has written since `stored` was read, the server answers 409.
        if stored is not None and stored["found"]:
            target |= {"if_seq_no": stored["_seq_no"], "if_primary_term": stored["_primary_term"]}
            data = data | {
                name: value
                for name, value in stored.get("_source", {}).items()
                if name in record.failed or (self.options["merge"] and is_blank(data.get(name)))
            }
        elif stored is not None:
            verb = "create"
        return _lines({verb: target}, data)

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
        results = zip(actions, (result for item in reply["items"] for result in item.values()), strict=True)
        return {index: _refusal(result) for (index, _), result in results if "error" in result}


def _lines(*lines: object) -> bytes:
    text = "".join(json.dumps(line, ensure_ascii=False, separators=(",", ":")) + "\n" for line in lines)
    # For a lone surrogate, Python's escape is also JSON's.
    return text.encode(errors="backslashreplace")


def _parts(batch: Sequence[Record], reads: Callable[[Record], bool]) -> list[dict[int, Record]]:
    """The records by index, in parts to write in turn. One that `reads` shares no part with another of its key."""
    parts: defaultdict[int, dict[int, Record]] = defaultdict(dict)
    last: dict[tuple[str, str | None], tuple[int, bool]] = {}
    for index, record in enumerate(batch):
        turn = 0
        if before := last.get((record.name, record.key)):
            turn = before[0] + (before[1] or reads(record))
        last[record.name, record.key] = turn, reads(record)
        parts[turn][index] = record
    return list(parts.values())


def _fault(error: Mapping[str, Any], reason: str) -> Exception:
    is_lasting = error["type"] in ("security_exception", "illegal_argument_exception")
    return SettingsError(reason) if is_lasting else ConnectionError(reason)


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
    if result["status"] == _CONFLICT:
        return _OVERTAKEN
    error = result["error"]
    reason = f"{error['type']}: {error.get('reason')}"
    if "caused_by" in error:
        reason += f" ({error['caused_by'].get('reason')})"
    bad_value = error["type"] == "illegal_argument_exception" and ("caused_by" in error or "field" in reason.lower())
    if result["status"] == 400 and (error["type"] in _REFUSALS or bad_value):
        return reason
    raise _fault(error, f"Elasticsearch answered {result['status']} for an item. {reason}")
