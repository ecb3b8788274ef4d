"""Start the demo shop, crawl it into products.jsonl and show the result."""

import json
import os
import subprocess
import sys
from pathlib import Path

from demo_shop import DemoShop

FEED = Path(__file__).resolve().with_name("products.jsonl")

# Keeps the crawl on this machine: no proxy, and no download of the public suffix list.
OFFLINE = {"no_proxy": "127.0.0.1", "TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS": ""}


def main() -> None:
    FEED.unlink(missing_ok=True)
    with DemoShop() as shop:
        command = ["scrapy", "crawl", "shop", "-a", f"shop={shop.url}", "-O", FEED.name, "-L", "WARNING"]
        print("$", *command, flush=True)
        crawl = subprocess.run([sys.executable, "-m", *command], cwd=FEED.parent, env=os.environ | OFFLINE)

    lines = FEED.read_text(encoding="utf-8").splitlines() if FEED.exists() else []
    if crawl.returncode or not lines:
        sys.exit(f"The crawl failed: exit status {crawl.returncode}, {len(lines)} items. Its log is above.")

    items = sorted(map(json.loads, lines), key=lambda item: item.get("rank", sys.maxsize))
    for item in items:
        print(f"  {item['sku']:<12}{item['title']:<26}{item['price']:>7}")
    print(f"{len(items)} items from {len(shop.requested)} requests are in {os.path.relpath(FEED)}. One in full:")
    print(json.dumps(items[0], ensure_ascii=False))


if __name__ == "__main__":
    main()
