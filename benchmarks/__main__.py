"""`make bench`: the tables of docs/benchmarks.md that compare speed and follow memory."""

from argparse import ArgumentParser
from importlib import import_module

from benchmarks import sample

ON_SAVED_PAGES = ("real_pages", "crawls", "shares")
TABLES = (*ON_SAVED_PAGES, "structured", "tables", "paths", "routing", "memory", "changes", "feeds")

if __name__ == "__main__":
    parser = ArgumentParser("python -m benchmarks")
    parser.add_argument("--pages", metavar="FOLDER", help="saved .html or .html.gz pages; by default, generated ones")
    parser.add_argument("tables", nargs="*", help="by default, all; with --pages, those that read the pages")
    options = parser.parse_args()
    if unknown := set(options.tables) - set(TABLES):
        parser.error(f"There is no table called {unknown.pop()}. Choose from {', '.join(TABLES)}.")
    if options.pages:
        sample.load(options.pages)
    for name in options.tables or (ON_SAVED_PAGES if options.pages else TABLES):
        main = import_module(f"benchmarks.{name}").main
        main(options.pages) if name in ON_SAVED_PAGES else main()
