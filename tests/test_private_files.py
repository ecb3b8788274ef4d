"""What a crawl stores may hold a session or a member's data, so only its owner can read it."""

import stat

from tests.support.site import Reply

SPIDER = """
class Page(Bean, url="/p/{n}"):
    title: str = Text("h1")
class S(BeanSpider):
    name, beans, start_urls = "s", [Page], [SITE + "/p/1"]
"""


def modes(folder, pattern):
    return [stat.S_IMODE(path.stat().st_mode) for path in folder.glob(pattern)]


def test_only_the_owner_reads_set_aside_items_and_the_spiders_state(serve, project):
    site = serve(lambda hit: Reply(status=400) if hit.method == "POST" else "<h1>Mug</h1>")
    settings = f"import os; os.umask(0o022)\nBEANS_SINKS = {{'{site.url}/items': {{'check': False}}}}"
    project.write(site, SPIDER, settings).crawl(JOBDIR="job")
    assert modes(project.root, ".scrapy/beans/s/set-aside/*") == [0o600]
    assert modes(project.root, "job/spider.state") == [0o600]
