from tests.support.site import Reply

SOURCE = """
class Page(Bean, url="/p/{n}"):
    n: int = Param()
    word: str = Text("p")

class S(BeanSpider):
    name, beans, start_urls = "s", [Page], [SITE + "/p/0"]
"""


def test_the_file_follows_start_urls_and_its_options_reach_the_site(serve, project):
    site = serve(lambda hit: Reply("<p>绿茶".encode("gbk" if hit.body else "utf-8")))
    rows = ["url;form;headers;charset", f"{site.url}/p/{{1..2}};q=tea;Cookie: a=1;gbk", *["oops"] * 150]
    (project.root / "s.csv").write_text("\n".join([*rows, f"{site.url}/p/3"]))
    run = project.write(site, SOURCE).crawl(("crawl", "s", "-a", "start_file=s.csv"), BEANS_LANES=1)
    assert run.items == [{"n": n, "word": "绿茶"} for n in range(4)]
    assert [(hit.method, hit.body, hit.headers["Cookie"]) for hit in site.hits[1:3]] == [("POST", b"q=tea", "a=1")] * 2
    assert (run.stat("beans/starts/bad"), run.log.count("is not an absolute URL")) == (150, 100)
    assert "s.csv:3: the url is not" in run.log
    assert "150 starts were bad in all" in run.log


def test_a_missing_file_stops_before_the_first_request(serve, project):
    site = serve(lambda hit: "<p>x")
    run = project.write(site, SOURCE + "    start_file = 'gone.txt'").crawl()
    assert (run.code, site.hits) == (1, [])
    assert "gone.txt: there is no start file at" in run.log
