"""The compile step's view of a field, and the base that every kind of field implements."""

from __future__ import annotations

import inspect
from dataclasses import dataclass, field, replace

from scrapy_beans.beans import Bean, Field, Kind, Shape
from scrapy_beans.beans.field import FieldOptions
from scrapy_beans.beans.options import suggest
from scrapy_beans.conversion.vocabulary import A_LOCALE, is_locale
from scrapy_beans.conversion.zones import A_ZONE, is_zone
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction.failure import FieldRef
from scrapy_beans.extraction.scope import Reader


class BaseField(Field):
    """A kind of field. To add one, subclass this in `fields/` and export it from `scrapy_beans`."""

    # Whether, as the `read=` of a Json field, it takes any JSON value and not only text.
    reads_json = False

    @property
    def selector(self) -> str:
        """What messages quote to say where the field looked."""
        return ""

    @property
    def needs_object(self) -> bool:
        """Whether it can find nothing in a JSON value that is not an object."""
        return False

    def compile(self, context: CompileContext) -> Reader:
        """Check the arguments, note in `context.needs` what the field needs, and return its reader."""
        raise NotImplementedError


@dataclass
class Requirements:
    """What one field of a bean needs, gathered while it compiles."""

    nested: list[type[Bean]] = field(default_factory=list)
    forced: list[type[Bean]] = field(default_factory=list)
    ajax_urls: list[str] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    placeholders: list[str] = field(default_factory=list)
    all_values: bool = False
    follows: bool = False
    carries: bool = False
    downloads: bool = False
    trail: bool = False


@dataclass(frozen=True)
class CompileContext:
    """The place that a field fills. `fields` is the field being compiled, then those that wrap it."""

    bean: type[Bean]
    place: FieldRef
    shape: Shape
    needs: Requirements
    fields: tuple[Field, ...] = ()

    @property
    def many(self) -> bool:
        return self.shape.kind is Kind.LIST

    def compile(self, source: object) -> Reader:
        """Compile a field into this one. Its wrappers' `re=`, `parse=` and options of conversion apply."""
        if not isinstance(source, BaseField):
            raise DeclarationError(f"{source!r} is not a field. Pass one such as Text(...) or Json(...).")
        _check_options(source)
        return source.compile(replace(self, fields=(source, *self.fields)))


def _check_options(source: BaseField) -> None:
    if source.unknown_options:
        name = source.unknown_options[0]
        own = [each for each in inspect.signature(type(source)).parameters if each != "options"]
        advice = suggest(name, [*own, *FieldOptions.__annotations__])
        raise DeclarationError(f"{type(source).__name__} has no option {name!r}. {advice}")
    if source.parse is not None and (not callable(source.parse) or inspect.iscoroutinefunction(source.parse)):
        raise DeclarationError(f"parse={source.parse!r} should be a plain function. Use Custom for work that waits.")
    if source.decimal not in (None, ".", ","):
        raise DeclarationError(f'decimal={source.decimal!r} should be "." or ",".')
    if source.locale is not None and not is_locale(source.locale):
        raise DeclarationError(f"locale={source.locale!r} should be {A_LOCALE}.")
    if not isinstance(source.format, str | None):
        raise DeclarationError(f'format={source.format!r} should be a strptime format, "unix", "unix_ms" or "bytes".')
    if source.timezone is not None and not is_zone(source.timezone):
        raise DeclarationError(f"timezone={source.timezone!r} should be {A_ZONE}.")
    if not isinstance(source.required, bool | None) or not isinstance(source.export, bool):
        raise DeclarationError("required= and export= should be True or False.")


def selector_of(*parts: object, joint: str = " -> ") -> str:
    """One selector for a field made of others."""
    return joint.join(
        filter(None, (part.selector if isinstance(part, BaseField) else str(part or "") for part in parts))
    )
