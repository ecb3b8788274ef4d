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

item_changed = object()
"""With `BEANS_CHANGES`, sent for each line of that log: an item is new, changed or gone since the last crawl.

Values are as a JSON feed has them. A handler may be a coroutine. After a kill, the last few may be sent again.

Args:
    change (str): "new", "changed" or "gone".
    bean (str): The name of the item's bean.
    key (dict): The values of the bean's `key`, by field.
    item (dict): The item. One that is gone is given as it was last seen.
    before (dict): The earlier values of the fields that changed. It is empty for a new or gone item.
    time (str): When the change was found, in ISO 8601.
    spider (scrapy.Spider): The spider.

Example:
    ```python
    from scrapy_beans import item_changed


    def on_item_changed(key, item, before):
        if "price" in before:
            print(f"{key['sku']} went from {before['price']} to {item['price']}")


    def connect(crawler):
        crawler.signals.connect(on_item_changed, item_changed)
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
