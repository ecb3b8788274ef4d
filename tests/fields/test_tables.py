import gc
import random
import weakref
from decimal import Decimal
from typing import Any

import pytest

from scrapy_beans import (
    Attr,
    Bean,
    ByLabel,
    Column,
    DeclarationError,
    ExtractionError,
    First,
    Image,
    Json,
    Link,
    Nested,
    Page,
    Pairs,
    Text,
    extract,
    extract_all,
)
from scrapy_beans.extraction.extract import read_offline
from tests.support.beans import bean, read

URL = "https://shop.example/"


def column(field, rows, annotation=str | None, each="tr", **options):
    field = Column(field) if isinstance(field, str | tuple) else field
    page = rows if rows.startswith("<table") else f"<table>{rows}</table>"
    return [row.value for row in extract_all(bean(annotation, field, each=each, **options), page, url=URL)]


HEAD = "<tr><th>A<th>B"
ROWS = "<tr><td>a1<td>b1<tr><td>a2<td>b2"


@pytest.mark.parametrize(
    "rows",
    [
        pytest.param(HEAD + ROWS, id="plain"),
        pytest.param(f"<thead><tr><td>A<td>B<tbody>{ROWS}", id="td in thead"),
        pytest.param(f"<thead>{HEAD}{ROWS}", id="thead never closed"),
        pytest.param(f"<tbody>{ROWS}<thead>{HEAD}", id="thead last"),
        pytest.param(f"<tr><td><b>A</b><td><b>B</b>{ROWS}", id="header in td"),
        pytest.param(f"<tr><td colspan=2>Title<tr><td>A<td>B{ROWS}", id="title in td"),
        pytest.param(f"<tr><th colspan=2>Title{HEAD}{ROWS}", id="title in th"),
        pytest.param(f"<tr><td>Page 1<td><a href=2>Next</a>{HEAD}{ROWS}", id="toolbar"),
        pytest.param(f"{HEAD}<tr><th><th>{ROWS}", id="sort buttons"),
        pytest.param(f"<thead>{HEAD}<tr><td><input><td><select><option>B</select><tbody>{ROWS}", id="filters"),
        pytest.param(f"{HEAD}<tr><td>a1<td>b1{HEAD}<tr><td>a2<td>b2{HEAD}", id="repeated"),
        pytest.param("<tr><td>A<td>B<tr><td>a1<td>b1<tr><td>A<td>B<tr><td>a2<td>b2", id="repeated in td"),
        pytest.param(f"{HEAD}<tr><td>a1<td>b1<tr><th>B<th>A<tr><td>b2<td>a2", id="reordered"),
        pytest.param(f"<thead>{HEAD}<tfoot><tr><td>Total<td>9<tbody>{ROWS}", id="tfoot"),
        pytest.param(f"{HEAD}<tr><th>Total<th>b1<tr><td>a2<td>b2", id="first row in bold"),
        pytest.param(f"{HEAD}<tr><td>a1<td>b1<tr><th>Total Recall<th>b2", id="named like a total"),
        pytest.param(f"{HEAD}<tfoot>{ROWS}", id="tfoot never closed"),
        pytest.param(f"{HEAD}<tr><td>a1<td>b1<tr><th scope=col>X<th scope=col>B<tr><td>a2<td>b2", id="scope"),
        pytest.param(f"{HEAD}<tr><th colspan=2>North{ROWS}<tr><td colspan=99>Note", id="sections"),
        pytest.param(f"{HEAD}<tr><td>&nbsp;<td>{ROWS}<tr></tr>", id="spacers"),
        pytest.param(f"{HEAD}<tr><th>a1<td>b1<tr><th scope=row>a2<td>b2", id="row headers"),
        pytest.param("<tr><td><th>B<tr><th>a1<td>b1<tr><th>a2<td>b2", id="corner"),
        pytest.param(f"{HEAD}<tr><th>1<th>b1<tr><td>2<td>b2", id="row in bold"),
        pytest.param(f"<thead>{HEAD}</table><div><table>{ROWS}", id="header in its own table"),
        pytest.param(f"{HEAD}<tr><th>a1<th>b1<tr><th>a2<th>b2", id="only th"),
        pytest.param(f"{HEAD}<tr><td>a1<td>b1<tr><th>2<th>b2", id="last row in bold"),
        pytest.param(f"{HEAD}<tr><td>a1<td>b1<tr><th>a2<th>b2", id="last row in bold, with no number"),
        pytest.param(f"{HEAD}<tr><td rowspan=2>a<td>b1<tr><th>b2", id="bold beside a merged cell"),
        pytest.param(f"{HEAD}<th>C<tr><th>1<th>b1<th><tr><td>2<td>b2<td>", id="bold with an empty cell"),
        pytest.param(f"{HEAD}<th>C<tr><th>Summer<th>b1<th>1<tr><th>TotalEnergies<th>b2<th>2<tfoot><td>", id="no sum"),
        pytest.param(f"<thead>{HEAD}{ROWS}<tfoot><tr><td>Total<td>9", id="thead closed by tfoot"),
        pytest.param(f"{HEAD}<tr><td>a1<td>b1<thead><tr><td>B<td>A<tbody><tr><td>b2<td>a2", id="later thead in td"),
        pytest.param(
            f"{HEAD}<tr><td><table><tr><th>X<th>Y<tr><td>x<td>y</table><table><tr><td>z</table><td>b1<tr><td><td>b2",
            id="nested",
        ),
        pytest.param("<tr><th>A<th>B<tr><td colspan=2>b1<td>c<tr><td>a2<td>b2", id="colspan"),
        pytest.param(f"{HEAD}<tr><td rowspan=0>a<td>b1<tr><td>b2", id="rowspan 0"),
        pytest.param(f"{HEAD}<tbody><tr><td rowspan=9>a<td>b1<tbody><tr><td>a<td>b2", id="span ends with its group"),
        pytest.param(f"{HEAD}<tr><td rowspan=' 2px' colspan=0>a<td rowspan=x>b1<tr><td>b2", id="odd spans"),
        pytest.param(
            f"<tr><th colspan=9999999999>A<th>B<tr><td colspan=1000 rowspan={'9' * 5000}>a<td>b1<tr><td>b2", id="huge"
        ),
        pytest.param(f"{HEAD}<tr><td hidden>7<td>a1<td>b1<tr><td hidden>8<td>a2<td>b2", id="hidden cells"),
        pytest.param(f"{HEAD}<tr><td rowspan=2>a<td>b1<tr><td style='display:none'>a<td>b2", id="merged by a script"),
        pytest.param("<tr><th class=off>A<th>B<tr><td hidden>a1<td>b1<tr><td hidden>a2<td>b2", id="hidden column"),
        pytest.param(f"{HEAD}<tr><td>a<td><span style='display:none'>001</span>b1<tr><td>a<td>b2", id="sort key"),
    ],
)
def test_only_rows_of_data_give_items_and_none_fails(rows, caplog):
    assert column("B", rows, str) == ["b1", "b2"]
    assert not caplog.records


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("  NET\n weight: ", "net weight"),
        ("Popu&shy;la<br>tion", "Population"),
        ("Größe：", "GRÖSSE"),
        ("<a href=?s>Price&nbsp;▼</a>", "Price"),
        ("Area<sup class=reference><a href=#n>[a]</a></sup>", "Area"),
        ("Area[1]*", "Area"),
        ("km<sup>2</sup>", "km²"),
        ("Size<span hidden>sort</span>", "Size"),
        ("<img alt=Gold src=g.png>", "Gold"),
        ("*", "*"),
    ],
)
def test_header_as_sites_write_it(written, name):
    assert column(name, f"<tr><th>A<th>{written}{ROWS}", str) == ["b1", "b2"]


