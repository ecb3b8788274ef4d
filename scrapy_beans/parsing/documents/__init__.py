"""PDF and DOCX documents, converted to HTML in a separate process whose time and memory are limited."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scrapy_beans.errors import ReadError
from scrapy_beans.parsing.limits import MAX_PAGE_BYTES

_PDF = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,64}%PDF-\d")
_ZIP, _OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_MARKUP_OR_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*[<\[{]")
_MEDIA_TYPES = {
    "application/pdf": "pdf",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": "docx",
}


def format_of(body: bytes, content_type: str, url: str) -> str | None:
    """`"pdf"`, `"docx"` or None. Labels count only when the content is nothing known, as when it is damaged."""
    if _PDF.match(body):
        return "pdf"
    if body.startswith(_ZIP) and b"word/" in body:
        return "docx"
    if body.startswith(_OLE) and "EncryptedPackage".encode("utf-16-le") in body:
        return "docx"
    if _MARKUP_OR_JSON.match(body):
        return None
    media_type = content_type.partition(";")[0].strip().lower()
    extension = url.partition("?")[0].rpartition(".")[2].lower()
    named = extension in _MEDIA_TYPES.values() and not media_type.startswith("text/")
    return _MEDIA_TYPES.get(media_type, extension if named else None)


MAX_SECONDS = 60
MAX_MEMORY_BYTES = 2 << 30

# Threads of their own, so that waiting documents do not fill the loop's default pool.
THREADS = ThreadPoolExecutor(2, thread_name_prefix="beans-document")

_WORKER = str(Path(__file__).with_name("worker.py"))


def to_html(body: bytes, kind: str) -> str:
    """Blocks until it is done, or raises `ReadError`."""
    name = f"the {kind.upper()} document"
    if len(body) > MAX_PAGE_BYTES:
        raise ReadError(
            f"{name} has {len(body):,} bytes, over the limit of {MAX_PAGE_BYTES >> 20} MiB",
            "Keep it with File(download=True) instead.",
        )
    command = [sys.executable, "-P", _WORKER, kind, str(MAX_MEMORY_BYTES), str(MAX_SECONDS)]
    try:
        # In a session of its own, it outlives the Ctrl-C that asks a crawl to finish its pages.
        done = subprocess.run(
            command, input=body, capture_output=True, timeout=MAX_SECONDS, check=False, start_new_session=True
        )
    except subprocess.TimeoutExpired:
        raise ReadError(f"{name} was not converted within {MAX_SECONDS} seconds") from None
    except OSError as error:
        raise ReadError(f"the process that converts {name} did not start ({error})") from None
    answer = done.stdout.decode(errors="replace")
    if done.returncode:
        raise ReadError(f"{name} cannot be read: {answer[:300] or f'its converter ended with {done.returncode}'}")
    if len(done.stdout) > MAX_PAGE_BYTES:
        raise ReadError(f"{name} gives over {MAX_PAGE_BYTES >> 20} MiB of HTML")
    return answer
