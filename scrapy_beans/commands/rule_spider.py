"""The spider that a rule file stands for on the command line."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from scrapy.settings import BaseSettings
from scrapy.utils.project import inside_project

from scrapy_beans.crawling.rule_files.joining import load_registry
from scrapy_beans.crawling.spider import BeanSpider
from scrapy_beans.errors import BeansError, DeclarationError
from scrapy_beans.rules import read_rules
from scrapy_beans.rules.faults import Fault
from scrapy_beans.rules.source import text_of

WITHOUT_PROJECT = {
    "CONCURRENT_REQUESTS_PER_DOMAIN": 2,
    "FEED_EXPORT_ENCODING": "utf-8",
    "ROBOTSTXT_OBEY": True,
    "TELNETCONSOLE_ENABLED": False,
}


def is_rule_file(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml", ".json"))


def rule_spider(settings: BaseSettings, path: str, variables: Mapping[str, str] | None = None) -> type[BeanSpider]:
    """With no `variables`, a bad file is not refused yet: its failed pages and reports need only its name."""
    try:
        source = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise BeansError(f"{path}: the rule file cannot be read ({error.strerror}).") from None
    try:
        name = read_rules(source, path, variables=variables or {}, registry=load_registry(settings)).name
    except DeclarationError:
        name = _written_name(source)
        if variables is not None or "${" in name:
            raise
    members = {
        "__module__": __name__,
        "name": name or Path(path).stem,
        "rule_files": [path],
        "custom_settings": {} if inside_project() else WITHOUT_PROJECT,
    }
    return type("RuleSpider", (BeanSpider,), members)


def _written_name(source: bytes) -> str:
    # Nodes, not values, so that no alias is expanded.
    with suppress(Fault, YAMLError, ValueError, TypeError, AttributeError, RecursionError):
        for key, value in YAML(typ="safe", pure=True).compose(text_of(source)).value:
            if key.value == "name" and isinstance(value.value, str):
                return value.value
    return ""
