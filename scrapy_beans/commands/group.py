"""A Scrapy command that stands in for whichever of its subcommands is named."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import ClassVar

from scrapy.commands import BaseRunSpiderCommand, ScrapyCommand, ScrapyHelpFormatter
from scrapy.exceptions import UsageError
from scrapy.settings import Settings
from scrapy.utils.misc import load_object

from scrapy_beans.errors import BeansError
from scrapy_beans.feeds import EXPORTERS


def _offer_table_formats(settings: Settings, opts: Namespace) -> None:
    """Scrapy checks the format of `-o` and `-O` before any add-on loads, and a plain spider may have none."""
    outputs = [*(opts.output or ()), *(opts.overwrite_output or ())]
    for name in EXPORTERS.keys() - settings["FEED_EXPORTERS_BASE"].keys():
        if any(output.endswith((f".{name}", f":{name}")) for output in outputs):
            settings["FEED_EXPORTERS_BASE"][name] = EXPORTERS[name]
            settings["EXTENSIONS_BASE"]["scrapy_beans.feeds.durability.DurableFeeds"] = 10


class CommandGroup(ScrapyCommand):
    subcommands: ClassVar[Mapping[str, str]]

    def syntax(self) -> str:
        return "<subcommand> [options] [args]"

    def add_options(self, parser: ArgumentParser) -> None:
        parser.prog = "scrapy beans"
        parser.epilog = f'Use "{parser.prog} <subcommand> -h" to see the options of one.'
        choices = parser.add_subparsers(title="subcommands", dest="subcommand", metavar="NAME", prog=parser.prog)
        self._choices: dict[str, tuple[ScrapyCommand, ArgumentParser]] = {}
        for name, path in self.subcommands.items():
            command = load_object(path)()
            command.settings = self.settings
            own_parser = choices.add_parser(
                name,
                help=command.short_desc(),
                description=command.long_desc(),
                usage=f"{parser.prog} {name} {command.syntax()}",
                formatter_class=ScrapyHelpFormatter,
                conflict_handler="resolve",
            )
            command.add_options(own_parser)
            self._choices[name] = command, own_parser

    def process_options(self, args: list[str], opts: Namespace) -> None:
        if opts.subcommand is None:
            raise UsageError
        assert self.settings is not None
        self._command, self._parser = self._choices[opts.subcommand]
        with self._short_errors():
            if args:
                raise UsageError(f"unrecognized arguments: {' '.join(args)}")
            self.settings.setdict(self._command.default_settings, priority="command")
            if isinstance(self._command, BaseRunSpiderCommand):
                _offer_table_formats(self.settings, opts)
            self._command.process_options(args, opts)
        # Scrapy reads this only after the options, so a subcommand that does not crawl gets no reactor.
        self.requires_crawler_process = self._command.requires_crawler_process

    def run(self, args: list[str], opts: Namespace) -> None:
        self._command.crawler_process = self.crawler_process
        with self._short_errors():
            self._command.run(args, opts)
            sys.stdout.flush()
        self.exitcode = self._command.exitcode

    @contextmanager
    def _short_errors(self) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            self._parser.error(str(error) or "see --help")
        except BeansError as error:
            self._parser.exit(1, f"{self._parser.prog}: error: {error}\n")
        except BrokenPipeError:
            # As after `| head`. Python would complain again when it flushes on the way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)
