"""Peak memory and time of writing a Parquet or an Excel feed, as its rows grow."""

import datetime as dt
import sys
import tempfile
import time
from decimal import Decimal
from hashlib import sha256

from scrapy.utils.misc import load_object

from benchmarks import rig
from scrapy_beans import Bean, Text
from scrapy_beans.feeds import EXPORTERS

ROWS = {"parquet": (10_000, 500_000, 1_000_000), "xlsx": (10_000, 1_000_000)}


class Product(Bean):
    sku: str = Text(".sku")
    name: str = Text("h1")
    price: Decimal = Text(".price")
    added: dt.date = Text(".added")
    tags: list[str] = Text(".tag")


def product(number: int) -> Product:
    """No two names are alike, so a table of shared strings would grow."""
    return Product(
        sku=f"k{number}",
        name=sha256(b"%d" % number).hexdigest(),
        price=Decimal(number) / 100,
        added=dt.date.fromordinal(738_000 + number % 1000),
        tags=["tea", "green"],
    )


def write(feed_format: str, rows: int) -> tuple[float, float, float]:
    with tempfile.TemporaryFile() as file:
        exporter = load_object(EXPORTERS[feed_format])(file, beans=[Product])
        began = time.process_time()
        exporter.start_exporting()
        for number in range(rows):
            exporter.export_item(product(number))
        exporter.finish_exporting()
        return time.process_time() - began, rig.peak_mb(), file.tell() / 2**20


def main(*names: str) -> None:
    for name in names or ROWS:
        for rows in ROWS[name]:
            seconds, peak, size = rig.start(write, name, rows).result()
            print(
                f"{name:8}{rows:10,} rows   CPU {seconds:6.1f} s   peak {peak:4.0f} MB   file {size:5.1f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
