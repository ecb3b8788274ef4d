"""The pages that a run keeps for `scrapy beans repair`."""

import json
import stat

import pytest

from scrapy_beans.monitoring.kept_pages import _without_tokens
from tests.support.project import wait_for
from tests.support.site import Reply

RUN = ("beans", "run", "s")
BEANS = """
class Listing(Bean, url="/list", emit=False):
    links: list[str] = Link("a", follow=True)
class Product(Bean, url="/p/{sku}"):
    sku: str = Param()
    title: str = Text("h1")
    brand: str | None = Text(".brand")
    award: str | None = Text(".award")
class S(BeanSpider):
    name = "s"
    start_urls = [SITE + "/list"]
    beans = [Listing, Product]
"""


def shop(edition, *, title="h1", brands=range(30), awards=(17,), query="", extra=""):
    def answer(hit):
        if hit.path == "/list":
            return "".join(f'<a href="/p/{n}{query}">Tea</a>' for n in range(30))
        n = int(hit.path[3:])
        brand, award = f'<p class="brand">B{n}</p>' * (n in brands), '<p class="award">Gold</p>' * (n in awards)
        return f"<!-- {edition} --><{title}>Tea {n}</{title}>{brand}{award}{extra}"

    return answer


def file(project, bean="Product"):
    return project.root / f".scrapy/beans/s/kept/{bean}.json"


def kept(project, bean="Product"):
    return json.loads(file(project, bean).read_text())["pages"]


def editions(project, field="Product.title"):
    return {page["text"].split()[1] for page in kept(project) if field in page["fields"]}


def test_a_healthy_run_keeps_few_pages_that_show_even_a_rare_field(serve, project):
    site = serve(shop("first"))
    assert project.write(site, BEANS).crawl(RUN).code == 0
    assert 3 <= len(kept(project)) <= 4
    assert [page["url"] for page in kept(project) if "Product.award" in page["fields"]] == [site.url + "/p/17"]
    assert [page["url"] for page in kept(project, "Listing")] == [site.url + "/list"]
    assert json.loads(file(project).read_text())["version"] == 1
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file(project), file(project).parent)] == [0o600, 0o700]


def test_the_next_healthy_run_replaces_them_but_for_a_field_that_it_did_not_see(serve, project):
    site = serve(shop("first"))
    project.write(site, BEANS).crawl(RUN)
    site.answer = shop("second", awards=())
    assert project.crawl(RUN).code == 0
    assert [page["text"].split()[1] for page in kept(project)] == ["second", "second", "second", "first"]
    assert editions(project, "Product.award") == {"first"}
    project.crawl((*RUN, "--accept"))
    assert editions(project) == {"second"}


@pytest.mark.parametrize(
    ("change", "code"),
    [({"title": "h2"}, 3), ({"brands": ()}, 3), ({"brands": range(0, 30, 6)}, 0)],
    ids=["required-gone", "optional-gone", "optional-fell"],
)
def test_a_broken_run_or_a_fallen_field_replaces_nothing(serve, project, change, code):
    site = serve(shop("first"))
    project.write(site, BEANS).crawl(RUN)
    before = file(project).read_bytes()
    site.answer = shop("second", **change)
    run = project.crawl(RUN)
    assert (run.code, file(project).read_bytes()) == (code, before)
    assert ("run `scrapy beans repair s`" in run.log) == (code == 3)


def test_the_report_names_no_repair_that_could_not_help(serve, project):
    site = serve(shop("first", title="h2"))
    first = project.write(site, BEANS).crawl(RUN)
    assert not file(project).exists()
    site.answer = shop("first")
    project.crawl(RUN)
    site.answer = lambda hit: shop("first")(hit) if hit.path == "/list" else None
    dead = project.crawl(RUN)
    assert [(run.code, "beans repair" in run.log) for run in (first, dead)] == [(3, False), (3, False)]


def test_no_cookie_or_credential_is_kept(serve, project):
    secrets = ("session-0123456789", "key-0123456789", "bearer-0123456789", "fresh-0123456789")
    pages = shop("first", query="?api_key=key-0123456789", extra=f"<p>{' '.join(secrets)}</p>")

    def answer(hit):
        if hit.path == "/list":
            return Reply(pages(hit), headers={"Set-Cookie": "session=session-0123456789"})
        headers = {"Set-Cookie": "csrf_token=fresh-0123456789", "Content-Type": "text/html; charset=utf-16"}
        return Reply(pages(hit).encode("utf-16"), headers=headers)

    settings = 'DEFAULT_REQUEST_HEADERS = {"Authorization": "Bearer bearer-0123456789"}'
    assert project.write(serve(answer), BEANS, settings).crawl(RUN).code == 0
    saved = file(project).read_text() + file(project, "Listing").read_text()
    assert [secret for secret in secrets if secret in saved] == []
    page = kept(project)[0]
    assert "<p>REDACTED REDACTED REDACTED REDACTED</p>" in page["text"]
    assert (page["url"].partition("?")[2], page["can_fetch"]) == ("api_key=REDACTED", False)


