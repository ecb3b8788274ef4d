"""`scrapy beans repair SPIDER`."""

import sys
from argparse import ArgumentParser, Namespace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from scrapy import Spider
from scrapy.commands import ScrapyCommand
from scrapy.settings import SETTINGS_PRIORITIES
from scrapy.utils.spider import iter_spider_classes

from scrapy_beans.commands.report import archive_of
from scrapy_beans.commands.spiders import add_spider, add_spider_arguments, describe_error, find_spider, read_pairs
from scrapy_beans.errors import BeansError
from scrapy_beans.secrets import hide_credentials

if TYPE_CHECKING:
    from scrapy_beans.drafting.spider_repair import SpiderRepair


class RepairCommand(ScrapyCommand):
    def syntax(self) -> str:
        return "[options] [SPIDER]"

    def short_desc(self) -> str:
        return "Find the fields that a redesign broke, and show or write their repair"

    def long_desc(self) -> str:
        return (
            "Fetch the pages that the last healthy run kept, find each broken field on them again, and print the "
            "change as a diff, with its evidence. The exit status is 1 if something could not be checked or mended."
        )

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        add_spider(parser)
        parser.add_argument("--write", action="store_true", help="apply the diff to the rule file or Python source")
        parser.add_argument("--project", metavar="NAME", help="the Scrapyd project, if several have such a spider")
        add_spider_arguments(parser)

    def process_options(self, args: list[str], opts: Namespace) -> None:
        super().process_options(args, opts)
        assert self.settings is not None
        self.settings.setdict({"LOG_LEVEL": "WARNING", "LOG_FILE": None}, SETTINGS_PRIORITIES["cmdline"] - 1)
        # A cache would answer with the pages from before the redesign.
        self.settings.set("HTTPCACHE_ENABLED", False, "cmdline")
        self._arguments = read_pairs("-a", opts.arguments)
        if opts.name and opts.name.endswith(".py"):
            self._spider = _spider_in(Path(opts.name).expanduser())
        else:
            self._spider = find_spider(self.settings, opts.name, self._arguments)

    def run(self, args: list[str], opts: Namespace) -> None:
        from scrapy_beans.drafting.spider_repair import repair_spider
        from scrapy_beans.dryrun.alone import run_alone

        assert self.crawler_process is not None
        archive, name = archive_of(self._spider.name, opts.project), opts.name or self._spider.name
        if not archive.has_kept_pages():
            raise BeansError(
                f"no pages are kept for {name}, so there is nothing to compare today's with. A healthy run keeps them "
                f"in {archive.folder / 'kept'}: run this where the crawl runs. If it was never healthy, see what a "
                "page gives with `scrapy beans try`, or start afresh with `scrapy beans draft`."
            )
        job = partial(repair_spider, archive=archive)
        result = run_alone(self.crawler_process, self._spider, self._arguments, job)
        self._show(result)
        if result.edits.changed and opts.write:
            result.edits.write()
            changed = ", ".join(file.label for file in result.edits.files)
            _say(f"Changed {changed}. Run the crawl again to check the repair.")
        elif result.edits.changed:
            _say("Nothing was changed. Check the diff, and apply it with --write.")
        elif not result.faults:
            _say(f"Nothing is broken: the beans read {result.pages} of today's pages as they read the kept ones.")
        self.exitcode = int(bool(result.faults))

    def _show(self, result: "SpiderRepair") -> None:
        """Only the diff goes to standard output, so that it can be saved as a patch."""
        for note in result.notes:
            _say(f"Note: {note}")
        for name, mended in result.found.items():
            _say(f"Repair for {name}: {mended.evidence}")
        for name, reason in result.faults.items():
            _say(f"NOT MENDED {name}: {reason}")
        print(result.edits.diff(), end="", flush=True)


def _spider_in(path: Path) -> type[Spider]:
    """The spider that `scrapy runspider` would run."""
    if not path.is_file():
        raise BeansError(f"{path}: there is no Python file at {path.absolute()}.")
    sys.path.insert(0, str(path.resolve().parent))
    try:
        spiders = [*iter_spider_classes(import_module(path.resolve().stem))]
    except Exception as error:
        raise BeansError(f"{path} cannot be imported. {describe_error(error)}") from error
    if not spiders:
        raise BeansError(f"{path} has no spider. Give the file that you run with `scrapy runspider`.")
    return spiders[-1]


def _say(line: str) -> None:
    from scrapy_beans.dryrun.text import printable

    print(printable(hide_credentials(line)), file=sys.stderr, flush=True)
