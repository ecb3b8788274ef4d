"""Whether a script that threw would have gone on to change a variable."""

import re
from dataclasses import dataclass

from scrapy_beans.errors import ReadError

_POSITION = re.compile(r"<input>:(\d+):(\d+)")
_TOKEN = re.compile(
    r""" "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' | `(?:\\.|[^`\\])*` | //[^\n]* | /\*.*?\*/ | \\.
    | (?P<open>[(\[{]) | (?P<close>[)\]}])
    | (?P<end>; | (?<=[\w"'`)\]}])[ \t]*\n(?=\s*(?:[\w$]|\Z))) """,
    re.X | re.S,
)
_GLOBAL = re.compile(r"^(?:(?:window|self|globalThis)\.)+")
_MEMBERS = r"(?:\s*\.\s*[\w$]+|\[[^\]\n]*\])*"
_WRITE = r"\s*(?:(?:[-+*/%|&^]|\*\*|\|\||&&|\?\?)?=(?![=>])|\+\+|--|\.(?:push|unshift|splice|pop|shift|sort)\()"


@dataclass(frozen=True, slots=True)
class Throw:
    script: str
    message: str

    def skipped(self) -> str:
        """The source from the top-level statement that threw to the end."""
        if self.message.startswith("SyntaxError"):
            return ""  # A browser would not have run it either.
        positions = _POSITION.findall(self.message)
        if not positions or "    at <eval>" not in self.message:
            return self.script
        line, column = map(int, positions[-1])
        # The engine counts columns in bytes.
        *above, current = self.script.encode(errors="replace").split(b"\n")[:line]
        before = b"\n".join([*above, current[: column - 1]]).decode(errors="ignore")
        return self.script[_statement_start(before) :]


def _statement_start(source: str) -> int:
    """Where the last top-level statement begins. When in doubt, earlier."""
    start = depth = 0
    for token in _TOKEN.finditer(source):
        if token["open"]:
            depth += 1
        elif token["close"]:
            depth -= 1
        elif token["end"] and depth == 0:
            start = token.end()
    return start


def check_fresh(name: str, throws: list[Throw]) -> None:
    """Raise `ReadError` if code that a throw skipped writes to the name, to a part of it, or to what holds it."""
    if not throws:
        return
    first, *rest = map(re.escape, _GLOBAL.sub("", name).split("."))
    target = _MEMBERS
    for part in reversed(rest):
        target = rf"""(?:(?:\.{part}|\[["']{part}["']\]){target})?"""
    target = rf"""(?:(?<![\w$.]){first}|\b(?:window|self|globalThis)(?:\.{first}|\[["']{first}["']\])){target}"""
    write = re.compile(rf"{target}{_WRITE}|\b(?:assign|extend)\(\s*{target}\s*,")
    for throw in throws:
        if write.search(throw.skipped()):
            reason = throw.message.partition("\n")[0][:100]
            raise ReadError(
                f"a script stopped ({reason}) before it had finished setting {name}",
                "Read it with Regex, or use browser=True.",
            )
