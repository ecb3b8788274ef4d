"""A site where each start has two children and four grandchildren, and every page links back to its start."""

BEANS = """
class Page(Bean, url="/t/{name}"):
    name: str = Param()
    links: list[str] = Link("a", follow=True, export=False)

class S(BeanSpider):
    name = "s"
    start_urls = [SITE + "/t/a", SITE + "/t/b"]
    beans = [Page]
"""
ONE_TAB = {"BEANS_LANES": 1, "BEANS_LANE_CONCURRENCY": 1}


def links(*targets):
    return "<p>page" + "".join(f'<a href="{target}">x</a>' for target in targets)


def answer(hit):
    name = hit.path[3:]
    children = [name + "1", name + "2"] if len(name) < 3 else []
    return links(*(f"/t/{child}" for child in [*children, name[0]]))


def lane(start):
    return [f"/t/{start}{tail}" for tail in ("", "1", "2", "11", "12", "21", "22")]
