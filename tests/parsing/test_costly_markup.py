import pytest

from scrapy_beans import Bean, ExtractionError, Text, extract


class Page(Bean):
    title: str = Text("h1")


def numbered(markup, count=2000):
    return "".join(markup.format(n=n) for n in range(count))


FONTS = numbered("<font color={n}>", 500)
MULTIPLYING = {
    "paragraphs": numbered('<p><font color="#{n}">x', 1000),
    "list items": numbered("<li><B id={n}>x", 1000),
    "closed blocks": numbered("<div><i id={n}>x</div>", 1000),
    "all in front": f"<p>{FONTS}" + "<p>x" * 1000,
    "table rows": f"<table>{FONTS}" + "<tr>x" * 1000,
    "one long link": f'<p><a href="{"x" * 50_000}">' + "<p>x" * 3000,
    "end tags in comments": numbered("<p><font color={n}>x<!--</font>-->", 1000),
    "misnested end tags": f'<b title="{"x" * 50_000}">' + "<div>" * 2000 + "</b>" * 250,
}
SLOPPY = {
    "tags that are alike": '<p><font color="red">x' * 5000,
    "cells": "<table>" + numbered("<tr><td><font color={n}>x"),
    "tags that stay open": FONTS + "<p>x</p>" * 3000,
    "links": numbered("<p><a href=/{n}>x"),
    "tags closed in the next block": numbered("<p><font color={n}>x<li>y</font>"),
}


@pytest.mark.parametrize("kind", MULTIPLYING)
def test_formatting_tags_that_would_multiply_are_refused(kind):
    with pytest.raises(ExtractionError, match="leaves formatting tags such as <font> unclosed"):
        extract(Page, "<h1>Mug</h1>" + MULTIPLYING[kind])


@pytest.mark.parametrize("rows", range(2000, 2400, 57))
def test_they_are_refused_wherever_they_lie_in_a_long_page(rows):
    filler = numbered('<div class="row"><a href="/p/{n}">A mug</a> for tea, coffee or anything else</div>', rows)
    with pytest.raises(ExtractionError, match="leaves formatting tags such as <font> unclosed"):
        extract(Page, "<h1>Mug</h1>" + filler + MULTIPLYING["paragraphs"] + filler)


@pytest.mark.parametrize("kind", SLOPPY)
def test_unclosed_tags_that_do_not_multiply_are_read(kind):
    assert extract(Page, "<h1>Mug</h1>" + SLOPPY[kind]).title == "Mug"


@pytest.mark.parametrize(
    "opening", ["<rt>x", "<optgroup>x", "<h2><span>", "<em/>", "<li><dd>", "<h2><a>", "<b><div></b>"]
)
def test_tags_that_pile_up_out_of_their_place_are_nesting(opening):
    with pytest.raises(ExtractionError, match="more than 10,000 deep"):
        extract(Page, "<h1>Mug</h1>" + opening * 20_000)


@pytest.mark.parametrize("markup", [f"<p {numbered('a{n} ', 9000)}>", numbered("<body a{n}>", 9000)], ids=["p", "body"])
def test_an_element_with_thousands_of_attributes_is_refused(markup):
    with pytest.raises(ExtractionError, match="more than 5,000 attributes"):
        extract(Page, "<h1>Mug</h1>" + markup)
    assert extract(Page, f"<h1>Mug</h1><script>{markup}</script>").title == "Mug"


def test_a_select_with_very_many_options_is_read():
    class Form(Bean):
        towns: list[int] = Text("#town.long option")
        chosen: int = Text("option[selected]")

    form = extract(Form, f"<select id=town class='a long'>{numbered('<option>{n}', 30_000)}<option selected>7")
    assert (len(form.towns), form.chosen) == (30_001, 7)
