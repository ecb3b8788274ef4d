"""URLs in attributes: `Link`, `Image` and `File`."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import Any, Unpack

from scrapy_beans.beans import Bean, Shape
from scrapy_beans.beans.bean import namespace_of
from scrapy_beans.beans.field import FieldOptions
from scrapy_beans.beans.options import suggest
from scrapy_beans.beans.stored_file import StoredFile
from scrapy_beans.conversion import ValueContext
from scrapy_beans.errors import DeclarationError
from scrapy_beans.extraction.base_field import CompileContext
from scrapy_beans.extraction.conditions import Condition
from scrapy_beans.extraction.failure import FieldFailure
from scrapy_beans.extraction.file_store import stored_file
from scrapy_beans.extraction.matches import collector, refiner
from scrapy_beans.extraction.scope import Following, Reader, Refiner, Scope, is_web_url
from scrapy_beans.fields.text import ElementField, names_in
from scrapy_beans.parsing.html.links import absolute, is_srcset, largest_first
from scrapy_beans.parsing.html.xpath import attribute_of

# A page that loads a picture late keeps its URL in one of these, and a placeholder in `src`.
_LAZY = ("data-src", "data-lazy-src", "data-original", "data-pagespeed-lazy-src", "nitro-lazy-src")
_PICTURE_ATTRIBUTES = (*_LAZY, "src", "data-srcset", "srcset")
# A path or a file's name, and not a template's `{{ item.url }}`.
_PICTURE_URL = re.compile(r"(?!.*(?:\{\{|\$\{|<%)).*(?:/|\.[a-zA-Z]{3})", re.S)


class UrlField(ElementField):
    attrs: str | Sequence[str]

    def _reads_head(self) -> bool:
        return self._selects_in_head()

    def _url_reader(self, context: CompileContext, refine: Refiner) -> Reader:
        names = names_in("attrs", self.attrs)
        if not names:
            raise DeclarationError("attrs= is empty. Name the attribute that holds the URL.")

        is_picture = isinstance(self, Image)
        selected = attribute_of(self.xpath)
        lists_pictures = {name: name.lower().endswith("srcset") for name in (*names, selected)}

        # Unless the user named it, such an attribute may as well hold a flag or an id.
        doubtful = _LAZY if self.attrs is _PICTURE_ATTRIBUTES else ()

        def resolved(href: str, name: str, scope: Scope) -> str | None:
            if name in doubtful and not _PICTURE_URL.match(href):
                return None
            if lists_pictures[name] or (is_picture and is_srcset(href)):
                return next(filter(None, (_resolved(each, scope) for each in largest_first(href))), None)
            return _resolved(href, scope)

        def from_text(href: str, scope: Scope) -> Any:
            url = resolved(href, selected, scope)
            return refine(url, scope) if url else None

        def from_element(node: Any, scope: Scope) -> Any:
            if isinstance(node, str):
                return from_text(node, scope)
            link = scope.page._document.link
            for name in names:
                if (href := link(node, name)) and (url := resolved(href, name, scope)):
                    return refine(url, scope)
            return None

        read = self._reader(context, from_element)
        if self.selector:
            return read
        # With no selector, a JSON string is itself the URL: `Json("$.next", Link(None))`.
        collect = collector(context, from_text)
        return lambda scope: collect((scope.data,), scope) if isinstance(scope.data, str) else read(scope)


def _resolved(href: str, scope: Scope) -> str | None:
    url = scope.page._link(href)
    # A relative link on a page with no address is a link all the same, and must not pass for absence.
    if url is None and not is_web_url(scope.page._base_url) and absolute("https://host.invalid/", href):
        raise FieldFailure(f"{href!r} is relative, and the page has no http or https URL", "Pass url=.", text=href)
    return url


class Link(UrlField):
    """The absolute URL of a link, which the crawl can also follow.

    Args:
        css: A CSS selector. Without a selector, the bean's own element is read.
        attrs: The attributes that may hold the URL. The first that has one is used.
        follow: True to crawl the link with the beans whose template it fits; or the bean to read it with, or its name.
        carry: The names of fields of this bean, for the linked page to read with `Carried`.
        start: Whether to follow the link as a start, in a lane of its own.
        when: Follow it only if this holds: a JSONPath filter over the bean's values, such as `"@.year >= 2020"`,
            or a function of the bean. The field has its value either way.
        xpath: An XPath expression, in place of `css`.
        **options: The options that every field takes, such as `default=`, `re=` and `parse=`.

    Example:
        ```python
        class Category(Bean, url="https://shop.example/c/{name}"):
            title: str = Text("h1")
            products: list[str] = Link("a.product", follow=True, carry="title")
        ```
    """

    when: str | Callable[[Any], object] | None = None

    def __init__(
        self,
        css: str | None = None,
        attrs: str | Sequence[str] = ("href",),
        follow: bool | type[Bean] | str = False,
        carry: str | Sequence[str] = (),
        start: bool = False,
        *,
        when: str | Callable[[Any], object] | None = None,
        xpath: str | None = None,
        **options: Unpack[FieldOptions],
    ) -> None:
        super().__init__(css, xpath=xpath, **options)
        self.attrs = attrs
        self.follow = follow
        self.carry = carry
        self.start = start
        # Set only if given, since a stored digest of the field's attributes tells whether it was edited.
        if when is not None:
            self.when = when

    def compile(self, context: CompileContext) -> Reader:
        refine, carry = refiner(context, ValueContext.ATTRIBUTE), names_in("carry", self.carry)
        if self.follow is False and not self.start:
            if carry or self.when is not None:
                option = "carry" if carry else "when"
                raise DeclarationError(f"{option}= does nothing on a link that is not followed. Add follow=True.")
            return self._url_reader(context, refine)
        known = [field.name for field in dataclasses.fields(context.bean)]
        for name in carry:
            if name not in known:
                raise DeclarationError(f"carry= names {name!r}, which is not a field here. {suggest(name, known)}")

        def follow(url: str, scope: Scope) -> Any:
            value = refine(url, scope)
            if value is not None:
                # `re=` and `parse=` may rewrite the URL, or may only pick a part such as an id out of it.
                scope.links.append((value if value is url or is_web_url(value) else url, following, scope.values))
            return value

        # The selector first, so that it is checked even while the bean in `follow=` is not defined yet.
        read = self._url_reader(context, follow)
        when = None if self.when is None else Condition(context.bean, self.when)
        following = Following(self._forced(context), carry, bool(self.start), str(context.place), when)
        context.needs.follows = True
        context.needs.carries |= bool(carry or when)
        return read

    def _forced(self, context: CompileContext) -> type[Bean] | None:
        bean: object = self.follow
        if isinstance(bean, bool):
            return None
        if isinstance(bean, str):
            bean = namespace_of(context.bean, context.place.field).resolve(bean)
        if not (isinstance(bean, type) and issubclass(bean, Bean)) or bean is Bean:
            raise DeclarationError(f"follow={self.follow!r} should be True, a bean class or the name of one.")
        context.needs.forced.append(bean)
        return bean


class File(UrlField):
    """The absolute URL of a file, or the stored file itself.

    Args:
        css: A CSS selector. Without a selector, the bean's own element is read.
        attrs: The attributes that may hold the URL. The first that has one is used.
        download: Whether a crawl stores it in `FILES_STORE`. The field's type is then `StoredFile`.
        xpath: An XPath expression, in place of `css`.
        **options: The options that every field takes, such as `default=`, `re=` and `parse=`.

    Example:
        ```python
        class Product(Bean):
            manual: StoredFile = File("a.manual", download=True)
        ```
    """

    def __init__(
        self,
        css: str | None = None,
        attrs: str | Sequence[str] = ("href",),
        download: bool = False,
        *,
        xpath: str | None = None,
        **options: Unpack[FieldOptions],
    ) -> None:
        super().__init__(css, xpath=xpath, **options)
        self.attrs = attrs
        self.download = download

    def compile(self, context: CompileContext) -> Reader:
        if not isinstance(self.download, bool):
            raise DeclarationError(f"download={self.download!r} should be True or False. FILES_STORE says where to.")
        element = context.shape.element
        if not self.download:
            if element.type is StoredFile and not any(field.parse for field in context.fields):
                raise DeclarationError("a StoredFile has to be downloaded. Add download=True, or make the type str.")
            return self._url_reader(context, refiner(context, ValueContext.ATTRIBUTE))
        if element.type not in (StoredFile, Any):
            raise DeclarationError(f"download=True gives a StoredFile, not {element}. Change the type.")
        context.needs.downloads = True
        # `re=` and `parse=` work on the URL, as to turn a thumbnail's into the full picture's.
        refine = refiner(dataclasses.replace(context, shape=Shape.of(str)), ValueContext.ATTRIBUTE)
        accept = "image/*" if isinstance(self, Image) else "*/*"
        return self._url_reader(
            context,
            lambda url, scope: None if (found := refine(url, scope)) is None else stored_file(found, scope, accept),
        )


class Image(File):
    """The absolute URL of an image, or the stored image itself.

    Args:
        css: A CSS selector. Without a selector, the bean's own element is read.
        attrs: The attributes that may hold the URL. By default those of lazy loading, such as `data-src`, come
            before `src`, which may be a placeholder. From a `srcset`, the largest image is taken.
        download: Whether a crawl stores it in `FILES_STORE`. The field's type is then `StoredFile`.
        xpath: An XPath expression, in place of `css`.
        **options: The options that every field takes, such as `default=`, `re=` and `parse=`.

    Example:
        ```python
        class Product(Bean):
            photos: list[str] = Image(".gallery img")
        ```
    """

    def __init__(
        self,
        css: str | None = None,
        attrs: str | Sequence[str] = _PICTURE_ATTRIBUTES,
        download: bool = False,
        *,
        xpath: str | None = None,
        **options: Unpack[FieldOptions],
    ) -> None:
        super().__init__(css, attrs, download, xpath=xpath, **options)
