"""Starts that were pushed to Redis, in scrapy-redis's format."""

import json
import logging
from typing import Any
from urllib.parse import urlencode, urlsplit

from scrapy import Request, Spider
from scrapy.utils.spider import iterate_spider_output

from scrapy_beans import signals

logger = logging.getLogger(__name__)

CONFINED = "beans_confined"
"""In the meta of a start that must keep to the known hosts, wherever it is redirected.

It lists those that let the start in, since a crawl that begins afresh has forgotten them.
"""


def pushed_requests(spider: Spider, raw: bytes) -> list[Request]:
    """A bad entry is logged whole, and gives none."""
    try:
        own = getattr(spider, "make_request_from_data", None)
        requests: list[Request] = list(iterate_spider_output(own(raw))) if own else [_request(spider, raw)]
        for request in requests:
            if CONFINED in request.meta:
                spider.crawler.signals.send_catch_log(signals.hosts_learned, hosts=request.meta.pop(CONFINED))
            else:
                request.meta["is_start_request"] = True
    except Exception as error:
        spider.crawler.stats.inc_value("beans/starts/bad")
        logger.error("The pushed start %r cannot be used: %s", raw, error, extra={"spider": spider})
        return []
    return requests


def _request(spider: Spider, raw: bytes) -> Request:
    encoding = getattr(spider, "redis_encoding", None) or spider.settings.get("REDIS_ENCODING") or "utf-8"
    text = raw.decode(encoding).strip()
    form: dict[str, Any] = json.loads(text) if text.startswith("{") else {"url": text}
    url, method, meta = form.pop("url", None), form.pop("method", "GET").upper(), form.pop("meta", None)
    if not isinstance(url, str) or urlsplit(url).scheme not in ("http", "https"):
        raise ValueError('it needs an http or https URL, alone or as {"url": ...}.')
    fields = urlencode(form, doseq=True)
    if fields and method == "POST":
        return Request(url, None, method, {"Content-Type": "application/x-www-form-urlencoded"}, fields, meta=meta)
    return Request(urlsplit(url)._replace(query=fields).geturl() if fields else url, None, method, meta=meta)
