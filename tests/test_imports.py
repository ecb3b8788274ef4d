"""The package loads only what is used, and works the same in any order of imports. Each case needs a new process."""

import ast
import inspect
import json
import pkgutil
import subprocess
import sys
import textwrap

import pytest

import scrapy_beans

HEAVY = {"babel", "bs4", "jsonpath_ng", "quickjs", "regex", "ruamel", "selectolax", "tree_sitter", "upa_url"}
PLAIN_SPIDER = """
import scrapy

class Plain(scrapy.Spider):
    name = "shop"
    start_urls = ["data:,tea"]

    def parse(self, response):
        yield {"name": response.text}
"""
BEAN_SPIDER = """
from scrapy_beans import Bean, BeanSpider, Text

class Product(Bean, url="https://shop.example/{id}"):
    name: str = Text("h1")

class Shop(BeanSpider):
    name = "shop"
    beans = [Product]
"""


def python(code, *args, cwd=None):
    ran = subprocess.run([sys.executable, "-c", textwrap.dedent(code), *args], cwd=cwd, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def modules_after(folder, spider, *command):
    (folder / "scrapy.cfg").write_text("[settings]\ndefault = settings\n")
    (folder / "settings.py").write_text("SPIDER_MODULES = ['spiders']\n")
    (folder / "spiders.py").write_text(spider)
    code = """
        import atexit, json, sys
        from scrapy.cmdline import execute
        atexit.register(lambda: print(json.dumps(list(sys.modules))))
        execute()
    """
    return set(json.loads(python(code, *command, cwd=folder).splitlines()[-1]))


@pytest.mark.parametrize("command", ["list", "-h", "crawl shop"])
def test_project_without_beans_pays_for_next_to_nothing(tmp_path, command):
    modules = modules_after(tmp_path, PLAIN_SPIDER, *command.split())
    assert 0 < len([name for name in modules if name.startswith("scrapy_beans")]) <= 10
    assert not modules & HEAVY


def test_bean_project_loads_no_feature_that_it_does_not_use(tmp_path):
    modules = modules_after(tmp_path, BEAN_SPIDER, "crawl", "shop")
    unused = ("console", "drafting", "testing", "changes", "sinks.sql", "feeds.parquet", "frontier.redis")
    modules |= modules_after(tmp_path, BEAN_SPIDER, "beans", "-h")
    assert {"scrapy_beans.scheduling.scheduler", "scrapy_beans.commands.draft"} <= modules
    assert not modules & {f"scrapy_beans.{name}" for name in unused}


def test_names_are_there_before_anything_is_loaded():
    python("""
        import pickle, scrapy_beans
        assert set(scrapy_beans.__all__) <= set(dir(scrapy_beans))
        assert scrapy_beans.signals.crawl_broken is scrapy_beans.crawl_broken
        assert pickle.loads(b"cscrapy_beans\\nText\\n.") is scrapy_beans.fields.text.Text
        assert not hasattr(scrapy_beans, "no.such") and not hasattr(scrapy_beans, "__pycache__")
    """)


def test_class_statement_is_checked_whatever_was_imported():
    code = """
        from scrapy_beans.beans.bean import Bean
        from scrapy_beans.errors import DeclarationError
        from scrapy_beans.fields.text import Text
        try:
            class Product(Bean):
                name: str = Text("h1[")
        except DeclarationError as error:
            print(error)
    """
    assert "Product.name" in python(code)


def test_type_checkers_see_the_names_that_are_loaded():
    imports = (node for node in ast.walk(ast.parse(inspect.getsource(scrapy_beans))) if type(node) is ast.ImportFrom)
    homes = {name.name: node.module for node in imports for name in node.names} | {"Bean": "scrapy_beans.beans"}
    for name in scrapy_beans.__all__:
        assert getattr(scrapy_beans, name) is pkgutil.resolve_name(f"{homes[name]}:{name}")


def test_no_submodule_would_replace_a_public_name_when_imported():
    assert not {module.name for module in pkgutil.iter_modules(scrapy_beans.__path__)} & set(scrapy_beans.__all__)
