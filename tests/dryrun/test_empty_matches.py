"""`scrapy beans try` says why something gave no value, no item or no request."""

from tests.support.site import Reply

SOURCE = """
class Row(Bean, url="/p/{n}", exclude="/p/new", only_if="ul", each="li", when="@.year > 2000"):
    year: int = Text("b")
    top: str | None = Link("a.top")
    mail: str | None = Link("a.mail")
    bare: str | None = Link("a.bare")
    code: str | None = Text("b", re="[a-z]+")
    blank: str | None = Text("a.top")
    size: str | None = Attr(None, "data-size")
    links: list[str] = Link("a.p", follow=True)

class Hit(Bean, url="/"):
    year: int = Text("b")
    link: str = Link("a.p", follow=True, when="@.year > 2000")

class S(BeanSpider):
    name, beans, start_urls = "s", [Row, Hit], [SITE]
"""
ROWS = """<ul><li><b>1999</b><li><b>2024</b><a class=top href=#x></a><a class=mail href=mailto:a@shop.example></a>
<a class=bare></a><a class=p href=/p/new></a></ul>"""


def test_try_gives_the_reasons(serve, project):
    site = serve(lambda hit: "<h1>Other</h1>" if hit.path == "/p/2" else ROWS)
    project.write(site, SOURCE)
    expected = {
        "/p/1": [
            '"a.top" matches 1, but gave no value: its href is only "#x"',
            'its href is "mailto:a@shop.example", which is no http or https URL',
            "gave no value: it has no href",
            '`re` left nothing of "2024"',
            "gave no value: it has no text",
            "its own element gave no value: it has no data-size",
            "Row 1 of 2, left out by when",
            "/p/new -> not followed, as `exclude` fits it",
            "Left out by when: 1",
        ],
        "/p/2": ['only_if: "ul" matches nothing'],
        "/p/new": ["Row.exclude: it fits the URL"],
        "/": ["not followed, as its `when` is false"],
    }
    for path, lines in expected.items():
        log = project.scrapy("beans", "try", site.url + path).wait().log
        assert [line for line in lines if line not in log] == [], log


def test_a_fixture_keeps_only_what_the_conditions_let_through(serve, project):
    site = serve(lambda hit: ROWS)
    project.write(site, SOURCE)
    run = project.scrapy("beans", "fixture", site.url + "/p/1").wait()
    assert (run.code, "items: 1," in run.log, "other items" in run.log) == (0, True, False), run.log


def test_try_says_what_the_page_has_instead(serve, project):
    source = """
    class Row(Bean, url="/{name}", each="li"):
        heading: str | None = WholePage(Text("h1 b"))
        dish: str | None = WholePage(SchemaOrg("Recipe", "$.name"))
        price: str | None = WholePage(SchemaOrg("Product", "$.price"))
        stock: int | None = AppState("$.props.product.stock")
    class S(BeanSpider):
        name, beans, start_urls = "s", [Row], [SITE]
    """
    page = """<h1>Tea</h1><script type="application/ld+json">{"@type": "Product", "name": "Tea"}</script>
    <script id="__NEXT_DATA__" type="application/json">{"props": {"item": 3}}</script><li>x"""
    site = serve(lambda hit: page if hit.path == "/full" else "<li>x")
    project.write(site, source)
    expected = {
        "/full": [
            '"h1" matches 1',
            "the types here are Product",
            "it has @type, name",
            '"$.props" matches 1: it has item',
        ],
        "/bare": ["no JSON-LD or microdata here", "no Next.js or Nuxt data"],
    }
    for path, lines in expected.items():
        log = project.scrapy("beans", "try", site.url + path).wait().log
        assert [line for line in lines if line not in log] == [], log


def test_an_accepted_status_is_no_fault(serve, project):
    source = """
    class Check(Bean, url="/{name}", accept_status=404):
        status: int = Status()
    class S(BeanSpider):
        name, beans, start_urls = "s", [Check], [SITE]
    """
    site = serve(lambda hit: Reply(status=int(hit.path[1:])))
    project.write(site, source)
    for command in ("try", "fixture"):
        runs = [project.scrapy("beans", command, f"{site.url}/{status}").wait() for status in (404, 403)]
        assert [run.code == 0 for run in runs] == [True, False], runs[0].log
