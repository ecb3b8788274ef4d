"""Choosing a request's User-Agent: its own, its bean's, or one from the pool `BEANS_USER_AGENTS`."""

import json
import random
import re
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.defaultheaders import DefaultHeadersMiddleware
from scrapy.http import Headers

from scrapy_beans import meta
from scrapy_beans.beans import options_of
from scrapy_beans.downloading.text_files import read_text
from scrapy_beans.errors import SettingsError
from scrapy_beans.extras import needing
from scrapy_beans.runtime.components import add_component
from scrapy_beans.runtime.registry import all_beans, readers_of

SETTING = "BEANS_USER_AGENTS"
# The library also lists mail clients and the web views of apps.
_BROWSERS = {
    "desktop": ("Chrome", "Edge", "Firefox", "Safari"),
    "mobile": ("Chrome Mobile", "Chrome Mobile iOS", "Firefox Mobile", "Mobile Safari", "Samsung Internet"),
}
_LABEL = re.compile(r"user[ _-]?agents?\s*(?::\s*|$)", re.I)


def install(crawler: Crawler) -> None:
    if _has_pool(crawler) or (_hidden_from_robots(crawler) and all_beans(crawler)):
        add_agent_middleware(crawler)


def add_agent_middleware(crawler: Crawler) -> None:
    # After the `before_download` hooks, and before Scrapy's robots.txt middleware reads the header.
    add_component(crawler.settings, "DOWNLOADER_MIDDLEWARES", AgentMiddleware, 90)


def _has_pool(crawler: Crawler) -> bool:
    return crawler.settings.get(SETTING) not in (None, "", False)


def _default_header(crawler: Crawler) -> bytes | None:
    return Headers(crawler.settings.getdict("DEFAULT_REQUEST_HEADERS")).get("User-Agent")


def _hidden_from_robots(crawler: Crawler) -> bool:
    """Whether robots.txt would be checked for the wrong agent: Scrapy adds its default headers only afterwards."""
    return crawler.settings.getbool("ROBOTSTXT_OBEY") and bool(_default_header(crawler))


class AgentMiddleware:
    """Retries, redirects and Ajax calls copy their page's header, and so keep its agent.

    A bean's agent replaces one that was copied in this way, but never the request's own.
    """

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        settings = crawler.settings
        self._pool = load_agents(settings[SETTING]) if _has_pool(crawler) else []
        self._default = _default_header(crawler) or (settings["USER_AGENT"] or "").encode()
        self._sets_default = _hidden_from_robots(crawler)

    def process_request(self, request: Request) -> None:
        current = request.headers.get("User-Agent")
        if current and current != self._default and current.decode("latin-1") != request.meta.get(meta.AGENT):
            return
        agent = self._agent_of_beans(request)
        if agent is None and self._pool and "User-Agent" not in request.headers:
            agent = random.choice(self._pool)
        if agent is not None:
            request.headers["User-Agent"] = sent = agent.encode()
            request.meta[meta.AGENT] = sent.decode("latin-1")
        elif self._sets_default and self._crawler.get_downloader_middleware(DefaultHeadersMiddleware) is not None:
            request.headers.setdefault("User-Agent", self._default)

    def _agent_of_beans(self, request: Request) -> str | None:
        for bean in readers_of(self._crawler, request):
            for name, value in (options_of(bean).headers or {}).items():
                if name.lower() == "user-agent":
                    return value
        return None


def load_agents(source: object) -> list[str]:
    if isinstance(source, str) and source in _BROWSERS:
        return _from_library(source)
    if isinstance(source, str) and source.startswith("["):
        with suppress(ValueError):
            source = json.loads(source)
    if isinstance(source, str | PathLike):
        agents = _from_file(Path(source))
    elif isinstance(source, list | tuple):
        agents = [_checked(agent, SETTING) for agent in source]
    else:
        raise SettingsError(f'{SETTING} must be "desktop", "mobile", a list or the path of a file, not {source!r}.')
    if not agents:
        raise SettingsError(f"{SETTING}: {source!r} holds no user agent. Add one, or remove the setting.")
    return agents


def _from_library(kind: str) -> list[str]:
    with needing("agents", f"{SETTING} = {kind!r}"):
        from fake_useragent import UserAgent
    # An agent is listed once for each sighting, so common ones are drawn more often.
    rows = UserAgent().data_browsers
    return [row["useragent"] for row in rows if row["type"] == kind and row["browser"] in _BROWSERS[kind]]


def _from_file(path: Path) -> list[str]:
    try:
        text = read_text(path.expanduser())
    except OSError as error:
        cause = error.strerror or error
        raise SettingsError(
            f'{SETTING}: cannot read {str(path)!r} ({cause}). Give "desktop", "mobile", a list or a file.'
        ) from None
    if text.lstrip().startswith("["):
        with suppress(ValueError):
            return [_checked(agent, f"{SETTING}: {path}") for agent in json.loads(text)]
    agents = []
    for number, line in enumerate(text.splitlines(), 1):
        # Spreadsheets quote a cell that holds a comma, and browsers' tools copy the header's name along.
        agent = " ".join(line.strip("\ufeff\u200b\x1a").split()).rstrip(",;").strip('"')
        agent = agent[label.end() :] if (label := _LABEL.match(agent)) else agent
        if agent and not agent.startswith("#"):
            agents.append(_checked(agent, f"{SETTING}: {path}, line {number}"))
    return agents


def _checked(agent: object, place: str) -> str:
    if not (isinstance(agent, str) and agent.strip() and agent.isascii() and agent.isprintable()):
        raise SettingsError(f"{place}: {agent!r} is not a user agent. Give one line of ASCII text for each.")
    return agent.strip()
