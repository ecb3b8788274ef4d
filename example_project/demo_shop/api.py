"""The shop's JSON."""

from demo_shop.catalogue import GIFT_SETS
from demo_shop.messages import Reply, Request


def price(request: Request) -> Reply:
    """Answers only a caller who knows the vendor, which the product page keeps in a script."""
    tea = request.teas[request.query["sku"]]
    if int(request.query["v"]) != tea.vendor:
        raise LookupError("This vendor does not sell that tea.")
    return Reply.json({"amount": tea.price, "currency": "EUR"})


def gift_sets(request: Request) -> Reply:
    shown, following = request.page_of(list(GIFT_SETS.items()), size=2)
    results = [
        {
            "id": sku,
            "name": gift.title,
            "price": {"amount": gift.price, "currency": "EUR"},
            "contents": [{"sku": tea} for tea in gift.teas],
        }
        for sku, gift in shown
    ]
    return Reply.json({"results": results, "next_page": following})
