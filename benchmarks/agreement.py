"""Comparing what contenders read from real pages, where two parsers may both be right and still differ."""

from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

from benchmarks.contest import Disagreement

OURS = "scrapy-beans"


def values(output: Any) -> Any:
    """The output without its white space and its empty values, which each library treats in its own way."""
    if is_dataclass(output) and not isinstance(output, type):
        output = asdict(output)
    if isinstance(output, str):
        return "".join(output.split()) or None
    if isinstance(output, dict):
        return {key: kept for key, value in output.items() if (kept := values(value)) is not None} or None
    if isinstance(output, list):
        return [kept for value in output if (kept := values(value)) is not None] or None
    return output


def addresses(urls: list[str]) -> Any:
    """The web addresses among the URLs, however they are escaped."""
    parts = (urlsplit(values(unquote(url)) or "") for url in urls)
    web = (each for each in parts if each.scheme in ("http", "https"))
    return [(each.scheme, each.netloc.lower(), each.path or "/", each.query, each.fragment) for each in web] or None


def blocks(documents: list[Any]) -> Any:
    """A block that is an array counts as its members."""
    return values([each for block in documents for each in (block if isinstance(block, list) else [block])])


def count(peer: str, theirs: Mapping[str, Any], ours: Mapping[str, Any]) -> int:
    """On how many pages the outputs are equal.

    A few odd pages are the parsers' doing. A peer that differs on most of the pages where either found something is
    doing another job, and so is one that misses a page: both raise `Disagreement`.
    """
    if theirs.keys() != ours.keys():
        raise Disagreement(f"Only one of {peer} and {OURS} read {sorted(theirs.keys() ^ ours.keys())[:5]}")
    differing = [page for page in ours if theirs[page] != ours[page]]
    with_values = sum(ours[page] is not None or theirs[page] is not None for page in ours)
    if len(differing) * 2 > with_values:
        page = differing[0]
        raise Disagreement(
            f"{peer} and {OURS} differ on {len(differing)} of the {with_values} pages that have values. On {page},\n"
            f"{peer} gave {str(theirs[page])[:2000]}\nand {OURS} gave {str(ours[page])[:2000]}"
        )
    return len(ours) - len(differing)
