"""How a fixture knows a request again."""

import hashlib
import json
import re

from scrapy_beans.extraction import FetchRequest
from scrapy_beans.secrets import REDACTED, SECRET_HEADER, public_url

# The parameters that the digests of a version 1 fixture leave out. They are part of that format, and cannot change.
_VERSION_1_PARAMETER = re.compile(
    r"""([?&;\#]
    (?![\w.-]*(?:page|paging|pagination|next|prev(?:ious)?|continuation|cursor|scroll)[_-]?(?:token|key)(?![\w.-]))
    (?: [\w.-]*(?:password|passwd|secret|signature|credential|sess(?:ion)?[_-]?id|token)
      | (?:[\w.-]*(?:[_.-]|api|access|app|auth|private|secret))?key
      | auth | authorization | jwt | pwd | session | sid | sig
    )=)[^&;?\#]*""",
    re.I | re.X,
)


def digest(request: FetchRequest, version: int) -> str:
    """Tells requests apart without showing their headers or bodies. Credential headers have no part in it."""
    if version == 1:
        url = _VERSION_1_PARAMETER.sub(rf"\1{REDACTED}", re.sub(r"(?<=://)[^/?#]*@", "", request.url))
    else:
        url = public_url(request.url)
    headers = sorted((name.lower(), text) for name, text in request.headers.items() if not SECRET_HEADER.search(name))
    return hashlib.sha256(json.dumps([request.method, url, headers]).encode() + request.body).hexdigest()
