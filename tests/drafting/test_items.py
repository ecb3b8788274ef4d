"""`draft` is shown one page, and its bean is tried on another."""

import json
from datetime import date, datetime
from decimal import Decimal

import pytest

from scrapy_beans import ByLabel, ExtractionError, Page, SchemaOrg, extract
from scrapy_beans.drafting.items import draft
from scrapy_beans.drafting.values import same

URL = "https://site.example/p/1"


def page(body):
    return Page(f'<html lang="en">{body}' if body.startswith("<") else body, URL)


def carried_over(design, shown, given, other, name="x"):
    """What a field that is drafted from `design` with one text in it reads when it has another."""
    made = draft([page(design.replace("§", shown))], [{name: given}])
    assert made.reasons == {}
    return getattr(extract(made.bean, page(design.replace("§", other))), name)


def field(body, value, name="x"):
    return draft([page(body)], [{name: value}]).found[name].field


def reason(body, value, name="x"):
    made = draft([page(body)], [{name: value}])
    assert made.missing == [name]
    return made.reasons[name]


def json_ld(**thing):
    return f'<script type="application/ld+json">{json.dumps(thing)}</script>'


@pytest.mark.parametrize(
    "design",
    [
        "<h1>§</h1>",
        "<h1>§ <small>new</small></h1>",
        '<meta property="og:title" content="§">',
        '<div class="card" data-owner="§"></div>',
        "<title>§ | The Site</title>",
        '<p class="byline">Written by §</p>',
        '<p class="byline">by § on 3 May</p>',
        "<table><tr><th>Editor<td>Cy<tr><th>Owner<td>§</table>",
        "<ul><li>Editor: Cy<li><b>Owner:</b> §</ul>",
        '<p class="Card_owner__x7Kq2">§</p><p>Cy</p>',
        '<div class="people"><p>Cy</p><p>§</p></div>',
        '<script id="state" type="application/json">{"owner": {"name": "§"}}</script>',
        '{"owner": {"name": "§"}}',
    ],
)
def test_a_text_is_found_again_on_another_page(design):
    assert carried_over(design, "Ann Lee", "Ann Lee", "Bo van Dam") == "Bo van Dam"


@pytest.mark.parametrize(
    ("name", "shown", "given", "other", "expected"),
    [
        ("x", "12", "12", "1,200", 1200),
        ("x", "1,200 views", "1200", "7 views", 7),
        ("x", "$18.50", "18.5", "$9", Decimal(9)),
        ("x", "$18", "$18", "$9.50", Decimal("9.50")),
        ("x", "$18", "18", "$9.50", Decimal("9.50")),
        ("x", "18.00", "18", "9.50", Decimal("9.50")),
        ("x", "18.50", 18.5, "9.25", 9.25),
        ("price", "18", "18", "9.50", Decimal("9.50")),
        ("x", "4.5 of 5 from 120 votes", "120", "3 of 5 from 1 vote", 1),
        ("x", "4.5 of 5 from 120 votes", "4.5", "3 of 5 from 1 vote", Decimal(3)),
        ("x", "0042", "0042", "0043", "0043"),
        ("x", "4006381333931", "4006381333931", "0006381333931", "0006381333931"),
        ("sku", "1234", "1234", "A-77", "A-77"),
        ("version", "1.10", "1.10", "1.20", "1.20"),
        ("x", "1.2.3", "1.2.3", "1.2.4", "1.2.4"),
        ("title", "1984", "1984", "Catch-22", "Catch-22"),
        ("x", "3 May 2024", "3 May 2024", "9 June 2023", date(2023, 6, 9)),
        ("x", "3 May 2024", "2024-05-03", "9 June 2023", date(2023, 6, 9)),
        ("x", "May 3, 2024", date(2024, 5, 3), "June 9, 2023", date(2023, 6, 9)),
        ("x", "2024-05-03 10:30", "2024-05-03 10:30", "2023-06-09 08:00", datetime(2023, 6, 9, 8)),
        ("x", "Minutes 3 May 2024", "Minutes 3 May 2024", "Agenda", "Agenda"),
        ("x", "It’s  HERE", "it's here", "Gone", "Gone"),
    ],
)
def test_the_value_and_the_page_give_the_type(name, shown, given, other, expected):
    got = carried_over('<p class="fact">§</p>', shown, given, other, name)
    assert (got, type(got)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("design", "shown", "given", "other", "expected"),
    [
        ('<h1>§<a class="permalink">¶</a></h1>', "<code>run</code> it", "run it", "<b>Stop</b> it", "Stop it"),
        ('<a href="/">Home</a><a class="owner" href="/users/§?tab=1">Profile</a>', "ann", "ann", "bo", "bo"),
        ('<a class="contact" href="mailto:§">Write</a>', "a@b.example", "a@b.example", "c@d.example", "c@d.example"),
        ('<p class="star-rating §"></p>', "Three", "Three", "One", "One"),
        ('<p class="stock">§</p>', "In stock (22 left)", "In stock", "Sold out (0 due)", "Sold out"),
        ('<p class="sum">$§</p>', "18<sup>50</sup>", "18.50", "9<sup>25</sup>", Decimal("9.25")),
        (
            '<p class="posted"><time §</time></p>',
            'datetime="2024-05-03">3 May 2024',
            "3 May 2024",
            'datetime="2025-01-02">yesterday',
            date(2025, 1, 2),
        ),
    ],
)
def test_a_value_is_picked_out_of_what_stands_around_it(design, shown, given, other, expected):
    assert carried_over(design, shown, given, other) == expected


