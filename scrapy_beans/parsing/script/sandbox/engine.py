"""One page's JavaScript engine, under limits of time and memory."""

import json
from pathlib import Path
from typing import Any

import quickjs

_PRELUDE = "".join(Path(__file__).with_name(name).read_text(encoding="utf-8") for name in ("prelude.js", "browser.js"))
_LIMITS = ("InternalError: interrupted", "InternalError: out of memory", "null\n")


class OverLimitError(Exception):
    """The engine is in no state to go on."""


class ThrownError(Exception):
    pass


class Engine:
    def __init__(self, seconds: float, memory: int) -> None:
        self._context = quickjs.Context()
        self._context.eval(_PRELUDE)
        self._context.set_memory_limit(memory)
        self._context.set_time_limit(seconds)

    def run(self, source: str) -> str | None:
        """Run code, and return what it threw."""
        try:
            # Ending on no value spares converting whatever the code ends on.
            self._eval(source + "\n;void 0")
        except ThrownError as error:
            return str(error)
        return None

    def call(self, name: str, *arguments: Any) -> Any:
        """Call a function of prelude.js."""
        return json.loads(self._eval(f"__beans.call({json.dumps(json.dumps([name, arguments]))})"))

    def read(self, path: tuple[str, ...]) -> str:
        return str(self._eval(f"__beans.read({json.dumps(json.dumps(path))})"))

    def _eval(self, source: str) -> Any:
        try:
            return self._context.eval(source.replace("\0", "\ufffd").encode(errors="replace").decode())
        except MemoryError:
            raise OverLimitError from None
        except (quickjs.JSException, UnicodeError) as error:
            if str(error).startswith(_LIMITS):
                raise OverLimitError from None
            raise ThrownError(str(error).partition("\n")[0][:100]) from None
