"""Where a spider's files are kept between runs."""

from pathlib import Path

from scrapy.exceptions import NotConfigured
from scrapy.utils.project import data_path


def data_folder(name: str) -> Path:
    """`beans/NAME` in the project's data folder, or in `./.scrapy` if there is none. `name` must be a safe one."""
    path = Path("beans", name)
    try:
        return Path(data_path(path))
    except (NotConfigured, OSError):
        return ".scrapy" / path
