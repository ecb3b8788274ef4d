"""The optional methods of a bean. `Bean` defines none of them, so having one is what turns it on."""

import inspect

from scrapy_beans.errors import DeclarationError

_DOWNLOAD_HOOKS = ("before_download", "after_download")
HOOKS = ("clean", "more_requests", *_DOWNLOAD_HOOKS)


def check_hooks(bean: type) -> None:
    for name in HOOKS:
        hook = inspect.getattr_static(bean, name, None)
        if hook is None or name in getattr(bean, "__dataclass_fields__", ()):
            continue
        place = f"{bean.__name__}.{name}"
        if name in _DOWNLOAD_HOOKS and not isinstance(hook, classmethod | staticmethod):
            raise DeclarationError(f"{place}: it runs before there is an instance. Make it a @classmethod.")
        if not callable(getattr(bean, name)):
            raise DeclarationError(f"{place}: this name belongs to a method that beans may define. Rename it.")
        if name == "clean" and (inspect.iscoroutinefunction(hook) or inspect.isgeneratorfunction(hook)):
            raise DeclarationError(f"{place}: it must be a plain method. Use a Custom field for work that waits.")
