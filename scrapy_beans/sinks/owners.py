"""Whose a table is, so that beans of one name from different places do not replace each other's rows."""

from pathlib import Path
from typing import NamedTuple

from scrapy.utils.conf import closest_scrapy_cfg

from scrapy_beans.beans import Bean
from scrapy_beans.errors import SettingsError


class Claim(NamedTuple):
    """A bean's claim to a table, collection or index."""

    bean: str
    source: str
    """The module or rule file that declares the bean."""
    is_named: bool
    """Whether the option `names` chose the name, which lets the bean share it."""

    def owner(self, name: str, recorded: str | None) -> str:
        """The owner to record for `name`. Raises if it is another's."""
        if recorded not in (None, self.source) and not self.is_named:
            raise SettingsError(
                f"{name!r} holds the items of a bean from {recorded}, and {self.bean} from {self.source} would "
                f'overwrite them. Give the sink the option "names": {{"{self.bean}": "another_name"}}. '
                f'To share it, or if the file was renamed, give "names": {{"{self.bean}": "{name}"}}.'
            )
        return recorded or self.source


def source_of(bean: type[Bean], spider: object) -> str:
    """The bean's module. That of a rule file has only the file's name, so its folder in the project is added."""
    package, _, stem = bean.__module__.partition(".")
    files = getattr(spider, "rule_files", None) or ()
    for file in map(Path, [files] if isinstance(files, str | Path) else files):
        if package == "rules" and file.stem == stem:
            root = Path(closest_scrapy_cfg()).parent.resolve()
            folder = file.parent.resolve() if file.exists() else root / file.parent
            # A folder outside the project may be a new one at each deployment.
            return ".".join([package, *(folder.relative_to(root).parts if folder.is_relative_to(root) else ()), stem])
    return bean.__module__
