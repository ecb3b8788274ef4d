"""`scrapy beans report [SPIDER]`."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping

from scrapy.commands import ScrapyCommand

from scrapy_beans.commands.spiders import add_spider, find_spider
from scrapy_beans.errors import BeansError
from scrapy_beans.monitoring.archive import Archive, daily_totals
from scrapy_beans.monitoring.run import render

_TOTALS = ("pages", "items", "failed")


class ReportCommand(ScrapyCommand):
    requires_crawler_process = False

    def syntax(self) -> str:
        return "[options] [SPIDER]"

    def short_desc(self) -> str:
        return "Show a spider's past runs, daily totals and last report"

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        add_spider(parser)
        parser.add_argument("--spider", metavar="NAME", help="the same as SPIDER")
        parser.add_argument("--project", metavar="NAME", help="the Scrapyd project, if several have such a spider")
        parser.add_argument("--last", metavar="N", type=int, default=10, help="how many runs and days (default: 10)")
        parser.add_argument("--json", action="store_true", help="print JSON, with the counts of every field and host")

    def run(self, args: list[str], opts: Namespace) -> None:
        assert self.settings is not None
        if opts.last < 1:
            raise BeansError(f"--last must be 1 or more, not {opts.last}.")
        name = opts.name or opts.spider
        # A spider that was run from a file has a history, though no project lists it.
        if not (name and Archive.of(name, "default").folder.is_dir()):
            name = find_spider(self.settings, name).name
        runs = archive_of(name, opts.project).runs()
        days = dict(list(daily_totals(runs).items())[-opts.last :])
        runs = runs[-opts.last :]
        if opts.json:
            print(json.dumps({"spider": name, "runs": [run.data() for run in runs], "days": days}, indent=2))
        elif not runs:
            print(f"No run of {name!r} is on record.")
        else:
            print(f"{'Started':19}{_heads(_TOTALS)}  Verdict  Finish reason")
            for run in runs:
                print(f"{run.started[:19].replace('T', ' ')}{_cells(run.totals, _TOTALS)}  {run.verdict:9}{run.reason}")
            columns = (*_TOTALS, "runs", "broken")
            print(f"\n{'Day':19}{_heads(columns)}")
            for day, counts in days.items():
                print(f"{day:19}{_cells(counts, columns)}")
            print(f"\n{render(runs[-1])}")


def archive_of(spider: str, project: str | None) -> Archive:
    archive = Archive.of(spider, project)
    projects = archive.projects()
    if project or not projects:
        return archive
    if len(projects) > 1:
        raise BeansError(f"the projects {', '.join(projects)} each have a spider {spider!r}. Pass --project.")
    return Archive.of(spider, projects[0])


def _heads(names: tuple[str, ...]) -> str:
    return "".join(f"{name.title():>11}" for name in names)


def _cells(counts: Mapping[str, int], names: tuple[str, ...]) -> str:
    return "".join(f"{counts.get(name, 0):>11,}" for name in names)
