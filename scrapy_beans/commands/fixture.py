"""`scrapy beans fixture URL|FILE`."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from scrapy.utils.conf import closest_scrapy_cfg

from scrapy_beans.commands.spiders import find_spider, read_pairs, spider_settings
from scrapy_beans.commands.try_page import PageCommand
from scrapy_beans.errors import BeansError
from scrapy_beans.secrets import REDACTED, hide_credentials


class FixtureCommand(PageCommand):
    def syntax(self) -> str:
        return "[options] URL|FILE, or --update [FOLDER]"

    def short_desc(self) -> str:
        return "Save a page with its Ajax replies and items, for pytest to replay"

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--dir", type=Path, help="where fixtures go (default: tests/fixtures beside scrapy.cfg)")
        parser.add_argument("--name", help="the fixture's folder (default: from the bean and the URL)")
        parser.add_argument("--replace", action="store_true", help="save over a fixture of that name")
        parser.add_argument("--update", action="store_true", help="rewrite the expected items from the saved pages")

    def process_options(self, args: list[str], opts: Namespace) -> None:
        super().process_options(args, opts)
        self.requires_crawler_process = not opts.update

    def run(self, args: list[str], opts: Namespace) -> None:
        root = opts.dir or Path(closest_scrapy_cfg()).parent / "tests" / "fixtures"
        try:
            if opts.update:
                self._update(Path(opts.page or root))
            else:
                self._save(root, opts)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise BeansError(f"cannot write {error.filename}: {error.strerror}.") from None

    def _save(self, root: Path, opts: Namespace) -> None:
        from scrapy_beans.dryrun.explaining import faults
        from scrapy_beans.dryrun.text import printable
        from scrapy_beans.testing.finding import rule_source
        from scrapy_beans.testing.recording import default_name, record

        run = self._try(opts)
        if found := faults(run):
            fault = hide_credentials(found[0])
            raise BeansError(printable(f"nothing was saved. {fault} `scrapy beans try` shows more."))
        assert self.settings is not None
        arguments = read_pairs("-a", opts.arguments)
        spider = find_spider(self.settings, opts.spider, arguments)
        for each in run.beans:
            name = opts.name or default_name(each, run.secrets.hide(run.target.url or Path(opts.page).stem, REDACTED))
            if opts.name and len(run.beans) > 1:
                name += f"-{each.route.bean.__name__.lower()}"
            if not each.outcome.beans and (each.faults or each.outcome.fatal):
                _warn(f"{each.route.bean.__name__} gave no item, and has no fixture.")
                continue
            rules = rule_source(each.route.bean, spider, spider_settings(self.settings, spider), arguments, root / name)
            if not record(each, run.target, root / name, run.secrets, rules, replace=opts.replace):
                _warn("the saved pages give other items than the live ones did, as when a field reads a credential.")
            for problem in each.outcome.problems:
                _warn(printable(problem.message))
            print(f"Saved {root / name} (items: {len(each.outcome.beans)}, Ajax replies: {len(each.exchanges)})")
        _warn("pages are saved as they are, but for known secrets. Look for private data before you share them.")

    def _update(self, root: Path) -> None:
        from scrapy_beans.dryrun.text import printable
        from scrapy_beans.testing.folder import MANIFEST
        from scrapy_beans.testing.recording import update

        manifests = sorted(root.rglob(MANIFEST))
        if not manifests:
            raise BeansError(f"there is no fixture in {root}. Name the folder that holds them.")
        for manifest in manifests:
            try:
                print("Updated" if update(manifest.parent) else "Unchanged", manifest.parent)
            except BeansError as error:
                print(printable(f"Not updated: {error}"), file=sys.stderr)
                self.exitcode = 1


def _warn(message: str) -> None:
    print(f"Warning: {hide_credentials(message)}", file=sys.stderr)
