"""The README and the pages under docs/ run as written, and their links lead somewhere."""

import csv
import json
import os
import re
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from scrapy_beans.config import DEFAULTS

ROOT = Path(__file__).parents[1]
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [ROOT / "README.md", ROOT / "example_project/README.md", *MANUAL]
# A closed list, so that "py", "python skip" or no label cannot take an example out of the run.
LANGUAGES = {"python", "sh", "console", "text", "html", "xml", "json", "jsonl", "csv", "yaml", "toml", "ini", "sql"}
AUTODOC = "{eval-rst}"
TEAS = {
    "Dragon Well": 100,
    "Big Red Robe": 50,
    "Jasmine Pearls": 250,
    "Smoke & Pine": 1000,
    "Silver Needle": 75,
    "Cinnamon Rock": 100,
}


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def script(page):
    """The page's Python, each line at its line number in the page so that tracebacks point there."""
    source = ""
    for token in tokens(page):
        if token.type == "fence" and token.info == "python":
            source += "\n" * (token.map[0] + 1 - source.count("\n")) + token.content
    return source


def links(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    targets = [
        child.attrs.get("href") or child.attrs["src"] for child in inline if child.type in ("link_open", "image")
    ]
    return [urlsplit(target) for target in targets if not urlsplit(target).scheme]


def anchors(page):
    parsed = tokens(page)
    titles = [parsed[index + 1].content for index, token in enumerate(parsed) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if script(page)], ids=name)
def test_examples_run_as_one_script(page, project):
    # A process for each page, because a Twisted reactor runs only once.
    file = project.root / f"{page.stem}_md.py"
    file.write_text(script(page) + "print('reached the end')\n", encoding="utf-8")
    (project.root / "scrapy.cfg").unlink()
    env = {**project.env, "PYTHONPATH": str(ROOT / "example_project"), "PYTHONOPTIMIZE": ""}
    run = subprocess.run([sys.executable, file], cwd=project.root, env=env, capture_output=True, text=True, timeout=120)
    assert run.returncode == 0, run.stderr
    assert "reached the end" in run.stdout
    assert "DeprecationWarning" not in run.stderr


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_every_block_names_a_known_language(page):
    blocks = [token for token in tokens(page) if token.type in ("fence", "code_block")]
    known = {AUTODOC} if page.name == "api.md" else LANGUAGES
    assert [(block.map[0] + 1, block.info) for block in blocks if block.info not in known] == []


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_relative_links_resolve(page):
    for link in links(page):
        target = page.parent / unquote(link.path) if link.path else page
        assert target.exists(), link.geturl()
        if link.fragment:
            assert unquote(link.fragment) in anchors(target), link.geturl()


def test_index_lists_every_page():
    index = ROOT / "docs/index.md"
    assert set(MANUAL) - {index.parent / link.path for link in links(index)} == {index}


def test_settings_page_has_every_setting_with_its_default():
    shown = dict(re.findall(r"^\| `(BEANS_\w+)` \| (.*?) \|", (ROOT / "docs/settings.md").read_text("utf-8"), re.M))
    assert shown.keys() == DEFAULTS.keys()
    fixed = {name: f"`{default!r}`".replace("'", '"') for name, default in DEFAULTS.items() if default is not None}
    assert {name: shown[name].partition(",")[0] for name in fixed} == fixed


@pytest.fixture
def shop(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "example_project")
    from demo_shop import DemoShop

    with DemoShop() as shop:
        yield shop


def save(block, folder):
    """Save a tutorial's file as its first line says: `# PATH`, or `# PATH, in place of CLASS` for the last class."""
    path, replaced = re.match(r"# (\S+?)(?:, in place of (\w+))?\n", block).groups()
    file = folder / path
    kept = file.read_text(encoding="utf-8").partition(f"class {replaced}(")[0] if replaced else ""
    file.write_text(kept + block, encoding="utf-8")


def shows(output, excerpt):
    """Whether the output has the excerpt, in which `...` stands for any text."""
    parts = [re.escape(part) for part in re.split(r"(?m)^\.\.\.\n|\.\.\.", excerpt)]
    return re.search(".*?".join(filter(None, parts)), output, re.S) is not None


