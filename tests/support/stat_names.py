"""Which stats a crawl can write, so that a test of a misspelt or renamed stat fails and does not see a 0."""

import re
from functools import cache
from pathlib import Path

import scrapy

import scrapy_beans

# A name that is only read does not count.
_STRING = re.compile(r"""(?<!get_value\()(?<!\.get\()(?<![\w"'])f?["']([\w/.{}]+)["']""")
_PLACEHOLDER = re.compile(r"\{.*?\}")


@cache
def _library_strings():
    files = [file for package in (scrapy, scrapy_beans) for file in Path(package.__file__).parent.rglob("*.py")]
    return {text for file in files for text in _STRING.findall(file.read_text(encoding="utf-8"))}


def _is_specific(template):
    """`beans/{name}` and `{folder}/{file}` would match almost anything."""
    return "/" in template and bool(set(re.findall(r"\w{3,}", _PLACEHOLDER.sub("", template))) - {"beans", "total"})


def can_be_written(name, project):
    """Whether a string in Scrapy, the package or the project in that folder spells this stat.

    A placeholder of an f-string stands for another such string, a number, or names that the project uses.
    """
    files = [file for pattern in ("*.py", "*.yaml") for file in project.rglob(pattern)]
    source = "\n".join(file.read_text(encoding="utf-8", errors="replace") for file in files)
    strings = _library_strings() | set(_STRING.findall(source))
    words = strings | set(re.findall(r"\w+", source))
    # The health counts get their prefix as they are published.
    health_count = re.sub(r"^beans/(total/)?", "", name)
    for template in (text for text in strings if _is_specific(text)):
        pattern = "([^/]+)".join(map(re.escape, _PLACEHOLDER.split(template)))
        match = re.fullmatch(pattern, name) or ("{" in template and re.fullmatch(pattern, health_count))
        if match and all(part in words or part.isdigit() for each in match.groups() for part in each.split(".")):
            return True
    return name in strings
