"""What the text of a page's scripts tells about a name, with no syntax tree and no engine."""

import json
import re
from collections.abc import Sequence
from typing import Any

_GLOBAL_PREFIX = re.compile(r"(?:(?:window|self|globalThis|top|parent|frames)(?:\.|$))*")
_WORD = re.compile(r"[\w$]+")
_EVAL = re.compile(r"eval(?<![\w$]eval)\)?\s*\(")
_DECODED_FUNCTION = re.compile(r"Function\((?<![\w$]Function\()\s*[\w$.]+\(")
_ESCAPED_LETTER = re.compile(r"\\(?:u00|x)([4-7][0-9a-fA-F])")
# A key of `window` that is a sum or comes from a string's method, with that first string if there is one.
_BUILT_KEY = re.compile(r"""window\[\s*(?:[\w$.]+\s*\+|["'`]([\w$]*)["'`]\s*[+.])""")
_JOINED = r"""(?:\s*\+|\.concat|(?:\s*,\s*["'][\w$]*["'])+\s*\]\.join)"""
_CHANGE = r"(?:[-+*/%|&^?]{0,2}=(?![=>])|\+\+|--|\()"
_CHANGE_BEFORE = r"(?:\+\+|--|delete\s|(?:assign|extend|merge|definePropert\w+)\((?:\s*true\s*,)?)"

_GAP = r"(?:[ \t\r\n]++|//[^\r\n\u2028\u2029]*+|/\*(?s:.*?)\*/|(?!))*+"
_START = re.compile(rf"(?:{_GAP};)*{_GAP}")
_TARGET = re.compile(r"(?:(var|let|const)\s+|(?:window|self|globalThis)\.)?([A-Za-z_$][\w$]*)\s*=\s*", re.A)
_END = re.compile(rf"{_GAP}(?:;|\Z)|[ \t]*[\r\n]")
_TOKEN = re.compile(
    rf"""{_GAP}(?:
        (?P<key>[A-Za-z_$][\w$]*+)(?=\s*:)
        | '(?P<quoted>(?:[^'\\]++|\\.|(?!))*+)'
        | (?P<last_comma>,)(?<![\[{{],)(?={_GAP}[\]}}])
        | (?P<json>"(?:[^"\\]++|\\.|(?!))*+" | [-+.\w]++ | [\[\]{{}}:,])
    )""",
    re.X | re.A,
)
_REQUOTED = {"\\'": "'", '"': '\\"'}
_INDEX = re.compile(r"0|[1-9][0-9]{0,9}")
# Assigning to one of these is a syntax error, does nothing, or changes how other names are read.
_RESERVED = re.compile(
    "break|case|catch|class|const|continue|debugger|default|delete|do|else|enum|export|extends|false|finally|for|"
    "function|if|import|in|instanceof|let|new|null|return|super|switch|this|throw|true|try|typeof|var|void|while|with|"
    "undefined|NaN|Infinity|window|self|globalThis|top|parent|frames"
)


def scripts_naming(name: str, scripts: Sequence[str]) -> list[int]:
    """The positions of the scripts that name the global behind a dotted name, or may put its name together."""
    root = _keys(name)[0]
    if not root or name.startswith(("top.", "parent.", "frames.")):
        return list(range(len(scripts)))
    # The name comes first in the pattern, which lets the search skip ahead.
    word = re.compile(rf"{re.escape(root)}(?![\w$])(?:(?<![\w$].{{{len(root)}}})|(?<=\\[nrt].{{{len(root)}}}))")
    plain = (_ESCAPED_LETTER.sub(lambda escape: chr(int(escape[1], 16)), script) for script in scripts)
    return [at for at, script in enumerate(plain) if word.search(script) or _may_build(script, root)]


def is_named_in(name: str, texts: Sequence[str]) -> bool:
    """Like `scripts_naming`, but only a text that spells the global out counts."""
    root = _keys(name)[0]
    return bool(scripts_naming(name, [text for text in texts if root in text]))


def is_changed_in(name: str, script: str) -> bool:
    """Whether a script visibly assigns to the global behind a name or to a part of it, or calls one of its methods."""
    root = _keys(name)[0]
    if root not in script:
        return False
    path = rf"""(?<![\w$]){re.escape(root)}(?![\w$])(?:["']\])?(?:\??\.[\w$]+|\[[^\[\]]*\])*"""
    return bool(re.search(rf"{path}\s*{_CHANGE}|{_CHANGE_BEFORE}\s*(?:window\.)?{path}", script))


