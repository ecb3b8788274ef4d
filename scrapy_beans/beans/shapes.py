"""An annotation, reduced to the few shapes that matter for reading and storing."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from types import NoneType, UnionType
from typing import Annotated, Any, NewType, Union, get_args, get_origin


class Kind(Enum):
    SCALAR = auto()
    ANY = auto()
    LIST = auto()
    DICT = auto()
    BEAN = auto()


@dataclass(frozen=True)
class Shape:
    """`type` is the annotation without its `| None`. `inner` holds a list's element, or a dict's key and value."""

    kind: Kind
    type: Any
    inner: tuple["Shape", ...] = ()
    optional: bool = False

    @property
    def element(self) -> "Shape":
        """What one match becomes: the element of a list, or else this shape."""
        return self.inner[0] if self.kind is Kind.LIST else self

    @classmethod
    def of(cls, annotation: Any) -> "Shape":
        origin, arguments = get_origin(annotation), get_args(annotation)
        if origin is Annotated:
            return cls.of(arguments[0])
        if isinstance(annotation, NewType):
            return cls.of(annotation.__supertype__)
        if type(annotation).__name__ == "TypeAliasType":
            return cls.of(annotation.__value__)
        if origin in (Union, UnionType):
            members = [member for member in arguments if member is not NoneType]
            shape = cls.of(members[0]) if len(members) == 1 else cls(Kind.SCALAR, annotation)
            return replace(shape, optional=shape.optional or NoneType in arguments)
        if annotation in (Any, object):
            return cls(Kind.ANY, Any)
        if (origin or annotation) is list:
            return cls(Kind.LIST, annotation, tuple(map(cls.of, arguments or (Any,))))
        if (origin or annotation) is dict:
            return cls(Kind.DICT, annotation, tuple(map(cls.of, arguments or (Any, Any))))
        return cls(Kind.BEAN if hasattr(annotation, "__bean__") else Kind.SCALAR, annotation)

    def __str__(self) -> str:
        return self.type.__name__ if isinstance(self.type, type) else str(self.type)
