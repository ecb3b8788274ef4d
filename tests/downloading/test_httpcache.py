from tests.support.browser import QUIET
from tests.support.servers import program


def test_the_cache_keeps_no_header_or_cookie_of_a_bean(serve, project, tmp_path):
    source = """
    class Page(Bean, url="/p/{n}", headers={"Authorization": "Bearer sesame"}, cookies={"sid": "sesame"}):
        title: str = Text("h1")
    class S(BeanSpider):
        name, start_urls, beans = "s", [SITE + "/p/1"], [Page]
    """
    site, cache = serve(lambda hit: "<h1>Mug</h1>"), tmp_path / "cache"
    project.write(site, source)
    for _ in range(2):
        assert project.crawl(HTTPCACHE_ENABLED=True, HTTPCACHE_DIR=cache).items == [{"title": "Mug"}]
    assert [(hit.headers["Authorization"], hit.headers["Cookie"]) for hit in site.hits] == [
        ("Bearer sesame", "sid=sesame")
    ]
    [stored] = [path.read_text() for path in cache.rglob("request_headers")]
    assert "User-Agent" in stored
    assert "sesame" not in stored


def test_a_page_cached_unrendered_is_not_served_to_a_browser_bean(serve, project):
    program("chromium", "apt install chromium")
    source = """
    class Page(Bean, url="/p/{n}", browser=os.environ["RENDER"] == "yes"):
        title: str = Text("h1")
    class S(BeanSpider):
        name, start_urls, beans = "s", [SITE + "/p/1"], [Page]
    """
    site = serve(lambda hit: "<h1>Wait</h1><script>document.querySelector('h1').textContent = 'Mug'</script>")
    project.write(site, source, f"HTTPCACHE_ENABLED = True\nPLAYWRIGHT_LAUNCH_OPTIONS = {{'args': {QUIET.split()}}}")
    project.env["RENDER"] = "no"
    assert project.crawl().items == [{"title": "Wait"}]
    project.env["RENDER"] = "yes"
    assert project.crawl(HTTPCACHE_IGNORE_MISSING=True).items == []
    assert project.crawl().items == [{"title": "Mug"}]
    assert site.paths("/p/") == ["/p/1", "/p/1"]
