"""What can be known of code without running it, remembered because a site repeats its scripts on every page."""

from functools import lru_cache

from .effects import Effects
from .scopes import FUNCTIONS, Path
from .syntax import Script, descendants, parse

_LONG = 20_000
_LONGEST_KEPT = 500_000


class Analysis:
    def __init__(self, source: str) -> None:
        self.script = Script(source)
        self._statements: dict[int, tuple[str, Effects]] = {}

    def statement(self, index: int) -> tuple[str, Effects]:
        """A statement's code, and a copy of its effects to add to."""
        if index not in self._statements:
            statement = self.script.statements[index]
            self._statements[index] = statement.source, Effects(statement.node)
        source, effects = self._statements[index]
        return source, effects.copy()


_remembered = lru_cache(128)(Analysis)
_remembered_long = lru_cache(6)(Analysis)


def analyse(source: str) -> Analysis:
    if len(source) > _LONGEST_KEPT:
        return Analysis(source)
    return _remembered_long(source) if len(source) > _LONG else _remembered(source)


@lru_cache(256)
def effects_of_call(source: str, this: Path, arguments: tuple[Path | None, ...]) -> Effects:
    tree = parse(f"({source})")
    tree = parse(f"({{{source}}})") if tree.has_error else tree
    function = next((node for node in descendants(tree) if node.type in FUNCTIONS), tree)
    return Effects(function, this or None, arguments).copy()
