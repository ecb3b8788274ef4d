"""Peak memory and time of turning a whole start file into requests: a million lines against a thousand."""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks import rig
from scrapy_beans.starts import StartFile

FORMS = {
    "txt": ("", "https://shop.example/p/%d\n"),
    "csv": ("name,url\n", "Tea,https://shop.example/p/%d\n"),
    "jsonl": ("", '{"url": "https://shop.example/p/%d"}\n'),
}


def read(path: Path) -> tuple[int, float, float]:
    began = time.process_time()
    count = sum(1 for _ in StartFile(path).requests(sys.exit))
    return count, time.process_time() - began, rig.peak_mb()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for suffix in sys.argv[1:] or FORMS:
            header, row = FORMS[suffix]
            for lines in (1_000, 1_000_000):
                path = Path(folder, f"starts.{suffix}")
                with path.open("w") as file:
                    file.write(header)
                    file.writelines(row % n for n in range(lines))
                count, seconds, peak = rig.start(read, path).result()
                print(f"{suffix:6}{count:10,} requests   CPU {seconds:6.2f} s   peak {peak:4.0f} MB", flush=True)
