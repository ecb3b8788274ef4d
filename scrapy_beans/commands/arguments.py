"""The command-line arguments that several subcommands take."""

from argparse import ArgumentParser

from scrapy.exceptions import UsageError


def add_spider(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="SPIDER", nargs="?", help="or a rule file (default: the project's only spider)")


def add_spider_arguments(parser: ArgumentParser) -> None:
    add_pairs(parser, "-a", "arguments", "a spider argument")


def add_pairs(parser: ArgumentParser, flag: str, name: str, meaning: str) -> None:
    parser.add_argument(flag, dest=name, action="append", default=[], metavar="NAME=VALUE", help=meaning)


def read_pairs(flag: str, given: list[str]) -> dict[str, str]:
    for pair in given:
        if "=" not in pair:
            raise UsageError(f"{flag} takes NAME=VALUE, not {pair!r}")
    return {name: value for name, _, value in (pair.partition("=") for pair in given)}
