from tests.support import tree
from tests.support.site import Reply


def with_methods(methods):
    return tree.BEANS.replace("\nclass S(", methods + "\nclass S(")


def test_before_download_changes_neither_the_order_nor_what_is_a_duplicate(serve, project):
    source = with_methods("""
    @classmethod
    def before_download(cls, request):
        return request.replace(url=request.url + "?nonce=" + os.urandom(4).hex())
""")

    def answer(hit):
        return Reply(status=503) if hit.path == "/t/b22" and len(site.hits) == 14 else tree.answer(hit)

    site = serve(answer)
    project.write(site, source).crawl(**tree.ONE_TAB)
    assert site.paths() == [*tree.lane("a"), *tree.lane("b"), "/t/b22"]
    assert [hit.target.count("nonce") for hit in site.hits] == [1] * 15


def test_both_hooks_apply_to_a_bean_fetched_by_ajax(serve, project):
    source = """
    class Stock(Bean):
        left: int = Json("$.left")
        @classmethod
        async def before_download(cls, request):
            request.headers["X-Key"] = "4"
        @classmethod
        def after_download(cls, response):
            return response.replace(body=response.body[::-1])
    class P(Bean, url="/p"):
        stock: Stock = Ajax("/stock")
    class S(BeanSpider):
        name = "s"
        start_urls = [SITE + "/p"]
        beans = [P]
    """
    site = serve(lambda hit: f'{{"left": {hit.headers["X-Key"]}}}'[::-1])
    assert project.write(site, source).crawl().items == [{"stock": {"left": 4}}]


def test_after_download_is_for_its_own_bean_and_costs_no_other(serve, project):
    source = """
    class Loud(Bean, url="/p"):
        text: str = Text("p")
        @classmethod
        def after_download(cls, response):
            return response.replace(body=response.body.upper())
    class Wrong(Bean, url="/p"):
        text: str = Text("p")
        @classmethod
        def after_download(cls, response):
            return response.text
    class Plain(Bean, url="/p"):
        text: str = Text("p")
    class S(BeanSpider):
        name = "s"
        start_urls = [SITE + "/p"]
        beans = [Loud, Wrong, Plain]
    """
    run = project.write(serve(lambda hit: "<p>mug"), source).crawl()
    assert sorted(item["text"] for item in run.items) == ["MUG", "mug"]
    assert "Wrong.after_download must return a Response or None, not str" in run.log


def test_more_requests_yields_urls_and_requests_and_its_failure_keeps_the_item(serve, project):
    source = with_methods("""
    def more_requests(self, response):
        if self.name == "a":
            yield "linked"
            yield "/fits/nothing"
            yield scrapy.Request(SITE + "/t/posted", method="POST", body="q=tea")
            raise KeyError("page")
""")
    site = serve(lambda hit: "<p>x")
    run = project.write(site, source).crawl(**tree.ONE_TAB)
    assert [item["name"] for item in run.items] == ["a", "linked", "posted", "b"]
    assert site.hits[2].body == b"q=tea"
    assert f"Page.more_requests raised KeyError('page') at {site.url}/t/a" in run.log
