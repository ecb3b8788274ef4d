"""What the page's language and `locale=` decide in a number."""

from decimal import Decimal

import pytest

from scrapy_beans import Attr, Bean, Const, DeclarationError, ExtractionError, First, Json, Text, extract
from tests.rules import reading
from tests.support.beans import read


def page(text, lang=""):
    return f'<html lang="{lang}"><p data-n="{text}">{text}</p>'


@pytest.mark.parametrize(
    ("locale", "expected"),
    [("de", "1299"), ("pt_BR", "1299"), ("en-ZA", "1299"), ("ar-MA", "1299"), ("de-CH", "1.299"), ("es-MX", "1.299")],
)
@pytest.mark.parametrize("lang", ["", "en", "fr"])
def test_locale_replaces_the_pages_language(locale, expected, lang):
    assert read(Decimal, Text("p", locale=locale), page("1.299 €", lang)) == Decimal(expected)
    assert read(Decimal, First(Text("p"), locale=locale), page("1.299 €", lang)) == Decimal(expected)
    assert read(Decimal, Text("p"), page("1.299 €", lang), locale=locale) == Decimal(expected)


def test_a_beans_locale_is_inherited():
    class German(Bean, locale="de"): ...

    class Offer(German):
        price: Decimal = Text("p")

    assert extract(Offer, page("1.299 €")).price == 1299


def test_rule_files_take_locale_on_a_bean_and_on_a_field():
    fields = "{a: {text: p, type: decimal}, b: {text: p, type: decimal, locale: en}}"
    (bean,) = reading.read(f"beans:\n  Page:\n    url: /p\n    locale: no\n    fields: {fields}").beans
    offer = extract(bean, page("1.299"))
    assert (offer.a, offer.b) == (1299, Decimal("1.299"))
    assert "known language tag" in reading.refusal(reading.with_field("a: {text: p, locale: xx}"))


def test_the_nearest_of_decimal_and_locale_decides():
    assert read(Decimal, Text("p", locale="en"), page("1,299"), decimal=",") == 1299
    assert read(Decimal, Text("p", locale="de"), page("1.299"), locale="en") == 1299
    assert read(Decimal, Text("p", decimal="."), page("1,299"), locale="de") == 1299
    assert read(Decimal, Text("p", decimal=".", locale="de"), page("1,299")) == 1299


def test_only_a_fields_own_locale_overrules_a_number_written_for_programs():
    assert read(Decimal, Attr("p", "data-n"), page("1.299"), locale="de") == Decimal("1.299")
    assert read(Decimal, First(Attr("p", "data-n"), locale="de"), page("1.299")) == Decimal("1.299")
    assert read(Decimal, Const("1.299"), page(""), locale="de") == Decimal("1.299")
    assert read(Decimal, Json("$.n"), '{"n": "1.299 €"}', locale="de") == 1299
    assert read(Decimal, Json("$.n", locale="de"), '{"n": "1.299"}') == 1299
    assert read(Decimal, Json("$.n", locale="de"), '{"n": 1.299}') == Decimal("1.299")


@pytest.mark.parametrize("locale", ["xx", "german", "de-XX", "und", "root", "", "../de", 5])
def test_an_unknown_locale_is_refused(locale):
    with pytest.raises(DeclarationError, match=r"locale=.* should be a known language tag"):
        read(str, Text("p", locale=locale), page("a"))
    with pytest.raises(DeclarationError, match=r"locale=.* should be a known language tag"):
        read(str, Text("p"), page("a"), locale=locale)


@pytest.mark.parametrize(
    ("lang", "text"), [("no-NO", "1.299"), ("sr-Latn-RS", "1.299"), ("en-UK", "1,299"), ("es-419", "1,299")]
)
def test_the_pages_language_is_read_with_its_region(lang, text):
    assert read(Decimal, Text("p"), page(text, lang)) == 1299


@pytest.mark.parametrize("lang", ["en-DE", "en-EU", "en-ZA", "si", "oc", "{{lang}}"])
def test_a_doubtful_language_decides_nothing(lang):
    with pytest.raises(ExtractionError, match="could be 1299 or"):
        read(Decimal, Text("p"), page("1.299", lang))


@pytest.mark.parametrize(("lang", "text"), [("en", "4.125 kg"), ("de", "4,125 kg"), ("en", "1.000 Bewertungen")])
def test_a_fraction_in_the_pages_language_is_no_int(lang, text):
    with pytest.raises(ExtractionError, match="decimal="):
        read(int, Text("p"), page(text, lang))


@pytest.mark.parametrize(("lang", "text"), [("en", "4,125"), ("de", "4.125"), ("", "4.125"), ("en", "4.125,-")])
def test_a_group_is_an_int(lang, text):
    assert read(int, Text("p"), page(text, lang)) == 4125


def test_a_round_thousand_in_an_attribute_of_a_german_page_is_not_one():
    with pytest.raises(ExtractionError, match="could be 1000 or"):
        read(int, Attr("p", "data-n"), page("1.000", "de"))
    assert read(int, Attr("p", "data-n"), page("1.000", "en")) == 1
