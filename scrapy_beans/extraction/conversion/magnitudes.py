"""Words and letters that multiply a number. A few are read, and the others must not be passed over."""

import re

from scrapy_beans.extraction.conversion.signs import CURRENCY

_END = r"(?![A-Za-zÀ-ÖØ-öø-ɏḀ-ỿ])"
_POWERS = {"k": 3, "K": 3, "M": 6, "万": 4, "萬": 4, "亿": 8, "億": 8}
_SUFFIX = re.compile(rf"[kKM]{_END}| ?[万萬亿億]")
_WORDS = r"""(?i:
    [mbt]r?ln|bn|mn|tn|trn|mio|mia|mrd|mld|mdr|mds?|mil[ajl]?|bil|tsd|tys|tis|cr|[mt]kr|[kmt](?:eur|usd|sek|nok|dkk|chf)
    |(?:m|b|tr|quadr)il+[ijhy]?(?:j?[oóõ]|j?ard|[aá]r|ão|j?un)\w*|bilj|tril|mlrd?
    |mill(?:e|iers?)|(?:de\ )(?:mii|mili\w+|trili\w+)|[kl]cr|(?:bio|bill)(?=\.)|mie|miles\ de|lakhs?|lacs?|crores?|grand
    |(?:hundred|thousand|dozen)s?|tausend|hundert|dutzend|duizend|tus(?:en|ind)|tuhat\w*|tis[íiu][cć]\w*|tysi[ąę]\w+
    |ezer|mii|tūkst\w*|bin|rb|ribu|jt|juta|nghìn|ngàn|triệu|tr|t[ỷỉ]|and\ a\ (?:half|quarter)
    |тыс\w*|тис|тисяч\w*|хил|хиляд\w+|млн|млрд|трлн|(?:м|б|тр)[иі]л+ь?[иій]?(?:он|[ая]рд)\w*
    |χιλ|χιλιάδ\w+|εκατ|(?:δισ|τρισ)?εκατομ\w+|δισ|τρισ
)(?![^\W\d_\u3040-\u9fff])"""
_UNSPACED = (
    "千(?![克米瓦卡焦伏赫])|百(?![帕分])|[十万萬亿億兆만억천백조〇一二三四五六七八九]|[个個]?半"
    "|[أا]لف|آلاف|مليون|ملايين|مليار|هزار|میلیون|میلیارد|אלף|אלפי|מיליון|מיליארד"
    "|טריליון|ترليون|تریلیون"
    "|हज|लाख|करो|अरब|खरब|[अकख]॰|नील|শত|হা|লা|কো|พัน|หมื่น|แสน|ล้าน"
)
_COUNTED = r"(?i:views|followers|subscribers|likes|users|people|downloads|plays|reviews|ratings|members|sold|copies)"
_OTHER = re.compile(
    rf"""[-+\ 多余餘]{{0,3}}(?:{CURRENCY}\ ?)?(?:{_WORDS}|{_UNSPACED})
    |\+?\ ?(?:[kKMB]{_END}|[кКМ]\b)|[bTw]{_END}|W(?:\+|[人粉播阅赞次])
    |\ ?(?:m|mm|MM|mi|bi|b)(?:\+?\ {_COUNTED}|\ ?{CURRENCY})|\ [mb]i\ de\b""",
    re.X,
)
# Units such as metres and litres, unless the number is an amount of money.
_OF_MONEY = re.compile(rf" ?(?:m|mm|MM|mi|bi|tri|b|t|T|L)(?!-){_END}")
_ENDS_IN_CURRENCY = re.compile(rf"{CURRENCY} ?-?$")
_LEADING = re.compile(
    rf"\b(?:(?i:mio|mrd|tsd|млн|млрд|тыс)\.? ?{CURRENCY}|[kMT](?:EUR|USD|SEK|CHF)"
    r"|in (?:thousand|[mb]illion)s\)?:?) ?-?$"
)
# Abbreviations that are units or words in other languages.
_LOCAL = {"pt": "mi|bi|tri|mM|Bi", "vi": "N|T|NT", "hu": "E|e", "id": "T", "el": "εκ", "fi": "t", "da": "t"}
_LOCAL |= {"tr": "Mr", "fr": "G|T", "ms": "J|T"}
_BY_LANGUAGE = {language: re.compile(rf" ?(?:{letters})\b(?!-)") for language, letters in _LOCAL.items()}


def power_of(before: str, after: str, lang: str | None) -> int | None:
    """The power of ten that the text around a number gives it, or None if that is not understood."""
    suffix = _SUFFIX.match(after)
    local = _BY_LANGUAGE.get((lang or "")[:2].lower())
    if (
        _OTHER.match(after, suffix.end() if suffix else 0)
        or _LEADING.search(before, max(0, len(before) - 24))
        or (_OF_MONEY.match(after) and _ENDS_IN_CURRENCY.search(before[-8:]))
        or (local and local.match(after))
    ):
        return None
    return _POWERS[suffix[0][-1]] if suffix else 0
