"""Keeping files, and the sources of pages, in `FILES_STORE`."""

from scrapy.crawler import Crawler

from scrapy_beans.beans import options_of
from scrapy_beans.downloading.files.downloads import FileDownloads, FilesMiddleware, StoringMiddleware
from scrapy_beans.downloading.files.remote import add_remote_stores
from scrapy_beans.errors import SettingsError
from scrapy_beans.extraction import plan_of
from scrapy_beans.runtime.components import add_component
from scrapy_beans.runtime.registry import all_beans, refuse_new_beans


def install(crawler: Crawler) -> None:
    settings, beans = crawler.settings, all_beans(crawler)
    add_remote_stores(settings)
    users = [f"{place} has download=True" for bean in beans for place in plan_of(bean).downloads]
    users += [f"{bean.__name__} has save_page=True" for bean in beans if options_of(bean).save_page]
    if not users:
        refuse_new_beans(crawler, lambda bean: plan_of(bean).downloads or options_of(bean).save_page, "FILES_STORE")
        return
    if not settings["FILES_STORE"]:
        raise SettingsError(f'{min(users)}, but FILES_STORE is not set. Set it to a folder or "s3://bucket/prefix/".')
    add_component(settings, "EXTENSIONS", FileDownloads, 30)
    add_component(settings, "DOWNLOADER_MIDDLEWARES", FilesMiddleware, 40)
    add_component(settings, "SPIDER_MIDDLEWARES", StoringMiddleware, 990)
