"""The routes that draft and repair rules."""

from scrapy_beans.console.context import Routes


class DraftRoutes(Routes):
    pass
