"""Running the pipelines that a bean lists on its items, ahead of `ITEM_PIPELINES`."""

import asyncio
import inspect
import logging
from collections.abc import Callable
from copy import copy
from typing import Any, Self

from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.utils.defer import ensure_awaitable
from scrapy.utils.misc import build_from_crawler, load_object

from scrapy_beans.beans import Bean, options_of
from scrapy_beans.beans.bean import holds_failure
from scrapy_beans.errors import DeclarationError, SettingsError, describe
from scrapy_beans.pipelines.unique import check_filters
from scrapy_beans.runtime.components import add_component
from scrapy_beans.runtime.outputs import current_bean
from scrapy_beans.runtime.registry import all_beans, check_new_beans, registry_of

logger = logging.getLogger(__name__)

FACTORY = "BEANS_PIPELINE_FACTORY"
ORDER = -1_000_000
_HOOKS = {"open_spider": (), "process_item": ("item",), "close_spider": ()}


class Stage:
    """A pipeline whose methods may be plain, async or return a Deferred, and may want the spider."""

    def __init__(self, pipeline: object, crawler: Crawler, place: str) -> None:
        self.pipeline, self.name = pipeline, type(pipeline).__name__
        self._hooks: dict[str, tuple[Callable[..., Any], tuple[object, ...]]] = {}
        for hook, arguments in _HOOKS.items():
            if (method := getattr(pipeline, hook, None)) is None:
                continue
            if _accepts(method, *arguments):
                self._hooks[hook] = method, ()
            elif _accepts(method, *arguments, "spider"):
                self._hooks[hook] = method, (crawler.spider,)
            else:
                wanted = ", ".join(("self", *arguments))
                raise DeclarationError(f"{place}: {self.name}.{hook} must take ({wanted}) or ({wanted}, spider).")
        if not self._hooks:
            raise DeclarationError(f"{place}: a {self.name} is not a pipeline. Give it process_item(self, item).")

    async def open(self) -> None:
        await self._call("open_spider")

    async def close(self) -> None:
        await self._call("close_spider")

    async def process(self, item: Any) -> Any:
        if "process_item" in self._hooks and (item := await self._call("process_item", item)) is None:
            raise TypeError(f"{self.name}.process_item returned None. Return the item, or raise DropItem.")
        return item

    async def _call(self, hook: str, *arguments: object) -> Any:
        if hook not in self._hooks:
            return None
        method, spider = self._hooks[hook]
        return await ensure_awaitable(method(*arguments, *spider))


class Stages:
    """Builds each pipeline once, however many beans list it and however they name it."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._factory = _factory(crawler.settings[FACTORY])
        self._built: dict[type, object | None] = {}
        # By id, since an instance need not be hashable, and two equal ones are still two.
        self._stages: dict[int, Stage] = {}

    def of(self, bean: type[Bean]) -> list[Stage]:
        place = f"{bean.__name__}, pipelines"
        pipelines = [self._pipeline(listed, place) for listed in options_of(bean).pipelines]
        check_filters(bean, pipelines)
        return [self._stage(pipeline, place) for pipeline in pipelines if pipeline is not None]

    def _stage(self, pipeline: object, place: str) -> Stage:
        if id(pipeline) not in self._stages:
            self._stages[id(pipeline)] = Stage(pipeline, self._crawler, place)
        return self._stages[id(pipeline)]

    def _pipeline(self, listed: object, place: str) -> object | None:
        if isinstance(listed, str):
            try:
                listed = load_object(listed)
            except (ImportError, NameError, ValueError) as error:
                raise DeclarationError(f"{place}: cannot import {listed!r} ({error}). Check the path.") from error
        if not isinstance(listed, type):
            return listed
        if listed not in self._built:
            self._built[listed] = self._build(listed, place)
        return self._built[listed]

    def _build(self, kind: type, place: str) -> object | None:
        try:
            made = self._factory(kind, self._crawler) if self._factory else None
            return build_from_crawler(kind, self._crawler) if made is None else made
        except NotConfigured as reason:
            level = logging.WARNING if reason.args else logging.INFO
            logger.log(level, "Disabled %s: %s", kind.__name__, str(reason) or "not configured")
            return None
        except Exception as error:
            raise DeclarationError(
                f"{place}: cannot build {kind.__name__} ({describe(error)}). If it needs arguments, "
                f"list an instance, give it from_crawler, or set {FACTORY}."
            ) from error


def _factory(setting: Any) -> Callable[[type, Crawler], object] | None:
    if setting is None or setting == "":
        return None
    try:
        factory: Callable[[type, Crawler], object] = load_object(setting)
    except (ImportError, NameError, TypeError, ValueError) as error:
        raise SettingsError(f"{FACTORY} must be a function or its dotted path, not {setting!r} ({error}).") from error
    if inspect.iscoroutinefunction(factory) or not _accepts(factory, "class", "crawler"):
        raise SettingsError(f"{FACTORY} must be a plain function of (pipeline_class, crawler), not {setting!r}.")
    return factory


def _accepts(function: Callable[..., Any], *arguments: object) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        return False
    except ValueError:
        # Some built-in functions have no signature to check.
        return True
    return True


def item_beans(crawler: Crawler) -> list[type[Bean]]:
    """The spider's beans that become items. A plain spider lists none."""
    registry = registry_of(crawler)
    return [bean for bean in registry.beans if options_of(bean).emit] if registry else []


def install(crawler: Crawler) -> None:
    """Add `BeanPipelines` to every crawl, since a callback may yield a bean that the spider does not list."""
    add_component(crawler.settings, "ITEM_PIPELINES", BeanPipelines, ORDER)


class BeanPipelines:
    """The spider's beans get their pipelines before the crawl, and any other bean with its first item."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._has_sinks = bool(crawler.settings["BEANS_SINKS"])
        self._has_changes = bool(crawler.settings["BEANS_CHANGES"])
        self._stages = Stages(crawler)
        self._known = {bean: self._stages.of(bean) for bean in sorted(all_beans(crawler), key=lambda b: b.__name__)}
        self._ready: dict[type, list[Stage]] = {}
        self._opened: list[Stage] = []
        self._faults: dict[Stage, Exception] = {}
        self._opening = asyncio.Lock()
        check_new_beans(crawler, self._stages.of)

    async def open_spider(self) -> None:
        for bean, stages in self._known.items():
            await self._open(bean, stages)

    async def process_item(self, item: Any) -> Any:
        if not isinstance(item, Bean):
            current_bean.set(None)
            return item
        # Sinks and changes must know which fields had failed, even if a pipeline replaces a nested bean with a dict.
        current_bean.set(copy(item) if self._has_sinks or (self._has_changes and holds_failure(item)) else item)
        bean = type(item)
        if bean not in self._ready:
            await self._open(bean, self._stages.of(bean))
        for stage in self._ready[bean]:
            item = await stage.process(item)
        return item

    async def close_spider(self) -> None:
        while self._opened:
            stage = self._opened.pop()
            try:
                await stage.close()
            except Exception:
                logger.exception("%s.close_spider failed.", stage.name, extra={"spider": self._crawler.spider})

    async def _open(self, bean: type[Bean], stages: list[Stage]) -> None:
        async with self._opening:
            for stage in stages:
                if stage in self._faults:
                    raise self._faults[stage].with_traceback(None)
                if stage not in self._opened:
                    try:
                        await stage.open()
                    except Exception as error:
                        self._faults[stage] = error
                        raise
                    self._opened.append(stage)
            self._ready[bean] = stages