def shell(command, project, folder):
    env = {**project.env, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{project.env['PATH']}"}
    line = f"exec 2>&1; {command}"
    return subprocess.run(line, shell=True, cwd=folder, env=env, capture_output=True, text=True, timeout=120)


def follow(guide, project, shop):
    """Do what a guide says, check the output that it shows, and return the folder in which it ends."""
    (project.root / "scrapy.cfg").unlink()
    folder, status = project.root, 0
    for token in tokens(guide):
        block = token.content.replace("http://127.0.0.1:8765", shop.url)
        if token.info in ("python", "yaml") and block.startswith("# "):
            save(block, folder)
        elif block == "python -m demo_shop --redesigned\n":
            shop.redesigned = True
        elif block == "python -m demo_shop --tomorrow\n":
            shop.tomorrow = True
        elif token.info == "console":
            for step in re.split(r"(?m)^\$ ", block)[1:]:
                command, _, shown = step.partition("\n")
                if command.startswith("cd "):
                    folder /= command.removeprefix("cd ")
                    continue
                run = shell(command.replace("$?", str(status)), project, folder)
                status = run.returncode
                assert shows(run.stdout, shown), f"$ {command}\n{run.stdout}"
    return folder


def test_tutorial_gives_the_output_that_it_shows(project, shop):
    folder = follow(ROOT / "docs/tutorial.md", project, shop)
    from_python, from_rules = (
        {item["sku"]: item for item in map(json.loads, (folder / feed).read_bytes().splitlines())}
        for feed in ("teas.jsonl", "from-rules.jsonl")
    )
    assert len(from_python) == 6
    assert from_rules == from_python


def teas(feed):
    with feed.open(encoding="utf-8", newline="") as file:
        return {row["title"]: int(row["grams"]) for row in csv.DictReader(file)}


def test_drafting_guide_drafts_breaks_and_repairs_a_crawl(project, shop):
    folder = follow(ROOT / "docs/drafting.md", project, shop)
    assert shop.redesigned
    assert teas(folder / "teas.csv") == TEAS


def test_price_guide_follows_the_shop_from_one_day_to_the_next(project, shop):
    from pyarrow import parquet

    guide = ROOT / "docs/watch-prices.md"
    folder = follow(guide, project, shop)
    assert shop.requested.count("/p/lapsang") == 2, "once for each day, and not offline"
    rows = parquet.read_table(folder / "prices.parquet").to_pylist()
    assert len(rows) == 6
    assert {"sku": "lapsang", "title": "Smoke & Pine", "grams": 1000, "price": Decimal("8.50")} in rows

    cron = re.search(r"(?m)^0 6 \* \* \* (.*)", guide.read_text(encoding="utf-8"))[1]
    cron = cron.replace("/srv/prices", shlex.quote(str(folder))).replace("/srv/venv/bin/", "")
    quiet = shell(cron, project, project.root)
    assert (quiet.returncode, quiet.stdout) == (0, "")
    shop.redesigned = True
    broken = shell(cron, project, project.root)
    assert (broken.returncode, "is BROKEN" in broken.stdout) == (3, True)
    assert len((folder / "changes.jsonl").read_bytes().splitlines()) == 9
    with closing(sqlite3.connect(folder / "prices.db")) as database:
        assert database.execute("SELECT count(grams) FROM product").fetchall() == [(6,)]


def test_readme_opens_with_two_commands_that_give_a_dataset(project, shop):
    (project.root / "scrapy.cfg").unlink()
    block = next(token.content for token in tokens(ROOT / "README.md") if token.type == "fence")
    runs = [shell(line.replace("https://shop.example", shop.url), project, project.root) for line in block.splitlines()]
    assert [run.returncode for run in runs] == [0, 0], runs[-1].stdout
    assert teas(project.root / "products.csv") == TEAS


def test_readme_example_crawls_the_demo_shop(project, shop):
    project.write(shop, "")
    (project.root / "spiders.py").write_text(script(ROOT / "README.md").replace("https://shop.example", shop.url))
    items = {item["sku"]: item for item in project.crawl(("crawl", "shop")).items}
    assert len(items) == 7
    assert items["lapsang"] == {
        "sku": "lapsang",
        "rank": 4,
        "title": "Smoke & Pine",
        "vendor": 8,
        "price": "9.75",
        "reviews": [{"stars": 2, "body": "Like drinking a campfire."}],
    }
