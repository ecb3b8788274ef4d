"""The program that runs scripts. Run by path, it finds `sandbox` beside it without importing Scrapy."""

import importlib
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parent))
    importlib.import_module("sandbox.serving").serve()
