"""Finding, reading and writing one rule file."""

import os
import posixpath
import shutil
import sys
import zipfile
from collections.abc import Iterator
from importlib.resources.abc import Traversable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from zipimport import zipimporter

from scrapy.utils.conf import closest_scrapy_cfg

from scrapy_beans.errors import DeclarationError
from scrapy_beans.runtime.atomic_write import write_whole


class FileSnapshot(NamedTuple):
    """A file at one moment. `saved` is when it, or its egg, was last written, in nanoseconds."""

    source: bytes = b""
    saved: int = 0
    fault: str = ""


class RuleFile:
    def __init__(self, label: str, place: Traversable) -> None:
        self.label = label
        """The path as the spider gives it."""
        self.name = place.name
        self.location = str(place.absolute() if isinstance(place, Path) else place)
        self._place = place
        self._unpacked: TemporaryDirectory[str] | None = None

    @property
    def is_packed(self) -> bool:
        return not isinstance(self._place, Path)

    def snapshot(self) -> FileSnapshot:
        try:
            file = self._place.root.filename if isinstance(self._place, zipfile.Path) else self._place
            saved = Path(str(file)).stat().st_mtime_ns
            return FileSnapshot(self._place.read_bytes(), saved)
        except OSError as error:
            return FileSnapshot(fault=f"{self.label}: the rule file cannot be read ({error.strerror}).")

    def write(self, source: bytes) -> None:
        if not isinstance(self._place, Path):
            raise DeclarationError(f"{self.label} is in an egg, which is read-only. Edit the project, and deploy it.")
        try:
            write_whole(self._place.resolve(), source, keep_mode=True)
        except OSError as error:
            raise DeclarationError(f"{self.label}: the rule file cannot be written ({error.strerror}).") from None

    def neighbour(self, path: str) -> Path:
        """Find a file that the rules name: beside the rule file, or else in the working folder."""
        given = Path(path).expanduser()
        if isinstance(self._place, Path):
            beside = self._place.parent / given
            return given if given.is_file() and not beside.is_file() else beside
        assert isinstance(self._place, zipfile.Path)
        packed = _member(self._place.root, posixpath.dirname(self._place.at), path)
        if not packed.is_file():
            return given
        self._unpacked = self._unpacked or TemporaryDirectory(prefix="beans-")
        copy = Path(self._unpacked.name, packed.name)
        with packed.open("rb") as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target)
        return copy


def find_rule_files(owner: type, given: Any) -> list[RuleFile]:
    """The files that `given`, the `rule_files` of a spider of the class `owner`, names."""
    paths = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise DeclarationError(f"{owner.__name__}.rule_files is {given!r}. Give a list of paths.")
    files = [_find(owner, os.fspath(path)) for path in paths]
    stems = [Path(file.name).stem for file in files]
    if twice := [file.label for file, stem in zip(files, stems, strict=True) if stems.count(stem) > 1]:
        raise DeclarationError(f"{owner.__name__}.rule_files: {' and '.join(twice)} have one name. Rename one.")
    return files


def _find(owner: type, path: str) -> RuleFile:
    # A deployed egg comes first, so that a stray file in the server's folder cannot replace its rules.
    places = sorted(_candidates(owner, path), key=lambda place: not isinstance(place, zipfile.Path))
    for place in places:
        if place.is_file():
            return RuleFile(path, place)
    raise DeclarationError(f"{path}: there is no rule file at {' or '.join(dict.fromkeys(map(str, places)))}.")


def _candidates(owner: type, path: str) -> Iterator[Traversable]:
    given = Path(path).expanduser()
    yield given.absolute()
    if config := closest_scrapy_cfg():
        yield Path(config).parent / given
    declarer = next((each for each in owner.__mro__ if "rule_files" in vars(each)), owner)
    for name in (declarer.__module__, owner.__module__):
        module = sys.modules.get(name)
        loader = getattr(getattr(module, "__spec__", None), "loader", None)
        file = getattr(module, "__file__", None)
        if file and isinstance(loader, zipimporter):
            # importlib.resources would give the same kind of path, but one that cannot follow "..".
            archive = zipfile.ZipFile(loader.archive)
            yield _member(archive, "", path)
            yield _member(archive, Path(file).parent.relative_to(loader.archive).as_posix(), path)
        elif file and not name.startswith("scrapy_beans."):
            yield Path(file).absolute().parent / given


def _member(archive: zipfile.ZipFile, folder: str, path: str) -> zipfile.Path:
    return zipfile.Path(archive, posixpath.normpath(posixpath.join(folder, path)))