def test_xml_is_drafted_by_its_own_names():
    def record(by, size):
        body = f'<r xmlns:dc="d"><dc:creator>{by}</dc:creator><!-- c --><file byteSize="{size}"/></r>'
        return Page(body, headers={"Content-Type": "application/xml"})

    made = draft([record("Ann Lee", 1024)], [{"by": "Ann Lee", "size": "1024"}])
    assert vars(extract(made.bean, record("Bo", 7))) == {"by": "Bo", "size": 7}


def test_a_number_is_found_in_the_spelling_of_the_pages_language():
    made = draft(['<html lang="de"><b class="sum">1.218,50 €</b>'], [{"sum": "1218.50"}])
    assert extract(made.bean, '<html lang="de"><b class="sum">2.000 €</b>').sum == 2000


@pytest.mark.parametrize(
    "design",
    [
        '<img src="/logo.png"><img class="photo" src="§">',
        '<img class="photo" src="/blank.gif" data-src="§">',
        '<a href="/">Home</a><a class="manual" href="§">Get</a>',
        '<div class="photo" data-zoom="§"></div>',
        '<meta property="og:image" content="§">',
    ],
)
@pytest.mark.parametrize("given", ["https://site.example/a.jpg", "/a.jpg"])
def test_a_url_is_read_as_an_absolute_one(design, given):
    assert carried_over(design, "/a.jpg", given, "/b.jpg") == "https://site.example/b.jpg"


@pytest.mark.parametrize(
    "row",
    [
        "<li>§</li>",
        '<li><span class="tick">▢</span><b>§</b> </li>',
        '<li><i class="step-number">1.</i> § <button>Copy</button></li>',
        '<li class="group-heading">More</li><li>§</li>',
        '<li data-tag="§"></li>',
        "<li><b>Tag</b><b>§</b><b>Edit</b></li>",
    ],
)
def test_a_list_is_found_without_what_stands_among_its_values(row):
    def rows(*values):
        return page(f'<ul><li>Home</ul><ul class="tags">{"".join(row.replace("§", each) for each in values)}</ul>')

    made = draft([rows("red", "green")], [{"tags": ["red", "green"]}])
    assert extract(made.bean, rows("a", "b", "c")).tags == ["a", "b", "c"]


