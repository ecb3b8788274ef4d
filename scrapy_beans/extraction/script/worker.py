"""The program that runs scripts: one JSON job a line in, one reply a line out, until its input closes.

It is run by path and imports nothing from the package, so that it starts at once.
"""

import faulthandler
import json
import os
import re
import sys
from typing import Any

import quickjs

MEMORY_BYTES = 256 * 2**20
SCRIPT_SECONDS = 1.0

# The serialiser holds on to the built-ins that it needs, since pages replace them.
_PRELUDE = """
var window = globalThis, self = globalThis;
Object.defineProperty(globalThis, "__beansRead", {value: ((stringify, Missing) => (root, keys) => {
    let value;
    try { value = root(); } catch (error) { if (error instanceof Missing) return "null"; throw error; }
    for (const key of keys) value = value?.[key];
    return stringify(value) ?? "null";
})(JSON.stringify, ReferenceError)});
"""
_LONG_NUMBER = re.compile(r"\d{16}")


def run(scripts: list[str], names: list[str]) -> dict[str, Any]:
    context = quickjs.Context()
    context.set_memory_limit(MEMORY_BYTES)
    context.set_time_limit(SCRIPT_SECONDS)
    context.eval(_PRELUDE)
    throws = []
    for index, script in enumerate(scripts):
        try:
            # Ending on a statement with no value spares converting whatever the script ends on.
            context.eval(script.replace("\0", "\ufffd") + "\n;void 0")
        except (quickjs.JSException, MemoryError, UnicodeError) as error:
            throws.append((index, str(error)))
    return {"throws": throws, "values": {name: _read(context, name, scripts) for name in names}}


def _read(context: Any, name: str, scripts: list[str]) -> dict[str, str]:
    root, *keys = name.split(".")
    try:
        text = context.eval(f"__beansRead(() => {root}, {json.dumps(keys)})")
        return {"json": _exact(text, name, scripts) if _LONG_NUMBER.search(text) else text}
    except (quickjs.JSException, MemoryError, RecursionError, ValueError) as error:
        return {"error": str(error).partition("\n")[0][:200]}


def _exact(text: str, name: str, scripts: list[str]) -> str:
    """JSON with no rounded integer: the engine's, or the literal that it was made from."""
    integers: list[str] = []
    json.loads(text, parse_int=integers.append)
    if all(abs(int(digits)) < 2**53 for digits in integers):
        return text
    as_doubles = json.JSONDecoder(parse_int=float)
    source = "\n".join(scripts)
    mentions = list(re.finditer(rf"(?<![\w$]){re.escape(name.rpartition('.')[2])}\s*=(?!=)\s*", source))
    if len(mentions) == 1:
        start = mentions[0].end()
        try:
            literal, end = as_doubles.raw_decode(source, start)
        except ValueError:
            pass
        else:
            if literal == as_doubles.decode(text) and re.match(r"[ \t]*(?:[;,\r\n]|$)", source[end:]):
                return source[start:end]
    raise ValueError("it holds an integer too long for JavaScript to keep exactly")


def main() -> None:
    with open(os.devnull, "w") as nowhere:
        for line in sys.stdin.buffer:
            job = json.loads(line)
            # Some built-ins ignore the engine's time limit. This watchdog needs neither the GIL nor a living parent.
            faulthandler.dump_traceback_later(job["deadline"], exit=True, file=nowhere)
            reply = json.dumps(run(job["scripts"], job["names"]))
            faulthandler.cancel_dump_traceback_later()
            print(reply, flush=True)


if __name__ == "__main__":
    main()
