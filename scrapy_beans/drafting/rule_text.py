"""Putting a field into the text of a rule file that is open in an editor, with its comments and layout kept."""

from collections import Counter
from typing import Any

from scrapy_beans.drafting.rule_edits import EditedRuleFile, _Node, _tree
from scrapy_beans.drafting.rule_source import inline
from scrapy_beans.errors import DeclarationError

# These say what the crawl does with a value, so they outlast a change of the place that it is read from.
_KEPT = ("follow", "carry", "start", "when", "download", "required", "default")


class RuleText(EditedRuleFile):
    """The text must be one that loads."""

    def __init__(self, name: str, text: str) -> None:
        self.label, self.text = name, text
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._is_json = name.lower().endswith(".json")
        self._root = _tree(text, is_json=self._is_json)

    def bean_names(self) -> list[str]:
        beans = self._root.get("beans")
        return [key.text for key, _ in beans.entries] if beans else []

    def with_field(self, bean: str, name: str, rule: dict[str, Any]) -> str:
        """The text with this field added to the bean, or in place of the one of that name."""
        node = self._own(self._own(self._root, "beans"), bean)
        if node.kind != "mapping":
            raise DeclarationError(f"{self._place(node)} gives {bean} no keys of its own. Write `fields:` under it.")
        fields = self._own(node, "fields") if node.get("fields") else None
        if fields is None or fields.kind == "scalar":
            text = self._with_entry(node, "fields", inline({name: rule}, self._style(node)))
        elif fields.kind == "alias":
            raise DeclarationError(f"{self._place(fields)} shares the fields of {bean} with another bean.")
        else:
            old = fields.get(name)
            self._check_not_shared([each for each in old.walk() if each.kind != "alias"] if old else [])
            rule = _merged(name, old.data(), rule) if old else rule
            text = self._with_entry(fields, name, inline(rule, self._style(fields)))
        if lost := Counter(self._comments(self.text)) - Counter(self._comments(text)):
            raise DeclarationError(f"This would remove the comment {next(iter(lost))!r:.60}. Move it out of {name}.")
        return text

    def _with_entry(self, node: _Node, name: str, value: str) -> str:
        entry = f"{inline(name, self._style(node))}: {value}"
        if old := node.get(name):
            key = next(key for key, each in node.entries if each is old)
            # Comments inside a field of several lines follow the one line that replaces it.
            inner = [] if node.style else self._comments_in(key.start, old.end)
            return self.text[: key.start] + "  ".join([entry, *inner]) + self.text[old.end :]
        entries: list[tuple[int | None, str]] = [
            (slot, self.text[key.start : each.end]) for slot, (key, each) in enumerate(node.entries)
        ]
        return self.text[: node.start] + self._mapping(node, [*entries, (None, entry)]) + self.text[node.end :]

    def _comments_in(self, start: int, end: int) -> list[str]:
        return self._comments(self.text[start:end])

    def _comments(self, text: str) -> list[str]:
        return [part.strip() for each in super()._comments(text) for part in each.replace("  #", "\n#").split("\n")]


def _merged(name: str, old: Any, new: dict[str, Any]) -> dict[str, Any]:
    before = {key.text: value for key, value in old.items()} if isinstance(old, dict) else {}
    kind = next(iter(new))
    if kind not in before and (acts := [key for key in ("follow", "download") if key in before]):
        raise DeclarationError(f"{name} has `{acts[0]}`, which this field would lose. Choose a link, or another name.")
    merged = new | {key: before[key] for key in _KEPT if key in before}
    was, now = getattr(before.get("type"), "text", "str"), str(new.get("type", "str"))
    if "follow" in before and was.startswith("list") and not now.startswith("list"):
        raise DeclarationError(f"{name} follows a list of links, and this is one link. Choose all the links like it.")
    if "download" in before:
        return {key: value for key, value in merged.items() if key != "type"} | (
            {"type": now.replace("str", "StoredFile")} if "type" in new else {}
        )
    return merged | {"type": f"{now} | None"} if was.endswith("None") and not now.endswith("None") else merged