def test_the_first_values_of_a_list_are_enough():
    body = '<p class="sizes"><b>1</b> <b>2</b> <b>30</b></p>'
    made = draft([body], [{"sizes": ["1", "2"]}])
    assert extract(made.bean, body).sizes == [1, 2, 30]
    assert "the first 2 of 3" in made.found["sizes"].evidence


def test_a_list_does_not_run_on_into_the_next_one():
    pages = [
        '<div class="entry"><ul><li>a<li>b</ul></div>',
        '<div class="entry"><ul><li>c<li>d</ul><ol><li>e</ol></div>',
    ]
    made = draft(pages, [{"x": ["a", "b"]}, {"x": ["c", "d"]}])
    assert extract(made.bean, pages[1]).x == ["c", "d"]


def test_a_list_may_have_rows_of_two_kinds():
    body = '<h3 class="part">Begin</h3><p class="step">Open it</p><p>Advert</p><p class="step">Shut it</p>'
    assert field(body, ["Begin", "Open it", "Shut it"]).css == ".part, .step"


@pytest.mark.parametrize(
    ("body", "css"),
    [
        ('<p class="css-1x9k2f mt-4 is-active owner">Ann Lee</p>', ".owner"),
        ('<p class="user-ann-lee owner" id="post-1234">Ann Lee</p>', ".owner"),
        ('<p class="owner" itemprop="creator">Ann Lee</p>', "[itemprop=creator]"),
        ('<p class="owner"><a class="who">Ann Lee</a></p><a class="who">Bo</a>', ".owner"),
        ('<div class="page-summary"><b class="page-owner">Ann Lee</b></div>', ".page-owner"),
        ('<nav><b class="crumb">Ann Lee</b></nav><b class="owner">Ann Lee</b>', ".owner"),
    ],
)
def test_the_most_stable_selector_is_chosen(body, css):
    assert field(body, "Ann Lee").css == css


def test_a_label_is_preferred_to_a_position():
    made = field("<dl><dt>Height<dd>70 mm<dt>Weight<dd>85 g</dl>", "85")
    assert (type(made), made.label) == (ByLabel, "Weight")


def test_schema_org_is_preferred_and_its_fields_come_from_one_thing():
    things = json_ld(**{"@type": "WebPage", "name": "Emma"}) + json_ld(
        **{"@type": "Book", "name": "Emma", "isbn": "01"}
    )
    found = draft([page(f"{things}<h1>Emma</h1>")], [{"title": "Emma", "isbn": "01"}]).found
    assert [(type(each.field), each.field.type) for each in found.values()] == [(SchemaOrg, "Book")] * 2


COUNTS = '<b class="stars">{}</b> <b class="forks">{}</b>'


def test_a_value_in_unlike_places_is_refused():
    text = reason(COUNTS.format(12, 12), "12")
    assert '"12" stands in several unlike places: ".stars", ".forks". Add a page where these differ' in text


def test_the_fields_name_or_a_second_page_decides_between_places():
    assert field(COUNTS.format(12, 12), "12", "forks").css == ".forks"
    made = draft([COUNTS.format(12, 12), COUNTS.format(5, 7)], [{"x": "12"}, {"x": "7"}])
    assert made.found["x"].field.css == ".forks"


def test_two_fields_are_not_read_from_one_place():
    made = draft(['<b class="price">9.50</b>'], [{"before": "9.50", "price": "9.50"}])
    assert list(made.found) == ["price"]
    assert "the same value as price" in made.reasons["before"]


def test_a_field_is_required_unless_a_page_lacks_it():
    pages = ['<h1>Tea</h1><s class="was">9.50</s>', "<h1>Cup</h1>"]
    for second in ({"title": "Cup"}, {"title": "Cup", "was": None}):
        found = draft(pages, [{"title": "Tea", "was": "9.50"}, second]).found
        assert [each.annotation for each in found.values()] == [str, Decimal | None]


def test_pages_in_two_layouts_give_alternatives():
    pages = ['<b class="sale">5.50</b><s class="regular">7.00</s>', '<b class="regular">9.00</b>']
    bean = draft(pages, [{"x": "5.50"}, {"x": "9.00"}]).bean
    assert [extract(bean, each).x for each in pages] == [Decimal("5.50"), 9]


