"""Two places where the inheritance of dataclasses would quietly read the wrong field, or none."""

import dataclasses
import inspect
from typing import Any

from scrapy_beans.beans.field import Field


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
