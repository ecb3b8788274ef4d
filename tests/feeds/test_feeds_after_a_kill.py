import csv
import json

from tests.support.project import wait_for

PAGES = 300
SPIDER = f"""
class Tea(Bean, url="/tea/{{number}}"):
    name: str = Text("h1")

class S(BeanSpider):
    name = "s"
    start_urls = [SITE + "/tea/{{1..{PAGES}}}"]
    beans = [Tea]
"""
NAMES = {f"/tea/{number}" for number in range(1, PAGES + 1)}


def test_a_killed_crawl_resumes_into_torn_feeds_with_every_item(serve, project):
    site = serve(lambda hit: f"<h1>{hit.path}</h1>")
    command = ("crawl", "s", "-o", "a.jl", "-o", "a.csv", "-sJOBDIR=job")
    first = project.write(site, SPIDER).scrapy(*command)
    wait_for(lambda: len(site.hits) >= 80)
    first.process.kill()
    first.wait()
    for name, torn in {"a.jl": '{"name": "/t', "a.csv": "/te"}.items():
        with (project.root / name).open("a") as file:
            file.write(torn)
    second = project.scrapy(*command).wait()
    assert second.stat("item_scraped_count") < PAGES, second.log
    assert {json.loads(line)["name"] for line in (project.root / "a.jl").read_text().splitlines()} == NAMES
    assert {row["name"] for row in csv.DictReader((project.root / "a.csv").read_text().splitlines())} == NAMES


def test_a_full_disk_stops_the_crawl_and_loses_no_item(serve, project):
    project.write(serve(lambda hit: f"<h1>{hit.path}</h1>"), SPIDER)
    (project.root / "full.jl").symlink_to("/dev/full")
    first = project.crawl(feed="full.jl", JOBDIR="job")
    assert "Spider closed (beans_storage_error)" in first.log, first.log[-3000:]
    assert "Cannot write to the feed full.jl" in first.log
    assert {item["name"] for item in project.crawl(JOBDIR="job").items} == NAMES
