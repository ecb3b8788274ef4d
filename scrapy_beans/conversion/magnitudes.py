"""Words and letters that multiply a number. A few are read, and the others must not be passed over."""

import re

from scrapy_beans.conversion.signs import CURRENCY

_END = r"(?![A-Za-zÀ-ÖØ-öø-ɏḀ-ỿ])"
_POWERS = {"k": 3, "K": 3, "M": 6, "万": 4, "萬": 4, "亿": 8, "億": 8}
_COUNTED = r"""(?i:
    (?:view|follower|subscriber|like|user|download|play|review|rating|member|share|comment|vote|star|fan|post|visit)s
    |people|sold|copies|aufrufe|bewertungen|vues|avis|abonnés|vistas|seguidores|vendidos|visualiza\w+
)"""
_SUFFIX = re.compile(rf"[kKM](?:{_END}|(?={_COUNTED}{_END}))|\ ?[万萬亿億]", re.X)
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
_OTHER = re.compile(
    rf"""[-+\ 多余餘]{{0,3}}(?:{CURRENCY}\ ?)?(?:{_WORDS}|{_UNSPACED})
    |\+?\ ?(?:[kKMB]{_END}(?!\.\ ?C\b)|[кКМ]\b)|[bTw]{_END}|W(?:\+|[人粉播阅赞次])
    |\ ?(?:m|mm|MM|mi|bi|b)(?:\+?\ ?{_COUNTED}\b|\ ?{CURRENCY})|\ [mb]i\ de\b""",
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

# What tells a K or an M that multiplies from one that is part of a name, or is a unit.
_LETTER = "[A-Za-zÀ-ÖØ-öø-ɏЀ-ӿ]"
_IS_AMOUNT = re.compile(rf"(?:{CURRENCY}|(?<!\w)(?:R|K[sS]h|{_COUNTED}:?))\ ?-?\0|\0.\+?\ ?{CURRENCY}", re.X)
_IS_COUNT = re.compile(rf"(?<!{_LETTER}-)(?<![A-Z])\0.(?:\+|\ ?{_COUNTED}\b)", re.X)
_MAY_BE_CURRENCY = re.compile(r"\b([A-Z]{3}) ?\0|\0. ?([A-Z]{3})\b")
_IN_CODE = re.compile(rf"{_LETTER}[-_]?\0|\0.[-_]{_LETTER}")
_AFTER_CODE_LABEL = re.compile(r"(?i)(?:#|\b(?:sku|model|modell|mpn|item|part|art|ref|code|type|size|no|nr)\.?:?) ?\0")
_AFTER_LABEL = re.compile(r"[a-z]{4}\0[kK](?![-_])")
_AFTER_BRAND = re.compile(r"(?:\b[A-Z]{2,4}|[a-z][A-Z][a-z]+) \0")
_BEFORE_ACRONYM = re.compile(r"\0. [A-Z]{2,4}\b")
_NAMES = ("4K", "8K", "3M", "401k", "401K")
_BEFORE_PLURAL = re.compile(r"\0. [a-z]+[^\Ws]s\b")
_HAS_WORD = re.compile(r"[^\W\d].*\0|\0..*[^\W\d]")
# Things whose K is pixels, carats, kilometres or kelvins, and whose M is metres or minutes.
_MEASURED = {
    "k": re.compile(
        r"""(?i)\0.\ (?:\w+\ )?(?:tvs?|ultra|u?hd|[oq]?led|monitors?|displays?|screens?|resolution|video|cameras?
        |gold|plated|rings?|necklaces?|run|race|walk)\b|\b(?:resolution|gold|[ck]arats?|temperature):?\ \0""",
        re.X,
    ),
    "m": re.compile(
        r"""(?i)\0.\ (?:\w+\ )?(?:[ck]abel|cables?|cord|rope|hose|tape|roll|strip|long|wide|high|tall|deep|water\w*
        |sprint|ago|read|prep|cook\w*)\b|\b(?:time|duration|prep|cook|length|width|height|depth|range):?\ \0""",
        re.X,
    ),
}
_REACH = 40


def is_part_of_name(before: str, digits: str, after: str) -> bool:
    """Whether the K or M that `after` starts with may be no magnitude, as in "GTX970M", "4K TV" and "3000K"."""
    # The patterns find the number's place by the null character.
    text = f"{before[-_REACH:]}\0{after[:_REACH]}"
    if _IS_AMOUNT.search(text) or _IS_COUNT.search(text) or _names_currency(text):
        return False
    is_whole, word = digits.isdigit(), digits + after[0]
    if _IN_CODE.search(text) and not (_AFTER_LABEL.search(text) or (not is_whole and before[-1:].islower())):
        return True
    if _AFTER_CODE_LABEL.search(text) or _MEASURED[after[0].lower()].search(text):
        return True
    if word in _NAMES:
        return bool(_HAS_WORD.search(text)) and not _BEFORE_PLURAL.search(text)
    return is_whole and bool(
        len(digits) > 3
        or digits.startswith("0")
        or (len(digits) == 3 and _AFTER_BRAND.search(text))
        or _BEFORE_ACRONYM.search(text)
    )


def _names_currency(text: str) -> bool:
    from babel.core import get_global

    return any(code in get_global("all_currencies") for codes in _MAY_BE_CURRENCY.findall(text) for code in codes)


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
