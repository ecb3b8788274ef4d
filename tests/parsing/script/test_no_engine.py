import configparser
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from scrapy_beans import ExtractionError, JsVar
from tests.support.beans import read


def test_with_no_engine_a_literal_is_read_and_any_other_value_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "quickjs", None)
    assert read(int, JsVar("a"), "<script>var a = 7</script>") == 7
    with pytest.raises(ExtractionError, match="pip install quickjs-ng"):
        read(int, JsVar("a"), "<script>var a = 3 + 4</script>")


@pytest.mark.parametrize(
    ("system", "machine", "has_wheel"),
    [
        ("darwin", "x86_64", False),
        ("win32", "ARM64", False),
        ("darwin", "arm64", True),
        ("win32", "AMD64", True),
        ("linux", "x86_64", True),
        ("linux", "aarch64", True),
    ],
)
def test_the_engine_is_installed_only_where_it_needs_no_compiler(system, machine, has_wheel):
    setup = configparser.ConfigParser()
    setup.read(Path(__file__).parents[3] / "setup.cfg")
    (line,) = (line for line in setup["options"]["install_requires"].splitlines() if line.startswith("quickjs"))
    assert Requirement(line).marker.evaluate({"sys_platform": system, "platform_machine": machine}) is has_wheel
