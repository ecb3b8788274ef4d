"""`scrapy beans SUBCOMMAND`.

A subcommand is an ordinary `ScrapyCommand` with a line in `SUBCOMMANDS`. It declares its positional arguments in
`add_options`, and its `requires_crawler_process` and `default_settings` hold as they do in Scrapy.
Scrapy imports this package for every command of its own, so import what is slow or optional inside `run`.
"""

from scrapy.commands import ScrapyCommand

from scrapy_beans.commands.check import CheckCommand
from scrapy_beans.commands.console import ConsoleCommand
from scrapy_beans.commands.draft import DraftCommand
from scrapy_beans.commands.failed import FailedCommand
from scrapy_beans.commands.fixture import FixtureCommand
from scrapy_beans.commands.group import CommandGroup
from scrapy_beans.commands.repair import RepairCommand
from scrapy_beans.commands.report import ReportCommand
from scrapy_beans.commands.run import RunCommand
from scrapy_beans.commands.starts import StartsCommand
from scrapy_beans.commands.try_page import TryCommand

SUBCOMMANDS: dict[str, type[ScrapyCommand]] = {
    "check": CheckCommand,
    "console": ConsoleCommand,
    "draft": DraftCommand,
    "failed": FailedCommand,
    "fixture": FixtureCommand,
    "run": RunCommand,
    "repair": RepairCommand,
    "report": ReportCommand,
    "starts": StartsCommand,
    "try": TryCommand,
}


class BeansCommand(CommandGroup):
    subcommands = SUBCOMMANDS

    def short_desc(self) -> str:
        return "Work with bean spiders and their files"
