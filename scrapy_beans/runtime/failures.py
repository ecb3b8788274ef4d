"""Why a request, or its page, was given up."""

from scrapy import Request
from scrapy import signals as scrapy_signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from twisted.python.failure import Failure

from scrapy_beans import signals
from scrapy_beans.errors import describe
from scrapy_beans.runtime.attempts import AttemptLog
from scrapy_beans.runtime.engine import EngineAdapter, is_redirect_limit
from scrapy_beans.runtime.masking import without_secrets_of
from scrapy_beans.secrets import hide_credentials


class RequestFailed(IgnoreRequest):
    """Fails a request without a traceback. A plain `IgnoreRequest`, as from robots.txt, only skips it."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


class Failures:
    """Keeps the first reason that is noted for each request. Failed downloads and exceptions are noted unasked."""

    def __init__(self, crawler: Crawler, attempts: AttemptLog) -> None:
        self._crawler = crawler
        self._attempts = attempts
        self._reasons = attempts.reasons
        crawler.signals.connect(self._attempts.settle, scrapy_signals.spider_closed)
        crawler.signals.connect(self._watch, scrapy_signals.spider_opened)
        crawler.signals.connect(self._callback_raised, scrapy_signals.spider_error)
        crawler.signals.connect(self._pipeline_raised, scrapy_signals.item_error)

    def note(self, request: Request | None, reason: str) -> None:
        if request is not None and request not in self._reasons:
            self._reasons[request] = hide_credentials(without_secrets_of(request, reason))

    def reason(self, request: Request) -> str | None:
        return self._reasons.get(request)

    def _watch(self) -> None:
        self._engine = EngineAdapter(self._crawler)
        self._engine.watch_downloads(self._downloaded)

    def _downloaded(self, result: Response | Failure, request: Request) -> None:
        if isinstance(result, Response):
            reason = f"HTTP {result.status}" if self._engine.refuses_status(result, request) else None
        else:
            reason = _download_fault(result)
        attempt = self._attempts.begin(request, result if isinstance(result, Response) else None)
        attempt.download_failed = bool(reason)
        attempt.ignored = not reason and attempt.response is None
        if reason:
            self.note(request, reason)
        if reason or attempt.ignored:
            self._crawler.signals.send_catch_log(signals.page_lost, request=request, result=result)

    def _callback_raised(self, failure: Failure, response: Response | Failure | None) -> None:
        self.note(getattr(response, "request", None), f"The callback raised {_describe(failure)}")

    def _pipeline_raised(self, failure: Failure, response: Response | Failure | None) -> None:
        self.note(getattr(response, "request", None), f"A pipeline raised {_describe(failure)}")


def _download_fault(failure: Failure) -> str | None:
    error = failure.value
    if isinstance(error, RequestFailed) or is_redirect_limit(error):
        return str(error)
    return None if isinstance(error, IgnoreRequest) else _describe(failure)


def _describe(failure: Failure) -> str:
    assert failure.value is not None
    return describe(failure.value)
