"""`scrapy beans try URL|FILE`."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from scrapy.commands import ScrapyCommand
from scrapy.exceptions import UsageError
from scrapy.settings import SETTINGS_PRIORITIES

from scrapy_beans.commands.spiders import add_pairs, add_spider_arguments, find_spider, read_pairs
from scrapy_beans.errors import BeansError
from scrapy_beans.extraction.scope import is_web_url

if TYPE_CHECKING:
    from scrapy_beans.dryrun.reading import DryRun


class PageCommand(ScrapyCommand):
    """The base of the subcommands that read one page."""

    def syntax(self) -> str:
        return "[options] URL|FILE"

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("page", metavar="URL|FILE", nargs="?", help="a page to download, or a saved one")
        parser.add_argument("--spider", metavar="NAME", help="or a rule file (default: the project's only spider)")
        parser.add_argument("--url", help="the address of FILE; without it no Ajax field is fetched")
        parser.add_argument("--bean", metavar="NAME", help="read with this bean, whatever the URL")
        add_spider_arguments(parser)
        add_pairs(parser, "--carry", "carry", "a Carried value")

    def process_options(self, args: list[str], opts: Namespace) -> None:
        super().process_options(args, opts)
        assert self.settings is not None
        self.settings.setdict({"LOG_LEVEL": "WARNING", "LOG_FILE": None}, SETTINGS_PRIORITIES["cmdline"] - 1)

    def _try(self, opts: Namespace) -> "DryRun":
        from scrapy_beans.dryrun.alone import try_alone
        from scrapy_beans.dryrun.reading import Target

        assert self.settings is not None
        assert self.crawler_process is not None
        if opts.page is None:
            raise UsageError("name a URL or a file")
        if opts.url and (is_web_url(opts.page) or not is_web_url(opts.url)):
            raise UsageError("--url takes the http or https address of a FILE")
        url, body = (opts.page, None) if is_web_url(opts.page) else (opts.url or "", read_saved_page(opts.page))
        target = Target(url, body, opts.bean, read_pairs("--carry", opts.carry))
        arguments = read_pairs("-a", opts.arguments)
        spider = find_spider(self.settings, opts.spider, arguments)
        return try_alone(self.crawler_process, spider, arguments, target)


class TryCommand(PageCommand):
    def short_desc(self) -> str:
        return "Read one page, and show what each field and link gives"

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--json", action="store_true", help="print one JSON object")

    def run(self, args: list[str], opts: Namespace) -> None:
        from scrapy_beans.dryrun.explaining import explain
        from scrapy_beans.dryrun.text import as_text, printable

        explanation = explain(self._try(opts))
        print(json.dumps(explanation, indent=2) if opts.json else as_text(explanation), flush=True)
        for fault in explanation["faults"]:
            print(printable(f"No item: {fault}"), file=sys.stderr)
            self.exitcode = 1


def read_saved_page(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise BeansError(f"cannot read {path}: {error.strerror}. Name a file, or an http or https URL.") from None
