"""The add-on that wires scrapy-beans into a crawler, and decides what a dry run goes without."""

import inspect
import logging
from argparse import Namespace
from typing import Any, Self

import scrapy
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.offsite import OffsiteMiddleware
from scrapy.downloadermiddlewares.redirect import MetaRefreshMiddleware
from scrapy.exceptions import NotConfigured
from scrapy.extensions.spiderstate import SpiderState
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings, Settings
from scrapy.utils.conf import feed_process_params_from_cli
from scrapy.utils.misc import load_object

from scrapy_beans.config import DEFAULTS, Config, ConsoleConfig
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.downloading import INSTALLERS, files
from scrapy_beans.errors import SettingsError
from scrapy_beans.feeds import EXPORTERS, remote
from scrapy_beans.monitoring import filtered_links
from scrapy_beans.pipelines import per_bean
from scrapy_beans.runtime import unfinished_pages
from scrapy_beans.runtime.components import add_component, replace_component
from scrapy_beans.runtime.dry_run import dry_run_command, is_shell_starting, mark_dry_run
from scrapy_beans.runtime.registry import has_rule_files
from scrapy_beans.runtime.state import CrawlState
from scrapy_beans.sinks import extension as delivery

logger = logging.getLogger(__name__)

SCHEDULER = "scrapy_beans.scheduling.scheduler.Scheduler"
ASYNCIO_REACTOR = "twisted.internet.asyncioreactor.AsyncioSelectorReactor"
KNOWN_HOSTS = "scrapy_beans.crawling.offsite.KnownHostsMiddleware"
QUICK_META_REFRESH = "scrapy_beans.crawling.meta_refresh.QuickMetaRefreshMiddleware"
COMMAND_PAGE = "scrapy_beans.dryrun.scrapy_commands.CommandPageMiddleware"
SHELL_STARTS = "scrapy_beans.dryrun.scrapy_commands.ShellStarts"
LAZY_PIPELINES = "scrapy_beans.dryrun.scrapy_commands.LazyBeanPipelines"
PROBLEM_LOG = "scrapy_beans.monitoring.problems.ProblemLog"
CHANGES = "scrapy_beans.changes.tracker.ChangeTracker"
HEALTH = "scrapy_beans.monitoring.extension.HealthExtension"
STORED_COOKIES = "scrapy_beans.scheduling.cookies.StoredCookiesMiddleware"
START_COOKIES = "scrapy_beans.downloading.cookies.StartCookiesMiddleware"
STRICT_REFERRER = "scrapy_beans.crawling.referrer.StrictReferrerPolicy"
# The shortcuts stand in for parts of Scrapy's engine. A later Scrapy may have changed those, so it runs its own.
LAST_SCRAPY_WITH_SHORTCUTS = (2, 19)
UNUSED_DUPEFILTER = (
    "DUPEFILTER_CLASS is not used: the frontier finds duplicates itself. "
    "Set REQUEST_FINGERPRINTER_CLASS to change what counts as one."
)
COMPONENTS = {
    "EXTENSIONS": {
        "scrapy_beans.runtime.state.CrawlState": 0,
        PROBLEM_LOG: 0,
        HEALTH: 0,
        "scrapy_beans.feeds.durability.DurableFeeds": 10,
    },
    "SPIDER_MIDDLEWARES": {
        "scrapy_beans.scheduling.starts.StartsMiddleware": 0,
        "scrapy_beans.scheduling.in_flight.InterruptionMiddleware": 1,
    },
    "DOWNLOADER_MIDDLEWARES": {
        "scrapy_beans.downloading.credentials.OwnOriginMiddleware": 55,
        "scrapy_beans.crawling.hooks.BeforeDownloadMiddleware": 60,
        "scrapy_beans.downloading.limits.LimiterMiddleware": 990,
    },
}

ABOVE_COMMAND_LINE = SETTINGS_PRIORITIES["cmdline"] + 1
BELOW_COMMAND_LINE = SETTINGS_PRIORITIES["cmdline"] - 1
_NOT_IN_DRY_RUNS = (files.install, per_bean.install)
_NO_FRONTIER: dict[str, Any] = {
    "BEANS_FRONTIER": "memory",
    "BEANS_LOOP": False,
    "BEANS_WAIT_FOR_STARTS": False,
    "JOBDIR": None,
    "SCHEDULER": SCHEDULER,
}
_NO_OUTPUTS: dict[str, Any] = {"BEANS_CHANGES": None, "BEANS_SINKS": None, "FEEDS": {}, "FEED_URI": None}
_NO_DUPLICATE_FILTER = {
    "DUPEFILTER_CLASS": "scrapy.dupefilters.BaseDupeFilter",
    "SCHEDULER": "scrapy.core.scheduler.Scheduler",
}
_NO_TRACE: dict[str, Any] = {
    **_NO_FRONTIER,
    **_NO_OUTPUTS,
    "ITEM_PIPELINES": {},
    "REMOTE_CONTROL_ENABLED": False,
    "TELNETCONSOLE_ENABLED": False,
}


