import re
from pathlib import Path

import scrapy_beans

UNGUARDED = re.compile(r"(?<!\|\(\?!\))(?<!\\)\)[*+?]\+")


def test_every_possessive_group_ends_in_a_branch_that_fails():
    """Before Python 3.11.5, as on Debian 12, such a group otherwise keeps what its failed last round has read."""
    assert [bool(UNGUARDED.search(each)) for each in ("(?:ab)*+", "(?:ab|(?!))*+")] == [True, False]
    files = Path(scrapy_beans.__file__).parent.rglob("*.py")
    assert [line for file in files for line in file.read_text().splitlines() if UNGUARDED.search(line)] == []
