"""What the shop sells. All of it is made up."""

from typing import NamedTuple


class Review(NamedTuple):
    stars: int
    written: str
    body: str


class Vendor(NamedTuple):
    name: str
    founded: str
    output: str


class Tea(NamedTuple):
    title: str
    price: str
    grams: int
    vendor: int
    in_stock: bool = True
    award: str | None = None


class GiftSet(NamedTuple):
    title: str
    price: float
    teas: list[str]


VENDORS = {
    7: Vendor("西湖云雾茶庄", "1998年3月12日", "1.2万"),
    8: Vendor("武夷喆记茶行", "2005年11月2日", "8500"),
}

TEAS = {
    "longjing": Tea("Dragon Well", "18.50", 100, 7, award="Spring Cup, gold"),
    "dahongpao": Tea("Big Red Robe", "42.00", 50, 8),
    "jasmine": Tea("Jasmine Pearls", "12.90", 250, 7),
    "lapsang": Tea("Smoke & Pine", "9.75", 1000, 8),
    "baihao": Tea("Silver Needle", "27.30", 75, 7, in_stock=False),
    "rougui": Tea("Cinnamon Rock", "21.00", 100, 8),
    "staff-blend": Tea("Staff Blend", "1.00", 500, 7),
}

TOMORROWS_TEAS = {
    **{sku: tea for sku, tea in TEAS.items() if sku != "rougui"},
    "lapsang": TEAS["lapsang"]._replace(price="8.50"),
    "puer": Tea("Old Tree Cake", "33.00", 357, 8),
}

REVIEWS = {
    "longjing": [
        Review(5, "3 April 2024", "Sweet and nutty."),
        Review(4, "19 May 2024", "Good for three infusions."),
        Review(5, "1 June 2024", "Ordered again."),
    ],
    "lapsang": [Review(2, "24 December 2023", "Like drinking a campfire.")],
}

GIFT_SETS = {
    "gift-green": GiftSet("Green Start", 29.95, ["longjing", "jasmine"]),
    "gift-rock": GiftSet("Rock Teas", 59.25, ["dahongpao", "rougui"]),
    "gift-night": GiftSet("Day and Night", 34.99, ["baihao", "lapsang"]),
}
