"""A feed's `fields` option."""

from collections.abc import Mapping
from typing import Any

from scrapy.exporters import BaseItemExporter

from scrapy_beans.pipelines.data import json_data


def chosen_fields(exporter: BaseItemExporter) -> dict[str, str]:
    """The title of each field that the feed asks for; empty if it does not choose."""
    fields = exporter.fields_to_export or ()
    return dict(fields) if isinstance(fields, Mapping) else {name: name for name in fields}


def chosen_data(exporter: BaseItemExporter, item: object) -> dict[str, Any]:
    """The item as JSON data, with the fields and titles that the feed asks for."""
    data: dict[str, Any] = json_data(item)
    if exporter.fields_to_export is None:
        return data
    fields = chosen_fields(exporter).items()
    return {title: data.get(name) for name, title in fields if name in data or exporter.export_empty_fields}