class Addon:
    """The Scrapy add-on that installs the scheduler, middlewares and extensions of scrapy-beans.

    A `BeanSpider` turns it on for itself. List it in `ADDONS` to give plain spiders the scheduler too.

    Args:
        crawler: The crawler to set up. Scrapy passes it.

    Example:
        ```python
        # settings.py
        ADDONS = {"scrapy_beans.Addon": 0}
        ```
    """

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    def __repr__(self) -> str:
        return "scrapy_beans.Addon"

    def update_settings(self, settings: Settings) -> None:
        _require_asyncio(self._crawler)
        if self._crawler.spider is None and is_shell_starting():
            _prepare_shell(self._crawler)
        if command := dry_run_command(self._crawler):
            _isolate(self._crawler, command)
        config = Config.from_settings(settings)
        has_console = ConsoleConfig.from_settings(settings).port is not None and not command
        if has_console:
            CrawlState.of(self._crawler).given_settings = settings.copy()
        if not command:
            _install_scheduler(settings)
            _warn_of_unread_key(self._crawler, config)
        for name, components in COMPONENTS.items():
            for path, order in components.items():
                add_component(settings, name, path, order)
        if config.is_durable:
            # It sees a response just after Scrapy's cookie middleware, and before a redirect takes its place.
            add_component(settings, "DOWNLOADER_MIDDLEWARES", STORED_COOKIES, 695)
        for feed_format, exporter in EXPORTERS.items():
            settings["FEED_EXPORTERS"].setdefault(feed_format, exporter)
        replace_component(settings, "EXTENSIONS", SpiderState, "scrapy_beans.scheduling.spider_state.SafeSpiderState")
        if settings.getint("DEPTH_LIMIT"):
            add_component(settings, "SPIDER_MIDDLEWARES", "scrapy_beans.scheduling.depth.LinksOnlyMiddleware", 2)
        if isinstance(self._crawler.spider, BeanSpider):
            add_component(settings, "EXTENSIONS", "scrapy_beans.crawling.offsite.StrayRedirects", 1)
            add_component(settings, "EXTENSIONS", "scrapy_beans.crawling.lists.ListKeeper", 1)
            if scrapy.version_info[:2] <= LAST_SCRAPY_WITH_SHORTCUTS:
                load_object("scrapy_beans.runtime.shortcuts.install")(self._crawler)
            replace_component(settings, "DOWNLOADER_MIDDLEWARES", OffsiteMiddleware, KNOWN_HOSTS)
            replace_component(settings, "DOWNLOADER_MIDDLEWARES", MetaRefreshMiddleware, QUICK_META_REFRESH)
            add_component(settings, "DOWNLOADER_MIDDLEWARES", START_COOKIES, 705)
            _limit_referer(settings)
            if command:
                add_component(settings, "DOWNLOADER_MIDDLEWARES", COMMAND_PAGE, 0)
        for install in (
            *INSTALLERS,
            filtered_links.install,
            unfinished_pages.install,
            per_bean.install,
            delivery.install,
            remote.install,
        ):
            if not (command and install in _NOT_IN_DRY_RUNS):
                install(self._crawler)
        if settings["BEANS_CHANGES"] and not command and not config.offline:
            # After `HealthExtension`, so that the verdict is known when it closes.
            add_component(settings, "EXTENSIONS", CHANGES, 2)
        if has_console or config.is_durable:
            add_component(settings, "EXTENSIONS", "scrapy_beans.monitoring.presence.Presence", 3)
            add_component(settings, "EXTENSIONS", "scrapy_beans.monitoring.added_starts.AddedStarts", 3)
        if has_console or (has_rule_files(self._crawler) and not command):
            add_component(settings, "EXTENSIONS", "scrapy_beans.dryrun.recent_pages.RecentPages", 20)
        if has_console:
            add_component(settings, "EXTENSIONS", "scrapy_beans.console.extension.Console", 20)
            add_component(settings, "DOWNLOADER_MIDDLEWARES", "scrapy_beans.console.bounds.DryRunBoundsMiddleware", 40)


class NoTraceAddon:
    """For `scrapy beans try`. It is the last add-on, so that it also takes out the outputs that others put in."""

    @classmethod
    def turn_on(cls, settings: BaseSettings) -> None:
        cls().update_settings(settings)
        settings["ADDONS"].set(cls, 10**9, ABOVE_COMMAND_LINE)

    def update_settings(self, settings: BaseSettings) -> None:
        settings.setdict(_NO_TRACE, ABOVE_COMMAND_LINE)