def test_values_of_two_meanings_are_refused():
    made = draft([COUNTS.format(1, 2), COUNTS.format(3, 4)], [{"x": "1"}, {"x": "4"}])
    assert "no one field reads them all" in made.reasons["x"]


@pytest.mark.parametrize(
    ("body", "value", "expected"),
    [
        ("<h1>Dragon Well</h1>", "Dragon Wall", f'not in the source of {URL}. The nearest text is "Dragon Well".'),
        ('<b class="price">18.90</b>', "18.50", 'The nearest text is "18.90"'),
        ('<b class="price">118.50</b>', "18.50", 'The nearest text is "118.50"'),
        ("<h1>Dragon Well</h1>", "ochre", "If a script loads the value"),
        ('<script>show("ochre")</script>', "ochre", "only as a part of its markup or a script"),
        ("<h1>Dragon Well Tea</h1>", "Dragon Well", 'only as a part of "Dragon Well Tea". Give the whole text'),
        ("<ul><li>red<li>green</ul>", ["green", "red"], "not as the rows of one list"),
        ("<ul><li>red<li>green</ul>", ["red", "grean"], '"grean" is not in the source'),
        ("<div><div>a</div><div><span>b</span><span>ochre</span></div></div>", "ochre", "nothing marks its place"),
    ],
)
def test_a_field_that_is_left_out_says_why(body, value, expected):
    assert expected in reason(body, value)


def test_with_no_values_the_fields_are_proposed():
    body = page(json_ld(**{"@type": "Book", "name": "Emma", "isbn": "0141439580"}))
    assert extract(draft([body]).bean, body).isbn == "0141439580"


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (["<h1>a</h1>"], TypeError, r"pass \[page\]"),
        ([[]], ValueError, "at least one page"),
        ([[7]], TypeError, "not int"),
        ([[URL]], ValueError, "draft does not download"),
        ([[b"\x1f\x8b\x08broken"]], ExtractionError, "Page 1 cannot be read"),
        ([["a"], {"x": "a"}], TypeError, "a dict for each page"),
        ([["a", "b"], [{"x": "a"}]], ValueError, "pages has 2 and examples has 1"),
        ([["a"], [{"list price": "a"}]], ValueError, "as in list_price"),
        ([["a"], [{"_x": "a"}]], ValueError, "begin with a letter"),
        ([["a"], [{"class": "a"}]], ValueError, "such as class_"),
        ([["a"], [{"clean": "a"}]], ValueError, "reserved word"),
        ([["a"], [{1: "a"}]], TypeError, "cannot name a field"),
        ([["a"], [{"x": " "}]], ValueError, "x: the value is empty"),
        ([["a"], [{"x": None}]], ValueError, "x has no value on any page"),
        ([["a"], [{"x": float("nan")}]], ValueError, "not a number"),
        ([["a"], [{"x": [{"y": 1}]}]], TypeError, "cannot be looked for"),
        ([["a"], [{"x": "a"}], "My item"], ValueError, "cannot name the bean"),
    ],
)
def test_bad_arguments_get_a_clear_error(arguments, error, message):
    with pytest.raises(error, match=message):
        draft(*arguments)


def read_elsewhere(shown, value, other, name="x"):
    return draft([page(shown)], [{name: value}]).found[name].read(page(other))


def facts(*rows):
    return "<table>" + "".join(f'<tr><th>{label}<td class="data">{value}' for label, value in rows) + "</table>"


MARK = '<sup class="note"><a href="#n">[1]</a></sup>'


