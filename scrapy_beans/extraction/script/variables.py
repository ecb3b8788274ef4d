"""Variables by name, each a value, None or the reason that it cannot be trusted."""

import asyncio
import re
from collections.abc import Sequence
from typing import Any

from scrapy_beans.errors import DeclarationError, ReadError
from scrapy_beans.extraction.json import parse_json
from scrapy_beans.extraction.script.process import WorkerProcess
from scrapy_beans.extraction.script.staleness import Throw, check_fresh

_NAME = re.compile(r"(?!\d)[\w$]+(?:\.(?!\d)[\w$]+)*")
_WORKER = WorkerProcess()


def check_name(name: str) -> None:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise DeclarationError(
            f'{name!r} is not a JavaScript name. Give a global or dotted name, such as "app.config", '
            "and put indexes in the path."
        )


def evaluate(scripts: Sequence[str], names: Sequence[str]) -> dict[str, Any]:
    """Run the scripts and read each name as JSON data, None if it is undefined, or a `ReadError`. Blocks."""
    if not scripts or not names:
        return dict.fromkeys(names)
    try:
        reply = _WORKER.ask({"scripts": list(scripts), "names": list(names)})
    except ReadError as error:
        return dict.fromkeys(names, error)
    throws = [Throw(scripts[index], message) for index, message in reply["throws"]]
    return {name: _value(name, reply["values"][name], throws) for name in names}


async def evaluate_async(scripts: Sequence[str], names: Sequence[str]) -> dict[str, Any]:
    """`evaluate`, leaving the event loop free."""
    return await asyncio.get_running_loop().run_in_executor(_WORKER.thread, evaluate, scripts, names)


def _value(name: str, answer: dict[str, str], throws: list[Throw]) -> Any:
    if "error" in answer:
        return ReadError(f"{name} cannot be read as JSON ({answer['error']})", "Name a part of it, or use Regex.")
    try:
        check_fresh(name, throws)
        return parse_json(answer["json"])
    except ReadError as error:
        return error
