"""A program: a document on standard input; its HTML, or the reason for failing, on standard output.

It and the converters beside it import nothing from the package, which would bring Scrapy into every process.
"""

import runpy
import sys
from contextlib import suppress
from pathlib import Path


def _limit(memory: int, seconds: int) -> None:
    # Not every system has these limits. The one on time ends a process whose crawl was killed.
    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_CPU, (seconds + 5, seconds + 5))
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))


def _answer(kind: str) -> tuple[int, str]:
    try:
        convert = runpy.run_path(str(Path(__file__).with_name(f"from_{kind}.py")))["convert"]
        title, body = convert(sys.stdin.buffer.read())
    except ModuleNotFoundError as error:
        return 1, f"it needs the package {error.name}. Install scrapy-beans with its extra: [documents]"
    except MemoryError:
        return 1, "it needs more memory than the limit allows"
    except Exception as error:
        return 1, str(error) if type(error) is ValueError else f"it is damaged ({error!r})"
    return 0, f"<!DOCTYPE html><html><head><title>{title}</title></head><body>{body}</body></html>"


if __name__ == "__main__":
    _limit(int(sys.argv[2]), int(sys.argv[3]))
    status, text = _answer(sys.argv[1])
    sys.stdout.buffer.write(text.encode(errors="replace"))
    sys.exit(status)
