"""A repair as the console offers it: shown with its evidence, and saved through the editor."""

import re
import secrets
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from scrapy_beans import meta
from scrapy_beans.console.editor import Editor, rule_names
from scrapy_beans.console.json_api import ApiError
from scrapy_beans.console.view import CrawlView, Data
from scrapy_beans.monitoring.archive import Archive
from scrapy_beans.monitoring.extension import HealthExtension, repair_command
from scrapy_beans.rules.source import text_of

if TYPE_CHECKING:
    from scrapy_beans.drafting.spider_repair import SpiderRepair

# Advice that names a command, and the same for someone who is looking at the console.
_ADVICE = {
    r"`scrapy beans try (\S+)`": r"Try, under Rules, on \1",
    r"`scrapy beans try`": "Try, under Rules",
    r"give it to `scrapy beans draft`": "click it on the page that Try shows",
}


@dataclass(frozen=True)
class RepairedFile:
    name: str
    text: str
    version: str
    """That of the text which was repaired."""


@dataclass(frozen=True)
class OfferedRepair:
    result: "SpiderRepair"
    files: list[RepairedFile]
    command: str | None
    """What applies the changes to Python source, if there are any."""
    id: str = field(default_factory=lambda: secrets.token_hex(8))

    def shown(self) -> Data:
        result = self.result
        spellings = {place.removesuffix("="): pair for place, pair in result.edits.spellings.items()}
        changes = [
            {"name": name, "old": spellings[name][0], "new": spellings[name][1], "evidence": each.evidence}
            | {"pages": [page._asdict() for page in getattr(each, "pages", ())]}
            for name, each in result.found.items()
            if name in spellings
        ]
        return {
            "id": self.id,
            "changes": changes,
            "faults": [{"name": name, "reason": _reworded(reason)} for name, reason in result.faults.items()],
            "notes": [*map(_reworded, result.notes)],
            "pages": result.pages,
            "diff": result.edits.diff(),
            "files": [file.name for file in self.files],
            "command": self.command,
        }

    async def save(self, editor: Editor) -> list[Data]:
        """If one of the files has changed, none is saved."""
        if not self.files:
            raise ApiError(409, "This repair changes no rule file, so there is nothing to save.")
        for file in self.files:
            if editor.read(file.name)["version"] != file.version:
                raise _changed(file.name)
        return [await editor.save(file.name, file.text, file.version) for file in self.files]


async def find_repair(crawl: CrawlView) -> OfferedRepair:
    # Drafting is slow to import, and few crawls need it.
    from scrapy_beans.drafting.rule_edits import EditedRuleFile
    from scrapy_beans.drafting.spider_repair import RunningCrawl, repair_spider

    read = {name: crawl.editor.read(name) for name in rule_names(crawl.spider)}
    running, own = None, crawl.spider.crawler
    if own.crawling and (health := own.get_extension(HealthExtension)):
        running = RunningCrawl((await crawl.assess()).findings, health.keeper, {meta.CONSOLE_TRIED: crawl.bounds})
    async with crawl.fetching() as crawler:
        result = await repair_spider(crawler, Archive.of(crawl.spider.name), running)
    files = []
    for file in result.edits.files:
        if isinstance(file, EditedRuleFile):
            if text_of(file.original) != read[name := file.path.name]["text"]:
                raise _changed(name)
            files.append(RepairedFile(name, text_of(file.content), read[name]["version"]))
    has_python = len(files) < len(result.edits.files)
    return OfferedRepair(result, files, f"{repair_command(crawl.spider)} --write" if has_python else None)


def _changed(name: str) -> ApiError:
    return ApiError(409, f"{name} has changed meanwhile, so nothing was saved. Look for the repair again.")


def _reworded(advice: str) -> str:
    for pattern, words in _ADVICE.items():
        advice = re.sub(pattern, words, advice)
    return advice
