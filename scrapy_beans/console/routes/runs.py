"""The routes that run a crawl and hand over its items."""

from scrapy_beans.console.context import Routes


class RunRoutes(Routes):
    pass
