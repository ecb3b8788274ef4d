"""Seeded round trips through Unicode CLDR's formats, and seeded noise."""

from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from random import Random

import pytest
from babel import Locale, dates, numbers

from scrapy_beans.conversion import ValueContext, converter
from scrapy_beans.errors import ReadError

COMMON = "en_US en_GB en_IN de_DE fr_FR es_ES es_MX it_IT pt_BR pt_PT ru_RU pl_PL cs_CZ sv_SE fi_FI tr_TR ja_JP zh_CN"
OTHER = (
    "ko_KR de_CH de_AT fr_CH fr_CA nl_NL da_DK nb_NO hu_HU ro_RO el_GR uk_UA he_IL ar_EG fa_IR hi_IN th_TH vi_VN id_ID"
)
LOCALES = f"{COMMON} {OTHER} en_ZA es_AR es_PE es_CO zh_TW bg_BG lt_LT hr_HR ms_MY bn_BD".split()


def outcome(kind, text, locale):
    """The value, or None for a clear error."""
    try:
        return converter(kind)(text, ValueContext.TEXT, locale)
    except ReadError:
        return None


@pytest.mark.parametrize("locale", LOCALES)
def test_numbers_read_back_or_are_refused(locale):
    random, currency = Random(locale), numbers.get_territory_currencies(locale[-2:], date(2024, 1, 1))[0]
    for _ in range(40):
        # Babel takes two Swiss group marks for a pair of quotes, and drops them.
        whole = random.randrange(1, 10 ** random.randint(1, 6 if locale.endswith("CH") else 12))
        assert outcome(int, numbers.format_decimal(whole, locale=locale), locale) == whole
        value = Decimal(whole * random.choice((1, -1))).scaleb(-2)
        for text in (
            numbers.format_decimal(value, locale=locale),
            numbers.format_currency(value, currency, locale=locale, currency_digits=False),
            numbers.format_currency(value, "EUR", locale=locale, format_type="accounting" if value < 0 else "standard"),
        ):
            may_refuse = locale not in COMMON or "(" in text
            assert outcome(Decimal, text, locale) in ((value, None) if may_refuse else (value,)), text


@pytest.mark.parametrize("locale", LOCALES)
def test_magnitudes_are_never_ignored(locale):
    for power in range(3, 14):
        for style in ("short", "long"):
            for value in (10**power, 2 * 10**power, 25 * 10 ** (power - 1)):
                text = numbers.format_compact_decimal(value, format_type=style, locale=locale, fraction_digits=3)
                # With no currency or noun beside them, these are metres and litres.
                if not (locale.startswith("en") and text[-1] in "mL" and text[-2].isdigit()):
                    assert outcome(Decimal, text, locale) in (value, None), text


@pytest.mark.parametrize("locale", LOCALES)
def test_moments_read_back_or_are_refused(locale):
    random = Random(locale)
    for _ in range(20):
        moment = datetime(1990, 1, 1) + timedelta(minutes=random.randrange(25_000_000))
        for style in ("short", "medium", "long", "full"):
            day = dates.format_date(moment, style, locale=locale)
            clock = dates.format_time(moment, random.choice(("short", "medium")), locale=Locale.parse(locale))
            may_refuse = style == "short" or locale not in ("en_US", "en_GB", "ja_JP", "zh_CN", "ko_KR")
            assert outcome(datetime, f"{day} {clock}", locale) in ((moment, None) if may_refuse else (moment,)), (
                day,
                clock,
            )


PIECES = [
    *"0159.,' -−+eEkM万$€()%/:TZ年月日时٫٣²\n\u200e\ud800",
    "2016",
    "03",
    "000",
    "Mar",
    "pm",
    "GMT",
    "million",
    "W11",
]


@pytest.mark.parametrize("kind", [int, float, Decimal, bool, date, datetime, time])
def test_noise_and_long_runs_give_a_value_or_a_clear_error(kind):
    random, convert = Random(3), converter(kind)
    texts = ["".join(random.choices(PIECES, k=random.randint(1, 9))) for _ in range(3000)]
    texts += [text for piece in PIECES for text in (piece * 5000 + "5", "5" + piece * 5000, f"1{piece}" * 2500)]
    for text in texts:
        with suppress(ReadError):
            assert type(convert(text, random.choice(list(ValueContext)), random.choice((None, "de", "en")))) is kind


def test_the_shortcut_for_a_labelled_whole_number_changes_no_answer(monkeypatch):
    chance = Random(1)
    pieces = [*"$€.,-−+() '%eEkKMB万²½\u200b\xa0", " reviews", "Rs.", " million", ".-", "No. ", "minus ", "USD"]
    digits = ["0", "5", "07", "12", "123", "1000", "9" * 15]
    cases = [
        (chance.choice([int, float, Decimal]), chance.choice(digits).join(labels), chance.choice([None, "de", "pt"]))
        for _ in range(20_000)
        if (labels := ["".join(chance.choices(pieces, k=chance.randrange(3))) for _ in "ab"])
    ]
    quick = [repr(outcome(*case)) for case in cases]
    monkeypatch.setattr("scrapy_beans.conversion.numbers._is_mere_label", lambda *_: False)
    assert quick == [repr(outcome(*case)) for case in cases]
    assert 0 < quick.count("None") < len(cases) / 2
