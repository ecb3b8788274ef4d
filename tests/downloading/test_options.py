import time

from tests.support.site import Reply, redirect

SECRETS = 'headers={"X-Api-Key": "s3cret", "Accept-Language": "de"}, cookies={"sid": "s3cret"}'


def test_secrets_stay_on_the_beans_host_and_out_of_the_frontier(serve, project):
    other = serve(lambda hit: "<h1>Other</h1>")

    def answer(hit):
        match hit.path:
            case "/p/1":
                return f'<h1>Mug</h1><a href="{other.url}/forced">x</a><a href="/own">x</a><a href="/named">x</a>'
            case "/p/2" | "/hop":
                return redirect(other.url + hit.path)
            case "/p/3":
                return Reply(status=503)
        return "<h1>Mug</h1>"

    site = serve(answer)
    source = f"""
    class Forced(Bean, {SECRETS}):
        title: str = Text("h1")
    class Named(Bean, url=SITE + "/named", {SECRETS}):
        title: str = Text("h1")
    class Page(Bean, url="/p/{{n}}", {SECRETS}):
        links: list[str] = Link("a", follow=Forced)
        named: list[str] = Link("a", follow=Named)
        near: str = Ajax(SITE + "/api", Text("h1"))
        far: str = Ajax("{other.url}/api", Text("h1"))
        hop: str = Ajax(SITE + "/hop", Text("h1"), headers={{"X-Token": "s3cret"}})
    class S(BeanSpider):
        name, start_urls, beans = "s", [SITE + "/p/{{1..3}}"], [Page]
    """
    project.write(site, source).crawl(JOBDIR="job")
    assert set(other.paths()) == {"/forced", "/p/2", "/api", "/hop"}
    assert [hit.path for hit in other.hits if "s3cret" in str(hit.headers)] == []
    for path, count in (("/p/3", 3), ("/own", 2), ("/named", 2), ("/api", 1)):
        sent = [(hit.headers["X-Api-Key"], hit.headers["Cookie"]) for hit in site.hits if hit.path == path]
        assert sent.count(("s3cret", "sid=s3cret")) == count, path
    assert {hit.headers["Accept-Language"] for hit in site.hits if hit.path.startswith("/p/")} == {"de"}
    assert not any(b"s3cret" in file.read_bytes() for file in (project.root / "job").rglob("*") if file.is_file())


def test_a_page_cannot_lead_to_a_file_and_a_timeout_ends_a_download(serve, project):
    (project.root / "local.html").write_text("<h1>Local</h1>")
    local = (project.root / "local.html").as_uri()

    def answer(hit):
        if hit.path == "/p/slow":
            time.sleep(2)
        if hit.path in ("/p/moved", "/moved"):
            return redirect(local)
        return f'<meta http-equiv="refresh" content="0;url={local}"><a href="{local}">{local}</a><b><a href="/x">'

    source = f"""
    class Target(Bean):
        title: str = Text("h1")
    class Page(Bean, url="/p/{{n}}", timeout=0.7):
        n: str = Param()
        address: str = Text("a")
        link: str | None = Link("a", follow=Target)
        parsed: str | None = Link("b a", follow=Target, parse=lambda url: "{local}")
        filled: str | None = Ajax("{{address}}", Text("h1"))
        moved: str | None = Ajax("/moved", Text("h1"))
        paged: list[str] = Ajax("/list", Text("h1"), next=Text("a"))
    class S(BeanSpider):
        name, beans, allowed_domains = "s", [Page], []
        start_urls = [SITE + "/p/" + n for n in ("1", "moved", "slow")]
    """
    run = project.write(serve(answer), source).crawl(RETRY_TIMES=0)
    assert [item["n"] for item in run.items] == ["1"]
    assert "Local" not in str(run.items)
    assert "is not an http or https URL" in run.log
    assert "0.7 seconds" in run.log
