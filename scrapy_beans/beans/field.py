"""The base of every kind of field, and the options that they all take."""

from collections.abc import Callable
from dataclasses import MISSING
from functools import wraps
from re import Pattern
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from scrapy_beans.errors import DeclarationError

if TYPE_CHECKING:
    # To a type checker a field is a value of any type, so that `price: Decimal = Text(...)` passes.
    class _AnyValue(Any): ...  # type: ignore[misc]

else:
    _AnyValue = object


class FieldOptions(TypedDict, total=False):
    default: Any
    required: bool
    re: str | Pattern[str]
    parse: Callable[[Any], Any]
    export: bool
    decimal: str
    locale: str
    format: str
    timezone: str


class RecordsArguments:
    """Keeps the arguments of the call that made an object, so that the call can be written out as source."""

    # A slot, so that copies have it and `vars(field)`, of which baselines store a digest, does not.
    __slots__ = ("__arguments__", "__dict__", "__weakref__")

    __arguments__: tuple[tuple[Any, ...], dict[str, Any]]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if initialize := vars(cls).get("__init__"):

            @wraps(initialize)
            def record(self: RecordsArguments, /, *positional: Any, **keywords: Any) -> None:
                initialize(self, *positional, **keywords)
                # The outermost call ends last.
                object.__setattr__(self, "__arguments__", (positional, keywords))

            cls.__init__ = record  # type: ignore[method-assign, assignment]


class Field(RecordsArguments, _AnyValue):
    """Where a value comes from. Arguments are checked later, when an error can name the bean and the field."""

    def __init__(self, **options: Unpack[FieldOptions]) -> None:
        self.default = options.get("default", MISSING)
        self.required = options.get("required")
        self.re = options.get("re")
        self.parse = options.get("parse")
        self.export = options.get("export", True)
        self.decimal = options.get("decimal")
        self.locale = options.get("locale")
        self.format = options.get("format")
        self.timezone = options.get("timezone")
        self.unknown_options = [name for name in options if name not in FieldOptions.__annotations__]

    def _adopt(self, *inner: object) -> None:
        """Take over the options of wrapped fields that only make sense for the field as a whole."""
        for field in inner:
            if isinstance(field, Field):
                self.export = self.export and field.export
                if self.default is MISSING and self.required is None:
                    self.default, self.required = field.default, field.required

    def __format__(self, spec: str) -> str:
        raise DeclarationError(
            f"a {type(self).__name__} field has no value yet, so it cannot go in an f-string. "
            'In an Ajax URL, drop the f and write "{name}". Elsewhere, use parse= or Custom.'
        )

    def __or__(self, other: object) -> "Field":
        # `date: date | None = ...` and `list: list[str] = ...` end up here too; the bean then explains the shadowing.
        return self if other is None else Operation()

    def __getitem__(self, index: object) -> "Field":
        # A field already reads its first match.
        return self if index == 0 else Operation()

    __ror__ = __or__
    # Or else `__getitem__` would make a field iterable without end.
    __iter__ = None


class Operation(Field):
    """What `|` or `[...]` makes of a field. It is refused once the bean and field can be named."""

    def __repr__(self) -> str:
        return "what `|` or `[...]` makes of a field"
