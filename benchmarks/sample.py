"""The pages that are timed: a fixed sample of a folder of saved pages, or generated ones."""

import gzip
import statistics
import sys
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from scrapy.http import HtmlResponse

from benchmarks.shop import pages

SIZE = 60
CONTENT_TYPE = "text/html; charset=utf-8"


class Sample(NamedTuple):
    label: str
    bodies: dict[str, bytes]
    """UTF-8 pages by their names."""

    def __str__(self) -> str:
        median = statistics.median(map(len, self.bodies.values()))
        return f"{len(self.bodies)} {self.label}, median {median / 1000:.0f} kB"


def load(folder: str | None, containing: str = "", size: int = SIZE) -> Sample:
    """Of the pages that contain the text, take `size` at even steps through their sorted names."""
    if not folder:
        generated = {f"product-{number}": pages.with_scripts(number) for number in range(size)}
        return Sample("generated pages (PAGES=folder measures saved ones)", generated)
    root = Path(folder).expanduser()
    paths = [path for path in _files(root) if not containing or containing.encode() in _read(path)]
    return Sample("saved pages", {str(path.relative_to(root)): _read(path) for path in _spread(paths, size)})


def response(url: str, body: bytes) -> HtmlResponse:
    return HtmlResponse(url, body=body, headers={"Content-Type": CONTENT_TYPE})


def _files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        sys.exit(f"{folder} is not a folder. Name a folder of saved pages, or none to use generated pages.")
    pages = (path for path in folder.rglob("*") if path.name.lower().endswith((".html", ".html.gz")))
    return sorted(filter(Path.is_file, pages)) or sys.exit(f"{folder} has no .html or .html.gz file.")


def _spread(paths: Sequence[Path], size: int) -> Sequence[Path]:
    return paths if len(paths) <= size else [paths[step * len(paths) // size] for step in range(size)]


def _read(path: Path) -> bytes:
    """Every contender gets UTF-8, so that none is timed on detecting an encoding."""
    try:
        body = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
    except (OSError, EOFError, zlib.error) as error:
        sys.exit(f"{path} cannot be read: {error}")
    if not body.strip():
        sys.exit(f"{path} is empty. Save the page again, or remove it.")
    return HtmlResponse("https://site.example/", body=body).text.encode() if _is_legacy(body) else body


def _is_legacy(body: bytes) -> bool:
    try:
        body.decode()
    except UnicodeDecodeError:
        return True
    return False
