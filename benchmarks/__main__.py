"""`make bench`: the tables of docs/benchmarks.md that compare speed and follow memory."""

import sys
from importlib import import_module

TABLES = (
    "real_pages",
    "structured",
    "tables",
    "paths",
    "routing",
    "crawls",
    "shares",
    "memory",
    "changes",
    "feeds",
)

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(TABLES):
        sys.exit(f"There is no table called {unknown.pop()}. Choose from {', '.join(TABLES)}.")
    for name in sys.argv[1:] or TABLES:
        import_module(f"benchmarks.{name}").main()
