"""The `Referer` that a bean spider sends by default."""

from functools import lru_cache

from scrapy.spidermiddlewares.referer import StrictOriginWhenCrossOriginPolicy

_strip_url = lru_cache(maxsize=16)(StrictOriginWhenCrossOriginPolicy().strip_url)


class StrictReferrerPolicy(StrictOriginWhenCrossOriginPolicy):
    """The stock one takes the page's URL apart again, twice, for each of its links."""

    def strip_url(self, url: str, origin_only: bool = False) -> str | None:
        return _strip_url(url, origin_only)
