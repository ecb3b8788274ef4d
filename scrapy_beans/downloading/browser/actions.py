"""Running a `Browser`'s actions in a tab."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from playwright.async_api import Error, Locator

from scrapy_beans.beans.browser import Action, Click, Fill, Script, Scroll, Wait
from scrapy_beans.downloading.browser.pending_requests import Deadline
from scrapy_beans.downloading.browser.tab import QUIET_SECONDS, RenderFailed, Tab
from scrapy_beans.parsing.page import Rendered
from scrapy_beans.runtime.failures import RequestFailed

MOST_SCROLLS = 200
MOST_CLICKS = 1000
MOST_CHANGED_COUNTERS = 2
# How long a page may sit idle after a scroll or click before that is taken for its end.
END_SECONDS = 1.5

_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_USABLE = "([element]) => element && !element.closest(':disabled, [disabled], [aria-disabled=true], .disabled')"


async def perform(tab: Tab, actions: Sequence[Action]) -> list[tuple[str, Rendered]]:
    """Run the actions, and return the pages to read. Those after a repeated click run on each of its pages."""
    for index, action in enumerate(actions):
        if isinstance(action, Click) and action.repeat:
            return await _read_pager(tab, action, actions[index + 1 :])
        if isinstance(action, Scroll):
            await _scroll(tab, action)
        else:
            await _act(tab, action)
    await tab.check_complete()
    return [await tab.snapshot()]


async def _act(tab: Tab, action: Click | Fill | Wait | Script) -> None:
    async with tab.step(action):
        match action:
            case Click(css):
                await _visible(tab, css).click()
            case Fill(css, text):
                await _visible(tab, css).fill(text)
            case Wait(css):
                await tab.page.locator(css).first.wait_for(state="attached")
            case Script(js):
                await tab.page.evaluate(js)
        await tab.settle()


async def _scroll(tab: Tab, scroll: Scroll) -> None:
    async with tab.step(scroll):
        await tab.call("beginScroll")
    for number in range(scroll.times or MOST_SCROLLS):
        async with tab.step(scroll):
            size = await tab.call("size")
        tab.reset_requests()
        from_top = number == 0
        while True:
            await _pass_down(tab, scroll, from_top=from_top)
            async with tab.step(scroll):
                has_grown = await _changes(tab, size, "size")
                if not (from_top := await tab.call("mustRepeat")):
                    if await tab.call("hasGap"):
                        raise RenderFailed(f"{scroll} would miss rows, as a list replaced all of its rows at once.")
                    break
        if not has_grown:
            tab.check_requests(scroll)
            return
    if scroll.times is None:
        raise RequestFailed(f"The page still grew after {MOST_SCROLLS} scrolls. Say where to stop with `times`.")


async def _pass_down(tab: Tab, scroll: Scroll, *, from_top: bool) -> None:
    """Scroll to the present end. A list that drops rows is left to load each screen before it is moved on."""
    async with tab.step(scroll):
        await tab.call("beginPass", from_top)
    while True:
        async with tab.step(scroll):
            if await tab.call("advance"):
                return
            if not await tab.pending.is_idle():
                await tab.settle(0.05)
                # What is still open has had its time, and would hold up every further screen.
                tab.pending.forget()


async def _read_pager(tab: Tab, click: Click, then: Sequence[Action]) -> list[tuple[str, Rendered]]:
    pages: list[tuple[str, Rendered]] = []
    seen: list[Counter[str]] = []
    has_grown = False
    for clicks in range(MOST_CLICKS + 1 if click.repeat is True else click.repeat + 1):
        shown = await perform(tab, then)
        async with tab.step(click):
            content = await tab.call("content", click.css)
            if (parts := Counter(content)) in seen:
                return pages
            if seen and _extends(parts, seen[-1], has_grown=has_grown):
                pages.pop()  # "Load more" keeps the earlier rows, which would be read twice.
            seen.append(parts)
            pages += shown
            if (click.repeat is not True and clicks == click.repeat) or not await _click_next(tab, click, content):
                return pages
            has_grown = await tab.call("joinRows")
            if not _extends(Counter(await tab.call("content", click.css)), parts, has_grown=has_grown):
                await tab.call("forgetRows")
    raise RequestFailed(f"{click} found no end in {MOST_CLICKS} clicks. Say where to stop: give `repeat` a number.")


def _extends(page: Counter[str], earlier: Counter[str], *, has_grown: bool) -> bool:
    """Whether it shows all of the earlier page. Beside a list that has grown, a count like "20 of 95" may change."""
    if not has_grown or (earlier - page).total() > MOST_CHANGED_COUNTERS:
        return earlier < page
    gone, new = (
        Counter(_NUMBER.sub("0", text) for text in part.elements()) for part in (earlier - page, page - earlier)
    )
    return gone < new


async def _click_next(tab: Tab, click: Click, content: list[str]) -> bool:
    """Click the pager's button, and return whether that showed another page."""
    button, deadline = _visible(tab, click.css), Deadline(END_SECONDS)
    while not await _usable(button):
        if deadline.spent:
            await tab.settle(0)
            if not await _usable(button):
                return False
        await deadline.wait(0.1)
    await tab.call("noteRows")
    tab.reset_requests()
    await button.click()
    changed = await _changes(tab, content, "content", click.css)
    tab.check_requests(click)
    return changed


async def _usable(button: Locator) -> bool:
    return bool(await button.evaluate_all(_USABLE))


async def _changes(tab: Tab, before: Any, probe: str, argument: object = None) -> bool:
    """Whether the page comes to rest in another state than `before`."""
    deadline, last = Deadline(END_SECONDS), before
    while not deadline.spent:
        await deadline.wait(0.3)
        await tab.pending.finish()
        previous, last = last, await _state(tab, probe, argument)
        if previous == last != before:
            break
    # One request may lead to the next, while the page shows a spinner or nothing new.
    await tab.settle(QUIET_SECONDS if last == before else 0)
    return bool(await _state(tab, probe, argument) != before)


async def _state(tab: Tab, probe: str, argument: object) -> Any:
    while True:
        try:
            return await tab.call(probe, argument)
        except Error as error:
            if "navigat" not in error.message and "context" not in error.message:
                raise
        await tab.settle()


def _visible(tab: Tab, css: str) -> Locator:
    return tab.page.locator(css).locator("visible=true").first
