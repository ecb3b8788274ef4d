"""The picture and the source of a tried page, in a real Chromium."""

import pytest
from playwright.sync_api import expect

from tests.console.api_client import Client
from tests.console.holding import held_back
from tests.support.project import wait_for
from tests.support.site import Reply

TOKEN = "a-token-for-this-test"
SECRET = "s3ss10n-0123456789abcdef"
COST = '{text: ".cost:not(del, del *, s, s *)", type: decimal}'
RULES = """\
# The shop.
beans:
  Product:
    url: /p/{sku}
    fields:
      title: {text: h2, default: none}  # A guess.
  Row:
    url: /api/list
    each: $.items[*]
    fields:
      name: {json: $.name}
"""
SPIDER = """
class Shop(BeanSpider):
    name = "s"
    rule_files = ["shop.yaml"]
    start_urls = [SITE + "/p/1"]
"""
PRODUCT = """<link rel=stylesheet href=/shop.css><h1>Sencha</h1><p><b class=price>$18.50</b> <i class=cost>$18.50</i>
<ul class=tags><li>green<li>loose</ul><img src=/tea.gif alt=tea><img src=/logout><div class=layer></div>"""
CSS = "h1 {color: rgb(1, 2, 3)} .layer {position: fixed; inset: 0}"
GIF = bytes.fromhex("47494638396101000100800000000000ffffff2c00000000010001000002024401003b")
HOSTILE = r"""<base href=OTHER/><meta http-equiv=refresh content="0;url=OTHER/refresh">
<link rel=preconnect href=OTHER><link rel=dns-prefetch href=OTHER><link rel=prefetch href=OTHER/prefetch>
<link rel=stylesheet href=OTHER/sheet.css><link rel=stylesheet href=SITE/moved.css><link rel=icon href=OTHER/icon>
<style>@import "OTHER/import"; @\69mport "OTHER/escaped"; h1 {background: \75rl(OTHER/url)}
p {background: image-set("OTHER/set" 1x)} @font-face {font-family: f; src: url(OTHER/font)} a {font-family: f}</style>
<script>document.title = "ran"; fetch("OTHER/script")</script><script src=OTHER/src></script>
<body background=OTHER/body onload="fetch('OTHER/load')"><h1>Planted</h1><p style="cursor: url('OTHER/cursor'), auto">
SECRET</p><img src=OTHER/img.png srcset="OTHER/srcset 2x" onerror="fetch('OTHER/error')" name=createElement>
<picture><source srcset=OTHER/source><img></picture><video poster=OTHER/poster src=OTHER/video></video>
<svg><image href="OTHER/svg"/><use href="OTHER/use#a"/></svg><iframe src=OTHER/frame></iframe>
<iframe srcdoc="<img src=OTHER/srcdoc>"></iframe><object data=OTHER/object></object><embed src=OTHER/embed>
<form action=OTHER/form><input type=image src=OTHER/input><button formaction=OTHER/action>Send</button></form>
<a href=OTHER/link ping=OTHER/ping target=_top>Away</a><noscript><img src=OTHER/noscript.png></noscript>
<math><mtext><table><mglyph><style><img src=OTHER/mutated></style></table></math>"""


@pytest.fixture
def other(serve):
    """A host that the spider does not know. It counts connections too, as a preconnect makes no request."""
    server = serve(lambda hit: "other")
    server.connections = []
    server.verify_request = lambda request, address: server.connections.append(address) or True
    return server


@pytest.fixture
def site(serve, other):
    away = other.url.replace("127.0.0.1", "localhost")

    def answer(hit):
        hostile = HOSTILE.replace("OTHER", away).replace("SITE", server.url).replace("SECRET", SECRET)
        return {
            "/p/1": PRODUCT,
            "/p/hostile": Reply(hostile, headers={"Set-Cookie": f"session={SECRET}"}),
            "/p/long": "<h1>Long</h1>" + "<p>some words to pass</p>\n" * 3000 + "<p class=last>Needle</p>",
            "/shop.css": Reply(CSS, headers={"Content-Type": "text/css"}),
            "/moved.css": Reply(status=302, headers={"Location": f"{away}/moved"}),
            "/tea.gif": Reply(GIF, headers={"Content-Type": "image/gif"}),
            "/api/list": {"items": [{"name": "Sencha", "stock": 4}, {"name": "Matcha", "stock": 7}]},
        }.get(hit.path)

    server = serve(answer)
    return server


@pytest.fixture
def run(project, site):
    (project.root / "shop.yaml").write_text(RULES)
    run = project.write(site, SPIDER).start(
        BEANS_LOOP=True,
        BEANS_LOOP_INTERVAL=60,
        BEANS_CONSOLE_PORT=0,
        BEANS_CONSOLE_TOKEN=TOKEN,
        METAREFRESH_ENABLED=False,
    )
    wait_for(lambda: site.hits or run.code is not None)
    return run


