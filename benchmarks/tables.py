"""The time that `Column`, `ByLabel` and `Pairs` take for each cell, as a table grows tenfold."""

import time
from collections.abc import Callable

from scrapy_beans import Bean, ByLabel, Column, Pairs, Text, extract_all


class ByHeader(Bean, each="tr"):
    first: str = Column("c0")
    second: str = Column("c1")
    third: str = Column("c2")


class ByPosition(Bean, each="tbody tr"):
    first: str = Text("td:nth-child(1)")
    second: str = Text("td:nth-child(2)")
    third: str = Text("td:nth-child(3)")


class Labelled(Bean):
    value: str = ByLabel("r7")


class Facts(Bean):
    facts: dict[str, str] = Pairs("table")


def table(width: int, rows: list[str]) -> str:
    header = "".join(f"<th>c{column}" for column in range(width))
    return f"<table><thead><tr>{header}<tbody>{''.join(f'<tr>{row}' for row in rows)}</table>"


def long(cells: int) -> str:
    return table(10, ["<td>tea" * 10] * (cells // 10))


def wide(cells: int) -> str:
    return table(cells // 10, ["<td>tea" * (cells // 10)] * 10)


def merged(cells: int) -> str:
    first = "<td rowspan=0>all<td colspan=1000>wide"
    return table(10, [first] + ["<td colspan=1000>wide" + "<td>tea" * 9] * (cells // 10))


def labelled(cells: int) -> str:
    return f"<table>{''.join(f'<tr><th>r{row}<td>tea' for row in range(cells // 2))}</table>"


CASES: dict[str, tuple[type[Bean], Callable[[int], str]]] = {
    "Three `Column`s, a long table": (ByHeader, long),
    "Three `Text`s by position, the same table": (ByPosition, long),
    "Three `Column`s, a wide table": (ByHeader, wide),
    "Three `Column`s, `rowspan=0` and `colspan=1000`": (ByHeader, merged),
    "`ByLabel`": (Labelled, labelled),
    "`Pairs`": (Facts, labelled),
}
SIZES = (1_000, 10_000, 100_000)


def microseconds_per_cell(bean: type[Bean], page: str, cells: int) -> float:
    seconds = []
    for _ in range(3):
        began = time.process_time()
        items = extract_all(bean, page)
        seconds.append(time.process_time() - began)
        assert items, "the bean read nothing"
    return min(seconds) / cells * 1e6


def main() -> None:
    print(f"| CPU time for each cell | {' | '.join(f'{size:,} cells' for size in SIZES)} |\n|---|{'---|' * len(SIZES)}")
    for name, (bean, make) in CASES.items():
        figures = (f"{microseconds_per_cell(bean, make(size), size):.1f} µs" for size in SIZES)
        print(f"| {name} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
