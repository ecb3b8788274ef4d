from itertools import permutations

import pytest

from scrapy_beans.parsing.html import compile_xpath, parse_document

PAGE = '<html lang=de><p b=1 id=x a=2 data-n=3 :c=4 {d}e=5 f g="6\x01" é=7>on\x02e</p><p a=8 xlink:href=9>two</p>'
ANSWERS = {
    "//p/@a": ["2", "8"],
    "//p/@a | //p/@b": ["1", "2", "8"],
    "//p[@data-n - 1 = @a]/@id": ["x"],
    "//p[@f and @g='6 ']/text()": ["on e"],
    "//p/@ a": ["2", "8"],
    "//p/attribute::b": ["1"],
    "//p[2]/@*": ["8", "9"],
    "//p[2]/@node()": ["8", "9"],
    "//p/@xlink:href": ["9"],
    "//p/@_d_e | //p/@é": ["5", "7"],
    "//p[../../@lang = 'de'][2]/@a": ["8"],
    "//body[p[@b]]/p[@a > 2]/text()": ["two"],
    "//p[. != 'i[@a]'][@b]/@a": ["2"],
    "//body//@a": ["2", "8"],
    "(//p)[@b]/@a | //*[@a = 8]/text()": ["2", "two"],
    "/html/@lang": ["de"],
}


@pytest.mark.parametrize("xpath", ANSWERS)
def test_an_xpath_sees_the_attributes_that_it_asks_for_in_any_way(xpath):
    assert compile_xpath(xpath).all(parse_document(PAGE), None) == ANSWERS[xpath]


def test_an_earlier_xpath_does_not_change_the_answer():
    queries = {xpath: compile_xpath(xpath) for xpath in ANSWERS}
    for first, second in permutations(ANSWERS, 2):
        document = parse_document(PAGE)
        queries[first].all(document, None)
        assert queries[second].all(document, None) == ANSWERS[second], (first, second)


def test_an_earlier_xpath_does_not_change_which_of_two_namesakes_id_finds():
    page = "<a name=x>first</a><p id=x>second</p>"
    document, by_id = parse_document(page), compile_xpath("id('x')/text()")
    assert compile_xpath("//@id").all(document, None) == ["x"]
    assert by_id.all(document, None) == by_id.all(parse_document(page), None)


def test_a_new_name_costs_only_the_elements_that_have_it(monkeypatch):
    document, copied = parse_document("<p class=a>" * 50 + "<a class=b href=c>"), []
    assert len(compile_xpath("//@class").all(document, None)) == 51
    monkeypatch.setattr("scrapy_beans.parsing.html.lxml_tree.legal_text", lambda value: copied.append(value) or value)
    assert compile_xpath("//*[@class='b'][1]/@href").all(document, None) == ["c"]
    assert copied == ["b", "c"]
