"""Makes beans Scrapy items that show only their exported fields."""

from typing import Any

from itemadapter import ItemAdapter
from itemadapter.adapter import DataclassAdapter

from scrapy_beans.beans.bean import Bean, exported_names


class BeanAdapter(DataclassAdapter):
    def __init__(self, item: Bean) -> None:
        # The base would list the dataclass's fields again for every item.
        self.item = item
        self._fields_dict = item.__bean__.exported

    @classmethod
    def is_item(cls, item: Any) -> bool:
        return isinstance(item, Bean)

    @classmethod
    def is_item_class(cls, item_class: type) -> bool:
        return isinstance(item_class, type) and issubclass(item_class, Bean)

    @classmethod
    def get_field_names_from_class(cls, item_class: Any) -> list[str]:
        return exported_names(item_class)


ItemAdapter.ADAPTER_CLASSES.appendleft(BeanAdapter)  # type: ignore[attr-defined]
