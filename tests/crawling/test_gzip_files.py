import gzip

from tests.support.site import Reply

SOURCE = """
class Product(Bean, url="/p/{n}"):
    stock: int = Ajax("/stock.json.gz", Json("$.stock"))

class Sitemap(Bean, url="/sitemap.xml.gz", emit=False):
    urls: list[str] = Link("loc", follow=True)

class S(BeanSpider):
    name, beans, start_urls = "s", [Sitemap, Product], [SITE + "/sitemap.xml.gz"]
"""


def test_a_crawl_reads_a_gzip_sitemap_and_a_gzip_reply(serve, project):
    files = {"/sitemap.xml.gz": b"<urlset><url><loc>/p/7</loc></url></urlset>", "/stock.json.gz": b'{"stock": 39}'}

    def answer(hit):
        if hit.path in files:
            return Reply(gzip.compress(files[hit.path]), headers={"Content-Type": "application/x-gzip"})
        return "<h1>Mug</h1>"

    assert project.write(serve(answer), SOURCE).crawl().items == [{"stock": 39}]
