"""An lxml copy of a Lexbor tree, for XPath.

It is copied node by node: parsed again, the HTML would give another tree, whose elements could not be mapped back.
"""

import re

from lxml import etree
from selectolax.lexbor import LexborNode

_NOT_XML_TEXT = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_NOT_XML_NAME = re.compile(r"[^\w:.@-]")


class Mirror:
    def __init__(self, root: LexborNode) -> None:
        # Elements of an HTML parser's document may have names that XML forbids, such as `fb:like`.
        top = etree.HTMLParser().makeelement(root.tag or "html", _attributes(root))
        self.copies = {root.mem_id: top}
        self.originals = {top: root}
        pending = [(root, top)]
        while pending:
            parent, parent_copy = pending.pop()
            previous = None
            for node in parent.iter(include_text=True):
                if (text := node.text_content) is not None:
                    if previous is None:
                        parent_copy.text = (parent_copy.text or "") + _legal(text)
                    else:
                        previous.tail = (previous.tail or "") + _legal(text)
                elif node.is_element_node:
                    previous = etree.SubElement(parent_copy, _NOT_XML_NAME.sub("_", node.tag or "_"), _attributes(node))
                    self.copies[node.mem_id] = previous
                    self.originals[previous] = node
                    pending.append((node, previous))
                elif node.is_comment_node:
                    previous = etree.Comment("")
                    previous.text = _legal(node.comment_content or "")
                    parent_copy.append(previous)


def _legal(text: str) -> str:
    return _NOT_XML_TEXT.sub(" ", text)


def _attributes(node: LexborNode) -> dict[str, str]:
    return {_NOT_XML_NAME.sub("_", name): _legal(value or "") for name, value in node.attributes.items()}