def test_exact_header_wins_over_one_with_a_mark():
    assert column("Price", f"<tr><th>Price*<th>Price{ROWS}") == ["b1", "b2"]
    assert column("Price*", f"<tr><th>Price*<th>Price{ROWS}") == ["a1", "a2"]


LEVELS = (
    "<tr><th rowspan=2>Total<th colspan=2>Men<th colspan=2>Women<tr><th>Total<th>Share<th>Total<th>Share"
    "<tr><td>9<td>4<td>44<td>5<td>56"
)


@pytest.mark.parametrize("rows", [LEVELS, LEVELS.replace("<th", "<td"), "<tr><th colspan=5>People" + LEVELS])
def test_header_of_several_levels(rows):
    assert column(("Women", "Total"), rows, int) == [5]
    assert column("Total", rows, int) == [9]
    assert column("Men", rows, list[int]) == [[4, 44]]


def test_repeat_of_the_last_level_keeps_the_levels_above_it():
    rows = LEVELS + "<tr><th>Total<th>Total<th>Share<th>Total<th>Share<tr><td>3<td>1<td>33<td>2<td>67"
    assert column(("Women", "Total"), rows, int) == [5, 2]


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("Shares", LEVELS, 'no header "Shares".*"Total", "Men > Total", "Men > Share".*Did you mean "Share"'),
        ("Share", LEVELS, '2 headers "Share".*"Women > Share".*level above'),
        ("Men", LEVELS, "over several columns.*level below"),
        (("Share", "Men"), LEVELS, 'no header "Share > Men"'),
        ("A", f"<tr><th>A<th>a:{ROWS}", '2 headers "A".*position'),
        ("Weight", f"<tr><th>Net weight<th>Weight [g]{ROWS}", 'no header "Weight"'),
        ("A", f"<tr><th colspan=2>A<th>C{ROWS}", "over 2 cells"),
        ("A", "<tr><td>x<td>y", 'no header "A"'),
        ("A", f"<tr><th>A<th>B<tr>{'<td rowspan=0>x' * 600}{'<tr><td>y' * 600}", "merged cells cover over 50"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_header_in_doubt_is_a_failure(header, rows, message):
    with pytest.raises(ExtractionError, match=message):
        read(str, Column(header), f"<table>{rows}</table>", each="tr")


def test_rows_under_a_new_header_are_not_read_by_the_old_one():
    rows = "<tr><th>Fruit<th>Price<tr><td>Fig<td>1<tr><th>Nut<th>Price<tr><td>Pecan<td>2"
    assert column("Fruit", rows) == ["Fig", None]
    assert column("Price", rows, int) == [1, 2]


def test_short_row_and_empty_cell_are_missing_values():
    assert column("B", f"{HEAD}<tr><th>a<td><tr><td>a<tr><td>a<td>b") == [None, None, "b"]


def test_one_header_over_a_flag_and_a_name():
    rows = "<tr><th colspan=2>Country<th>B<tr><td><img src=no.png><td>Norway<td>1"
    assert column("Country", rows) == ["Norway"]
    assert column(Column("Country", Image("img")), rows) == [URL + "no.png"]


def test_footer_is_read_by_a_selector_that_names_it():
    assert column("B", f"{HEAD}{ROWS}<tfoot><tr><th>Total<td>9", int, each="tfoot tr") == [9]


def test_footer_is_read_by_a_nested_selector_that_names_it():
    row, page = bean(str, Column("B")), f"<table>{HEAD}{ROWS}<tfoot><tr class=total><td>T<td>9</table>"

    def values(field):
        return [each.value for each in read(list[row], field, page)]

    assert values(Nested("tfoot tr")) == values(Nested(xpath="//tfoot/tr")) == ["9"]
    assert values(Nested("tr.total")) == ["9"]
    assert values(Nested("tr")) == values(Nested("tr:not(.sortbottom)")) == ["b1", "b2"]
    assert column("B", page, each="tr:not(.sortbottom)") == ["b1", "b2"]


def test_lone_cell_that_fills_the_first_column_is_a_short_row():
    assert column("A", "<tr><th colspan=2>A<th>B<tr><td colspan=2>x<tr><td colspan=3>Note") == ["x"]
    assert column("A", f"{HEAD}<tr><th>North<tr><th scope=row>x<tr><th scope=row>y<td>1") == ["North", "x", "y"]
    assert column("A", f"{HEAD}<th>C<tr><td colspan=2>x<tr><th scope=rowgroup>North") == ["x"]
    assert column("A", f"<table>{HEAD}</table><table><tr><td>x<td>1<tr><th>y</table>") == ["x", "y"]


@pytest.mark.parametrize("name", ["Mean Girls", "Total", "Oslo", "B"])
@pytest.mark.parametrize("at", range(3))
def test_row_in_bold_is_data_wherever_it_stands(name, at):
    rows, names = ["<tr><td>a1<td>b1", "<tr><td>a2<td>b2"], ["a1", "a2"]
    rows.insert(at, f"<tr><th>{name}<th>text")
    names.insert(at, name)
    assert column("A", HEAD + "".join(rows)) == names


def test_each_row_that_is_neither_header_nor_data_is_noted_once():
    class Row(Bean, each="tr"):
        a: str | None = Column("A")
        b: str = Column("B")

    page = (
        f"<table><tr><td>Page 1<td>Next{HEAD}<tr><td colspan=2>North<tr><td><table><tr><td>x</table><td>b1{HEAD}"
        "<tr><td><td><tr><th>C<th>B<tr><td>c<td>b2<tfoot><tr><td>Total<td>9</table>"
    )
    outcome = read_offline(Row, Page(page, URL), None)
    assert [row.b for row in outcome.beans] == ["b1", "b2"]
    assert [str(row) for row in outcome.skipped_rows] == [
        'a title, note or empty row, "Page 1 Next"',
        'a title, note or empty row, "North"',
        'a row of a table inside a cell, "x"',
        "a title, note or empty row",
        'a row taken for a new header, "C B"',
        'a footer row, "Total 9"',
    ]


@pytest.mark.parametrize("body", ["<tbody>", "<tbody><tr><td colspan=2>No results"])
def test_footer_of_an_empty_table_is_no_data(body):
    assert column("B", f"<thead>{HEAD}{body}<tfoot><tr><td>Tax<td>0<tr><td>Total<td>0") == []


@pytest.mark.parametrize(
    "page",
    [
        "<table><tr hidden><th>Weight<td>1 g<tr><th>Weight<td>85 g</table>",
        "<div style='display: none'><dl><dt>Weight<dd>1 g</dl></div><dl><dt>Weight<dd>85 g</dl>",
        "<dl><dt hidden>Weight<dd hidden>1 g<dt>Weight<dd hidden>2 g<dd>85 g</dl>",
        "<div hidden><dl><dt>Weight<dd>85 g</dl></div>",
    ],
)
def test_hidden_label_counts_only_if_none_is_shown(page):
    assert read(list[str], ByLabel("Weight"), page) == ["85 g"]
    assert read(dict[str, str], Pairs("body"), page) == {"Weight": "85 g"}


def test_shown_line_wins_over_a_hidden_line_or_cell():
    page = "<dl hidden><dt>Weight<dd>1 g</dl><p hidden>Weight: 2 g<p>Weight: 85 g"
    assert read(str, ByLabel("Weight"), page) == "85 g"


def test_read_drop_and_options_apply_to_the_cell():
    rows = f"{HEAD}<tr><td>1.234,5<sup>[2]</sup><td data-id=7><a href=x>x</a><a href=y>y</a><sup><a href=n>1</a></sup>"
    assert column(Column("A", drop="sup", decimal=","), rows, Decimal) == [Decimal("1234.5")]
    assert column(Column("A", re=r"\[(\d)"), rows, int) == [2]
    assert column(Column("B", Attr(None, "data-id")), rows, int) == [7]
    assert column(Column("B", Link("a"), drop="sup"), rows, list[str]) == [[URL + "x", URL + "y"]]


def test_first_tries_several_headers_and_fails_only_if_the_table_has_none(caplog):
    assert column(First(Column("Z"), Column("B")), HEAD + ROWS) == ["b1", "b2"]
    assert column(First(Column("B"), Column("Z")), f"{HEAD}<tr><td>a<td>") == [None]
    assert column(First(Column("Z"), Text("td")), HEAD + ROWS) == ["a1", "a2"]
    assert not caplog.records
    with pytest.raises(ExtractionError, match='Its headers are "A", "B"'):
        read(str, First(Column("Y"), Column("Z")), f"<table>{HEAD}{ROWS}</table>", each="tr")


def test_row_may_be_an_element_inside_it_or_run_on_with_until():
    rows = f"{HEAD}<tr class=r><td><a>a1</a><td>b1<tr><td colspan=2>more<tr class=r><td><a>a2</a><td>b2"
    assert column("B", rows, each="td a") == ["b1", "b2"]
    assert column("B", rows, each="tr.r", until="tr.r") == ["b1", "b2"]


def test_nested_rows_in_a_page_and_in_a_json_string():
    row = bean(str, Column("B"))
    assert [each.value for each in read(list[row], Nested("tr"), f"<table>{HEAD}{ROWS}</table>")] == ["b1", "b2"]
    assert read(row, Json("$.html", Nested("tr")), f'{{"html": "{HEAD}{ROWS}"}}').value == "b1"


def test_outside_a_row_the_failure_says_how_to_get_one():
    with pytest.raises(ExtractionError, match="reads a row of an HTML table"):
        read(str, Column("A"), f"<table>{HEAD}{ROWS}</table>")


@pytest.mark.parametrize("seed", range(30))
def test_merged_cells_agree_with_the_grid_that_they_were_cut_from(seed):
    dice, width, height = random.Random(seed), 5, 8
    grid, rows = {}, "<tr><th>Row" + "".join(f"<th>c{x}" for x in range(width))
    for y in range(height):
        rows += f"<tr><td>{y}"
        for x in range(width):
            if (x, y) in grid:
                continue
            across, down = 1, dice.randint(1, 3)
            while x + across < width and (x + across, y) not in grid and dice.random() < 0.3:
                across += 1
            grid |= {(x + i, y + j): f"v{x}-{y}" for i in range(across) for j in range(down)}
            rows += f"<td colspan={across} rowspan={down}>v{x}-{y}"
    for x in range(width):
        assert column(f"c{x}", rows) == [grid[x, y] for y in range(height)]


def test_grid_does_not_keep_its_page_alive():
    page = Page(f"<table>{HEAD}{ROWS}</table>", URL)
    assert len(extract_all(bean(str, Column("B"), each="tr"), page)) == 2
    document = weakref.ref(page._document)
    del page
    gc.collect()
    assert document() is None


@pytest.mark.parametrize(
    "page",
    [
        "<table><tr><th>Net weight<td>70 g<tr><th>Weight<td>85 g</table>",
        "<table><tr><td>Size<td>2<td><p><b>Weight</b>:</p><td>85 g</table>",
        "<table><tr><td>Weight<td>:<td>85 g</table>",
        "<table><tr><th>Weight<th>85 g</table>",
        "<table><tr><th>Sort by<td>Weight<th>Size<td>2<tr><th>Weight<td>85 g</table>",
        "<table><tr><th>Weight<th>Size<tr><td>85 g<td>2</table>",
        "<table><tr><td><b>Weight</b><td><b>Size</b><tr><td>85 g<td>2</table>",
        "<table><tr><td>Name<td>Weight<td>Size<tr><td>Mug<td>85 g<td>2</table>",
        "<table><tr><td><b>Weight</b><td><b>85 g</b><tr><td>Size<td>2</table>",
        "<table><tr><td>Body<td>Weight<td>85 g<tr><td>Lid<td>Size<td>2</table>",
        "<table><tr><th>Weight<th>Size<tr><td>1<td>2<tr><td>3<td>4</table><p>Weight: 85 g",
        "<table><tr><th>Net<td rowspan=2>85 g<tr><th>Weight</table>",
        "<table><tr><th>Weight<sup><a href=#n>[1]</a></sup><td><i hidden>0085</i>85 g</table>",
        "<table><tr><td><b>Weight:</b> 85 g<td>other</table>",
        "<dl><div><dt>WEIGHT:</dt><dd>85 g</dd></div><dt>Size<dd>2</dl>",
        "<p><b>Weight:</b> heavy</p><dl><dt>Weight<dd>85 g</dl>",
        "<p><b>Weight：</b> 85 g<br><b>Size:</b> 2</p>",
        "<p><b>Weight</b>: 85 <i>g</i></p><p>more",
        "<p><b>Size:</b> 2 <b>Weight:</b> 85 g | <b>Colour:</b> red",
        "<p><b>Size</b> 2 <b>Weight</b> 85 g <b>Colour</b> red",
        "<p><span><b>Size:</b> 2 cm</span><span><b>Weight:</b> 85 g</span><span>new</span>",
        "<p>Net <b>weight:</b> 70 g<p>The <b>weight</b> is low<p><b>Weight</b> 85 g",
        "<p><b>Weight</b> is a force.<ul><li>Net weight: 70 g<li>Weight: 85 g<li>Size: 2</ul>",
        "<p>Size: 2<br>Weight: <b>85 g</b><br>Colour: red",
        "<p>Size: 2 | Weight: 85 g | Colour: red",
        "<p>Weight: <i>85 g</i> · Colour: <i>red</i>",
        "<p>Size: <i>2</i> | Weight: <i>85 g</i>",
        "<li><span>Weight</span><span>85 g</span>",
        "<div><div class=k>Weight</div><div class=v>85 g</div></div>",
        "<ul><li><a href=w>Weight</a><li><a href=s>Size</a></ul><script>Weight: 1</script><p>Weight: 85 g",
    ],
)
def test_value_beside_a_label(page):
    assert read(str, ByLabel("Weight"), page) == "85 g"
    assert read(list[int], ByLabel("weight:"), page) == [85]


@pytest.mark.parametrize(
    "page",
    [
        "<table><tr><th>Weight<td><tr><th>Size<td>2</table><p><b>Weight</b> is a force",
        "<table><tr><td>Weight:<td>Size:<td>2</table>",
        "<table><tr><th rowspan=2>Weight<th>Net<td>70<tr><th>Gross<td>85</table>",
        "<dl><dt>Weight<dt>Size<dd>2</dl>",
        "<p><b>Weight:</b><br><b>Size:</b> 2",
        "<p><b>Weight:</b> <b>Size:</b> 2",
        "<div><p>Weight:</p><p>Size: 2</p></div>",
        "<p>Weight limit: 9",
        "<p><b>Weight</b> limit: 9",
        "<p><a href=w>Weight</a> <a href=s>Size</a>",
    ],
)
def test_label_with_no_value_borrows_none(page):
    assert read(str | None, ByLabel("Weight"), page) is None


def test_label_with_several_values_and_with_read():
    assert read(list[str], ByLabel("By"), "<dl><dt>By<dd>Ann<dd>Bo<dt>On<dd>May</dl>") == ["Ann", "Bo"]
    assert read(list[str], ByLabel("By"), "<table><tr><th rowspan=2>By<td>Ann<tr><td>Bo</table>") == ["Ann", "Bo"]
    page = (
        "<base href=/d/><p><b>By:</b> <a href=a>Ann</a> &amp; <a href=b>&lt;Bo&gt;</a><sup>1</sup><br><a href=c>c</a>"
    )
    assert read(list[str], ByLabel("By", Link("a")), page) == [URL + "d/a", URL + "d/b"]
    assert read(str, ByLabel("By", drop="sup"), page) == "Ann & <Bo>"
    assert read(str, ByLabel("At"), "<p>At: 10:30 <b>sharp</b>") == "10:30 sharp"


def test_label_is_sought_only_in_its_row():
    class Item(Bean, each="li"):
        size: int | None = ByLabel("Size")

    assert [item.size for item in extract_all(Item, "<li><b>Size:</b> 1<li>none<li>Size: 3")] == [1, None, 3]


@pytest.mark.parametrize(
    "page",
    [
        "<table id=s><tr><th>Size<td>2<tr><td>Colour:<td>red</table>",
        "<table id=s><tr><td>Size<td>2<td>Colour<td>red</table>",
        "<table id=s><tr><th>Size<td>2<th>Colour<td>red</table>",
        "<table id=s><tr><th>Size<th>2<tr><th>Colour<th>red</table>",
        "<table id=s><tr><td>Size<td>:<td>2<tr><td>Colour<td>:<td>red</table>",
        "<table id=s><tr><th>Property<th>Value<tr><td>Size<td>2<tr><td>Colour<td>red</table>",
        "<table id=s><tr><th>Size<th>Colour<tr><td>2<td>red</table>",
        "<table id=s><tr><td><b>Property</b><td><b>Value</b><tr><td>Size<td>2<tr><td>Colour<td>red</table>",
        "<table id=s><tr><td><b>Colour</b><td><b>red</b><tr><td><b>Size</b><td><b>2</b></table>",
        "<table id=s><tr><th colspan=2>Mug<tr><td colspan=2><img src=m><tr><th>Size<sup>[1]</sup><td>2"
        "<tr><th colspan=2>Looks<tr><th>Lid<td><tr><th>Colour<td><table><tr><td>red<td></table></table>",
        "<dl id=s><div><dt>Size<dd>2</div><dt>Lid<dt>Colour<dd>red<dt>Size<dd>3</dl>",
        "<div id=s><table><tr><th>Size<td>2</table><dl><dt>Colour<dd>red</dl></div>",
    ],
)
def test_pairs(page):
    assert read(dict[str, str], Pairs("#s"), page) == {"Size": "2", "Colour": "red"}


def test_pairs_of_other_types():
    page = "<dl><dt>A<dd>1 g<sup>x</sup><dd>2 g<dt>B<dd></dl><dl><dt>C<dd>3</dl>"
    assert read(dict[str, int | None], Pairs("dl", drop="sup"), page) == {"A": 1, "B": None}
    assert read(dict[str, list[int]], Pairs("dl", re=r"\d"), page) == {"A": [1, 2], "B": []}
    assert read(list[dict[str, Any]], Pairs("dl", drop="sup"), page) == [{"A": "1 g, 2 g"}, {"C": "3"}]
    assert read(int, Pairs("body", parse=len), page) == 2
    assert read(dict[str, int], Pairs("tr"), "<table><tr><th>A<td>1<tr><th>B<td>2</table>") == {"A": 1, "B": 2}


@pytest.mark.parametrize(
    ("page", "message"), [("<dl id=s><dt>A<dd>many</dl>", 'beside "A"'), ("<p id=s>A: 1", "<p> holds no table")]
)
def test_pairs_that_cannot_be_read(page, message):
    with pytest.raises(ExtractionError, match=message):
        read(dict[str, int], Pairs("#s"), page)


@pytest.mark.parametrize(
    ("annotation", "field", "options", "message"),
    [
        (str, Column(""), {}, "not a header"),
        (str, Column(()), {}, "not a header"),
        (str, Column(2), {}, "not a header"),
        (str, Column("A", "a"), {}, "not a field"),
        (str, Column("A", drop="a["), {}, "in drop="),
        (str, Column("A"), {"url": "/shops"}, "reads a whole page"),
        (str, ByLabel(":"), {}, "not a label"),
        (str, Pairs("dl"), {}, "gives a dict"),
        (dict[str, dict[str, str]], Pairs("dl"), {}, "cannot become"),
    ],
)
def test_bad_declaration(annotation, field, options, message):
    with pytest.raises(DeclarationError, match=message):
        extract(bean(annotation, field, **options), "")


def test_rule_file_reads_a_table_and_a_facts_box(project, serve):
    site = serve(lambda hit: f"<table>{LEVELS}</table><dl><dt>Year<dd><a href=/y>2024</a><sup>1</sup></dl>")
    (project.write(site, "").root / "people.yaml").write_text(f"""
start_urls: ["{site.url}/"]
beans:
  People:
    url: /
    each: tr
    fields:
      women: {{column: [Women, Total], type: int}}
      year: {{whole_page: {{by_label: Year, read: {{text: a}}}}, type: int}}
      facts: {{whole_page: {{pairs: dl, drop: sup}}, type: "dict[str, int]"}}
""")
    run = project.crawl(("beans", "run", "people.yaml"))
    assert (run.code, run.items) == (0, [{"women": 5, "year": 2024, "facts": {"Year": 2024}}])
