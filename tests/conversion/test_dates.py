from datetime import UTC, date, datetime, time
from html import escape

import pytest
from babel import dates

from scrapy_beans import DeclarationError, ExtractionError, Json, Text
from tests.support.beans import read

LANGUAGES = "af ar bg bn ca cs da de el es et fa fi fr he hi hr hu id is it ka kk lt lv ms nb nl pl pt"
LANGUAGES += " ro ru sk sl sq sr sv sw ta th tr uk vi"


def on_page(kind, text, lang="", **options):
    return read(kind, Text("p", **options), f'<html lang="{lang}"><p>{escape(text)}')


@pytest.mark.parametrize(
    ("lang", "text"),
    [
        ("de", "Montag, den 1. März 2021"),
        ("de-AT", "1. MRZ. 2021"),
        ("fr", "lundi 1er mars 2021"),
        ("fr", "March 1st, 2021"),
        ("fr", "01.03.2021"),
        ("es", "1º de marzo del 2021"),
        ("es", "marzo 1 de 2021"),
        ("pt_BR", "1 de marco de 2021"),
        ("it", "1° marzo 2021"),
        ("ru", "1-го марта 2021 года"),
        ("pl", "1 marca 2021 r."),
        ("hu", "2021. március 1."),
        ("lt", "2021 m. kovo 1 d."),
        ("lv", "2021. gada 1. marts"),
        ("eu", "2021eko martxoaren 1a"),
        ("el", "1 ΜΑΡΤΙΟΥ 2021"),
        ("sr", "1. mart 2021."),
        ("vi", "ngày 1 tháng 03 năm 2021"),
        ("ar", "١ آذار ٢٠٢١"),
        ("he", "1 במרץ 2021"),
        ("x-unknown", "1 March 2021"),
        ("qq", "1 March 2021"),
        ("en", "Last UpdatedMarch 1, 2021"),
        ("en", "March 1, 2021March 1, 2021"),
        ("en", "Victoria, BC March 1, 2021"),
        ("en", "March 1, 2021, Victoria, BC"),
        ("en", "1 March AD 2021"),
    ],
)
def test_a_date_is_read_in_the_language_of_the_page(lang, text):
    assert on_page(date, text, lang) == date(2021, 3, 1)


@pytest.mark.parametrize("lang", LANGUAGES.split())
def test_every_month_reads_back(lang):
    for month in range(1, 13):
        day = date(2021, month, 23)
        for style in ("full", "long", "d MMM y", "d LLLL y"):
            assert on_page(date, dates.format_date(day, style, locale=lang), lang) == day


def test_the_language_decides_which_month_a_name_is():
    assert on_page(date, "5 listopada 2021", "pl") == date(2021, 11, 5)
    assert on_page(date, "5. listopada 2021.", "hr") == date(2021, 10, 5)


@pytest.mark.parametrize(("lang", "text"), [("fr", "mar. 14 sept. 2021"), ("es", "mar, 14 sep 2021")])
def test_a_weekday_is_not_taken_for_a_month(lang, text):
    assert on_page(date, text, lang) == date(2021, 9, 14)


@pytest.mark.parametrize(
    ("lang", "text"),
    [
        ("it", "settembre, mar 14 2021"),
        ("vi", "tháng 12, 2021"),
        ("fr", "14 jui 2021"),
        ("fr", "03/04/2021"),
        ("en", "03.04.2021"),
        ("en", "1 May 2021 - 21 May 2021"),
        ("th", "14 มีนาคม 2564"),
    ],
)
def test_a_date_in_doubt_is_refused(lang, text):
    with pytest.raises(ExtractionError):
        on_page(date, text, lang)


@pytest.mark.parametrize("options", [{}, {"format": "%d %B %Y"}])
def test_an_unknown_month_names_the_locale_option(options):
    with pytest.raises(ExtractionError, match="locale="):
        on_page(date, "26 décembre 2025", **options)
    assert on_page(date, "26 décembre 2025", locale="fr", **options) == date(2025, 12, 26)


@pytest.mark.parametrize(
    ("lang", "format", "text"),
    [
        ("fr", "%a %d %b %y", "mar. 14 sept. 21"),
        ("es", "%a %d de %B de %y", "mar 14 de septiembre de 21"),
        ("de", "%d.%b.%y", "14.Sept.21"),
        ("ru", "%d %B %Y г.", "14 сентября 2021 г."),
        ("ja", "%Y年%m月%d日(%a)", "2021年9月14日(火)"),
        ("de", "%B %d %y", "September 14 21"),
    ],
)
def test_a_format_takes_the_names_of_the_page(lang, format, text):
    assert on_page(date, text, lang, format=format) == date(2021, 9, 14)


