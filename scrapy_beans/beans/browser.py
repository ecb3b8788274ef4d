"""How a bean's page is rendered: `Browser` and its actions."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from scrapy_beans.errors import DeclarationError

RESOURCES = ("image", "media", "font", "stylesheet", "script", "xhr", "fetch", "texttrack", "eventsource", "other")


def _check_text(action: object, name: str, expected: str = "a CSS selector") -> None:
    value = getattr(action, name)
    if not isinstance(value, str) or not value.strip():
        raise DeclarationError(f"{type(action).__name__}: {name}={value!r} should be {expected}.")


@dataclass(frozen=True)
class Click:
    """Click the first visible match of a selector.

    Args:
        css: A CSS selector for the element.
        repeat: Page through a list: the bean reads the page before the first click and after each one. `True` clicks
            until the element is gone or disabled, and a number is the most clicks.

    Example:
        ```python
        from scrapy_beans import Bean, Browser, Click, Text


        class Hit(Bean, each=".hit", browser=Browser([Click("button.next", repeat=True)])):
            name: str = Text("h2")
        ```
    """

    css: str
    repeat: bool | int = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        _check_text(self, "css")
        if not isinstance(self.repeat, bool) and (not isinstance(self.repeat, int) or self.repeat < 1):
            raise DeclarationError(f"Click: repeat={self.repeat!r} should be True, or a number of clicks above 0.")


@dataclass(frozen=True)
class Fill:
    """Put text into an input.

    Args:
        css: A CSS selector for the input.
        text: What to put in it. It may be a password, so it is never shown.

    Example:
        ```python
        from scrapy_beans import Bean, Browser, Click, Fill, Text


        class Product(Bean, browser=Browser([Fill("#postcode", "10115"), Click("#apply")])):
            name: str = Text("h1")
        ```
    """

    css: str
    text: str = field(repr=False)

    def __post_init__(self) -> None:
        _check_text(self, "css")
        if not isinstance(self.text, str):
            raise DeclarationError(f"Fill({self.css!r}): the text should be a str, not {type(self.text).__name__}.")


@dataclass(frozen=True)
class Wait:
    """Wait until the page has a match of a selector.

    Args:
        css: A CSS selector for the element to wait for.

    Example:
        ```python
        from scrapy_beans import Bean, Browser, Text, Wait


        class Product(Bean, browser=Browser([Wait("h1")])):
            name: str = Text("h1")
        ```
    """

    css: str

    def __post_init__(self) -> None:
        _check_text(self, "css")


@dataclass(frozen=True)
class Scroll:
    """Scroll down until nothing new loads.

    Args:
        times: The most times to scroll. Without it, a page that never ends fails.

    Example:
        ```python
        from scrapy_beans import Bean, Browser, Scroll, Text


        class Post(Bean, each="article", browser=Browser([Scroll(times=5)])):
            title: str = Text("h2")
        ```
    """

    times: int | None = None

    def __post_init__(self) -> None:
        if self.times is not None and (type(self.times) is not int or self.times < 1):
            raise DeclarationError(f"Scroll: times={self.times!r} should be a whole number above 0.")


@dataclass(frozen=True)
class Script:
    """Run JavaScript in the page.

    Args:
        js: The source. If its value is a function, that is called, and a promise is awaited.

    Example:
        ```python
        from scrapy_beans import Bean, Browser, Script, Text


        class Product(Bean, browser=Browser([Script("document.querySelector('dialog').close()")])):
            name: str = Text("h1")
        ```
    """

    js: str

    def __post_init__(self) -> None:
        _check_text(self, "js", "JavaScript source")


Action = Click | Fill | Wait | Scroll | Script


@dataclass(frozen=True)
class Browser:
    """How to render a bean's pages in a browser. `browser=True` is short for `browser=Browser()`.

    Args:
        actions: What to do before the page is read, in order: `Click`, `Fill`, `Wait`, `Scroll` and `Script`.
        block: The kinds of resource not to load: `"image"`, `"media"`, `"font"`, `"stylesheet"`, `"script"`, `"xhr"`,
            `"fetch"`, `"texttrack"`, `"eventsource"` or `"other"`.

    Example:
        ```python
        from scrapy_beans import Bean, Browser, Text, Wait


        class Product(Bean, browser=Browser(actions=[Wait("h1")], block=["image", "font"])):
            name: str = Text("h1")
        ```
    """

    actions: Sequence[Action] = ()
    block: Sequence[str] = ()

    def __post_init__(self) -> None:
        actions = tuple(self.actions) if isinstance(self.actions, list | tuple) else (self.actions,)
        block = tuple(self.block) if isinstance(self.block, list | tuple | set | frozenset) else (self.block,)
        for action in actions:
            if not isinstance(action, Action):
                raise DeclarationError(
                    f"Browser: {action!r} is not an action. Use Click, Fill, Wait, Scroll or Script."
                )
        if sum(isinstance(action, Click) and bool(action.repeat) for action in actions) > 1:
            raise DeclarationError("Browser: two clicks have repeat=, and a page has one pager. Keep one of them.")
        for kind in block:
            if kind not in RESOURCES:
                raise DeclarationError(f"Browser: cannot block {kind!r}. Choose from: {', '.join(RESOURCES)}.")
        object.__setattr__(self, "actions", actions)
        object.__setattr__(self, "block", block)
