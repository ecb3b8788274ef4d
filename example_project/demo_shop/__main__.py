"""`python -m demo_shop` keeps the shop open until Ctrl-C."""

import argparse
import contextlib

from demo_shop import DemoShop

parser = argparse.ArgumentParser(prog="python -m demo_shop", description="Serve the demo shop on 127.0.0.1.")
parser.add_argument("--port", type=int, default=8765, help="0 picks a free one (default: %(default)s)")
parser.add_argument("--redesigned", action="store_true", help="show the products in other markup, to try a repair")
parser.add_argument("--tomorrow", action="store_true", help="one price has changed, one tea is new and one is gone")
options = parser.parse_args()

try:
    shop = DemoShop(options.port, redesigned=options.redesigned, tomorrow=options.tomorrow)
except (OSError, OverflowError) as error:
    parser.error(f"cannot listen on port {options.port}: {error}. Choose another with --port.")

print(f"The shop is at {shop.url}/c/tea. Ctrl-C closes it.", flush=True)
with contextlib.suppress(KeyboardInterrupt):
    shop.serve_forever()
