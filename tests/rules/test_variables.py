import pytest

from scrapy_beans import extract
from scrapy_beans.beans import options_of
from tests.rules.reading import read, refusal, with_field

BEANS = with_field("it: {text: h1}")


def start(written, **variables):
    return read(f"start_urls: [{written}]\n{BEANS}", site="http://a.example", **variables).start_urls[0]


@pytest.mark.parametrize(
    ("written", "value", "url"),
    [
        ("${site}/s?q=${v}&n=1", "C++ & C#", "/s?q=C%2B%2B%20%26%20C%23&n=1"),
        ("${site}/s?q=${v}", "{1..3}%", "/s?q=%7B1..3%7D%25"),
        ("${site}/s?q=${v|url}", "a&é", "/s?q=a%26%C3%A9"),
        ("${site}/s?n=${v|raw}", "{1..3}", "/s?n={1..3}"),
        ("${site}/s?n={1..${v}}", "3", "/s?n={1..3}"),
        ("${site}/s?${v}", "a=1&b=2", "/s?a=1&b=2"),
        ("${site}/s?q={find(q:${v})}", "a&b", "/s?q={find(q:a%26b)}"),
        ("${site}/s?${v}", "C# & Go", "/s?C%23%20%26%20Go"),
        ('${site}/s?f={"q":"${v}"}', '5" & #', '/s?f={"q":"5%5C%22%20%26%20%23"}'),
        ("http://a.example/c/${v}", "books/C#?", "/c/books/C%23%3F"),
        ("${site}${v}", "/s?q=1", "/s?q=1"),
        ("${v}", "http://a.example/s?q=a%20b&n={1..3}", "/s?q=a%20b&n={1..3}"),
    ],
)
def test_a_variable_is_one_value_in_a_url(written, value, url):
    assert start(f"'{written}'", v=value) == f"http://a.example{url}"


def test_a_variable_is_one_value_in_a_password_and_in_a_body_written_as_text():
    assert start("'http://me:${v}@a.example/'", v="p@/") == "http://me:p%40%2F@a.example/"
    assert start("{url: '${site}', form: 'q=${v}'}", v="a&b")["form"] == "q=a%26b"
    assert start("{url: '${site}', form: {q: '${v}'}}", v="a&b")["form"] == {"q": "a&b"}
    assert start("""{url: '${site}', json: '{"q": "${v}"}'}""", v='5"')["json"] == '{"q": "5\\""}'


def test_a_variable_cannot_leave_its_folder():
    assert "would change the path" in refusal("start_urls: ['http://a.example/c/${v}']\n" + BEANS, v="../x")


def test_a_variable_cannot_leave_its_domain():
    assert "would end the host" in refusal("start_urls: ['http://${v}.a.example/']\n" + BEANS, v="b.example/")


@pytest.mark.parametrize("cookies", ["cookies: 'a=${v}'", "headers: {Cookie: 'a=${v}'}"])
def test_a_variable_cannot_add_a_cookie(cookies):
    text = f"start_urls: [{{url: 'http://a.example', {cookies}}}]\n{BEANS}"
    assert "would end one of the cookies" in refusal(text, v="1; b=2")


def test_a_variable_is_one_value_in_a_filter_and_in_a_template():
    text = with_field('it: {text: a}\n      label: {template: "${word}-{it}"}') + "    when: \"@.it == '${word}'\""
    word = "o'k\\ {it}"
    (bean,) = read(text, word=word).beans
    assert extract(bean, f"<a>{word}</a>").label == f"{word}-{word}"
    assert options_of(bean).when == r"@.it == 'o\'k\\ {it}'"
    assert "would change the filter" in refusal(text.replace("'", ""), word="1 || true")
