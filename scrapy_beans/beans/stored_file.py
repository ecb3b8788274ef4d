"""What `Image` and `File` give with `download=True`."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class StoredFile:
    """A file's `url` as the page gave it, its `path` inside `FILES_STORE`, and the MD5 `checksum` of its content."""

    url: str
    path: str
    checksum: str