@pytest.mark.parametrize(
    ("lang", "text"),
    [
        ("", "15 March 1044 BC"),
        ("", "March 15, 2021 (B.C.E.)"),
        ("", "BC 1044-03-15"),
        ("", "-0044-03-15T00:00:00Z"),
        ("", "15 March 1200 AH"),
        ("", "15 March 2484 BE"),
        ("", "15.03.1044 v. Chr."),
        ("de", "15. März 1044 vor unserer Zeitrechnung"),
        ("fr", "15 mars 1044 av. J.-C."),
        ("ru", "15 марта 2044 г. до н. э."),
        ("ru", "15 марта 2044 года до нашей эры"),
        ("cs", "15. března 1044 př. n. l."),
        ("", "公元前2044年3月15日"),
    ],
)
def test_another_era_is_never_ignored(lang, text):
    with pytest.raises(ExtractionError, match=r"another era|negative"):
        on_page(date, text, lang)


def test_a_format_cannot_drop_an_era():
    with pytest.raises(DeclarationError, match="era"):
        on_page(date, "15 March 1044 BC", format="%d %B %Y BC")


@pytest.mark.parametrize(
    ("lang", "text", "clock"),
    [
        ("", "13:00, 23 December 2024 (UTC)", "13:00:00+00:00"),
        ("", "1:00 pm, December 23, 2024 GMT+8", "13:00:00+08:00"),
        ("", "13:00 23/12/2024 -0500", "13:00:00-05:00"),
        ("", "13:00 23-12-2024", "13:00:00"),
        ("", "Mon, 23 Dec 2024 13:00:05 EST", "13:00:05-05:00"),
        ("fi", "23 Dec 2024 13:00 PDT", "13:00:00-07:00"),
        ("", "Mon, 23 Dec 24 13:00 UT", "13:00:00+00:00"),
        ("de", "um 12:30 am 23. Dezember 2024", "12:30:00"),
        ("de", "23. Dezember 2024, 13 Uhr", "13:00:00"),
        ("fr", "23 décembre 2024 à 13 h 05", "13:05:00"),
        ("fi", "23. joulukuuta 2024 klo 13.05", "13:05:00"),
        ("tr", "23 ARALIK 2024 13:05", "13:05:00"),
    ],
)
def test_a_time_and_its_zone_are_read_wherever_they_stand(lang, text, clock):
    assert on_page(datetime, text, lang).isoformat() == f"2024-12-23T{clock}"


def test_a_month_in_capitals_is_no_zone():
    assert on_page(datetime, "14 MART 2021 13:05", "tr") == datetime(2021, 3, 14, 13, 5)


@pytest.mark.parametrize(
    ("lang", "text"),
    [
        ("", "December 23, 2024 13:00 EST"),
        ("", "Mon, 23 Dec 2024 13:00:00 IST"),
        ("zh-CN", "Mon, 23 Dec 2024 13:00:00 CST"),
        ("de", "13:00, 23. Dez. 2024 (CET)"),
        ("cs", "23. prosince 2024 1:00 odp."),
        ("nl", "23 december 2024 8:00 ’s avonds"),
    ],
)
def test_a_zone_or_a_part_of_the_day_that_is_not_understood_is_refused(lang, text):
    with pytest.raises(ExtractionError, match="changes the time"):
        on_page(datetime, text, lang)


@pytest.mark.parametrize(
    ("format", "number"),
    [
        ("unix", "1700000000.25"),
        ("unix", '"1700000000.25"'),
        ("unix_ms", "1700000000250"),
        ("unix_ms", "1.70000000025e12"),
    ],
)
def test_unix_time_is_in_utc(format, number):
    field, page = Json("$.at", format=format), f'{{"at": {number}}}'
    assert read(datetime, field, page) == datetime(2023, 11, 14, 22, 13, 20, 250000, UTC)
    assert read(date, field, page) == date(2023, 11, 14)
    assert read(time, field, page) == time(22, 13, 20, 250000, UTC)


def test_unix_time_may_be_before_1970():
    assert on_page(date, "-86400", format="unix") == date(1969, 12, 31)


@pytest.mark.parametrize(
    ("format", "number", "advice"),
    [
        ("unix", "1700000000000", 'pass format="unix_ms"'),
        ("unix_ms", "1700000000", 'pass format="unix"'),
        ("unix_ms", "1700000000000000", "too large"),
        ("unix", "1e999999999", "too large"),
        ("unix", '"soon"', "not Unix time"),
        (None, "1700000000.5", 'pass format="unix"'),
        (None, "1700000000000", 'pass format="unix_ms"'),
    ],
)
def test_unix_time_in_the_wrong_unit_is_refused(format, number, advice):
    with pytest.raises(ExtractionError, match=advice):
        read(datetime, Json("$.at", format=format), f'{{"at": {number}}}')


@pytest.mark.parametrize("zone", ["Z", "UT"])
def test_a_zone_after_the_date_counts_for_the_time_before_it(zone):
    assert on_page(datetime, f"13:00 5 May 2024 {zone}") == datetime(2024, 5, 5, 13, tzinfo=UTC)


def test_an_am_that_stands_apart_from_the_hour_after_midnight_is_refused():
    with pytest.raises(ExtractionError, match="'AM' changes the time"):
        on_page(datetime, "12:10 5 May 2024 AM")
