"""The `sinks` of a rule file.

Database clients can load plugins and run commands, so a rule file may give only the options that do neither.
"""

import re
from typing import Any
from urllib.parse import unquote_plus

from scrapy_beans.beans.options import suggest
from scrapy_beans.rules import scalars
from scrapy_beans.rules.forms import (
    BOOLEAN,
    DATA,
    INTEGER,
    NUMBER,
    REGISTERED,
    TEXT,
    RuleContext,
    Syntax,
    any_of,
    by_name,
    optional,
    record,
    several,
)
from scrapy_beans.rules.nodes import Fault, MappingNode, Node, SequenceNode, is_null, table

_ELSEWHERE = "For anything else, use the project's BEANS_SINKS."
_POSTGRESQL = "host port user password sslmode sslrootcert sslcert sslkey connect_timeout application_name"
_MYSQL = "charset unix_socket connect_timeout ssl_ca ssl_cert ssl_key ssl_verify_cert ssl_verify_identity"
_MONGODB = (
    "authsource replicaset tls ssl tlscafile tlscertificatekeyfile w journal retrywrites appname directconnection "
    "connecttimeoutms sockettimeoutms serverselectiontimeoutms"
)
_REDIS = "db socket_timeout socket_connect_timeout ssl_cert_reqs ssl_ca_certs ssl_certfile ssl_keyfile"
# Each scheme, with the parameters that its URL may have. Those of an HTTP URL are only for the server.
SCHEMES: dict[str, str | None] = {
    "sqlite": "timeout",
    **dict.fromkeys(("postgresql", "postgres"), _POSTGRESQL),
    **dict.fromkeys(("mysql", "mariadb"), _MYSQL),
    **dict.fromkeys(("mongodb", "mongodb+srv"), _MONGODB),
    **dict.fromkeys(("elasticsearch", "elasticsearch+https", "kafka"), ""),
    **dict.fromkeys(("redis", "rediss"), _REDIS),
    **dict.fromkeys(("http", "https"), None),
}
_KAFKA = (
    "client.id compression.type compression.codec compression.level linger.ms batch.size batch.num.messages "
    "message.max.bytes message.timeout.ms request.timeout.ms partitioner security.protocol sasl.mechanism "
    "sasl.mechanisms sasl.username sasl.password ssl.ca.location ssl.certificate.location ssl.key.location "
    "ssl.key.password"
)
# Under a name such as x.pth, scraped text in a database file would be run by Python itself.
_DATABASE_FILE = re.compile(r"sqlite:///[^?\0]*\.(?:db|sqlite3?)(?:\?.*)?", re.S)


def _client(node: Node, context: RuleContext) -> Any:
    given = table(node)
    for name in given.entries:
        if name not in _KAFKA.split():
            advice = f"{suggest(name, _KAFKA.split())} {_ELSEWHERE}"
            raise Fault(given.lines[name], f"a rule file cannot set the Kafka property {name!r}. {advice}")
    return by_name(TEXT).read(node, context)


OPTIONS = {
    "sink": REGISTERED,
    "client": Syntax(_client, record("", dict.fromkeys(_KAFKA.split(), TEXT)).schema),
    "outage_limit": optional(NUMBER),
    **dict.fromkeys(("check", "delete_gone", "merge"), BOOLEAN),
    **dict.fromkeys(("beans", "children"), several(TEXT)),
    **dict.fromkeys(("names", "headers"), by_name(TEXT)),
    **dict.fromkeys(("batch_size", "max_bytes"), INTEGER),
    **dict.fromkeys(("batch_delay", "timeout"), NUMBER),
    **dict.fromkeys(("api_key", "ca_certs", "items_key", "spider"), TEXT),
}
COMMON: dict[str, Any] = {
    "sink": None,
    "beans": None,
    "names": {},
    "batch_size": 500,
    "batch_delay": 0.5,
    "outage_limit": None,
    "delete_gone": False,
}
"""The options that every sink takes, with their defaults. `BEANS_SINKS` has the same ones."""


def _sinks(node: Node, context: RuleContext) -> dict[str, dict[str, Any]]:
    entries = MappingNode(node.line)
    for each in node.items if isinstance(node, SequenceNode) else [node]:
        if isinstance(each, MappingNode):
            for url, options in each.entries.items():
                entries.add(url, each.lines[url], options)
        else:
            entries.add(scalars.text(each), each.line, MappingNode(each.line))
    sinks = {url: {} if is_null(given) else _options(table(given), context) for url, given in entries.entries.items()}
    for url, chosen in sinks.items():
        _check_url(url, entries.lines[url], registered="sink" in chosen)
    return sinks


def _options(given: MappingNode, context: RuleContext) -> dict[str, Any]:
    forms = OPTIONS
    if "sink" in given.entries:
        sink = context.registered(given.entries["sink"])
        if not isinstance(sink, type) or not hasattr(sink, "options"):
            raise Fault(given.lines["sink"], "`sink` must name a subclass of Sink.")
        # It may be built on the Kafka sink.
        forms = {name: OPTIONS[name] if name in (*COMMON, "client") else DATA for name in (*COMMON, *sink.options)}
    options: dict[str, Any] = record("a sink", forms).read(given, context)
    return options


def _check_url(url: str, line: int, *, registered: bool) -> None:
    """No error quotes the URL, which may hold a password."""
    scheme = found[1] if (found := re.match(r"([\w+.-]+)://", url)) else ""
    if registered and scheme and scheme.partition("+")[0] not in SCHEMES:
        return
    if scheme not in SCHEMES:
        advice = f"{suggest(scheme, list(SCHEMES))} {_ELSEWHERE}"
        raise Fault(line, f"a sink's URL in a rule file cannot have the scheme {scheme!r}. {advice}")
    if scheme == "sqlite" and not _DATABASE_FILE.fullmatch(url):
        raise Fault(line, "write a SQLite URL as sqlite:///items.db, ending in .db, .sqlite or .sqlite3.")
    if (allowed := SCHEMES[scheme]) is not None:
        for pair in filter(None, re.split("[?&;]", url.partition("?")[2])):
            if unquote_plus(pair.partition("=")[0]).lower() not in allowed.split():
                takes = f"only the parameters {allowed.replace(' ', ', ')}" if allowed else "no parameters"
                raise Fault(line, f"in a rule file, a {scheme} URL takes {takes}. {_ELSEWHERE}")


_OWN_SINK = {"type": "object", "required": ["sink"], "properties": {"sink": REGISTERED.schema}}
_BY_URL = {"type": "object", "additionalProperties": any_of(optional(record("", OPTIONS)).schema, _OWN_SINK)}
SINKS = Syntax(_sinks, several(Syntax(_sinks, any_of({"type": "string"}, _BY_URL))).schema)
