"""`scrapy beans starts FILE`."""

import json
from argparse import ArgumentParser, Namespace
from typing import Any, ClassVar

from scrapy import Request
from scrapy.commands import ScrapyCommand
from scrapy.utils.log import configure_logging

from scrapy_beans import meta
from scrapy_beans.starts import BadStarts, StartFile


class StartsCommand(ScrapyCommand):
    requires_crawler_process = False
    default_settings: ClassVar[dict[str, Any]] = {"LOG_FORMAT": "%(message)s", "LOG_LEVEL": "INFO"}

    def syntax(self) -> str:
        return "[options] FILE"

    def short_desc(self) -> str:
        return "Print the requests that a start file gives"

    def long_desc(self) -> str:
        return f"{self.short_desc()}, one a line, and fetch nothing. The exit status is 1 if any line is bad."

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("file", metavar="FILE", help="text, CSV, JSON or JSON Lines")
        parser.add_argument("--encoding", metavar="NAME", help="the file's own encoding (default: UTF-8 or UTF-16)")

    def run(self, args: list[str], opts: Namespace) -> None:
        configure_logging(self.settings)
        bad = BadStarts()
        for request in StartFile(opts.file, opts.encoding).requests(bad.report):
            print(_describe(request))
        bad.summarise()
        self.exitcode = 1 if bad.count else 0


def _describe(request: Request) -> str:
    options = {
        "headers": dict(request.headers.to_unicode_dict()),
        "cookies": request.cookies,
        "body": request.body.decode(request.encoding),
        "priority": request.priority,
        "encoding": request.meta.get(meta.ENCODING),
    }
    given = [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in options.items() if value]
    return " ".join([request.method, request.url, *given])
