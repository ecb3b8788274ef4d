"""Which sink each kind of URL is for. A sink's module is imported only when it is used."""

from scrapy.utils.misc import load_object

from scrapy_beans.errors import SettingsError
from scrapy_beans.extras import needing
from scrapy_beans.sinks.sink import Sink

# The class, the extra that it needs, and its schemes. A scheme may go on with "+" and a driver or a transport.
SINKS = [
    ("sql.SqlSink", "sql", ["sqlite"]),
    ("sql.SqlSink", "postgresql", ["postgresql", "postgres"]),
    ("sql.SqlSink", "mysql", ["mysql", "mariadb"]),
    ("mongodb.MongoSink", "mongodb", ["mongodb"]),
    ("elasticsearch.ElasticsearchSink", "elasticsearch", ["elasticsearch"]),
    ("kafka.KafkaSink", "kafka", ["kafka"]),
    ("http.HttpSink", "http", ["http", "https"]),
    ("redis.RedisSink", "redis", ["redis", "rediss"]),
]


def sink_for(safe_url: str) -> type[Sink]:
    scheme, slashes, _ = safe_url.partition("://")
    for path, extra, schemes in SINKS:
        if slashes and scheme.partition("+")[0] in schemes:
            with needing(extra, f"The sink {safe_url}"):
                sink: type[Sink] = load_object(f"{__package__}.{path}")
            return sink
    known = ", ".join(f"{scheme}://" for *_, schemes in SINKS for scheme in schemes)
    raise SettingsError(
        f"BEANS_SINKS: no sink takes {safe_url!r}. Begin it with one of {known}, or name your own class in the "
        'option "sink". Files and S3 belong in FEEDS.'
    )
