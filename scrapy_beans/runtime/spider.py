"""What the components below `crawling` may ask of a `BeanSpider`."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, Protocol, TypeGuard

from scrapy import Request
from scrapy.http import Response

from scrapy_beans.beans import Bean
from scrapy_beans.routing import Router, UrlTemplate


class RouteProtocol(Protocol):
    """A bean that reads a URL, and the template that fitted, unless the bean was forced."""

    @property
    def bean(self) -> type[Bean]: ...

    @property
    def template(self) -> UrlTemplate | None: ...


class RegistryProtocol(Protocol):
    """What any component may ask of `crawling.registry.BeanRegistry`, which documents these members."""

    beans: list[type[Bean]]
    router: Router[type[Bean]]

    def routes(self, url: str, forced: type[Bean] | None = None) -> Sequence[RouteProtocol]: ...

    def routes_of(self, message: Request | Response) -> Sequence[RouteProtocol]: ...

    def reads_view(self, request: Request) -> bool: ...

    def names_host(self, host: str) -> bool: ...


class SpiderWithBeans(Protocol):
    """The part of `BeanSpider` that components in other folders may rely on, once `has_beans` has said so."""

    rule_files: Sequence[str | PathLike[str]]
    start_hosts: set[str]
    checked_sitemaps: list[str]
    given_arguments: dict[str, Any]

    @property
    def bean_registry(self) -> RegistryProtocol: ...

    def rule_texts(self) -> list[bytes]: ...

    def bean_with_id(self, stored_id: str) -> type[Bean] | None: ...


def has_beans(spider: object) -> TypeGuard[SpiderWithBeans]:
    """The one test for the protocol. It runs several times for each request, which `isinstance` is too slow for."""
    return hasattr(getattr(spider, "bean_registry", None), "beans")
