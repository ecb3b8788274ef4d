from tests.support.proxy import ForwardingProxy, Handler
from tests.support.site import redirect


def spider(names):
    return f"""
class Page(Bean, url="/p/{{n}}"):
    title: str = Text("h1")
class S(BeanSpider):
    name, beans, start_urls = "s", [Page], [SITE + "/p/" + n for n in {list(names)}]
"""


def portal(location):
    class Portal(Handler):
        def do_GET(self):
            if "/portal" in self.path:
                self._answer(200, [("Content-Type", "text/html")], b"<h1>Top up</h1>")
            else:
                self._answer(302, [("Location", location or f"http://{self.server.address}/portal")])

    proxy = ForwardingProxy()
    proxy.RequestHandlerClass = Portal
    return proxy


def test_a_portals_redirect_is_not_followed_but_the_sites_is(serve, project):
    other = serve(lambda hit: "<h1>Moved</h1>")
    site = serve(lambda hit: redirect(other.url + "/p/9") if hit.path == "/p/9" else "<h1>Mug</h1>")
    billing = serve(lambda hit: "<h1>Top up</h1>")
    with portal(billing.url + "/portal") as bad, ForwardingProxy() as one, ForwardingProxy() as two:
        run = project.write(site, spider("123459"), f"BEANS_PROXIES = {[p.address for p in (bad, one, two)]}").crawl()
    assert sorted(item["title"] for item in run.items) == ["Moved", "Mug", "Mug", "Mug", "Mug", "Mug"]


def test_a_page_that_gets_only_a_portal_is_failed(serve, project):
    with portal(None) as bad:
        run = project.write(serve(lambda hit: "<h1>Mug</h1>"), spider("1"), f"BEANS_PROXIES = {[bad.address]}").crawl()
    assert run.items == []
    assert "proxy portal" in run.log
