"""Carrying a repair into the files where the beans are declared."""

import dataclasses
import difflib
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scrapy_beans.beans import Bean, Options, fields_of, options_of
from scrapy_beans.drafting.edited_file import Change, EditedFile, lines_of
from scrapy_beans.drafting.python_edits import PythonFile
from scrapy_beans.drafting.rule_edits import EditedRuleFile
from scrapy_beans.drafting.rule_source import RuleWriter, inline
from scrapy_beans.drafting.source import annotation_of, beans_in, class_options, expression, same
from scrapy_beans.errors import DeclarationError
from scrapy_beans.runtime.atomic_write import write_whole

_Pairs = list[tuple[type[Bean], type[Bean]]]
"""Each bean that is in use, and what it should become."""


@dataclass(frozen=True)
class Edits:
    """Changes to files, which are checked and not yet written. A place is `Bean.field`, or `Bean.option=`."""

    changed: list[str]
    refused: dict[str, str]
    """For each place that cannot be edited, why not and what to write there."""
    files: list[EditedFile]
    spellings: dict[str, tuple[str, str]] = dataclasses.field(default_factory=dict)
    """For each changed place, its old and its new value in the words of its file."""

    @property
    def paths(self) -> list[Path]:
        return [file.path for file in self.files]

    def diff(self) -> str:
        """A unified diff, whose lines end as those of the files do."""
        lines = []
        for file in self.files:
            old, new = (lines_of(each.decode(file.encoding)) for each in (file.original, file.content))
            for line in difflib.unified_diff(old, new, file.label, file.label):
                lines.append(line if line.endswith(("\n", "\r")) else f"{line}\n\\ No newline at end of file\n")
        return "".join(lines)

    def write(self) -> None:
        """Replace each file in one step. If one has changed since it was read, or is read-only, none is written."""
        written: list[str] = []
        try:
            for file in self.files:
                if file.path.read_bytes() != file.original:
                    raise DeclarationError(f"{file.label} has changed since it was read. Run the repair again.")
                if not os.access(file.path, os.W_OK) or not file.path.stat().st_mode & 0o222:
                    raise DeclarationError(f"{file.label} is read-only. Make it writable, or apply the diff yourself.")
            for file in self.files:
                write_whole(file.path.resolve(), file.content, keep_mode=True)
                file.forget_compiled()
                written.append(file.label)
        except OSError as error:
            others = f"Only {' and '.join(written)} changed." if written else "Nothing has changed."
            raise DeclarationError(f"{file.label} cannot be written ({error.strerror}). {others}") from None


def plan_edits(
    mended: Mapping[type[Bean], type[Bean]],
    *,
    beans: Iterable[type[Bean]] = (),
    rule_files: Sequence[Path] = (),
    variables: Mapping[str, str] | None = None,
    registry: Mapping[str, object] | None = None,
) -> Edits:
    """The edits that give each bean the fields and class options of its mended version, in nested beans too.

    `beans` are all that are in use: a declaration that they share is changed only if each of them needs the change.
    `variables` and `registry` are those that the `rule_files` are read with.
    """
    pairs = _pairs(mended, beans)
    files: dict[Path, EditedFile] = {}
    changed, refused = [], {}
    spellings: dict[str, tuple[str, str]] = {}
    done: set[tuple[type, str]] = set()
    for bean, new in pairs:
        for name in _differences(bean, new):
            place, owner = f"{bean.__name__}.{name}", _declarer(bean, name) or bean
            change = Change(owner, name.removesuffix("="), name.endswith("="), _value(bean, name), _value(new, name))
            try:
                _check_not_shared(owner, name, change.new, pairs)
                path, is_rule_file = _file_of(owner, rule_files)
                if (owner, name) not in done:
                    if (real := path.resolve()) not in files:
                        files[real] = (
                            EditedRuleFile(path, variables or {}, registry or {}) if is_rule_file else PythonFile(path)
                        )
                    files[real].apply(change)
                    done.add((owner, name))
                changed.append(place)
                spellings[place] = _spelt(change.old, is_rule_file), _spelt(change.new, is_rule_file)
            except DeclarationError as error:
                refused[place] = f"{error} Change it by hand, to {expression(change.new)}."
    edited = [file for file in files.values() if file.content != file.original]
    return Edits([*dict.fromkeys(changed)], refused, edited, spellings)


def _spelt(value: Any, is_rule_file: bool) -> str:
    with suppress(DeclarationError):
        if is_rule_file:
            return inline(RuleWriter({}).value(value))
    return expression(value)


def _pairs(mended: Mapping[type[Bean], type[Bean]], beans: Iterable[type[Bean]]) -> _Pairs:
    pairs: _Pairs = []

    def visit(old: type[Bean], new: type[Bean]) -> None:
        new = mended.get(old, old) if new is old else new
        if (old, new) not in pairs:
            pairs.append((old, new))
            for name in filter(fields_of(new).__contains__, fields_of(old)):
                for inner in zip(beans_in(annotation_of(old, name)), beans_in(annotation_of(new, name)), strict=False):
                    visit(*inner)

    for bean in [*mended, *beans]:
        # A bean with no URL that is nested in another is only read as a part of that one.
        if bean in mended or options_of(bean).url or all(bean is not old for old, _ in pairs):
            visit(bean, bean)
    return pairs


def _value(bean: type[Bean], name: str) -> Any:
    """A name that ends in `=` is that of a class option."""
    if option := name.endswith("=") and name[:-1]:
        return class_options(bean).get(option, getattr(options_of(bean), option))
    return fields_of(bean).get(name)


def _differences(old: type[Bean], new: type[Bean]) -> list[str]:
    if old is new:
        return []
    options = [f"{each.name}=" for each in dataclasses.fields(Options) if each.name != "url" or options_of(new).url]
    return [name for name in [*options, *fields_of(new)] if not same(_value(old, name), _value(new, name))]


def _declarer(bean: type[Bean], name: str) -> type[Bean] | None:
    """The class whose statement has the field or option that the bean uses."""
    ancestors = [each for each in bean.__mro__ if issubclass(each, Bean) and "__bean__" in vars(each)]
    if name == "url=":
        return bean
    if name.endswith("="):
        return next((each for each in ancestors if name[:-1] in each.__bean__.own_options), None)
    attribute = bean.__dataclass_fields__.get(name)
    return next(
        (each for each in ancestors[::-1] if attribute and each.__dataclass_fields__.get(name) is attribute), None
    )


def _check_not_shared(owner: type[Bean], name: str, value: Any, pairs: _Pairs) -> None:
    for bean, new in pairs:
        if issubclass(bean, owner) and _declarer(bean, name) in (owner, None) and not same(_value(new, name), value):
            user = "another use of it" if bean is owner else bean.__name__
            raise DeclarationError(f"it is declared in {owner.__name__}, and {user} does not need the same change.")


def _file_of(bean: type[Bean], rule_files: Sequence[Path]) -> tuple[Path, bool]:
    """The file that declares the class, and whether it is a rule file."""
    for path in rule_files:
        if bean.__module__ == f"rules.{path.stem}":
            return path, True
    file = getattr(sys.modules.get(bean.__module__), "__file__", None) or ""
    if not file.endswith((".py", ".pyw")) or not Path(file).is_file():
        raise DeclarationError(f"{bean.__name__} is not declared in a file that can be edited.")
    if {"site-packages", "dist-packages"} & set(Path(file).resolve().parts):
        raise DeclarationError(f"{bean.__name__} belongs to an installed package ({file}).")
    return Path(file), False
