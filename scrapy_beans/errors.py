"""The exception tree. Everything that scrapy-beans raises on purpose is a `BeansError`."""

from collections.abc import Callable


class BeansError(Exception):
    """The base of all our errors."""


class DeclarationError(BeansError):
    """A bean, field, template or spider is declared in a way that cannot work."""


class SettingsError(BeansError):
    """A setting has a value that cannot work."""


class FrontierError(BeansError):
    """The frontier's store cannot be used, or a request cannot be kept in it."""


class ExtractionError(BeansError):
    """A bean could not be read from a page. `text` is what the field saw, if it saw anything."""

    def __init__(
        self,
        message: str,
        *,
        bean: str = "",
        field: str = "",
        selector: str = "",
        url: str = "",
        text: str | None = None,
    ) -> None:
        super().__init__(message)
        self.bean = bean
        self.field = field
        self.selector = selector
        self.url = url
        self.text = text


class ReadError(BeansError):
    """One value could not be fetched, read or converted. Internal: the plan adds the bean, field and URL."""

    def __init__(self, fault: str, advice: str = "") -> None:
        super().__init__(fault, advice)
        self.fault = fault
        self.advice = advice

    def __str__(self) -> str:
        return f"{self.fault}. {self.advice}".rstrip()


class Rejected(BeansError):
    """Raised by a sink: the destination will never take this batch as it is."""


def describe(error: BaseException, hide: Callable[[str], str] = str) -> str:
    """`Type: message`, with no full stop. `hide` gets the message untrimmed, since a secret may end in one."""
    return f"{type(error).__name__}: {hide(str(error))}".rstrip(": .")
