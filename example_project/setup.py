"""Packs the project into the egg that `scrapyd-deploy` uploads."""

from setuptools import find_packages, setup  # type: ignore[import-untyped, unused-ignore]

setup(
    name="teashop",
    version="1.0",
    packages=find_packages(include=["teashop*"]),
    # An egg holds only Python files unless it is told of others.
    package_data={"": ["*.yaml", "*.yml", "*.json"]},
    entry_points={"scrapy": ["settings = teashop.settings"]},
)
