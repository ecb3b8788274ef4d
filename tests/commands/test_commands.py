import pytest

from tests.support import shop

RUN = """
from scrapy.commands import crawl
from scrapy_beans.commands import SUBCOMMANDS

class Run(crawl.Command):
    default_settings = {"CLOSESPIDER_TIMEOUT": 59}

    def add_options(self, parser):
        super().add_options(parser)
        parser.add_argument("spider")

    def run(self, args, opts):
        super().run([opts.spider], opts)

SUBCOMMANDS["again"] = Run
"""


@pytest.fixture
def outside(project):
    (project.root / "scrapy.cfg").unlink()
    return lambda *args: project.scrapy("beans", *args).wait()


def test_starts_prints_the_requests_with_no_project_and_no_reactor(project, outside):
    (project.root / "s.txt").write_text(
        'https://a.example/{1..2}\n{"url": "https://a.example/", "form": "q=1", "priority": 2}'
    )
    run = outside("starts", "-L", "DEBUG", "s.txt", "-s", "TWISTED_REACTOR=no.such.Reactor")
    assert (run.code, run.log.splitlines()) == (
        0,
        [
            "GET https://a.example/1",
            "GET https://a.example/2",
            'POST https://a.example/ headers={"Content-Type": "application/x-www-form-urlencoded"}'
            ' body="q=1" priority=2',
        ],
    )


def test_starts_fails_if_a_line_was_bad(project, outside):
    (project.root / "s.txt").write_text("oops\nhttps://a.example/\n")
    run = outside("starts", "s.txt")
    assert (run.code, sorted(run.log.splitlines())) == (
        1,
        ["GET https://a.example/", "s.txt:1: the url is not an absolute URL. Write it as https://host/path."],
    )


def test_our_errors_take_one_line(project, outside):
    run = outside("starts", "gone.txt")
    message = f"scrapy beans starts: error: gone.txt: there is no start file at {project.root}/gone.txt.\n"
    assert (run.code, run.log) == (1, message)


@pytest.mark.parametrize(
    ("args", "shown"), [((), "Print the requests"), (("starts", "a", "b"), "unrecognized arguments: b")]
)
def test_wrong_usage_shows_the_right_one(outside, args, shown):
    run = outside(*args)
    assert run.code == 2
    assert shown in run.log


def test_a_registered_subcommand_can_crawl_with_the_options_of_crawl(serve, project):
    run = project.write(serve(shop.answer), shop.BEANS, RUN).crawl(("beans", "again", "s"), DEPTH_LIMIT=9)
    assert (run.code, shop.by_rank(run.items)) == (0, shop.ITEMS)
    assert "'CLOSESPIDER_TIMEOUT': 59" in run.log
    assert "'DEPTH_LIMIT': '9'" in run.log
