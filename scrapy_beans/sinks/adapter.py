"""A sink as the delivery rule calls it: refusals narrowed down to their items, and passwords hidden."""

import logging
from collections.abc import Callable, Mapping, Sequence

from scrapy_beans.beans import Bean
from scrapy_beans.errors import BeansError, Rejected, SettingsError, describe
from scrapy_beans.sinks.owners import Claim
from scrapy_beans.sinks.sink import Record, Sink
from scrapy_beans.sinks.specs import Spec

logger = logging.getLogger(__name__)

LONGEST_REASON = 500


class Outage(BeansError):
    """The first `settled` records of the batch were committed or refused before it began."""

    def __init__(self, reason: str, settled: int, *, is_final: bool = False) -> None:
        super().__init__(reason)
        self.settled = settled
        self.is_final = is_final
        """Whether the sink says that waiting would not help."""


class Unsuitable(SettingsError):
    """The sink itself says that it cannot take these beans, so waiting would not help."""


class SinkAdapter:
    """Every method blocks. A client's own exception is never chained, since it may quote the password."""

    def __init__(
        self, spec: Spec, spider: str, source_of: Callable[[type[Bean]], str] = lambda bean: bean.__module__
    ) -> None:
        self._spec, self._spider, self._source_of = spec, spider, source_of
        self._sink: Sink | None = None

    def open(self, places: Mapping[str, type[Bean]]) -> None:
        spec = self._spec
        try:
            if self._sink is None:
                spider = {"spider": self._spider} if "spider" in spec.sink.options else {}
                self._sink = spec.sink(spec.url, spider | spec.options)
            claims = {
                name: Claim(bean.__name__, self._source_of(bean), bean.__name__ in spec.names)
                for name, bean in places.items()
            }
            # A bean that a live edit moves to another file is still the same bean.
            self._sink._claims = {**claims, **self._sink._claims}
            self._sink.open(places)
        except Exception as error:
            kind = Unsuitable if isinstance(error, SettingsError) else SettingsError
            raise kind(f"Cannot open the sink {spec.label}: {self._describe(error)}") from None

    def write(self, batch: Sequence[Record], refused: dict[int, str]) -> None:
        """Put the reason for each refusal in `refused`, by index. They stand even if an `Outage` follows."""
        assert self._sink is not None
        spans = [(0, len(batch))]
        while spans:
            start, end = spans.pop()
            try:
                reasons = self._sink.write(batch[start:end]) or {}
                refused.update({range(start, end)[index]: self._tidy(str(why)) for index, why in reasons.items()})
            except Rejected as error:
                if end - start == 1:
                    refused[start] = self._describe(error)
                else:
                    middle = (start + end) // 2
                    spans += [(middle, end), (start, middle)]
            except Exception as error:
                raise Outage(self._describe(error), start, is_final=isinstance(error, SettingsError)) from None

    def close(self) -> None:
        sink, self._sink = self._sink, None
        try:
            if sink is not None:
                sink.close()
        except Exception as error:
            logger.warning("Cannot close the sink %s: %s", self._spec.label, self._describe(error))

    def _describe(self, error: Exception) -> str:
        is_plain = isinstance(error, BeansError) and str(error)
        return self._tidy(str(error) if is_plain else describe(error, self._spec.passwords.hide))

    def _tidy(self, reason: str) -> str:
        return " ".join(self._spec.passwords.hide(reason).split())[:LONGEST_REASON]
