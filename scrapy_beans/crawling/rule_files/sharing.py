"""Keeping the workers of a shared crawl to one text of each rule file, which is shared without its secrets."""

import json
import logging
import re
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from hashlib import pbkdf2_hmac, sha256
from socket import gethostname
from typing import Any
from uuid import uuid4

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, SequenceNode

from scrapy_beans.crawling.rule_files.loader import RuleLoader
from scrapy_beans.errors import BeansError, DeclarationError
from scrapy_beans.rules.source import text_of
from scrapy_beans.runtime.journal import Journal
from scrapy_beans.secrets import REDACTED, SECRET_HEADER, SECRET_NAME, hide_credentials, is_secret_cookie, secret_spans

logger = logging.getLogger(__name__)

Keys = tuple[str, ...]

PREFIX = "rules/"
HISTORY_LENGTH = 100

# A secret that beans use is marked by its VALUE, so a worker never reads pages with another one unawares.
# Any other is marked by its PLACE, since each worker has its own login, starts and sinks.
_MARK = re.compile(r'"WITHHELD_(?:VALUE|PLACE)_[0-9a-f]{16}_WHOLE"|WITHHELD_(?:VALUE|PLACE)_[0-9a-f]{16}')
_VARIABLE = re.compile(r"\$\{([\w-]+)")
_ONLY_PLACEHOLDERS = re.compile(r"(?:(?:Bearer|Basic|Token) )?(?:\$?\{[^{}\"]*\})*", re.I)
_NOT_YAML = re.compile(r"[\t\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_ANCHOR = re.compile(r"(?:&\S+\s+)?")


@lru_cache(maxsize=16)
def withhold(source: bytes, name: str) -> tuple[bytes, dict[str, str]]:
    """A valid rule file with a mark for each secret, and the text that each mark stands for."""
    text = text_of(source).lstrip("\ufeff").removesuffix("\x1a")
    # JSON is YAML, but for these characters. A space keeps the positions.
    root = YAML(typ="safe", pure=True).compose(_NOT_YAML.sub(" ", text) if name.lower().endswith(".json") else text)
    scalars = sorted(_scalars(root, ()), key=lambda pair: (pair[1].start_mark.index, not _is_secret(*pair)))
    in_beans = {use for keys, node in scalars if keys[0] == "beans" for use in _VARIABLE.findall(node.value)}
    in_secrets = {use for keys, node in scalars if _is_secret(keys, node) for use in _VARIABLE.findall(node.value)}
    for _, node in scalars:
        in_secrets |= {use for span in secret_spans(node.value) for use in _VARIABLE.findall(node.value[slice(*span)])}
    pieces, secrets, position = [], {}, 0
    for keys, node in scalars:
        if node.start_mark.index < position:
            continue
        raw = text[node.start_mark.index : node.end_mark.index].rstrip()
        raw = raw[len(anchor := _ANCHOR.findall(raw)[0]) :]
        start = node.start_mark.index + len(anchor)
        pieces.append(re.sub("#.*", _public_comment, text[position:start]))
        position = start
        variable = keys[1] if keys[0] == "variables" and len(keys) == 2 else None
        by_value = keys[0] == "beans" or variable in in_beans
        is_whole = (_is_secret(keys, node) or variable in in_secrets) and raw not in ("", "~", "null")
        for number, (begin, end) in enumerate([(0, len(raw))] if is_whole else sorted(secret_spans(raw))):
            value = node.value if is_whole else raw[begin:end]
            if start + begin < position or _ONLY_PLACEHOLDERS.fullmatch(value):
                continue
            mark = _mark_of_value(value, name) if by_value else _mark_of_place((*keys, str(number)))
            if is_whole:
                mark = f'"{mark}_WHOLE"'
                value = value.removesuffix("\n") if node.style in ("|", ">") else value
                value = raw if re.fullmatch(r"[\w.+-]+", raw) else json.dumps(value, ensure_ascii=False)
            pieces += [text[position : start + begin], mark]
            secrets[mark], position = value, start + end
        pieces.append(text[position : (position := start + len(raw))])
    public = "".join(pieces) + re.sub("#.*", _public_comment, text[position:])
    return source if public == text else public.encode(), secrets


def restore(shared: bytes, own: bytes, name: str) -> bytes:
    """Another worker's text, with the secrets of this worker's."""
    public, secrets = withhold(own, name)
    if shared == public:
        return own
    if b"WITHHELD_" not in shared:
        return shared

    def secret(mark: re.Match[str]) -> str:
        if mark[0] not in secrets and "_VALUE_" in mark[0]:
            line = mark.string.count("\n", 0, mark.start()) + 1
            raise DeclarationError(
                f"{name}, line {line}: the beans use a secret that this worker's file lacks, and secrets are not "
                "shared. Copy the new file to this worker."
            )
        return secrets.get(mark[0], f'"{REDACTED}"' if mark[0].startswith('"') else REDACTED)

    return _MARK.sub(secret, shared.decode()).encode()


def _scalars(node: Any, keys: Keys) -> Iterator[tuple[Keys, Any]]:
    """Every scalar with the keys above it. A key is a scalar too, since a sink's URL is one."""
    if isinstance(node, MappingNode):
        filled = next((value.value for key, value in node.value if key.value == "fill"), None)
        for key, value in node.value:
            name = hide_credentials(key.value) if "://" in key.value else key.value
            if isinstance(filled, str) and name == "text":
                # What is typed into an input goes by the input's selector.
                name = f"fill {filled}"
            yield (*keys, name, ""), key
            yield from _scalars(value, (*keys, name))
    elif isinstance(node, SequenceNode):
        for number, inner in enumerate(node.value):
            yield from _scalars(inner, (*keys, str(number)))
    else:
        yield keys, node


_PUBLIC_IN_LOGIN = {"url", "expect", "reject", "expired", "token"}


def _is_secret(keys: Keys, node: Any) -> bool:
    section, *inner = keys
    if not keys[-1]:
        return False
    if section == "login":
        return not _PUBLIC_IN_LOGIN.intersection([key for key in inner if not key.isdigit()][:1])
    if section in ("sinks", "variables") or (section == "start_urls" and "for_each" in inner[:2]):
        return any(map(SECRET_NAME.fullmatch, inner))
    for at, key in enumerate(inner):
        # A field may have one of these names too.
        if key in ("headers", "cookies", "form", "json") and keys[at] != "fields":
            names = inner[at + 1 :]
            if section == "start_urls" and key != "json" and (key == "cookies" or not names):
                return True
            if key == "cookies":
                return is_secret_cookie("".join(names), node.value)
            return any(map(SECRET_HEADER.search if key == "headers" else SECRET_NAME.fullmatch, names))
    return keys[-1].startswith("fill ") and bool(SECRET_HEADER.search(keys[-1]))


def _public_comment(comment: re.Match[str]) -> str:
    """A line that was commented out may hold a secret."""
    names = re.findall(r"(?<![\w.-])([\w.-]+)\s*[:=]", comment[0])
    return "#" if secret_spans(comment[0]) or any(map(SECRET_NAME.fullmatch, names)) else comment[0]


@lru_cache(maxsize=256)
def _mark_of_value(value: str, name: str) -> str:
    # A slow hash, so that guessing the value from its mark is costly.
    return "WITHHELD_VALUE_" + pbkdf2_hmac("sha256", value.encode(errors="replace"), name.encode(), 100_000).hex()[:16]


def _mark_of_place(keys: Keys) -> str:
    return "WITHHELD_PLACE_" + sha256(json.dumps(keys).encode()).hexdigest()[:16]


@dataclass(frozen=True, order=True)
class Revision:
    """One text of a rule file. The field names are stored with the crawl.

    The highest revision wins. No worker ever moves to a lower one, so two workers cannot keep undoing each other.
    """

    number: int = 0
    lot: str = ""
    """The tie-breaker, `SAVED-SHARED-RANDOM`: the file saved last wins. Older crawls have only the random part.

    That ends in a digest of the file's machine and path.
    """
    text: str = ""
    """The file's bytes as Latin-1, with marks in place of its secrets."""
    history: list[str] = field(default_factory=list)
    """Digests of the texts that the crawl has had."""

    @property
    def times(self) -> tuple[int, int]:
        """When its file was saved, and when the crawl took it, in nanoseconds. Zeros if that is not known."""
        saved, shared, *_ = *self.lot.split("-")[:-1], 0, 0
        return int(saved), int(shared)


class RuleSync:
    """Publishes this worker's edits as notes of the crawl, and adopts those of other workers."""

    def __init__(self, loader: RuleLoader, journal: Journal) -> None:
        self._loader, self._journal = loader, journal
        self._revisions = dict.fromkeys(loader.files, Revision())
        self._unsent: set[str] = set()
        self._unreadable: set[str] = set()
        loader.on_edit = self._publish
        journal.sources.append(self._notes)

    async def begin(self) -> None:
        """A newer file counts as an edit. A worker with an older one takes the crawl's rules."""
        for name, shared in (await self._read()).items():
            if self._is_newer(name, shared):
                self._revisions[name] = shared
                self._publish(name)
        await self.follow()

    async def follow(self) -> None:
        for name, shared in (await self._read()).items():
            if shared < self._revisions[name]:
                self._send(name)
            elif shared > self._revisions[name]:
                self._revisions[name] = shared
                await self._adopt(name, shared)

    def _is_newer(self, name: str, revision: Revision) -> bool:
        own, (saved, shared) = self._saved(name), revision.times
        if {_digest(self._public(name)), _digest(self._loader.sources[name])}.intersection(revision.history):
            # An edit may have been undone in the file that it came from, while its worker was stopped.
            is_undone = own > shared and _digest(self._public(name)) != revision.history[-1]
            return is_undone and revision.lot.endswith(self._origin(name))
        # Copying a file renews its time. So a file from before the sharing must also have all the beans and fields.
        return own >= shared or (own >= saved and self._loader.covers(name, revision.text.encode("latin-1")))

    def _origin(self, name: str) -> str:
        return _digest(f"{gethostname()} {self._loader.files[name].location}".encode(errors="replace"))

    def _public(self, name: str) -> bytes:
        return withhold(self._loader.sources[name], name)[0]

    def _saved(self, name: str) -> int:
        return max(self._loader.seen[name].saved, 0)

    async def _adopt(self, name: str, revision: Revision) -> None:
        before = self._loader.sources[name]
        try:
            source = restore(revision.text.encode("latin-1"), before, name)
            await self._loader.adopt(name, source, lambda: self._revisions[name] is revision)
        except BeansError as error:
            logger.error("This worker keeps its old rules, and cannot take those of the other workers. %s", error)
            self._loader.refusals[name] = DeclarationError(
                f"The other workers have newer rules, which this one cannot take. {error}"
            )
            return
        if self._revisions[name] is not revision:
            return
        if self._loader.sources[name] not in (before, self._loader.seen[name].source):
            logger.warning("%s: using the crawl's rules, not this worker's file. Save the file to use it.", name)

    def _publish(self, name: str) -> None:
        last, source = self._revisions[name], self._public(name)
        history = [*last.history, _digest(source)][-HISTORY_LENGTH:]
        lot = f"{self._saved(name):020}-{time.time_ns():020}-{uuid4().hex}{self._origin(name)}"
        self._revisions[name] = Revision(last.number + 1, lot, source.decode("latin-1"), history)
        self._send(name)

    def _send(self, name: str) -> None:
        self._unsent.add(name)
        self._journal.write_soon()

    def _notes(self) -> dict[str, str]:
        names, self._unsent = self._unsent, set()
        return {PREFIX + name: json.dumps(asdict(self._revisions[name])) for name in names}

    async def _read(self) -> dict[str, Revision]:
        notes = await self._journal.read(PREFIX)
        return {name: self._revision(name, notes.get(PREFIX + name, "{}")) for name in self._revisions}

    def _revision(self, name: str, note: str) -> Revision:
        try:
            return Revision(**json.loads(note))
        except (TypeError, ValueError) as error:
            if note not in self._unreadable:
                self._unreadable.add(note)
                logger.warning("%s: the crawl's copy of these rules cannot be read: %r", name, error)
            return Revision()


def _digest(source: bytes) -> str:
    return sha256(source).hexdigest()[:16]
