"""Items as MongoDB documents, in one collection for each bean."""

import datetime as dt
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any, ClassVar
from urllib.parse import parse_qs

import bson
from bson.errors import InvalidDocument
from bson.raw_bson import RawBSONDocument
from pymongo import DeleteOne, MongoClient, ReplaceOne, ReturnDocument, UpdateOne
from pymongo.errors import BulkWriteError, CollectionInvalid, OperationFailure

from scrapy_beans.beans import Bean, exported_names
from scrapy_beans.beans.shapes import Kind, Shape
from scrapy_beans.errors import SettingsError
from scrapy_beans.sinks.documents import DocumentIds, exported_shapes
from scrapy_beans.sinks.sink import Record, Sink, is_blank

_DEFAULTS = {"serverSelectionTimeoutMS": 5000, "connectTimeoutMS": 10_000, "socketTimeoutMS": 60_000, "journal": True}
_MAX_BYTES = 16 * 1024 * 1024
# The key is sent twice, and a command may be only 16 KiB larger than a document.
_MAX_KEY_BYTES = 15 * 1024
# The server would refuse the whole command for a document that is much deeper, and not say which.
_MAX_DEPTH = 100
_NAMESPACE_EXISTS = 48
# The server's codes for a fault of one document: its values, depth, field names or size, a validator, or an index.
_REFUSALS = frozenset({2, 15, 22, 52, 53, 55, 56, 57, 66, 121, 171, 10334, 11000, 16755, 16766, 17280, 17419, 17420})

# A missing permission, a wrong password, a bad name, a view, or a write concern that cannot be met.
_LASTING = frozenset({2, 13, 18, 20, 73, 79, 100, 166, 8000})
_LAYOUTS, _LAYOUT_VERSION = "beans_layout", 1

_Write = tuple[int, ReplaceOne[Any] | UpdateOne | DeleteOne]


@contextmanager
def _ending_on_lasting_faults() -> Iterator[None]:
    try:
        yield
    except OperationFailure as error:
        if error.code in _LASTING:
            raise SettingsError(f"MongoDB refuses, and waiting would not help: {error}") from None
        raise


class MongoSink(Sink):
    options: ClassVar[Mapping[str, Any]] = {"merge": False}

    _client: MongoClient[Any] | None = None

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        super().__init__(url, options)
        self._ids = DocumentIds(bson.ObjectId)

    @_ending_on_lasting_faults()
    def open(self, beans: Mapping[str, type[Bean]]) -> None:
        if self._client is None:
            given = {name.lower() for name in parse_qs(self.url.partition("?")[2])}
            defaults: dict[str, Any] = {name: value for name, value in _DEFAULTS.items() if name.lower() not in given}
            self._client = MongoClient(self.url, **defaults)
        if not self.url.partition("://")[2].partition("/")[2].partition("?")[0]:
            raise SettingsError("The URL names no database. Add one, as in mongodb://localhost/shop.")
        self._database = self._client.get_default_database()
        if not self._database.write_concern.acknowledged:
            raise SettingsError("With w=0 MongoDB does not say whether an item was stored. Take it out of the URL.")
        # Unlike a ping, this needs a login where the server has any.
        existing = self._database.list_collection_names()
        for name, bean in beans.items():
            if "_id" in exported_names(bean):
                raise SettingsError(f"{bean.__name__}._id: MongoDB keeps the bean's key there. Rename the field.")
            if name == _LAYOUTS:
                raise SettingsError(f'The sink keeps its own notes in {name!r}. Give another name in "names".')
            self._claim(name, is_new=name not in existing and self._create(name))

    @_ending_on_lasting_faults()
    def write(self, batch: Sequence[Record]) -> dict[int, str]:
        refused: dict[int, str] = {}
        writes: dict[str, list[_Write]] = defaultdict(list)
        for index, record in enumerate(batch):
            try:
                writes[record.name].append((index, self._replacement(record)))
            except (InvalidDocument, UnicodeError) as error:
                refused[index] = f"MongoDB cannot hold it: {error}"
        for name, each in writes.items():
            refused |= self._send(name, each)
        self._ids.forget(batch)
        return refused

    @_ending_on_lasting_faults()
    def delete(self, batch: Sequence[Record]) -> dict[int, str]:
        writes: dict[str, list[_Write]] = defaultdict(list)
        for index, record in enumerate(batch):
            # A key that cannot be sent was never stored.
            with suppress(InvalidDocument, UnicodeError):
                writes[record.name].append((index, DeleteOne(self._identity(record) | _spelled_as(str(record.key)))))
        return {index: why for name, each in writes.items() for index, why in self._send(name, each).items()}

    def close(self) -> None:
        if self._client is not None:
            self._client.close()

    def _claim(self, name: str, *, is_new: bool) -> None:
        if claim := self._claims.get(name):
            # A collection that was dropped no longer has an owner.
            change = {"$set" if is_new else "$setOnInsert": {"version": _LAYOUT_VERSION, "owner": claim.source}}
            layouts = self._database[_LAYOUTS]
            found = layouts.find_one_and_update(
                {"_id": name}, change, upsert=True, return_document=ReturnDocument.AFTER
            )
            claim.owner(name, found and found["owner"])

    def _create(self, name: str) -> bool:
        """False if another worker was first."""
        try:
            self._database.create_collection(name)
        except CollectionInvalid:
            return False
        except OperationFailure as error:
            if error.code != _NAMESPACE_EXISTS:
                raise
            return False
        return True

    def _identity(self, record: Record) -> dict[str, Any]:
        if record.key is not None and len(record.key.encode()) > _MAX_KEY_BYTES:
            raise InvalidDocument(f"its key is longer than {_MAX_KEY_BYTES} bytes")
        return {"_id": self._ids.of(record)}

    def _replacement(self, record: Record) -> ReplaceOne[Any] | UpdateOne:
        identity = self._identity(record)
        raw = bson.encode(identity | _typed(record.data, Shape.of(record.bean)))
        if len(raw) > _MAX_BYTES:
            raise InvalidDocument(f"it takes {len(raw)} bytes, and a document may take {_MAX_BYTES}")
        merges = self.options["merge"]
        if record.key is None or not (record.failed or merges):
            return ReplaceOne(identity, RawBSONDocument(raw), upsert=True)
        kept = record.failed.union(name for name, value in record.data.items() if merges and is_blank(value))
        # A field that the stored document lacks is not among these, so a new document gets the default.
        is_kept = {"$in": ["$$this.k", {"$literal": sorted(kept)}]}
        stored = {"$arrayToObject": {"$filter": {"input": {"$objectToArray": "$$ROOT"}, "cond": is_kept}}}
        layers = [*(["$$ROOT"] if merges else []), {"$literal": RawBSONDocument(raw)}, stored]
        return UpdateOne(identity, [{"$replaceWith": {"$mergeObjects": layers}}], upsert=True)

    def _send(self, name: str, writes: list[_Write]) -> dict[int, str]:
        """In order, so that the last item with a key wins. An ordered write stops at its first error."""
        refused = {}
        while writes:
            try:
                self._database[name].bulk_write([write for _, write in writes])
                break
            except BulkWriteError as error:
                # The error's own text quotes whole documents.
                if concerns := error.details["writeConcernErrors"]:
                    raise OperationFailure(concerns[0]["errmsg"], concerns[0]["code"]) from None
                fault = error.details["writeErrors"][0]
                if fault["code"] not in _REFUSALS:
                    raise OperationFailure(fault["errmsg"], fault["code"]) from None
                refused[writes[fault["index"]][0]] = f"{fault['errmsg']} {fault.get('errInfo', '')}".strip()
                writes = writes[fault["index"] + 1 :]
        return refused


