"""Who listens to a signal, and a quicker way to call them. `tests/runtime/test_receivers.py` is the contract."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from inspect import CO_VARKEYWORDS, isawaitable
from types import FunctionType, MethodType
from typing import Any

from pydispatch import dispatcher, robustapply  # type: ignore[import-untyped]
from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.exceptions import StopDownload
from scrapy.signalmanager import SignalManager
from scrapy.utils import signal as dispatch
from scrapy.utils.defer import ensure_awaitable
from scrapy.utils.misc import arg_to_iter
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

Receiver = Callable[..., Any]


def has_receivers(crawler: Crawler, signal: object) -> bool:
    return any(True for _ in _receivers(crawler.signals.sender, signal))


class QuickSignalManager(SignalManager):
    """Calls the same receivers as Scrapy's, in the same order and with the same arguments, for less CPU.

    A page sends ten signals or so, and Scrapy starts a task for each receiver of each item.
    """

    def send_catch_log(self, signal: Any, **kwargs: Any) -> list[tuple[Any, Any]]:
        unlogged = kwargs.pop("dont_log", ())
        kwargs["signal"] = signal
        results = []
        for receiver in _receivers(kwargs.setdefault("sender", self.sender), signal):
            try:
                result = _call(receiver, kwargs)
            except Exception as error:
                result = Failure()  # type: ignore[no-untyped-call]
                if not isinstance(error, (StopDownload, *arg_to_iter(unlogged))):
                    _log("Error caught on signal handler", receiver, kwargs, error)
            if isinstance(result, Deferred):
                _log("Cannot return deferreds from signal handler", receiver, kwargs)
            results.append((receiver, result))
        return results

    async def send_catch_log_async(self, signal: Any, **kwargs: Any) -> list[tuple[Any, Any]]:
        if signal is not signals.item_scraped or "dont_log" in kwargs:
            return await super().send_catch_log_async(signal, **kwargs)
        kwargs["signal"] = signal
        results: list[Any] = []
        receivers = iter(list(_receivers(kwargs.setdefault("sender", self.sender), signal)))
        for receiver in receivers:
            result = _attempt(receiver, kwargs)
            if result is not None and isawaitable(result):
                # Those after it get tasks too, so that each begins in its turn and none waits for another.
                others = (_finish(other, kwargs) for other in receivers)
                return results + await asyncio.gather(
                    _finish(receiver, kwargs, result), *others, return_exceptions=True
                )
            results.append((receiver, result))
        return results


def _receivers(sender: object, signal: object) -> Iterable[Receiver]:
    by_signal = dispatcher.connections.get(id(sender), {})
    if dispatcher.Any in by_signal or id(dispatcher.Any) in dispatcher.connections:
        references = dispatcher.getAllReceivers(sender, signal)
    else:
        references = by_signal.get(signal)
    return dispatcher.liveReceivers(references) if references else ()


def _call(receiver: Receiver, values: dict[str, Any]) -> Any:
    """Pass the receiver those of the values that it names."""
    function = receiver.__func__ if isinstance(receiver, MethodType) else receiver
    if not isinstance(function, FunctionType):
        return robustapply.robustApply(receiver, **values)
    code = function.__code__
    if code.co_flags & CO_VARKEYWORDS:
        return receiver(**values)
    names = code.co_varnames[function is not receiver : code.co_argcount]
    return receiver(**{name: values[name] for name in names if name in values})


def _attempt(receiver: Receiver, values: dict[str, Any]) -> Any:
    try:
        return _call(receiver, values)
    except Exception as error:
        _log("Error caught on signal handler", receiver, values, error)
        return error


async def _finish(receiver: Receiver, values: dict[str, Any], begun: Awaitable[Any] | None = None) -> Any:
    try:
        return receiver, await ensure_awaitable(_call(receiver, values) if begun is None else begun)
    except Exception as error:
        _log("Error caught on signal handler", receiver, values, error)
        return receiver, error


def _log(what: str, receiver: Receiver, values: dict[str, Any], error: Exception | None = None) -> None:
    """In Scrapy's words and under its logger, which users may filter by."""
    extra = {"spider": values.get("spider")}
    dispatch.logger.error(what + ": %(receiver)s", {"receiver": receiver}, exc_info=error, extra=extra)