@pytest.mark.parametrize(
    ("label", "shown", "given", "other", "wanted"),
    [
        (f"People{MARK}", f"1,363,096{MARK}", "1363096", "7,000", 7000),
        ("Capital", "Rome", "Rome", f"Oslo{MARK}", "Oslo"),
        ("Area", "12 km<sup>2</sup>", "12 km2", f"14 km<sup>2</sup>{MARK}", "14 km2"),
        ("ISO 3166 code", "IT", "IT", "NO", "NO"),
        ("Size", "12 MB, 40 files", "40", "1 MB, 1 file", 1),
        ("Licence", "MIT (see file)", "MIT", "GPL (see file)", "GPL"),
        ("Authors", "<a>Al</a>, <a>Bo</a>", ["Al", "Bo"], "<a>Cy</a>", ["Cy"]),
    ],
)
def test_a_labelled_value_is_read_when_rows_come_before_it(label, shown, given, other, wanted):
    first, second = ("Motto", f"Onward{MARK}"), ("Notes", f"<a>3 files</a> (see file){MARK}")
    assert read_elsewhere(facts((label, shown), first), given, facts(second, first, (label, other))) == wanted


@pytest.mark.parametrize("header", ["", "<tr><th>Name<th>Town<th>Age"])
def test_the_value_in_the_cell_before_is_no_label(header):
    table = f'<table class="facts">{header}<tr>'
    assert read_elsewhere(f"{table}<td>Ann<td>Rome<td>34", "Rome", f"{table}<td>Bo<td>Oslo<td>35") == "Oslo"


def test_a_label_that_is_named_like_the_field_beats_a_class_for_any_value():
    row = '<div><span class="key">{}</span><span class="datum">{}</span></div>'.format
    assert read_elsewhere(row("Colour", "Red"), "Red", row("Make", "Acme") + row("Colour", "Blue"), "colour") == "Blue"


def test_a_value_beside_a_struck_one_is_read_where_none_is_struck():
    sale = '<p><del><b class="amount">21.00</b></del> <ins><b class="amount">18.50</b></ins></p>'
    assert read_elsewhere(sale, "18.50", '<p><b class="amount">9.00</b></p>') == 9
    assert read_elsewhere(sale, "18.50", sale.replace("18.50", "17.00")) == 17


def test_a_related_item_does_not_stand_in_for_a_missing_value():
    design = '<div class="product">§</div><aside><b class="price">5.00</b></aside>'
    assert read_elsewhere(design.replace("§", '<b class="price">5.00</b>'), "5.00", design.replace("§", "")) is None


@pytest.mark.parametrize("count", ['<a class="n" href="/r/{1}">{0}</a>', "<a><b>{0}</b> {1}</a>"])
def test_a_count_is_told_from_its_neighbours_by_its_link_or_its_word(count):
    stars, forks = count.format(12, "stars"), count.format(34, "forks")
    assert (
        read_elsewhere(f'<p class="counts">{stars} {forks}', "12", f'<p class="counts">{forks} {stars}', "stars") == 12
    )


def test_an_id_that_is_made_from_the_heading_is_not_used():
    design = '<main><section id="{0}"><h1>{0}</h1><p>All about {0}.</p></section></main><p>Bye</p>'.format
    assert read_elsewhere(design("setup"), "All about setup.", design("usage")) == "All about usage."


def test_a_part_of_a_text_keeps_its_sign_and_its_thousands():
    assert carried_over('<p class="now">§ °C, wind 3</p>', "12", "12", "-5") == -5
    design = '<html lang="fr"><p class="avis">Note 4,5 sur § avis</p>'
    found = draft([Page(design.replace("§", "80"), URL)], [{"x": "80"}]).found["x"]
    assert found.read(Page(design.replace("§", "1\xa0200"), URL)) == 1200


def test_a_text_with_a_number_in_it_is_not_that_number():
    assert not same(0, "Town 0")
    assert same(Decimal("18.5"), "18.50 €")
    assert same("1,200 EUR", 1200)


def test_a_value_after_a_label_is_found_in_xml():
    page = '<?xml version="1.0"?><tea><name>Sencha</name><note>Origin: Uji, Japan</note></tea>'
    assert extract(draft([page], [{"origin": "Uji"}]).bean, page.replace("Uji", "Yame")).origin == "Yame"
