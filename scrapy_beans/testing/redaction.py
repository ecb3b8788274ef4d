"""Keeping credentials out of a fixture."""

import hashlib
import json
import re

from scrapy_beans.extraction import FetchRequest

_SECRET = r"""(?:
    [\w.-]*(?:api[_-]?key|password|passwd|secret|signature|credential|sess(?:ion)?[_-]?id)
    | (?:[\w.-]*(?:access|auth|refresh|security|session|api|[cx]srf)[_-]?)?token
    | auth | authorization | jwt | pwd | session | sid | sig
)"""
_SECRET_NAME = re.compile(_SECRET, re.I | re.X)
_SECRET_PARAMETER = re.compile(rf"([?&;\#]{_SECRET}=)[^&;?\#]*", re.I | re.X)
_SECRET_HEADER = re.compile("auth|cookie|token|key|secret|session|sign|pass", re.I)
_USERINFO = re.compile(r"(?<=://)[^/?#]*@")
REDACTED = "REDACTED"


def public_url(url: str) -> str:
    return _SECRET_PARAMETER.sub(rf"\1{REDACTED}", _USERINFO.sub("", url))


def public_value(name: str, value: str) -> str:
    return REDACTED if _SECRET_NAME.fullmatch(name) else public_url(value)


def digest(request: FetchRequest) -> str:
    """Tells requests apart without showing their headers or bodies. Credential headers have no part in it."""
    headers = sorted((name.lower(), text) for name, text in request.headers.items() if not _SECRET_HEADER.search(name))
    head = json.dumps([request.method, public_url(request.url), headers])
    return hashlib.sha256(head.encode() + request.body).hexdigest()
