"""A Kafka topic for each bean."""

import json
import logging
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar
from urllib.parse import unquote, urlsplit

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from scrapy_beans.beans import Bean
from scrapy_beans.errors import SettingsError
from scrapy_beans.sinks.sink import Record, Sink, check_dict, check_timeout

logger = logging.getLogger(__name__)

_TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")
_REFUSALS = {KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE, KafkaError.INVALID_RECORD}
# Each of these could make a message count as delivered before every replica in sync has it, or never.
_FORBIDDEN = {KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.CLUSTER_AUTHORIZATION_FAILED}
_RESERVED = {"acks", "request.required.acks", "delivery.report.only.error", "transactional.id", "default.topic.config"}
# librdkafka looks for expired messages once a second, and their reports tell more than a bare timeout.
_REPORT_SECONDS = 2
# A message's timeout runs while it is queued, so only a piece of a batch is queued at a time.
_FIRST_PIECE_BYTES, _LARGEST_PIECE_BYTES = 64 * 1024, 1024 * 1024


class KafkaSink(Sink):
    options: ClassVar[Mapping[str, Any]] = {"client": {}, "timeout": 10.0}
    _producer: Producer | None = None
    _last_error = ""
    _has_failed = False
    _piece_bytes = _FIRST_PIECE_BYTES

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        super().__init__(url, options)
        # The records of an unfinished batch that Kafka has confirmed, by id. The retry leaves them out.
        self._confirmed: dict[int, Record] = {}

    def open(self, beans: Mapping[str, type[Bean]]) -> None:
        check_timeout(self.options)
        check_dict(self.options, "client")
        self._metadata(None)
        for name in beans:
            if not _TOPIC.fullmatch(name):
                raise SettingsError(f"{name!r} cannot name a Kafka topic. Use up to 249 of A-Z, a-z, 0-9 and . _ -")
            if error := self._lasting_error(name):
                raise SettingsError(f"Kafka topic {name!r}: {error.str()}. Create it, and let this user write.")

    def write(self, batch: Sequence[Record]) -> Mapping[int, str]:
        try:
            if self._has_failed:
                self._require_topics({record.name for record in batch})
            self._has_failed = False
            refused = {}
            for piece in self._pieces(batch):
                indexes = list(piece)
                reasons = self._send_piece([(batch[index], value) for index, value in piece.items()])
                refused.update({indexes[place]: reason for place, reason in reasons.items()})
        except Exception:
            # An idempotent producer is of no use after a fatal error, and what it holds must not follow the retry.
            self.close()
            self._has_failed = True
            raise
        self._confirmed.clear()
        return refused

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            producer.purge()
            producer.poll(0)

    def _require_topics(self, names: set[str]) -> None:
        for name in names:
            if (error := self._lasting_error(name)) and error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise SettingsError(f"Kafka topic {name!r} was deleted during the crawl. Create it again.")

    def _lasting_error(self, topic: str) -> Any:
        """A broker that creates topics on demand answers with an error until it has done so."""
        deadline = time.monotonic() + self.options["timeout"]
        while (error := self._metadata(topic).topics[topic].error) and time.monotonic() < deadline:
            time.sleep(0.1)
        return error

    def _pieces(self, batch: Sequence[Record]) -> Iterator[dict[int, bytes]]:
        """The values of the messages that are still to be sent, by their index in the batch."""
        piece: dict[int, bytes] = {}
        size = 0
        for index in [index for index, record in enumerate(batch) if id(record) not in self._confirmed]:
            value = _utf8(json.dumps(batch[index].data, ensure_ascii=False, separators=(",", ":")))
            if piece and size + len(value) > self._piece_bytes:
                yield piece
                piece, size = {}, 0
            piece[index] = value
            size += len(value)
        if piece:
            yield piece

    def _send_piece(self, piece: Sequence[tuple[Record, bytes]]) -> dict[int, str]:
        """Send it, and fit the size of the next piece to how long this one took."""
        size, began = sum(len(value) for _, value in piece), time.monotonic()
        try:
            refused = self._send(piece)
        finally:
            share_of_timeout = (time.monotonic() - began) / self.options["timeout"]
            if share_of_timeout > 0.75:
                self._piece_bytes = size // 4
            elif share_of_timeout < 0.4:
                self._piece_bytes = min(max(self._piece_bytes, 2 * size), _LARGEST_PIECE_BYTES)
        return self._send_apart(piece, refused) if refused and len(piece) > 1 else refused

    def _send_apart(self, piece: Sequence[tuple[Record, bytes]], suspects: Mapping[int, str]) -> dict[int, str]:
        """A broker refuses a whole set of messages for the fault of one."""
        refused: dict[int, str] = {}
        overtaken = set()
        for index, (record, value) in enumerate(piece):
            # A key's later value must stay its last, so it follows a resent one again.
            if index in suspects or (record.name, record.key) in overtaken:
                if reasons := self._send([(record, value)]):
                    refused[index] = reasons[0]
                elif record.key is not None:
                    overtaken.add((record.name, record.key))
        return refused

    def _send(self, piece: Sequence[tuple[Record, bytes]]) -> dict[int, str]:
        producer = self._connected()
        reports: dict[int, KafkaError | None] = {}

        def note(index: int, error: KafkaError | None, _: Message) -> None:
            reports[index] = error

        for index, (record, value) in enumerate(piece):
            key = None if record.key is None else _utf8(record.key)
            produce = partial(producer.produce, record.name, value, key, on_delivery=partial(note, index))
            try:
                try:
                    produce()
                except BufferError:
                    producer.flush(self.options["timeout"] + _REPORT_SECONDS)
                    produce()
            except KafkaException as error:
                reports[index] = error.args[0]
        producer.flush(self.options["timeout"] + _REPORT_SECONDS)
        self._note_confirmed(piece, {index for index, error in reports.items() if error is None})
        if len(reports) < len(piece):
            raise TimeoutError(f"Kafka confirmed too few messages in time. {self._last_error}")
        return {index: self._refusal(piece[index][0], error) for index, error in reports.items() if error is not None}

    def _note_confirmed(self, piece: Sequence[tuple[Record, bytes]], delivered: set[int]) -> None:
        """A message that follows an undelivered one of its key must be sent again too, to stay the key's last."""
        undelivered = set()
        for index, (record, _) in enumerate(piece):
            if index in delivered and (record.name, record.key) not in undelivered:
                self._confirmed[id(record)] = record
            elif record.key is not None:
                undelivered.add((record.name, record.key))

    def _refusal(self, record: Record, error: KafkaError) -> str:
        """The reason, if the message itself is at fault. Anything else is raised."""
        problem = f"Kafka topic {record.name!r}: {error.str()}."
        if error.code() == KafkaError.INVALID_RECORD and record.key is None:
            raise SettingsError(f"{problem} If the topic is compacted, give {record.bean.__name__} a key.")
        if error.code() in _FORBIDDEN:
            raise SettingsError(f"{problem} Waiting would not help: let this user write to it.")
        if error.code() not in _REFUSALS:
            raise ConnectionError(f"{problem} {self._last_error}")
        return problem

    def _metadata(self, topic: str | None) -> Any:
        producer = self._connected()
        try:
            return producer.list_topics(topic, timeout=self.options["timeout"])
        except KafkaException as error:
            producer.poll(0)
            raise ConnectionError(f"No Kafka broker answered: {self._last_error or error.args[0].str()}") from None

    def _connected(self) -> Producer:
        if self._producer is None:
            self._last_error = ""
            self._producer = Producer({"error_cb": self._note_error, "logger": logger, **self._configuration()})
        return self._producer

    def _note_error(self, error: KafkaError) -> None:
        # "All brokers are down" follows the error that says why.
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error.str()

    def _configuration(self) -> dict[str, Any]:
        client = self.options["client"]
        for name in sorted(_RESERVED.intersection(client)):
            if not (name.endswith("acks") and str(client[name]) in ("all", "-1")):
                raise SettingsError(f"The Kafka option {name!r} could lose items. Remove it from `client`.")
        return {
            **_address(self.url),
            "enable.idempotence": True,
            "acks": "all",
            # The Java client's choice, so that other producers put a key in the same partition.
            "partitioner": "murmur2_random",
            "message.timeout.ms": int(self.options["timeout"] * 1000),
            **client,
        }


def _address(url: str) -> dict[str, str]:
    parts = urlsplit(url)
    brokers = parts.netloc.rpartition("@")[2]
    if not brokers or parts.path.strip("/") or parts.query:
        raise SettingsError(
            "A Kafka URL names only brokers: kafka://host:9092,other:9092. "
            "Topics are named after beans, and the producer's options go in `client`."
        )
    if not parts.username:
        return {"bootstrap.servers": brokers}
    return {
        "bootstrap.servers": brokers,
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "PLAIN",
        "sasl.username": unquote(parts.username),
        "sasl.password": unquote(parts.password or ""),
    }


def _utf8(text: str) -> bytes:
    # A lone surrogate becomes the escape that JSON has for it.
    return text.encode(errors="backslashreplace")
