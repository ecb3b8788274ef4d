"""Reading the lists that users keep in text files: user agents and proxies."""

from pathlib import Path

from scrapy_beans.rules.source import NotText, text_of


def read_text(path: Path) -> str:
    """The text of a file in Unicode. Any other raises `OSError`, with a message that quotes nothing from the file."""
    try:
        return text_of(path.read_bytes())
    except NotText as error:
        raise OSError(f"line {error.line} is not valid {error.encoding}; save the file as UTF-8") from None
