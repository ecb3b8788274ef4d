"""Writing a file so that a reader, or the run after a kill, finds the old content or the new, and never a part."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from uuid import uuid4


def open_private(path: str, flags: int) -> int:
    """An `opener` for `open`, which makes a new file readable by its owner only."""
    return os.open(path, flags, 0o600)


def write_whole(path: Path, content: bytes, *, keep_mode: bool = False, private: bool = False) -> None:
    """A `private` file is readable by its owner only."""
    temporary = path.with_name(f".{uuid4().hex}.part")
    try:
        with open(temporary, "xb", opener=open_private if private else None) as file:
            if keep_mode:
                # Before the content, which may be secret.
                with suppress(FileNotFoundError):
                    shutil.copymode(path, temporary)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except BaseException:
        with suppress(OSError):
            temporary.unlink()
        raise
