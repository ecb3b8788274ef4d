"""From a file's bytes to its tree."""

import json

from scrapy_beans.rules.faults import Fault
from scrapy_beans.rules.json_nodes import json_tree
from scrapy_beans.rules.nodes import Node
from scrapy_beans.rules.yaml_nodes import yaml_tree

MAX_BYTES = 2 * 1024 * 1024


class NotText(Fault):
    """It quotes nothing from the file, which may hold passwords."""

    def __init__(self, error: UnicodeDecodeError) -> None:
        self.encoding = error.encoding.upper()
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        super().__init__(line, f"this is not {self.encoding} text. Save the file as UTF-8.")


def tree_of(source: bytes, filename: str) -> Node:
    if len(source) > MAX_BYTES:
        raise Fault(1, f"the file is over {MAX_BYTES >> 20} MiB. Put a long list of starts in a start_file.")
    text = text_of(source).lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")
    if not text.strip():
        raise Fault(1, "the file is empty. Begin it with `beans:`.")
    return json_tree(text) if filename.lower().endswith(".json") else yaml_tree(text)


def text_of(source: bytes) -> str:
    """The text of a user's file in UTF-8, UTF-16 or UTF-32."""
    try:
        return source.decode(json.detect_encoding(source))
    except UnicodeDecodeError as error:
        raise NotText(error) from None
