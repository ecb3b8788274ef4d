"""A user's file while it is edited, and changing a list of entries in its text without disturbing the layout."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from scrapy_beans.beans import Bean
from scrapy_beans.errors import DeclarationError

Span = tuple[int, int]
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_LINE_END = re.compile(r"\r\n?|\n")
_COMMENT_OR_COMMA = re.compile(r"(#[^\r\n]*)|,")


class Change(NamedTuple):
    """A field or a class option in the statement of `owner`, with the value that it has and the one that it gets."""

    owner: type[Bean]
    name: str
    is_option: bool
    old: Any
    new: Any


def lines_of(text: str) -> list[str]:
    """With their ends. `str.splitlines` would also split at a form feed."""
    return _LINE.findall(text)


class EditedFile(ABC):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.label = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
        try:
            self.original = self.content = path.read_bytes()
            self.encoding = self._encoding()
            self.text = self.content.decode(self.encoding)
        except OSError as error:
            raise DeclarationError(f"{self.label} cannot be read ({error.strerror}).") from None
        except (UnicodeError, SyntaxError):
            raise self._stale() from None
        if self.text.encode(self.encoding) != self.content:
            raise DeclarationError(f"{self.label} would change in other places if it were saved as {self.encoding}.")
        self._newline = Counter(_LINE_END.findall(self.text) or "\n").most_common(1)[0][0]

    def apply(self, change: Change) -> None:
        """Make the change in `content`, or raise `DeclarationError` and leave that as it is."""
        content = self._edited(change).encode(self.encoding, "backslashreplace")
        text = content.decode(self.encoding)
        self._check(content, change)
        if lost := Counter(self._comments(self.text)) - Counter(self._comments(text)):
            raise DeclarationError(f"the edit would remove the comment {next(iter(lost))!r:.60} from {self.label}.")
        self.content, self.text = content, text

    def forget_compiled(self) -> None:  # noqa: B027
        """Remove what was cached of the old content."""

    @abstractmethod
    def _encoding(self) -> str:
        """One that gives the same bytes back, with their byte order mark."""

    @abstractmethod
    def _edited(self, change: Change) -> str:
        """The whole text, with the change."""

    @abstractmethod
    def _check(self, content: bytes, change: Change) -> None:
        """Raise `DeclarationError` unless the content loads, and has the new value."""

    @abstractmethod
    def _comments(self, text: str) -> list[str]: ...

    def _stale(self) -> DeclarationError:
        return DeclarationError(f"{self.label} has changed since it was loaded.")

    def _line_start(self, index: int) -> int:
        return max(self.text.rfind("\n", 0, index), self.text.rfind("\r", 0, index)) + 1

    def _relisted(
        self, inside: Span, old: Sequence[Span], new: Sequence[tuple[int | None, str]], *, commas: bool = True
    ) -> str:
        """The text of `inside`, with the `new` entries in place of the `old`.

        Each new entry has the index of the old one whose place and comments it takes, or None.
        """
        if not old:
            return ", ".join(text for _, text in new) + self.text[slice(*inside)]
        edges = [inside[0], *(edge for span in old for edge in span), inside[1]]
        gaps = [self.text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
        if [slot for slot, _ in new] == list(range(len(old))):
            return gaps[0] + "".join(text + gap for (_, text), gap in zip(new, gaps[1:], strict=True))
        bare = [_COMMENT_OR_COMMA.sub(r"\1", gap) for gap in gaps]
        # Gap `n` holds the comments that follow entry `n - 1`, and then the space before entry `n`.
        comments = [gap.rstrip() for gap in bare]
        spaces = [gap[len(gap.rstrip()) :] for gap in bare]
        margin = re.sub(r"[^\t]", " ", self.text[self._line_start(old[0][0]) : old[0][0]])
        own_line = self._newline + margin
        usual = own_line if not commas or _LINE_END.search(spaces[len(old) - 1]) else " "
        slots = [slot for slot, _ in new]
        result = comments[0] + "".join(
            own_line + comments[slot + 1].lstrip()
            for slot in range(len(old))
            if slot not in slots and comments[slot + 1]
        )
        if not commas and result:
            result = result.lstrip()
        in_comment = bool(result)
        for index, (slot, text) in enumerate(new):
            space = spaces[0] if index == 0 else spaces[slot] if slot else usual
            result += own_line if in_comment and not _LINE_END.search(space) else space
            has_comma = commas and (index < len(new) - 1 or bare[-1] != gaps[-1])
            comment = "" if slot is None else comments[slot + 1]
            result, in_comment = result + text + "," * has_comma + comment, bool(comment)
        return result + (own_line if commas and in_comment and not _LINE_END.search(spaces[-1]) else spaces[-1])
