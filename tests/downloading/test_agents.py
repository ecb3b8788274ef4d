import pytest

from scrapy_beans.downloading.agents import load_agents
from scrapy_beans.errors import SettingsError
from tests.support.site import Reply, redirect


def test_a_page_keeps_its_agent_and_an_explicit_one_wins(serve, project):
    def answer(hit):
        if hit.path.startswith("/old/"):
            return redirect(hit.path.replace("old", "p"))
        return Reply(status=503) if site.paths().count(hit.path) == 1 else "<h1>Mug</h1>"

    source = """
    class Page(Bean, url="/p/{n}"):
        title: str = Ajax("/api/{n}", Text("h1"))
    class Own(Page, url="/own/{n}", headers={"user-agent": "own/1"}):
        pass
    class S(BeanSpider):
        name, start_urls, beans = "s", [SITE + "/old/{1..10}", SITE + "/own/x"], [Page, Own]
    """
    site = serve(answer)
    run = project.write(site, source, 'BEANS_USER_AGENTS = [f"pool/{n}" for n in range(50)]').crawl()
    assert len(run.items) == 11
    pairs = {(hit.path.rpartition("/")[2], hit.headers["User-Agent"]) for hit in site.hits}
    assert len(pairs) == 11
    assert dict(pairs)["x"] == "own/1"
    assert len({agent for _, agent in pairs if agent.startswith("pool/")}) > 1


def test_desktop_and_mobile_are_apart():
    assert all("Mobile" in agent for agent in load_agents("mobile"))
    assert not any("iPhone" in agent for agent in load_agents("desktop"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_as_people_save_it(tmp_path, encoding):
    file = tmp_path / "agents.txt"
    file.write_text('user_agent\r\n# ours\r\n\r\n"a/1 (x, y)"\r\n User-Agent: b/2 \r\n', encoding)
    assert load_agents(str(file)) == ["a/1 (x, y)", "b/2"]


def test_a_file_in_a_legacy_encoding_is_refused(tmp_path):
    (tmp_path / "agents.txt").write_text("a/1\nb/2 (Łódź)", "cp1250")
    with pytest.raises(SettingsError, match="line 2 is not valid UTF-8; save the file as UTF-8"):
        load_agents(str(tmp_path / "agents.txt"))


@pytest.mark.parametrize(
    ("source", "message"),
    [("desktp", "cannot read 'desktp'"), ([], "holds no user agent"), (["a\nb"], "not a user agent"), (7, "not 7")],
)
def test_a_bad_pool_is_refused(source, message):
    with pytest.raises(SettingsError, match=message):
        load_agents(source)