def _spelled_as(key: str) -> dict[str, Any]:
    """A collection's collation may take another item's "A" for "a". Under another one, its index is unused."""
    begins_so = {"$eq": [{"$indexOfBytes": ["$_id", {"$literal": key}]}, 0]}
    is_as_long = {"$eq": [{"$strLenBytes": "$_id"}, len(key.encode())]}
    return {"$expr": {"$and": [begins_so, is_as_long]}}


_ANY = Shape.of(Any)
_shapes = lru_cache(maxsize=1024)(exported_shapes)


def _typed(value: Any, shape: Shape, depth: int = 0) -> Any:
    """JSON data with BSON's types wherever they hold a value exactly."""
    if depth > _MAX_DEPTH:
        raise InvalidDocument(f"it is nested more than {_MAX_DEPTH} deep")
    if isinstance(value, dict):
        shapes = _shapes(shape.type) if shape.kind is Kind.BEAN else {}
        other = shape.inner[1] if shape.kind is Kind.DICT else _ANY
        return {name: _typed(each, shapes.get(name, other), depth + 1) for name, each in value.items()}
    if isinstance(value, list):
        return [_typed(each, shape.element, depth + 1) for each in value]
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return _decimal(str(Decimal(value)))
    if isinstance(value, str) and isinstance(shape.type, type) and shape.type in _FROM_TEXT:
        # A hook may have put any text in the field.
        with suppress(ValueError, ArithmeticError):
            return _FROM_TEXT[shape.type](value)
    return value


def _decimal(text: str) -> bson.Decimal128 | str:
    with suppress(ArithmeticError):
        number = bson.Decimal128(text)
        if f"{number.to_decimal():f}" == text:
            return number
    return text


def _datetime(text: str) -> dt.datetime | str:
    """A BSON date is milliseconds in UTC: it has no other offset, and cannot say that the zone is unknown."""
    moment = dt.datetime.fromisoformat(text)
    return moment if moment.utcoffset() == dt.timedelta() and moment.microsecond % 1000 == 0 else text


def _date(text: str) -> dt.datetime:
    return dt.datetime.combine(dt.date.fromisoformat(text), dt.time(), dt.UTC)


def _float(text: str) -> float | str:
    return float(text) if text in ("NaN", "Infinity", "-Infinity") else text


_FROM_TEXT: dict[type, Callable[[str], Any]] = {
    Decimal: _decimal,
    dt.datetime: _datetime,
    dt.date: _date,
    float: _float,
}
