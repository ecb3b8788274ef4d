import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from scrapy_beans import Page
from scrapy_beans.errors import BeansError
from scrapy_beans.secrets import public_url
from scrapy_beans.testing.folder import load, save
from scrapy_beans.testing.recording import replay
from tests.support.site import Reply

SAMPLE = Path(__file__).parent / "version_1/sample"
SOURCE = """
KEY = {"Authorization": "Bearer hush1"}

class Product(Bean, url="/p/{sku}"):
    sku: str = Param()
    title: str = Text("h1")
    low: int = Ajax("/price", Json("$.n"), json={"n": 1, "pin": "hush2"}, headers=KEY)
    high: int = Ajax("/price", Json("$.n"), json={"n": 2})
    tags: list[str] = Ajax("/tags?api_key=hush3", Text("i"), next=Link("a"))

class S(BeanSpider):
    name = "s"
    beans = [Product]
"""


def answer(hit):
    if hit.path.startswith("/price"):
        return json.dumps({"n": json.loads(hit.body)["n"] * 10})
    if hit.path.startswith("/tags"):
        return "<i>green</i><a href=/more>more</a>"
    if hit.path == "/more":
        return "<i>loose</i>"
    return Reply("<h1>Tea</h1><h2>Mug</h2>", headers={"Set-Cookie": "s=hush4"})


def run_pytest(project):
    command = [sys.executable, "-B", "-m", "pytest", "-q"]
    return subprocess.run(command, cwd=project.root, env=project.env, capture_output=True, text=True, timeout=50)


def test_fixture_is_saved_without_credentials_replayed_and_updated(serve, project):
    site = serve(answer)
    url = site.url + "/p/a"
    run = project.write(site, SOURCE).scrapy("beans", "fixture", url).wait()
    assert (run.code, "pages are saved as they are" in run.log) == (0, True), run.log
    folder = project.root / "tests/fixtures/product-p-a"
    item = {"sku": "a", "title": "Tea", "low": 10, "high": 20, "tags": ["green", "loose"]}
    assert json.loads((folder / "expected.json").read_text())["items"] == [item]
    assert [path.name for path in folder.iterdir() if b"hush" in path.read_bytes()] == []
    assert "pass --replace" in project.scrapy("beans", "fixture", url).wait().log

    site.hits.clear()
    project.write(site, SOURCE.replace('title: str = Text("h1")', 'title: str = Text("h2")\n    new: str = Text("h1")'))
    output = run_pytest(project).stdout
    assert all(text in output for text in ('-"Tea"\n+"Mug"', '+  "new",', "2 failed, 7 passed")), output
    assert "Updated" in project.scrapy("beans", "fixture", "--update").wait().log
    assert json.loads((folder / "expected.json").read_text())["items"] == [{**item, "title": "Mug", "new": "Tea"}]

    project.write(site, SOURCE.replace('"n": 2', '"n": 3'))
    run = project.scrapy("beans", "fixture", "--update").wait()
    assert (run.code, "has no reply for POST" in run.log) == (1, True)
    assert not site.hits


def test_unrelated_pytest_run_does_not_import_the_package(project):
    test = "import sys\ndef test(): assert {'_scrapy_beans_pytest', 'scrapy_beans'} & {*sys.modules} == "
    (project.root / "test_other.py").write_text(test + "{'_scrapy_beans_pytest'}")
    assert "1 passed" in run_pytest(project).stdout


def test_version_1_is_still_read():
    assert replay(load(SAMPLE), SAMPLE)["items"] == [{"sku": "a", "title": "Tea", "price": "3.50"}]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 4', "has version 4, and we read 3"),
        ('"page.html"', '"../page.html"', "not the name of a saved page"),
        ('"replies"', "replies", "cannot read"),
    ],
)
def test_newer_or_damaged_fixture_is_refused(tmp_path, old, new, message):
    manifest = shutil.copytree(SAMPLE, tmp_path / "copy") / "beans-fixture.json"
    manifest.write_text(manifest.read_text().replace(old, new))
    with pytest.raises(BeansError, match=message):
        load(manifest.parent)


def test_url_loses_its_credentials_only():
    url = "https://me:p@ss@shop.example/a;jsessionid=1?access_token=2&page_token=3&mail=a@b"
    assert public_url(url) == "https://shop.example/a;jsessionid=REDACTED?access_token=REDACTED&page_token=3&mail=a@b"


