"""Scrapy's handling of `<meta http-equiv="refresh">`, without its cost on the pages that have none."""

import re

from scrapy import Request
from scrapy.downloadermiddlewares.redirect import MetaRefreshMiddleware
from scrapy.http import Response

# Scrapy reads 4,096 characters, of up to four bytes each.
_SEARCHED_BYTES = 16_384
# The word may be spelled with character references.
_DIRECTIVE = re.compile(rb"http-equiv[^>]*?(?:refresh|&#)")


class QuickMetaRefreshMiddleware(MetaRefreshMiddleware):
    """The stock one decodes every page whole, which beans do again in their own way."""

    def process_response(self, request: Request, response: Response) -> Request | Response:  # type: ignore[override]
        start = response.body[:_SEARCHED_BYTES].lower()
        # The words would not show in UTF-16.
        if b"\0" in start or _DIRECTIVE.search(start):
            result: Request | Response = super().process_response(request, response)
            return result
        return response
