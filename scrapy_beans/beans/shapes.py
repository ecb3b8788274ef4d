"""A field's annotation: resolving its forward references, and reducing it to the shapes that matter."""

import ast
import inspect
import sys
from collections import ChainMap
from dataclasses import dataclass, replace
from enum import Enum, auto
from types import FrameType, NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, NewType, Union, get_args, get_origin, get_type_hints

from scrapy_beans.beans.field import Field
from scrapy_beans.errors import DeclarationError

_CLASS_MACHINERY = {"__init_subclass__", "__new__", "new_class"}


class UnresolvedName(DeclarationError):
    """A name that is not defined yet. At class creation that is no fault, so the check waits."""


class Namespace:
    """Must be created directly by `__init_subclass__`, since it looks up the stack from there."""

    def __init__(self, owner: type) -> None:
        self._owner = owner
        frame = inspect.currentframe()
        frame = frame and frame.f_back
        while frame and frame.f_code.co_name in _CLASS_MACHINERY:
            frame = frame.f_back
        self._globals = frame.f_globals if frame else {}
        # Frames, not copies of their locals: a class defined further down the function must be found too.
        self._frames: list[FrameType] = []
        innermost = frame
        while frame:
            encloses = frame is innermost or owner.__qualname__.startswith(frame.f_code.co_qualname + ".")
            if encloses and frame.f_locals is not frame.f_globals:
                self._frames.append(frame)
            frame = frame.f_back

    def resolve(self, annotation: Any, *, include_extras: bool = False) -> Any:
        """The annotation with every string in it, at any depth, replaced by what it names."""
        owner = self._owner
        inner_classes = {name: value for name, value in vars(owner).items() if isinstance(value, type)}
        module = getattr(sys.modules.get(owner.__module__), "__dict__", {})
        local_names = [frame.f_locals for frame in self._frames]
        names = ChainMap({owner.__name__: owner}, inner_classes, *local_names, self._globals, module)
        holder: Any = SimpleNamespace(__annotations__={"it": annotation})
        try:
            return get_type_hints(holder, {}, names, include_extras=include_extras)["it"]
        except (NameError, AttributeError) as error:
            # An AttributeError is what a module in the middle of a circular import gives.
            raise UnresolvedName(f"{error}. Define or import it where the bean is, outside TYPE_CHECKING.") from None
        except Exception as error:
            raise DeclarationError(f"{annotation!r} is not a type ({error}).") from error


def is_shadowed(name: str, annotation: Any) -> bool:
    """Whether the annotation of the field `name` means a field where it should mean a type."""
    if isinstance(annotation, str):
        try:
            return any(isinstance(node, ast.Name) and node.id == name for node in ast.walk(ast.parse(annotation)))
        except SyntaxError:
            return False
    inner = [argument for argument in get_args(annotation) if not isinstance(argument, str)]
    return isinstance(annotation, Field) or any(is_shadowed(name, argument) for argument in inner)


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
