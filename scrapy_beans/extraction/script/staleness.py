"""Whether a script that threw would have gone on to change a variable."""

import re
from dataclasses import dataclass

from scrapy_beans.errors import ReadError

_POSITION = re.compile(r"<input>:(\d+):(\d+)")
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
        lines = self.script.encode(errors="replace").split(b"\n")[line - 1 :] or [b""]
        lines[0] = lines[0][lines[0].rfind(b";", 0, column - 1) + 1 :]
        return b"\n".join(lines).decode(errors="replace")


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
