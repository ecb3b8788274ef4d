"""I-Regexp (RFC 9485): the patterns of JSONPath's `match()` and `search()`."""

import re
from functools import lru_cache

import regex

from scrapy_beans.errors import ReadError
from scrapy_beans.parsing import limits
from scrapy_beans.parsing.patterns import timed_out

# The engine writes counted repeats out when it compiles them, and a pattern may come from the page.
MAX_SIZE = 10_000

_ESCAPE = r"\\[*+()\-.?\[\\\]^nrt{|}]"
_CATEGORY = r"\\[pP]\{(?:L[lmotu]?|M[cen]?|N[dlo]?|P[cdefios]?|Z[lps]?|S[ckmo]?|C[cfno]?)\}"
_IN_CLASS = rf"(?:[^\-\[\\\]]|{_ESCAPE})"
_MEMBER = rf"(?:{_IN_CLASS}(?:-{_IN_CLASS})?|{_CATEGORY})"
_TOKEN = re.compile(
    rf"""(?P<atom>[^*+?()\[\\\]{{|}}]|{_ESCAPE}|{_CATEGORY}|\[\^?+(?:-|{_MEMBER}){_MEMBER}*-?\])
    |(?P<repeat>[*+?]|\{{(?P<least>[0-9]+)(?:,[0-9]*)?\}})
    |[(|)]""",
    re.X,
)
# The RFC's grammar has no anchors, but its mapping to other engines keeps them, and so does JSONPath's test suite.
_TRANSLATED = {".": r"[^\n\r]", "^": r"(?:\A)", "$": r"(?:\Z)"}


@lru_cache(maxsize=256)
def compile_iregexp(pattern: str) -> "regex.Pattern[str]":
    """Raises `ValueError` if the pattern is not I-Regexp, and `ReadError` if it is too large to run."""
    try:
        return regex.compile(_translate(pattern), regex.V0)
    except regex.error as error:
        raise ValueError(str(error)) from None
    except RecursionError:
        raise _too_large(pattern) from None


def is_found(pattern: object, text: object, *, whole: bool) -> bool:
    """By RFC 9535, a value that is not a string and a pattern that is not I-Regexp match nothing."""
    if not (isinstance(pattern, str) and isinstance(text, str)):
        return False
    try:
        compiled = compile_iregexp(pattern)
    except ValueError:
        return False
    try:
        return (compiled.fullmatch if whole else compiled.search)(text, timeout=limits.REGEX_SECONDS) is not None
    except (TimeoutError, MemoryError):
        raise timed_out(pattern) from None


def _translate(pattern: str) -> str:
    parts, position, may_repeat = [], 0, False
    # The size of each open group so far, and of the last thing that a repeat could apply to.
    sizes, last = [0], 0
    while position < len(pattern):
        token = _TOKEN.match(pattern, position)
        if token is None or (token["repeat"] and not may_repeat) or (token[0] == ")" and len(sizes) == 1):
            raise ValueError(f"cannot read {pattern[position:][:20]!r}")
        if token[0] == "(":
            sizes.append(1)
        elif token["repeat"]:
            sizes[-1] += last * int(token["least"] or 0)
        else:
            last = sizes.pop() if token[0] == ")" else len(token[0])
            sizes[-1] += last
        if sum(sizes) > MAX_SIZE:
            raise _too_large(pattern)
        parts.append(_TRANSLATED.get(token[0], token[0]))
        position, may_repeat = token.end(), bool(token["atom"]) or token[0] == ")"
    return "".join(parts)


def _too_large(pattern: str) -> ReadError:
    return ReadError(
        f"the regex {pattern!r:.100} is nested too deeply, or over the limit of {MAX_SIZE:,} characters once its "
        "repeats are written out",
        "Use * or + in place of a large count.",
    )
