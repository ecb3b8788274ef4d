"""From a file's bytes to its tree."""

import codecs

from scrapy_beans.rules.faults import Fault
from scrapy_beans.rules.json_nodes import json_tree
from scrapy_beans.rules.nodes import Node
from scrapy_beans.rules.yaml_nodes import yaml_tree

MAX_BYTES = 2 * 1024 * 1024
# UTF-32 first, since its little-endian mark begins with that of UTF-16.
_WIDE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")


def tree_of(source: bytes, filename: str) -> Node:
    if len(source) > MAX_BYTES:
        raise Fault(1, f"the file is over {MAX_BYTES >> 20} MiB. Put a long list of starts in a start_file.")
    text = text_of(source)
    if not text.strip():
        raise Fault(1, "the file is empty. Begin it with `beans:`.")
    return json_tree(text) if filename.lower().endswith(".json") else yaml_tree(text)


def text_of(source: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with no byte-order mark and only `\\n` between lines."""
    codec = next((codec for codec in _WIDE if _begins_as(source, codec)), "utf-8")
    try:
        text = source.decode(codec)
    except UnicodeDecodeError as error:
        line = source[: error.start].decode(codec).count("\n") + 1
        raise Fault(line, f"this is not {codec.upper()} text. Save the file as UTF-8.") from None
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def _begins_as(source: bytes, codec: str) -> bool:
    """With a mark, or with an ASCII character, whose zero bytes give the codec away."""
    first = codecs.decode(source[: len("a".encode(codec))], codec, "replace")
    return first == "\ufeff" or "\0" < first < "\x80"
