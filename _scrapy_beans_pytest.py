"""The pytest plugin. Every pytest run loads it, so it stands outside the package, which is slow to import."""

from pathlib import Path

import pytest

# So that a failure in the contract of a store shows the values that it compared. This imports nothing.
pytest.register_assert_rewrite("scrapy_beans.testing.store_contract")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.name != "beans-fixture.json":
        return None
    from scrapy_beans.testing.collecting import FixtureFile

    return FixtureFile.from_parent(parent, path=file_path)
