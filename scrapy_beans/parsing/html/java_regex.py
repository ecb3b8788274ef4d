"""Java's regular expressions, rewritten for the `regex` package."""

import re

import regex

_TOKEN = re.compile(
    r"""\\Q.*?(?:\\E|\Z) | \\[pPxN]\{[^}]*\} | \\k<\w+> | \\0[0-3]?[0-7]{1,2} | \\c. | \\.
    | \[\^?\]? | \(\?[a-zA-Z-]+[:)] | \{\d+(?:,\d*)?\} | .""",
    re.S | re.X,
)
_FLAGS = re.compile(r"\(\?([idmsuxU]*)(?:-([idmsuxU]*))?([:)])")
_BREAKS = r"\n\r\x85\u2028\u2029"
_END = rf"(?=(?:\r\n|[{_BREAKS}])?\Z)"
_ASCII_SETS = {"d": "0-9", "w": "a-zA-Z0-9_", "s": r"\x20\t-\r"}
_SETS = {"h": r"\x20\t\xa0\u1680\u180e\u2000-\u200a\u202f\u205f\u3000", "v": rf"\x0b\f{_BREAKS}"}
_POSIX = {
    "Lower": "a-z",
    "Upper": "A-Z",
    "Alpha": "a-zA-Z",
    "Digit": "0-9",
    "Alnum": "a-zA-Z0-9",
    "Punct": r"!-/:-@\[-`{-~",
    "Graph": "!-~",
    "Print": r"\x20-~",
    "Blank": r"\x20\t",
    "Cntrl": r"\x00-\x1f\x7f",
    "XDigit": "0-9a-fA-F",
    "Space": _ASCII_SETS["s"],
}
_RENAMED = {r"\z": r"\Z", r"\Z": _END, r"\e": r"\x1b"}
_SHARED_LETTERS = "abBdDsSwWfnrtuxpPAGRXN"


def compile_java(pattern: str) -> "regex.Pattern[str]":
    """Raises ValueError for a pattern that is not valid."""
    pieces: list[str] = []
    # The flags in force in each open group.
    flags: list[set[str]] = [set()]
    depth = 0
    for token in _TOKEN.findall(pattern):
        if token[0] == "\\":
            pieces.append(_escape(token, "U" in flags[-1], in_set=depth > 0))
        elif token[0] == "[":
            depth += 1
            pieces.append(token.replace("]", r"\]"))
        elif depth:
            depth -= token == "]"
            pieces.append(re.sub("[|~:]", r"\\\g<0>", token))
        else:
            pieces.append(_outside_set(token, flags))
    try:
        # Version 1 has Java's nested sets and scoped flags, but unless told otherwise it folds "ß" into "ss".
        return regex.compile("(?-f)" + "".join(pieces), regex.V1)
    except (regex.error, OverflowError) as error:
        raise ValueError(f"{pattern!r} is not a Java regular expression: {getattr(error, 'msg', error)}") from None


def _outside_set(token: str, flags: list[set[str]]) -> str:
    now = flags[-1]
    if switch := _FLAGS.fullmatch(token):
        changed = (now | set(switch[1])) - set(switch[2] or "")
        if switch[3] == ":":
            flags.append(changed)
        else:
            flags[-1] = changed
        on, off = ("".join(flag for flag in "imsx" if (flag in changed) is state) for state in (True, False))
        return f"(?{on}{off and '-'}{off}{switch[3]}"
    if token == "{" or token.startswith("(?"):
        raise ValueError(f"{token!r} is not valid in a Java regular expression")
    if token == "(":
        flags.append(now)
    elif token == ")" and len(flags) > 1:
        flags.pop()
    elif token == "." and not now & {"s", "d"}:
        return f"[^{_BREAKS}]"
    elif token == "$" and not now & {"m", "d"}:
        return _END
    elif not token.isascii() and "i" in now and not now & {"u", "U"}:
        return f"(?-i:{token})"
    return token


def _escape(token: str, is_unicode: bool, *, in_set: bool) -> str:
    letter, rest = token[1:2], token[2:]
    members = _SETS.get(letter.lower())
    if members is None and not is_unicode:
        members = _POSIX.get(rest[1:-1]) if letter in "pP" else _ASCII_SETS.get(letter.lower())
    if members:
        return f"[{'^' * letter.isupper()}{members}]"
    if letter == "Q":
        return regex.escape(rest.removesuffix(r"\E"))
    if rest and letter in "x0c":
        code = ord(rest) ^ 64 if letter == "c" else int(rest.strip("{}"), 16 if letter == "x" else 8)
        return rf"\U{code:08x}"
    if rest and letter == "k":
        return rf"\g{rest}"
    if letter in ("b", "B") and not (is_unicode or in_set):
        word = f"[{_ASCII_SETS['w']}]"
        return f"(?{'=' if letter == 'b' else '!'}(?<={word})(?!{word})|(?<!{word})(?={word}))"
    if token not in _RENAMED and letter.isascii() and letter.isalpha() and letter not in _SHARED_LETTERS:
        raise ValueError(f"{token} is not valid in a Java regular expression")
    return _RENAMED.get(token, token.replace("{java", "{"))
