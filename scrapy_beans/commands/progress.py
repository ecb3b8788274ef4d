"""The live progress line at the foot of a terminal."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta

from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.text import Text
from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.utils.asyncio import create_looping_call

from scrapy_beans.runtime.progress import Progress, ProgressMeter

REFRESH_SECONDS = 0.25
_GAP = "   "


class ProgressLine:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._progress: Progress | None = None
        # Soft wrapping leaves long log lines to the terminal, so that a URL can be copied whole.
        console = Console(file=sys.stderr, soft_wrap=True, markup=False, highlight=False, emoji=False)
        self._live = Live(
            self, console=console, auto_refresh=False, redirect_stdout=not crawler.settings.getbool("LOG_STDOUT")
        )
        crawler.signals.connect(self._begin, signals.spider_opened)

    @contextmanager
    def shown(self) -> Iterator[None]:
        terminal = sys.stderr
        with self._live:
            for handler in logging.root.handlers:
                if isinstance(handler, logging.StreamHandler) and handler.stream is terminal:
                    handler.setStream(sys.stderr)
            yield

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if self._progress:
            yield Text("\n").join(progress_lines(self._progress, options.max_width))

    def _begin(self) -> None:
        self._meter = ProgressMeter(self._crawler)
        self._ticks = create_looping_call(self._refresh)
        self._ticks.start(REFRESH_SECONDS)
        self._crawler.signals.connect(self._end, signals.spider_closed)

    def _refresh(self) -> None:
        self._progress = self._meter.read()
        self._live.refresh()

    def _end(self) -> None:
        """The line that stays on the screen has the rate of the whole crawl."""
        if self._ticks.running:
            self._ticks.stop()
        last = self._meter.read()
        self._progress = replace(
            last, pages_per_second=last.pages / last.seconds if last.seconds else 0, is_closing=False
        )
        self._live.refresh()


def progress_lines(progress: Progress, width: int) -> list[Text]:
    """As few lines as hold every figure with its label."""
    lines: list[Text] = []
    for cell in _cells(progress):
        cell.truncate(width, overflow="ellipsis")
        if lines and lines[-1].cell_len + len(_GAP) + cell.cell_len <= width:
            lines[-1].append(_GAP).append(cell)
        else:
            lines.append(Text().append(cell))
    return lines


def _cells(progress: Progress) -> Iterator[Text]:
    yield Text(str(timedelta(seconds=int(progress.seconds))), "cyan")
    yield _cell("pages", f"{progress.pages:,}")
    yield _cell("items", f"{progress.items:,}", "bold green")
    rate = progress.pages_per_second
    yield _cell("rate", f"{rate * 60:.0f}/min" if 0 < rate < 1 else f"{rate:,.{int(rate < 10)}f}/s")
    for label, count in (("lanes", progress.lanes), ("queue", progress.queued)):
        if count is not None:
            yield _cell(label, f"{count:,}")
    yield _cell("errors", f"{progress.errors:,}", "bold red" if progress.errors else "bold")
    if progress.failed_pages:
        yield _cell("failed pages", f"{progress.failed_pages:,}", "bold red")
    if progress.is_closing:
        yield Text("stopping…", "yellow")


def _cell(label: str, figure: str, style: str = "bold") -> Text:
    return Text.assemble((f"{label} ", "dim"), (figure, style))
