"""Scrapy's private meta keys for proxies. `tests/runtime/test_proxy_meta.py` is their contract."""

import re
from typing import Any

from scrapy import Request

# Scrapy sets it to True when the proxy comes from the environment, and not from the user. We store the name of the
# pool's proxy there, because redirects and Ajax calls already copy and drop this key together with meta["proxy"].
_CHOSEN = "_scheme_proxy"
# The proxy that the request's Proxy-Authorization header is for.
_AUTHORIZED = "_auth_proxy"
_LOGIN = re.compile(r"(?<=://).*@")


def proxy_address(request: Request) -> str:
    """The request's proxy, without credentials."""
    return _LOGIN.sub("", str(request.meta.get("proxy")))


def pool_proxy(request: Request) -> str:
    """The name of the pool's proxy that the request carries, or ""."""
    name = request.meta.get(_CHOSEN)
    return name if isinstance(name, str) and name.partition("#")[0] == proxy_address(request) else ""


def set_pool_proxy(request: Request, name: str, address: str) -> None:
    request.meta.update({"proxy": address, _CHOSEN: name})
    request.meta.pop(_AUTHORIZED, None)


def pool_proxy_meta(request: Request) -> dict[str, Any]:
    """The meta that sends another request through the same proxy of the pool. Empty if this one has none."""
    return {key: request.meta[key] for key in ("proxy", _CHOSEN)} if pool_proxy(request) else {}


def copy_proxy(origin: Request, request: Request) -> None:
    """Send `request` through the proxy that `origin` went through, whoever chose it, with the same credentials."""
    request.meta.update({key: origin.meta[key] for key in ("proxy", _AUTHORIZED, _CHOSEN) if key in origin.meta})
    if _AUTHORIZED in origin.meta and (credentials := origin.headers.get("Proxy-Authorization")):
        request.headers["Proxy-Authorization"] = credentials


def has_own_proxy(request: Request) -> bool:
    """Whether the user set meta["proxy"], and not the pool or the environment."""
    return "proxy" in request.meta and not pool_proxy(request) and request.meta.get(_CHOSEN) is not True
