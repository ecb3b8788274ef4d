"""Reading a `Cookie` header."""


def parse_cookies(header: str, *, strict: bool = False) -> list[tuple[str, str]]:
    """The names and values in order. A name may repeat, as it does for cookies of different paths.

    `strict` is for what a user wrote: a part with no name or no `=` raises a `ValueError` that does not quote it.
    """
    header = header.strip()
    if header.lower().startswith("cookie:"):
        header = header[len("cookie:") :]
    parts = [part.strip().partition("=") for part in header.split(";") if part.strip()]
    if strict and not all(name and sign for name, sign, _ in parts):
        raise ValueError('write a header such as "a=1; b=2"')
    return [(name.strip(), value.strip()) for name, _, value in parts if name]
