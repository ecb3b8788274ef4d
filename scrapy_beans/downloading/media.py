"""Refusing a bean that hides its URLs from Scrapy's images or files pipeline, which would then download nothing."""

from scrapy.crawler import Crawler
from scrapy.settings import BaseSettings
from scrapy.utils.conf import build_component_list
from scrapy.utils.misc import load_object

from scrapy_beans.beans import options_of
from scrapy_beans.beans.bean import exported_names, fields_of
from scrapy_beans.errors import DeclarationError
from scrapy_beans.runtime.registry import registry_of

# By the module that defines `get_media_requests`. A pipeline with a method of its own may read the bean's attributes.
_URL_FIELDS = {
    "scrapy.pipelines.images": ("IMAGES_URLS_FIELD", "image_urls"),
    "scrapy.pipelines.files": ("FILES_URLS_FIELD", "file_urls"),
}


def install(crawler: Crawler) -> None:
    settings = crawler.settings
    registry = registry_of(crawler)
    for bean in registry.beans if registry is not None else ():
        hidden = fields_of(bean).keys() - exported_names(bean)
        if not hidden or not options_of(bean).emit:
            continue
        for pipeline in map(load_object, build_component_list(settings.getwithbase("ITEM_PIPELINES"))):
            if (name := _url_field(pipeline, settings)) in hidden:
                raise DeclarationError(
                    f"{bean.__name__}.{name} has `export` off, so {pipeline.__name__} would download nothing. "
                    "Export the field, and leave it out of a feed with the feed's `fields` option."
                )


def _url_field(pipeline: type, settings: BaseSettings) -> str | None:
    module = getattr(getattr(pipeline, "get_media_requests", None), "__module__", "")
    if module not in _URL_FIELDS:
        return None
    setting, default = _URL_FIELDS[module]
    name = settings.get(f"{pipeline.__name__.upper()}_{setting}") or settings.get(setting)
    return str(name or getattr(pipeline, setting, default))
