"""The routes that show a tried page, and propose a field for a click."""

from scrapy_beans.console.context import Routes


class PickingRoutes(Routes):
    pass
