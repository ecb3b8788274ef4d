from contextlib import suppress
from datetime import timedelta
from html import escape
from random import Random

import pytest
from babel import units

from scrapy_beans import Ajax, Bean, Const, DeclarationError, ExtractionError, Json, Text, extract
from tests.rules import reading
from tests.support.beans import bean, read

LANGUAGES = "cs da de el es fi fr he hi hu id it ja ko nl pl pt ro ru sv th tr uk vi zh"


def on_page(text, lang="", **options):
    return read(timedelta, Text("p", **options), f'<html lang="{lang}"><p>{escape(text)}')


@pytest.mark.parametrize(
    ("lang", "texts"),
    [
        ("", "PT90M|P0DT1H30M|P0Y0M0DT1H30M0.000S|PT1.5H|PT1,5H|pt5400s|PT0D1H30M|PT90 Mins"),
        ("", "1 hr 30 mins|1h30|1h 30m|1½ hours|1 1/2 hrs|1.5 hours|a 90-minute walk|1 hour, and 30 minutes"),
        ("", "1:30:00|01:30:00.0|1:30 h|90:00 min|Cook Time1 hour hr 30 minutes mins|5400000 ms"),
        ("de", "1 Std. 30 Min.|1,5 Stunden|ca. 1 Stunde und 30 Minuten|1 hr 30 mins"),
        ("fr", "1 heure 30|1h30 de cuisson|1 h et 30 mn"),
        ("es", "1 h 30 m|1 hora y 30 minutos"),
        ("da", "1 time, 30 min.|Prep time 90 min"),
        ("ru", "1 час 30 минут|1 ч. 30 мин."),
        ("ja", "調理時間 約1時間30分"),
        ("zh", "1小时30分钟|1个小时30分"),
    ],
)
def test_ninety_minutes(lang, texts):
    for text in texts.split("|"):
        assert on_page(text, lang) == timedelta(minutes=90), text


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("P1W", 604800), ("-PT5M", -300), ("-5 min", -300), ("PT0S", 0), ("2 days, 0:00:01", 172801), ("½ h", 1800)],
)
def test_other_lengths(text, seconds):
    assert on_page(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize("lang", LANGUAGES.split())
def test_the_units_of_a_language_read_back(lang):
    for unit in ("week", "day", "hour", "minute", "second"):
        for count in (3, 5, 21):
            text = units.format_unit(count, f"duration-{unit}", locale=lang)
            assert on_page(text, lang) == timedelta(**{f"{unit}s": count}), text


@pytest.mark.parametrize(
    ("lang", "texts", "advice"),
    [
        ("", "P1M|P1Y2D|2 months|1 year 3 days", "no fixed length"),
        ("", "1:30", 'format="%H:%M"'),
        ("", "45|4 servings|2 Stunden", "format=.*locale="),
        ("es", "10 m", 'format="minutes"'),
        (
            "",
            "10-15 mins|10 to 15 mins|45 min - 1 hr|1 hr - 90 mins|10/15 min|1/2-1 hour|30+ min|5² min",
            "re=|format=",
        ),
        ("", "Prep 10 mins Cook 1 hr|10 mins 1 hr|1 hour and a half|an hour 15 minutes|30 minutes to an hour", "re="),
        ("", "overnight + 30 minutes|10:30:00 PM|1.30 hours|1:75:00|P|PT|PT-5M|P45M30S|Time: P3M|soon", "re=|format="),
        ("ja", "1時間半|一時間30分", "re="),
        ("da", "en time og 30 min", "re="),
        ("", "99999999999 days", "too long"),
    ],
)
def test_a_duration_in_doubt_names_the_way_out(lang, texts, advice):
    for text in texts.split("|"):
        with pytest.raises(ExtractionError, match=advice):
            pytest.fail(f"{text!r} gave {on_page(text, lang)}")


def test_format_names_the_unit_that_the_page_leaves_out():
    assert on_page("1:30", format="%H:%M") == timedelta(minutes=90)
    assert on_page("75:30", format="%M:%S") == timedelta(minutes=75, seconds=30)
    assert on_page("1:00:30", format="%M:%S") == timedelta(hours=1, seconds=30)
    assert on_page("Prep: 45", format="minutes") == timedelta(minutes=45)
    assert on_page("2 hours", format="minutes") == timedelta(hours=2)
    assert on_page("10 m", "es", format="minutes") == timedelta(minutes=10)
    assert read(timedelta, Json("$.t", format="seconds"), '{"t": 1.234}', decimal=",") == timedelta(seconds=1.234)
    with pytest.raises(DeclarationError, match='"minutes"'):
        on_page("45", format="%Y")


def test_the_separators_are_those_of_numbers():
    assert on_page("1.500 Stunden", "de") == on_page("1,500 hours", "en") == timedelta(hours=1500)
    assert on_page("1,500 hours", decimal=",") == timedelta(minutes=90)


def test_a_duration_is_iso_8601_in_a_request_and_as_text():
    class Recipe(Bean):
        cook: timedelta = Text("p")
        similar: int = Ajax("/similar?within={cook}", Json("$.count"))

    replies = {"https://shop.example/similar?within=PT1H15M": '{"count": 4}'}
    assert extract(Recipe, "<p>75 min", url="https://shop.example/", responses=replies).similar == 4
    assert read(str, Const(timedelta(days=2)), "<p>") == "P2D"


def test_a_rule_file_has_the_type_and_its_default():
    (kind,) = reading.read(reading.with_field("takes: {text: p, type: timedelta, default: PT5M}")).beans
    assert extract(kind, "<p>1h30", url="https://shop.example/p").takes == timedelta(minutes=90)
    assert extract(kind, "<h1>Tea", url="https://shop.example/p").takes == timedelta(minutes=5)


def test_noise_gives_a_duration_or_a_clear_error():
    random, kind = Random(3), bean(timedelta, Text("p", format="minutes"))
    pieces = [*"0159.,:/ -PTHMSDhm½²٣e", " min", "30", "hour", " and "]
    texts = ["".join(random.choices(pieces, k=random.randint(1, 7))) for _ in range(3000)]
    for text in [*texts, *(piece * 999 for piece in pieces)]:
        with suppress(ExtractionError):
            assert type(extract(kind, f"<p>{text}").value) is timedelta


@pytest.mark.parametrize(
    "text",
    ["-1 day, 23:00:00", "1 hour and three quarters", "five to 15 mins", "minus 5 min", "10:30:00 UTC", "10:30:00 Uhr"],
)
def test_a_duration_that_its_digits_do_not_give_is_refused(text):
    with pytest.raises(ExtractionError, match="is not a timedelta"):
        on_page(text)
