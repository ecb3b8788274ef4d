from datetime import datetime
from decimal import Decimal

import pytest

from scrapy_beans import Bean, Text, extract
from scrapy_beans.conversion.dates import date_converter
from scrapy_beans.errors import ReadError


@pytest.mark.parametrize(
    ("text", "clock"),
    [
        ("2024-03-05+02:00", "00:00:00+02:00"),
        ("2024-03-05-05:00", "00:00:00-05:00"),
        ("March 5, 2024 GMT+02:00", "00:00:00+02:00"),
        ("2024-03-05-10:30", "10:30:00"),
        ("2024-03-05 10:30 −05:00", "10:30:00-05:00"),
        ("2024年3月5日 下午3点半", "15:30:00"),
        ("2024年3月5日 午後3時半", "15:30:00"),
        ("2024년 3월 5일 3시 반", "03:30:00"),
        ("2024年3月5日 8点一刻", "08:15:00"),
        ("2024年3月5日 中午12:30", "12:30:00"),
        ("2024年3月5日 中午1:30", "13:30:00"),
    ],
)
def test_offsets_and_parts_of_hours_are_read(text, clock):
    assert date_converter(datetime, None)(text, None, None).isoformat() == f"2024-03-05T{clock}"


@pytest.mark.parametrize("clock", ["-05:00", "下午3点二十", "half past 3pm", "10:00−12:00", "中午8:00"])
def test_an_uncertain_time_is_refused(clock):
    with pytest.raises(ReadError):
        date_converter(datetime, None)(f"2024-03-05 {clock}", None, None)


def test_raised_cents_can_be_given_their_point():
    class Offer(Bean):
        price: Decimal = Text(xpath="concat(//p/text(), '.', //p/sup)")

    assert extract(Offer, "<p>$19<sup>99</sup>").price == Decimal("19.99")
