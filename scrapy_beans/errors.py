"""The exception tree. Everything that scrapy-beans raises on purpose is a `BeansError`."""

from collections.abc import Callable


class BeansError(Exception):
    """The base of every error that scrapy-beans raises on purpose.

    Example:
        ```python
        from scrapy_beans import Bean, BeansError, Text, extract


        class Product(Bean):
            name: str = Text("h1")


        try:
            extract(Product, "<p>Not found</p>")
        except BeansError as error:
            print(error)
        ```
    """


class DeclarationError(BeansError):
    """A bean, field, template or spider is declared in a way that cannot work.

    It is raised when the class is created or, if the class names a later one, before the first request.

    Example:
        ```python
        from scrapy_beans import Bean, DeclarationError, Text

        try:

            class Product(Bean):
                name: str = Text("h1", defualt="")

        except DeclarationError as error:
            print(error)  # Product.name: Text has no option 'defualt'. Did you mean 'default'?
        ```
    """


class SettingsError(BeansError):
    """A setting has a value that cannot work. It is raised before the first request.

    Example:
        ```python
        from scrapy_beans import SettingsError


        async def crawl(runner, spider):
            try:
                await runner.crawl(spider)
            except SettingsError as error:
                print(f"Check settings.py: {error}")
        ```
    """


class FrontierError(BeansError):
    """The frontier's store cannot be used, or a request cannot be kept in it.

    Example:
        ```python
        from scrapy_beans import FrontierError


        async def crawl(runner, spider):
            try:
                await runner.crawl(spider)
            except FrontierError as error:
                print(f"The frontier cannot be opened: {error}")
        ```
    """


class ExtractionError(BeansError):
    """A bean could not be read from a page. Each argument but the message is also an attribute.

    Args:
        message: The place, what was seen, and the way out.
        bean: The bean's name.
        field: The name of the field that failed.
        selector: Where the field looked.
        url: The page's URL.
        text: What the field saw, or None if it found nothing.

    Example:
        ```python
        from scrapy_beans import Bean, ExtractionError, Text, extract


        class Stock(Bean):
            left: int = Text("p")


        try:
            extract(Stock, "<p>3 of 10 left</p>")
        except ExtractionError as error:
            assert (error.field, error.text) == ("left", "3 of 10 left")
        ```
    """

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
    """Raised by a sink when its destination will never take the batch as it is, so that trying again is of no use.

    Example:
        ```python
        from scrapy_beans import Rejected


        def check_reply(status: int, text: str) -> None:
            # Called from a sink's write().
            if status == 422:
                raise Rejected(text)
        ```
    """


def describe(error: BaseException, hide: Callable[[str], str] = str) -> str:
    """`Type: message`, with no full stop. `hide` gets the message untrimmed, since a secret may end in one."""
    return f"{type(error).__name__}: {hide(str(error))}".rstrip(": .")
