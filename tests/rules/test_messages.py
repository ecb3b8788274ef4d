import pytest

from scrapy_beans.rules.messages import in_rule_syntax
from tests.rules.reading import read, refusal, with_field


@pytest.mark.parametrize(
    "python, rule",
    [
        ("when= does nothing. Add follow=True.", "`when` does nothing. Add `follow: true`."),
        ('Pass read=, such as Json("$.price").', 'Pass `read`, such as {json: "$.price"}.'),
        ("the bean's timezone='Mars' isn't one", "the bean's `timezone: 'Mars'` isn't one"),
        ('Write next=Cursor(None, Json("$.a")).', 'Write `next: {cursor: null, value: {json: "$.a"}}`.'),
        ("Annotate the field as a list.", "Make the field's `type` a list."),
        ('Use Text(xpath="//a") or Url().', 'Use {text: null, xpath: "//a"} or {url: null}.'),
    ],
)
def test_python_is_respelt(python, rule):
    assert in_rule_syntax(python) == rule


@pytest.mark.parametrize("text", ["'a[ type=1 ]' is bad", '"/p? key= Text()" is bad', "Write /p?next=1", "size=1"])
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
