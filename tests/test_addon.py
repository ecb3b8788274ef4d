import pytest
from scrapy.settings import Settings

from scrapy_beans import SettingsError
from scrapy_beans.config import Config
from tests.support import tree


@pytest.mark.parametrize(
    "name, value, message",
    [
        ("BEANS_LANES", 0, "BEANS_LANES must be a whole number, 1 or more, not 0."),
        ("BEANS_LANES", "many", "BEANS_LANES must be a whole number, 1 or more, not 'many'."),
        ("BEANS_LANE_CONCURRENCY", 1.5, "BEANS_LANE_CONCURRENCY must be a whole number, 0 or more, not 1.5."),
        ("BEANS_LOOP", "often", "BEANS_LOOP must be True or False, not 'often'."),
        ("BEANS_LOOP_INTERVAL", "nan", "BEANS_LOOP_INTERVAL must be a number of seconds, 0 or more, not 'nan'."),
        ("BEANS_FRONTIER", "tape", "BEANS_FRONTIER must be one of 'memory'"),
        ("BEANS_LANE", 2, "BEANS_LANE is not a setting of scrapy-beans. Did you mean BEANS_LANES?"),
    ],
)
def test_a_bad_setting_is_named(name, value, message):
    with pytest.raises(SettingsError) as raised:
        Config.from_settings(Settings({name: value}))
    assert message in str(raised.value)


def test_a_projects_own_setting_may_share_our_prefix():
    assert Config.from_settings(Settings({"BEANS_API_KEY": "x", "BEANS_LANES": "3"})).lanes == 3


@pytest.mark.parametrize(
    "settings", [{"BEANS_LANES": -1}, {"TWISTED_REACTOR": "twisted.internet.pollreactor.PollReactor"}]
)
def test_a_bad_setting_stops_before_the_first_request(serve, project, settings):
    site = serve(tree.answer)
    run = project.write(site, tree.BEANS).crawl(**settings)
    assert (run.code, site.hits) == (1, [])
    assert f"{next(iter(settings))} must be" in run.log


def test_other_spiders_keep_scrapys_defaults(serve, project):
    source = tree.BEANS.replace('name = "s"', 'name = "other"') + (
        """
class Plain(scrapy.Spider):
    name = "s"
    start_urls = [SITE]
    def parse(self, response):
        yield {"scheduler": self.settings["SCHEDULER"]}
"""
    )
    assert project.write(serve(lambda hit: "x"), source).crawl().items == [
        {"scheduler": "scrapy.core.scheduler.Scheduler"}
    ]


def test_a_projects_own_scheduler_is_kept_with_a_notice(serve, project):
    run = project.write(serve(tree.answer), tree.BEANS, 'SCHEDULER = "scrapy.core.scheduler.Scheduler"').crawl()
    assert len({item["name"] for item in run.items}) == 14
    assert "this crawl has no lanes" in run.log


def test_a_project_can_turn_the_offsite_filter_off(serve, project):
    site = serve(lambda hit: tree.links(f"http://localhost:{site.server_port}/t/c"))
    settings = 'DOWNLOADER_MIDDLEWARES = {"scrapy.downloadermiddlewares.offsite.OffsiteMiddleware": None}'
    project.write(site, tree.BEANS, settings).crawl()
    assert sorted(site.paths()) == ["/t/a", "/t/b", "/t/c"]
