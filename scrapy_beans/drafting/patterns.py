"""The `re=` that picks a value out of a longer text."""

import re

from scrapy_beans.drafting.values import NUMBERS, Example

_NUMBER = re.compile(r"\d(?:[\d.,]*\d)?")
_SPACED_NUMBER = re.compile(r"(?<![\d.,])\d{1,3}(?:\s\d{3})+(?:[.,]\d+)?(?!\d)")
_PLURAL = re.compile(r"(?<=\w{3})(?:(?<=[cs]h)e|ie)?s$")
_LAST_WORDS = re.compile(r"(?:[^\W\d]+\.? ?){0,2}[^\w]*$")
_FIRST_WORD = re.compile(r"[^\w]*[^\W\d]*")
_SEPARATOR = re.compile(r" ?[|·•»] ?| [-–—/] ")


def pattern_for(example: Example, text: str) -> tuple[str, float] | None:
    """A regex whose group is the example, made of the words beside it, and the stability that it costs."""
    for start, end in _spans(example, text):
        before, after = text[:start], text[end:]
        if not (before or after):
            continue
        for pattern, doubt in _patterns(example, before, text[start:end], after):
            if (found := re.search(pattern, text)) and example.is_in(
                found[1].rstrip(".,") if example.type in NUMBERS else found[1]
            ):
                # In a sentence, the words beside a value are there by chance.
                return pattern, doubt + 0.03 * max(0, len(f"{before} {after}".split()) - 5)
    return None


def pattern_in_attribute(example: Example, text: str) -> str | None:
    """A regex for a value that is a segment or a parameter of a URL, or a word of a class, by what is before it."""
    found = re.search(rf"([A-Za-z][\w-]*[/=: ]){re.escape(str(example.given))}(?![^/?#&\s])", text)
    if found is None:
        return None
    return _escaped(found[1]) + {"/": "([^/?#]+)", "=": "([^&#]+)", ":": "([^?]+)", " ": r"(\S+)"}[found[1][-1]]


def _spans(example: Example, text: str) -> list[tuple[int, int]]:
    if example.type in NUMBERS:
        numbers = (*_SPACED_NUMBER.finditer(text), *_NUMBER.finditer(text))
        return [each.span() for each in numbers if example.is_in(each[0])]
    words = str(example.given).split()
    if words[0].lower() not in text.lower():
        return []
    # Only scripts with spaces have word boundaries.
    edge = "[0-9a-zA-ZÀ-ӿ]"
    literal = r"\s+".join(map(re.escape, words))
    return [each.span() for each in re.finditer(rf"(?<!{edge}){literal}(?!{edge})", text, re.I)]


def _patterns(example: Example, before: str, value: str, after: str) -> list[tuple[str, float]]:
    lead = found[0] if (found := _LAST_WORDS.search(before[-40:])) else ""
    lead = lead if lead == before or re.search(r"\w", lead) else lead.lstrip()
    tail = found[0] if (found := _FIRST_WORD.match(after)) else ""
    if example.type in NUMBERS:
        digits = r"\d[\d.,]*"
        if _SPACED_NUMBER.fullmatch(value) or not (example.page._lang or "en").lower().startswith("en"):
            # Many languages write 1 200, of which a part would be read.
            digits = r"\d+(?:\s\d{3})*[\d.,]*"
        elif example.type is int and len(value) < 3 and tail[:1] in (".", ","):
            digits = r"\d+"
        by_lead = [(f"{_escaped(lead.lstrip())}({digits})", 0.14)] if lead.strip() else []
        # Unlike a count, a measure may be negative on the next page. The dash of 3-5 is no sign.
        number = f"({digits})" if re.search(r"\w{4}", tail) else rf"((?:\B[-−])?{digits})"
        # The word after a count may be in the singular on the next page.
        by_tail = [(number + _escaped(_PLURAL.sub("", tail)), 0.14)] if tail.strip() else []
        return by_lead + by_tail if re.search(r"\w", lead) and not re.search(r"^ ?\w", tail) else by_tail + by_lead
    if (before and not lead.strip()) or (after and not tail.strip()):
        return [(_escaped(lead) + r"(\S+)", 0.2)] if lead.strip() and " " not in value else []
    start = _escaped(lead.lstrip()) or "^"
    if not after:
        return [(f"{start}(.+)", 0.14 if lead == before else 0.22)]
    if separator := _SEPARATOR.match(after):
        # Greedy if the value may hold the separator too, as a page's title before the site's name may.
        is_last = not _SEPARATOR.search(after, separator.end())
        return [(f"{start}(.+{'' if is_last else '?'}){_escaped(separator[0])}", 0.16)]
    # A word after a text may just as well be a part of it that the user left out.
    doubt = 0.22 if before else 0.65 if re.search(r"\w", tail) and tail[:2] != " (" else 0.36
    return [(f"{start}(.+?){_escaped(tail)}" + ("$" if tail == after else r"\b" * tail[-1].isalpha()), doubt)]


def _escaped(text: str) -> str:
    """Unlike `re.escape`, this leaves spaces and hyphens readable."""
    return re.sub(r"([\\.^$*+?{}\[\]|()])", r"\\\1", text)
