"""Scrapy's handling of `<meta http-equiv="refresh">`, without its cost on the pages that have none."""

import re

from scrapy import Request
from scrapy.downloadermiddlewares.redirect import MetaRefreshMiddleware
from scrapy.http import Response

# Scrapy reads 4,096 characters, of up to four bytes each.
_SEARCHED_BYTES = 16_384
_ESCAPED_DIRECTIVE = re.compile(rb"http-equiv[^>]{0,200}&#")


class QuickMetaRefreshMiddleware(MetaRefreshMiddleware):
    """The stock one decodes every page whole, which beans do again in their own way."""

    def process_response(self, request: Request, response: Response) -> Request | Response:  # type: ignore[override]
        start = response.body[:_SEARCHED_BYTES].lower()
        # The word would not show in UTF-16, or behind character references.
        if b"refresh" in start or b"\0" in start or _ESCAPED_DIRECTIVE.search(start):
            result: Request | Response = super().process_response(request, response)
            return result
        return response
