"""`scrapy beans SUBCOMMAND`.

A subcommand is an ordinary `ScrapyCommand` with a line in `SUBCOMMANDS`. It declares its positional arguments in
`add_options`, and its `requires_crawler_process` and `default_settings` hold as they do in Scrapy.
Scrapy imports this package for every command of its own, so the subcommands are only named here. `scrapy beans` imports
them all, so each imports what is slow or optional inside `run`.
"""

from scrapy_beans.commands.group import CommandGroup

SUBCOMMANDS: dict[str, str] = {
    "check": f"{__name__}.check.CheckCommand",
    "console": f"{__name__}.console.ConsoleCommand",
    "draft": f"{__name__}.draft.DraftCommand",
    "failed": f"{__name__}.failed.FailedCommand",
    "fixture": f"{__name__}.fixture.FixtureCommand",
    "run": f"{__name__}.run.RunCommand",
    "repair": f"{__name__}.repair.RepairCommand",
    "report": f"{__name__}.report.ReportCommand",
    "starts": f"{__name__}.starts.StartsCommand",
    "try": f"{__name__}.try_page.TryCommand",
}


class BeansCommand(CommandGroup):
    subcommands = SUBCOMMANDS

    def short_desc(self) -> str:
        return "Work with bean spiders and their files"
