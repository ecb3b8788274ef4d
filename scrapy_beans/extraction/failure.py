"""A value that could not be read, and the wording of the problem that it becomes."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from scrapy_beans.errors import ReadError
from scrapy_beans.errors import describe as describe
from scrapy_beans.extraction.outcome import Cause, Problem

_OPTION = re.compile(r'(?<!\S)[a-z_]+=[ "]')


class DownloadError(ReadError):
    """A field's request gave no reply to read."""

    def __init__(self, fault: str, advice: str = "", *, kind: Cause = "download") -> None:
        super().__init__(fault, advice)
        self.kind = kind


class FieldFailure(ReadError):
    """A `ReadError` with the text that was seen. If `reported`, its cause is already among the problems."""

    def __init__(
        self,
        fault: str,
        advice: str = "",
        *,
        text: str | None = None,
        reported: bool = False,
        kind: Cause = "unreadable",
    ) -> None:
        super().__init__(fault, advice)
        self.kind = kind
        self.text = text
        self.reported = reported
        # True if a list was read and every element was bad, as against there being nothing to read it from.
        self.of_elements = reported
        # For a dropped bean, the problem that dropped it.
        self.cause: Problem | None = None

    @classmethod
    def of(cls, error: Exception, text: str | None = None) -> "FieldFailure":
        if isinstance(error, FieldFailure):
            return error
        if isinstance(error, ReadError):
            return cls(error.fault, error.advice, text=text, kind=getattr(error, "kind", "unreadable"))
        return cls(describe(error), text=text)


def is_scrapys(error: Exception, name: str) -> bool:
    """Whether the error is Scrapy's exception of that name. This layer may not import Scrapy."""
    return any(base.__name__ == name for base in type(error).__mro__)


def kind_of_fetch_error(error: Exception) -> Cause:
    """A request that a middleware or a hook chose to ignore would be ignored at another try too."""
    cause = error.__cause__ if isinstance(error, ReadError) and error.__cause__ else error
    if not isinstance(cause, Exception) or is_scrapys(cause, "RequestFailed"):
        return "not_found" if getattr(cause, "status", None) in (404, 410) else "download"
    return "unreadable" if is_scrapys(cause, "IgnoreRequest") or is_scrapys(cause, "DropItem") else "download"


@dataclass(frozen=True, slots=True)
class FieldRef:
    """A field, as a message names it."""

    bean: str
    field: str
    selector: str = ""
    respell: Callable[[str], str] = str
    """Turns a message's Python into the syntax that the bean was declared in."""

    @classmethod
    def of(cls, bean: type, field: str, selector: str = "") -> "FieldRef":
        return cls(bean.__name__, field, selector, getattr(bean, "__respell__", str))

    def __str__(self) -> str:
        return f"{self.bean}.{self.field}"

    def problem(self, error: Exception, url: str, *, missing: bool = False, dropped: bool = False) -> Problem:
        failure = FieldFailure.of(error)
        where = " ".join(filter(None, [self.selector and f'"{self.selector}"', url and f"at {url}"]))
        # A cause's message is in its own bean's syntax already.
        advice = failure.advice if failure.cause else self.respell(failure.advice)
        # Only a fault that names an option has Python in it. Any other may quote a page or a library.
        fault = self.respell(failure.fault) if _OPTION.search(failure.fault) else failure.fault
        message = f"{self}: {fault}{where and f' ({where})'}. {advice}".rstrip()
        cause = "missing" if missing else failure.kind
        return Problem(self.bean, self.field, self.selector, url, failure.text, message, cause, dropped)
