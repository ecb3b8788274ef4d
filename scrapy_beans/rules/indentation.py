"""Telling a YAML error that comes from a line's indentation from the others."""

import re
from typing import Any

ADVICE = "Keys or entries that belong together must begin in the same column."
_MISALIGNED = re.compile(r"expected (<block end>|'<document start>'), but found \(?'(<block \w+ start>|\?|-)'")


def misaligned(error: Any, lines: list[str]) -> str | None:
    """What to say, if the parser's `error` is about where its line begins."""
    if not (mark := error.problem_mark) or mark.line >= len(lines):
        return None
    line, above = lines[mark.line], _enclosing(lines[: mark.line])
    width = _width(line)
    if not above or line[width : width + 1].isspace():
        return None
    # Indented below a plain value, a line goes on with that value until its colon.
    is_run_on = error.problem.startswith("mapping values") and mark.column == line.find(":") and width > max(above)
    if not is_run_on and not (mark.column == width and _MISALIGNED.match(error.problem)):
        return None
    less = [each for each in above if each < width][:1]
    more = [each for each in above if each > width][-1:]
    others = " and ".join(f"line {above[each]} with {each}" for each in sorted(less + more, key=above.__getitem__))
    spaces = f"{width} space{'s' * (width != 1)}"
    return f"the indentation is wrong: this line begins with {spaces}{others and ', ' + others}. {ADVICE}"


def _width(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def _enclosing(lines: list[str]) -> dict[int, int]:
    """The number of the last line at each indentation that is still open, deepest first."""
    found: dict[int, int] = {}
    least = float("inf")
    for number, line in reversed(list(enumerate(lines, 1))):
        if line.strip()[:1] not in ("", "#") and _width(line) < least:
            least = _width(line)
            found[_width(line)] = number
    return found
