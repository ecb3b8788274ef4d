import json

import pytest

from tests.support.browser import QUIET
from tests.support.site import Reply

PLAIN = '<h1>Lamp {n}</h1><b class="watts">{n}0</b>'
SHOW = ".then(r => r.json()).then(d => w.append(d.watts))</script>"
LOADED = '<h1>Lamp {n}</h1><b id="w" class="watts" data-part="77{n}"></b><script>'
VALUES = ("-f", "title=Lamp 2", "-f", "watts=20")
LAMPS = [(f"Lamp {n}", n * 10) for n in range(1, 7)]
CHROMIUM = ("-s", "PLAYWRIGHT_LAUNCH_OPTIONS=" + json.dumps({"args": QUIET.split()}))


@pytest.fixture
def lamps(serve, project):
    def start(design=PLAIN):
        def answer(hit):
            if hit.path == "/lamps":
                numbers, more = ((4, 5, 6), "") if hit.query else ((1, 2, 3), '<a href="?page=2">Next</a>')
                return "<ul>" + "".join(f'<li><a href="/lamp/l{n}">See</a></li>' for n in numbers) + "</ul>" + more
            if hit.path == "/api":
                watts = json.dumps({"watts": int(hit.query["of"][-1]) * 10})
                return Reply(watts, headers={"Access-Control-Allow-Origin": "*"})
            if hit.path == "/closed":
                return Reply("No", status=403)
            return design.replace("{n}", hit.path[-1]) if hit.path.startswith("/lamp/") else None

        site = serve(answer)
        project.write(site, "")
        (project.root / "scrapy.cfg").unlink()
        return site

    return start


def draft(project, *arguments):
    return project.scrapy("beans", "draft", *arguments, *CHROMIUM).wait()


def crawled(project, *command):
    run = project.crawl((*command, *CHROMIUM))
    assert run.code == 0, run.log
    return sorted((item["title"], item["watts"]) for item in run.items)


@pytest.mark.parametrize(("name", "command"), [("lamps.yaml", ("beans", "run")), ("lamps.py", ("runspider",))])
def test_the_draft_crawls_the_whole_list(lamps, project, name, command):
    site = lamps()
    run = draft(project, site.url + "/lamps", site.url + "/lamp/l2", *VALUES, "-o", name)
    assert run.code == 0, run.log
    assert not (project.root / ".scrapy").exists()
    assert crawled(project, *command, name) == LAMPS


@pytest.mark.parametrize(
    ("script", "written"),
    [
        ("fetch('/api?of=l{n}&_=' + Date.now())", "/api?of={slug}"),
        ("fetch('/api?of=' + w.dataset.part)", "/api?of={of}"),
        ("fetch(`//localhost:${location.port}/api?of=l{n}`)", "http://localhost:"),
        ("fetch('/api?of=' + (550 + {n}))", "browser: true"),
        ("fetch('/api?lamp=l{n}&of=' + 'x'.repeat(2) + {n})", "browser: true"),
    ],
)
def test_a_loaded_value_is_right_for_every_item(lamps, project, script, written):
    pytest.importorskip("scrapy_playwright")
    site = lamps(LOADED + script + SHOW)
    run = draft(project, site.url + "/lamps", site.url + "/lamp/l2", *VALUES, "-o", "lamps.yaml")
    assert run.code == 0, run.log
    assert written in (project.root / "lamps.yaml").read_text()
    assert crawled(project, "beans", "run", "lamps.yaml") == LAMPS


def test_a_later_item_that_does_not_fit_the_template_is_read(serve, project):
    paths = [f"/lamp/l{n}" for n in range(1, 6)]

    def answer(hit):
        if hit.path == "/lamps":
            return '<a href="/">Home</a><ul>' + "".join(f'<li><a href="{path}">See</a>' for path in paths) + "</ul>"
        return PLAIN.replace("{n}", hit.path[-1]) if hit.path in paths else None

    site = serve(answer)
    project.write(site, "")
    run = draft(project, site.url + "/lamps", site.url + "/lamp/l2", *VALUES, "-o", "lamps.yaml")
    assert run.code == 0, run.log
    paths.append("/outlet/old/l6")
    assert crawled(project, "beans", "run", "lamps.yaml") == LAMPS


def test_rows_that_a_script_loads_are_read_from_its_api(serve, project):
    pytest.importorskip("scrapy_playwright")
    shell = """<ul id="u"></ul><script>fetch('/api').then(r => r.json()).then(rows => u.innerHTML =
        rows.map(row => `<li><b>${row.title}</b> <i>${row.watts}</i></li>`).join(''))</script>"""
    rows = json.dumps([{"title": title, "watts": watts} for title, watts in LAMPS])
    site = serve(lambda hit: {"/": shell, "/api": rows}.get(hit.path))
    assert draft(project.write(site, ""), site.url, *VALUES, "-o", "lamps.yaml").code == 0
    assert "browser" not in (project.root / "lamps.yaml").read_text()
    assert crawled(project, "beans", "run", "lamps.yaml") == LAMPS


def test_a_saved_page_is_drafted_with_no_download(lamps, project):
    site = lamps()
    (project.root / "lamp.html").write_text(PLAIN.format(n=2))
    run = draft(project, "lamp.html", "--url", site.url + "/lamp/l2", *VALUES, "-f", "colour=red")
    assert (run.code, site.hits) == (1, [])
    assert "/lamp/{slug}" in run.log
    assert "Not found: Item.colour" in run.log


def test_a_file_is_overwritten_only_when_asked(lamps, project):
    url, path = lamps().url + "/lamp/l2", project.root / "lamps.yaml"
    path.write_text("mine")
    run = draft(project, url, *VALUES, "-o", path.name)
    assert (run.code, path.read_text()) == (1, "mine")
    assert "overwrite it with -O" in run.log
    assert draft(project, url, *VALUES, "-O", path.name).code == 0
    assert "watts" in path.read_text()


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["/gone"], 1, "/gone gave HTTP 404. Check the address."),
        (["/closed"], 1, "pass that file with --url"),
        (["/lamp/l2", "-f", "colour=red"], 1, "no field was found"),
        (["/lamp/l2", "-f", "my name=x"], 2, "'my name' cannot be a name"),
        (["/lamp/l2", "-f", "title="], 2, "has no value"),
        (["/lamp/l2", "--url", "https://site.example/"], 2, "one for each file"),
        (["/lamp/l2", "http://ann:pw@127.0.0.1/"], 2, "take the user and the password out"),
    ],
)
def test_bad_input_says_what_to_do_and_writes_nothing(lamps, project, arguments, code, message):
    run = draft(project, lamps().url + arguments[0], *arguments[1:], "-o", "lamps.yaml")
    assert (run.code, message in run.log, "Traceback" in run.log) == (code, True, False), run.log
    assert not (project.root / "lamps.yaml").exists()