def try_page(page, url):
    page.get_by_role("link", name="Rules").click()
    expect(page.locator("#rule-name")).to_have_value("shop.yaml")
    page.locator("#try-url").fill(url)
    page.locator("#try-url").press("Enter")
    return page.frame_locator("#picker-frame")


def rules_in(page):
    return page.evaluate("import('./static/rules.js').then((rules) => rules.openDraft().text)")


def test_values_are_picked_by_mouse_and_keyboard(run, site, open_console):
    page = open_console(run, TOKEN)
    picture, choices = try_page(page, f"{site.url}/p/1"), page.locator("#picker-choices label")
    expect(picture.locator("h1")).to_have_css("color", "rgb(1, 2, 3)")
    expect(picture.get_by_alt_text("tea")).to_have_js_property("naturalWidth", 1)
    assert "/logout" not in site.paths()

    picture.locator(".cost").click(force=True)
    expect(choices.first).to_contain_text(f"18.50{COST}")
    with held_back(page, "**/picture", page.get_by_role("button", name="Add field").click):
        expect(page.locator("#dry-run")).to_contain_text("18.50")
        page.get_by_label("Find in the page").fill("sencha")
        expect(page.locator("#picker-count")).to_have_text("1 of 1")
        page.keyboard.press("Control+Enter")
        # The pick waits for the new picture.
        expect(page.locator("#picker-note")).to_contain_text("Added Product.cost")
    expect(choices.first.locator("input")).to_be_focused()
    page.get_by_label("Field name").fill("title")
    expect(page.locator("#picker-add")).to_have_text("Replace title")
    page.keyboard.press("Enter")
    expect(page.locator("#dry-run")).to_contain_text("Sencha")
    added = "{text: h1, default: none}  # A guess.\n      cost: " + COST
    assert rules_in(page) == RULES.replace("{text: h2, default: none}  # A guess.", added)

    picture = try_page(page, f"{site.url}/api/list")
    picture.get_by_text("7", exact=True).click()
    expect(choices.first).to_contain_text("7Has a value in 2 of 2 rows.{json: $.stock, type: int}")
    page.keyboard.press("ArrowUp")
    page.keyboard.press("ArrowUp")
    page.keyboard.press("Enter")
    expect(choices.first).to_contain_text("Matcha")

    try_page(page, f"{site.url}/p/long")
    expect(picture.locator("h1")).to_have_text("Long")
    page.get_by_role("button", name="Source").click()
    page.get_by_label("Find in the page").fill("WORDS")
    expect(page.locator("#picker-count")).to_have_text("1 of 3,000")
    page.locator("#picker-previous").click()
    expect(page.locator("#picker-count")).to_have_text("3,000 of 3,000")
    page.locator("#picker-source").evaluate("(box) => box.scrollIntoView()")
    expect(page.locator("#picker-source > div").last).to_be_in_viewport()
    page.get_by_label("Find in the page").fill("needle")
    page.get_by_role("button", name="Pick this").click()
    expect(choices.first).to_contain_text("Needle")


def test_a_hostile_page_runs_nothing_loads_nothing_and_shows_no_secret(run, site, other, open_console):
    page = open_console(run, TOKEN)
    picture = try_page(page, f"{site.url}/p/hostile")
    expect(page.locator("#picker-view-note")).to_contain_text("style sheets")
    for text in ("Send", "Away"):
        picture.get_by_text(text).click()
        expect(page.locator("#picker-choices label").first).to_contain_text(text)
    copy = picture.locator("html").evaluate("(root) => root.outerHTML")
    assert "***" in copy
    assert [each for each in (SECRET, "<script", "url(", "@import", "<meta", " srcset", " href") if each in copy] == []
    page.get_by_role("button", name="Source").click()
    expect(page.locator("#picker-source")).to_contain_text("***</p>")
    assert other.connections == []

    api = Client(run, TOKEN)
    assert "unsafe" not in api.send("GET", "/").headers["Content-Security-Policy"]
    assert (
        "sandbox allow-same-origin; default-src 'none'" in api.send("GET", "/frame").headers["Content-Security-Policy"]
    )
    kept = api.post("try", url=f"{site.url}/p/1")["page"]
    for part in ("picture", "source", "files", "pick"):
        assert api.send("POST", f"/api/pages/{kept}/{part}", {}, Authorization=None).status == 401
    assert "no longer kept" in api.post("pages/gone/source", 404)["error"]
    assert '"place"' in api.post(f"pages/{kept}/pick", 400, place=-1)["error"]
    text = RULES + "start_urls: ['http://127.0.0.1/p/1?token=abc']\n"
    edit = {"name": "shop.yaml", "text": text, "bean": "Row", "rule": {"json": "$.id"}}
    assert "?token=abc" in api.post("fields", **edit, field="id")["text"]
    assert "starts with a letter" in api.post("fields", 400, **edit, field="my id")["error"]
