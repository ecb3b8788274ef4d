"""What `Image` and `File` give with `download=True`."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class StoredFile:
    """A downloaded file: the value of an `Image` or `File` field with `download=True`.

    Args:
        url: The file's URL, as the page gave it.
        path: Where it is kept, inside `FILES_STORE`.
        checksum: The MD5 of its content.

    Example:
        ```python
        from scrapy_beans import Bean, Image, StoredFile


        class Product(Bean):
            photo: StoredFile = Image("img.main", download=True)
        ```
    """

    url: str
    path: str
    checksum: str
