"""One part of a template (its host, its path or a query value) as a matcher."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from scrapy_beans.routing.timed_regex import UrlRegex


class Parameter(NamedTuple):
    name: str
    regex: str  # Empty for a plain {name}.


Piece = str | Parameter
Rank = tuple[int, int, int]

# Sorts after every real rank, so that of two templates that agree so far, the one that asks for more wins.
END: Rank = (4, 0, 0)


class _Run(NamedTuple):
    """Parameters that one regex group captures together, and the literal text between them."""

    names: list[str]
    separators: list[str]


class PartPattern:
    """Literal text and parameters. A plain parameter never takes in the `delimiter`."""

    def __init__(self, pieces: Sequence[Piece], delimiter: str = "", *, ignore_case: bool = False) -> None:
        self.pieces = [piece for piece in pieces if piece]
        self.parameters = [piece for piece in self.pieces if isinstance(piece, Parameter)]
        self.literal = "".join(piece for piece in self.pieces if isinstance(piece, str))
        # Equal for patterns that differ only in their parameters' names.
        self.shape = tuple((piece, "") if isinstance(piece, str) else ("", piece.regex) for piece in self.pieces)
        self._delimiter = delimiter
        self._runs: dict[str, _Run] = {}
        compiled = re.compile(self._translate(), re.DOTALL | (re.IGNORECASE if ignore_case else 0))
        self._regex = UrlRegex(compiled) if any(parameter.regex for parameter in self.parameters) else compiled

    def match(self, text: str) -> dict[str, str] | None:
        found = self._regex.fullmatch(text)
        if found is None:
            return None
        values = {}
        for group, (names, separators) in self._runs.items():
            rest = found[group]
            for index in range(len(separators), 0, -1):
                cut = rest.rfind(separators[index - 1], 0, -1)
                rest, values[names[index]] = rest[:cut], rest[cut + len(separators[index - 1]) :]
            values[names[0]] = rest
        return values

    def ranks(self) -> list[Rank]:
        """How specific each delimited segment is; lower is more specific."""
        segments: list[list[Piece]] = [[]]
        for piece in self.pieces:
            if isinstance(piece, str) and self._delimiter:
                first, *others = piece.split(self._delimiter)
                segments[-1].append(first)
                segments.extend([other] for other in others)
            else:
                segments[-1].append(piece)
        return [_rank(segment) for segment in segments]

    def _translate(self) -> str:
        # As a plain regex, {a}-{b}-{c} takes cubic time to fail. If any choice of separators fits, the leftmost
        # one does, so the regex commits to that one, and `match` then cuts the captured run from the right.
        character = f"[^{self._delimiter}]" if self._delimiter else "."
        source = ""
        run = None
        for index, piece in enumerate(self.pieces):
            if isinstance(piece, str):
                source += "" if run else re.escape(piece)
                continue
            if run is None:
                run = self._runs[f"_run{index}"] = _Run([], [])
                source += f"(?P<_run{index}>"
            run.names.append(piece.name)
            match self.pieces[index : index + 3]:
                case [Parameter(regex=""), str(between), Parameter(regex="")] if self._in_one_segment(between):
                    run.separators.append(between)
                    source += f"(?>{character}+?{re.escape(between)})"
                case _:
                    source += f"{piece.regex or character + '+'})"
                    run = None
        return source

    def _in_one_segment(self, text: str) -> bool:
        return not self._delimiter or self._delimiter not in text


def _rank(segment: list[Piece]) -> Rank:
    parameters = [piece for piece in segment if isinstance(piece, Parameter)]
    if not parameters:
        return (0, 0, 0)
    letters = sum(len(piece) for piece in segment if isinstance(piece, str))
    plain = sum(not parameter.regex for parameter in parameters)
    if letters:
        return (1, -letters, plain)
    return (2 if plain < len(parameters) else 3, 0, plain)