def is_declared_in(name: str, text: str) -> bool:
    """Whether a text that may not be a script at all declares the global behind a name, or sets it on `window`."""
    root = _keys(name)[0]
    return root in text and bool(re.search(rf"\b(?:(?:var|let|const)\s+|window\.){re.escape(root)}\s*=(?!=)", text))


def _keys(name: str) -> list[str]:
    return _GLOBAL_PREFIX.sub("", name, count=1).split(".")


def _may_build(script: str, root: str) -> bool:
    """Whether a script runs text, works out a key of `window`, or joins the name's start or end to something else."""
    if _EVAL.search(script) or _DECODED_FUNCTION.search(script):
        return True
    if any(root.lower().startswith(start.lower()) for start in _BUILT_KEY.findall(script)):
        return True
    starts = re.finditer(
        rf"""{re.escape(root[:2])}(?<=["'`].{{{len(root[:2])}}})([\w$]*?)(?:["'`]{_JOINED}|\$\{{)""", script
    )
    ends = re.finditer(r"""\+\s*["'`]([\w$]{2,})["'`]\s*\]""", script)
    return any(root[2:].startswith(each[1]) for each in starts) or any(root.endswith(each[1]) for each in ends)


def plain_literal(name: str, scripts: Sequence[str]) -> str | None:
    """The JSON that the engine would give for a name, or None if it takes the engine to find out.

    The engine is not needed if no script names the variable, or if only one does and it only assigns literals.
    """
    naming = scripts_naming(name, scripts)
    if len(naming) != 1:
        return None if naming else "null"
    script, (root, *keys) = scripts[naming[0]], _keys(name)
    try:
        literals = _assignments(script)
        value, _ = literals.pop(root)
        # Another variable may hold the name as a string, or clash with an earlier `let` and so stop the script.
        if literals and (
            is_named_in(name, [source for _, source in literals.values()])
            or not literals.keys().isdisjoint(_WORD.findall("\n".join(scripts[: naming[0]])))
        ):
            return None
        for key in keys:
            value = value[key]
        return json.dumps(value)
    except (ValueError, LookupError, TypeError, RecursionError):
        return None


def _assignments(script: str) -> dict[str, tuple[Any, str]]:
    """The value and source of each literal in a script. Raises `ValueError` if the script does anything else."""
    found: dict[str, tuple[Any, str]] = {}
    at = 0
    while (start := _START.match(script, at)) and start.end() < len(script):
        target = _TARGET.match(script, start.end())
        if not target or target[2] in found or _RESERVED.fullmatch(target[2]):
            raise ValueError("not a first assignment to a variable")
        value, at = literal_at(script, target.end())
        if not _END.match(script, at):
            raise ValueError("more than a literal")
        found[target[2]] = value, script[target.end() : at]
    return found


def literal_at(script: str, start: int) -> tuple[Any, int]:
    """The literal at `start`, and where it ends. Beyond JSON, it may have bare keys, single quotes and comments."""
    try:
        return _DECODER.raw_decode(script, start)
    except json.JSONDecodeError:
        pass
    pieces: list[str] = []
    at, depth = start, 0
    while (depth or not pieces) and (token := _TOKEN.match(script, at)):
        at = token.end()
        if token["key"]:
            pieces.append(f'"{token["key"]}"')
        elif token["quoted"] is not None:
            pieces.append('"' + re.sub(r'\\.|"', lambda each: _REQUOTED.get(each[0], each[0]), token["quoted"]) + '"')
        elif token["json"] or pieces[-1:] in ([], ["["], ["{"], [","]):
            pieces.append(token["json"] or ",")
            depth += (pieces[-1] in "[{") - (pieces[-1] in "]}")
    if re.search(r"\d{16}", script[start:at]):
        raise ValueError("only JSON keeps long integers")
    return _DECODER.decode(" ".join(pieces)), at


def _number(digits: str) -> float:
    """A number as JavaScript prints it, where 2.0 is 2. Large floats, NaN and Infinity are left to the engine."""
    if not abs(number := float(digits)) < 2**53:
        raise ValueError(digits)
    return int(number) if number.is_integer() else number


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An object in JavaScript's order, where keys that are array indexes come first."""
    members = dict(pairs)
    if "__proto__" in members:
        raise ValueError("sets a prototype")
    indexes = sorted((key for key in members if _INDEX.fullmatch(key) and int(key) < 2**32 - 1), key=int)
    return dict.fromkeys(indexes) | members if indexes else members


_DECODER = json.JSONDecoder(parse_float=_number, parse_constant=_number, object_pairs_hook=_object)
