import datetime as dt
from decimal import Decimal

import pytest

from scrapy_beans import Attr, ExtractionError, Json, Text
from tests.support.beans import read


def number(html, kind=Decimal, **options):
    return read(kind, Text("div", **options), f"<div>{html}</div>")


@pytest.mark.parametrize(
    ("html", "right"),
    [
        ("$19<sup>99</sup>", "19.99"),
        ("<sup>$</sup><b>19</b> <sup><u>99</u></sup> each", "19.99"),
        ("$1,299<small>00</small>", "1299.00"),
        ("1.299<sup>95</sup>&nbsp;€", "1299.95"),
        ("19<sup>€99</sup>", "19.99"),
        ("19€<sub>99</sub>", "19.99"),
        ("<strong>19</strong><sup>.99</sup>", "19.99"),
        ("19,<sup>99</sup> zł", "19.99"),
        ("<span class=whole>12<span class=point>.</span></span><span class=cents>99</span>", "12.99"),
        ("<b>1,299</b>.<small>50</small>", "1299.50"),
        ("<i>3</i><i>0</i><i>7</i>", "307"),
        ("<span class='digit d4'>4</span><span class='digit d2'>2</span>", "42"),
        ("<mark>20</mark>24", "2024"),
        ("20<span class=highlight>24</span>", "2024"),
        ("12<wbr>345", "12345"),
        ("1<!-- -->299", "1299"),
        ("<b>1</b>299", "1299"),
        ("12<span style='margin-left:.25em'>345</span>", "12345"),
        ("1<span class=group> </span>299", "1299"),
        ("<span class=n>1</span>&nbsp;<span class=n>299</span>", "1299"),
        ("12\n345", "12345"),
        ("53.9 km<sup>2</sup>", "53.9"),
        ("Cart<sup>3</sup>", "3"),
    ],
)
def test_markup_inside_one_number_reads(html, right):
    assert str(number(html)) == right


@pytest.mark.parametrize(
    "html",
    [
        "19<sup>99</sup>",
        "19 lei<sup>99</sup>",
        "$19<span class=cents>99</span>",
        "$<b>19</b>99",
        "<span>12</span><span>99</span>",
        "<span class=stars>4</span><span class=votes>7</span>",
        "<b>4.5</b>120",
        "<span>120</span>100",
        "<span class=rank>1</span>500",
        "$42<sup><a href=#note>11</a></sup>",
        "42.<sup>1</sup>",
        "10<sup>3</sup>",
        "<sup>1</sup>42",
        "<i hidden>7</i>42",
        "12<i style='display:none'>.5</i>",
        "<a>1</a><a>2</a>",
        "<a>1</a>,<a>234</a>",
        "<s>120</s>&nbsp;100",
        "<span class=old>120</span> <span class=new>100</span>",
        "<b>5</b> 250 g packs",
        "12<br>345",
        "12<img src=star.png>345",
        "<p>3</p><p>250</p>",
        "<table><td>3<td>250</table>",
        "<pre>12\n345</pre>",
    ],
)
def test_digits_that_may_be_two_numbers_are_refused(html):
    with pytest.raises(ExtractionError, match="more than one number"):
        number(html)


def test_own_text_does_not_join_the_digits_around_a_child():
    assert number("12<b>kg</b> net", own=True) == 12
    with pytest.raises(ExtractionError, match="more than one number"):
        number("19<sup>,</sup>99", own=True)


def test_an_int_has_no_cents():
    assert number("<b>20</b>24", int) == 2024
    with pytest.raises(ExtractionError, match="not a whole number"):
        number("$19<sup>99</sup>", int)


def test_the_ways_out_are_visible_and_a_pattern():
    assert number("<i hidden>7</i>42", visible=True) == 42
    assert number("12<br>345", re=r"\d+") == 12
    assert number("was $25, now $19<sup>99</sup>", re=r"now \$([\d.]+)") == Decimal("19.99")
    assert number("53.9 km<sup>2</sup>", re=r"([\d.]+) km2") == Decimal("53.9")


def test_str_and_parse_get_the_plain_text():
    assert number("$19<sup>99</sup>", str) == number("$19<sup>99</sup>", Decimal, parse=str) == "$1999"


@pytest.mark.parametrize("xpath", ["//p", "string(//p)", "normalize-space(string(//p))"])
def test_an_xpath_for_the_text_of_an_element_keeps_its_digits_apart(xpath):
    assert read(list[Decimal], Text(xpath=xpath), "<p>$19<sup>99</sup></p>") == [Decimal("19.99")]


@pytest.mark.parametrize(("xpath", "right"), [("string(count(//i))", 2), ("string(//b) + string(//i)", 3)])
def test_an_xpath_that_computes_is_left_alone(xpath, right):
    assert read(int, Text(xpath=xpath), "<b>1</b><i>2</i><i>9</i>") == right


def test_markup_in_json_and_xml_is_judged_too():
    assert read(Decimal, Json("$.price", Text(None)), '{"price": "$19<sup>99</sup>"}') == Decimal("19.99")
    assert read(int, Text("n"), "<rss><n>12 345</n></rss>") == 12345
    for inside in ("<a>12</a><b>345</b>", "12\n 345", "12<b>345</b>"):
        with pytest.raises(ExtractionError, match="more than one number"):
            read(int, Text("n"), f"<rss><n>{inside}</n></rss>")


def test_a_date_and_a_time_in_two_elements_are_not_one_run_of_digits():
    assert number("<span>2021-03-14</span><span>10:30</span>", dt.datetime) == dt.datetime(2021, 3, 14, 10, 30)
    assert number("<a>04</a>.<a>03</a>.<a>2021</a>", dt.date, format="%d.%m.%Y") == dt.date(2021, 3, 4)


@pytest.mark.parametrize(
    ("name", "right"),
    [("title", "1000"), ("aria-label", "1000"), ("data-original-title", "1000"), ("content", "1.000")],
)
def test_an_attribute_that_people_read_is_in_the_language_of_the_page(name, right):
    page = f'<html lang=de><a {name}="1.000">'
    assert str(read(Decimal, Attr("a", name), page)) == str(read(Decimal, Attr(xpath=f"//a/@{name}"), page)) == right


@pytest.mark.parametrize(
    "html",
    [
        "<span class=market-price>19</span><span class=market-cents>99</span>",
        "<span class=price-match>19</span>99",
        "$<span class=highlight>19</span>99",
        "<span class=highlight>120</span> <span class=highlight>100</span>",
        "<span class=match-score>2</span><span class=match-score>1</span>",
        "<span class='goals home'>2</span><span class='goals away'>1</span>",
        "<span style='text-decoration: line-through'>120</span>100",
        "<b style='display:block'>12</b>345",
        "12 <i class='fa fa-eye'></i> 345",
    ],
)
def test_classes_styles_and_icons_keep_two_numbers_apart(html):
    with pytest.raises(ExtractionError, match="more than one number"):
        number(html)


@pytest.mark.parametrize("xpath", ["string(//b/@title)", "(//b/@title)[1]", "normalize-space(//b/@title)"])
def test_a_title_is_in_the_language_of_the_page_however_the_xpath_ends(xpath):
    assert read(Decimal, Attr(xpath=xpath), "<html lang=de><b title='1.299'>") == 1299


@pytest.mark.parametrize(("name", "right"), [("title", "1299"), ("data-price", "1.299")])
def test_text_reads_an_attribute_that_an_xpath_selects_as_attr_does(name, right):
    assert str(read(Decimal, Text(xpath=f"//b/@{name}"), f'<html lang=de><b {name}="1.299">')) == right
