"""Memory of a rendering crawl, its driver and its browser, by pages served: python benchmarks/browser.py [PAGES]"""

import os
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

from scrapy.crawler import AsyncCrawlerProcess

from scrapy_beans import Bean, BeanSpider, Text

PAGES = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
PAGE = b"<h1></h1><script>big = Array(1e5).fill(1); document.querySelector('h1').append('drawn')</script>"
QUIET = "--disable-background-networking --disable-component-update --disable-sync --no-first-run --disable-quic"
START, READ = time.monotonic(), count(1)


def megabytes(pid):
    """Proportional set size of a process and all below it, on Linux."""
    total = 0
    with suppress(OSError, IndexError):
        total += int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) / 1024
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(map(megabytes, children.read_text().split()))
    return total


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(PAGE)

    def log_message(self, *args):
        pass


class Meter:
    def process_item(self, item):
        if (read := next(READ)) % 25 == 0:
            print(f"{read:5} pages {time.monotonic() - START:5.0f} s {megabytes(os.getpid()):5.0f} MB", flush=True)
        return item


class Drawn(Bean, url="/p/{n}", browser=True):
    title: str = Text("h1")


class Spider(BeanSpider):
    name = "browser"
    beans = (Drawn,)


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    process = AsyncCrawlerProcess(
        {
            "LOG_LEVEL": "WARNING",
            "TELNETCONSOLE_ENABLED": False,
            "REMOTE_CONTROL_ENABLED": False,
            "CONCURRENT_REQUESTS": 4,
            "ITEM_PIPELINES": {Meter: 1},
            "PLAYWRIGHT_LAUNCH_OPTIONS": {"args": QUIET.split()},
        }
    )
    process.crawl(Spider, start_urls=[f"http://127.0.0.1:{server.server_port}/p/{n}" for n in range(PAGES)])
    process.start()
