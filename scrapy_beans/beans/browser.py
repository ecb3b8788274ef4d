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
    """Click the first visible match. With `repeat`, the bean reads the page before the first click and after each.

    `repeat=True` clicks until the element is gone or disabled, and a number is the most clicks.
    """

    css: str
    repeat: bool | int = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        _check_text(self, "css")
        if not isinstance(self.repeat, bool) and (not isinstance(self.repeat, int) or self.repeat < 1):
            raise DeclarationError(f"Click: repeat={self.repeat!r} should be True, or a number of clicks above 0.")


@dataclass(frozen=True)
class Fill:
    """Put text into an input. It may be a password, so it is never shown."""

    css: str
    text: str = field(repr=False)

    def __post_init__(self) -> None:
        _check_text(self, "css")
        if not isinstance(self.text, str):
            raise DeclarationError(f"Fill({self.css!r}): the text should be a str, not {type(self.text).__name__}.")


@dataclass(frozen=True)
class Wait:
    """Wait until the page has a match."""

    css: str

    def __post_init__(self) -> None:
        _check_text(self, "css")


@dataclass(frozen=True)
class Scroll:
    """Scroll until nothing new loads. A page that never ends fails, unless `times` says where to stop."""

    times: int | None = None

    def __post_init__(self) -> None:
        if self.times is not None and (type(self.times) is not int or self.times < 1):
            raise DeclarationError(f"Scroll: times={self.times!r} should be a whole number above 0.")


@dataclass(frozen=True)
class Script:
    """Run JavaScript in the page. A function is called, and a promise is awaited."""

    js: str

    def __post_init__(self) -> None:
        _check_text(self, "js", "JavaScript source")


Action = Click | Fill | Wait | Scroll | Script


@dataclass(frozen=True)
class Browser:
    """Render the page, and run `actions` in order. `block` names the kinds of resource that are not loaded."""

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
