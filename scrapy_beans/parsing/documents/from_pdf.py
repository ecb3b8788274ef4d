"""PDF to HTML, with pdfplumber. A PDF only places letters, so its structure is inferred from their layout."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from io import BytesIO
from itertools import groupby
from typing import Any

import pdfplumber
from pdfminer.layout import LAParams, LTChar, LTContainer, LTTextBox, LTTextLine
from pdfminer.pdfdocument import PDFEncryptionError
from pdfplumber.utils.exceptions import PdfminerException

_HEADING_RATIO = 1.15
Box = tuple[float, float, float, float]


@dataclass
class Block:
    """A paragraph or heading in letters of one `size`, or a table, which has none."""

    html: str
    top: float
    size: int = 0
    letters: int = 0


def convert(body: bytes) -> tuple[str, str]:
    """The title and the body, as HTML."""
    # pdfminer would read what there is of a file that is cut short, and say nothing.
    if b"%%EOF" not in body.rstrip(b"\0")[-2048:]:
        raise ValueError("it is damaged or cut short")
    try:
        with pdfplumber.open(BytesIO(body), laparams=vars(LAParams(all_texts=True))) as pdf:
            title = pdf.metadata.get("Title")
            pages = [_blocks(page) for page in pdf.pages]
    except PdfminerException as error:
        if isinstance(error.args[0], PDFEncryptionError):
            raise ValueError("it is encrypted") from None
        raise
    if not any(pages):
        raise ValueError("it has no text, as is so with a scan")
    return escape(title) if isinstance(title, str) else "", "".join(_sections(pages))


def _sections(pages: list[list[Block]]) -> Iterator[str]:
    sizes: Counter[int] = Counter()
    for blocks in pages:
        for block in blocks:
            sizes[block.size] += block.letters
    usual = sizes.most_common(1)[0][0]
    larger = sorted((size for size in sizes if size > usual * _HEADING_RATIO), reverse=True)
    tags = {0: "table"} | {size: f"h{min(level, 6)}" for level, size in enumerate(larger, 1)}
    for number, blocks in enumerate(pages, 1):
        yield f'<section class="page" data-page="{number}">\n'
        for block in blocks:
            tag = tags.get(block.size, "p")
            yield f"<{tag}>{block.html}</{tag}>\n"
        yield "</section>\n"


def _blocks(page: Any) -> list[Block]:
    # A lone frame around some text is not a table.
    tables = [table for table in page.find_tables() if len(table.cells) > 1]
    blocks = [block for box in _text_boxes(page.layout) for block in _paragraphs(box, page, tables)]
    for table in tables:
        top = table.bbox[1]
        place = next((index for index, block in enumerate(blocks) if block.top > top), len(blocks))
        blocks.insert(place, Block("".join(_rows(table, page)), top))
    page.close()
    return blocks


def _text_boxes(container: Any) -> Iterator[Any]:
    for child in container:
        if isinstance(child, LTTextBox):
            yield child
        elif isinstance(child, LTContainer) and not isinstance(child, LTTextLine):
            yield from _text_boxes(child)


def _paragraphs(box: Any, page: Any, tables: list[Any]) -> Iterator[Block]:
    cells = [cell for table in tables for cell in table.cells]
    links = [(_box(link), link["uri"]) for link in page.hyperlinks]
    lines = [line for line in box if not any(_within(_centre(line, page), cell) for cell in cells)]
    for size, alike in groupby(lines, _size):
        group = list(alike)
        letters = [letter for line in group for letter in line]
        if html := "".join(_linked(letters, page, links)).strip():
            yield Block(html, _centre(group[0], page)[1], size, len(letters))


def _linked(letters: list[Any], page: Any, links: list[tuple[Box, str]]) -> Iterator[str]:
    targets: list[str | None] = []
    for letter in letters:
        if isinstance(letter, LTChar):
            targets.append(next((url for box, url in links if _within(_centre(letter, page), box)), None))
        else:
            # A space that the layout implies has no place of its own.
            targets.append(targets[-1] if targets else None)
    for url, run in groupby(zip(targets, letters, strict=True), lambda pair: pair[0]):
        yield _anchor("".join(letter.get_text() for _, letter in run), url)


def _rows(table: Any, page: Any) -> Iterator[str]:
    links = [(((link["x0"] + link["x1"]) / 2, (link["top"] + link["bottom"]) / 2), link) for link in page.hyperlinks]
    for row, texts in zip(table.rows, table.extract(), strict=True):
        yield "<tr>"
        for cell, text in zip(row.cells, texts, strict=True):
            url = next((link["uri"] for centre, link in links if cell and _within(centre, cell)), None)
            yield f"<td>{_anchor(text or '', url)}</td>"
        yield "</tr>"


def _anchor(text: str, url: str | None) -> str:
    return f'<a href="{escape(url)}">{escape(text)}</a>' if url else escape(text)


def _size(line: Any) -> int:
    sizes = Counter(round(letter.size) for letter in line if isinstance(letter, LTChar))
    return max(1, sizes.most_common(1)[0][0]) if sizes else 1


def _centre(item: Any, page: Any) -> tuple[float, float]:
    """From pdfminer's coordinates, which go up, to pdfplumber's, which go down."""
    left, top = page.mediabox[:2]
    return left + (item.x0 + item.x1) / 2, top + page.height - (item.y0 + item.y1) / 2


def _box(link: dict[str, Any]) -> Box:
    return link["x0"], link["top"], link["x1"], link["bottom"]


def _within(point: tuple[float, float], box: Box) -> bool:
    return box[0] <= point[0] <= box[2] and box[1] <= point[1] <= box[3]
