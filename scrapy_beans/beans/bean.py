"""`Bean`, and what can be asked of a bean class."""

import dataclasses
import inspect
import pkgutil
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import MISSING, dataclass
from decimal import Decimal
from typing import Any, ClassVar, Unpack, dataclass_transform

from scrapy_beans.beans.field import Field
from scrapy_beans.beans.options import OptionArguments, Options, UrlPattern, check_options, suggest
from scrapy_beans.beans.shapes import Namespace, Shape, is_shadowed
from scrapy_beans.beans.validation import (
    check_plain_annotation,
    check_value,
    keep_inherited_fields,
    warn_of_options_in_body,
)
from scrapy_beans.errors import DeclarationError

_SCALARS = frozenset({str, int, float, bool, Decimal, type(None)})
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


# It compiles the fields of each new bean class. It is named, not imported, since `extraction` imports this module.
_CREATION_CHECK = "scrapy_beans.extraction.plan:check_new_bean"


@dataclass
class Declaration:
    """What a class statement said. `compiled` caches its readers, so that they are freed with the class."""

    own_options: dict[str, Any]
    options: Options
    namespace: Namespace
    fields: dict[str, Field]
    exported: dict[str, dataclasses.Field[Any]]
    compiled: dict[type, Any] = dataclasses.field(default_factory=dict)


@dataclass_transform(kw_only_default=True)
class Bean:
    """What a page, or a part of one, holds. A subclass is a keyword-only dataclass and a Scrapy item.

    Each field says where its value is, and its annotation says what the value becomes. `T` is required, so the bean is
    dropped without it. `T | None` is optional, and `list[T]` takes every match.

    Class options go in the class statement. A subclass inherits all but `url`, and None restores an option's default.

    | Class option | Meaning |
    |---|---|
    | `url` | The URL templates or compiled regexes of the pages that the bean reads |
    | `each` | A selector or a JSONPath. The bean is read once for each match |
    | `until` | A selector. A row of `each` takes in its following siblings, up to one that matches |
    | `when` | A JSONPath filter over the bean's values, or a function of the bean. If it is false, there is no item |
    | `exclude` | The URL templates of pages that the bean does not read, although they fit `url` |
    | `only_if` | A selector or a JSONPath. A page with no match is skipped, as one of another kind |
    | `next`, `total` | A field or a pager that gives the next page, and a field for the number of rows in the list |
    | `emit` | If False, the bean's links are followed and it is not an item |
    | `key` | The field or fields that identify an item |
    | `require_any` | Drop the bean if none of these fields has a value |
    | `encoding` | Decode the page with this, whatever the page says |
    | `decimal`, `locale` | The decimal separator, and the language of numbers and dates, for all fields |
    | `timezone` | The IANA zone of times that name none, for all fields |
    | `pipelines` | Scrapy pipelines for this bean's items only |
    | `keep_query` | The query parameters to keep in links to its pages |
    | `priority`, `weight` | The order of its pages within a lane |
    | `revisit` | The least time between two visits to one of its pages |
    | `headers`, `cookies`, `timeout` | How its pages are requested |
    | `accept_status` | The HTTP statuses, besides 2xx, whose pages are read |
    | `expect`, `reject` | Strings that its pages must hold, and must not hold |
    | `save_page` | Keep the source of its pages |
    | `browser` | True, or a `Browser`, to render its pages |

    Every field takes these options. A match goes through `re`, and then through `parse` or conversion to its type.

    | Field option | Meaning |
    |---|---|
    | `default` | The value if there is none. It makes the field optional |
    | `required` | True drops the bean if there is no value, even for a list. False makes the field optional |
    | `re` | A regex. Group 1, or else the whole match, is kept |
    | `parse` | A function of one match, whose result is the value |
    | `export` | If False, the field stays on the bean and out of feeds |
    | `decimal` | The decimal separator, `"."` or `","` |
    | `locale` | The language of numbers and dates, in place of the page's |
    | `timezone` | The IANA zone of a time that names none |
    | `format` | A `strptime` format, `"unix"`, `"unix_ms"`, `"bytes"`, or the unit of a duration |

    A bean may define the methods `clean(self)` and `more_requests(self, response)`, and the class methods
    `before_download(cls, request)` and `after_download(cls, response)`.

    Example:
        ```python
        from decimal import Decimal

        from scrapy_beans import Bean, Text, extract


        class Product(Bean, url="https://shop.example/p/{sku}"):
            name: str = Text("h1")
            price: Decimal | None = Text(".price", decimal=",")


        page = '<h1>Kettle</h1><p class="price">19,90 €</p>'
        assert extract(Product, page) == Product(name="Kettle", price=Decimal("19.90"))
        ```
    """

    # A slot, so that copies have it and `vars(item)` does not.
    __slots__ = ("__dict__", "__failures__", "__weakref__")

    __bean__: ClassVar[Declaration]
    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

    def __init_subclass__(cls, **options: Unpack[OptionArguments]) -> None:
        super().__init_subclass__()
        own_options = check_options(cls.__name__, options)
        _make_dataclass(cls)
        check_hooks(cls)
        warn_of_options_in_body(cls, own_options)
        attributes = dataclasses.fields(cls)
        fields = {each.name: each.metadata[Field] for each in attributes if Field in each.metadata}
        exported = {each.name: each for each in attributes if each.name not in fields or fields[each.name].export}
        cls.__bean__ = Declaration(own_options, _inherit(cls, own_options), Namespace(cls), fields, exported)
        _check_names(cls)
        pkgutil.resolve_name(_CREATION_CHECK)(cls)


