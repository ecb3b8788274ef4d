"""`scrapy beans check [SPIDER...]`."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from scrapy.commands import ScrapyCommand
from scrapy.crawler import Crawler
from scrapy.utils.project import inside_project

from scrapy_beans.commands.arguments import add_spider_arguments, read_pairs
from scrapy_beans.commands.checking.finding import CheckResult
from scrapy_beans.commands.checking.loading import load_spiders
from scrapy_beans.commands.checking.names import check_names
from scrapy_beans.commands.checking.routes import check_routes, routing_table
from scrapy_beans.commands.checking.settings import check_settings
from scrapy_beans.commands.checking.starts import check_starts
from scrapy_beans.commands.rule_spider import is_rule_file, rule_spider
from scrapy_beans.commands.spiders import NEEDS_PROJECT, describe_error, unknown_spider
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.errors import BeansError


class CheckCommand(ScrapyCommand):
    requires_crawler_process = False

    def syntax(self) -> str:
        return "[options] [SPIDER ...]"

    def short_desc(self) -> str:
        return "Validate beans, routes, starts and settings, and print the routing table"

    def long_desc(self) -> str:
        return f"{self.short_desc()}. Nothing is fetched or written. The exit status is 1 if there is an error."

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("names", metavar="SPIDER", nargs="*", help="or rule files (default: every bean spider)")
        add_spider_arguments(parser)

    def run(self, args: list[str], opts: Namespace) -> None:
        arguments = read_pairs("-a", opts.arguments)
        self._levels: list[str] = []
        files = [name for name in opts.names if is_rule_file(name)]
        names = [name for name in opts.names if name not in files]
        spiders = self._choose(names) if names or not files else []
        spiders += self._load_files(files, arguments)
        for spider in spiders:
            is_file = spider.__module__ == rule_spider.__module__
            print(f"{spider.name} ({spider.rule_files[0] if is_file else f'{spider.__module__}.{spider.__name__}'})")
            crawler = self._set_up(spider, arguments)
            if crawler and isinstance(crawler.spider, BeanSpider):
                print(*routing_table(crawler.spider.catalog), sep="\n")
                self._inspect(crawler, crawler.spider)
            print()
        counts = {"spider": len(spiders), **{level: self._levels.count(level) for level in ("error", "warning")}}
        print("Checked {}: {}, {}.".format(*(f"{n} {noun}{'s' * (n != 1)}" for noun, n in counts.items())))
        self.exitcode = 1 if counts["error"] else 0

    def _load_files(self, paths: list[str], variables: dict[str, str]) -> Iterator[type[BeanSpider]]:
        assert self.settings is not None
        for path in paths:
            try:
                yield rule_spider(self.settings, path, variables)
            except BeansError as error:
                self._say(CheckResult("error", describe_error(error)))

    def _choose(self, names: list[str]) -> list[type[BeanSpider]]:
        if not inside_project():
            raise BeansError(NEEDS_PROJECT)
        assert self.settings is not None
        spiders, errors = load_spiders(self.settings)
        known = [spider.name for spider in spiders]
        chosen = [each for each in spiders if issubclass(each, BeanSpider) and each.name in (names or known)]
        for name in dict.fromkeys(names or [spider.name for spider in chosen]):
            if name not in known:
                errors.append(str(unknown_spider(name, known)))
            elif known.count(name) > 1:
                errors.append(f"{known.count(name)} spiders are named {name!r}. Give each a name of its own.")
            elif all(spider.name != name for spider in chosen):
                errors.append(f"{name!r} is not a BeanSpider, so it has no beans to check.")
        for message in errors or ([] if chosen else ["the project has no BeanSpider. Is it in SPIDER_MODULES?"]):
            self._say(CheckResult("error", message))
        return chosen

    def _set_up(self, spider: type[BeanSpider], arguments: dict[str, str]) -> Crawler | None:
        try:
            crawler = Crawler(spider, self.settings)
            crawler.spider = spider.from_crawler(crawler, **arguments)
        except Exception as error:
            self._say(CheckResult("error", describe_error(error)))
            return None
        return crawler

    def _inspect(self, crawler: Crawler, spider: BeanSpider) -> None:
        catalog = spider.catalog
        for findings in (check_settings(crawler), check_routes(catalog), check_names(catalog), check_starts(spider)):
            for finding in dict.fromkeys(_despite_errors(findings)):
                self._say(finding)

    def _say(self, finding: CheckResult) -> None:
        self._levels.append(finding.level)
        sys.stdout.flush()
        print(finding, file=sys.stderr if finding.level == "error" else sys.stdout, flush=True)


def _despite_errors(findings: Iterator[CheckResult]) -> Iterator[CheckResult]:
    try:
        yield from findings
    except Exception as error:
        yield CheckResult("error", describe_error(error))
