"""`scrapy beans draft URL|FILE...`."""

import keyword
import re
import sys
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from scrapy.commands import ScrapyCommand
from scrapy.exceptions import UsageError
from scrapy.settings import SETTINGS_PRIORITIES
from scrapy.utils.project import inside_project

from scrapy_beans.commands.spiders import WITHOUT_PROJECT, add_pairs, read_pairs
from scrapy_beans.commands.try_page import read_saved_page
from scrapy_beans.errors import BeansError
from scrapy_beans.extraction import Page
from scrapy_beans.extraction.scope import is_web_url
from scrapy_beans.runtime.atomic_write import write_whole
from scrapy_beans.secrets import hide_credentials


class DraftCommand(ScrapyCommand):
    def syntax(self) -> str:
        return "[options] URL|FILE..."

    def short_desc(self) -> str:
        return "Write a crawl from a page, the values that you see on it, and a page that lists it"

    def add_options(self, parser: ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument(
            "pages", metavar="URL|FILE", nargs="*", help="an item's page, a page that lists it, or both"
        )
        add_pairs(parser, "-f", "fields", "a field, and its value on the item's page; repeat a name for a list")
        parser.add_argument("--url", action="append", default=[], help="the address of a FILE; one for each, in order")
        parser.add_argument("--name", default="Item", help="the name of the item's bean (default: Item)")
        parser.add_argument("-o", dest="output", metavar="FILE", help="write a rule file, or Python if it ends in .py")
        parser.add_argument("-O", dest="overwrite", metavar="FILE", help="the same, and overwrite the file")

    def process_options(self, args: list[str], opts: Namespace) -> None:
        super().process_options(args, opts)
        assert self.settings is not None
        self.settings.setdict({"LOG_LEVEL": "CRITICAL", "LOG_FILE": None}, SETTINGS_PRIORITIES["cmdline"] - 1)
        if not inside_project():
            self.settings.setdict(WITHOUT_PROJECT, "command")

    def run(self, args: list[str], opts: Namespace) -> None:
        from scrapy_beans.drafting.site_job import DraftSpider, draft_crawl
        from scrapy_beans.drafting.url_templates import secret_names
        from scrapy_beans.dryrun.alone import run_alone

        values, output, sources = _values(opts.fields), _output(opts), _sources(opts.pages, opts.url)
        _check_name("--name", opts.name)
        assert self.crawler_process is not None
        job = partial(draft_crawl, sources=sources, values=values, name=opts.name)
        result = run_alone(self.crawler_process, DraftSpider, {}, job)
        draft = result.draft
        for note in result.notes:
            _say(note)
        for name, reason in draft.reasons.items():
            _say(f"Not found: {opts.name}.{name}: {reason}")
        if result.is_empty:
            raise BeansError(
                "no field was found, so there is no draft." + " Name one with -f NAME=VALUE." * (not values)
            )
        self.exitcode = 1 if draft.missing else 0
        is_python = output is not None and output.suffix.lower() == ".py"
        for name in secret_names(draft.starts):
            how = f"Set the environment variable {name.upper()}" if is_python else f"Pass -a {name}=..."
            _say(f"The address has a credential, which the draft leaves out. {how} when you run it.")
        if output is None:
            print(draft.yaml(), end="")
            return
        _write(output, draft.python() if is_python else draft.yaml(), may_exist=bool(opts.overwrite))
        lacking = f", without {', '.join(draft.missing)}" * bool(draft.missing)
        command = f"scrapy runspider {output}" if is_python else f"scrapy beans run {output}"
        _say(f"Wrote {output}{lacking}." + f" Run it with: {command} -O items.csv" * bool(draft.starts))


def _values(pairs: list[str]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for pair in pairs:
        [(name, value)] = read_pairs("-f", [pair]).items()
        _check_name("-f", name := name.strip())
        if not value.strip():
            raise UsageError(f"-f {name}= has no value. Give the text that the page shows")
        values.setdefault(name, []).append(value.strip())
    return values


def _check_name(flag: str, name: str) -> None:
    if not name.isidentifier() or keyword.iskeyword(name) or name.startswith("_"):
        raise UsageError(f"{flag}: {name!r} cannot be a name. Use letters, digits and _, and no Python keyword")


def _sources(pages: list[str], addresses: list[str]) -> list[str | Page]:
    """Each URL as it is, and each file as a page."""
    if not pages:
        raise UsageError("name a URL or a file")
    if any(re.match(r"(?i)https?://[^/?#]*@", each) for each in (*pages, *addresses)):
        raise UsageError(
            "take the user and the password out of the URL, and pass "
            "-s HTTPAUTH_USER=... -s HTTPAUTH_PASS=... -s HTTPAUTH_DOMAIN=HOST"
        )
    files = [page for page in pages if not is_web_url(page)]
    bodies = list(map(read_saved_page, files))
    if not all(map(is_web_url, addresses)) or (len(addresses) != len(files) and (addresses or len(pages) > 1)):
        raise UsageError("--url takes the http or https address of a FILE. Give one for each file, in their order")
    saved = map(Page, bodies, addresses or [""])
    return [page if is_web_url(page) else next(saved) for page in pages]


def _output(opts: Namespace) -> Path | None:
    if opts.output and opts.overwrite:
        raise UsageError("pass -o or -O, not both")
    if not (name := opts.output or opts.overwrite):
        return None
    path = Path(name).expanduser()
    if path.suffix.lower() not in (".yaml", ".yml", ".py"):
        raise UsageError(f"{name} should end in .yaml for a rule file, or in .py for Python")
    if not path.parent.is_dir():
        raise BeansError(f"cannot write {path}: there is no folder {path.parent}.")
    if opts.output:
        _refuse_existing(path)
    return path


def _refuse_existing(path: Path) -> None:
    if path.exists() or path.is_symlink():
        raise BeansError(f"{path} exists already. Choose another name, or overwrite it with -O.")


def _write(path: Path, source: str, *, may_exist: bool) -> None:
    if not may_exist:
        _refuse_existing(path)
    try:
        write_whole(path.resolve(), source.encode(), keep_mode=True)
    except OSError as error:
        raise BeansError(f"cannot write {path}: {error.strerror}.") from None


def _say(line: str) -> None:
    from scrapy_beans.dryrun.text import printable

    print(printable(hide_credentials(line)), file=sys.stderr)