def test_a_huge_page_is_not_kept(serve, project):
    site = serve(shop("first"))
    site.answer = lambda hit: shop("first", extra=" " * 3_000_000 * (hit.path == "/p/17"))(hit)
    project.write(site, BEANS).crawl(RUN)
    assert (editions(project), editions(project, "Product.award")) == ({"first"}, set())


def test_a_run_that_is_cut_short_only_fills_gaps(serve, project):
    site = serve(shop("first", awards=()))
    project.write(site, BEANS).crawl(RUN, CLOSESPIDER_ITEMCOUNT=5, CONCURRENT_REQUESTS=1)
    site.answer = shop("second", awards=())
    project.crawl(RUN, CLOSESPIDER_ITEMCOUNT=5, CONCURRENT_REQUESTS=1)
    assert editions(project) == {"first"}


def test_a_killed_disk_crawl_still_has_its_list_page(serve, project):
    project.write(serve(shop("first")), BEANS)
    run = project.start(RUN, JOBDIR="job", DOWNLOAD_DELAY=0.2)
    wait_for(file(project, "Listing").exists)
    run.process.kill()
    run.wait()
    assert project.crawl(RUN, JOBDIR="job").code == 0
    assert (len(kept(project, "Listing")), editions(project)) == (1, {"first"})


def test_redis_workers_leave_pages_for_every_bean(serve, project, redis_server):
    project.write(serve(shop("first")), BEANS)
    runs = [project.start(BEANS_FRONTIER="redis", REDIS_URL=redis_server.url, CONCURRENT_REQUESTS=1) for _ in "ab"]
    assert [run.wait().code for run in runs] == [0, 0]
    assert (len(kept(project, "Listing")), editions(project)) == (1, {"first"})
    assert 3 <= len(kept(project)) <= 8


def test_an_endless_crawl_renews_its_pages_only_while_it_is_healthy(serve, project):
    site = serve(shop("first", awards=()))
    source = BEANS + "import scrapy_beans.monitoring.kept_pages as kept; kept.SECONDS_BETWEEN_RENEWALS = 0"
    run = project.write(site, source).start(RUN, BEANS_LOOP=True, BEANS_WINDOW=60)
    try:
        wait_for(file(project).exists)
        site.answer = shop("second", awards=())
        wait_for(lambda: editions(project) == {"second"})
        site.answer = shop("third", awards=(), brands=())
        wait_for(lambda: "scrapy beans repair s" in run.log)
        hits = len(site.hits)
        wait_for(lambda: len(site.hits) > hits + 400)
    finally:
        run.process.terminate()
        run.wait()
    assert editions(project) == {"second"}


def test_the_tokens_of_forms_and_scripts_are_not_kept(serve, project):
    extra = r"""
        <meta content="hush1+/aa==" name="csrf-token"><input type=hidden name=csrfmiddlewaretoken value=hush2bbbb>
        <input value='hush3cccc' name="_wpnonce"><input type="password" value="hush4 dd"><p data-csrf="hush5eeee">
        <script>o = {"csrfToken":"hush6fffffffffffff+", "t": "hush6fffffffffffff+", apiKey: 'hush7gggg'}</script>
        <p data-page="{&quot;access_token&quot;:&quot;hush8hhhh&quot;}"><i>"{\"sesskey\":\"hush9iiii\"}"</i>
        <input type="hidden" name="sku" value="tea-12345"><i>{"key": "green-teas"}</i>
    """
    site = serve(shop("first", extra=extra))
    assert project.write(site, BEANS).crawl(RUN).code == 0
    text = kept(project)[0]["text"]
    assert "hush" not in text
    assert "tea-12345" in text and "green-teas" in text


@pytest.mark.parametrize("name", ["secret_key", "SecretKey", "X-XSRF-Hash", "apiKey", "SESSION_ID", "password"])
def test_a_token_is_hidden_whatever_the_case_of_its_name_and_the_text_before_it(name):
    text = _without_tokens(f'İİ 🍵 <script>var a = {{"{name}": "abcd1234efgh", "tea": "darjeeling"}}</script>')
    assert "abcd1234efgh" not in text
    assert text.startswith("İİ 🍵") and "darjeeling" in text
