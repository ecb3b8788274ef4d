"""The three kinds of template: URL parts with parameters, a regular expression, and "*"."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from scrapy_beans.routing.address import (
    WEB_SCHEMES,
    Address,
    as_value,
    decode_path,
    decode_query,
    parse_address,
    parse_view,
    split_url,
    without_session_id,
)
from scrapy_beans.routing.charsets import MULTIBYTE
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


_ESCAPES = re.compile(r"(?:%[0-9A-Fa-f]{2})+")
# The parts of a regex in which `#` is not a URL's: a character class, and a comment.
_CLASS_OR_COMMENT = re.compile(r"(?<!\\)\[(?:\\.|[^]\\])*\]|\(\?#")
_RESERVED = re.compile(r"[^\w.~\-\x80-\udc7f\udd00-\U0010ffff]")


class UrlTemplate(ABC):
    """A set of URLs, and the parameters to read from them."""

    source: str
    names: frozenset[str] = frozenset()
    query_names: frozenset[str] = frozenset()
    names_view = False
    # Lower wins. Equal only for templates that differ in nothing but spelling and their parameters' names.
    precedence: tuple[Any, ...]

    def match(self, url: str, encoding: str | None = None) -> dict[str, str] | None:
        """The decoded parameters, or None if `url` does not fit. `encoding` reads escapes that are not UTF-8."""
        return self.match_address(parse_address(url), encoding)

    def match_address(self, address: Address, encoding: str | None = None) -> dict[str, str] | None:
        found = self._capture(address)
        return None if found is None else {name: as_value(text, encoding) for name, text in found.items()}

    @abstractmethod
    def _capture(self, address: Address) -> dict[str, str] | None: ...

    def __repr__(self) -> str:
        return f"Template({self.source!r})"


class PartsTemplate(UrlTemplate):
    """`origin` is the host and the port, or None to fit any. `view` is for the fragment, or None to fit any."""

    def __init__(
        self,
        source: str,
        origin: tuple[PartPattern, PartPattern] | None,
        path: PartPattern,
        query: list[tuple[str, PartPattern]],
        *,
        reads_session_id: bool = False,
        view: "PartsTemplate | None" = None,
    ) -> None:
        self.source = source
        self.origin = origin
        self.path = path
        self.query = query
        self.reads_session_id = reads_session_id
        self.view = view
        self.names_view = view is not None
        self.patterns = [*(origin or ()), path, *(value for _, value in query)]
        self.names = frozenset(parameter.name for pattern in self.patterns for parameter in pattern.parameters)
        if view:
            self.names |= view.names
        self.query_names = frozenset(as_value(name) for name, _ in query)
        self.has_ascii_query = all(name.isascii() and value.literal.isascii() for name, value in query)
        self._may_need_slash = any(parameter.regex for parameter in path.parameters)
        self._ranks = ((*path.ranks(), END), (*sorted(value.ranks()[0] for _, value in query), END))
        self.precedence = (
            0,
            *self._ranks,
            view._ranks if view else ((END,),),
            (*reversed(origin[0].ranks()), END, *origin[1].ranks()) if origin else (END,),
            path.shape,
            tuple(sorted((name, value.shape) for name, value in query)),
            tuple(pattern.shape for pattern in origin or ()),
            view.precedence if view else (),
        )

    def match_address(self, address: Address, encoding: str | None = None) -> dict[str, str] | None:
        found = super().match_address(address, encoding)
        if found is not None or self.has_ascii_query or "%" not in address.url:
            return found
        # A link's query is in its page's encoding. The one that spells the template's own words is the right one.
        for codec in (encoding or "utf-8", *MULTIBYTE, "cp1252", "cp1251", "cp1250"):
            query = {
                as_value(name, codec): [as_value(value, codec) for value in values]
                for name, values in address.query.items()
            }
            if (found := super().match_address(address._replace(query=query), encoding)) is not None:
                break
        return found

    def _capture(self, address: Address) -> dict[str, str] | None:
        path = decode_path(split_url(address.url)[2]).removesuffix("/") if self.reads_session_id else address.path
        values = self.path.match(path)
        if values is None and self._may_need_slash:
            values = self.path.match(path + "/")
        if values is None:
            return None
        if self.origin:
            host, port = self.origin[0].match(address.host), self.origin[1].match(address.port)
            if host is None or port is None or address.scheme not in WEB_SCHEMES:
                return None
            values = host | port | values
        for name, pattern in self.query:
            for text in address.query.get(name, ()):
                if (found := pattern.match(text)) is not None:
                    values |= found
                    break
            else:
                return None
        if self.view:
            found = self.view._capture(parse_view(address.view))
            return None if found is None else values | found
        return values


class RegexTemplate(UrlTemplate):
    def __init__(self, regex: re.Pattern[str]) -> None:
        self.source = regex.pattern
        self.names = frozenset(regex.groupindex)
        self.precedence = (1, -len(regex.pattern), regex.pattern, regex.flags)
        self._regex = UrlRegex(regex)
        self._names_session_id = bool(re.search("jsessionid|phpsessid", regex.pattern, re.IGNORECASE))
        hash_sign = r"\#" if regex.flags & re.VERBOSE else "#"
        self.names_view = hash_sign in _CLASS_OR_COMMENT.sub("", regex.pattern)

    def _capture(self, address: Address) -> dict[str, str] | None:
        if not self._names_session_id:
            address = address._replace(url=without_session_id(address.url))
        spellings = _spellings(address)
        if self.names_view and address.view:
            views = dict.fromkeys((_readable(address.view), address.view))
            spellings = (f"{page}#{view}" for page in spellings for view in views)
        found = self._regex.search(spellings)
        if found is None:
            return None
        query_start = len(found.string.partition("?")[0])
        return {
            name: decode_query(text if found.start(name) > query_start else text.replace("+", "%2B"))
            for name, text in found.groupdict().items()
            if text is not None
        }


class CatchAll(UrlTemplate):
    source = "*"
    precedence = (2,)

    def _capture(self, address: Address) -> dict[str, str]:
        return {}


def _spellings(address: Address) -> Iterator[str]:
    """The ways in which a regex's author may have written this URL."""
    if address.scheme in WEB_SCHEMES:
        _, _, path, query = split_url(address.url)
        authority = f"{address.host}:{address.port}" if address.port else address.host
        path, query = _readable(path).removesuffix("/"), _readable(f"?{query}" if query else "")
        for slash in ("", "/"):
            rest = path + slash + query
            escaped = rest if rest.isascii() else quote(rest, safe="%/?&=+:@!$'()*,;[]", errors="surrogatepass")
            for spelling in dict.fromkeys((rest, escaped)):
                yield f"https://{authority}{spelling}"
                yield f"http://{authority}{spelling}"
    yield address.url.partition("#")[0]


def _readable(text: str) -> str:
    """Decode letters and digits. Punctuation stays escaped, where it cannot be taken for structure."""

    def decode(escapes: re.Match[str]) -> str:
        decoded = unquote(escapes[0], errors="surrogateescape")
        return _RESERVED.sub(lambda found: quote(found[0], safe="", errors="surrogateescape"), decoded)

    return _ESCAPES.sub(decode, text)
