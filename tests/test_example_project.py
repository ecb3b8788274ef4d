import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.browser import QUIET
from tests.support.servers import program

EXAMPLE = Path(__file__).parents[1] / "example_project"

WEST_LAKE = {"name": "西湖云雾茶庄", "founded": "1998-03-12", "yearly_kg": 12000}
WUYI = {"name": "武夷喆记茶行", "founded": "2005-11-02", "yearly_kg": 8500}
LONGJING_REVIEWS = [
    {"stars": 5, "written": "2024-04-03", "body": "Sweet and nutty."},
    {"stars": 4, "written": "2024-05-19", "body": "Good for three infusions."},
    {"stars": 5, "written": "2024-06-01", "body": "Ordered again."},
]
LAPSANG_REVIEWS = [{"stars": 2, "written": "2023-12-24", "body": "Like drinking a campfire."}]
COLUMNS = ("sku", "rank", "title", "grams", "availability", "award", "price", "vendor", "reviews")
TEAS = [
    ("longjing", 1, "Dragon Well", 100, "In stock", "Spring Cup, gold", "18.50", WEST_LAKE, LONGJING_REVIEWS),
    ("dahongpao", 2, "Big Red Robe", 50, "In stock", None, "42.00", WUYI, []),
    ("jasmine", 3, "Jasmine Pearls", 250, "In stock", None, "12.90", WEST_LAKE, []),
    ("lapsang", 4, "Smoke & Pine", 1000, "In stock", None, "9.75", WUYI, LAPSANG_REVIEWS),
    ("baihao", 5, "Silver Needle", 75, "Sold out", None, "27.30", WEST_LAKE, []),
    ("rougui", 6, "Cinnamon Rock", 100, "In stock", None, "21.00", WUYI, []),
]
ITEMS = [
    *(dict(zip(COLUMNS, tea, strict=True)) for tea in TEAS),
    {"sku": "gift-green", "title": "Green Start", "price": "29.95", "teas": ["longjing", "jasmine"]},
    {"sku": "gift-rock", "title": "Rock Teas", "price": "59.25", "teas": ["dahongpao", "rougui"]},
    {"sku": "gift-night", "title": "Day and Night", "price": "34.99", "teas": ["baihao", "lapsang"]},
]


def by_sku(items):
    return sorted(items, key=lambda item: item["sku"])


@pytest.fixture
def example(project):
    shutil.copytree(EXAMPLE, project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.jsonl", "__pycache__"))
    return project


def run_demo(example):
    command = [sys.executable, example.root / "demo.py"]
    return subprocess.run(command, env=example.env, capture_output=True, text=True, timeout=120)


def test_demo_writes_whole_items_without_a_warning(example):
    feed = example.root / "products.jsonl"
    feed.write_text('{"sku": "from an earlier run"}\n')
    demo = run_demo(example)
    assert (demo.returncode, demo.stderr) == (0, "")
    assert by_sku(map(json.loads, feed.read_bytes().splitlines())) == by_sku(ITEMS)
    assert "9 items from 31 requests" in demo.stdout


def test_demo_fails_when_the_crawl_finds_nothing(example):
    with (example.root / "teashop/settings.py").open("a") as settings:
        settings.write('DOWNLOAD_HANDLERS = {"http": None}\n')
    demo = run_demo(example)
    assert demo.returncode == 1
    assert "The crawl failed: exit status 0, 0 items." in demo.stderr


def test_linked_page_that_robots_txt_forbids_is_not_fetched(example, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    from demo_shop import DemoShop

    with DemoShop() as shop:
        run = example.crawl(("crawl", "shop", "-a", f"shop={shop.url}"))
    assert run.stat("robotstxt/forbidden") == 1
    assert shop.requested[0] == "/robots.txt"
    assert "/p/staff-blend" not in shop.requested


@pytest.mark.parametrize("command", [("crawl", "shop-rules"), ("beans", "run", "teashop/spiders/shop.yaml")])
def test_rule_file_gives_the_same_items_as_the_python_beans(example, monkeypatch, command):
    monkeypatch.syspath_prepend(EXAMPLE)
    from demo_shop import DemoShop

    with DemoShop() as shop:
        run = example.crawl((*command, "-a", f"shop={shop.url}"))
    assert by_sku(run.items) == by_sku(ITEMS)
    assert "'beans/verdict': 'healthy'" in run.log
    assert "WARNING" not in run.log


@pytest.fixture
def members(example, monkeypatch, way):
    if way == "browser":
        program("chromium", "apt install chromium")
        with (example.root / "teashop/settings.py").open("a") as settings:
            settings.write(f"PLAYWRIGHT_LAUNCH_OPTIONS = {{'args': {QUIET.split()}}}\n")
    monkeypatch.syspath_prepend(EXAMPLE)
    from demo_shop import DemoShop

    with DemoShop() as shop:
        yield lambda: example.crawl(("crawl", f"members-{way}", "-a", f"shop={shop.url}"), LOG_LEVEL="DEBUG")


@pytest.mark.parametrize("way", ["cookies", "form", "browser"])
def test_each_login_opens_the_members_area(members):
    run = members()
    assert run.items == [{"title": "Dragon Well", "price": "15.00"}, {"title": "Cinnamon Rock", "price": "17.50"}]
    assert "'beans/verdict': 'healthy'" in run.log
    assert "oolong-4-two" not in run.log
    assert "demo-session" not in run.log


@pytest.mark.parametrize("way", ["cookies", "form", "browser"])
def test_each_login_fails_with_wrong_credentials(example, members):
    example.env.update(SHOP_PASSWORD="not-the-one", SHOP_COOKIES="session=not-the-one")
    run = members()
    assert "Spider closed (beans_login_failed)" in run.log
    assert run.stat("scheduler/enqueued") == 0
    assert "not-the-one" not in run.log