def options_of(bean: type[Bean]) -> Options:
    """The bean's options. All are inherited but `url`, which would have parent and child both read each page."""
    return bean.__bean__.options


def inherited_url(bean: type[Bean]) -> tuple[UrlPattern, ...]:
    """The bean's `url`, or else its nearest ancestor's: the templates that its `Param` fields were written for."""
    return next((each.options.url for each in _declarations(bean) if "url" in each.own_options), ())


def fields_of(bean: type[Bean]) -> Mapping[str, Field]:
    """The fields that are read from a page, in order. Plain attributes with a default are not among them."""
    return bean.__bean__.fields


def exported_names(bean: type[Bean]) -> list[str]:
    return list(bean.__bean__.exported)


def failures_of(item: Bean) -> list[str]:
    """The fields that could not be read in full, and still have the default or the partial value that they got."""
    failures: Mapping[str, Any] = getattr(item, "__failures__", {})
    # `in` also tests identity, which a default of NaN needs.
    return [name for name, value in failures.items() if getattr(item, name) in (value,)] if failures else []


def holds_failure(value: object) -> bool:
    """Whether this is a bean with an exported field that failed, at any depth, or a collection with one inside."""
    if isinstance(value, Bean):
        failed = failures_of(value)
        # This may be asked of every item, and calls would be most of the cost.
        for name in value.__bean__.exported:
            if name in failed or (type(part := getattr(value, name)) not in _SCALARS and holds_failure(part)):
                return True
        return False
    if isinstance(value, dict):
        return any(map(holds_failure, value.values()))
    return isinstance(value, list | tuple) and any(map(holds_failure, value))


def note_failures(item: Bean, failures: Mapping[str, Any]) -> None:
    object.__setattr__(item, "__failures__", failures)


def namespace_of(bean: type[Bean], name: str) -> Namespace:
    """The namespace of the class that declared the field, which for an inherited one is not `bean`."""
    field = bean.__dataclass_fields__[name]
    owners = [each for each in bean.__mro__ if vars(each).get("__dataclass_fields__", {}).get(name) is field]
    declaration: Declaration = getattr(owners[-1], "__bean__", bean.__bean__)
    return declaration.namespace


def shape_of(bean: type[Bean], name: str) -> Shape:
    return Shape.of(namespace_of(bean, name).resolve(bean.__dataclass_fields__[name].type))


def _declarations(bean: type[Bean]) -> list[Declaration]:
    return [vars(each)["__bean__"] for each in bean.__mro__ if "__bean__" in vars(each)]


def _inherit(bean: type[Bean], own_options: dict[str, Any]) -> Options:
    inherited: dict[str, Any] = {}
    for ancestor in reversed(_declarations(bean)):
        inherited |= ancestor.own_options
    inherited.pop("url", None)
    return Options(**inherited | own_options)


def _make_dataclass(bean: type[Bean]) -> None:
    keep_inherited_fields(bean)
    annotations = inspect.get_annotations(bean)
    inherited = {name for base in bean.__mro__[1:] for name in getattr(base, "__dataclass_fields__", ())}
    for base in bean.__mro__[1:]:
        for name, value in vars(base).items():
            if isinstance(value, Field):
                raise DeclarationError(f"{bean.__name__}.{name}: {base.__name__} has fields, so make it a Bean too.")
    for name, value in list(vars(bean).items()):
        place = f"{bean.__name__}.{name}"
        if name in annotations:
            check_value(place, value, annotations[name])
        if name not in annotations and (isinstance(value, Field) or name in inherited):
            raise DeclarationError(f"{place}: a field needs a type. Write `{name}: str = ...`.")
        if isinstance(value, Field):
            if is_shadowed(name, annotations[name]):
                raise DeclarationError(
                    f"{place}: a field's name shadows the type in this annotation. "
                    "Rename the field, or name the type through its module, as in `dt.date`."
                )
            setattr(bean, name, _dataclass_field(value))
    try:
        dataclass(kw_only=True)(bean)
    except (TypeError, ValueError) as error:
        raise DeclarationError(f"{bean.__name__}: {error}.") from error


def _dataclass_field(field: Field) -> Any:
    metadata = {Field: field}
    if type(field.default).__hash__ is None:
        return dataclasses.field(default_factory=lambda: deepcopy(field.default), metadata=metadata)
    return dataclasses.field(default=field.default, metadata=metadata)


def _check_names(bean: type[Bean]) -> None:
    attributes = dataclasses.fields(bean)
    for name, declared in bean.__dataclass_fields__.items():
        if Field in declared.metadata and name not in fields_of(bean):
            raise DeclarationError(f"{bean.__name__}.{name}: a ClassVar or InitVar is never read. Use a plain type.")
    for each in attributes:
        place = f"{bean.__name__}.{each.name}"
        if each.name in HOOKS:
            raise DeclarationError(f"{place}: this name belongs to a method that beans may define. Rename the field.")
        if Field not in each.metadata:
            check_plain_annotation(place, each.type, namespace_of(bean, each.name))
        if each.init and Field not in each.metadata and each.default is MISSING and each.default_factory is MISSING:
            raise DeclarationError(f"{place}: nothing fills it. Give it a field, such as Text(...), or a default.")
    options = options_of(bean)
    # A base with no fields only lends its options to the beans that have them.
    for option, known in (("key", exported_names(bean)), ("require_any", list(fields_of(bean)))) if attributes else ():
        for name in getattr(options, option):
            if name not in known:
                fault = "which is not exported" if name in fields_of(bean) else "which is not one of its fields"
                raise DeclarationError(f"{bean.__name__}: {option}= names {name!r}, {fault}. {suggest(name, known)}")
