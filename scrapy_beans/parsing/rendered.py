"""The body of a page that a browser has rendered."""

from collections.abc import Mapping, Sequence
from typing import Any


class Rendered(bytes):
    """The markup as UTF-8, with what else the browser saw. As the body, it outlives `response.replace`."""

    variables: Mapping[str, Any]
    """Each `JsVar` name in the live page: JSON data, None or a `ReadError`."""
    later: Sequence[tuple[str, "Rendered"]] = ()
    """The URL and body of each further page of a pager."""

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        """The browser has decoded the page already, so a charset declared for its source no longer applies."""
        return super().decode()
