import io
from decimal import Decimal

from scrapy_beans import Bean, Nested, Text
from scrapy_beans.pipelines.printer import Printer


class Offer(Bean):
    price: Decimal = Text(".price")


class Product(Bean):
    name: str = Text("h1")
    tags: list[str] = Text(".tag")
    offers: list[Offer] = Nested(".offer")


def test_an_item_is_printed_a_field_to_a_line_with_no_control_characters(capsys):
    item = Product(name="é\x1b[2J\n\x9b\u202e\ud800", tags=["a", "b"], offers=[Offer(price=Decimal("1.50"))])
    assert Printer().process_item(item) is item
    assert capsys.readouterr().out.splitlines() == [
        "Product",
        r'  name: "é\u001b[2J\n\x9b\u202e\ud800"',
        '  tags: ["a", "b"]',
        "  offers:",
        "    0:",
        '      price: "1.50"',
    ]


def test_what_the_console_cannot_encode_is_escaped(monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), encoding="ascii", newline="\n")
    monkeypatch.setattr("sys.stdout", console)
    Printer().process_item({"name": "é"})
    assert console.buffer.getvalue() == b'dict\n  name: "\\xe9"\n'
