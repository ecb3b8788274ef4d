"""Values as sites write them. The expected values are model-labelled."""

import json
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from html import escape
from pathlib import Path

import pytest

from scrapy_beans import Const, Custom, ExtractionError, Text
from scrapy_beans.conversion import ValueContext, converter
from scrapy_beans.errors import DeclarationError, ReadError
from tests.support.beans import read

CASES = json.loads(Path(__file__).with_name("values.json").read_text(encoding="utf-8"))["cases"]
TYPES = {"int": int, "float": float, "decimal": Decimal, "bool": bool, "date": date, "datetime": datetime}


def convert(kind, text, lang=None, **options):
    return converter(kind, **options)(text, ValueContext.TEXT, lang)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_labelled_values(case):
    page = f'<html lang="{case.get("lang", "")}"><p>{escape(case["text"])}</p>'
    kind, field = TYPES[case["type"]], Text("p", **case.get("options", {}))
    if case.get("error"):
        with pytest.raises(ExtractionError):
            read(kind, field, page)
    else:
        assert read(kind, field, page) == getattr(kind, "fromisoformat", kind)(case["value"])


NUMBERS = {
    "1,-": "1", "1.299,- €": "1299", "Fr. 1'299.–": "1299", "49:-": "49", "Rs. 1,23,456.50": "123456.50",
    "S/.450": "450", "S/ 12.90": "12.90", "-R$ 5,00": "-5.00", "-kr 5": "-5", "-₦500": "-500", "€ -5,10": "-5.10",
    "-20%": "-20", "12,5 %": "12.5", "21st": "21", "3. Platz": "3", "No.5": "5", "5-star": "5", "(4.5)": "4.5",
    "Gift wrap ($5.00)": "5.00", "Артикул-12": "12", "气温-5℃": "-5", "\u200e-\u200e7.50 ₪": "-7.50", "١٢٫٥": "12.5",
    "١٫٢٣٤": "1.234", "१२३": "123", "1.2 万": "12000", "10万+": "100000", "５Ｋ": "5000", "5千克": "5", "50 m²": "50",
    "2.5m cable": "2.5", "65W": "65", "5 MB": "5", "5 min": "5", "5 miles": "5", "12 mi": "12", "1.2M€": "1200000",
    "$5/m": "5", "Million Dollar Baby $5": "5", "4 trays": "4", "500 ml": "500", "5 bins": "5", "- Tea 5": "5",
    "Tea - $5": "5", "5 万米": "50000", "3 millimetres": "3", "$5 T-shirt": "5", "99 kr": "99", "2 Millers": "2",
}  # fmt: skip


@pytest.mark.parametrize(("text", "expected"), NUMBERS.items())
def test_numbers(text, expected):
    assert str(convert(Decimal, text)) == expected


@pytest.mark.parametrize(
    ("message", "texts"),
    [
        ("more than one", "10–20|$5 to $9|1/2|1 1/2|19€99|4.5 out of 5|3万5|12:30|1e1000"),
        ("minus sign", "($5.00)|(1,234.50)|$(5)|5,00- €|5,00 €-|CHF-5.00|Balance: - $5|▼1.2%|零下5度|minus 5|-,99 €"),
        ("minus sign", "--5|‑5|-Ksh 500|-R5.00"),
        ("magnitude", "£1.2m|1.2m views|$5mm|$2tn|$2 T|₹5L|2 lakh|3 Cr|1,2 Mrd. €|2 Mds|5 Mill.|1,2 mi de|10rb|2 jt"),
        ("magnitude", "5 triệu|3 bin|2 milyon|5 tis.|5 mld|5к|2 миллиона|5 тис.|3 ألف|2 लाख|5 ล้าน|3조|1万五|10W+|1.2w"),
        (
            "magnitude",
            "5-million|5+ million|5 € million|Mio. € 5|TEUR 5|5 MSEK|2 and a half|2 milhões|3 millones|5 mil",
        ),
        ("not a number", "½|2¾|10⁻³|5'11|1.2.3|1,23,4"),
    ],
)
def test_doubtful_numbers_name_the_way_out(message, texts):
    for text in texts.split("|"):
        with pytest.raises(ReadError, match=f"{message}.*(re=|parse=)"):
            pytest.fail(f"{text!r} gave {convert(Decimal, text)}")


