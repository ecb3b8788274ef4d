"""Reading a template's text."""

import re
from collections.abc import Callable

from scrapy_beans.errors import DeclarationError
from scrapy_beans.routing.address import (
    WEB_SCHEMES,
    decode_host,
    decode_path,
    decode_port,
    decode_query,
    split_url,
    view_of,
    without_session_id,
)
from scrapy_beans.routing.template import (
    CatchAll,
    Parameter,
    PartPattern,
    PartsTemplate,
    Piece,
    RegexTemplate,
    UrlTemplate,
)

# Escapes and character classes are whole tokens, so that the braces in them are not counted.
_REGEX_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^]\\])*\]|.", re.DOTALL)
_PLACEHOLDER = re.compile(r"\{(\d+)\}")
_LEADING_FLAGS = re.compile(r"\(\?([aimsux]+)\)")


def compile_template(url: str | re.Pattern[str]) -> UrlTemplate:
    """Raises a DeclarationError that quotes the template."""
    if isinstance(url, re.Pattern) and isinstance(url.pattern, str):
        return RegexTemplate(url)
    if not isinstance(url, str):
        raise DeclarationError(f'{url!r} is not a URL template. Pass text, a regex compiled from text, or "*".')
    if url == "*":
        return CatchAll()
    try:
        return _parse(url)
    except re.error as error:
        raise DeclarationError(f'URL template "{url}" has a bad regex: {error.msg}.') from None
    except (OverflowError, RecursionError):
        raise DeclarationError(f'URL template "{url}" has a regex that is too large. Simplify it.') from None
    except ValueError as error:
        raise DeclarationError(f'URL template "{url}" {error}.') from None


def _parse(source: str) -> PartsTemplate:
    outline, parameters = _lift_parameters(source.strip())

    def pieces(text: str, decode: Callable[[str], str]) -> list[Piece]:
        parts = _PLACEHOLDER.split(text)
        return [parameters[int(part)] if index % 2 else decode(part) for index, part in enumerate(parts)]

    def patterns(path: str, query: str) -> tuple[PartPattern, list[tuple[str, PartPattern]]]:
        pairs = [pair.partition("=") for pair in query.split("&") if pair]
        if any("{" in name for name, _, _ in pairs):
            raise ValueError("has a parameter in a query name. Write ?name={value}")
        values = [(decode_query(name), PartPattern(pieces(value, decode_query))) for name, _, value in pairs]
        return PartPattern(pieces(path.removesuffix("/"), decode_path), "/"), values

    bare = without_session_id(outline)
    reads_session_id = len(_PLACEHOLDER.findall(bare)) < len(parameters)
    scheme, authority, path, query = split_url(outline if reads_session_id else bare)
    if not (scheme.lower() in WEB_SCHEMES and authority) and not outline.startswith("/"):
        raise ValueError('must start with "https://host", "http://host" or "/"')

    origin = None
    if authority:
        host, port = re.split(r":(?![^\[]*\])|$", authority.rpartition("@")[2], maxsplit=1)
        if not host or not re.fullmatch(r"[0-9]*", _PLACEHOLDER.sub("", port)):
            raise ValueError("has a bad host or port. Write them as in shop.example:8080")
        if "*" in host:
            raise ValueError("has * in its host. Use a parameter, as in {sub}.shop.example")
        delimiter = "" if _PLACEHOLDER.fullmatch(host) else "."
        origin = (
            PartPattern(pieces(host.removesuffix("."), decode_host), delimiter, ignore_case=True),
            PartPattern(pieces(decode_port(port), str)),
        )

    view = None
    if "#/" in outline or "#!" in outline:
        view_path, _, view_query = view_of(outline).partition("?")
        view = PartsTemplate(source, None, *patterns(view_path, view_query))
    template = PartsTemplate(source, origin, *patterns(path, query), reads_session_id=reads_session_id, view=view)
    for name, _ in parameters:
        if name not in template.names:
            raise ValueError(
                f"has {{{name}}} where routing does not look. Put it in the host, path or query, or after #/ or #!"
            )
    return template


def _lift_parameters(source: str) -> tuple[str, list[Parameter]]:
    """Swap each parameter for {0}, {1} and so on, so that a regex's / ? # & are not taken for the URL's."""
    outline = ""
    parameters: list[Parameter] = []
    while True:
        literal, brace, rest = source.partition("{")
        if "}" in literal:
            raise ValueError("has a } with no {. Write a literal brace as %7D")
        if not brace:
            return outline + literal, parameters
        body = _until_closing_brace(rest)
        parameter = _read_parameter(body)
        if any(parameter.name == earlier.name for earlier in parameters):
            raise ValueError(f"has {{{parameter.name}}} twice. Give each parameter its own name")
        if parameters and not (literal or parameter.regex or parameters[-1].regex):
            raise ValueError(f"has nothing to show where {{{parameter.name}}} starts. Add text before it, or a regex")
        outline += f"{literal}{{{len(parameters)}}}"
        parameters.append(parameter)
        source = rest[len(body) + 1 :]


def _until_closing_brace(text: str) -> str:
    depth = 1
    for token in _REGEX_TOKEN.finditer(text):
        depth += (token[0] == "{") - (token[0] == "}")
        if depth == 0:
            return text[: token.start()]
    raise ValueError("has a { with no }. Write a literal brace as %7B")


def _read_parameter(body: str) -> Parameter:
    name, colon, regex = body.partition(":")
    if not name.isidentifier() or (colon and not regex):
        raise ValueError(f"has {{{body}}}, which is not a parameter. Write {{name}} or {{name:regex}}")
    if not regex:
        return Parameter(name, "")
    re.compile(regex)
    # The regex becomes a part of a larger one, where anchors, global flags and group numbers mean other things.
    flags = _LEADING_FLAGS.match(regex)
    tokens = _REGEX_TOKEN.findall(regex, flags.end() if flags else 0)
    if any(re.fullmatch(r"\\[1-9]", token) for token in tokens):
        raise ValueError(f"refers to a group by number in {{{name}}}. Use (?P<name>...) and (?P=name)")
    regex = "".join(token for token in tokens if token not in ("^", "$", r"\A", r"\Z"))
    return Parameter(name, f"(?{flags[1] if flags else ''}:{regex})")
