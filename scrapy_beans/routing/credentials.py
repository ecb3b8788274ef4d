"""Recognising the credentials in a URL."""

import re

_PAGING = r"[\w.-]*(?:page|paging|pagination|next|prev(?:ious)?|continuation|cursor|scroll)[_-]?(?:token|key)(?![\w.-])"
_SECRET = rf"""(?!{_PAGING})(?:
    [\w.-]*(?:password|passwd|secret|signature|credential|sess(?:ion)?[_-]?id|token)
    | (?:[\w.-]*(?:[_.-]|api|access|app|auth|private|secret))?key
    | auth | authorization | jwt | pwd | session | sid | sig
)"""
SECRET_NAME = re.compile(_SECRET, re.I | re.X)
SECRET_PARAMETER = re.compile(rf"([?&;\#]{_SECRET}=)[^&;?\#]*", re.I | re.X)
# In a sentence or a selector, a URL also ends at a space, a quote or closing punctuation.
_IN_TEXT = re.compile(rf"""([?&;\#]{_SECRET}=)[^&;\#\s"']*[^&;\#\s"')\].,:]""", re.I | re.X)
_PASSWORD = re.compile(r"(://[^/\s:@]*):[^/\s]*@")


def hide_credentials(text: str) -> str:
    """The text, with stars for the passwords and secret parameters of any URL in it."""
    return _IN_TEXT.sub(r"\1***", hide_passwords(text))


def hide_passwords(text: str) -> str:
    return _PASSWORD.sub(r"\1:***@", text)
