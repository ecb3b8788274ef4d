"""Keeping credentials out of a fixture."""

import hashlib
import json
import re

from scrapy_beans.extraction import FetchRequest
from scrapy_beans.routing.credentials import SECRET_NAME, SECRET_PARAMETER

_SECRET_HEADER = re.compile("auth|cookie|token|key|secret|session|sign|pass", re.I)
_USERINFO = re.compile(r"(?<=://)[^/?#]*@")
REDACTED = "REDACTED"


def public_url(url: str) -> str:
    return SECRET_PARAMETER.sub(rf"\1{REDACTED}", _USERINFO.sub("", url))


def public_value(name: str, value: str) -> str:
    return REDACTED if SECRET_NAME.fullmatch(name) else public_url(value)


def digest(request: FetchRequest) -> str:
    """Tells requests apart without showing their headers or bodies. Credential headers have no part in it."""
    headers = sorted((name.lower(), text) for name, text in request.headers.items() if not _SECRET_HEADER.search(name))
    head = json.dumps([request.method, public_url(request.url), headers])
    return hashlib.sha256(head.encode() + request.body).hexdigest()
