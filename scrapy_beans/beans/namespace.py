"""The names that were in sight of a class statement, for resolving forward references later."""

import ast
import inspect
import sys
from collections import ChainMap
from types import FrameType, SimpleNamespace
from typing import Any, get_args, get_type_hints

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
