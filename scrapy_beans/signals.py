"""Signals, to connect with `crawler.signals.connect` like Scrapy's own."""

lane_closed = object()
"""Sent when all that a start led to is finished.

Args:
    url (str): The start's URL.
    spider (scrapy.Spider): The spider.

Example:
    ```python
    from scrapy_beans import lane_closed


    def on_lane_closed(url, spider):
        spider.logger.info("Finished %s", url)


    def connect(crawler):
        crawler.signals.connect(on_lane_closed, lane_closed)
    ```
"""

crawl_broken = object()
"""Sent when the crawl is found to be broken, at its end or while it runs.

Args:
    report (str): What is wrong, as text for people.
    spider (scrapy.Spider): The spider.

Example:
    ```python
    from scrapy_beans import crawl_broken


    def on_crawl_broken(report, spider):
        print(f"{spider.name} is broken: {report}")


    def connect(crawler):
        crawler.signals.connect(on_crawl_broken, crawl_broken)
    ```
"""

ajax_failed = object()
"""Internal. A field's download has ended in an exception. Argument: `request`."""

page_read = object()
"""Internal. A bean has read a page. Arguments: `bean`, `outcome`, `response`, `request` (the scheduled one)."""

page_unrouted = object()
"""Internal. A response fits no bean. Arguments: `response`, `nearest` (a template, or `None`)."""

link_filtered = object()
"""Internal. A spider middleware has dropped a page's request. Arguments: `request`, `response` (the page)."""

hook_failed = object()
"""Internal. A bean's method raised. Arguments: `bean`, `hook`, `request`, `error`."""

hosts_learned = object()
"""Internal. Starts of this crawl, in any worker or run, have led to these hosts. Argument: `hosts`."""

beans_changed = object()
"""Internal. The spider has a new set of beans. Argument: `beans` (those that read whole pages)."""

cookies_changed = object()
"""Internal. The browser has set or deleted cookies. Arguments: `jar` (the `cookiejar` key), `hosts`."""

list_cut_short = object()
"""Internal. A paged list or a sitemap could not be read to its end. Arguments: `request`, `name`, perhaps `reason`."""

list_turned = object()
"""Internal. A page of a list has been read, or has failed. Arguments: `turn`, `request` (the scheduled one)."""

page_lost = object()
"""Internal. A scheduled request has failed or was ignored, so no bean reads it. Arguments: `request`, `result`."""
