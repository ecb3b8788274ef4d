"""The one rule for where a secret may be sent: to its own origin, and never from https down to http."""

from urllib.parse import urlsplit

# Any other header may be a credential: sites call theirs X-Api-Key, X-Token, Sign, and much else.
_PUBLIC = {"cache-control", "content-type", "dnt", "origin", "pragma", "referer", "user-agent", "x-requested-with"}


def is_private(header: str) -> bool:
    name = header.lower()
    return name not in _PUBLIC and not name.startswith(("accept", "sec-ch-", "sec-fetch-"))


def may_receive(home: str, url: str) -> bool:
    """Whether `url` may be sent a secret that was written for `home`.

    It must have the same scheme, host and port. It may add or drop `www.`, and move from http to the host's https.
    """
    try:
        (old_scheme, old_host, old_port), (scheme, host, port) = _origin(home), _origin(url)
    except ValueError:
        return False
    return host == old_host and ((scheme, port) == (old_scheme, old_port) or (old_scheme, scheme) == ("http", "https"))


def is_downgrade(home: str, url: str) -> bool:
    """Whether going from `home`, which may be a URL template, to `url` drops from https to http."""
    return home.lower().startswith("https:") and not url.lower().startswith("https:")


def origin_of(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def _origin(url: str) -> tuple[str, str, int | None]:
    parts = urlsplit(url)
    port = None if parts.port == {"http": 80, "https": 443}.get(parts.scheme) else parts.port
    return parts.scheme, (parts.hostname or "").removeprefix("www."), port
