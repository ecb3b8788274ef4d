"""Mistakes in a class body that Python accepts, and that would quietly give wrong values."""

import dataclasses
import inspect
import warnings
from collections.abc import Collection, Mapping
from typing import Annotated, Any, get_args, get_origin

from scrapy_beans.beans.field import Field, Operation
from scrapy_beans.beans.options import Options
from scrapy_beans.beans.shapes import Namespace
from scrapy_beans.errors import DeclarationError


def keep_inherited_fields(bean: type) -> None:
    """Write into the class body, before it becomes a dataclass, what Python's own lookup would find."""
    annotations = inspect.get_annotations(bean)
    nearest: dict[str, dataclasses.Field[Any]] = {}
    chosen: dict[str, dataclasses.Field[Any]] = {}
    for base in reversed(bean.__mro__[1:]):
        fields = vars(base).get("__dataclass_fields__", {})
        chosen |= fields
        nearest |= {name: fields[name] for name in inspect.get_annotations(base) if name in fields}
    for name, field in nearest.items():
        if name in vars(bean):
            continue
        if name in annotations:
            # A new type alone would leave a plain attribute that always holds the parent's default.
            if Field in field.metadata:
                setattr(bean, name, field.metadata[Field])
        elif field is not chosen[name]:
            # In a diamond, what the first parent only inherits would beat the second parent's override.
            bean.__annotations__ = {**inspect.get_annotations(bean), name: field.type}
            setattr(bean, name, field)


_OPTIONS = frozenset(option.name for option in dataclasses.fields(Options))


def check_value(place: str, value: object, annotation: Any) -> None:
    """Refuse a value that looks like a field and is not one, such as `Text` with no call or a list of fields."""
    if isinstance(value, Operation):
        raise DeclarationError(
            f"{place}: a field takes no `|` or `[...]`. Use First(...) for alternatives, default= for a fallback, "
            "Attr(...) for an attribute, and the selector to pick a match."
        )
    if _is_kind(value) or (isinstance(value, tuple) and _holds_field(value)):
        raise DeclarationError(f"{place}: this is not a field. Call it, and leave no comma after the call.")
    if isinstance(value, dataclasses.Field) and isinstance(value.default, Field):
        raise DeclarationError(f"{place}: a field inside dataclasses.field() is never read. Assign it directly.")
    if isinstance(value, list | dict) and _holds_field(value) and "ClassVar" not in str(annotation):
        raise DeclarationError(
            f"{place}: fields in a {type(value).__name__} are never read. For every match, write "
            "`list[str] = Text(...)`; for a group of values, use Nested(...)."
        )


def check_plain_annotation(place: str, annotation: Any, namespace: Namespace) -> None:
    """Refuse a field that stands in the annotation of a plain attribute, which would always hold its default."""
    try:
        annotation = namespace.resolve(annotation, include_extras=True)
    except DeclarationError:
        return  # The type of a plain attribute need not be known.
    if _is_kind(annotation) or _names_field(annotation):
        raise DeclarationError(f'{place}: a field in the annotation is never read. Write `: str = Text("h1")`.')


def warn_of_options_in_body(bean: type, given: Collection[str]) -> None:
    """Only a warning, since such a name may be the bean's own constant."""
    for name in sorted(_OPTIONS.intersection(vars(bean)).difference(inspect.get_annotations(bean), given)):
        if not hasattr(vars(bean)[name], "__get__"):
            warnings.warn(
                f"{bean.__name__}.{name} is not an option in the class body. Write class {bean.__name__}(Bean, "
                f"{name}=...), or annotate it as a ClassVar if it is a constant of your own.",
                stacklevel=3,
            )


def _is_kind(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Field)


def _holds_field(values: Collection[object]) -> bool:
    return any(isinstance(each, Field) for each in (values.values() if isinstance(values, Mapping) else values))


def _names_field(annotation: Any) -> bool:
    arguments = get_args(annotation)
    if get_origin(annotation) is Annotated and _holds_field(arguments[1:]):
        return True
    return any(map(_names_field, arguments))