def _isolate(crawler: Crawler, command: str) -> None:
    """Keep a dry run from the stored frontier, the baseline, and every output that its command line does not name."""
    settings = crawler.settings
    if settings["JOBDIR"] and crawler.spider:
        # The spider may count on the `state` that it has with a JOBDIR.
        vars(crawler.spider).setdefault("state", {})
    if command == "parse":
        _keep_named_feeds(settings, inspect.getclosurevars(crawler.spidercls.start).nonlocals["opts"])
        add_component(settings, "ITEM_PIPELINES", LAZY_PIPELINES, per_bean.ORDER)
    settings.setdict(_NO_FRONTIER, ABOVE_COMMAND_LINE)
    settings.setdict(_NO_OUTPUTS, BELOW_COMMAND_LINE)
    # `try` shows the problems itself.
    for extension in (HEALTH, PROBLEM_LOG) if command == "try" else (HEALTH,):
        settings.set_in_component_priority_dict("EXTENSIONS", load_object(extension), None)
    if command in ("shell", "check"):
        # Each request must be answered, even if its URL has been fetched before.
        settings.setdict(_NO_DUPLICATE_FILTER, ABOVE_COMMAND_LINE)


def _keep_named_feeds(settings: Settings, opts: Namespace) -> None:
    """Scrapy has merged the project's feeds with those of `-o` and `-O`."""
    if (opts.output or opts.overwrite_output) and not any(each.startswith("FEEDS=") for each in opts.set):
        formats = Settings({"FEED_EXPORTERS": settings.getdict("FEED_EXPORTERS")})
        named = feed_process_params_from_cli(formats, opts.output, overwrite_output=opts.overwrite_output)
        settings.set("FEEDS", {uri: feed for uri, feed in settings.getdict("FEEDS").items() if uri in named}, "cmdline")


def _require_asyncio(crawler: Crawler) -> None:
    """A plain spider that needs another reactor runs without the add-on, unless a setting of ours would be lost."""
    settings = crawler.settings
    if settings.getbool("TWISTED_REACTOR_ENABLED", True) and settings["TWISTED_REACTOR"] != ASYNCIO_REACTOR:
        is_needed = issubclass(crawler.spidercls, BeanSpider) or any(name in settings for name in DEFAULTS)
        error = SettingsError if is_needed else NotConfigured
        raise error(f"TWISTED_REACTOR must be Scrapy's default, {ASYNCIO_REACTOR!r}, for scrapy-beans.")


def _prepare_shell(crawler: Crawler) -> None:
    """The shell would make its spider only after the components, which need the spider's beans."""
    mark_dry_run(crawler, "shell")
    if issubclass(crawler.spidercls, BeanSpider):
        crawler.spider = crawler.spidercls.from_crawler(crawler)
        add_component(crawler.settings, "EXTENSIONS", SHELL_STARTS, 0)


def _warn_of_unread_key(crawler: Crawler, config: Config) -> None:
    # A spider of scrapy-redis reads its key by itself.
    spider = crawler.spider
    needs_frontier = isinstance(spider, BeanSpider) and not hasattr(spider, "setup_redis")
    if needs_frontier and not config.is_shared and getattr(spider, "redis_key", None):
        logger.warning('The spider has a redis_key, which is read only with BEANS_FRONTIER = "redis".')


def _limit_referer(settings: Settings) -> None:
    """A page's URL may hold a key, so other origins are told only its origin, even if the page allows more."""
    if settings.getpriority("REFERRER_POLICY") == SETTINGS_PRIORITIES["default"]:
        settings.set("REFERRER_POLICY", STRICT_REFERRER, "addon")
        lax = dict.fromkeys(("", "unsafe-url", "no-referrer-when-downgrade", "scrapy-default"), STRICT_REFERRER)
        priority = max(settings.getpriority("REFERRER_POLICIES") or 0, SETTINGS_PRIORITIES["addon"])
        settings.set("REFERRER_POLICIES", lax | settings.getdict("REFERRER_POLICIES"), priority)


def _install_scheduler(settings: Settings) -> None:
    settings.set("SCHEDULER", SCHEDULER, "addon")
    if load_object(settings["SCHEDULER"]) is not load_object(SCHEDULER):
        logger.warning(
            "SCHEDULER is set to %s, so this crawl has no lanes, lazy starts, weight, loop, revisit or "
            "BEANS_FRONTIER, keeps no failed pages or cookies, and may lose pages if it is killed. Remove the setting "
            'to have them; BEANS_FRONTIER = "redis" takes the place of scrapy-redis\'s scheduler.',
            settings["SCHEDULER"],
        )
    elif (settings.getpriority("DUPEFILTER_CLASS") or 0) > SETTINGS_PRIORITIES["default"]:
        logger.warning(UNUSED_DUPEFILTER)