def test_saved_page_has_no_userinfo_or_private_header(tmp_path):
    fixture = load(SAMPLE)
    fixture.page.url = "https://me:hush@shop.example/p/a"
    fixture.page = Page(
        fixture.page.body, fixture.page.url, headers={"Set-Cookie": "s=hush", "Content-Type": "text/html"}
    )
    save(tmp_path, fixture)
    page = load(tmp_path).page
    assert (page.url, page.headers) == ("https://shop.example/p/a", {"content-type": "text/html"})
    assert "hush" not in (tmp_path / "beans-fixture.json").read_text()


RULES = """
variables: {tag: h1}
start_urls: ["SITE/${section}"]
login: {url: SITE/, cookies: {member: "${pin}"}}
beans:
  Row:
    url: /p/{sku}
    each: li
    timezone: Europe/Berlin
    fields:
      title: {whole_page: {text: "${tag}"}, parse: capitals}
      at: {text: time, type: datetime}
      size: {text: b, type: int, format: bytes}
      label: {template: "{sku} of {total}"}
      total: {header: x-total, type: int}
      absent: {header: ETag, type: str | None}
      status: {status: null, type: int}
      stock: {ajax: /stock, json: {k: "${api_key}"}, read: {header: X-Stock}, type: int}
"""


def test_rule_bean_is_replayed_from_todays_file_with_the_headers_that_it_read(serve, project):
    headers = {"X-Total": "57", "X-Stock": "3", "X-Member": "hush5", "Set-Cookie": "s=hush6", "X-Api-Key": "hush7"}
    headers["Link"] = '</p/a?page=2&api_key=hush8>; rel="next"'
    site = serve(lambda hit: Reply("<h2>green tea</h2><li><time>2024-07-01 14:00</time><b>2 KiB</b>", headers=headers))
    rules = project.write(site, "").root / "shop.yaml"
    rules.write_text(RULES.replace("SITE", site.url))
    given = ["-atag=h2", "-asection=hush1", "-apin=hush2", "-aapi_key=hush3"]
    given += ['-sBEANS_REGISTRY={"capitals": "string.capwords"}']
    run = project.scrapy("beans", "fixture", site.url + "/p/a", "--spider", "shop.yaml", *given).wait()
    assert (run.code, "other items" in run.log) == (0, False), run.log
    folder = project.root / "tests/fixtures/row-p-a"
    item = {"title": "Green Tea", "at": "2024-07-01T14:00:00+02:00", "size": 2048, "label": "a of 57", "total": 57}
    assert json.loads((folder / "expected.json").read_text())["items"] == [
        {**item, "absent": None, "status": 200, "stock": 3}
    ]
    assert [path.name for path in folder.iterdir() if b"hush" in path.read_bytes()] == []
    assert load(folder).page.headers["link"] == '</p/a?page=2&api_key=REDACTED>; rel="next"'

    # With no project, the replays below import nothing of it into this process.
    (project.root / "scrapy.cfg").unlink()
    site.hits.clear()
    rules.write_text(RULES.replace("{sku} of", "{sku} in"))
    output = run_pytest(project).stdout
    assert all(text in output for text in ('-"a of 57"\n+"a in 57"', "1 failed, 11 passed")), output
    for old, new, message in [
        ("ETag", "Server", "saved without the header server"),
        ("Row:", "Line:", "has no bean Row"),
        ("text: b", "txet: b", r"shop\.yaml, line 13"),
    ]:
        rules.write_text(RULES.replace(old, new))
        with pytest.raises(BeansError, match=message):
            replay(load(folder), folder)
    rules.unlink()
    with pytest.raises(BeansError, match="there is no rule file at"):
        replay(load(folder), folder)
    assert not site.hits


def test_next_page_and_total_from_headers_are_compared(serve, project):
    source = """
    class Row(Bean, url="/api", each="$[*]", next=NextLink(), total=Header("X-Total")):
        id: int = Json("$.id")

    class S(BeanSpider):
        name = "s"
        beans = [Row]
    """
    site = serve(lambda hit: Reply('[{"id": 1}]', headers={"Link": '</api?page=2>; rel="next"', "X-Total": "23"}))
    run = project.write(site, source).scrapy("beans", "fixture", site.url + "/api").wait()
    assert run.code == 0, run.log
    expected = json.loads((project.root / "tests/fixtures/row-api/expected.json").read_text())
    assert expected["paging"] == [{"rows": 1, "total": 23, "cut_short": False, "next": f"GET {site.url}/api?page=2"}]
    project.write(site, source.replace("NextLink()", 'PageNumber("p")'))
    output = run_pytest(project).stdout
    assert all(text in output for text in ("next-page changed", "/api?p=2", "2 failed, 4 passed")), output
