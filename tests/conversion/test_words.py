"""What the letters and words around a number do to it. The expected values are model-labelled."""

from decimal import Decimal

import pytest

from scrapy_beans import ExtractionError, Json, Text
from tests.support.beans import read


def number(text):
    return read(Decimal, Json("$[0]"), f'["{text}"]')


READ = {
    "RM5k": "5000", "NGN5k": "5000", "USD 500M": "500000000", "500M KES": "500000000", "Rp1500k": "1500000",
    "1.2M views": "1200000", "已售5万": "50000", "已售5k": "5000", "4K": "4000", "4K views": "4000",
    "3M jobs": "3000000", "Followers: 4K": "4000", "Facebook22k": "22000", "Pinterest6.7K": "6700", "$4K": "4000",
    "105.7Kshares": "105700", "Raised 250M": "250000000", "$50k/yr": "50000", "12K Kommentare": "12000", "5Kg": "5",
    "PT100": "100", "CR2032": "2032", "R1 299": "1299", "1.5e3 m": "1500", "-0%": "0", "au moins 5": "5",
    "33.87°N": "33.87", "151.21° E": "151.21", "65 W": "65", "7.5W": "7.5", "30 s": "30", "5 S$": "5", "20°C": "20",
    "12 West Street": "12", "5 km south": "5", "W 120.50 cm": "120.50", "AD 79": "79", "220 AC": "220", "12°Bx": "12",
    "$5 credit": "5", "4 DR Sedan": "4", "$500 down": "500", "See the 5 items below": "5", "前10名": "10",
    "53.9 km²": "53.9", "19,99 €¹²": "19.99", "5 kg CO₂": "5", "4K+ bought": "4000",
}  # fmt: skip


@pytest.mark.parametrize(("text", "expected"), READ.items())
def test_words_that_leave_no_doubt(text, expected):
    assert str(number(text)) == expected


REFUSED = {
    "timedelta": "PT45M|PT2H|PT1H30M|P3D|P0DT1H|PT0.5H|pt45m|PT20 Mins|1h 30M|1:30:00",
    "part of a name": "GTX970M|GTX 970M|GeForce 940M|GeForce940M|BCD-215M|SKU_12K|12K-BLK|B07K|007K|8700K|3000K"
    "|4K TV|Samsung 8K|4K电视|5K monitor|2K QHD|18K gold|14k white gold|10K run|401k plan|3M Scotch|2M cable"
    "|1.5M USB cable|Cook time: 45M|5M ago|SKU: 123K|Model 30M|Size 9.5M|#12K",
    "minus sign": "33.87°S|33.87° s|74°W|33 S|73.98 W|S 33.87°|S33.8688|33 South|33.87 degrees south|3,7° O|33° ю. ш."
    "|南纬33度|44 BC|44BC|500 B.C.E.|c. 500 BCE|BC 44|5th century BC|44 v. Chr.|52 av. J.-C.|44 a.C.|44 г. до н. э."
    "|公元前221年|5 below zero|5°C below freezing|12 below|5 Grad unter Null|5 grados bajo cero|영하 5도|down 1.2%|↓3%"
    "|10m below|86 m below sea level|100.00 DR|$100.00 Dr|DR 100.00|CR $5|£20 overdrawn"
    "|33° südl. Breite|Longitude: 122 W",
    "more than one": r"12\n345|12\r\n345|12 \n345|12\t345|12\u2028345|12,\n345|E27 470 lumen|AB12E3|12E3X|Mar 15,2024",
    "not a number": "42¹|$19.⁹⁹|19€⁹⁹|$19 ⁹⁹|19₉₉",
    "magnitude": "100.00 CR|1.2mviews",
}


@pytest.mark.parametrize(("message", "text"), [(key, text) for key in REFUSED for text in REFUSED[key].split("|")])
def test_words_that_leave_doubt(message, text):
    with pytest.raises(ExtractionError, match=message):
        pytest.fail(f"{text!r} gave {number(text)}")


def test_re_says_whether_a_letter_multiplies():
    assert read(int, Text("p", re=r"\d+"), "<p>GTX970M</p>") == 970
    assert read(int, Text("p", re=r"\d+K"), "<p>Prize 4K</p>") == 4000
