"""How the names in a selector are spelled for Lexbor, on an HTML page and on the shadow of an XML one."""

import re

IDENTIFIER_PART = r"(?:[\w-]|[^\x00-\x7f]|\\[0-9a-fA-F]{1,6}\s?|\\.)"
_ESCAPE = re.compile(r"\\([0-9a-fA-F]{1,6})\s?|\\(.)", re.S)
_UNSAFE = re.compile(r"^[\d-]|[^\w-]", re.A)


def unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: found[2] or chr(min(int(found[1], 16), 0x10FFFF) or 0xFFFD), text)


def escaped(text: str) -> str:
    """Any text as an identifier, or as the inside of a string."""
    return _UNSAFE.sub(lambda found: f"\\{ord(found[0]):06x} " if found[0].isascii() else found[0], text)


def shadow_name(name: str) -> str:
    """An XML name in a form that HTML gives no meaning to, and whose case survives."""
    return f"x-{name.encode().hex()}"


class HtmlNames:
    is_xml = False
    # What every compound selector must also match.
    element = ""
    root = ":root"

    def tag(self, name: str) -> str:
        return escaped(name)

    def attribute(self, name: str) -> str:
        return escaped(name)

    def id_or_class(self, sign: str, name: str) -> str:
        return sign + escaped(name)


class XmlNames(HtmlNames):
    is_xml = True
    element = "[element]"
    root = "[root]"

    def tag(self, name: str) -> str:
        return shadow_name(name)

    def attribute(self, name: str) -> str:
        return shadow_name(name)

    def id_or_class(self, sign: str, name: str) -> str:
        test = f"{shadow_name('id')}=" if sign == "#" else f"{shadow_name('class')}~="
        return f'[{test}"{escaped(name)}"]'
