from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from typing import Literal

import pytest

from scrapy_beans.conversion import ValueContext, converter
from scrapy_beans.errors import DeclarationError, ReadError


class Size(Enum):
    SMALL = "s"
    TWO = 2


def convert(kind, value, origin=ValueContext.TEXT, lang=None, **options):
    return converter(kind, **options)(value, origin, lang)


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        (int, "1,234 reviews", 1234),
        (int, "仅剩８件", 8),
        (int, "3.4K", 3400),
        (int, "1.234万", 12340),
        (int, "100Kč", 100),
        (int, "SKU-12", 12),
        (int, "−4 °C", -4),
        (int, "12,34,567", 1234567),
        (int, Decimal("3.0"), 3),
        (Decimal, "$19.90", Decimal("19.90")),
        (Decimal, "-€7.25", Decimal("-7.25")),
        (Decimal, "1 299,00 zł", Decimal("1299.00")),
        (Decimal, "Tea - $5.00", Decimal("5.00")),
        (Decimal, "US$-5", Decimal("-5")),
        (Decimal, "Rs.450", Decimal("450")),
        (Decimal, "$.99", Decimal("0.99")),
        (Decimal, "0.125", Decimal("0.125")),
        (Decimal, "1.5k", Decimal("1500")),
        (Decimal, 0.1, Decimal("0.1")),
        (float, Decimal("1.234"), 1.234),
        (float, "1.5e3", 1500.0),
        (str, Decimal("1.50"), "1.50"),
        (str, True, "true"),
        (str, " a ", " a "),
        (bool, "Yes", True),
        (bool, 0, False),
        (Size, "2", Size.TWO),
        (Size, Size.SMALL, Size.SMALL),
        (Literal["1", 1], 1, 1),
        (Literal["1", 1], "1", "1"),
        (date, "Posted on 2016/3/5 at 10:30 EST", date(2016, 3, 5)),
        (date, "20.03.2016", date(2016, 3, 20)),
        (date, "March 5th, 2016", date(2016, 3, 5)),
        (date, 20160320, date(2016, 3, 20)),
        (date, date(2016, 3, 5), date(2016, 3, 5)),
        (datetime, "2016年3月20日 下午8:05", datetime(2016, 3, 20, 20, 5)),
        (datetime, "Sun, 20 Mar 2016 12:00:01 GMT", datetime(2016, 3, 20, 12, 0, 1, tzinfo=UTC)),
        (datetime, "2016-03-20 12:00:00 -0500", datetime(2016, 3, 20, 12, tzinfo=timezone(timedelta(hours=-5)))),
        (time, "12:30 a.m.", time(0, 30)),
        (time, "8pm", time(20)),
    ],
)
def test_values(kind, value, expected):
    assert repr(convert(kind, value)) == repr(expected)


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (int, ["", "none", "2 of 9", "10-20", "4.5", "1½", "10²", True, [1], Decimal("1e999999"), "9" * 5000]),
        (Decimal, ["1.2.3", "1,23,4", "3千", "1.2B", "5 million", "3万亿", "5 K", "2 Mio.", "- 5", "5-", "$1,299"]),
        (float, ["1e999", "nan"]),
        (str, [{"a": 1}, []]),
        (bool, ["maybe", 2]),
        (Size, ["SMALL", ["s"]]),
        (Literal[1], [True]),
        (date, ["03/04/2020", "2020", "March 5", "2021-02-30", "2020-01-02 to 2020-01-09", 1458475200]),
        (datetime, ["2016-03-20 10:30 CST", "2016-03-20 25:00", "2016-03-20 晚上8:00"]),
        (time, ["10:00-12:00", "10:00 - 12:00", "9:00-17:00", "2016-03-20", "13:00 am"]),
    ],
)
def test_what_is_not_certain_is_an_error(kind, values):
    for value in values:
        with pytest.raises(ReadError):
            pytest.fail(f"{value!r} gave {convert(kind, value)!r}")


def test_what_settles_a_lone_separator():
    assert convert(Decimal, "1.234", lang="en", decimal=",") == 1234
    assert convert(Decimal, "1.234", ValueContext.ATTRIBUTE, "de") == Decimal("1.234")
    assert convert(Decimal, "1.234", lang="de-DE") == 1234
    assert convert(Decimal, "1.234", lang="de-CH") == Decimal("1.234")
    with pytest.raises(ReadError, match=r'"1.234" could be 1234 or 1.234. Pass decimal='):
        convert(Decimal, "1.234")
    with pytest.raises(ReadError, match="whole"):
        convert(int, "1.234", ValueContext.JSON)


def test_format_settles_the_order():
    assert convert(date, "03/04/2020", format="%d/%m/%Y") == date(2020, 4, 3)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (complex, {}, "complex"),
        (int, {"decimal": ";"}, "decimal="),
        (int, {"format": "%Y"}, "format="),
        (date, {"format": "%Y %Q"}, "strptime"),
        (date, {"format": "%d/%m"}, "no year"),
        (time, {"format": "%I:%M"}, "12-hour"),
    ],
)
def test_bad_declarations(kind, options, message):
    with pytest.raises(DeclarationError, match=message):
        converter(kind, **options)
