import pytest

from tests.rules.reading import read, refusal

BEANS = "beans: {Page: {url: /p, fields: {a: {text: a}}}}\n"
URL = "https://shop.example/s"


def starts(text, **variables):
    return read(BEANS + text, **variables).start_urls


def test_each_combination_is_a_start_in_its_place():
    text = f"""start_urls:
  - {URL}/first
  - url: {URL}/${{lang}}?q=${{word}}
    for_each: {{word: [green tea, a&b], lang: [no, 007]}}
  - {URL}/${{lang}}
"""
    looped = [{"url": f"{URL}/{lang}?q={word}"} for word in ("green%20tea", "a%26b") for lang in ("no", "007")]
    assert starts(text, lang="en") == [f"{URL}/first", *looped, f"{URL}/en"]


def test_values_reach_the_body_and_may_use_variables():
    text = f'start_urls: {{url: "{URL}", json: {{q: "${{word}}"}}, for_each: {{word: [tea, "${{more}}"]}}}}'
    assert starts(text, more='${x} "y"') == [{"url": URL, "json": {"q": word}} for word in ("tea", '${x} "y"')]


@pytest.mark.parametrize(
    "loop, message",
    [
        ("[tea, mug]", "expected a mapping for `for_each`, such as {word: [tea, mug]}, and found a list"),
        ("{word: []}", "`for_each` has no values for word"),
        ("{word: [[tea]]}", "expected text, and found a list"),
        ("{word: [tea, null]}", "expected text, and found nothing"),
        ("{word: '{1..9}'}", "not a range. Write {1..9} in the URL"),
        ("{word: tea, size: [s, m]}", "the start does not use size"),
        ("{word: tea, a b: x}", "'a b' cannot name a variable"),
        ("{word: &n [0, 1, 2, 3, 4, 5, 6, 7, 8, 9], b: *n, c: *n, d: *n, e: *n, f: *n}", "over 100,000 starts"),
    ],
)
def test_a_bad_loop_is_refused_at_its_line(loop, message):
    error = refusal(f"{BEANS}start_urls:\n  - url: {URL}?q=${{word}}\n    for_each: {loop}")
    assert error.startswith("shop.yaml, line 4: start_urls: ")
    assert message in error


def test_a_misspelt_key_is_named():
    assert "Did you mean 'for_each'?" in refusal(f"{BEANS}start_urls: {{url: '{URL}', foreach: {{a: b}}}}")
