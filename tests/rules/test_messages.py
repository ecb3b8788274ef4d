import pytest

from scrapy_beans import ExtractionError, extract
from scrapy_beans.rules.messages import in_rule_syntax
from tests.rules.reading import read, refusal, with_field


@pytest.mark.parametrize(
    "python, rule",
    [
        ("when= does nothing. Add follow=True.", "`when` does nothing. Add `follow: true`."),
        ('Pass read=, such as Json("$.price").', 'Give `read`, such as {json: "$.price"}.'),
        ("the bean's timezone='Mars' isn't one", "the bean's `timezone: 'Mars'` isn't one"),
        ('Write next=Cursor(None, Json("$.a")).', 'Write `next: {cursor: null, value: {json: "$.a"}}`.'),
        ("Pass a str, or None for the current element.", "Give text, or null for the current element."),
        ("Read it with Regex, or use browser=True.", "Read it with `regex`, or use `browser: true`."),
        ('Write Attr("a", "href").', 'Write {attr: "a", names: ["href"]}.'),
        ("own='x' should be True or False.", "`own: 'x'` should be true or false."),
        ("Annotate the field as a list.", "Make the field's `type` a list."),
        ('Use Text(xpath="//a") or Url().', 'Use {text: null, xpath: "//a"} or {url: null}.'),
    ],
)
def test_python_is_respelt(python, rule):
    assert in_rule_syntax(python) == rule


@pytest.mark.parametrize(
    "text", ["'a[ type=1 ]' is bad", '"/p? key= Text()" is bad', "Write /p?next=1", "size=1", "its Image was lost"]
)
def test_the_users_own_text_is_left_alone(text):
    assert in_rule_syntax(text) == text


def test_an_error_from_a_field_is_in_the_files_syntax():
    assert refusal(with_field("it: {link: a, when: '@.it'}")) == (
        "shop.yaml, line 5: Page.it: `when` does nothing on a link that is not followed. Add `follow: true`."
    )


def test_a_beans_option_that_a_field_refuses_is_found_at_its_own_line():
    assert "`timezone: 'Mars'` should be the IANA name" in refusal(with_field("it: {text: a}") + "    timezone: Mars")


def test_a_logins_token_is_checked_at_its_line():
    text = with_field("it: {text: a}") + "login:\n  url: https://api.example/t\n  json: {key: k}\n  token: "
    assert "line 9: login: token: '$[' is not a JSONPath" in refusal(text + "{json: '$['}")
    assert read(text + "{header: X-Auth-Token}").login[0].headers == {"Authorization": "Bearer {token}"}


@pytest.mark.parametrize(
    "field, ending",
    [
        ("{text: h2}", "If the field is optional, add `required: false` or a `default`."),
        ("{text: h2, type: 'list[str]', required: true}", "If the list may be empty, remove `required: true`."),
        ("{text: b, type: decimal}", 'Give `decimal: ","` or `decimal: "."`.'),
        ("{text: i, type: int}", "Make the field's `type` Decimal or float."),
    ],
)
def test_advice_on_a_page_is_in_the_files_syntax(field, ending):
    with pytest.raises(ExtractionError) as raised:
        extract(read(with_field(f"it: {field}")).beans[0], "<b>1.234</b> <i>1.5</i>")
    assert str(raised.value).endswith(ending)


def test_scraped_text_in_a_problem_is_left_alone():
    with pytest.raises(ExtractionError, match=r'"Pass None, or Text\(\) and key=True"'):
        extract(read(with_field("it: {text: b, type: int}")).beans[0], "<b>Pass None, or Text() and key=True</b>")


@pytest.mark.parametrize(
    "lines, words",
    [
        ("a: {text: a}\n       b: {text: b}", "line 6: the indentation is wrong: this line begins with 7 spaces"),
        ("a: {text: a}\n     b: {text: b}", "begins with 5 spaces, line 4 with 4 and line 5 with 6."),
        ("a:\n        text: a\n          type: int", "line 7: the indentation is wrong"),
        ("a: {text: a}\n\tb: {text: b}", "The indentation has a tab"),
        ("a: {text: a}\n    b: {text: b}", "check its indentation"),
        ("a:\n        text: a\n      type: int", "check its indentation"),
        ("a: {text: a}\nstart_urls:\n- http://a.example/\n  - http://b.example/", "line 8: start_urls: the indent"),
    ],
)
def test_an_indentation_error_says_so(lines, words):
    assert words in refusal(with_field(lines))


def test_an_open_bracket_says_so():
    assert "Close the bracket." in refusal(with_field("a: {text: h1"))


@pytest.mark.parametrize("field", ["a: {txet: a}", "a: {text: a, requird: false}"])
def test_a_misspelling_is_not_blamed_on_the_indentation(field):
    assert "indentation" not in refusal(with_field(field))
