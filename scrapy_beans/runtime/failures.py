"""Why a request, or its page, was given up."""

from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy import signals as scrapy_signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.spidermiddlewares.httperror import HttpError, HttpErrorMiddleware
from twisted.python.failure import Failure

from scrapy_beans.errors import describe
from scrapy_beans.runtime.account import Account
from scrapy_beans.runtime.engine import EngineAdapter
from scrapy_beans.runtime.masking import without_secrets_of
from scrapy_beans.secrets import hide_credentials


class RequestFailed(IgnoreRequest):
    """Ends a request as a failure, and with no traceback. A plain `IgnoreRequest`, as from robots.txt, is a choice."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


class Failures:
    """The first reason noted for each request. It notes by itself those that Scrapy knows of."""

    def __init__(self, crawler: Crawler, account: Account) -> None:
        self._crawler = crawler
        self._reasons: WeakKeyDictionary[Request, str] = WeakKeyDictionary()
        self._statuses: HttpErrorMiddleware | None = None
        self._account = account
        self._account.reason = self.reason
        crawler.signals.connect(self._account.settle, scrapy_signals.spider_closed)
        crawler.signals.connect(self._watch, scrapy_signals.spider_opened)
        crawler.signals.connect(self._callback_raised, scrapy_signals.spider_error)
        crawler.signals.connect(self._pipeline_raised, scrapy_signals.item_error)

    def note(self, request: Request | None, reason: str) -> None:
        if request is not None and request not in self._reasons:
            self._reasons[request] = hide_credentials(without_secrets_of(request, reason))

    def reason(self, request: Request) -> str | None:
        return self._reasons.get(request)

    def _watch(self) -> None:
        self._statuses = self._crawler.get_spider_middleware(HttpErrorMiddleware)
        EngineAdapter(self._crawler).watch_downloads(self._downloaded)

    def _downloaded(self, result: Response | Failure, request: Request) -> None:
        reason = self._refused_status(result, request) if isinstance(result, Response) else _download_fault(result)
        attempt = self._account.begin(request, result if isinstance(result, Response) else None)
        attempt.download_failed = bool(reason)
        attempt.ignored = not reason and attempt.response is None
        if reason:
            self.note(request, reason)

    def _refused_status(self, response: Response, request: Request) -> str | None:
        if not 200 <= response.status < 300 and self._statuses:
            response.request = response.request or request
            try:
                self._statuses.process_spider_input(response)
            except HttpError:
                return f"HTTP {response.status}"
        return None

    def _callback_raised(self, failure: Failure, response: Response | Failure | None) -> None:
        self.note(getattr(response, "request", None), f"The callback raised {_describe(failure)}")

    def _pipeline_raised(self, failure: Failure, response: Response | Failure | None) -> None:
        self.note(getattr(response, "request", None), f"A pipeline raised {_describe(failure)}")


def _download_fault(failure: Failure) -> str | None:
    error = failure.value
    if isinstance(error, RequestFailed) or (isinstance(error, IgnoreRequest) and "max redirections" in str(error)):
        return str(error)
    return None if isinstance(error, IgnoreRequest) else _describe(failure)


def _describe(failure: Failure) -> str:
    assert failure.value is not None
    return describe(failure.value)