def test_decimal_decides_only_what_is_ambiguous():
    found = [convert(Decimal, text, decimal=",") for text in ("19.99", "1.299", "1,299", "1,234.50")]
    assert list(map(str, found)) == ["19.99", "1299", "1.299", "1234.50"]


def test_strings_from_code_follow_the_pages_language_but_constants_do_not():
    page = '<html lang="de"><p>'
    assert read(Decimal, Custom(lambda _: "1.234"), page) == 1234
    assert read(Decimal, Custom(lambda _: 1.234), page) == Decimal("1.234")
    assert read(Decimal, Const("1.234"), page) == Decimal("1.234")
    assert read(str, Custom(lambda _: 5), page) == "5"


def test_numeric_choices_go_by_value():
    size = Enum("Size", {"HALF": Decimal("1.50"), "TEN": 10})
    found = [convert(size, value) for value in ("1.50", "1.5", Decimal("1.500"), Decimal("10.00"))]
    assert found == [size.HALF, size.HALF, size.HALF, size.TEN]


MOMENTS = {
    "Sun Mar 20 12:00:01 2016": "2016-03-20T12:00:01",
    "Sun Mar 20 20:19:24 +0000 2016": "2016-03-20T20:19:24+00:00",
    "Sun Mar 20 2016 12:00:00 GMT-0500 (Eastern Standard Time)": "2016-03-20T12:00:00-05:00",
    "2016-03-20 10:00:00 -05:00": "2016-03-20T10:00:00-05:00",
    "2016-03-20 10:00 (UTC−5)": "2016-03-20T10:00:00-05:00",
    "2016-03-20 10:00 GMT+5:30": "2016-03-20T10:00:00+05:30",
    "2016-03-20T10:00:00.123456789Z": "2016-03-20T10:00:00.123456+00:00",
    "2016-W11-7": "2016-03-20T00:00:00",
    "SAT 15 OCT 2016 AT 9:05": "2016-10-15T09:05:00",
    "March the 5th, 2016 at 8.05pm": "2016-03-05T20:05:00",
    "20/03/2016 8:05 p. m.": "2016-03-20T20:05:00",
    "20/03/2016 à 10h30": "2016-03-20T10:30:00",
    "20.03.2016, 10.30 Uhr": "2016-03-20T10:30:00",
    "2016年3月20日 8点5分": "2016-03-20T08:05:00",
    "2016年3月20日(日) 午後8時05分": "2016-03-20T20:05:00",
    "2016. 3. 20. 오후 8:05": "2016-03-20T20:05:00",
    "Mar 20, 2016 12:05 AM": "2016-03-20T00:05:00",
    "2016-03-20 10:30: Tea": "2016-03-20T10:30:00",
    "July 4, 1415": "1415-07-04T00:00:00",
}


@pytest.mark.parametrize(("text", "expected"), MOMENTS.items())
def test_moments(text, expected):
    assert convert(datetime, text).isoformat() == expected


@pytest.mark.parametrize(
    ("kind", "texts"),
    [
        (date, "20/03/16|16-03-20|20 Mar 16|March 2016|yesterday|3 days ago|20 mars 2016|1402/01/15|20/03/2559"),
        (date, "March 20-22, 2016|20–22 March 2016|1458475200000|平成28年3月20日"),
        (datetime, "2016-03-20 noon|2016-03-20 8:05 est|2016-03-20 8:05 Pacific Time|2016-03-20 8:05 Europe/Berlin"),
        (
            datetime,
            "20/03/2016 8:05 CH|20/03/2016 8:05 de la tarde|2016-03-20 8:05p|2016-03-20 8点十分|2016-03-20T10:30.5",
        ),
        (time, "9-5pm|10:00-12|10:00 +1|8.05|24:30|10:00 МСК"),
    ],
)
def test_doubtful_moments_name_the_way_out(kind, texts):
    for text in texts.split("|"):
        with pytest.raises(ReadError, match="parse="):
            pytest.fail(f"{text!r} gave {convert(kind, text)}")


@pytest.mark.parametrize("format", ["%Y-%M-%d", "%Y-%m-%d %H:%M %p", "yyyy-MM-dd"])
def test_formats_that_would_misread_are_refused(format):
    with pytest.raises(DeclarationError, match="format="):
        converter(datetime, format=format)
