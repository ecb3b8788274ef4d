"""What the response says beside its body: `Header` and `Status`."""

import re
from dataclasses import replace
from typing import Unpack

from scrapy_beans.beans.field import FieldOptions
from scrapy_beans.conversion import ValueContext
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction.base_field import BaseField, CompileContext, selector_of
from scrapy_beans.extraction.scope import Reader
from scrapy_beans.fields.given import value_reader
from scrapy_beans.parsing.headers import is_credential

_is_header_name = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.A).fullmatch


class Header(BaseField):
    """A header of the response. As the `read` of an `Ajax` field, it is a header of the reply.

    If the header is repeated, a list gets each line, and any other type gets the lines joined by commas.

    Args:
        name: The header's name, in any case. It cannot be a credential, such as `Set-Cookie`.
        **options: The options that every field takes, such as `default`, `re` and `parse`. See `Bean`.

    Example:
        ```python
        from scrapy_beans import Bean, Header, Page, extract


        class Listing(Bean):
            total: int = Header("X-Total-Count")


        assert extract(Listing, Page("[]", headers={"x-total-count": "57"})).total == 57
        ```
    """

    def __init__(self, name: str, **options: Unpack[FieldOptions]) -> None:
        super().__init__(**options)
        self.name = name

    @property
    def selector(self) -> str:
        return selector_of(self.name)

    def compile(self, context: CompileContext) -> Reader:
        name = self.name
        if not (isinstance(name, str) and _is_header_name(name)):
            raise DeclarationError(f"{name!r} is not the name of a header. Write one such as Last-Modified.")
        if is_credential(name):
            raise DeclarationError(
                f"the header {name} is taken for a credential, and pages do not keep those. "
                "If it is none, copy it to another name in the bean's after_download."
            )
        # A header is not in the language of the body, which then need not be parsed.
        read = value_reader(replace(context, fields=(*context.fields, BaseField(locale="en"))), ValueContext.ATTRIBUTE)
        if context.many:
            return lambda scope: read(scope.page.headers.getlist(name), scope)
        # A proxy often adds a line that the server has sent already.
        return lambda scope: read(", ".join(dict.fromkeys(filter(None, scope.page.headers.getlist(name)))), scope)


class Status(BaseField):
    """The status code of the response, after redirects.

    A crawl reads a page whose status is outside 2xx only if the bean lists it in `accept_status`.

    Args:
        **options: The options that every field takes, such as `default`, `re` and `parse`. See `Bean`.

    Example:
        ```python
        from scrapy_beans import Bean, Page, Status, extract


        class Check(Bean, accept_status=(404, 410)):
            status: int = Status()


        assert extract(Check, Page("Gone", status=410)).status == 410
        ```
    """

    def compile(self, context: CompileContext) -> Reader:
        read = value_reader(context, ValueContext.JSON)
        return lambda scope: read(scope.page.status, scope)
