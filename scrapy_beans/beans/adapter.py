"""Makes beans Scrapy items that show only their exported fields."""

from datetime import timedelta
from types import MappingProxyType
from typing import Any

from itemadapter import ItemAdapter
from itemadapter.adapter import DataclassAdapter

from scrapy_beans.beans.bean import Bean, exported_names
from scrapy_beans.conversion.durations import iso_duration


class BeanAdapter(DataclassAdapter):
    def __init__(self, item: Bean) -> None:
        # The base would list the dataclass's fields again for every item.
        self.item = item
        self._fields_dict = item.__bean__.exported

    def get_field_meta(self, field_name: str) -> MappingProxyType[str, Any]:
        """Scrapy's own exporters cannot write a `timedelta`, so a field that holds one names a serializer."""
        meta = super().get_field_meta(field_name)
        if _holds_duration(getattr(self.item, field_name, None)):
            return MappingProxyType({"serializer": _with_iso_durations, **meta})
        return meta

    @classmethod
    def is_item(cls, item: Any) -> bool:
        return isinstance(item, Bean)

    @classmethod
    def is_item_class(cls, item_class: type) -> bool:
        return isinstance(item_class, type) and issubclass(item_class, Bean)

    @classmethod
    def get_field_names_from_class(cls, item_class: Any) -> list[str]:
        return exported_names(item_class)


def _holds_duration(value: Any) -> bool:
    if isinstance(value, Bean | dict):
        return any(map(_holds_duration, ItemAdapter(value).values()))
    return any(map(_holds_duration, value)) if isinstance(value, list | tuple) else isinstance(value, timedelta)


def _with_iso_durations(value: Any) -> Any:
    if isinstance(value, Bean | dict):
        return {name: _with_iso_durations(each) for name, each in ItemAdapter(value).items()}
    if isinstance(value, list | tuple):
        return [_with_iso_durations(each) for each in value]
    return iso_duration(value) if isinstance(value, timedelta) else value


ItemAdapter.ADAPTER_CLASSES.appendleft(BeanAdapter)  # type: ignore[attr-defined]
