"""Which view answers which path."""

import re
from collections.abc import Callable
from http import HTTPStatus

from demo_shop import api, members, pages
from demo_shop.messages import Reply, Request

VIEWS: dict[str, Callable[..., Reply]] = {
    r"/robots\.txt": pages.robots,
    r"/|/c/tea": pages.listing,
    r"/p/([\w-]+)": pages.product,
    r"/p/([\w-]+)/reviews": pages.reviews,
    r"/vendors/(\d+)": pages.vendor,
    r"/api/price": api.price,
    r"/api/gift-sets": api.gift_sets,
    r"/login": members.login,
    r"/members": members.offers,
}


def answer(path: str, request: Request) -> Reply:
    """A view gets the pattern's groups. Its LookupError is a 404, and its ValueError a 400."""
    for pattern, view in VIEWS.items():
        if match := re.fullmatch(pattern, path):
            try:
                return view(request, *match.groups())
            except LookupError:
                break
            except ValueError:
                return Reply.error(HTTPStatus.BAD_REQUEST)
    return Reply.error(HTTPStatus.NOT_FOUND)
